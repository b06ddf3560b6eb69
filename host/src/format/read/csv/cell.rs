//! Turns a cell's text into a JSON value.

use super::number::{Marks, Number};
use crate::format::column::ColumnType;
use crate::json::{Scanner, write_string};
use crate::log::excerpt;

/// What spreadsheets, R, pandas and databases write for a missing value.
pub const NULLS: [&str; 9] = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N"];

/// Appends the value of `cell`, or says why it has none.
#[inline]
pub fn write_value(
    cell: &str,
    kind: ColumnType,
    marks: Marks,
    nulls: Option<&[String]>,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let is_null = match nulls {
        Some(nulls) => nulls.iter().any(|null| null == cell) || (cell.is_empty() && kind != ColumnType::Text),
        None => cell.is_empty() || (kind != ColumnType::Text && NULLS.contains(&cell)),
    };
    if is_null {
        out.extend_from_slice(b"null");
        return Ok(());
    }
    let misfit = || {
        format!("`{}` is not of the type \"{}\" that `columns` gives", excerpt(cell.as_bytes()), kind.name())
    };
    match kind {
        ColumnType::Any => match (Number::parse(cell, marks, false)?, cell) {
            (Some(number), _) => number.write(out),
            (None, "true" | "True" | "TRUE") => out.extend_from_slice(b"true"),
            (None, "false" | "False" | "FALSE") => out.extend_from_slice(b"false"),
            (None, _) => write_string(cell, out),
        },
        ColumnType::Text | ColumnType::Time => write_string(cell, out),
        ColumnType::Number => Number::parse(cell.trim(), marks, true)?.ok_or_else(misfit)?.write(out),
        ColumnType::Integer => {
            Number::parse(cell.trim(), marks, true)?.and_then(Number::integer).ok_or_else(misfit)?.write(out);
        }
        ColumnType::Boolean => {
            let is_any = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(cell));
            let is_true = is_any(["true", "t", "yes", "y", "1"]);
            if !is_true && !is_any(["false", "f", "no", "n", "0"]) {
                return Err(misfit());
            }
            out.extend_from_slice(if is_true { b"true" } else { b"false" });
        }
        ColumnType::Json => {
            Scanner::new::<&str>(&[]).scan(cell.as_bytes()).map_err(|_| misfit())?;
            out.extend_from_slice(cell.trim().as_bytes());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::number::Role;
    use super::*;

    const PLAIN: Marks = Marks { point: Role::Decimal, comma: Role::Text };
    const SEMICOLON: Marks = Marks { point: Role::Unsure, comma: Role::Decimal };

    fn value(cell: &str, kind: ColumnType, marks: Marks) -> Result<String, String> {
        let mut out = Vec::new();
        write_value(cell, kind, marks, None, &mut out).map(|()| String::from_utf8(out).unwrap())
    }

    #[test]
    fn numbers_keep_their_digits() {
        for (cell, marks, expected) in [
            ("123456789012345678901234567890", PLAIN, "123456789012345678901234567890"),
            ("-0.10", PLAIN, "-0.10"),
            ("−.5", PLAIN, "-0.5"),
            ("+1.5E-07", PLAIN, "1.5e-07"),
            ("1,234.5", PLAIN, "1234.5"),
            ("1,234", SEMICOLON, "1.234"),
            ("0.125", SEMICOLON, "0.125"),
            ("1.234.567,89", SEMICOLON, "1234567.89"),
            ("1\u{202f}234", SEMICOLON, "1234"),
            ("1.234", Marks::grouped(b','), "1234"),
        ] {
            assert_eq!(value(cell, ColumnType::Any, marks).unwrap(), expected);
        }
    }

    #[test]
    fn codes_stay_text() {
        for cell in [
            "007",
            "+4930123",
            "31e804",
            "1,5",
            "1,234",
            "555 123 456",
            "2024-01-02",
            "1.2.3",
            "e5",
            "-e5",
            "1 5",
        ] {
            assert_eq!(value(cell, ColumnType::Any, PLAIN).unwrap(), format!("\"{cell}\""));
        }
        for cell in ["192.168.100.200", "01.02.2024", "24.12.2024"] {
            assert_eq!(value(cell, ColumnType::Any, Marks::grouped(b',')).unwrap(), format!("\"{cell}\""));
        }
    }

    #[test]
    fn a_number_with_two_readings_is_refused() {
        assert!(value("1.234", ColumnType::Any, SEMICOLON).unwrap_err().contains("`decimal`"));
    }

    #[test]
    fn every_cell_becomes_valid_json() {
        let mut dice = fastrand::Rng::with_seed(1);
        let alphabet: Vec<char> = "0011239.,,.eE+-− '\u{a0}x".chars().collect();
        for _ in 0..30_000 {
            let cell: String = (0..dice.usize(..9)).map(|_| alphabet[dice.usize(..alphabet.len())]).collect();
            let marks = [PLAIN, SEMICOLON, Marks::grouped(b','), Marks::grouped(b'.')][dice.usize(..4)];
            let kind = [ColumnType::Any, ColumnType::Number, ColumnType::Integer][dice.usize(..3)];
            if let Ok(json) = value(&cell, kind, marks) {
                assert!(Scanner::new(&["a"]).scan(json.as_bytes()).is_ok(), "{cell:?} gave {json}");
            }
        }
    }
}
