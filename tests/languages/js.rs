//! The JavaScript SDK. Its guest is in TypeScript.

use wasmill_tests::{Project, built, json, to_lines};

crate::suite::tests!(built("tests/languages/js"));
crate::interpreted::tests!(&["at refuse (probe.ts:11)", "at onRecord (probe.ts:"], "overflowed its stack", 6);

fn template_built_from(main: &str) -> Project {
    let project = Project::template("js");
    project.write("main.js", main).author(&["build"]).succeeds();
    project
}

#[test]
fn an_object_that_json_cannot_hold_is_not_stored() {
    crate::interpreted::refuses_lossy_values(&COMPONENT, &["bytes", "promise", "date"].map(|it| json!(it)));
}

#[test]
fn a_date_is_the_map_key_that_it_comes_back_as() {
    let (outcome, errors) =
        crate::interpreted::ask(&COMPONENT, &to_lines([json!({"k": 1, "op": "dates"})]), &[]);
    assert_eq!(outcome.rows(), [json!([["1970-01-01T00:00:00.001Z", 1]])], "{errors:?}");
}

#[test]
fn a_whole_number_is_the_map_key_of_the_integer() {
    let (outcome, errors) =
        crate::interpreted::ask(&COMPONENT, &to_lines([json!({"k": 1, "op": "floats"})]), &[]);
    assert_eq!(outcome.rows(), [json!([0, 4_611_686_018_427_387_904_i64, 1.5])], "{errors:?}");
}

#[test]
fn a_list_is_not_emptied_by_what_cannot_be_iterated() {
    let requests = [json!([1]), json!({"a": 1})].map(|it| json!({"k": 1, "op": "replace", "value": it}));
    let (_, errors) = crate::interpreted::ask(&COMPONENT, &to_lines(requests), &[]);
    assert!(errors.len() == 1 && errors[0].contains("iterable"), "{errors:?}");
}

#[test]
fn saved_memory_and_the_rest_of_a_window_are_not_lost_in_silence() {
    let project = template_built_from(
        "import { Operator, WindowFunction } from 'wasmill-sdk';
        class Base extends Operator { onRecord() {} restore() {} }
        export default {
          object: class extends Base { save() { return { 1: 2 }; } },
          nothing: class extends Base { save() {} },
          keys: class extends Base { save() { return ['42']; } },
          rest: class extends WindowFunction {
            onWindow(window) {
              const [first] = window.records;
              for (const next of window.records) window.emit([first.page, next.page]);
            }
          },
        };",
    );
    for name in ["object", "nothing", "keys"] {
        let operator = format!("operators.visits.config.operator={name}");
        project.run(&[&operator, "checkpoint.interval=1h"]).exits(1).says(&["pairs of a key and a value"]);
    }
    let window = [
        "operators.visits.type=window",
        "operators.visits.window={ type = 'tumbling', size = '1m' }",
        "operators.visits.config.operator=rest",
    ];
    assert_eq!(project.run(&window).succeeds().rows(), [json!(["/", "/pricing"])]);
}

#[test]
fn durations_are_read_as_in_the_manifest() {
    let good = ["1h30m", "30m1h", "1 h 30m\u{a0}", "01h1799s1000ms"];
    let bad = ["", "5", "h", "-1s", "1.5h", "1w", "1h30", " 1h", "1m s", "1 1s", "3660000d1ms"];
    let requests = good.iter().chain(&bad).map(|text| json!({"k": 1, "op": "duration", "value": text}));
    let (outcome, errors) = crate::interpreted::ask(&COMPONENT, &to_lines(requests), &[]);
    assert_eq!((outcome.rows(), errors.len()), (vec![json!(5_400_000); good.len()], bad.len()));
}

#[test]
fn a_class_that_could_not_work_is_refused_at_the_start() {
    let project = template_built_from(
        "import { Aggregate, Operator } from 'wasmill-sdk';
        class Base extends Operator { onRecord() {} }
        export default {
          sum: class extends Aggregate { create() {} async add() {} merge() {} },
          lazy: class extends Base { async save() {} restore() {} },
          saving: class extends Base { *save() {} },
          named: class extends Base { raw = this.setup.output('raw'); },
          bare: class extends Base { constructor() { super(); } },
          both: class extends Base { fields = []; onBatch() {} },
          whole: class extends Operator { onBatch() {} },
        };",
    );
    for (name, message) in [
        ("sum", "`add` can be neither async"),
        ("lazy", "`save` can be neither async"),
        ("saving", "has `save` but no `restore`"),
        ("named", "`raw` must be true or false"),
        ("bare", "super(setup)"),
        ("both", "both `onRecord` and `onBatch`"),
        ("whole", "a column for each name in `fields`"),
    ] {
        project.run(&[&format!("operators.visits.config.operator={name}")]).exits(2).says(&[message]);
    }
}

