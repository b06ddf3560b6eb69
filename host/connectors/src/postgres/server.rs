//! Connects to PostgreSQL, and classifies its errors.

use anyhow::anyhow;
use futures::future::{OptionFuture, join_all};
use itertools::Itertools;
use tokio::task::AbortHandle;
use tokio_postgres::config::Host;
use tokio_postgres::error::DbError;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Error, Row};
use wasmill_core::manifest::Table;
use wasmill_core::message::excerpt;
use wasmill_core::retry::Failure;

use super::parameters;
use super::tls::Trust;
use crate::base::remote::{Login, Timeout};

/// How to reach a server.
pub struct Endpoint {
    pub config: Config,
    pub trust: Trust,
    pub timeout: Timeout,
}

impl Endpoint {
    pub fn new(Login { password, timeout, url }: Login, table: &Table<'_>) -> Option<Self> {
        let (config, trust) = table.report("url", parameters::read(&url?, password, table.folder()))?;
        Some(Self { config, trust, timeout })
    }

    /// The first host and its port.
    pub fn address(&self) -> String {
        let host = match &self.config.get_hosts()[0] {
            Host::Tcp(name) => name.clone(),
            Host::Unix(folder) => folder.display().to_string(),
        };
        format!("{}:{}", excerpt(host.as_bytes()), self.config.get_ports().first().unwrap_or(&5432))
    }

    pub fn connect(&self) -> Result<Session, Failure> {
        let tls = self.trust.connector()?;
        self.timeout.wait(async {
            let (client, wire) = self.config.connect(tls).await.map_err(|error| classify(error, None))?;
            Ok(Session { client, wire: tokio::spawn(wire).abort_handle(), timeout: self.timeout })
        })
    }
}

/// The cause in a [`Failure::Refused`] that the server gave.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Refusal {
    text: String,
    pub answer: DbError,
    /// The statement, if its only parameter was the rows.
    pub statement: Option<String>,
}

/// Whether the error of this code may pass: lost connections, deadlocks, lack of room, shutdowns, failing disks and locks.
pub fn is_passing(code: &str) -> bool {
    matches!(code.get(..2), Some("08" | "40" | "53" | "57" | "58")) || matches!(code, "55P03" | "25P03")
}

/// What an error of the client means. `statement` is kept for a [`Refusal`].
pub fn classify(error: Error, statement: Option<&str>) -> Failure {
    let Some(answer) = error.as_db_error() else {
        let text = excerpt(format!("{:#}", anyhow::Error::new(error)).as_bytes());
        let hint = "; name the certificate of the server's authority with `sslrootcert` in `url`";
        return Failure::Away(anyhow!("{text}{}", if text.contains("UnknownIssuer") { hint } else { "" }));
    };
    let code = answer.code().code();
    // The detail of a failed `NOT NULL` or `CHECK` is the whole row, which a log must not hold.
    let detail = answer.detail().filter(|_| !matches!(code, "23502" | "23514" | "44000"));
    let text = [Some(answer.message()), detail].into_iter().flatten().join(": ");
    let cause = |hint: &str| anyhow!("{}{hint}", excerpt(text.as_bytes()));
    let routine = answer.routine().unwrap_or_default();
    match (code.get(..2).unwrap_or_default(), code) {
        (_, "57014") => Failure::Away(cause("; if the server is only slow, raise `timeout`")),
        // A standby may be promoted.
        _ if is_passing(code) || code == "25006" => Failure::Away(cause("")),
        (_, "2200H") => Failure::Fatal(cause("; no record is at fault, so widen or restart the sequence")),
        // The database is out of transaction ids until it has been vacuumed.
        (_, "54000") if routine.starts_with("GetNew") => Failure::Away(cause("")),
        // The table is as large as one can be.
        (_, "54000") if routine.to_ascii_lowercase().contains("extend") => Failure::Fatal(cause("")),
        // Keys that only the server finds equal, bad values, constraints, triggers and size limits.
        ("21" | "22" | "23" | "44" | "P0", _) | (_, "54000") => {
            Failure::Refused(anyhow::Error::new(Refusal {
                text: excerpt(text.as_bytes()),
                answer: answer.clone(),
                statement: statement.map(str::to_owned),
            }))
        }
        ("28", _) => Failure::Fatal(cause("; check the user and password in `url`, or `password`")),
        (_, "42P10") => Failure::Fatal(anyhow!(
            "the columns in `key` must be exactly those of the table's primary key, or of a unique index"
        )),
        _ => Failure::Fatal(cause("")),
    }
}

