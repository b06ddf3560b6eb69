//! The nodes of a table, and the mistakes in one.

use super::*;
use crate::error::Result;
use crate::graph::{Graph, Setting};
use crate::script::{Options, Statement, parse};

const FILE: &str = "'connector' = 'filesystem', 'path' = 'file:///in', 'format' = 'json'";
const TOPIC: &str =
    "'connector' = 'kafka', 'topic' = 't', 'properties.bootstrap.servers' = 'h:1', 'format' = 'json',
    'scan.startup.mode' = 'latest-offset'";

/// Scans the last table of a script, where each may be like the one before it.
fn scan(script: &str) -> Result<(Scan, Graph)> {
    let mut table = None;
    for (statement, _) in parse(&script.replace("FILE", FILE).replace("TOPIC", TOPIC))? {
        let Statement::CreateTable(definition) = statement else { panic!() };
        table = Some(Table::new(definition, table.as_ref(), &Default::default())?);
    }
    let mut graph = Graph::default();
    Ok((table.unwrap().scan(&mut graph, &Options::default(), false)?, graph))
}

fn setting<'a>(graph: &'a Graph, node: &str, table: &str, key: &str) -> &'a Setting {
    let Setting::Table(keys) = &graph.nodes[node].keys[table] else { panic!() };
    &keys[key]
}

#[test]
fn a_watermark_is_the_time_of_the_source_or_of_a_map() {
    let columns = "ms BIGINT, ts TIMESTAMP(3), ltz AS TO_TIMESTAMP_LTZ(ms, 3)";
    let (read, graph) = scan(&format!(
        "CREATE TABLE t ({columns}, WATERMARK FOR ts AS ts - INTERVAL '90' SECOND) WITH (FILE)"
    ))
    .unwrap();
    assert_eq!((&*read.stream, read.time), ("t", Some(1)));
    assert_eq!(setting(&graph, "t", "time", "max_delay"), &"1m30s".into());
    assert!(matches!(&graph.nodes["t"].keys["path"], Setting::Written(path, _) if path == "/in"));

    let (read, graph) =
        scan(&format!("CREATE TABLE t ({columns}, WATERMARK FOR ltz AS ltz) WITH (FILE)")).unwrap();
    assert_eq!((&*read.stream, read.time), ("t-time", Some(2)));
    assert_eq!(setting(&graph, "t-time", "time", "max_delay"), &"0s".into());
}

#[test]
fn like_takes_the_parts_that_it_names() {
    let base =
        "CREATE TABLE b (n INT, ts TIMESTAMP(3), twice AS n * 2, WATERMARK FOR ts AS ts) WITH (TOPIC);";
    let like = |rest: &str| {
        let (read, graph) = scan(&format!("{base} CREATE TABLE t {rest}")).unwrap();
        let names = Vec::from_iter(read.columns.into_iter().map(|(name, _)| name)).join(" ");
        (names, read.time, graph.nodes["t"].keys["type"] == "kafka".into())
    };
    assert_eq!(like("(s STRING) WITH ('topic' = 'u') LIKE b"), ("n ts twice s".to_owned(), Some(1), true));
    assert_eq!(like("WITH (FILE) LIKE b (EXCLUDING ALL)"), ("n ts".to_owned(), None, false));
    assert_eq!(
        like("(twice AS n + n) LIKE b (OVERWRITING GENERATED)"),
        ("n ts twice".to_owned(), Some(1), true)
    );
    assert!(scan(&format!("{base} CREATE TABLE t (twice AS n + n) LIKE b")).is_err());
}

#[test]
fn a_login_module_gives_the_user_and_the_password() {
    let jaas =
        r#"'properties.sasl.jaas.config' = 'a.PlainLoginModule required username="u" password="p w";'"#;
    let (_, graph) = scan(&format!("CREATE TABLE t (n INT) WITH (TOPIC, {jaas})")).unwrap();
    assert!(
        matches!(setting(&graph, "t", "properties", "sasl.password"), Setting::Written(text, _) if text == "p w")
    );
}

#[test]
fn a_mistake_in_a_table_names_its_cause() {
    for (definition, message) in [
        (
            "(n INT) WITH (FILE, 'json.ignore-parse-error' = 'true')",
            "did you mean `json.ignore-parse-errors`?",
        ),
        ("(n INT) WITH (FILE, 'csv.null-literal' = '')", "the option `csv.null-literal` is not supported"),
        ("(n INT) WITH (FILE, 'json.ignore-parse-errors' = 'yes')", "it may be 'true' or 'false'"),
        ("(n INT) WITH (FILE, 'json.fail-on-missing-field' = 'true')", "'true' is not supported"),
        ("(n INT) WITH (FILE, 'format' = 'orc')", "the format `orc` is not supported"),
        ("(m MAP<INT, INT>) WITH (FILE, 'format' = 'csv')", "`csv` cannot hold MAP"),
        ("(n INT) WITH ('connector' = 'kafak')", "did you mean `kafka`?"),
        ("(n INT) WITH ('conector' = 'kafka')", "needs the option `connector`, and has `conector`"),
        ("(n INT) WITH ('connector' = 'print')", "cannot be scanned"),
        ("(n INT) WITH ('connector' = 'datagen', 'fields.m.max' = '1')", "did you mean `fields.n.max`?"),
        ("(n TINYINT) WITH ('connector' = 'datagen', 'fields.n.max' = '300')", "that TINYINT can hold"),
        (
            "(n INT) WITH (TOPIC, 'scan.startup.mode' = 'specific-offsets')",
            "'specific-offsets' is not supported",
        ),
        ("(n INT) WITH (TOPIC, 'key.format' = 'json', 'key.fields' = 'm')", "stores no column `m`"),
        ("(n INT, o BIGINT METADATA FROM 'ofset') WITH (TOPIC)", "did you mean `offset`?"),
        ("(n INT, n INT)", "already has a column `n`"),
        ("(n INT, a AS n, b AS a)", "cannot read another computed column"),
        ("(name INT, PRIMARY KEY (nam) NOT ENFORCED)", "did you mean `name`?"),
        ("(ts TIMESTAMP, WATERMARK FOR ts AS ts)", "`ts` is TIMESTAMP(6)"),
        ("(ts TIMESTAMP(3), WATERMARK FOR ts AS ts + INTERVAL '1' SECOND)", "a watermark of another form"),
    ] {
        let error = scan(&format!("CREATE TABLE t {definition}")).unwrap_err();
        assert!(error.message.contains(message) && error.span.start.column > 0, "{definition}: {error:?}");
    }
}
