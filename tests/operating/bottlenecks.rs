//! The page names the node that a job waits for, with its backlog, whatever kind of node that is.

use std::io::Read;
use std::process::Command;
use std::time::Duration;

use wasmill_tests::broker::{self, Outage, Topic};
use wasmill_tests::receiver::{Receiver, SECRET, answer};
use wasmill_tests::relay::{Mode, Relay};
use wasmill_tests::{Browser, Client, Job, Project, Service, Value, json, to_lines};

use crate::{WINDOW, page_of, records};

const ROWS: u64 = 20_000;
const DELAY: Duration = Duration::from_millis(400);

/// A job whose nodes under test read `in`, which is no shuffle away, or `shuffled`.
struct Case {
    job: Job,
    client: Client,
    project: Project,
}

/// The nodes under test: one with no shuffle before it, and one with.
const NODES: [(&str, &str); 2] = [("direct", "in"), ("behind", "shuffled")];

fn project(nodes: &str) -> Project {
    let project = Project::new(&format!(
        "parallelism = 2
         checkpoint = {{ dir = 'checkpoints', interval = '500ms' }}
         sources.in = {{ type = 'file', path = 'in.jsonl', follow = true, time = {{ field = 't', unit = 'ms' }} }}
         operators.shuffled = {{ type = 'dedupe', input = 'in', key = 'id', within = '1s' }}
         {WINDOW}
         sinks.closed = {{ type = 'blackhole', input = 'sums' }}
         {nodes}"
    ));
    project.write("in.jsonl", "");
    project
}

impl Case {
    /// Starts a job with no input yet.
    fn start(nodes: &str) -> Self {
        Self::of(project(nodes), Job::spawn)
    }

    fn of(project: Project, spawn: impl FnOnce(Command) -> Job) -> Self {
        let mut job = spawn(project.run_command(&[Client::ANY_PORT]));
        Self { client: Client::of(&mut job), job, project }
    }

    fn feed(&self, count: u64) {
        self.project.append("in.jsonl", records(0..count));
    }

    /// Waits for a finding of this kind, or of any if that is empty, about `name` that has a backlog, and checks the others beside it.
    #[track_caller]
    fn finds(&mut self, kind: &str, name: &str, detail: &str) -> Value {
        let mut findings = Vec::new();
        let fits = |it: &Value| {
            let has_detail = it["detail"].as_str().unwrap().contains(detail);
            (kind.is_empty() || it["kind"] == kind)
                && it["node"] == name
                && it["backlog"].as_u64() > Some(0)
                && has_detail
        };
        self.job.wait_until(&format!("it finds {kind} in {name}: {detail}"), |_| {
            std::thread::sleep(Duration::from_millis(100));
            findings = self.client.json("/api/status")["findings"].as_array().unwrap().clone();
            findings.iter().any(fits)
        });
        let found = findings.iter().find(|it| fits(it)).unwrap().clone();
        let blames_source = json!(findings).to_string().contains("idle_timeout");
        assert!(found["level"] == "note" || !blames_source, "{findings:?}");
        found
    }

    /// The same, and then on the page.
    #[track_caller]
    fn shows(&mut self, browser: &Browser, kind: &str, name: &str, detail: &str) {
        assert_eq!(self.finds(kind, name, detail)["level"], "warning");
        browser.go(&page_of(self.client));
        Self::sees(browser, name, detail);
    }

    #[track_caller]
    fn sees(browser: &Browser, name: &str, detail: &str) {
        let finding = format!("#findings .warning:has([data-node={name}])");
        browser.sees(&finding, "Its backlog is ");
        browser.sees(&finding, &detail.replace('`', ""));
        browser.sees(&format!("#graph [data-node={name}] .badge.bad"), "");
        assert_ne!(browser.text("#question"), "Status");
    }
}

fn webhook(receiver: &Receiver, name: &str, input: &str, keys: &str) -> String {
    format!("[sinks.{name}]\ninput = '{input}'\n{}\nmax_in_flight = 2\n{keys}\n", receiver.sink)
}

fn slow_receiver() -> Receiver {
    Receiver::start(|_, _| {
        std::thread::sleep(DELAY);
        Some("200 OK")
    })
}

