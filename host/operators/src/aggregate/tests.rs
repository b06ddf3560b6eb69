use fastrand::Rng;
use wasmill_core::batch::{Header, Origin, Row};
use wasmill_core::json::Scanner;
use wasmill_core::key::Key;
use wasmill_core::plan::{Input, Use};

use super::codec::Decoder;
use super::{Accumulators, Aggregate, Aggregates};

/// One aggregate over records `{"v": …}`.
struct Subject(Aggregates, Input);

impl Subject {
    fn new(text: &str) -> Self {
        let mut input = Input::default();
        Self(Aggregates::new(vec![Aggregate::parse("x", text, &mut input).unwrap()], true), input)
    }

    fn accumulate<S: AsRef<str>>(&self, values: &[S]) -> Result<Accumulators, String> {
        let mut reader = self.0.reader();
        let mut accumulators = self.0.accumulators();
        let mut scanner = Scanner::new(&self.1.fields);
        let header = Header::new(Origin::NONE);
        for record in values.iter().map(|value| format!("{{\"v\":{}}}", value.as_ref())) {
            let value = record.as_bytes();
            reader.read(Row {
                header: &header,
                key: Key::NONE,
                value,
                spans: scanner.scan(value).unwrap(),
            })?;
            accumulators.add(&reader);
        }
        Ok(accumulators)
    }

    /// The result, by way of the stored form.
    fn result(&self, accumulators: &Accumulators) -> Result<String, String> {
        let mut stored = Vec::new();
        let mut decoded = accumulators.clone();
        let mut text = Vec::new();
        accumulators.encode(&mut stored);
        let mut rest = Decoder(&stored);
        decoded.decode(&mut rest).unwrap();
        assert!(rest.0.is_empty());
        assert!(self.0.accumulators().decode(&mut Decoder(&stored[..stored.len() - 1])).is_err());
        self.0.write_value(0, &decoded, &mut text).map(|()| String::from_utf8(text).unwrap())
    }
}

fn aggregate<S: AsRef<str>>(text: &str, values: &[S]) -> Result<String, String> {
    let subject = Subject::new(text);
    subject.result(&subject.accumulate(values)?)
}

fn words(values: &str) -> Vec<&str> {
    values.split_whitespace().collect()
}