#[test]
fn a_record_is_emitted_as_json_stringify_would_write_it() {
    let project = template_built_from(
        r#"import { Operator } from 'wasmill-sdk';
        const values = [1, -0, NaN, 1e21, 'a', 'a\0', '\ud800', null, true, undefined, () => 1, new Date(0), [{}]];
        const other = { emit(record) { return JSON.stringify(record); } };
        export default class extends Operator {
          onRecord({ n }, cx) {
            const value = values[Math.floor(n / 40) % values.length];
            const nested = [n];
            const record = n % 90 < 80 ? { value, nested } : { nested, value };
            const expected = JSON.stringify(record);
            if (n % 600 < 300) cx.emit({ expected: other.emit({ value, nested }), value, nested });
            else cx.emit({ expected, ...record });
            nested.push('too late');
          }
        }"#,
    );
    let records = (0..1200).map(|n| json!({"at": "2026-01-05T09:00:00Z", "user": "ada", "n": n}));
    let output =
        project.write("input.jsonl", to_lines(records)).run(&["sinks.out.format=raw"]).succeeds().stdout;
    assert_eq!(output.lines().count(), 1200);
    for line in output.lines() {
        let (expected, members) = line["{\"expected\":".len()..].split_once("}\",").unwrap();
        let expected: String = serde_json::from_str(&format!("{expected}}}\"")).unwrap();
        assert_eq!(expected, format!("{{{members}"));
    }
}

#[test]
fn a_batch_emits_in_the_order_of_its_rows_and_sets_no_timers() {
    let project = template_built_from(
        "import { Operator } from 'wasmill-sdk';
        export default class extends Operator {
          fields = ['page'];
          onBatch(batch) {
            if (this.setup.config.timer) batch.setTimer(0);
            batch.emit({ page: batch.columns.page });
            for (let row = batch.length - 1; row >= 0; row--) batch.emitRow(row, batch.keys[row]);
          }
        }",
    );
    let rows = project.run(&[]).succeeds().rows();
    assert_eq!(rows, project.run(&["batch_size=1"]).succeeds().rows());
    assert_eq!(rows[..2], [json!({"page": "/"}), json!("ada")]);
    project.run(&["operators.visits.config.timer=true"]).exits(1).says(&["can set no timers"]);
}

#[test]
fn a_component_may_have_only_functions() {
    let project = template_built_from(
        "import { scalar } from 'wasmill-sdk';
        export const twice = scalar(['n integer'], 'integer', (n) => 2 * n);",
    );
    let listed = project.wasmill(&["functions", "operator.wasm"]).succeeds().stdout;
    assert!(listed.contains("twice(n integer) integer"), "{listed}");
    project.run(&[]).exits(2).says(&["has only functions"]);
}

#[test]
fn a_top_level_that_is_slow_or_defers_or_varies_runs_during_the_build() {
    let is_attached = |top_level: &str| {
        let project = Project::template("js");
        project.edit("main.js", "export default", &format!("{top_level} export default"));
        project.author(&["build"]).succeeds();
        project.append("input.jsonl", "{\"at\":\"2026-01-05T09:03:00Z\",\"user\":\"ada\"}\n");
        project.run(&[]).exits(1).says(&["at onRecord (main.js:18)"]);
        let component = std::fs::read(project.path("operator.wasm")).unwrap();
        component.ends_with(b"\" })")
    };
    assert!(is_attached("if (new Date(0).constructor !== Date) throw Date.now;"));
    for top_level in [
        "await 1;",
        "Promise.resolve().finally(() => {});",
        "for (let turn = 0; turn < 1e8; turn++);",
        "Date.now();",
        "globalThis.start = new Date();",
        "Date();",
        "Math.random();",
    ] {
        assert!(!is_attached(top_level), "{top_level}");
    }
}

#[test]
fn a_member_is_told_its_name_as_it_becomes_json() {
    let project = template_built_from(
        "import { Operator } from 'wasmill-sdk';
        const named = { toJSON: (name) => name };
        class ByRecord extends Operator {
          onRecord(view, cx) { cx.emit({ a: named }); }
        }
        class ByBatch extends Operator {
          fields = ['page'];
          onBatch(batch) { batch.emit({ a: batch.columns.page.map(() => named) }); }
        }
        export default { record: ByRecord, batch: ByBatch };",
    );
    project.write("input.jsonl", "{\"at\":\"2026-01-05T09:03:00Z\",\"user\":\"ada\"}\n".repeat(8));
    for operator in ["record", "batch"] {
        let choice = format!("operators.visits.config.operator={operator}");
        for size in ["batch_size=1", "batch_size=1024"] {
            assert_eq!(project.run(&[&choice, size]).succeeds().rows(), vec![json!({"a": "a"}); 8]);
        }
    }
}

#[test]
fn a_dependency_is_installed_and_bundled() {
    let project = Project::template("js");
    project.write("package.json", json!({"dependencies": {"ms": "2.1.3"}}).to_string());
    project.edit(
        "main.js",
        "import {",
        "import ms from 'ms';\nconsole.log('an hour is', ms('1h'));\nimport {",
    );
    project.author(&["build"]).succeeds();
    project.run(&[]).succeeds().says(&["[visits] an hour is 3600000"]);
}

#[test]
fn a_module_that_cannot_run_fails_the_build_and_says_why() {
    let cases: [(_, &[_]); 4] = [
        ("export default 1;\nnull.x;", &["cannot read property", "(main.js:2)"]),
        (
            "import { scalar } from 'wasmill-sdk';\nscalar([], 'int', Date.now);",
            &["no type int", "main.js:2"],
        ),
        ("export default class {}", &["must be a class that extends Operator"]),
        ("import 'node:fs';\nexport default 1;", &["none of Node's modules", "main.js:1"]),
    ];
    for (source, message) in cases {
        Project::template("js").write("main.js", source).author(&["build"]).exits(1).says(message);
    }
}
