//! Infers the types of columns from a sample of their cells, and from how the pipeline uses them.

use std::collections::HashMap;

use indexmap::IndexMap;
use wasmill_core::json::write_canonical;
use wasmill_core::message::excerpt;
use wasmill_core::warn;

use super::number::{Marks, Number, Spelling};
use super::{Columns, MAX_COLUMNS, NULLS, Type, Typing};
use crate::pattern::Dates;

/// What the cells of a sample look like.
#[derive(Default)]
pub struct TypeInference {
    tallies: IndexMap<String, Tally>,
    /// Those of syslog lines that have no year.
    pub dates: Dates,
}

/// The cells of one column.
#[derive(Default)]
struct Tally {
    given: Option<Typing>,
    /// Whether the pipeline takes it for numbers, so that a word does not make it text.
    is_computed: bool,
    has_null_words: bool,
    numbers: u64,
    /// Cells such as `1,5` that `decimal` would make numbers.
    commas: u64,
    booleans: u64,
    times: u64,
    /// A placeholder such as `-` that comes again and again counts once.
    words: u64,
    last_word: String,
    loosest: Spelling,
    has_quantity: bool,
    /// The length of the last number, and whether any two differ in it, so that as text they would sort wrongly.
    length: usize,
    lengths_differ: bool,
    /// In a key that is computed with, the spelling of each number so far, and whether one has had two.
    spellings: Option<HashMap<Vec<u8>, String>>,
    has_two_spellings: bool,
}

/// Whether `cell` starts with a date that has a whole year, or with a time of day.
pub fn is_time(cell: &str) -> bool {
    let mut rest = cell.as_bytes();
    let [first, second, third] = [(); 3].map(|()| {
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let mark = rest.get(digits).copied();
        rest = rest.get(digits + 1..).unwrap_or_default();
        (digits, mark)
    });
    match (first, second, third.0) {
        ((4, Some(b'-' | b'/' | b'.')), (1 | 2, _), 1 | 2)
        | ((1 | 2, Some(b'-' | b'/' | b'.')), (1 | 2, _), 4) => first.1 == second.1,
        ((1 | 2, Some(b':')), (2, _), _) => true,
        _ => false,
    }
}

impl TypeInference {
    /// The number by which [`TypeInference::count`] knows a column.
    pub(super) fn place(&mut self, name: &str, given: Option<Typing>, columns: &Columns) -> usize {
        if !self.tallies.contains_key(name) && self.tallies.len() < MAX_COLUMNS {
            let wanted = columns.wanted();
            let is_computed = wanted.ranked.contains(name) || wanted.numbers.contains(name);
            let spellings = (is_computed && wanted.keys.contains(name)).then(HashMap::new);
            self.tallies.insert(name.to_owned(), Tally { given, is_computed, spellings, ..Tally::default() });
        }
        self.tallies.get_index_of(name).unwrap_or(MAX_COLUMNS)
    }

    /// Counts a cell that is not empty. With `null_words`, `NA` and the like may stand for no value.
    #[inline]
    pub(super) fn count(&mut self, place: usize, cell: &str, marks: Marks, null_words: bool) {
        let Some((_, tally)) = self.tallies.get_index_mut(place) else { return };
        if tally.words > 0 && !tally.is_computed {
            return;
        }
        match Number::parse(cell.trim_ascii(), marks) {
            Ok(Some(number)) => {
                tally.numbers += 1;
                tally.loosest = tally.loosest.max(number.spelling);
                tally.has_quantity |= number.is_quantity();
                tally.lengths_differ |=
                    ![0, cell.len()].contains(&std::mem::replace(&mut tally.length, cell.len()));
                if let Some(spellings) = &mut tally.spellings {
                    let mut json = Vec::new();
                    let mut key = Vec::new();
                    number.write(&mut json);
                    write_canonical(&json, &mut key);
                    tally.has_two_spellings |=
                        spellings.entry(key).or_insert_with(|| cell.to_owned()) != cell;
                }
            }
            Err(_) => {
                tally.numbers += 1;
                tally.loosest = tally.loosest.max(Spelling::Plain);
            }
            _ if is_time(cell) => tally.times += 1,
            _ if null_words && NULLS.contains(&cell) => tally.has_null_words = true,
            _ if ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(cell)) => tally.booleans += 1,
            _ if !matches!(Number::parse(cell, Marks::UNSURE), Ok(None)) => tally.commas += 1,
            _ if cell == tally.last_word => {}
            _ if tally.is_computed && tally.words > 0 && !cell.contains(char::is_alphanumeric) => {}
            _ => {
                tally.words += 1;
                cell.clone_into(&mut tally.last_word);
            }
        }
    }

    /// Each column, with a type if it has had a value.
    pub(super) fn typings(&self, columns: &Columns) -> impl Iterator<Item = (&str, Option<Typing>)> {
        self.tallies.iter().map(move |(name, tally)| (name.as_str(), tally.typing(name, columns)))
    }
}

impl Tally {
    fn typing(&self, name: &str, columns: &Columns) -> Option<Typing> {
        let figures = self.numbers + self.commas;
        let values = figures + self.booleans + self.times + self.words;
        if values == 0 && !self.has_null_words {
            return self.given;
        }
        let by_cells = if self.is_computed || self.has_quantity { Spelling::Signed } else { Spelling::Plain };
        let loosest = columns.spelling_by_use(name).unwrap_or(by_cells);
        let is_numeric = match (self.is_computed, values) {
            (is_computed, 0) => is_computed,
            // A column with no number at all is one that a `map` turns into numbers.
            (true, _) if loosest == Spelling::Any => figures > 0,
            (true, _) => figures * 2 >= values,
            (false, _) => self.numbers == values,
        };
        let is_all = |count| count > 0 && count == values;
        // Padded numbers of several lengths sort wrongly as text. As numbers the padded ones are bad records.
        let is_spelt_so =
            self.loosest <= loosest || (self.lengths_differ && columns.wanted().ranked.contains(name));
        let kind = if is_numeric && is_spelt_so && !self.has_two_spellings {
            Type::Number
        } else if is_all(self.times) || columns.wanted().times.contains(name) {
            Type::Time
        } else if is_all(self.booleans) {
            Type::Boolean
        } else {
            Type::Text
        };
        if kind == Type::Text && self.commas > 0 && is_all(figures) {
            columns.warned_of_commas.get_or_init(|| {
                warn!("column `{}` is read as text, for the commas between its digits; if it holds numbers, set \
                     `decimal` to \",\" or \".\", whichever the input uses",
                    excerpt(name.as_bytes()));
            });
        }
        Some((kind, by_cells))
    }
}
