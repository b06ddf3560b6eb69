//! Benchmark: the Nexmark queries from file to file, with their results checked.
//!
//! `RECORDS` in the environment sets the number of events.

#[path = "../nexmark/events.rs"]
mod events;
#[path = "../nexmark/queries.rs"]
mod queries;

fn main() {
    let count = wasmill_tests::size("RECORDS", 3_000_000);
    println!("{count} events, in millions\n\n| query | rows | a CPU-second | a second |\n|---|---|---|---|");
    queries::run_all(count, wasmill_tests::Cost::of, |name, rows, cost| {
        let [by_cpu, by_wall] = [cost.cpu, cost.wall].map(|time| count as f64 / time.as_secs_f64() / 1e6);
        println!("| {name} | {rows} | {by_cpu:.2} | {by_wall:.2} |");
    });
}
