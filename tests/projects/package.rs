//! The host's packaged crate, which reaches the SDKs and the WIT through links. `make release` builds from it.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use wasmill_tests::{Project, repository};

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

/// The standard output of a command that must succeed.
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_hosts_crate_holds_its_other_crates_every_sdk_and_the_wit() {
    let scratch = Project::new("");
    let folder = scratch.path("");
    let name = concat!("wasmill-", env!("CARGO_PKG_VERSION"));
    output(
        Command::new(repository("scripts/package-host")).arg(&folder).args(["--offline", "--allow-dirty"]),
    );
    let listed = output(Command::new("tar").args(["-xvzf", &format!("{name}.crate")]).current_dir(&folder));
    let listed = listed.replace(".in\n", "\n").replace(&format!("{name}/"), "");
    let packaged: BTreeSet<_> = listed.lines().map(str::to_owned).collect();

    let wit = ["wasmill-project/wit/operator.wit", "wasmill-wasm/wit/operator.wit"];
    let mut needed: BTreeSet<_> =
        ["LICENSE", "README.md"].iter().chain(&wit).map(|it| it.to_string()).collect();
    collect(&repository("guest-sdk"), "wasmill-project/sdks", &mut needed);
    assert!(needed.contains("wasmill-project/sdks/rust/template/Cargo.toml"));
    assert_eq!(&needed - &packaged, BTreeSet::new(), "link these into host/project/sdks");

    let tree = output(
        Command::new(env!("CARGO")).args(["tree", "--locked", "--offline"]).current_dir(folder.join(name)),
    );
    assert!(tree.contains(&format!("{name}/wasmill-core)")), "{tree}");
}
