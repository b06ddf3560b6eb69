//! Connects to Redis, and classifies its errors.

use std::sync::Arc;

use anyhow::anyhow;
use redis::{Client, Cmd, ErrorKind, IntoConnectionInfo, ProtocolVersion, RedisError, Value, cmd};
use wasmill_core::manifest::Table;
use wasmill_core::message::{Secrets, excerpt};
use wasmill_core::retry::Failure;

use crate::base::remote::{Login, Timeout, check_credentials};

/// How to reach a server.
#[derive(Clone)]
pub struct Endpoint {
    client: Client,
    timeout: Timeout,
    secrets: Arc<Secrets>,
}

fn client(url: &str, password: Option<String>) -> Result<Client, &'static str> {
    const FORM: &str = "expected redis://USER:PASSWORD@HOST:PORT/DATABASE, or rediss://… for TLS";
    check_credentials(url)?;
    let info = url.into_connection_info().map_err(|_| FORM)?;
    // Ignite hangs up on the command by which a client names itself.
    let mut settings =
        info.redis_settings().clone().set_skip_set_lib_name().set_protocol(ProtocolVersion::RESP2);
    if let Some(password) = password {
        settings = settings.set_password(password);
    }
    let tcp = info.tcp_settings().clone().set_nodelay(true);
    Client::open(info.set_redis_settings(settings).set_tcp_settings(tcp)).map_err(|_| FORM)
}

impl Endpoint {
    pub fn new(Login { password, timeout, url }: Login, table: &Table<'_>) -> Option<Self> {
        let client = table.report("url", client(&url?, password))?;
        let mut secrets = Secrets::default();
        secrets.add(client.get_connection_info().redis_settings().password().unwrap_or_default());
        Some(Self { client, timeout, secrets: Arc::new(secrets) })
    }

    pub fn describe(&self) -> String {
        format!("Redis at {}", excerpt(self.client.get_connection_info().addr().to_string().as_bytes()))
    }

    pub fn connect(&self) -> Result<Connection, Failure> {
        wasmill_core::net::cryptography();
        let open = || {
            let wire = self.client.get_connection_with_timeout(self.timeout.0)?;
            wire.set_read_timeout(Some(self.timeout.0))?;
            wire.set_write_timeout(Some(self.timeout.0))?;
            Ok(wire)
        };
        let wire = open().map_err(|error| self.classify(&error))?;
        let mut connection =
            Connection { wire, endpoint: self.clone(), dialect: Dialect::Redis, max_value_bytes: usize::MAX };
        // Redis repeats the argument.
        let answer = connection.ask(cmd("PING").arg("wasmill"))?;
        if matches!(answer, Some(Value::SimpleString(text)) if text == "PONG") {
            // Only Ignite leaves a missing key out of its answer.
            let missing = format!("wasmill:{:032x}", fastrand::u128(..));
            let answers = connection.run(&[cmd("MGET").arg(missing).clone()])?;
            if matches!(&answers[..], [Value::Array(values)] if values.is_empty()) {
                connection.dialect = Dialect::Ignite;
                return Ok(connection);
            }
            connection.dialect = Dialect::Proxy;
        }
        for limit in ["proto-max-bulk-len", "client-query-buffer-limit"] {
            let answer = connection.ask(cmd("CONFIG").arg("GET").arg(limit))?;
            let setting = answer.and_then(|answer| redis::from_redis_value::<(String, usize)>(answer).ok());
            // The second limit counts the command's other arguments too.
            let most = setting.map_or(usize::MAX, |(_, bytes)| bytes.saturating_sub(1024));
            connection.max_value_bytes = connection.max_value_bytes.min(most);
        }
        Ok(connection)
    }

    fn classify(&self, error: &RedisError) -> Failure {
        if error.is_timeout() {
            return self.timeout.expired();
        }
        let code = error.code().unwrap_or_default();
        let text = error.detail().filter(|_| !code.is_empty());
        let text = text.map_or_else(|| error.to_string(), |detail| format!("{code} {detail}"));
        let cause = |hint: &str| anyhow!("{}{hint}", excerpt(self.secrets.hide(&text).as_bytes()));
        match (error.kind(), code) {
            (ErrorKind::AuthenticationFailed, _) | (_, "NOAUTH" | "WRONGPASS") => {
                Failure::Fatal(cause("; check the user and password in `url`, or `password`"))
            }
            (ErrorKind::Io, _) => Failure::Away(cause("")),
            (ErrorKind::Parse, _) => Failure::Away(anyhow!("the answer is not in Redis's protocol")),
            (_, "MOVED" | "ASK" | "CROSSSLOT") => {
                Failure::Fatal(cause("; `url` must name a single server or a proxy, not a node of a cluster"))
            }
            (_, "WRONGTYPE") => Failure::Refused(cause("; check `format`")),
            (
                _,
                "LOADING" | "BUSY" | "OOM" | "READONLY" | "MISCONF" | "NOREPLICAS" | "MASTERDOWN"
                | "TRYAGAIN",
            ) => Failure::Away(cause("")),
            _ if text.contains("max number of clients") => Failure::Away(cause("")),
            // These are Envoy's words for a server behind it that is away.
            (_, "upstream" | "finished") => Failure::Away(cause("")),
            _ if text == "no upstream host" => Failure::Away(cause("")),
            // Ignite says no more than this, whatever went wrong.
            _ if text == "ERR Operation error" => {
                Failure::Away(cause("; Ignite needs an active cache named `redis-ignite-internal-cache-0`"))
            }
            _ => Failure::Fatal(cause("")),
        }
    }
}

/// What kind of server speaks the protocol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Redis,
    /// A proxy such as Envoy, which passes single commands on but takes no pipelined transactions.
    Proxy,
    /// Apache Ignite, which loses pipelined commands or answers them out of order.
    Ignite,
}

pub struct Connection {
    wire: redis::Connection,
    endpoint: Endpoint,
    pub dialect: Dialect,
    /// The server hangs up on a larger key and value, which would look like an outage.
    pub max_value_bytes: usize,
}

impl Connection {
    /// Runs commands in order, and returns their answers or the first error.
    pub fn run(&mut self, commands: &[Cmd]) -> Result<Vec<Value>, Failure> {
        // Ignite gets one command at a time. More sockets would be faster, but it
        // stalls for a second on each one that a crash resets.
        let at_once = if self.dialect == Dialect::Ignite { 1 } else { usize::MAX };
        let mut answers = Vec::with_capacity(commands.len());
        let exchanged = commands.chunks(at_once).try_for_each(|commands| {
            let mut packed = Vec::new();
            commands.iter().for_each(|command| command.write_packed_command(&mut packed));
            self.wire.send_packed_command(&packed)?;
            commands.iter().try_for_each(|_| self.wire.recv_response().map(|answer| answers.push(answer)))
        });
        let answers = exchanged.and_then(|()| answers.into_iter().map(Value::extract_error).collect());
        answers.map_err(|error| self.endpoint.classify(&error))
    }

    /// Runs a command that the user need not be allowed, and the server need not know.
    fn ask(&mut self, command: &Cmd) -> Result<Option<Value>, Failure> {
        match command.query(&mut self.wire) {
            Err(error) if matches!(error.code(), Some("NOPERM" | "ERR" | "unsupported")) => Ok(None),
            answer => answer.map(Some).map_err(|error| self.endpoint.classify(&error)),
        }
    }
}
