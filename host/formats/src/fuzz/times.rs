//! Checks timestamp parsing against the date library, on input that the library accepts.

use std::path::Path;

use wasmill_core::manifest::{Document, Keys};
use wasmill_core::time::{Millis, RECORD_TIMES, rfc3339};
use wasmill_core::timestamp::TimeFormat;
use wasmill_fuzz::{fuzz, mutate};

/// Each form with times that it takes.
const FORMS: [(&str, &[&str]); 6] = [
    (
        "unit = 'ms'",
        &["2024-02-29T23:59:60.123456789+05:30", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999Z"],
    ),
    ("unit = 's'", &["1700000000.123", "-1.7e9", "253402300799", "Fri, 01 Mar 2024 09:30:00 +0100"]),
    ("unit = 'ns'", &["9223372036854775807", "-18446744073709551615", "1e19"]),
    (
        "unit = 'us'\ntimezone = 'Europe/Berlin'",
        &["2024/3/31 2:30", "9999-12-31 23:59:59,9", "2024-03-01 10:00 -0530 CET"],
    ),
    ("format = '%d/%m/%Y %H:%M'\ntimezone = '-11:00'", &["31/12/9999 23:59", "01/01/0001 00:00"]),
    ("format = '%s%.f'", &["1700000000.5", "-62135596800"]),
];
const WORDS: [&str; 18] =
    ["0", "1", "9", "00", "23", "29", "60", "99999", "-", "+", ":", ".", "T", "Z", " ", "e", "é", "[UTC]"];

#[test]
fn fuzz_timestamps() {
    let read = |text| TimeFormat::from_table(&Document::parse(Path::new(""), text, &[]).unwrap().root());
    let mut forms = FORMS.map(|(text, samples)| (read(text), !text.contains("format"), samples));
    fuzz("timestamps", 50_000, |rng, field| {
        let (form, takes_rfc_3339, samples) = &mut forms[rng.usize(..FORMS.len())];
        field.extend(rng.choice(*samples).unwrap().bytes());
        mutate(field, &WORDS, rng);
        let text = String::from_utf8_lossy(field).into_owned();
        if rng.bool() || serde_json::from_str::<serde_json::Number>(&text).is_err() || text.trim() != text {
            *field = serde_json::to_vec(&text).unwrap();
        }
        let found = form.parse(field).ok();
        assert!(found.is_none_or(|time| RECORD_TIMES.contains(&time)));
        if *takes_rfc_3339 {
            if let Ok(time) = text.parse::<jiff::Timestamp>() {
                let expected = time.as_nanosecond().div_euclid(1_000_000) as i64;
                assert_eq!(found, Some(expected).filter(|time| RECORD_TIMES.contains(time)));
            }
            let again = found.map(|time| form.parse(format!("\"{}\"", rfc3339(time)).as_bytes()).unwrap());
            assert_eq!(again, found);
        }
        found.is_some()
    });
}

#[test]
fn fuzz_durations() {
    fuzz("durations", 10_000, |rng, text| {
        text.extend(rng.choice(["250ms", "-1h30m", "3660000d", "7 d5s"]).unwrap().bytes());
        mutate(text, &["0", "9", "9223372036854775807", "-", "d", "ms", " ", "é"], rng);
        let Ok(duration) = String::from_utf8_lossy(text).parse::<Millis>() else { return false };
        assert_eq!(duration.to_string().parse(), Ok(duration));
        true
    });
}