#[test]
fn results_are_those_of_sql() {
    for (text, values, expected) in [
        ("count()", "1 null 3", "3"),
        ("COUNT(*)", "1 null 3", "3"),
        ("count(v)", "1 null [] false", "3"),
        ("count() where v > 1", "1 2 3", "2"),
        ("sum(v)", "9007199254740992 null 1", "9007199254740993"),
        ("sum(v)", "9223372036854775807 5 -6", "9223372036854775806"),
        ("sum(v)", "1 0.5", "1.5"),
        ("sum(v)", "1e100 1.0 -1e100", "1.0"),
        ("sum(v)", "1e308 1e308 -1e308", "1e308"),
        ("sum(v)", "5e-324 5e-324", "10e-324"),
        ("sum(v)", "-0.1 -0.2", "-0.3"),
        ("sum(v)", "18446744073709551616 9223372036854775807 1", "27670116110564327424"),
        ("sum(v * 3)", "19.99 0.10 null 1.10", "63.57"),
        ("sum(v.n*v.eur)", r#"{"n":2,"eur":1.50} {"n":2} null"#, "3.00"),
        ("sum(v > 1 ? 1 : 0)", "1 2 3", "2"),
        ("count(1)", "1 null", "2"),
        ("count(0)", "1 null", "2"),
        ("count('x')", "1 null", "2"),
        ("sum(1)", "1 null", "2"),
        ("sum(2024)", "1", "null"),
        ("sum(v.a-v.b)", r#"{"a":5,"b":1} {"a-v.b":10}"#, "14"),
        ("sum(v.Price (EUR)) where v != {'a': ')'}", r#"{"Price\u0020(EUR)":2}"#, "2"),
        ("count(regex.extract(v, r'[),]'))", r#""a" ")""#, "1"),
        ("max_by(v[0], v[1])", r#"["a",1] ["c",2.0] ["b",2] ["d",null]"#, r#""b""#),
        ("min_by(v[0], v[1])", r#"["a","y"] [null,"x"]"#, "null"),
        ("min_by(this, v)", "2 1.50", r#"{"v":1.50}"#),
        ("max(v)", "1234567890.123456789012 1234567890.123456789011", "1234567890.123456789012"),
        (
            "top(v, 3)",
            r#""2024-03-01T09:00:00.55Z" "2024-03-01T09:00:00Z" "2024-03-01T10:00:00.5+01:00""#,
            r#"["2024-03-01T09:00:00.55Z","2024-03-01T10:00:00.5+01:00","2024-03-01T09:00:00Z"]"#,
        ),
        ("avg(v)", "0.1 0.2", "0.15"),
        ("sum(v)", "0.5 -0.5", "0.0"),
        ("sum(v) where type(v) != 'string'", "1 \"x\"", "1"),
        ("avg(v)", "1 null 2", "1.5"),
        ("avg(v)", "9223372036854775807 9223372036854775807", "9223372036854775807.0"),
        ("min(v)", "3 -2.5 null", "-2.5"),
        ("max(v)", "9007199254740992.0 9007199254740993", "9007199254740993"),
        ("max(v)", "18446744073709551614 18446744073709551615", "18446744073709551615"),
        ("min(v)", r#""é" "\u007a" "zz""#, r#""z""#),
        ("top(v, 3)", "1 5 null 2 5", "[5,5,2]"),
        ("first(v)", r#"null {"a":1} 2"#, r#"{"a":1}"#),
        ("last(v)", "1 2 null", "2"),
        ("count_distinct(v)", r#"1 1.0 "1" null "é" "\u00e9" true"#, "4"),
        (
            "count_distinct(v)",
            "10000000000000000000001 10000000000000000000002 1.0000000000000000000001e22",
            "2",
        ),
        ("approx_distinct(v)", "1 2 2.0", "2"),
        ("approx_percentile(v, 0.5)", "4 1 3 2", "2.0"),
        ("approx_percentile(v, 1)", "-7 1000001", "1000001.0"),
        ("sum_decimal(v)", "0.1 0.2", "0.3"),
        ("sum_decimal(v)", r#"12.50 "1.5" null"#, "14.00"),
        ("sum_decimal(v)", "-0.75 0.5", "-0.25"),
        ("sum_decimal(v)", "-3 0.25 25e-2 1e1", "7.50"),
        (
            "sum_decimal(v)",
            "99999999999999999999.999999999999999999 1e-18",
            "100000000000000000000.000000000000000000",
        ),
    ] {
        assert_eq!(aggregate(text, &words(values)).as_deref(), Ok(expected), "{text} of {values}");
    }
}

const ALL: [(&str, &str); 14] = [
    ("count(v)", "0"),
    ("sum(v)", "null"),
    ("avg(v)", "null"),
    ("sum_decimal(v)", "null"),
    ("min(v)", "null"),
    ("max(v)", "null"),
    ("min_by(v, v % 7)", "null"),
    ("max_by(v, v % 7)", "null"),
    ("top(v, 5)", "[]"),
    ("count_distinct(v)", "0"),
    ("approx_distinct(v)", "0"),
    ("approx_percentile(v, 0.9)", "null"),
    ("first(v)", "null"),
    ("last(v)", "null"),
];

#[test]
fn nulls_alone_give_null_or_nothing() {
    for (text, expected) in ALL {
        assert_eq!(aggregate(text, &["null"]).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn wrong_types_and_overflows_are_errors() {
    for (text, values, expected) in [
        ("sum(v)", r#""12""#, r#"sum(v) needs a number, but `v` is "12""#),
        ("avg(v)", "true", "needs a number"),
        ("max(v)", "[1]", "needs a number or text"),
        ("count_distinct(v)", "{}", "needs a number, text"),
        ("approx_percentile(v, 0.5)", r#""x""#, "needs a number"),
        ("sum_decimal(v)", r#""1,5""#, "needs a decimal"),
        ("sum_decimal(v)", r#""""#, "needs a decimal"),
        ("sum_decimal(v)", "1e-19", "needs a decimal"),
        ("sum_decimal(v)", "1e20", "needs a decimal"),
        ("sum(v)", "1e999999999", "at most 2,000 digits"),
        ("sum(1 / v)", "0", "division by zero"),
        ("max(v)", r#"9 "-""#, r#"max(v) needs a number, as in other records, but `v` is "-""#),
        ("min(v)", r#""-" 9"#, "`x` = min(v) has met both numbers and text"),
        ("max_by(v, v)", r#""-" 9"#, "has met both numbers and text"),
    ] {
        let error = aggregate(text, &words(values)).unwrap_err();
        assert!(error.contains(expected), "{text} of {values}: {error}");
    }
}

#[test]
fn grouping_and_order_never_change_a_result() {
    for (seed, count) in [(1, 3), (2, 40), (3, 3000), (4, 6000)] {
        let rng = &mut Rng::with_seed(seed);
        let number = |_| match rng.u8(..3) {
            0 => rng.i64(-50_000..50_000).to_string(),
            _ => format!("{}e{}", rng.i32(..), rng.i32(-15..6)),
        };
        let values: Vec<_> = (0..count).map(number).collect();
        for (text, _) in ALL {
            let subject = Subject::new(text);
            let mut shuffled = values.clone();
            if !subject.0.depend_on_order() {
                rng.shuffle(&mut shuffled);
            }
            let mut merged = subject.0.accumulators();
            for part in shuffled.chunks(rng.usize(1..count)) {
                merged.merge(&subject.accumulate(part).unwrap());
            }
            assert_eq!(subject.result(&merged), aggregate(text, &values), "{text}, seed {seed}");
        }
    }
}

#[test]
fn the_floats_that_0_1_0_stored_are_read_as_decimals() {
    for (text, hex, expected) in
        [("sum(v)", "0100000120ffffffffffffffffff0101", "-1.5"), ("min(v)", "0101000000000000f8bf", "-1.5")]
    {
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        let subject = Subject::new(text);
        let stored: Vec<_> = (0..hex.len()).step_by(2).map(byte).collect();
        let mut accumulators = subject.0.accumulators();
        accumulators.decode(&mut Decoder(&stored)).unwrap();
        assert_eq!(subject.result(&accumulators).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn arguments_that_must_be_numbers_are_noted() {
    for (text, expected) in [
        ("sum(unit price)", &["unit price"][..]),
        ("avg(a + b)", &["a", "b"]),
        ("max_by(a, b)", &[]),
        ("count_distinct(a) where b > 1", &["b"]),
    ] {
        let input = Subject::new(text).1;
        let added = input.uses.iter().filter(|(_, what)| matches!(what, Use::Adds(_) | Use::Compares));
        let added = added.map(|(path, _)| path);
        let numbers: std::collections::BTreeSet<_> = input.numbers.iter().chain(added).collect();
        assert_eq!(Vec::from_iter(numbers), expected, "{text}");
    }
    assert!(matches!(&Subject::new("max_by(a, b)").1.uses[..], [(path, Use::Ranks(_))] if path == "b"));
}

#[test]
fn sketches_keep_within_their_bounds() {
    for count in [1000, 3000, 20_000, 100_000] {
        let values: Vec<_> = (1..=count).map(|n| n.to_string()).collect();
        let error = |text, truth: f64| {
            (aggregate(text, &values).unwrap().parse::<f64>().unwrap() / truth - 1.0).abs()
        };
        assert!(error("approx_distinct(v)", count.into()) < 0.025, "{count}");
        assert!(error("approx_percentile(v, 0.99)", 0.99 * f64::from(count)) < 0.004, "{count}");
    }
}

#[test]
fn the_stored_form_is_fixed() {
    for (text, hex) in [
        ("count(v)", "01"),
        ("sum(v)", "01000001ff031d0001"),
        ("sum_decimal(v)", "020100ffff8fbbbad6adf00d00"),
        ("min(v)", "01031d0001"),
        ("min_by(v, v)", "01031d0001ffffffffffffffffff01042d312e35"),
        ("count_distinct(v)", "0001042d312e3501"),
        ("approx_distinct(v)", "0103ec045700"),
        ("approx_percentile(v, 0.9)", "000000000000f8bf000000000000f8bf01fffe0f01"),
        ("first(v)", "ffffffffffffffffff01042d312e35"),
    ] {
        let mut bytes = Vec::new();
        Subject::new(text).accumulate(&["-1.5"]).unwrap().encode(&mut bytes);
        assert_eq!(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>(), hex, "{text}");
    }
}

#[test]
fn mistakes_in_an_aggregate_are_named() {
    for (text, expected) in [
        ("summ(v)", "did you mean `sum`?"),
        ("sum", "write it like count() or sum(price)"),
        ("sum()", "write it like sum(field)"),
        ("sum(a, b)", "write it like sum(field)"),
        ("sum(a * * b)", "not valid CEL"),
        ("sum(math.rond(a))", "did you mean `math.round`?"),
        ("min_by(a)", "write it like min_by(name, price)"),
        ("count(distinct v)", "count_distinct(field)"),
        ("top(v)", "top(field, 3)"),
        ("top(v, 0)", "from 1 to 10,000"),
        ("approx_percentile(v, 95)", "from 0 to 1"),
        ("sum(v) if v > 1", "is not an aggregate"),
    ] {
        let error = Aggregate::parse("x", text, &mut Input::default()).err().unwrap();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn times_of_different_forms_are_ranked_as_a_comparison_orders_them() {
    let times = [r#""2024-01-01T08:00:00Z""#, r#""2024-01-01 9:00""#];
    assert_eq!(aggregate("max(v)", &times).unwrap(), times[1]);
}
