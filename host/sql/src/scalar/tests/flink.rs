//! Holds expressions to the answers that Flink gave for them.

use wasmill_operators::expr::Value;

use super::{Table, type_of};
use crate::scalar::Type;
use crate::scalar::values::{number, order, stored_text};

const ANSWERS: &str = include_str!("flink.tsv");

fn lines() -> impl Iterator<Item = &'static str> {
    ANSWERS.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

pub fn table() -> Table {
    Table::new(lines().filter(|line| !line.contains('\t')))
}

/// Each expression, with its type and its value.
pub fn cases() -> impl Iterator<Item = [&'static str; 3]> {
    lines().filter_map(|line| line.split('\t').collect::<Vec<_>>().try_into().ok())
}

fn is_same(found: &str, expected: &str, ty: &Type) -> bool {
    let [a, b] = [found, expected].map(|text| Value::parse(text.as_bytes()));
    // The functions of real numbers may differ in their last bit.
    let is_close = || {
        number::double(&a).ok().zip(number::double(&b).ok()).is_some_and(|(a, b)| (a / b - 1.0).abs() < 5e-16)
    };
    match ty {
        Type::Double if is_close() => true,
        Type::Map(..) => order(&a, &b, ty).unwrap().is_eq(),
        _ => found == stored_text(&b),
    }
}

/// A column takes the typed form of a function, and an expression with the same value the general one.
#[test]
fn typed_forms_give_what_the_functions_do() {
    let times = [
        "DATE_FORMAT(?, 'yyyy-MM-dd')",
        "DATE_FORMAT(?, 'yy/MM/dd''T''HH:mm:ss.S SS SSS')",
        "DATE_FORMAT(?, 'HH\"é')",
        "HOUR(?)",
        "MINUTE(?)",
        "SECOND(?)",
        "? IS NULL",
        "COALESCE(NULLIF(DATE_FORMAT(?, 'HH'), '23'), 'late')",
    ];
    let texts = [
        "LOWER(?) = 'ab'",
        "UPPER(?) <> 'AB'",
        "LOWER(?) = 'k'",
        "LOWER(?) < 'b'",
        "? IS NOT NULL",
        "COALESCE(NULLIF(?, ''), '-')",
    ];
    let cases: [(&str, &[&str], &[&str]); 2] = [
        (
            "TIMESTAMP(3)",
            &[
                "\"2024-03-01 14:05:09.12\"",
                "\"1969-12-31T23:59:59.999Z\"",
                "\"1000-01-01 00:00:00\"",
                "null",
            ],
            &times,
        ),
        ("STRING", &["\"aB\"", "\"\"", "\"\u{212a}\"", "\"a\\u0042\"", "7", "null"], &texts),
    ];
    for (ty, values, calls) in cases {
        for (value, call) in values.iter().flat_map(|value| calls.iter().map(move |call| (value, call))) {
            let mut table = Table::new([&*format!("v {ty} = {value}")]);
            let [typed, general] =
                ["v", "GREATEST(v, v)"].map(|column| table.run(&call.replace('?', column)).unwrap());
            assert_eq!(typed, general, "{call} of {value}");
        }
    }
}

#[test]
fn each_expression_has_the_type_and_the_value_that_flink_gave() {
    let mut wrong = Vec::new();
    for mut table in [table(), table().stored()] {
        for [text, ty, value] in cases() {
            let found = table.bind(text).and_then(|expr| Ok((table.evaluate(&expr)?, expr.ty)));
            let is_right = match &found {
                Ok((found, found_type)) if found_type.to_string() == ty => {
                    let ty = type_of(&ty.replace("CHAR(0)", "CHAR").replace("TIMESTAMP(0)", "TIMESTAMP(9)"))
                        .unwrap();
                    let expected = Table::new([&*format!("v {ty} = {value}")]).run("v").unwrap();
                    is_same(found, &expected, &ty)
                }
                other => other.is_err() && ty == "fails",
            };
            wrong.extend((!is_right).then(|| format!("{text}: expected {ty} {value}, found {found:?}")));
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
    assert!(cases().count() > 900);
}
