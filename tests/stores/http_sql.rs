//! The tables of `http` that are written or looked up.

use wasmill_tests::receiver::{Receiver, answer};
use wasmill_tests::{Outcome, Project, Value, json, to_lines};

use crate::jobs::SECRET;
use crate::webhook_urls::resources;

/// Runs a script that may read the table `payments`. `HTTP` stands for the options that every such table has.
fn run(server: &Receiver, cards: &[Option<&str>], script: &str) -> Outcome {
    let project = Project::new("");
    project.write("payments.jsonl", to_lines(cards.iter().map(|card| json!({ "card": card, "tier": 1 }))));
    let script =
        script.replace("HTTP", "'connector' = 'http', 'format' = 'json'").replace("ORIGIN", &server.origin);
    let payments = "CREATE TABLE payments (card STRING, tier INT, p AS PROCTIME())
        WITH ('connector' = 'filesystem', 'path' = 'payments.jsonl', 'format' = 'json');";
    project.write("job.sql", format!("{payments}\n{script}")).run(&[])
}

#[test]
fn rows_are_put_and_deleted_by_their_primary_key_and_looked_up_again() {
    let (server, stored) = resources();
    let table = |key: &str| {
        format!(
            "CREATE TABLE counts (id STRING {key}, n BIGINT, seen TIMESTAMP(3))
             WITH (HTTP, 'url' = 'ORIGIN/counts/{{id}}', 'insert-method' = 'PUT');"
        )
    };
    let insert = "INSERT INTO counts SELECT card, COUNT(*), TIMESTAMP '2024-03-01 10:00:00' FROM payments
        GROUP BY card HAVING COUNT(*) < 3";
    let cards = ["a/b", "c", "a/b", "c", "c"].map(Some);
    run(&server, &cards, &(table("") + insert)).exits(2).says(&["needs a PRIMARY KEY"]);
    run(&server, &cards, &(table("PRIMARY KEY NOT ENFORCED") + insert)).succeeds();
    let row = json!({ "id": "a/b", "n": 2, "seen": "2024-03-01 10:00:00" });
    assert_eq!(Vec::from_iter(stored()), [("/counts/a%2Fb".to_owned(), row)]);

    let join = |kind: &str| {
        let query = format!(
            "SELECT c.* FROM payments {kind} JOIN counts FOR SYSTEM_TIME AS OF p AS c ON c.id = card"
        );
        run(&server, &[Some("a/b"), Some("c"), None], &(table("") + &query)).succeeds().rows()
    };
    let found = json!({ "id": "a/b", "n": 2, "seen": "2024-03-01T10:00:00" });
    let missed = json!({ "id": null, "n": null, "seen": null });
    assert_eq!(join("LEFT"), [found.clone(), missed.clone(), missed]);
    assert_eq!(join("INNER"), [found]);
}

#[test]
fn a_join_sends_its_keys_and_holds_whatever_the_service_makes_of_them() {
    let query = "SELECT c.* FROM payments AS o JOIN cards FOR SYSTEM_TIME AS OF o.p AS c
        ON c.id = o.card AND c.tier = o.tier";
    let gold = json!({ "id": "7", "tier": 1, "name": "gold" });
    for (options, held, line, body, rows) in [
        ("'ORIGIN/cards'", r#"{"name":"gold"}"#, "GET /cards?id=7&tier=1", Value::Null, vec![gold.clone()]),
        ("'ORIGIN/cards/{id}'", r#"{"name":"gold"}"#, "GET /cards/7", Value::Null, vec![]),
        ("'ORIGIN/cards'", r#"{"tier":2}"#, "GET /cards?id=7&tier=1", Value::Null, vec![]),
        (
            "'ORIGIN/cards', 'lookup-method' = 'POST'",
            r#"{"name":"gold","tier":1}"#,
            "POST /cards",
            json!({ "id": "7", "tier": 1 }),
            vec![gold.clone()],
        ),
    ] {
        let server = Receiver::answering(move |_, _| Some(answer("200 OK", held)));
        let script = format!(
            "CREATE TABLE cards (id STRING, tier INT, name STRING)
             WITH (HTTP, 'http.source.lookup.header.X-Key' = '{SECRET}', 'url' = {options});"
        );
        assert_eq!(
            run(&server, &[Some("7")], &format!("{script} {query}")).succeeds().rows(),
            rows,
            "{options}"
        );
        let request = &server.requests()[0];
        assert_eq!((&request.line, &request.body), (&format!("{line} HTTP/1.1"), &body));
        assert_eq!(request.headers["x-key"], SECRET);
        assert!(!run(&server, &[], &format!("{script} EXPLAIN {query}")).succeeds().stdout.contains(SECRET));
    }
}

#[test]
fn a_literal_is_part_of_the_key_and_an_answer_without_the_key_is_no_cause_for_a_warning() {
    let server = Receiver::answering(|_, _| Some(answer("200 OK", r#"{"name":"gold"}"#)));
    for join in ["JOIN", "LEFT JOIN"] {
        let script = format!(
            "CREATE TABLE cards (id STRING, kind STRING, name STRING) WITH (HTTP, 'url' = 'ORIGIN/{{kind}}/{{id}}');
             SELECT c.* FROM payments {join} cards FOR SYSTEM_TIME AS OF p AS c ON c.id = card AND c.kind = 'debit'"
        );
        let outcome = run(&server, &[Some("7")], &script).succeeds();
        assert_eq!(outcome.rows(), [json!({ "id": "7", "kind": "debit", "name": "gold" })]);
        assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    }
    assert!(server.requests().iter().all(|request| request.target() == ("GET", "/debit/7")));
}

#[test]
fn a_join_that_cannot_fill_the_url_or_gets_no_object_fails() {
    let server = Receiver::answering(|_, _| Some(answer("200 OK", r#"[{"name":"a"},{"name":"b"}]"#)));
    let script = |column: &str| {
        format!(
            "CREATE TABLE cards (id STRING, name STRING) WITH (HTTP, 'url' = 'ORIGIN/{{id}}', 'http.sink.header.K' = '{SECRET}');
             SELECT c.name FROM payments JOIN cards FOR SYSTEM_TIME AS OF p AS c ON c.{column} = card"
        )
    };
    let refused = run(&server, &[Some("7")], &script("name")).exits(2).says(&["it has `id`"]);
    assert!(!refused.stderr.contains(SECRET), "{}", refused.stderr);
    run(&server, &[Some("7")], &script("id")).exits(1).says(&["payments.jsonl"]);
}

#[test]
fn a_table_with_no_fields_in_its_url_gets_batches_of_rows() {
    let server = Receiver::start(|_, _| Some("200 OK"));
    let script = "CREATE TABLE alerts (card STRING) WITH (HTTP, 'url' = 'ORIGIN/alerts',
            'http.sink.request.batch.size' = '2', 'sink.requests.max-inflight' = '1', 'http.sink.request.timeout' = '120');
        INSERT INTO alerts SELECT card FROM payments";
    run(&server, &["a", "b", "c"].map(Some), script).succeeds();
    let rows = Vec::from_iter(server.requests().iter().flat_map(|it| it.body.as_array().unwrap().clone()));
    assert_eq!(rows, ["a", "b", "c"].map(|card| json!({ "card": card })));
}
