//! The host's crate, which reaches the SDKs and the WIT through links. `make release` builds from it.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use wasmill_tests::repository;

/// The files of an SDK that a project needs, with `prefix` before each name.
fn collect(folder: &Path, prefix: &str, files: &mut BTreeSet<String>) {
    const NOT_NEEDED: [&str; 7] =
        ["LICENSE", "__pycache__", "dist", "node_modules", "target", "tests", "wit"];
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if NOT_NEEDED.contains(&&*name) {
            continue;
        }
        if entry.path().is_file() {
            files.insert(format!("{prefix}/{name}"));
        } else if !name.starts_with('.') {
            collect(&entry.path(), &format!("{prefix}/{name}"), files);
        }
    }
}

#[test]
fn the_hosts_crate_holds_every_sdk_and_the_wit() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["package", "--list", "--offline", "--allow-dirty", "-p", "wasmill"])
        .current_dir(repository(""));
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let listed = String::from_utf8(output.stdout).unwrap().replace(".in\n", "\n");
    let packaged: BTreeSet<_> = listed.lines().map(str::to_owned).collect();

    let mut needed = BTreeSet::from(["LICENSE", "README.md", "wit/operator.wit"].map(str::to_owned));
    collect(&repository("guest-sdk"), "sdks", &mut needed);
    assert!(needed.contains("sdks/rust/template/Cargo.toml"));
    assert_eq!(&needed - &packaged, BTreeSet::new(), "link these into host/sdks");
}
