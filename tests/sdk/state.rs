//! State through a rescale and through a change of the code.

use std::collections::BTreeSet;

use wasmill_tests::{Outcome, Project, Value, guest, json, to_lines};

const MANIFEST: &str = r#"
checkpoint.dir = "checkpoints"
sources.requests = { type = "file", path = "requests.jsonl", on_end = "hold" }
operators.keeper = { type = "wasm", input = "requests", key = "k", component = "guest.wasm" }
sinks.out = { type = "stdout", input = "keeper" }
"#;

/// The exit status for a change that would misread stored state.
const REFUSED: i32 = 2;

/// A job that is run again and again on a growing file.
struct Keeper(Project);

impl Keeper {
    /// Stores each number under its key, in a first run.
    fn holding(config: &str, numbers: impl IntoIterator<Item = (i64, i64)>) -> Self {
        let project = Project::new(MANIFEST);
        std::fs::copy(guest("keeper-guest"), project.path("guest.wasm")).unwrap();
        project.write("requests.jsonl", to_lines(numbers.into_iter().map(|(k, n)| json!({"k": k, "n": n}))));
        let keeper = Self(project);
        keeper.run(config, &["parallelism=2"]).succeeds();
        keeper
    }

    fn run(&self, config: &str, args: &[&str]) -> Outcome {
        self.0.run(&[&[&*format!("operators.keeper.config={{{config}}}")], args].concat())
    }

    /// Has the next run show what the keys below `keys` see.
    fn ask(&self, keys: i64) -> &Self {
        self.0.append("requests.jsonl", to_lines((0..keys).map(|k| json!({"k": k}))));
        self
    }

    /// The different lists that the instances hold, each sorted.
    fn lists(&self, config: &str, parallelism: usize) -> BTreeSet<Vec<i64>> {
        let rows = self.ask(200).run(config, &[&format!("parallelism={parallelism}")]).succeeds().rows();
        rows.into_iter().map(|row| sorted(serde_json::from_value(row).unwrap())).collect()
    }
}

fn sorted(mut numbers: Vec<i64>) -> Vec<i64> {
    numbers.sort_unstable();
    numbers
}

#[test]
fn a_split_list_is_dealt_out_evenly_on_a_rescale() {
    // One key, so that a single instance starts with all the elements.
    let keeper = Keeper::holding("kind='split'", (0..12).map(|n| (0, n)));
    for parallelism in [3, 4, 1] {
        let lists = Vec::from_iter(keeper.lists("kind='split'", parallelism));
        assert_eq!(Vec::from_iter(lists.iter().map(Vec::len)), vec![12 / parallelism; parallelism]);
        assert_eq!(sorted(lists.concat()), Vec::from_iter(0..12));
    }
}

#[test]
fn a_union_list_gives_every_instance_the_elements_of_all() {
    let keeper = Keeper::holding("kind='union'", (0..40).map(|n| (n, n)));
    assert_eq!(keeper.lists("kind='union'", 3), BTreeSet::from([Vec::from_iter(0..40)]));
}

#[test]
fn a_new_version_is_refused_until_it_has_a_migration() {
    for (kind, migrated) in [("value", json!(70)), ("list", json!([40, 70])), ("split", json!([40, 70]))] {
        let keeper = Keeper::holding(&format!("kind='{kind}'"), [(0, 4), (0, 7)]);
        let refused = keeper.ask(1).run(&format!("kind='{kind}', version=1"), &[]);
        assert_eq!(refused.stdout, "");
        refused.exits(REFUSED).says(&["`kept`", "no migration from the stored version 0", "--drop-state"]);

        let upgraded = format!("kind='{kind}', version=1, migrates_from=[0]");
        assert_eq!(
            keeper.run(&upgraded, &["parallelism=1"]).succeeds().rows(),
            std::slice::from_ref(&migrated)
        );
        // A value is migrated once, however often it is read and restored.
        assert_eq!(keeper.ask(1).run(&upgraded, &["parallelism=1"]).succeeds().rows(), [migrated]);
        keeper
            .run(&format!("kind='{kind}'"), &[])
            .exits(REFUSED)
            .says(&["`kept`", "older than the stored 1"]);
    }
}

#[test]
fn a_value_that_cannot_be_migrated_is_named_and_not_lost() {
    let keeper = Keeper::holding("kind='value'", [(0, -1)]);
    let failed = keeper.ask(1).run("kind='value', version=1, migrates_from=[0]", &[]);
    failed.exits(1).says(&["version 0 of the state `kept`", "-1"]);
    assert_eq!(keeper.run("kind='value'", &[]).succeeds().rows(), [json!(-1)]);
}

#[test]
fn a_changed_kind_is_refused_until_the_state_is_dropped() {
    let keeper = Keeper::holding("kind='value'", [(0, 4)]);
    let refused = keeper.ask(1).run("kind='list'", &[]);
    refused.exits(REFUSED).says(&["`kept` changed from value to list", "--drop-state keeper.kept"]);
    let rows: Vec<Value> = keeper.run("kind='list'", &["--drop-state", "keeper.kept"]).succeeds().rows();
    assert_eq!(rows, [json!([])]);
}

#[test]
fn a_config_that_does_not_fit_is_refused_with_the_field() {
    let keeper = Keeper::holding("kind='value'", []);
    keeper.run("kind='heap'", &[]).exits(2).says(&["`kind` in the config", "unknown variant `heap`"]);
}
