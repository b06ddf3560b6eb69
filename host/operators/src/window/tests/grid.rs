use fastrand::Rng;
use wasmill_core::state::Schema;
use wasmill_core::time::{RECORD_TIMES, Timestamp, rfc3339};

use crate::window::{Bounds, Grid, calendar};

fn grid(table: &str) -> Grid {
    Grid::parse(table).unwrap()
}

fn windows(grid: &Grid, time: Timestamp) -> impl Iterator<Item = Bounds> {
    grid.pane(time).windows.map(|number| grid.bounds(number))
}

fn at(text: &str) -> Timestamp {
    text.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

#[test]
fn calendar_windows_follow_the_zones_clocks() {
    for (size, zone, time, start, end) in [
        ("1d", "Europe/Berlin", "2024-03-31T12:00Z", "2024-03-30T23:00Z", "2024-03-31T22:00Z"),
        ("1d", "Europe/Berlin", "2024-10-27T22:59Z", "2024-10-26T22:00Z", "2024-10-27T23:00Z"),
        ("1d", "Europe/Berlin", "9000-07-01T12:00Z", "9000-06-30T22:00Z", "9000-07-01T22:00Z"),
        // Midnight was skipped, and then it came twice.
        ("1d", "America/Sao_Paulo", "2018-11-04T03:00Z", "2018-11-04T03:00Z", "2018-11-05T02:00Z"),
        ("1d", "America/Havana", "2023-11-05T05:30Z", "2023-11-05T04:00Z", "2023-11-06T05:00Z"),
        // The day before was skipped whole.
        ("1d", "Pacific/Apia", "2011-12-30T10:00Z", "2011-12-30T10:00Z", "2011-12-31T10:00Z"),
        ("1mo", "UTC", "2024-02-29T23:59Z", "2024-02-01T00:00Z", "2024-03-01T00:00Z"),
        ("1mo", "UTC", "1969-12-31T23:59Z", "1969-12-01T00:00Z", "1970-01-01T00:00Z"),
        ("3mo", "America/New_York", "2024-04-01T03:59Z", "2024-01-01T05:00Z", "2024-04-01T04:00Z"),
        ("6h", "Europe/Berlin", "2024-03-31T01:00Z", "2024-03-30T23:00Z", "2024-03-31T04:00Z"),
        ("1h", "Europe/Berlin", "2024-10-27T01:30Z", "2024-10-27T01:00Z", "2024-10-27T02:00Z"),
        ("1h", "Asia/Kolkata", "2024-01-01T00:00Z", "2023-12-31T23:30Z", "2024-01-01T00:30Z"),
    ] {
        let grid = grid(&format!("{{ type = 'tumbling', size = '{size}', timezone = '{zone}' }}"));
        let found: Vec<_> =
            windows(&grid, at(time)).map(|bounds| [bounds.start, bounds.end].map(rfc3339)).collect();
        assert_eq!(found, [[start, end].map(at).map(rfc3339)], "{size} in {zone}");
    }
}

#[test]
fn a_short_window_starts_on_the_clock_or_where_that_jumps() {
    let rng = &mut Rng::with_seed(2);
    for name in jiff::tz::db().available() {
        let minutes = rng.choice([1, 12, 20, 30, 60]).unwrap();
        let grid = grid(&format!("{{ type = 'tumbling', size = '{minutes}m', timezone = '{name}' }}"));
        let mut schema = Schema::default();
        grid.fix(&mut schema);
        let zone = grid.zone();
        let again = Grid::fixed_in(&schema).unwrap();
        let offset = |time| calendar::offset_at(&zone, time);
        for change in zone.preceding(jiff::Timestamp::constant(1_800_000_000, 0)).step_by(3).take(60) {
            let time = change.timestamp().as_millisecond() + rng.i64(-5_400_000..5_400_000);
            let [bounds @ Bounds { start, end }] = windows(&grid, time).collect::<Vec<_>>()[..] else {
                panic!("{name}")
            };
            assert!((start..end).contains(&time) && again.pane(time).bounds == bounds, "{name} at {time}");
            let is_on_the_clock = (start + offset(start)) % (minutes * 60_000) == 0;
            assert!(is_on_the_clock || offset(start - 1) != offset(start), "{name} at {time}");
        }
    }
}

#[test]
fn a_pane_has_just_the_windows_that_hold_it_in_any_year() {
    let rng = &mut Rng::with_seed(1);
    for table in [
        "type = 'tumbling', size = '3660000d', offset = '-3000000d'",
        "type = 'tumbling', size = '120000mo', offset = '-3660000d', timezone = 'Asia/Tokyo'",
        "type = 'tumbling', size = '1d', offset = '150m', timezone = 'Europe/Berlin'",
        "type = 'sliding', size = '3mo', slide = '2mo', offset = '14d', timezone = 'Pacific/Apia'",
        "type = 'sliding', size = '2h', slide = '25m', timezone = 'Europe/Berlin'",
        "type = 'sliding', size = '8h', slide = '1d', offset = '9h', timezone = 'America/Havana'",
    ] {
        let read = grid(&format!("{{ {table} }}"));
        let again = grid(&read.to_string());
        let changes = ["2024-03-31T01:00Z", "2024-10-27T01:00Z", "2370-01-01T00:00Z"].map(at);
        let near_changes =
            changes.into_iter().flat_map(|time| (-20..20).map(move |step| time + step * 600_000));
        let anywhere = std::iter::repeat_with(|| rng.i64(RECORD_TIMES)).take(50);
        for time in near_changes.chain(anywhere).chain([*RECORD_TIMES.start(), *RECORD_TIMES.end()]) {
            let pane = read.pane(time);
            assert!((pane.bounds.start..pane.bounds.end).contains(&time), "{table} at {time}");
            assert_eq!(
                [again.pane(pane.bounds.start), again.pane(pane.bounds.end - 1)],
                [pane.clone(), pane.clone()]
            );
            for number in pane.windows.start() - 3..pane.windows.end() + 3 {
                let holds = (read.start(number)..read.end(number)).contains(&time);
                assert_eq!(holds, pane.windows.contains(&number), "{table} at {time}");
            }
        }
    }
}
