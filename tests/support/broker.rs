//! The Kafka broker that the tests of a process share, and a Java client of it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};

use crate::{Project, Service, Value, json, repository, wait_until};

/// A process that ends when this one does, since its input then closes.
struct Helper {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Helper {
    fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }
}

struct Server {
    service: Service,
    client: Mutex<Helper>,
    /// The broker's process, and what keeps it running after a restart. A test that disturbs it holds this alone.
    process: RwLock<(Pid, Vec<Helper>)>,
}

static SERVER: LazyLock<Server> = LazyLock::new(|| {
    let service = Service::start("kafka");
    let jars = service.variable("KAFKA_CLASSPATH");
    let classes = format!("{}.classes", service.variable("KAFKA_START"));
    let mut javac = Command::new("javac");
    javac.args([
        "-J-XX:TieredStopAtLevel=1",
        "-Xlint:all,-path",
        "-Werror",
        "-proc:none",
        "-cp",
        jars,
        "-d",
        &classes,
    ]);
    assert!(javac.arg(repository("tests/support/Client.java")).status().unwrap().success());
    let mut java = Command::new("java");
    java.args([
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
    ]);
    java.args(["-cp", &format!("{classes}:{jars}"), "Client"])
        .env("KAFKA_BROKERS", service.variable("KAFKA_BROKERS"));
    let process = RwLock::new((pid(service.variable("KAFKA_PID")), Vec::new()));
    Server { service, client: Mutex::new(Helper::spawn(&mut java)), process }
});

fn pid(text: &str) -> Pid {
    Pid::from_raw(text.parse().unwrap()).unwrap()
}

/// One of the variables of `tests/services.d/kafka.sh`.
pub fn variable(name: &str) -> &'static str {
    SERVER.service.variable(name)
}

/// A manifest with the broker's address in place of `BROKERS`.
pub(crate) fn addressed(manifest: &str) -> String {
    manifest.replace("BROKERS", &format!("{:?}", variable("KAFKA_BROKERS")))
}

/// A project whose manifest has the broker's address in place of `BROKERS`.
pub fn project(manifest: &str) -> Project {
    Project::new(&addressed(manifest))
}

/// Keeps the broker up for as long as it is held.
pub fn steady() -> RwLockReadGuard<'static, impl Sized> {
    SERVER.process.read().unwrap_or_else(PoisonError::into_inner)
}

/// The right to take the broker away. Dropping it brings the broker back.
pub struct Outage(RwLockWriteGuard<'static, (Pid, Vec<Helper>)>);

impl Outage {
    /// Waits until no other test needs the broker.
    pub fn reserve() -> Self {
        Self(SERVER.process.write().unwrap_or_else(PoisonError::into_inner))
    }

    /// The broker keeps its connections, and answers nothing.
    pub fn freeze(&self) {
        kill_process(self.0.0, Signal::STOP).unwrap();
    }

    /// The broker dies, and keeps its data.
    pub fn kill(&self) {
        kill_process(self.0.0, Signal::KILL).unwrap();
        wait_until("the broker is gone", || test_kill_process(self.0.0).is_err());
    }

    /// Brings the broker back.
    pub fn end(&mut self) {
        if kill_process(self.0.0, Signal::CONT).is_err() {
            // It waits for the broker, which would otherwise stay a zombie when the next test kills it.
            let keep = r#"exec 3<&0
                (cd "${0%/*}" && exec "$0" >>log 2>&1) & broker=$!
                echo $broker
                (read -r _ <&3; kill -KILL $broker) &
                wait $broker 2>/dev/null; kill $! 2>/dev/null"#;
            let mut keeper = Helper::spawn(Command::new("sh").args(["-c", keep, variable("KAFKA_START")]));
            self.0.0 = pid(&keeper.line());
            self.0.1.push(keeper);
            wait_until("the broker is back", || try_ask(&json!({"do": "group", "topic": "any"})).is_ok());
        }
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // A second panic would abort the process, and leave the other tests' jobs running.
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.end()));
        } else {
            self.end();
        }
    }
}

fn try_ask(request: &Value) -> Result<Value, String> {
    let mut client = SERVER.client.lock().unwrap();
    client.child.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
    let mut answer: Value = serde_json::from_str(&client.line()).unwrap();
    answer.get("error").map(Value::to_string).map_or(Ok(answer["result"].take()), Err)
}

#[track_caller]
fn ask(request: &Value) -> Value {
    try_ask(request).unwrap()
}

/// The sum of a group's committed offsets.
pub fn group_offsets(group: &str) -> Value {
    ask(&json!({"do": "group", "topic": group}))
}

/// Removes a group's offsets, as their expiry does.
pub fn delete_group(group: &str) {
    ask(&json!({"do": "delete-group", "topic": group}));
}

/// The topics whose names start with `prefix`.
pub fn topics(prefix: &str) -> Vec<Topic> {
    let names: Vec<String> = serde_json::from_value(ask(&json!({"do": "list", "topic": prefix}))).unwrap();
    names.into_iter().map(|name| Topic(name.leak())).collect()
}

/// A message whose value is `row`.
pub fn message(row: &Value) -> Value {
    json!({"value": row.to_string()})
}

/// A message is an object with any of `key`, `value`, `headers`, `timestamp` and `partition`.
pub struct Topic(pub &'static str);

impl Topic {
    /// Makes one with the broker's defaults.
    pub fn create(name: &'static str, partitions: usize) -> Self {
        Self::create_with(name, partitions, &json!({}))
    }

    /// Makes one with the settings in `config`.
    pub fn create_with(name: &'static str, partitions: usize, config: &Value) -> Self {
        ask(&json!({"do": "create", "topic": name, "number": partitions, "config": config}));
        Self(name)
    }

    /// Removes it, and waits until it is gone.
    pub fn delete(&self) {
        ask(&json!({"do": "delete", "topic": self.0}));
        wait_until("the topic is gone", || topics(self.0).is_empty());
    }

    /// Raises its number of partitions.
    pub fn grow(&self, partitions: usize) {
        ask(&json!({"do": "grow", "topic": self.0, "number": partitions}));
    }

    /// Removes the messages of partition 0 before `offset`, as retention does.
    pub fn trim(&self, offset: usize) {
        ask(&json!({"do": "trim", "topic": self.0, "number": offset}));
    }

    /// Returns the partitions that they went to.
    pub fn produce(&self, messages: impl IntoIterator<Item = Value>) -> Value {
        self.transact("", messages)
    }

    /// Produces them in a transaction whose `end` is `commit` or `abort`.
    pub fn transact(&self, end: &str, messages: impl IntoIterator<Item = Value>) -> Value {
        ask(&json!({"do": "produce", "topic": self.0, "end": end, "messages": Value::from_iter(messages)}))
    }

    fn consume(&self) -> Vec<Value> {
        serde_json::from_value(ask(&json!({"do": "consume", "topic": self.0}))).unwrap()
    }

    /// What a `read_committed` consumer sees, but for offsets, which depend on where transactions ended.
    pub fn messages(&self) -> Vec<Value> {
        let mut messages = self.consume();
        for message in &mut messages {
            message.as_object_mut().unwrap().remove("offset");
        }
        messages
    }

    /// The offset of one of [`Topic::messages`].
    pub fn offset(&self, index: usize) -> u64 {
        self.consume()[index]["offset"].as_u64().unwrap()
    }

    /// The values of [`Topic::messages`], as JSON.
    pub fn rows(&self) -> Vec<Value> {
        self.messages()
            .iter()
            .map(|message| serde_json::from_str(message["value"].as_str().unwrap()).unwrap())
            .collect()
    }
}
