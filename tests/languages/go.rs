//! The Go SDK.

crate::suite::tests!(wasmill_tests::built("tests/languages/go"));
crate::edges::tests!(memory = "24MiB");

#[test]
fn the_sdks_own_tests_pass() {
    let mut go = std::process::Command::new("go");
    go.args(["test", "-trimpath", "-vet=off", "."]).current_dir(wasmill_tests::repository("guest-sdk/go"));
    let ended = go.output().unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()));
}
