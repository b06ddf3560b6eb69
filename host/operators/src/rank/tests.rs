use std::cmp::Ordering;
use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::testing::{Event, Subject, random_events, with_retractions};

fn rank(settings: &str) -> Result<Subject, String> {
    Subject::define::<Settings>(&format!("input = 'in'\n{settings}"))
}

fn events(records: &[&str]) -> Vec<Event> {
    let event = |text: &&str| {
        text.strip_prefix('-').map_or_else(|| Event::new(0, text), |it| Event::new(0, it).retraction())
    };
    records.iter().map(event).collect()
}

/// Random settings, and what they mean.
#[derive(Debug)]
struct Model {
    /// Whether `v` is descending, and whether its nulls come last.
    order: Option<(bool, bool)>,
    last_leads: bool,
    limit: Option<usize>,
    offset: usize,
    is_numbered: bool,
    has_retractions: bool,
}

impl Model {
    fn random(rng: &mut Rng) -> Self {
        let limit = [None, Some(0), Some(1), Some(1), Some(2), Some(5), Some(30)][rng.usize(..7)];
        Self {
            order: (rng.u8(..4) > 0).then(|| (rng.bool(), rng.bool())),
            last_leads: rng.bool(),
            limit,
            offset: if limit.is_some() && rng.u8(..3) == 0 { rng.usize(1..4) } else { 0 },
            is_numbered: rng.bool(),
            has_retractions: rng.bool(),
        }
    }

    fn subject(&self, emit: &str) -> Subject {
        let subject = self.unplanned(emit);
        if self.has_retractions { subject.over_changelog() } else { subject }
    }

    fn unplanned(&self, emit: &str) -> Subject {
        let end = |is_last| if is_last { "last" } else { "first" };
        let mut settings = format!(
            "key = 'k'\nemit = '{emit}'\nties = '{}'\noffset = {}\n",
            end(self.last_leads),
            self.offset
        );
        settings.extend(self.order.map(|(descending, nulls)| {
            format!("order = [{{ field = 'v', descending = {descending}, nulls = '{}' }}]\n", end(nulls))
        }));
        settings.extend(self.limit.map(|limit| format!("limit = {limit}\n")));
        settings.extend(self.is_numbered.then_some("into = 'place'"));
        Subject { always_ends: true, ..rank(&settings).unwrap() }
    }

    fn events(&self, rng: &mut Rng) -> Vec<Event> {
        let mut events = random_events(rng, 1);
        events.truncate(60);
        if self.has_retractions { with_retractions(events, rng) } else { events }
    }

    fn compare(&self, a: &Event, b: &Event) -> Ordering {
        let Some((descending, nulls_last)) = self.order else { return Ordering::Equal };
        let key = |event: &Event| {
            let value = event.record["v"].as_i64();
            (value.is_none() == nulls_last, value.map(|value| if descending { -value } else { value }))
        };
        key(a).cmp(&key(b))
    }

    /// Applies a change to the sorted results of one key.
    fn apply(&self, (header, text): &(Header, String), table: &mut Vec<(Timestamp, String)>) {
        let row = (header.time, text.clone());
        match (header.kind, table.binary_search(&row)) {
            (RowKind::Retract, found) => drop(table.remove(found.expect("it was emitted"))),
            (_, Ok(at) | Err(at)) => {
                let place = |text: &str| text.split_once("place").map(|(_, place)| place.to_owned());
                let is_taken = table.iter().any(|(_, other)| place(other) == place(text));
                assert!(!(self.is_numbered && is_taken), "a rank is there twice: {self:?}");
                table.insert(at, row);
            }
        }
    }

    /// The results, in order, of the rows of one ranking.
    fn results<'a>(&self, rows: impl Iterator<Item = &'a Event>) -> Vec<(Timestamp, String)> {
        let mut live = Vec::<&Event>::new();
        for row in rows {
            match row.kind {
                RowKind::Retract => {
                    _ = live.iter().position(|old| old.text == row.text).map(|at| live.remove(at));
                }
                _ => live.push(row),
            }
        }
        if self.last_leads {
            live.reverse();
        }
        live.sort_by(|a, b| self.compare(a, b));
        let result = |(event, place): (&Event, usize)| {
            let open = event.text.trim_end_matches('}');
            (
                event.time,
                if self.is_numbered { format!("{open},\"place\":{place}}}") } else { event.text.clone() },
            )
        };
        live.into_iter()
            .zip(1..)
            .skip(self.offset)
            .take(self.limit.unwrap_or(usize::MAX))
            .map(result)
            .collect()
    }
}

