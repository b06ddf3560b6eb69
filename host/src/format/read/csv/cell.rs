//! Turns a cell's text into a JSON value. A number keeps its digits, so none is ever rounded.

use serde::{Deserialize, Serialize};

use crate::format::column::ColumnType;
use crate::json::{Scanner, write_string};
use crate::log::excerpt;

/// What spreadsheets, R, pandas and databases write for a missing value.
pub const NULLS: [&str; 9] = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N"];

/// What a point or a comma between digits means, in a number that has only one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Decimal,
    Thousands,
    /// The cell is not a number.
    Text,
    /// Decimal, unless it could as well set off thousands. Then the cell is refused.
    Unsure,
}

/// How a table writes numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks {
    pub point: Role,
    pub comma: Role,
}

impl Marks {
    /// Those of a table whose decimal mark is known, and which sets off thousands with the other.
    pub fn grouped(decimal: u8) -> Self {
        match decimal {
            b'.' => Self { point: Role::Decimal, comma: Role::Thousands },
            _ => Self { point: Role::Thousands, comma: Role::Decimal },
        }
    }

    fn role(self, mark: char) -> Role {
        match mark {
            '.' => self.point,
            ',' => self.comma,
            '\u{a0}' | '\u{202f}' | '\'' | '’' => Role::Thousands,
            _ => Role::Text,
        }
    }
}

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
            let is_whole = |number: &Number<'_>| {
                number.exponent.is_empty() && number.fraction.bytes().all(|b| b == b'0')
            };
            let number = Number::parse(cell.trim(), marks, true)?.filter(is_whole).ok_or_else(misfit)?;
            Number { fraction: "", ..number }.write(out);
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

/// The parts of a number as it was written.
#[derive(Clone, Copy, Debug)]
pub struct Number<'a> {
    negative: bool,
    /// It may have marks between the thousands.
    whole: &'a str,
    fraction: &'a str,
    exponent: &'a str,
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The mark between the thousands, if `text` is digits in groups of three.
fn group_mark(text: &str) -> Option<char> {
    let mark = text.chars().find(|c| !c.is_ascii_digit()).filter(|c| ".,' ’\u{a0}\u{202f}".contains(*c))?;
    let mut groups = text.split(mark);
    let first_fits =
        groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
    (first_fits && groups.all(|group| group.len() == 3 && is_digits(group))).then_some(mark)
}

impl<'a> Number<'a> {
    /// Reads `cell`, unless it is text. Codes such as `007` and `+4930123` are text unless the
    /// column is `declared` to hold numbers.
    #[inline]
    pub fn parse(cell: &'a str, marks: Marks, declared: bool) -> Result<Option<Self>, String> {
        if !cell.as_bytes().last().is_some_and(u8::is_ascii_digit) {
            return Ok(None);
        }
        let unsigned = cell.strip_prefix(['-', '−', '+']).unwrap_or(cell);
        let has_plus = cell.starts_with('+');
        let mut number = Self {
            negative: unsigned.len() < cell.len() && !has_plus,
            whole: unsigned,
            fraction: "",
            exponent: "",
        };
        let is_number = is_digits(unsigned)
            || (number.find_exponent(declared) && number.find_fraction(marks, declared)?);
        if !is_number {
            return Ok(None);
        }
        let is_code =
            matches!(number.whole.as_bytes(), [b'0', _, ..]) || (has_plus && number.fraction.is_empty());
        Ok((declared || !is_code).then_some(number))
    }

    /// Splits off any exponent, and returns whether this may still be a number.
    fn find_exponent(&mut self, declared: bool) -> bool {
        if !matches!(self.whole.as_bytes(), [b'0'..=b'9' | b'.', ..]) {
            return false;
        }
        let Some((mantissa, exponent)) = self.whole.split_once(['e', 'E']) else { return true };
        let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        (self.whole, self.exponent) = (mantissa, exponent);
        // Something like `31e804` is more often part of a hash than a number.
        let longest = if declared || digits.len() < exponent.len() || !is_digits(mantissa) { 3 } else { 2 };
        mantissa.ends_with(|c: char| c.is_ascii_digit()) && digits.len() <= longest && is_digits(digits)
    }

    /// Splits off any fraction, and returns whether this is a number.
    fn find_fraction(&mut self, marks: Marks, declared: bool) -> Result<bool, String> {
        let text = self.whole;
        let Some((at, last)) = text.char_indices().rfind(|(_, c)| !c.is_ascii_digit()) else {
            return Ok(true);
        };
        let (before, after) = (&text[..at], &text[at + last.len_utf8()..]);
        let (role, is_grouped) = (marks.role(last), group_mark(text).is_some());
        if is_grouped && role == Role::Unsure && self.exponent.is_empty() {
            return Err(format!(
                "`{text}` could have decimals or thousands; set `decimal` to \",\" or \".\", whichever the file uses"
            ));
        }
        if is_grouped && (role == Role::Thousands || (declared && last == ' ')) {
            let could_be_address = last == '.' && text.matches('.').count() == 3;
            return Ok(declared || !could_be_address);
        }
        (self.whole, self.fraction) = (before, after);
        Ok(match group_mark(before) {
            Some(mark) => mark != last && matches!(last, '.' | ','),
            None => is_digits(before) && matches!(role, Role::Decimal | Role::Unsure),
        })
    }

    /// Whether it has a fraction, and whether it also has marks between the thousands.
    pub fn shape(self) -> (bool, bool) {
        (!self.fraction.is_empty(), !is_digits(self.whole))
    }

    #[inline]
    fn write(self, out: &mut Vec<u8>) {
        if self.negative {
            out.push(b'-');
        }
        match self.whole.trim_start_matches('0') {
            "" => out.push(b'0'),
            whole => out.extend(whole.bytes().filter(u8::is_ascii_digit)),
        }
        for (mark, part) in [(b'.', self.fraction), (b'e', self.exponent)] {
            if !part.is_empty() {
                out.push(mark);
                out.extend_from_slice(part.as_bytes());
            }
        }
    }
}

#[cfg(test)]
mod tests {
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