#[test]
fn a_webhook_that_is_slow_or_down_is_named_in_either_delivery() {
    let (slow, down) = (slow_receiver(), Receiver::start(|_, _| Some("503 Service Unavailable")));
    let immediate = "delivery = 'immediate'";
    let cases = [
        (&slow, "", "backpressure", "undelivered"),
        (&slow, immediate, "backpressure", "undelivered"),
        (&slow, "max_staged = '4KiB'", "backpressure", "max_staged`, so the sources are paused"),
        (&down, "", "outage", "503 Service Unavailable"),
        (&down, immediate, "outage", "503 Service Unavailable"),
    ];
    let browser = Browser::open("about:blank");
    for (name, input) in NODES {
        let jobs = cases.map(|(receiver, keys, ..)| Case::start(&webhook(receiver, name, input, keys)));
        jobs.iter().for_each(|case| case.feed(2334));
        for (mut case, (_, _, kind, detail)) in jobs.into_iter().zip(cases) {
            case.shows(&browser, kind, name, detail);
            assert!(!browser.text("body").contains(SECRET));
        }
    }
}

#[test]
fn a_backlog_counts_what_the_server_lacks_and_goes_once_it_has_caught_up() {
    let receiver = Receiver::start(|_, _| Some("200 OK"));
    let relay = Relay::start(&receiver.origin);
    let sink = webhook(&receiver, "direct", "in", "").replace(&receiver.origin, &relay.url);
    let mut case = Case::start(&sink);
    relay.set(Mode::Close);
    case.feed(7);
    assert_eq!(case.finds("outage", "direct", "7 undelivered")["backlog"], 7);
    relay.set(Mode::Pass);
    let client = case.client;
    case.job.wait_until("nothing waits", |_| {
        let status = client.json("/api/status");
        let is_about_sink = |it: &Value| it["node"] == "direct";
        status["nodes"].as_array().unwrap().iter().all(|node| node["backlog"] == 0)
            && !status["findings"].as_array().unwrap().iter().any(is_about_sink)
    });
    assert_eq!(receiver.count(), 7);
}

#[test]
fn so_are_standard_output_a_map_and_a_lookup() {
    let receiver = Receiver::answering(|_, _| {
        std::thread::sleep(DELAY);
        Some(answer("200 OK", "{}"))
    });
    let browser = &Browser::open("about:blank");
    for (name, input) in NODES {
        for is_read in [true, false] {
            let (mut reader, pipe) = std::io::pipe().unwrap();
            let _held_open = reader.try_clone().unwrap();
            let printing = project(&format!("sinks.{name} = {{ type = 'stdout', input = '{input}' }}"));
            // A source that stands still does not see its file grow.
            printing.write("in.jsonl", records(0..ROWS));
            let mut case = Case::of(printing, |command| Job::printing_to(pipe, command));
            std::thread::spawn(move || {
                while is_read && reader.read(&mut [0; 1024]).is_ok_and(|length| length > 0) {
                    std::thread::sleep(DELAY);
                }
            });
            case.shows(browser, "backpressure", name, "undelivered");
        }

        let drain = format!("sinks.out = {{ type = 'blackhole', input = '{name}' }}");
        let url = format!("{}/{{id}}", receiver.origin);
        let lookup =
            format!("type = 'lookup', input = '{input}', url = '{url}', into = 'found', max_in_flight = 2");
        let mut case = Case::start(&format!("operators.{name} = {{ {lookup} }}\n{drain}"));
        case.feed(ROWS);
        case.shows(browser, "backpressure", name, "Whatever it asks");
        drop(case);

        let map = format!(
            "type = 'map', input = '{input}', fields.n = 'l.map(a, l.map(b, l.map(c, a * b + c).sum()).sum()).sum()'"
        );
        let mut case = Case::start(&format!("operators.{name} = {{ {map} }}\n{drain}"));
        let list = Vec::from_iter(0..25);
        case.project.append(
            "in.jsonl",
            to_lines((0..ROWS).map(|id| json!({ "id": id, "t": id, "k": 0, "l": list }))),
        );
        case.shows(browser, "backpressure", name, "holds up `in`");
    }
}

