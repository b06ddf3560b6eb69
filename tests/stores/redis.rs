//! The `redis` sink, on Redis and on Ignite.

use wasmill_tests::relay::{Mode, Relay};
use wasmill_tests::{Job, Project, Service, json, to_lines, wait_until};

use crate::jobs::{self, FOLLOW, KEEP_ERRORS, assert_bad, assert_keeps_secret, copying, numbered, poll};
use crate::keyspace::{Client, ignite_url, redis_url};

fn sink(url: &str, key: &str) -> String {
    format!("type = 'redis'\nurl = '{url}'\nkey = '{key}'\ntimeout = '2m'")
}

/// It has a database to itself, so that it can count the keys.
fn a_changelog_leaves_the_final_answer(url: &str) {
    let standing = jobs::run_sessions_with_kills(&sink(&format!("{url}/1"), "session:{user}:{window_start}"));
    let mut client = Client::new(url);
    client.run(&["SELECT", "1"]);
    assert_eq!(client.run(&["DBSIZE"]), standing.len());
    for session in standing {
        let [user, start] = ["user", "window_start"].map(|field| session[field].as_str().unwrap());
        assert_eq!(client.get(&format!("session:{user}:{start}")), session);
    }
}

#[test]
fn a_changelog_leaves_the_final_answer_in_redis_through_kills() {
    a_changelog_leaves_the_final_answer(redis_url());
}

#[test]
fn a_changelog_leaves_the_final_answer_in_ignite_through_kills() {
    a_changelog_leaves_the_final_answer(ignite_url());
}

#[test]
fn a_key_lives_for_the_ttl_of_its_last_write() {
    for url in [redis_url(), ignite_url()] {
        let project = copying(numbered(0..1), &sink(url, "ttl:{id}"));
        let mut client = Client::new(url);
        project.run(&["sinks.out.ttl=1h"]).succeeds();
        assert_eq!(client.get("ttl:0"), numbered(0..1)[0]);
        project.run(&["sinks.out.ttl=100ms", "--fresh"]).succeeds();
        wait_until("the key expires", || client.get("ttl:0").is_null());
    }
}

#[test]
fn different_fields_never_give_one_key() {
    let records = [
        json!({ "a": "x:y", "b": "z", "v": "first" }),
        json!({ "a": "x", "b": "y:z", "v": "second" }),
        json!({ "a": "x%3Ay", "b": "z", "v": [3] }),
        json!({ "a": 1.0, "b": "\r\nDEL é", "v": 4 }),
        json!({ "a": null, "b": 1, "v": 5 }),
        json!({ "a": [], "b": 1, "v": 6 }),
        json!({ "b": 1, "v": 7 }),
        json!({ "a": 1, "b": 1 }),
    ];
    let project = copying(records, &format!("{}\nvalue = 'v'", sink(redis_url(), "{{pair}}{a}:{b}")));
    project.run(&[KEEP_ERRORS]).succeeds();
    let keys = ["MGET", "{pair}x%3Ay:z", "{pair}x:y:z", "{pair}x%253Ay:z", "{pair}1:\r\nDEL é"];
    assert_eq!(Client::new(redis_url()).run(&keys), json!(["first", "second", "[3]", "4"]));
    assert_bad(
        &project,
        &[(5, "`a` is null"), (6, "object or array"), (7, "no field `a`"), (8, "no field `v`")],
    );
}

#[test]
fn a_hash_is_replaced_whole() {
    let records = [json!({ "id": 1, "old": true }), json!({ "id": 1, "name": "Ann", "gone": null })];
    let project =
        copying(records, &format!("{}\nformat = 'hash'\nttl = '1h'", sink(redis_url(), "hash:{id}")));
    project.run(&["batch_size=1"]).succeeds();
    let mut client = Client::new(redis_url());
    assert_eq!(client.run(&["HGETALL", "hash:1"]), json!(["id", "1", "name", "Ann"]));
    assert!(matches!(client.run(&["TTL", "hash:1"]).as_i64(), Some(1..=3600)));
    project
        .run(&["--fresh", &format!("sinks.out.url={}", ignite_url())])
        .exits(1)
        .says(&["Ignite has no hashes"]);
}

