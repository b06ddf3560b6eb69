//! The file source reads the Parquet of DuckDB, of pyarrow and of the file sink.

use std::fs;
use std::time::Duration;

use wasmill_tests::{Project, assert_same_rows, json};

use crate::arrow::{read_parquet, write_parquet};
use crate::{KEEP_ERRORS, assert_copied, copying, numbered, numbers, paced, printing, wait_for_rows};

const COUNT: &str = "operators.count = { type = 'window', input = 'in', key = 'k', \
                     window = { type = 'tumbling', size = '1d' }, aggregate = { rows = 'count()', sum = 'sum(by.n)' } }";

/// Python that writes rows with these numbers to `path`, in row groups of 500.
fn counted(path: &str, numbers: &str) -> String {
    format!("pq.write_table(pa.table({{'n': {numbers}}}), '{path}', row_group_size=500)\n")
}

/// Prints what the operator `count` makes of the files in `in`.
fn counting() -> Project {
    Project::new(&format!(
        "parallelism = 1\ncheckpoint = {{ dir = 'checkpoints', interval = '20ms' }}\n\
         sources.in = {{ type = 'file', path = 'in', time = {{ field = 'at', max_delay = '0s' }} }}\n\
         sinks.out = {{ type = 'file', input = 'count', path = 'out' }}\n{COUNT}"
    ))
}

/// Overwrites the first page of a column in a row group.
fn damage(path: &str, group: usize, column: usize) -> String {
    format!(
        "chunk = pq.read_metadata('{path}').row_group({group}).column({column})
with open('{path}', 'r+b') as file:
    file.seek(chunk.data_page_offset)
    file.write(b'\\xff' * 40)\n"
    )
}

