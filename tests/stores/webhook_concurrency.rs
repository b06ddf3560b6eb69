//! How many requests the `webhook` sink has in flight, in what order, and what a slow receiver does to its job.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use wasmill_tests::receiver::Receiver;
use wasmill_tests::{Value, assert_same_rows, json};

use crate::jobs::{self, FOLLOW, copying, numbered};

const DELIVERIES: [&str; 2] = ["sinks.out.delivery=checkpoint", "sinks.out.delivery=immediate"];

/// A receiver that takes 10 to 30 ms, and counts the requests that it is at work on.
struct Busy {
    receiver: Receiver,
    most_at_once: Arc<AtomicUsize>,
    /// In the order in which they were accepted.
    accepted: Arc<Mutex<Vec<Value>>>,
}

impl Busy {
    /// It fails one request in `fails_every`.
    fn start(fails_every: usize) -> Self {
        let most_at_once = Arc::<AtomicUsize>::default();
        let accepted = Arc::<Mutex<Vec<_>>>::default();
        let most = most_at_once.clone();
        let own = accepted.clone();
        let at_work = AtomicUsize::new(0);
        let receiver = Receiver::start(move |request, number| {
            most.fetch_max(at_work.fetch_add(1, SeqCst) + 1, SeqCst);
            std::thread::sleep(Duration::from_millis(10 + (number as u64 * 13) % 21));
            at_work.fetch_sub(1, SeqCst);
            if (number + 1).is_multiple_of(fails_every) {
                return Some("503 Busy");
            }
            own.lock().unwrap().extend(request.records());
            Some("200 OK")
        });
        Self { receiver, most_at_once, accepted }
    }

    fn most_at_once(&self) -> usize {
        self.most_at_once.load(SeqCst)
    }

    fn accepted(&self) -> Vec<Value> {
        self.accepted.lock().unwrap().clone()
    }
}

#[test]
fn many_requests_are_in_flight_up_to_the_limit() {
    for delivery in DELIVERIES {
        let busy = Busy::start(usize::MAX);
        copying(numbered(0..1500), &busy.receiver.sink).run(&[delivery]).succeeds();
        assert_same_rows(&busy.accepted(), &numbered(0..1500));
        assert!((20..=128).contains(&busy.most_at_once()), "{}", busy.most_at_once());

        let busy = Busy::start(usize::MAX);
        let project = jobs::spreading(100, &busy.receiver.sink);
        project.run(&[delivery, "parallelism=3", "sinks.out.max_in_flight=4"]).succeeds();
        assert_eq!(busy.most_at_once(), 4);

        let busy = Busy::start(7);
        copying(numbered(0..20), &busy.receiver.sink)
            .run(&[delivery, "sinks.out.max_in_flight=1"])
            .succeeds();
        assert_eq!(busy.accepted(), numbered(0..20));
    }
}

/// Clicks of eight users, who each make three in a row.
fn clicks() -> Vec<Value> {
    (0..120).map(|id| json!({ "id": id, "ts": id, "user": id / 3 % 8 })).collect()
}

#[test]
fn each_keys_records_keep_their_order_through_failures() {
    const SORT: &str = "operators.sorted = { type = 'sort', input = 'rows', key = 'user' }";
    let renamed = format!(
        "{SORT}\noperators.last = {{ type = 'map', input = 'sorted', fields.who = 'user', drop = 'user' }}"
    );
    let cases = [
        ("", "input = 'rows'\nkey = 'user'", "user"),
        ("", "input = 'rows'\nkey = 'user'\nbatch_size = 2", "user"),
        (SORT, "input = 'sorted'", "user"),
        (&renamed, "input = 'last'", "who"),
    ];
    for (delivery, (operators, sink, field)) in
        DELIVERIES.into_iter().flat_map(|it| cases.map(|case| (it, case)))
    {
        let busy = Busy::start(25);
        let project =
            jobs::project(clicks(), &format!("{operators}\n[sinks.out]\n{sink}\n{}", busy.receiver.sink));
        project.run(&[delivery, "sources.rows.time={ field = 'ts', unit = 'ms' }"]).succeeds();
        let by_user = |rows: Vec<Value>, field: &str| {
            let mut ids = BTreeMap::<_, Vec<_>>::new();
            rows.iter().for_each(|row| ids.entry(row[field].as_u64()).or_default().push(row["id"].as_u64()));
            ids
        };
        assert_eq!(by_user(busy.accepted(), field), by_user(clicks(), "user"), "{delivery} {sink}");
        assert!(busy.most_at_once() > 1, "{delivery} {sink}");
    }
}

