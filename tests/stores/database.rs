//! The PostgreSQL server that all tests share.

use std::process::Command;
use std::sync::LazyLock;

use wasmill_tests::{Job, Service, Value, parse_lines};

pub static POSTGRES: LazyLock<Service> = LazyLock::new(|| Service::start("postgres"));

/// Without TLS, so that a relay can read what passes.
pub fn url() -> String {
    format!("{}?sslmode=disable", POSTGRES.variable("POSTGRES_URL"))
}

/// Runs statements, and returns what they print.
#[track_caller]
pub fn sql(statements: &str) -> String {
    sql_at(&url(), statements)
}

/// The same, in another database.
#[track_caller]
pub fn sql_at(url: &str, statements: &str) -> String {
    let mut psql = Command::new("psql");
    psql.envs([("PATH", POSTGRES.variable("PATH")), ("PGTZ", "UTC0"), ("PGCLIENTENCODING", "UTF8")]);
    psql.args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--command", statements, url]);
    Job::spawn(psql).wait().succeeds().stdout
}

/// The rows of a table, or of a query in brackets.
#[track_caller]
pub fn rows(table: &str) -> Vec<Value> {
    parse_lines(&sql(&format!("SELECT to_jsonb(t.*) FROM {table} t")))
}

/// Creates a table, and returns the keys by which a node reaches it.
#[track_caller]
pub fn create(table: &str, columns: &str) -> String {
    sql(&format!("CREATE TABLE {table} ({columns})"));
    format!("url = '{}'\ntable = '{table}'\ntimeout = '2m'", url())
}

/// Creates a table, and returns the keys of a sink that writes to it.
#[track_caller]
pub fn sink(table: &str, columns: &str) -> String {
    format!("type = 'postgres'\n{}", create(table, columns))
}
