//! Unbounded joins.

use std::collections::BTreeMap;

use super::*;

/// Rows that are often equal, and some of which have a null key.
fn random_changes(has_retractions: bool, rng: &mut Rng) -> Vec<Event> {
    let random = |_| {
        let key = Some(rng.u8(..4)).filter(|_| rng.u8(..8) > 0);
        event(rng.usize(..2), 0, &json!({ "k": key, "v": rng.u8(..3) }).to_string())
    };
    let events = (0..36).map(random).collect();
    if !has_retractions {
        return events;
    }
    // One retraction may be of a record that the join does not have.
    let mut changes = with_retractions(events, rng);
    changes.insert(rng.usize(..changes.len()), changes[rng.usize(..changes.len())].retraction());
    changes
}

/// What turns the results `before` into those `after`, sorted. A retraction is `true`.
fn difference(before: &[Value], after: &[Value]) -> Vec<(String, bool)> {
    let mut counts = BTreeMap::<String, isize>::new();
    for (results, sign) in [(before, -1), (after, 1)] {
        results.iter().for_each(|result| *counts.entry(result.to_string()).or_default() += sign);
    }
    counts.into_iter().flat_map(|(text, count)| vec![(text, count < 0); count.unsigned_abs()]).collect()
}

#[test]
fn each_row_gives_exactly_the_changes_that_it_makes_to_the_join() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (model, has_retractions) = (Model::of(seed), seed % 3 > 0);
        let events = random_changes(has_retractions, &mut rng);
        let sides = ["'left'", "'right'", "'left', 'right'"][rng.usize(..3)];
        let packed =
            if model.kind == "inner" && seed % 4 > 0 { format!("packed = [{sides}]") } else { String::new() };
        let settings = model.settings(&format!("unbounded = true\n{packed}"));
        let join = if has_retractions { join_of_changelogs(&settings) } else { join(&settings).unwrap() };
        let join = Subject { follows_clock: false, ..join };
        let emitted = join.run(&events, &mut rng);
        let mut found =
            emitted.main.into_iter().map(|(header, text)| (text, header.kind == RowKind::Retract));
        let (mut table, mut results) = (Vec::new(), Vec::new());
        for event in &events {
            apply(event, &mut table);
            let before = std::mem::replace(&mut results, model.join(&table));
            let expected = difference(&before, &results);
            let mut changes: Vec<_> = found.by_ref().take(expected.len()).collect();
            changes.sort();
            assert_eq!(changes, expected, "seed {seed}");
            let retracts = changes.iter().any(|(_, is_retraction)| *is_retraction);
            assert!(!retracts || join.shape.retractions.leave(has_retractions), "seed {seed}");
        }
        assert_eq!(found.next(), None, "seed {seed}");
    }
}

#[test]
fn a_row_does_not_go_through_its_own_side() {
    for (seed, side) in (0..10).flat_map(|seed| [(seed, 0), (seed, 1)]) {
        let many = (0..300).map(|id| event(side, 0, &format!(r#"{{"k":0,"v":{side},"id":{id}}}"#)));
        let mut events = vec![event(1 - side, 0, &format!(r#"{{"k":0,"v":{}}}"#, 1 - side))];
        events.extend(many.clone().chain(many.map(|event| event.retraction())));
        let join = join_of_changelogs(&Model::of(seed).settings("unbounded = true"));
        let emitted = join.run_with(&events, 1024, usize::MAX, &mut Rng::with_seed(0));
        assert!(emitted.cells_read <= 5 * events.len(), "seed {seed}: {}", emitted.cells_read);
    }
}

#[test]
fn a_semi_join_with_no_condition_does_not_go_through_the_other_side_either() {
    let events: Vec<_> = (0..600).map(|id| event(id % 2, 0, &format!(r#"{{"k":0,"id":{id}}}"#))).collect();
    let join = join_of_changelogs("key = 'k'\nkind = 'semi'\nunbounded = true");
    let emitted = join.run_with(&events, 1024, usize::MAX, &mut Rng::with_seed(0));
    assert_eq!(emitted.main.len(), 300);
    assert!(emitted.cells_read <= 3 * events.len(), "{}", emitted.cells_read);
}

#[test]
fn the_pairs_with_many_copies_of_a_record_come_in_pages() {
    let mut events = vec![event(0, 0, r#"{"k":0}"#); 300];
    events.push(event(1, 0, r#"{"k":0}"#));
    let join = join("key = 'k'\nunbounded = true").unwrap();
    let emitted = join.run_with(&events, 10, 1, &mut Rng::with_seed(0));
    assert_eq!(emitted.texts(), [r#"{"left":{"k":0},"right":{"k":0}}"#; 300]);
    assert!(emitted.largest_call <= 10);
}

#[test]
fn a_retraction_finds_its_record_whatever_space_is_between_the_tokens() {
    let texts = [r#"{ "k": 0, "t": "\\\" a" }"#, r#"{"k":0,"t":"\\\"a"}"#, r#"{"k":0,"t":"\\\" a"}"#];
    let [spaced, other, compact] = texts.map(|text| event(0, 0, text));
    let events = [spaced, other.retraction(), compact.retraction()];
    let join = join_of_changelogs("key = 'k'\nkind = 'left'\nunbounded = true");
    let emitted = join.run(&events, &mut Rng::with_seed(0));
    assert_eq!(
        emitted.texts(),
        [texts[0], texts[2]].map(|text| format!(r#"{{"left":{text},"right":null}}"#))
    );
}

#[test]
fn a_record_is_forgotten_after_its_time_to_live() {
    let at = |side, clock: i64| event(side, clock, &format!(r#"{{"k":0,"at":{clock}}}"#));
    let [first, second, third, fourth] = [at(0, 0), at(1, 99), at(1, 100), at(0, 199)];
    let expected = [result(&[&first, &second]), result(&[&fourth, &third])];
    let events = [first.clone(), second, third, Event { time: 101, ..first.retraction() }, fourth];
    let join =
        Subject { keeps_state: true, ..join_of_changelogs("key = 'k'\nunbounded = true\nttl = '100ms'") };
    assert_eq!(join.run(&events, &mut Rng::with_seed(0)).texts(), expected.map(|it| it.to_string()));
}
