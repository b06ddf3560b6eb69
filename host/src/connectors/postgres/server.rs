//! How to reach PostgreSQL, and what its errors mean.

use std::path::Path;

use anyhow::anyhow;
use tokio::task::AbortHandle;
use tokio_postgres::config::Host;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Error, Row};

use super::tls::Trust;
use crate::connectors::Failure;
use crate::connectors::remote::{Timeout, check_credentials};
use crate::log::excerpt;
use crate::manifest::Table;

/// The keys `url`, `password` and `timeout`.
pub struct Endpoint {
    config: Config,
    trust: Trust,
    timeout: Timeout,
}

/// Reads a URL. The client knows neither `sslrootcert` nor the modes that verify, so they are taken out.
fn parse(url: &str, folder: &Path) -> Result<(Config, Trust), String> {
    const FORM: &str = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE";
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        return Err(FORM.to_owned());
    }
    check_credentials(url)?;
    let (place, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut options, mut verifies, mut roots) = (Vec::new(), false, None);
    for option in query.split('&').filter(|option| !option.is_empty()) {
        match url::form_urlencoded::parse(option.as_bytes()).next() {
            Some((name, path)) if name == "sslrootcert" => roots = Some(path),
            Some((name, mode)) if name == "sslmode" && matches!(&*mode, "verify-ca" | "verify-full") => {
                verifies = true;
            }
            _ => options.push(option),
        }
    }
    let trust = match roots.as_deref() {
        None if !verifies => Trust::Anyone,
        None | Some("system") => Trust::System,
        Some(path) => Trust::File(folder.join(path).into()),
    };
    options.extend((!matches!(trust, Trust::Anyone)).then_some("sslmode=require"));
    let config: Config = format!("{place}?{}", options.join("&")).parse().map_err(|error| {
        format!("{}; {FORM}", excerpt(anyhow::Error::new::<Error>(error).root_cause().to_string().as_bytes()))
    })?;
    if config.get_hosts().is_empty() { Err(format!("it names no host; {FORM}")) } else { Ok((config, trust)) }
}

impl Endpoint {
    pub fn from_manifest(table: &Table<'_>) -> Option<Self> {
        let (password, timeout) = (table.optional::<String>("password"), Timeout::from_manifest(table));
        let parsed = parse(&table.required::<String>("url")?, table.folder());
        let (mut config, trust) = parsed.map_err(|error| table.problem("url", error)).ok()?;
        if let Some(password) = password {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("wasmill");
        }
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
        let tls = self.trust.connector().map_err(Failure::Fatal)?;
        self.timeout.wait(async {
            let (client, wire) = self.config.connect(tls).await.map_err(judge)?;
            Ok(Session { client, wire: tokio::spawn(wire).abort_handle(), timeout: self.timeout })
        })
    }
}

fn judge(error: Error) -> Failure {
    let Some(answer) = error.as_db_error() else {
        let text = excerpt(format!("{:#}", anyhow::Error::new(error)).as_bytes());
        let hint = "; name the certificate of the server's authority with `sslrootcert` in `url`";
        return Failure::Away(anyhow!("{text}{}", if text.contains("UnknownIssuer") { hint } else { "" }));
    };
    let code = answer.code().code();
    // The detail of a failed `NOT NULL` or `CHECK` is the whole row, which a log must not hold.
    let detail = answer.detail().filter(|_| !matches!(code, "23502" | "23514" | "44000"));
    let text = [Some(answer.message()), detail].into_iter().flatten().collect::<Vec<_>>().join(": ");
    let cause = |hint: &str| anyhow!("{}{hint}", excerpt(text.as_bytes()));
    match (code.get(..2).unwrap_or_default(), code) {
        (_, "57014") => Failure::Away(cause("; if the server is only slow, raise `timeout`")),
        // Lost connections, deadlocks, lack of room, shutdowns, failing disks, locks and standbys.
        ("08" | "40" | "53" | "57" | "58", _) | (_, "55P03" | "25006" | "25P03") => Failure::Away(cause("")),
        // Keys that only the server finds equal, bad values, constraints, size limits and triggers.
        ("21" | "22" | "23" | "44" | "54" | "P0", _) => Failure::Refused(cause("")),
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

impl Session {
    /// Runs a statement whose parameters are all text.
    pub fn query(&self, statement: &str, values: &[&str]) -> Result<Vec<Row>, Failure> {
        let values: Vec<_> = values.iter().map(|value| (value as &(dyn ToSql + Sync), Type::TEXT)).collect();
        self.timeout.wait(async { self.client.query_typed(statement, &values).await.map_err(judge) })
    }

    fn control(&self, statements: &str) -> Result<(), Failure> {
        self.timeout.wait(async { self.client.batch_execute(statements).await.map_err(judge) })
    }

    /// Commits what `work` does. So a statement that has run out of time can never take effect later,
    /// over newer rows. The server gives up too, and frees the locks of a job that has vanished.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        let limit_ms = self.timeout.0.as_millis().min(i32::MAX as u128);
        self.control(&format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = {limit_ms}; \
             SET LOCAL idle_in_transaction_session_timeout = {limit_ms}"
        ))?;
        match work() {
            Ok(outcome) => self.control("COMMIT").map(|()| outcome),
            Err(refusal @ Failure::Refused(_)) => self.control("ROLLBACK").and(Err(refusal)),
            Err(failure) => Err(failure),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Left alone, it would wait for ever for an answer that does not come.
        self.wire.abort();
    }
}