#[test]
fn a_stream_that_is_sorted_as_a_whole_or_has_lost_its_key_is_sent_in_order() {
    for (key, dropped) in [("", "ts"), (", key = 'user'", "user")] {
        let busy = Busy::start(usize::MAX);
        let rest = format!(
            "operators.sorted = {{ type = 'sort', input = 'rows'{key} }}
             operators.slim = {{ type = 'map', input = 'sorted', drop = '{dropped}' }}
             [sinks.out]\ninput = 'slim'\n{}",
            busy.receiver.sink
        );
        let project = jobs::project(clicks().into_iter().take(30), &rest);
        let outcome = project.run(&["sources.rows.time={ field = 'ts', unit = 'ms' }"]).succeeds();
        assert_eq!(outcome.stderr.contains("set `sinks.out.key`"), !key.is_empty());
        assert_eq!((busy.accepted().len(), busy.most_at_once()), (30, 1));
    }
}

#[test]
fn a_server_that_works_on_one_request_at_a_time_is_not_flooded() {
    let at_work = AtomicUsize::new(0);
    let most = Arc::new(AtomicUsize::new(0));
    let worker = Mutex::new(());
    let own = most.clone();
    let receiver = Receiver::start(move |_, _| {
        own.fetch_max(at_work.fetch_add(1, SeqCst) + 1, SeqCst);
        let _turn = worker.lock().unwrap();
        std::thread::sleep(Duration::from_millis(50));
        at_work.fetch_sub(1, SeqCst);
        Some("200 OK")
    });
    copying(numbered(0..60), &receiver.sink).run(&[]).succeeds();
    assert!(most.load(SeqCst) < 20, "{most:?}");
}

#[test]
fn a_slow_server_keeps_the_job_from_neither_checkpoints_nor_a_stop() {
    const RECORDS: usize = 20_000;
    for delivery in DELIVERIES {
        let delay_ms = Arc::new(AtomicU64::new(300));
        let delay = delay_ms.clone();
        let receiver = Receiver::start(move |_, _| {
            std::thread::sleep(Duration::from_millis(delay.load(SeqCst)));
            Some("200 OK")
        });
        let sink = format!("{}\nmax_in_flight = 2\nbatch_size = 5", receiver.sink);
        let project =
            copying(numbered(0..RECORDS), &format!("{sink}\n[sinks.seen]\ntype = 'stdout'\ninput = 'rows'"));
        let mut job = project.start(&[FOLLOW, delivery, "sources.rows.rate=10000"]);
        job.wait_until("it has sent for a while", |_| receiver.count() >= 15);
        project.wait_for_later_checkpoint(&mut job);
        let stopped = job.terminate().succeeds();
        assert!(stopped.rows().len() < RECORDS / 2, "the source has read {}", stopped.rows().len());
        assert!(receiver.count() < 150, "{delivery}: the stop has waited for {} requests", receiver.count());
        let sent: usize = receiver.requests().iter().map(|request| request.records().len()).sum();
        assert!(sent > 3 * receiver.count(), "{delivery}: the batches have only {sent} records");
        delay_ms.store(0, SeqCst);
        project.run(&[delivery, "sinks.out.batch_size=500"]).succeeds();
        let records = Vec::from_iter(receiver.requests().iter().flat_map(|request| request.records()));
        assert_same_rows(&records, &numbered(0..RECORDS));
    }
}

#[test]
fn a_stop_while_the_server_is_away_fails_and_loses_nothing() {
    for delivery in DELIVERIES {
        let receiver = Receiver::start(|_, _| Some("503 Down"));
        let project = copying(numbered(0..50), &receiver.sink);
        let mut job = project.start(&[FOLLOW, delivery]);
        jobs::wait_for_retries(&mut job);
        job.terminate().exits(1).says(&["away", "the next run"]);
        let mended = Receiver::start(|_, _| Some("200 OK"));
        project.edit("pipeline.toml", &receiver.sink, &mended.sink);
        project.run(&[delivery]).succeeds();
        assert_same_rows(&mended.bodies(), &numbered(0..50));
    }
}
