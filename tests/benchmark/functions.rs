//! Benchmark: what each kind of expression costs for a record, the writing of its value included.
//!
//! A map works it out many times for each click, and the cost of a map that copies a number as often is taken off.
//! `RECORDS` in the environment sets the size. An argument keeps the expressions that contain it.

mod clicks;

use wasmill_tests::{Cost, Project, guest, size};

const COPIES: u64 = 20;
const EXPRESSIONS: &[&str] = &[
    "amount * 1.19 + 2",
    "amount / 3",
    "id % 7",
    "math.round(amount * 1.19, 2)",
    "math.sqrt(amount)",
    "math.greatest(amount, 100)",
    "int(amount)",
    "string(id)",
    "amount > 100 && action == 'buy'",
    "amount > 100 ? 'high' : 'low'",
    "country in ['Canada', 'France', 'India']",
    "size(page)",
    "page.startsWith('/shop/b')",
    "page.contains('music')",
    "page.indexOf('/', 1)",
    "page.substring(1, 5)",
    "page.replace('/', '-')",
    "page.split('/')[2]",
    "size(page.split('/'))",
    "page.split('/').exists(part, part == 'toys')",
    "search.trim().upperAscii()",
    "user_id + ':' + action",
    "'%s paid %.1f'.format([user_id, amount])",
    "page.matches('/(books|toys)/')",
    "regex.extract(page, '/shop/([a-z]+)')",
    "regex.replace(page, '[0-9]+', 'N')",
    "timestamp(ts) + duration('1h')",
    "timestamp(ts).getHours()",
    "timestamp(ts).getHours('Europe/Berlin')",
    "timestamp(ts).format('%Y-%m-%d')",
    "timestamp(ts).format('%H:%M', 'Europe/Berlin')",
    "ts > '2024-03-01T09:30:00Z'",
    "{'user': user_id, 'os': device.os}",
    USER_CALL,
];
/// A function of a Rust component that gives its argument back.
const USER_CALL: &str = "same(id)";

fn main() {
    let records = size("RECORDS", 300_000);
    let project = Project::new("");
    clicks::write(&project.path(""), clicks::JSON, records);
    let nanos = |expression: &str| {
        let fields: String = (0..COPIES).map(|copy| format!("f{copy} = {expression:?}\n")).collect();
        let functions = if expression == USER_CALL {
            format!("functions = {:?}", guest("counter-guest"))
        } else {
            String::new()
        };
        let manifest = format!(
            "sources.clicks = {{ type = 'file', path = '{}' }}
            sinks.out = {{ type = 'file', input = 'values', path = 'out' }}
            [operators.values]
            type = 'map'
            input = 'clicks'
            keep = []
            {functions}
            [operators.values.fields]
            {fields}",
            clicks::JSON
        );
        project.write("pipeline.toml", manifest);
        let run = |_| Cost::of(project.run_command(&["parallelism=1", "--overwrite"])).cpu;
        (0..3).map(run).min().unwrap().as_nanos() as f64 / (records * COPIES) as f64
    };
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let copying = nanos("id");
    println!("| expression | ns |\n|---|---|");
    for expression in EXPRESSIONS.iter().filter(|it| chosen.iter().all(|word| it.contains(word))) {
        println!("| `{}` | {:.0} |", expression.replace('|', "\\|"), nanos(expression) - copying);
    }
}