#[test]
fn a_full_server_is_waited_for_and_a_value_over_its_limit_is_a_bad_record() {
    let server = Service::start("redis");
    let url = server.variable("REDIS_URL");
    let large = json!({ "id": 1, "text": "x".repeat(3 << 20) });
    let mut client = Client::new(url);
    client.run(&["CONFIG", "SET", "proto-max-bulk-len", "1mb", "maxmemory", "1"]);
    let project = copying([json!({ "id": 0 }), large, json!({ "id": 2 })], &sink(url, "{id}"));
    let mut job = project.start(&[KEEP_ERRORS]);
    jobs::wait_for_retries(&mut job);
    client.run(&["CONFIG", "SET", "maxmemory", "0"]);
    job.wait().succeeds().says(&["OOM", "is back"]);
    assert_bad(&project, &[(2, "proto-max-bulk-len")]);
    assert_eq!(client.run(&["EXISTS", "0", "1", "2"]), 2);
}

#[test]
fn writes_go_on_after_a_lost_answer() {
    let relay = Relay::start(redis_url());
    let mut client = Client::new(redis_url());
    let project = copying(numbered(0..1), &sink(&relay.url, "lost:{id}"));
    relay.set(Mode::LoseAnswerTo("lost:0"));
    let mut job = project.start(&[FOLLOW]);
    job.wait_until("it has connected again", |job| job.stderr().contains("is back"));
    project.append("rows.jsonl", to_lines(numbered(1..2)));
    poll(&mut job, "the next row arrives", || client.run(&["EXISTS", "lost:0", "lost:1"]) == 2);
    assert_keeps_secret(&project, &job.terminate().succeeds());
}

#[test]
fn the_example_gives_what_its_readme_says_on_redis_and_on_ignite() {
    for url in [redis_url(), ignite_url()] {
        let project = Project::example("card-profiles");
        let [profile, decisions] = project.rows_in_readme();
        let run = |manifest: &str, node: &str| {
            let mut command = project.command(&["run", manifest, "--set", &format!("{node}.timeout=2m")]);
            command.env("REDIS_URL", url);
            Job::spawn(command).wait().succeeds()
        };
        run("pipeline.toml", "sinks.store");
        assert_eq!(profile, [Client::new(url).get("card:4417")]);
        assert_eq!(run("screen.toml", "operators.profile").rows(), decisions);
    }
}

#[test]
fn a_sorted_set_has_the_last_score_of_each_member_that_stands() {
    let records = [
        json!({ "game": "a", "player": "ana", "points": 1 }),
        json!({ "game": "a", "player": "bo", "points": 2 }),
        json!({ "game": "b", "player": 7, "points": "-Infinity" }),
        json!({ "game": "a", "player": "cy", "points": "many" }),
        json!({ "game": "a", "player": "ana", "points": 2.5 }),
        json!({ "game": "a", "player": "bo", "_retract": true }),
        json!({ "game": "a", "player": null, "points": 1 }),
    ];
    let mut client = Client::new(redis_url());
    for delivery in ["immediate", "checkpoint"] {
        let keys = format!("member = '{{player}}'\nscore = 'points'\nttl = '1h'\ndelivery = '{delivery}'");
        let sink = sink(redis_url(), &format!("{delivery}:{{game}}"));
        let project = copying(records.clone(), &format!("{sink}\n{keys}"));
        project.run(&[KEEP_ERRORS]).succeeds();
        assert_bad(&project, &[(4, "`points` is not a number"), (7, "no member")]);
        let mut set = |game| client.run(&["ZRANGE", &format!("{delivery}:{game}"), "0", "-1", "WITHSCORES"]);
        assert_eq!([set("a"), set("b")], [json!(["ana", "2.5"]), json!(["7", "-inf"])]);
        assert!(client.run(&["TTL", &format!("{delivery}:a")]).as_i64() > Some(0));
    }
}
