//! What is wrong with a whole table stops the job, and is not held against its records.

use wasmill_tests::json;

use crate::database::{create, sink, sql};
use crate::jobs::{KEEP_ERRORS, assert_bad, copying, numbered};
use crate::lookup::looking;

/// An upsert that sets bad records aside, and an append that skips refused ones.
const WRITERS: [[&str; 2]; 2] =
    [["sinks.out.key=id", KEEP_ERRORS], ["sinks.out.on_refusal=skip", KEEP_ERRORS]];

/// Has each writer fail on a table with one more `column`, and then finish once the table is mended.
/// `TABLE_NAME` in the statements stands for the table.
#[track_caller]
fn assert_stops_until_mended(name: &str, column: &str, [damage, mend]: [&str; 2], says: &str) {
    for (number, settings) in WRITERS.iter().enumerate() {
        let table = format!("fault_{name}_{number}");
        let sink = sink(&table, &format!("id int PRIMARY KEY, ts int, {column}"));
        let project = copying(numbered(0..10), &format!("{sink}\ncolumns = ['id', 'ts']"));
        sql(&damage.replace("TABLE_NAME", &table));
        project.run(settings).exits(1).says(&[says, "no record is at fault"]);
        sql(&mend.replace("TABLE_NAME", &table));
        project.run(settings).succeeds();
        assert_bad(&project, &[]);
        assert_eq!(sql(&format!("SELECT count(*) FROM {table} WHERE id >= 0")), "10\n");
    }
}

#[test]
fn a_sequence_that_is_exhausted() {
    let statements =
        ["ALTER SEQUENCE TABLE_NAME_n_seq MAXVALUE 3", "ALTER SEQUENCE TABLE_NAME_n_seq NO MAXVALUE"];
    assert_stops_until_mended("exhausted", "n serial", statements, "reached maximum value");
}

#[test]
fn a_sequence_that_has_outgrown_its_column() {
    let statements = [
        "ALTER SEQUENCE TABLE_NAME_n_seq AS bigint RESTART 2147483648",
        "ALTER TABLE TABLE_NAME ALTER n TYPE bigint",
    ];
    assert_stops_until_mended("outgrown", "n serial", statements, "the default of the column `n` fails");
}

#[test]
fn a_sequence_that_is_behind_the_rows() {
    let statements = [
        "INSERT INTO TABLE_NAME SELECT -n, 0, n FROM generate_series(1, 500) n",
        "ALTER SEQUENCE TABLE_NAME_n_seq RESTART 501",
    ];
    assert_stops_until_mended("behind", "n serial UNIQUE", statements, "the table fills `n` itself");
}

#[test]
fn a_column_that_needs_a_value_and_is_not_among_the_columns() {
    let statements =
        ["ALTER TABLE TABLE_NAME ALTER n SET NOT NULL", "ALTER TABLE TABLE_NAME ALTER n SET DEFAULT 1"];
    assert_stops_until_mended("needed", "n int", statements, "not-null constraint");
}

#[test]
fn a_trigger_that_refuses_every_statement() {
    sql(
        "CREATE FUNCTION closed() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'the books are closed'; END$$",
    );
    let statements = [
        "CREATE TRIGGER closed BEFORE INSERT ON TABLE_NAME EXECUTE FUNCTION closed()",
        "DROP TRIGGER closed ON TABLE_NAME",
    ];
    assert_stops_until_mended("closed", "n int", statements, "the books are closed");
}

#[test]
fn a_record_is_still_to_blame_for_what_its_values_cause() {
    let columns = "n serial UNIQUE, id int PRIMARY KEY, ts int UNIQUE, \
                   share int GENERATED ALWAYS AS (100 / ts) STORED CHECK (share > 0)";
    let records = [5, 5, 0, 200, 10].iter().zip(1..).map(|(ts, id)| json!({ "id": id, "ts": ts }));
    let project = copying(records, &sink("fault_own", columns));
    project.run(&WRITERS[0]).succeeds();
    assert_bad(&project, &[(2, "duplicate key"), (3, "division by zero"), (4, "check constraint")]);
    assert_eq!(sql("SELECT id FROM fault_own ORDER BY id"), "1\n5\n");
}

#[test]
fn a_view_that_cannot_be_read_stops_a_lookup() {
    let table = create("fault_base", "id int, amount text").replace("fault_base", "fault_view");
    sql("INSERT INTO fault_base VALUES (0, 'n/a');
         CREATE VIEW fault_view AS SELECT id, amount::int FROM fault_base");
    let project = looking(numbered(0..1), &format!("{table}\nkey = 'id'"));
    project.run(&[KEEP_ERRORS]).exits(1).says(&["no key is at fault", "n/a"]);
}

#[test]
fn an_update_uses_up_no_value_of_a_sequence() {
    sql("CREATE SEQUENCE tickets; CREATE FUNCTION next_ticket() RETURNS bigint RETURN nextval('tickets')");
    let kinds = ["serial", "int GENERATED ALWAYS AS IDENTITY", "int DEFAULT next_ticket()"];
    for (number, kind) in kinds.iter().enumerate() {
        let table = format!("serial_{number}");
        let mut records: Vec<_> = (0..30).map(|ts| json!({ "id": ts % 3, "ts": ts })).collect();
        records.extend([json!({ "id": "2", "ts": 30 }), json!({ "id": 2, "ts": 31 }), json!({ "id": 1 })]);
        let project = copying(records, &sink(&table, &format!("n {kind}, id int PRIMARY KEY, ts int")));
        for batch_size in ["batch_size=1", "batch_size=100"] {
            project.run(&["--fresh", "sinks.out.key=id", batch_size]).succeeds();
        }
        sql(&format!("INSERT INTO {table} (id) VALUES (3)"));
        assert_eq!(sql(&format!("SELECT * FROM {table} ORDER BY id")), "1|0|27\n2|1|28\n3|2|31\n4|3|\n");
    }
}