#[test]
fn each_row_makes_just_the_changes_between_two_sorted_tables() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let model = Model::random(&mut rng);
        let events = model.events(&mut rng);
        let subject = model.subject("changes");
        let emitted = subject.run(&events, &mut rng);
        let mut rows = emitted.main.iter();
        let mut tables = BTreeMap::<String, Vec<(Timestamp, String)>>::new();
        for (index, event) in events.iter().enumerate() {
            let mut expected = model.results(events[..=index].iter().filter(|it| it.has_key_of(event)));
            expected.sort();
            let table = tables.entry(event.record["k"].to_string()).or_default();
            let mut missing = expected.clone();
            let extra =
                table.iter().filter(|row| missing.binary_search(row).map(|at| missing.remove(at)).is_err());
            rows.by_ref().take(extra.count() + missing.len()).for_each(|row| model.apply(row, table));
            assert_eq!(*table, expected, "seed {seed}, row {index}: {model:?}");
        }
        assert_eq!(rows.next(), None, "seed {seed}");
        let may_retract = subject.shape.retractions.leave(model.has_retractions);
        assert!(may_retract || emitted.main.iter().all(|(header, _)| header.kind == RowKind::Insert));
    }
}

#[test]
fn mini_batches_end_in_the_same_table_with_fewer_changes() {
    let (mut changes, mut releases) = ([0; 2], 0);
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let model = Model::random(&mut rng);
        let events = model.events(&mut rng);
        let emitted = model.unplanned("changes").holding(model.has_retractions).run(&events, &mut rng);
        for key in events.iter().map(|event| &event.record["k"]).collect::<std::collections::HashSet<_>>() {
            let mut expected = model.results(events.iter().filter(|event| event.record["k"] == *key));
            expected.sort();
            let is_own = |(_, text): &&(_, String)| text.contains(&format!("\"k\":{key},"));
            let mut table = Vec::new();
            emitted.main.iter().filter(is_own).for_each(|row| model.apply(row, &mut table));
            assert_eq!(table, expected, "seed {seed}: {model:?}");
        }
        changes[0] += emitted.main.len();
        changes[1] += model.subject("changes").run(&events, &mut rng).main.len();
        releases += emitted.releases;
    }
    assert!(changes[0] < changes[1] && releases > 0, "{changes:?} changes, {releases} releases");
}

#[test]
fn rankings_that_leave_once_match_a_sort() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let model = Model::random(&mut rng);
        let mut events = model.events(&mut rng);
        events.iter_mut().for_each(|event| event.time = event.time.div_euclid(16) * 16 + 15);
        let is_by_time = seed % 2 == 0;
        let (late, taken): (Vec<_>, Vec<_>) =
            events.iter().partition(|it| is_by_time && it.time <= it.watermark);
        let mut rankings = BTreeMap::<_, Vec<_>>::new();
        for event in taken {
            let time = if is_by_time { event.time } else { NO_TIME };
            rankings.entry((time, event.record["k"].to_string())).or_default().push(event);
        }
        let results = |((time, _), rows): ((_, _), Vec<_>)| {
            model.results(rows.into_iter()).into_iter().map(move |(_, text)| (time, text))
        };
        let expected: Vec<_> = rankings.into_iter().flat_map(results).collect();

        let subject =
            Subject { keeps_state: false, ..model.subject(if is_by_time { "time" } else { "end" }) };
        let emitted = subject.run(&events, &mut rng);
        let found: Vec<_> = emitted.main.iter().map(|(header, text)| (header.time, text.clone())).collect();
        assert_eq!(found, expected, "seed {seed}: {model:?}");
        assert!(emitted.late.iter().eq(late.iter().map(|event| &event.text)), "seed {seed}");
    }
}