#[test]
fn so_are_databases_that_hang_or_are_down() {
    let (postgres, redis) = (Service::start("postgres"), Service::start("redis"));
    let mut psql = Command::new("psql");
    let tables = "CREATE TABLE appended (id int); CREATE TABLE upserted (id int PRIMARY KEY)";
    psql.env("PATH", postgres.variable("PATH")).args([
        "-Xq",
        "-c",
        tables,
        postgres.variable("POSTGRES_URL"),
    ]);
    Job::spawn(psql).wait().succeeds();
    let sinks = [
        (postgres.variable("POSTGRES_URL"), "type = 'postgres', table = 'appended'"),
        (postgres.variable("POSTGRES_URL"), "type = 'postgres', table = 'appended', delivery = 'immediate'"),
        (postgres.variable("POSTGRES_URL"), "type = 'postgres', table = 'upserted', key = 'id'"),
        (redis.variable("REDIS_URL"), "type = 'redis', key = 'row:{id}'"),
    ];
    let browser = Browser::open("about:blank");
    let mut cases = Vec::new();
    for ((url, keys), (name, input)) in sinks.into_iter().flat_map(|sink| NODES.map(|node| (sink, node))) {
        for (mode, kind) in [(Mode::Swallow, "backpressure"), (Mode::Close, "outage")] {
            let relay = Relay::start(url);
            let keys = format!("{keys}, input = '{input}', url = '{}', timeout = '5m'", relay.url);
            let case = Case::start(&format!("sinks.{name} = {{ {keys} }}"));
            relay.set(mode);
            case.feed(2334);
            cases.push((case, kind, name));
        }
    }
    // The findings differ only in their text, so the page is opened for one of each sink's four.
    for (number, (mut case, kind, name)) in cases.into_iter().enumerate() {
        match number % 5 {
            0 => case.shows(&browser, kind, name, "undelivered"),
            _ => drop(case.finds(kind, name, "undelivered")),
        }
    }
}

#[test]
fn so_is_a_broker_that_hangs_or_is_down() {
    let _topic = (broker::steady(), Topic::create("stalled", 1)).1;
    let browser = Browser::open("about:blank");
    let mut outage = Outage::reserve();
    for disturb in [Outage::freeze, Outage::kill] {
        let mut cases = Vec::new();
        for (name, input) in NODES {
            for delivery in ["checkpoint", "immediate"] {
                let server = format!("brokers = '{}', topic = 'stalled'", broker::variable("KAFKA_BROKERS"));
                let keys = format!("type = 'kafka', input = '{input}', {server}, delivery = '{delivery}'");
                cases.push((Case::start(&format!("sinks.{name} = {{ {keys} }}")), name));
            }
        }
        disturb(&outage);
        cases.iter().for_each(|(case, _)| case.feed(2334));
        // The client reports an outage only after its own retries, and until then the broker is just slow.
        cases.iter_mut().for_each(|(case, name)| drop(case.finds("", name, "undelivered")));
        let (mut case, name) = cases.swap_remove(0);
        drop(cases);
        case.shows(&browser, "", name, "undelivered");
        drop(case);
        outage.end();
    }
}

#[test]
fn so_are_rows_in_a_file_that_rolls_and_an_object_store_that_hangs_or_is_down() {
    let s3 = Service::start("s3");
    let browser = Browser::open("about:blank");
    for (name, input) in NODES {
        let mut case = Case::start(&format!(
            "sinks.{name} = {{ type = 'file', input = '{input}', path = 'out', roll = {{}} }}"
        ));
        case.feed(50);
        case.finds("roll", name, &format!("`sinks.{name}.roll`"));
        browser.go(&page_of(case.client));
        browser.sees("#findings", &format!("{name} has 50 records in files that are still open"));
        assert_eq!(case.project.rows("out"), [] as [Value; 0]);

        for mode in [Mode::Swallow, Mode::Close] {
            let relay = Relay::start(s3.variable("AWS_ENDPOINT_URL"));
            let path = format!("s3://{}/{name}-{mode:?}", s3.variable("S3_BUCKET"));
            let project =
                project(&format!("sinks.{name} = {{ type = 'file', input = '{input}', path = '{path}' }}"));
            let case = Case::of(project, |mut command| {
                s3.admit(&mut command);
                command.env("AWS_ENDPOINT_URL", &relay.url);
                Job::spawn(command)
            });
            relay.set(mode);
            // The job restarts once its retries are used up, so the page is open before they begin.
            browser.go(&page_of(case.client));
            case.feed(50);
            Case::sees(&browser, name, "undelivered");
        }
    }
}
