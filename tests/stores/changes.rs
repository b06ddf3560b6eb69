//! The changelog that the `postgres` source makes with `follow`.

use wasmill_tests::{Project, Value, assert_same_rows, json};

use crate::database::{POSTGRES, rows, sql};
use crate::following::{following, following_at, wait_until_equal};
use crate::jobs::poll;

fn retracted(mut row: Value) -> Value {
    row["_retract"] = json!(true);
    row
}

#[test]
fn each_kind_of_change_comes_as_whole_rows_over_tls_with_channel_binding() {
    sql("CREATE TABLE kinds (id int PRIMARY KEY, n int, note text); ALTER TABLE kinds ALTER note SET STORAGE EXTERNAL;
         INSERT INTO kinds VALUES (1, 0, repeat('é', 5000))");
    let (url, authority) = (POSTGRES.variable("POSTGRES_URL"), POSTGRES.variable("POSTGRES_CA"));
    let project = following_at(&format!("{url}?sslrootcert={authority}&channel_binding=require"), "kinds");
    project.edit("pipeline.toml", "dir = 'checkpoints', ", "");
    project.edit("pipeline.toml", "'file', input = 'in', path = 'out'", "'stdout', input = 'in'");
    let mut job = project.start::<&str>(&[]);
    let note = "é".repeat(5000);
    let row = |id: i32, n: i32| json!({ "id": id, "n": n, "note": note });
    let small = json!({ "id": 3, "n": null, "note": "" });
    let wider = json!({ "id": 2, "n": 1, "note": note, "tier": "basic" });
    let steps = [
        ("SELECT", vec![row(1, 0)]),
        ("UPDATE kinds SET n = 1", vec![retracted(row(1, 0)), row(1, 1)]),
        ("UPDATE kinds SET n = 1; UPDATE kinds SET id = 2", vec![retracted(row(1, 1)), row(2, 1)]),
        ("BEGIN; DELETE FROM kinds; ROLLBACK; INSERT INTO kinds VALUES (3, NULL, '')", vec![small.clone()]),
        (
            "DELETE FROM kinds WHERE id = 3; ALTER TABLE kinds ADD tier text DEFAULT 'basic'",
            vec![retracted(small), retracted(row(2, 1)), wider.clone()],
        ),
        ("TRUNCATE kinds", vec![retracted(wider)]),
    ];
    let mut expected = Vec::new();
    for (statements, changes) in steps {
        sql(statements);
        expected.extend(changes);
        job.wait_for_rows(expected.len());
    }
    assert_eq!(job.terminate().succeeds().rows(), expected);
    assert_eq!(sql("SELECT FROM pg_replication_slots WHERE slot_name = 'kinds'"), "");
    let distrusted = format!("sources.in.url={url}?sslrootcert={}", POSTGRES.variable("POSTGRES_OTHER_CA"));
    project.run(&[&distrusted]).exits(1).says(&["certificate"]);
}

#[test]
fn values_are_those_of_to_json_in_the_snapshot_and_in_the_stream() {
    sql(r#"CREATE TYPE cdc_mood AS ENUM ('ok'); CREATE DOMAIN cdc_count AS int;
        CREATE TYPE cdc_pair AS (a int, "b c" text, at timestamptz[], none text);
        CREATE TABLE typed (id int PRIMARY KEY, "Odd ""name" text, flag bool, exact numeric, floats float8[], day date,
            times timestamp[], instant timestamptz, raw bytea, doc json, docs jsonb[], words text[], pair cdc_pair,
            pairs cdc_pair[], mood cdc_mood, counts cdc_count[], boxes box[], span interval, padded char(3), host inet,
            twice int GENERATED ALWAYS AS (id * 2) STORED)"#);
    let insert = |id: i32| {
        sql(&format!(
            r#"INSERT INTO typed VALUES ({id}, E'a\n"\\😀', true, 10.250, '{{1.5,NaN,-Infinity,NULL}}', '2024-02-29',
            '{{2024-03-01 10:00:00.5,infinity,0044-03-15 12:00 BC}}', '2024-03-01 10:00+02', '\xff00', E'{{"a":\n [1]}}',
            ARRAY['{{"q": "\""}}'::jsonb], '[0:1][1:2]={{{{"",NULL}},{{"NULL","a,}}\\\""}}}}',
            ROW(1, E'x"\\,)', '{{2024-03-01Z}}', NULL), ARRAY[ROW(NULL, '', '{{}}', '"')::cdc_pair], 'ok', '{{1}}',
            ARRAY[box '(1,1),(0,0)', box '(2,2),(0,0)'], '1 day 2 s', 'a', '10.0.0.1');
            INSERT INTO typed (id) VALUES ({id} + 10)"#
        ))
    };
    insert(1);
    let project = following("typed");
    let mut job = project.start::<&str>(&[]);
    poll(&mut job, "the snapshot is written", || project.rows("out").len() == 2);
    insert(2);
    poll(&mut job, "the stream is written", || project.rows("out").len() == 4);
    assert_same_rows(&project.rows("out"), &rows("typed"));
}

#[test]
fn a_list_of_tables_may_have_one_with_no_key_and_one_with_partitions() {
    sql("CREATE TABLE listed (n int); ALTER TABLE listed REPLICA IDENTITY FULL;
         INSERT INTO listed SELECT n % 3 FROM generate_series(1, 600) n;
         CREATE TABLE parted (n int PRIMARY KEY) PARTITION BY RANGE (n);
         CREATE TABLE parted_low PARTITION OF parted FOR VALUES FROM (0) TO (10);
         CREATE TABLE parted_high PARTITION OF parted FOR VALUES FROM (10) TO (20);
         INSERT INTO parted VALUES (1), (2), (11)");
    let project = following("listed");
    let mut job = project.start(&["sources.in.table=['listed', 'parted']", "sources.in.metadata.table=of"]);
    let both = "(SELECT n, 'listed' AS of FROM listed UNION ALL SELECT n, 'parted' FROM parted)";
    let steps = [
        ("SELECT", 603),
        ("DELETE FROM listed WHERE ctid = '(0,1)'; UPDATE listed SET n = NULL WHERE n = 2", 401),
        ("UPDATE parted SET n = 12 WHERE n = 2", 2),
        ("DROP TABLE parted_high", 2),
        ("TRUNCATE listed", 599),
    ];
    let mut length = 0;
    for (statements, changes) in steps {
        sql(statements);
        length += changes;
        assert_eq!(wait_until_equal(&project, &mut job, both), length, "{statements}");
    }
}

#[test]
fn a_row_past_a_limit_is_bad_and_ends_the_one_before_it() {
    sql(
        "CREATE TABLE limits (id int PRIMARY KEY, doc jsonb); INSERT INTO limits VALUES (1, '1'), (2, '2'), (3, '3')",
    );
    let project = following("limits");
    let mut job = project.start(&["sinks.errors={ type = 'file', input = 'in.errors', path = 'errors' }"]);
    wait_until_equal(&project, &mut job, "limits");
    sql("UPDATE limits SET doc = to_jsonb(repeat('x', 17000000)) WHERE id = 1;
         UPDATE limits SET doc = (repeat('[', 200) || repeat(']', 200))::jsonb WHERE id = 2;
         UPDATE limits SET id = 4 WHERE id = 1");
    wait_until_equal(&project, &mut job, "(SELECT * FROM limits WHERE id = 3)");
    poll(&mut job, "the bad records are written", || project.rows("errors").len() == 3);
    let errors = Value::from(project.rows("errors")).to_string();
    for cause in ["16 MiB", "100 deep", "leaves `doc` as it was", "table `limits`"] {
        assert!(errors.contains(cause), "{cause} is not in {errors}");
    }
}

#[test]
fn a_script_reads_metadata_and_joins_the_version_of_its_time() {
    sql("CREATE TABLE rates (currency text PRIMARY KEY, rate int, since timestamp, unused text);
         INSERT INTO rates VALUES ('a', 1, '2024-01-01 10:00'), ('b', 7, '2024-01-01 09:00')");
    let project = Project::new("");
    project.write("sales.csv", "a,2024-01-01 10:30:00\nb,2024-01-01 10:40:00\na,2024-01-01 11:30:00\n").write(
        "job.sql",
        format!(
            "CREATE TABLE rates (
               currency STRING PRIMARY KEY NOT ENFORCED, rate INT, since TIMESTAMP(3), WATERMARK FOR since AS since,
               place STRING METADATA FROM 'table_name' VIRTUAL, op_ts TIMESTAMP_LTZ(3) METADATA VIRTUAL
             ) WITH ('connector' = 'postgres-cdc', 'hostname' = '127.0.0.1', 'port' = '{}', 'username' = 'wasmill',
               'password' = '{}', 'database-name' = 'postgres', 'schema-name' = 'public', 'table-name' = 'rates',
               'slot.name' = 'rates', 'decoding.plugin.name' = 'pgoutput');
             CREATE TABLE sales (currency STRING, sold TIMESTAMP(3), WATERMARK FOR sold AS sold)
             WITH ('connector' = 'filesystem', 'path' = 'sales.csv', 'format' = 'csv');
             SELECT rate, place, YEAR(op_ts) > 1970 AS is_streamed
             FROM sales JOIN rates FOR SYSTEM_TIME AS OF sales.sold ON sales.currency = rates.currency",
            POSTGRES.variable("POSTGRES_PORT"),
            POSTGRES.variable("POSTGRES_PASSWORD"),
        ),
    );
    let mut job = project.start::<&str>(&[]);
    let is_streaming = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'START_REPLICATION%wasmill_rates%'";
    poll(&mut job, "it streams", || !sql(is_streaming).is_empty());
    sql("UPDATE rates SET rate = 2, since = '2024-01-01 11:00' WHERE currency = 'a';
         INSERT INTO rates VALUES ('c', 0, '2024-01-02')");
    job.wait_for_rows(3);
    let row =
        |rate: i32, is_streamed: bool| json!({ "rate": rate, "place": "rates", "is_streamed": is_streamed });
    assert_same_rows(&job.rows(), &[row(1, false), row(7, false), row(2, true)]);
    job.kill();
    project.edit("job.sql", "'table-name' = 'rates'", "'table-name' = 'rates_.*'");
    project.wasmill(&["check", "job.sql"]).exits(2).says(&["a regular expression is not supported"]);
}

#[test]
fn mistakes_in_the_manifest_are_shown_with_no_server() {
    let project = Project::new(
        "checkpoint.dir = 'checkpoints'
        sources.a = { type = 'postgres', url = 'postgres://127.0.0.1:1', table = 't', follow = true }
        sources.b = { type = 'postgres', url = 'postgres://127.0.0.1:1', table = ['t', 'u'], slot = 's' }
        sources.c = { type = 'postgres', url = 'postgres://127.0.0.1:1,127.0.0.1:2', table = 't', follow = true, slot = 'S' }
        sources.d = { type = 'postgres', url = 'postgres://127.0.0.1:1', table = 't', follow = true, slot = 's' }
        sources.e = { type = 'postgres', url = 'postgres://127.0.0.1:1', table = 'u', follow = true, slot = 's' }
        sinks.f = { type = 'postgres', input = 'd', url = 'postgres://127.0.0.1:1', table = 't' }
        sinks.g = { type = 'redis', input = 'e', url = 'redis://127.0.0.1:1', key = 'k', score = 'n', value = 'n' }
        sinks.h = { type = 'redis', input = 'e', url = 'redis://127.0.0.1:1', key = 'k', on_refusal = 'skip' }",
    );
    project.check().exits(2).says(&[
        "`sources.a` needs `slot`",
        "needs `follow = true`",
        "reads several tables",
        "cannot have several hosts",
        "lower-case letters",
        "both read the slot `s`",
        "sink `f` cannot apply the retractions",
        "`sinks.g` needs `member`",
        "has no use in a sorted set",
        "needs `delivery = \"checkpoint\"`",
    ]);
}

#[test]
fn the_start_names_what_the_server_lacks_and_harms_no_table() {
    sql("CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1); CREATE VIEW keyless_view AS TABLE keyless;
         CREATE TABLE lacking (id int PRIMARY KEY);
         CREATE PUBLICATION only_inserts FOR TABLE lacking WITH (publish = 'insert');
         CREATE ROLE plain LOGIN PASSWORD 'p'; CREATE ROLE copier LOGIN REPLICATION PASSWORD 'p'");
    let project = following("lacking");
    let as_user = |user| {
        format!(
            "sources.in.url=postgres://{user}:p@127.0.0.1:{}/postgres",
            POSTGRES.variable("POSTGRES_PORT")
        )
    };
    for (setting, says) in [
        ("sources.in.table=keyless", "`ALTER TABLE public.keyless REPLICA IDENTITY FULL`"),
        ("sources.in.table=keyless_view", "no view"),
        ("sources.in.table=lackin", "did you mean `lacking`?"),
        ("sources.in.columns=ids", "has no column `ids`"),
        ("sources.in.publication=only_inserts", "must publish insert, update, delete and truncate"),
        (&as_user("plain"), "REPLICATION"),
        (&as_user("copier"), "Have its owner run this: CREATE PUBLICATION"),
    ] {
        project.run(&[setting]).exits(1).says(&[says]);
    }
    sql("UPDATE keyless SET n = 2");
    assert_eq!(sql("SELECT 1 FROM pg_replication_slots WHERE slot_name = 'lacking'"), "");
}