/// One connection.
pub struct Session {
    client: Client,
    wire: AbortHandle,
    timeout: Timeout,
}

/// A statement and its parameters, which are all text.
type Statement<'a> = (&'a str, Vec<&'a str>);

impl Session {
    async fn send(&self, statement: &str, values: &[&str]) -> Result<Vec<Row>, Failure> {
        let typed: Vec<_> = values.iter().map(|value| (value as &(dyn ToSql + Sync), Type::TEXT)).collect();
        let rows = self.client.query_typed(statement, &typed).await;
        rows.map_err(|error| classify(error, Some(statement).filter(|_| values.len() == 1)))
    }

    async fn send_control(&self, statements: &str) -> Result<(), Failure> {
        self.client.batch_execute(statements).await.map_err(|error| classify(error, None))
    }

    /// Runs a statement whose parameters are all text.
    pub fn query(&self, statement: &str, values: &[&str]) -> Result<Vec<Row>, Failure> {
        self.timeout.wait(self.send(statement, values))
    }

    /// Starts a transaction and runs `statements`, and then `end`, all in one round trip. The settings
    /// are the transaction's own, since a pooler may give each transaction another session.
    fn begin(&self, statements: &[Statement<'_>], end: Option<&str>) -> Result<Vec<Vec<Row>>, Failure> {
        let limit_ms = self.timeout.0.as_millis().min(i32::MAX as u128);
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = {limit_ms}; \
             SET LOCAL idle_in_transaction_session_timeout = {limit_ms}; SET LOCAL TIME ZONE 'UTC'"
        );
        self.timeout.wait(async {
            // The client sends each request when it is first polled, and `join` polls them in order.
            let (begun, answers, ended) = futures::future::join3(
                self.send_control(&begin),
                join_all(statements.iter().map(|(statement, values)| self.send(statement, values))),
                OptionFuture::from(end.map(|end| self.send_control(end))),
            )
            .await;
            begun?;
            let answers = answers.into_iter().collect::<Result<_, _>>()?;
            ended.transpose().map(|_| answers)
        })
    }

    /// Commits only once the work has been answered. So a statement that has run out of time can never
    /// take effect later, over newer rows. The server gives up too, and frees the locks of a job that has
    /// vanished.
    fn end<T>(&self, outcome: Result<T, Failure>) -> Result<T, Failure> {
        let control = |statement| self.timeout.wait(self.send_control(statement));
        match outcome {
            Ok(outcome) => control("COMMIT").map(|()| outcome),
            Err(refusal @ Failure::Refused(_)) => control("ROLLBACK").and(Err(refusal)),
            Err(failure) => Err(failure),
        }
    }

    /// Commits what `work` does.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        self.begin(&[], None)?;
        self.end(work())
    }

    /// Commits statements, each with one parameter, in two round trips, if `check` accepts their answers.
    pub fn commit(
        &self,
        statements: &[(String, String)],
        check: impl FnOnce(Vec<Vec<Row>>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let statements: Vec<_> =
            statements.iter().map(|(statement, rows)| (&**statement, vec![&**rows])).collect();
        self.end(self.begin(&statements, None).and_then(check))
    }

    /// Runs a statement in one round trip, and undoes whatever it has changed.
    pub fn read(&self, statement: &str, values: &[&str]) -> Result<Vec<Row>, Failure> {
        Ok(self.begin(&[(statement, values.to_vec())], Some("ROLLBACK"))?.pop().unwrap_or_default())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Left alone, it would wait for ever for an answer that does not come.
        self.wire.abort();
    }
}
