//! HBase and Hazelcast, through the `webhook` sink and the lookup.

use std::process::Command;

use wasmill_tests::{Job, Project, Service, Value, json, parse_lines};

use crate::jobs;
use crate::lookup::{found, looking};

const BYTES: &str = "application/octet-stream";

/// What `curl` finds at `url`.
fn read(url: &str) -> Vec<Value> {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--fail", "--noproxy", "*", "--header", &format!("Accept: {BYTES}"), url]);
    parse_lines(&Job::spawn(curl).wait().succeeds().stdout)
}

fn assert_example_runs(url: &str) {
    let project = Project::example("card-profiles");
    let [profile, decisions] = project.rows_in_readme();
    let run = |manifest: &str, node: &str| {
        let mut command = project.command(&["run", manifest, "--set", &format!("{node}.timeout=2m")]);
        command.env("PROFILE_URL", url);
        Job::spawn(command).wait().succeeds()
    };
    run("pipeline-http.toml", "sinks.store");
    assert_eq!(read(&url.replace("{card}", "4417")), profile);
    assert_eq!(run("screen-http.toml", "operators.profile").rows(), decisions);
}

/// Writes each card again and again through kills, and deletes every third. Some have awkward names.
fn assert_changes_survive_kills(url: &str) {
    let awkward = ["a/b", "44*", "schema", "é ?#%", "a,b", "x;y"].map(String::from);
    let cards = Vec::from_iter(awkward.into_iter().chain((0..54).map(|number| format!("44{number}x"))));
    let row = |card: &String, version: usize| json!({ "card": card, "version": version });
    let writes = (0..8).flat_map(|version| cards.iter().map(move |card| row(card, version)));
    let deletes = cards.iter().step_by(3).map(|card| json!({ "_retract": true, "card": card, "version": 7 }));
    let place = format!(
        "url = '{url}'\nheaders = {{ Content-Type = '{BYTES}', Accept = '{BYTES}' }}\ntimeout = '2m'"
    );
    let project = jobs::copying(writes.chain(deletes), &format!("type = 'webhook'\nmethod = 'PUT'\n{place}"));
    jobs::run_with_kills(&project, 500);

    let project = looking(cards.iter().map(|card| json!({ "card": card })), &place);
    let standing = cards.iter().enumerate().map(|(at, card)| json!((at % 3 != 0).then(|| row(card, 7))));
    assert_eq!(found(&project.run(&[]).succeeds().rows()), Vec::from_iter(standing));
}

#[test]
fn hbase_holds_card_profiles() {
    let server = Service::start("hbase");
    let url = format!("{}/profiles/{{card}}:profile/f:json", server.variable("HBASE_URL"));
    assert_example_runs(&url);
    assert_changes_survive_kills(&url);
}

#[test]
fn hazelcast_holds_card_profiles() {
    let server = Service::start("hazelcast");
    let url = format!("{}/hazelcast/rest/maps/profiles/{{card}}", server.variable("HAZELCAST_URL"));
    assert_example_runs(&url);
    assert_changes_survive_kills(&url);
}