#[test]
fn a_restore_at_every_pause_changes_no_result() {
    for emit in ["changes", "time", "end"] {
        let subject = rank(&format!("order = [{{ field = 'v' }}]\nlimit = 9\ninto = 'n'\nemit = '{emit}'"));
        let subject = Subject { always_ends: true, ..subject.unwrap().over_changelog() };
        subject.assert_survives_pauses(|rng| with_retractions(random_events(rng, 1), rng));
    }
}

#[test]
fn values_of_every_kind_have_an_order() {
    let ascending = r#"null false true "" "-Infinity" -1e300 -12345678901234567890123.5 -12345678901234567890123 -10 -9.5
        -1e-7 0 1E-300 0.001 0.0011 1 1.000000000000000000001 1.5 9 10 1e2 9223372036854775807 9223372036854775808
        "0001-01-01T00:00:00Z" "2024-03-01T11:00:00+02:00" "2024-03-01T10:00:00Z" "2024-03-01T10:00:00.5Z"
        "Infinity" "NaN" "a" "a\u0000" "a\n" "ab" "\u00e9" "ü" [] [null] [1] [1,"a"] [2]"#;
    let ascending: Vec<_> = ascending.split_whitespace().map(|value| format!(r#"{{"v":{value}}}"#)).collect();
    let mut shuffled: Vec<_> = ascending.iter().map(|text| Event::new(0, text)).collect();
    let rng = &mut Rng::with_seed(0);
    rng.shuffle(&mut shuffled);
    let mut sorted = |keys: &str, events: &[Event]| {
        let subject = rank(&format!("emit = 'end'\norder = [{{ field = 'v', {keys} }}]")).unwrap();
        let emitted = Subject { always_ends: true, ..subject }.run(events, rng);
        emitted.main.into_iter().map(|(_, text)| text).collect::<Vec<_>>()
    };
    assert_eq!(sorted("descending = false", &shuffled), ascending);
    assert!(sorted("descending = true, nulls = 'last'", &shuffled).iter().eq(ascending.iter().rev()));

    let ties = [r#"{"v":1.50}"#, r#"{"v":15e-1}"#, r#"{"v":1.5}"#, r#"{"v":1.50000000000000000000000}"#];
    assert_eq!(sorted("descending = true", &events(&ties)), ties);
    let bytes = [
        r#"{"v":"!"}"#,
        r#"{"v":"-Infinity"}"#,
        r#"{"v":"2024-03-01T10:00:00.5Z"}"#,
        r#"{"v":"2024-03-01T10:00:00Z"}"#,
    ];
    assert_eq!(sorted("collate = 'binary'", &events(&bytes)), bytes);
}

#[test]
fn a_row_that_does_not_lead_costs_one_lookup() {
    let events: Vec<_> = (0..1100).map(|v| Event::new(0, &format!(r#"{{"v":{v}}}"#))).collect();
    for settings in [
        "limit = 1",
        "limit = 1\norder = [{ field = 'v' }]",
        "limit = 100\ninto = 'n'\norder = [{ field = 'v' }]",
    ] {
        let run = |events| rank(settings).unwrap().run(events, &mut Rng::with_seed(0));
        let (few, all) = (run(&events[..100]), run(&events));
        assert_eq!(all.cells_read - few.cells_read, 1000, "{settings}");
        assert!(all.most_entries <= 101, "{settings}");
    }
}

#[test]
fn work_does_not_grow_with_the_records_that_tie() {
    let inserts: Vec<_> = (0..1000).map(|id| Event::new(0, &format!(r#"{{"id":{id},"v":1}}"#))).collect();
    let events: Vec<_> = inserts.iter().cloned().chain(inserts.iter().rev().map(Event::retraction)).collect();
    let subject = rank("limit = 500\norder = [{ field = 'v' }]").unwrap().over_changelog();
    let emitted = Subject { keeps_state: false, ..subject }.run(&events, &mut Rng::with_seed(0));
    assert_eq!(emitted.main.len(), 1000);
    assert!(emitted.cells_read < 4 * events.len(), "{}", emitted.cells_read);
}

#[test]
fn a_row_that_moves_many_pauses() {
    let events: Vec<_> = (0..100).map(|v| Event::new(0, &format!(r#"{{"v":{v}}}"#))).collect();
    let subject = rank("into = 'n'\norder = [{ field = 'v', descending = true }]").unwrap();
    let emitted = subject.run_with(&events, 10, 1, &mut Rng::with_seed(0));
    assert_eq!(emitted.main.len(), 100 * 100);
    assert!(emitted.largest_call <= 11);
}

#[test]
fn a_retraction_finds_its_record_whatever_the_spaces() {
    let subject = rank("limit = 1\ninto = 'n'\norder = [{ field = 'v' }]").unwrap().over_changelog();
    let rows = events(&[r#"{"n": 7, "v": 1}"#, "{ }", r#"-{"v":9}"#, "-{}", r#"-{"n":7,"v":1}"#, "[1]"]);
    let emitted = subject.run(&rows, &mut Rng::with_seed(0));
    let (one, empty) = (r#"{"v":1,"n":1}"#, r#"{"n":1}"#);
    let expected = [('+', one), ('-', one), ('+', empty), ('-', empty), ('+', one), ('-', one)];
    assert_eq!(emitted.changes(), expected.map(|(sign, text)| format!("{sign}{text}")));
    assert_eq!(emitted.bad, ["the record is not a JSON object"]);
}

#[test]
fn a_key_is_forgotten_after_its_time_to_live() {
    let events =
        [(0, 1), (5, 2), (9, 3), (40, 4)].map(|(time, v)| Event::new(time, &format!(r#"{{"v":{v}}}"#)));
    for (settings, expected) in [
        ("limit = 1", &[1, 4][..]),
        ("limit = 1\norder = [{ field = 'v' }]", &[1, 4]),
        ("limit = 2\norder = [{ field = 'v' }]", &[1, 2, 4]),
    ] {
        let subject = rank(&format!("ttl = '10ms'\n{settings}")).unwrap();
        assert!(!subject.shape.is_unbounded);
        let emitted = Subject { follows_clock: true, keeps_state: true, ..subject }
            .run(&events, &mut Rng::with_seed(0));
        assert!(
            emitted.changes().into_iter().eq(expected.iter().map(|v| format!(r#"+{{"v":{v}}}"#))),
            "{settings}"
        );
    }
}

#[test]
fn mistakes_are_named() {
    for (settings, cause) in [
        ("order = 'v'", "expected an array of tables"),
        ("order = [{ descending = true }]", "needs `field`"),
        ("order = [{ field = 'v', desc = true }]", "desc"),
        ("limit = -1", "must not be negative"),
        ("order = [{ field = 'v' }]\noffset = 1", "needs a `limit`"),
        ("emit = 'time'\nttl = '1h'", "does not apply"),
    ] {
        let problem = rank(settings).map(drop).unwrap_err();
        assert!(problem.contains(cause), "{settings}: {problem}");
    }
    let long = format!(r#"{{"v":"{}"}}"#, "x".repeat(40_000));
    let rows = [Event::new(0, &long), Event::new(0, r#"{"v":1e-99999}"#)];
    let bad = rank("order = [{ field = 'v' }]").unwrap().run(&rows, &mut Rng::with_seed(0)).bad;
    assert!(bad[0].contains("over the limit of 32 KiB") && bad[1].contains("exponent"), "{bad:?}");
}

#[test]
fn cells_are_described() {
    let rows = events(&[r#"{"v":1}"#, r#"{"v":2}"#, r#"{"v":3}"#]);
    let record = |v| json!({ "time": "1970-01-01T00:00:00Z", "record": { "v": v } });
    let top = rank("limit = 2\norder = [{ field = 'v' }]").unwrap().over_changelog();
    assert_eq!(top.describe(&rows, "leading"), [record(2), record(1)]);
    assert_eq!(top.describe(&rows, "trailing"), [record(3)]);
    assert_eq!(top.describe(&rows, "heads"), [json!({ "records": 3 })]);
    assert_eq!(rank("limit = 1\nties = 'last'").unwrap().describe(&rows, "best"), [record(3)]);
    assert_eq!(rank("limit = 2").unwrap().describe(&rows, "counts"), [json!({ "records": 2 })]);
}
