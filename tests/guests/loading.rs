//! Loading a component: what is refused, and the compile cache.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::{Duration, SystemTime};

use wasmill_tests::{Job, Outcome, Project, guest, json};

use crate::{BATCH_GUEST, RECORD_GUEST, counting, project};

/// A project whose component is this file.
fn with_component(bytes: &[u8]) -> Project {
    let project = project(BATCH_GUEST, json!({}), []);
    project.write("other.wasm", bytes).edit("pipeline.toml", "guest.wasm", "other.wasm");
    project
}

/// The batch interface's guest with each `old` name replaced by one of the same length.
fn renamed(old: &str, new: &str) -> Vec<u8> {
    let mut bytes = fs::read(guest(BATCH_GUEST)).unwrap();
    for at in 0..bytes.len() {
        if bytes[at..].starts_with(old.as_bytes()) {
            bytes[at..][..new.len()].copy_from_slice(new.as_bytes());
        }
    }
    bytes
}

#[track_caller]
fn assert_refused(project: &Project, parts: &[&str]) {
    project.check().exits(2).says(&["`operators.g.component`", "pipeline.toml:23"]).says(parts);
}

#[test]
fn a_file_that_is_no_operator_is_refused_at_its_line() {
    let missing = with_component(b"");
    fs::remove_file(missing.path("other.wasm")).unwrap();
    assert_refused(&missing, &["cannot read other.wasm", "No such file", "wasmill build"]);
    assert_refused(&with_component(b"fn main() {}"), &["other.wasm", "not a Wasm file"]);
    assert_refused(&with_component(b"\0asm\x01\0\0\0"), &["a core Wasm module", "wasm32-wasip2"]);
    assert_refused(
        &with_component(b"\0asm\x0d\0\x01\0"),
        &["must export wasmill:operator/lifecycle", "nothing"],
    );
    assert_refused(&with_component(&fs::read(guest(BATCH_GUEST)).unwrap()[..5000]), &["does not compile"]);
}

#[test]
fn wrong_exports_and_unknown_imports_are_named() {
    assert_refused(
        &with_component(&renamed("batch-handler", "batch-candler")),
        &["none of", "`batch-handler`"],
    );
    assert_refused(&with_component(&renamed("on-batch", "on-match")), &["`batch-handler` lacks `on-batch`"]);
    assert_refused(
        &with_component(&renamed("operator/metrics", "operator/mettles")),
        &["lacks", "operator/mettles"],
    );
}

#[test]
fn what_goes_wrong_in_open_is_reported() {
    let state = |name, kind| json!({ "name": name, "kind": kind });
    for (config, message) in [
        (json!({ "on_open": [["fail", "no threshold"]] }), "it refuses its `config`: no threshold"),
        (json!({ "on_open": [["panic", "oh no"]] }), "oh no"),
        (json!({ "on_open": [["leak", 1_000_000_000]] }), "`limits.memory`"),
        (json!({ "states": [state("n", "value"), state("n", "map")] }), "the state `n` twice"),
        (json!({ "states": [{ "name": "n", "kind": "union-list", "ttl": 5 }] }), "cannot expire"),
        (json!({ "states": [{ "name": "n", "kind": "map", "version": 70_000 }] }), "at most 65535"),
        (json!({ "states": [state("rules", "broadcast")] }), "the operator needs `broadcast`"),
        (json!({ "outputs": ["errors"] }), "`errors` is reserved"),
        (json!({ "role": "none" }), "must call `declare-role`"),
        (json!({ "role": "aggregate" }), "needs `type = \"window\"`"),
    ] {
        assert_refused(&project(RECORD_GUEST, config, []), &[message]);
    }
}

#[test]
fn keyed_state_needs_a_key() {
    let project = project(BATCH_GUEST, counting(), []);
    project.edit("pipeline.toml", "key = \"k\"", "");
    assert_refused(&project, &["the value state `n`, so the operator needs `key`"]);
}

#[test]
fn every_wrong_setting_is_reported_at_once() {
    let project = project(BATCH_GUEST, json!({}), []);
    project.append(
        "pipeline.toml",
        "limits = { memory = 0, cal_time = '1s', error_rate = 5, value_bytes = '1GB' }\n\
         allow = { folders = ['nowhere'] }\nbroadcast_first = true",
    );
    project.check().exits(2).says(&[
        "limits.memory`: must be greater than zero",
        "did you mean `call_time`?",
        "must be from 0 to 1",
        "at most 16MiB",
        "nowhere is not a folder",
        "there is no `broadcast` input",
    ]);
}

#[test]
fn a_component_older_than_its_source_gets_a_warning() {
    let project = project(BATCH_GUEST, json!({}), []);
    let source = fs::File::open(project.write("src/lib.rs", "").path("src/lib.rs")).unwrap();
    source.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert!(!project.check().succeeds().stderr.contains("older"));
    source.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
    project.run(&[]).succeeds().says(&["guest.wasm is older than its source", "src/lib.rs"]);
}

fn check_with_own_cache(project: &Project) -> Outcome {
    let mut command = project.command(&["check", "pipeline.toml"]);
    command.env("WASMILL_CACHE", project.path("cache"));
    Job::spawn(command).wait().succeeds()
}

#[test]
fn the_cache_is_private_and_mends_itself() {
    let project = project("counter-guest", json!({}), []);
    let is_rewritten = |change: &dyn Fn(&std::path::Path)| {
        let [entry] = &project.files("cache/compiled", "")[..] else { panic!("there is not one entry") };
        change(entry);
        // While the old file is open, a new one cannot have its number.
        let old = fs::File::open(entry).unwrap();
        check_with_own_cache(&project);
        old.metadata().unwrap().ino() != fs::metadata(entry).unwrap().ino()
    };
    check_with_own_cache(&project);
    assert_eq!(fs::metadata(project.path("cache/compiled")).unwrap().mode() & 0o777, 0o700);
    assert!(!is_rewritten(&|_| {}));
    assert!(is_rewritten(&|entry| fs::set_permissions(entry, Permissions::from_mode(0o666)).unwrap()));
    assert!(is_rewritten(&|entry| {
        let mut bytes = fs::read(entry).unwrap();
        bytes[20_000] ^= 1;
        fs::write(entry, bytes).unwrap();
    }));
    fs::set_permissions(project.path("cache/compiled"), Permissions::from_mode(0o777)).unwrap();
    check_with_own_cache(&project).says(&["compiled is open to other users", "WASMILL_CACHE"]);
}
