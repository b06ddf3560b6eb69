//! The Go SDK.

crate::suite::tests!(wasmill_tests::built("tests/languages/go"));
crate::edges::tests!(memory = "24MiB");

#[test]
fn the_sdks_own_tests_pass() {
    let mut go = std::process::Command::new("go");
    go.args(["test", "-trimpath", "-vet=off", "."]).current_dir(wasmill_tests::repository("guest-sdk/go"));
    let ended = wasmill_tests::Outcome::of_slow(go);
    assert_eq!(ended.status, Some(0), "{}{}", ended.stdout, ended.stderr);
}