#[test]
fn each_type_of_duckdb_has_its_json() {
    let columns = [
        ("true", "true"),
        ("-5::TINYINT", "-5"),
        ("-9223372036854775807", "-9223372036854775807"),
        ("4000000000::UINTEGER", "4000000000"),
        ("18446744073709551615::UBIGINT", "18446744073709551615"),
        ("1.1::FLOAT", "1.1"),
        ("'nan'::DOUBLE", "null"),
        ("-0.05::DECIMAL(4, 2)", "-0.05"),
        ("12345678901.5::DECIMAL(18, 2)", "12345678901.50"),
        ("-19.99::DECIMAL(38, 18)", "-19.99"),
        ("'é' || chr(34) || chr(10)", r#""é\"\n""#),
        ("'a'::ENUM('a', 'b')", r#""a""#),
        ("unhex('ff00')", r#""/wA=""#),
        ("'00112233-4455-6677-8899-aabbccddeeff'::UUID", r#""00112233-4455-6677-8899-aabbccddeeff""#),
        ("('[1,' || chr(10) || '{}]')::JSON", "[1,{}]"),
        ("DATE '2024-02-29'", r#""2024-02-29""#),
        ("TIME '09:30:00.25'", r#""09:30:00.250""#),
        ("TIMESTAMP '1969-12-31 23:59:59.999999'", r#""1969-12-31T23:59:59.999999""#),
        ("TIMESTAMPTZ '2024-03-01 09:30:00+01'", r#""2024-03-01T08:30:00Z""#),
        ("'2024-03-01 09:30:00.123456789'::TIMESTAMP_NS", r#""2024-03-01T09:30:00.123456789""#),
        ("INTERVAL '1 month 2 days 3 seconds'", r#"{"months":1,"days":2,"millis":3000}"#),
        ("[[1, NULL], [], NULL]", "[[1,null],[],null]"),
        ("{'x': 1, 'y': [{'z': 'a'}]}", r#"{"x":1,"y":[{"z":"a"}]}"#),
        ("MAP {1: 'a', 2: NULL}", r#"{"1":"a","2":null}"#),
        ("NULL", "null"),
    ];
    let each = |text: &dyn Fn(usize, &str, &str) -> String| {
        Vec::from_iter(columns.iter().enumerate().map(|(at, (sql, json))| text(at, sql, json))).join(",")
    };
    let query = format!(
        "SELECT {} UNION ALL BY NAME SELECT NULL AS c0",
        each(&|at, sql, _| format!("{sql} AS c{at}"))
    );
    let project = printing("type = 'file', path = 'in.parquet'");
    write_parquet(&project, &format!("duckdb.sql(\"COPY ({query}) TO 'in.parquet' \")"));
    let values = each(&|at, _, json| format!("\"c{at}\":{json}"));
    let nulls = each(&|at, _, _| format!("\"c{at}\":null"));
    assert_eq!(project.run(&[]).succeeds().stdout, format!("{{{values}}}\n{{{nulls}}}\n"));
    assert!(project.check().succeeds().stdout.contains("c7: decimal(4, 2)"));

    let inferred =
        project.wasmill(&["sql", "SELECT c4, c5 * 2 AS twice, c7, c23[1] AS one FROM 'in.parquet' LIMIT 1"]);
    assert_eq!(
        inferred.succeeds().stdout,
        "{\"c4\":18446744073709551615,\"twice\":2.2,\"c7\":-0.05,\"one\":\"a\"}\n"
    );
}

#[test]
fn the_codecs_and_encodings_of_pyarrow_and_the_times_of_spark_are_read() {
    let project = printing("type = 'file', path = 'in', format = 'parquet'");
    write_parquet(
        &project,
        "os.mkdir('in')
times = [datetime(9999, 12, 31, 1, 2, 3, 4), datetime(1500, 1, 1), None]
table = pa.table({
    'n': range(900), 'k': [f'key {n % 7}' * (n % 7) for n in range(900)], 'at': times * 300,
    'wide': pa.array([Decimal('-' + '1' * 50 + '.5')] * 900, pa.decimal256(60, 1)), 'l': [[n] * (n % 3) for n in range(900)]})
for number, codec in enumerate(['none', 'snappy', 'gzip', 'zstd', 'lz4', 'brotli']):
    encodings = {'n': 'DELTA_BINARY_PACKED', 'k': ['DELTA_BYTE_ARRAY', 'DELTA_LENGTH_BYTE_ARRAY'][number % 2]}
    pq.write_table(table, f'in/00000{number}_0', compression=codec, use_deprecated_int96_timestamps=True, data_page_size=500,
        write_batch_size=50, data_page_version=['1.0', '2.0'][number % 2], write_page_checksum=True,
        use_compliant_nested_type=number > 2, use_dictionary=number < 4, column_encoding=None if number < 4 else encodings)
pq.write_table(table[:0], 'in/no-rows')
open('in/no-bytes', 'w')
open('in/_SUCCESS', 'w')",
    );
    let times = [r#""9999-12-31T01:02:03.000004Z""#, r#""1500-01-01T00:00:00Z""#, "null"];
    let row = |n: usize| {
        let (k, list) = (format!("key {}", n % 7).repeat(n % 7), json!(vec![n; n % 3]));
        format!(
            "{{\"n\":{n},\"k\":\"{k}\",\"at\":{},\"wide\":-{}.5,\"l\":{list}}}\n",
            times[n % 3],
            "1".repeat(50)
        )
    };
    assert!(project.run(&[]).succeeds().stdout == String::from_iter((0..900).map(row)).repeat(6));
}

#[test]
fn what_the_sink_wrote_is_read_back_with_its_folders_as_fields() {
    let rows = [
        json!({"id": 10, "price": 19.99, "at": "2024-03-01T09:30:00.250Z", "shop": "a/b", "items": [{"n": 1}]}),
        json!({"id": 11, "price": 3, "at": "2024-03-01T09:31:00Z", "shop": "c", "items": []}),
    ];
    let project = copying("path = 'in.jsonl', on_end = 'hold'");
    project.write("in.jsonl", wasmill_tests::to_lines(rows.clone()));
    project
        .run(&[
            "sinks.out.format=parquet",
            "sinks.out.folders=shop={shop}/id=none",
            "sinks.out.omit=['shop']",
        ])
        .succeeds();
    let reading = printing(&format!("type = 'file', path = {:?}", project.path("out")));
    assert_eq!(reading.run(&[]).succeeds().rows(), rows);
    assert_eq!(reading.run(&["sources.in.partitions=false"]).succeeds().rows()[0].get("shop"), None);
    let named = reading.run(&["sources.in.metadata={ name = 'price', partitions = 'p' }"]).succeeds().rows();
    assert!(named[0]["price"].as_str().unwrap().starts_with("part-") && named[0]["p"]["id"] == "none");
}

#[test]
fn the_folders_of_local_text_become_fields_only_if_asked() {
    let project = printing("type = 'file', path = 'in'");
    project.write("in/day=2024-03-01/n=7/shop=__HIVE_DEFAULT_PARTITION__/a.jsonl", numbered(0..1));
    assert_eq!(project.run(&[]).succeeds().rows(), [json!({"n": 0})]);
    let with_folders = [json!({"n": 0, "day": "2024-03-01", "shop": null})];
    assert_eq!(project.run(&["sources.in.partitions=true"]).succeeds().rows(), with_folders);
    let naming = ["operators.days={ type = 'map', input = 'in', keep = ['day'] }", "sinks.out.input='days'"];
    let days = Vec::from_iter(with_folders.iter().map(|row| json!({ "day": row["day"] })));
    assert_eq!(project.run(&naming).succeeds().rows(), days);
    assert_eq!(project.wasmill(&["sql", "SELECT * FROM 'in'"]).succeeds().rows(), with_folders);
}

#[test]
fn a_table_of_sql_reads_its_partitions() {
    let project = Project::new("");
    write_parquet(
        &project,
        "duckdb.sql(\"COPY (SELECT range AS n, range % 2 AS odd, TIMESTAMP '2024-03-01' + to_seconds(range) AS ts \
         FROM range(120)) TO 'in' (FORMAT parquet, PARTITION_BY odd)\")",
    );
    project.write(
        "job.sql",
        "CREATE TABLE t (n BIGINT, ts TIMESTAMP(3), odd INT, WATERMARK FOR ts AS ts) PARTITIONED BY (odd)
         WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'parquet');
         SELECT odd, SUM(n) AS total FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' MINUTE))
         GROUP BY odd, window_start, window_end;",
    );
    let expected =
        [(0, 870), (1, 900), (0, 2670), (1, 2700)].map(|(odd, total)| json!({"odd": odd, "total": total}));
    assert_same_rows(&project.run(&[]).succeeds().rows(), &expected);
    assert_eq!(
        project.wasmill(&["sql", "SELECT COUNT(*) AS n FROM 'in'"]).succeeds().rows(),
        [json!({"n": 120})]
    );
}

#[test]
fn every_row_is_read_once_and_in_order_through_kills() {
    let project = copying("path = 'in'");
    let files = counted("in/a.parquet", "range(6000)") + &counted("in/b.parquet", "range(6000, 20000)");
    write_parquet(&project, &format!("os.mkdir('in')\n{files}"));
    let args = |start| if start < 6 { vec![paced(start)] } else { Vec::new() };
    assert_eq!(project.run_with_kills(6, Duration::from_millis(150), args), 6);
    assert_eq!(numbers(&project.rows("out")), Vec::from_iter(0..20_000));
}

/// Two files whose times interleave, with a column and a member that `counting` does not read.
const INTERLEAVED: &str = "os.mkdir('in')
for odd in 0, 1:
    numbers = range(odd, 6000, 2)
    table = pa.table({'note': [f'{n}' for n in numbers], 'by': [{'also': 2 * n, 'n': n} for n in numbers],
        'k': ['k'] * 3000, 'at': pa.array([1709283600000 + n for n in numbers], pa.timestamp('ms', 'UTC'))})
    pq.write_table(table, f'in/{odd}.parquet', row_group_size=500)\n";

#[test]
fn only_the_columns_in_use_are_read_and_damage_to_those_is_a_bad_record() {
    let project = counting();
    write_parquet(
        &project,
        &[INTERLEAVED, &damage("in/0.parquet", 1, 0), &damage("in/1.parquet", 0, 1)].concat(),
    );
    project.run(&[]).succeeds();
    let result = &project.rows("out")[0];
    assert_eq!((&result["rows"], &result["sum"]), (&json!(6000), &json!(17_997_000)));

    let anew = ["--fresh", "--overwrite"];
    project
        .run(&[&anew[..], &["operators.count.key=note"]].concat())
        .exits(1)
        .says(&["in/0.parquet", "rows 501 to 1000"]);
    project.run(&[&anew[..], &[KEEP_ERRORS]].concat()).succeeds();
    assert_eq!(project.rows("out")[0]["rows"], 5000);
    let places = project.rows("errors").into_iter().map(|row| json!([row["file"], row["line"]]));
    assert_same_rows(&Vec::from_iter(places), &[json!(["in/0.parquet", 501]), json!(["in/1.parquet", 1])]);
}

#[test]
fn a_manifest_that_reads_another_column_gets_it_in_all_later_rows() {
    let project = counting();
    write_parquet(&project, INTERLEAVED);
    let mut job = project.start(&["sources.in.rate=200"]);
    job.wait_until("it has run for a while", |_| !project.checkpoints().is_empty());
    (0..5).for_each(|_| project.wait_for_later_checkpoint(&mut job));
    job.kill();
    let filter = "operators.noted={ type = 'filter', input = 'in', where = 'has(note)' }";
    project.run(&[filter, "operators.count.input=noted"]).succeeds().says(&["resuming"]);
    assert_eq!(project.rows("out")[0]["sum"], 17_997_000);
}

#[test]
fn a_followed_file_is_read_once_it_has_its_footer_and_again_when_it_is_replaced() {
    let project = copying("path = 'in', follow = true");
    let files = [("a", "range(600)"), ("b", "range(600, 700)"), ("c", "range(700, 800)")];
    write_parquet(&project, &files.map(|(name, numbers)| counted(name, numbers)).concat());
    let [a, b, c] = files.map(|(name, _)| fs::read(project.path(name)).unwrap());
    let mut job =
        project.write("in/a.parquet", &a[..a.len() - 3]).write("in/b.parquet", b).start::<&str>(&[]);
    wait_for_rows(&mut job, &project, 100);
    project.append("in/a.parquet", &a[a.len() - 3..]);
    wait_for_rows(&mut job, &project, 700);
    fs::rename(project.path("in/a.parquet"), project.path("in/z.parquet")).unwrap();
    project.write("in/b.parquet", c);
    wait_for_rows(&mut job, &project, 800);
    job.terminate().succeeds().says(&["in/b.parquet was truncated or replaced"]);
    project.run(&["sources.in.follow=false"]).succeeds();
    assert_copied(&project, 800);
}

#[test]
fn bad_values_are_bad_records_and_bad_files_are_named() {
    let project = copying("path = 'values.parquet'");
    write_parquet(
        &project,
        "text = pa.array([b'a', b'\\xff', b'c', b'x' * (17 << 20)]).view(pa.string())
pq.write_table(pa.table({'n': range(4), 'text': text, 'day': pa.array([0, 0, 2**31 - 1, 0], pa.date32())}), 'values.parquet')
duckdb.sql(\"COPY (SELECT 1 AS n, 5::VARIANT AS v) TO 'variant.parquet'\")",
    );
    project.run(&[KEEP_ERRORS]).succeeds();
    assert_eq!(numbers(&project.rows("out")), [0]);
    let errors = project.rows("errors");
    for (line, cause) in
        [(2, "`text` has text that is not UTF-8"), (3, "`day` has a date outside"), (4, "16 MiB")]
    {
        let error = &errors[line - 2];
        assert!(error["line"] == line && error["error"].as_str().unwrap().contains(cause), "{error}");
    }

    let whole = fs::read(project.path("values.parquet")).unwrap();
    let groups = 100_000;
    // A version, and a list of groups that each have one child.
    let deep =
        [&b"\x15\x02\x19\xfc\xa0\x8d\x06"[..], &b"\x35\x02\x18\x01a\x15\x02\x00".repeat(groups)].concat();
    let with_footer =
        |footer: &[u8]| [b"PAR1", footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
    project.write("short.parquet", &whole[..whole.len() / 2]).write("text.parquet", "{\"n\": 1}\n");
    project.write("deep.parquet", with_footer(&deep)).write("noise.parquet", with_footer(&[0xfe; 100]));
    for (name, cause) in [
        ("short", "it has no footer"),
        ("text", "it is not a Parquet file"),
        ("deep", "nested more than 100 levels"),
        ("noise", "its footer is damaged"),
        ("variant", "VARIANT"),
    ] {
        let path = format!("sources.in.path={name}.parquet");
        project.run(&["--fresh", "--overwrite", &path]).exits(1).says(&[&format!("{name}.parquet"), cause]);
    }
}

#[test]
fn a_sink_that_rolls_writes_every_row_once_through_kills_in_few_row_groups() {
    let project = copying("path = 'in.jsonl'");
    project.write("in.jsonl", numbered(0..30_000));
    let args = |start| {
        let keys = ["sinks.out.format=parquet", "sinks.out.roll.size=20kB", "sinks.out.columns.n=integer"];
        keys.map(String::from).into_iter().chain((start < 5).then(|| paced(start))).collect()
    };
    assert_eq!(project.run_with_kills(5, Duration::from_millis(200), args), 5);
    assert_eq!(numbers(&read_parquet(&project, "out").1), Vec::from_iter(0..30_000));
    assert!(project.files("out", ".").is_empty());
    write_parquet(
        &project,
        "assert {pq.read_metadata(f'out/{name}').num_row_groups for name in os.listdir('out')} == {1}",
    );
    assert!(project.files("out", "").len() > 5);
}

#[test]
fn a_parquet_file_stays_open_across_checkpoints() {
    let project = copying("path = 'in.jsonl', follow = true");
    let mut job = project.write("in.jsonl", "").start(&["sinks.out.format=parquet", "sinks.out.roll.age=1h"]);
    for round in 0..3 {
        let length = || project.files("out", ".").first().map(|file| fs::metadata(file).unwrap().len());
        let before = length();
        project.append("in.jsonl", numbered(10 * round..10 * round + 10));
        job.wait_until("the rows are in the open file", |_| length() > before);
        project.wait_for_later_checkpoint(&mut job);
    }
    assert!(project.files("out", "part-").is_empty());
    job.terminate().succeeds();
    assert_eq!((project.files("out", "").len(), read_parquet(&project, "out").1.len()), (1, 30));
}
