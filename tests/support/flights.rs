//! What `examples/flight-delays` must give, worked out naively from its input.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::{Project, Value, assert_same_rows, json, repository};

const HOUR: i64 = 3_600_000;
const MAX_DELAY: i64 = HOUR / 2;

#[derive(Default)]
struct Aircraft {
    /// Each departure's destination and delay.
    legs: Vec<(Value, Value)>,
    latest: i64,
}

/// The records of its input.
pub fn flights() -> Vec<Value> {
    let text = std::fs::read_to_string(repository("examples/flight-delays/flights.csv")).unwrap();
    let mut lines = text.lines().map(|line| line.split(','));
    let names: Vec<_> = lines.next().unwrap().collect();
    let value = |cell: &str| cell.parse::<i64>().map_or_else(|_| json!(cell), Value::from);
    lines.map(|cells| names.iter().copied().zip(cells.map(value)).collect()).collect()
}

/// The rows of `legs`, `parked`, `hourly` and `late`.
fn model() -> [Vec<Value>; 4] {
    let [mut legs, mut parked, mut late] = [(); 3].map(|()| Vec::new());
    let mut fleet = BTreeMap::<String, Aircraft>::new();
    // By the time at which it will be parked.
    let mut flying = Vec::<(i64, String)>::new();
    let mut hours = BTreeMap::<(String, i64), (i64, i64)>::new();
    let mut watermark = i64::MIN;
    let flights = flights();
    for (index, flight) in flights.iter().enumerate() {
        let text = |field: &str| flight[field].as_str().unwrap().to_owned();
        let tailnum = text("tailnum");
        let dest = &flight["dest"];
        let time = text("scheduled").parse::<jiff::Timestamp>().unwrap().as_millisecond();

        let aircraft = fleet.entry(tailnum.clone()).or_default();
        aircraft.legs.push((dest.clone(), flight["dep_delay"].clone()));
        let all = &aircraft.legs;
        let visits = all.iter().filter(|leg| leg.0 == *dest).count();
        let recent: Vec<_> = all[all.len().saturating_sub(3)..].iter().map(|leg| &leg.1).collect();
        legs.push(json!({"tailnum": tailnum, "legs": all.len(), "dest": dest, "visits": visits, "recent_delays": recent}));
        if time > aircraft.latest {
            aircraft.latest = time;
            flying.push((time + 24 * HOUR, tailnum));
        }

        let start = time - time % HOUR;
        if watermark >= start + HOUR - 1 {
            late.push(flight.clone());
        } else {
            let (count, miles) = hours.entry((text("origin"), start)).or_default();
            *count += 1;
            *miles += flight["distance"].as_i64().unwrap();
        }

        watermark = if index + 1 == flights.len() { i64::MAX } else { watermark.max(time - MAX_DELAY - 1) };
        for (due, tailnum) in flying.extract_if(.., |(due, _)| *due <= watermark) {
            let aircraft = &fleet[&tailnum];
            if due == aircraft.latest + 24 * HOUR {
                parked.push(json!({"tailnum": tailnum, "legs": aircraft.legs.len()}));
            }
        }
    }
    let text = |millis| jiff::Timestamp::from_millisecond(millis).unwrap().to_string();
    let hourly = hours.iter().map(|((origin, start), (flights, miles))| {
        let (start, end) = (text(*start), text(start + HOUR));
        json!({"origin": origin, "window_start": start, "window_end": end, "flights": flights, "miles": miles})
    });
    [legs, parked, hourly.collect(), late]
}

/// Asserts that the four sinks of a finished run hold exactly the model's rows.
#[track_caller]
pub fn assert_flights_exact(project: &Project) {
    static MODEL: LazyLock<[Vec<Value>; 4]> = LazyLock::new(model);
    let sinks = [("out/legs", 26_483), ("out/parked", 13_611), ("out/hourly", 1_641), ("out/late", 2_044)];
    for ((folder, count), expected) in sinks.into_iter().zip(&*MODEL) {
        assert_eq!(expected.len(), count, "the model of {folder}");
        assert_same_rows(&project.rows(folder), expected);
    }
}
