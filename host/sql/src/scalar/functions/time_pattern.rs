//! Writes and reads times by Java's patterns, such as `yyyy-MM-dd HH:mm`, as they are for the United States.

use itertools::Itertools;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use wasmill_operators::expr::time::{DAY, HOUR, MILLISECOND, MINUTE, SECOND, offset_at};
use wasmill_operators::expr::{DigitPattern, Outcome, Value};

use crate::scalar::values::time;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const DAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
/// The longest run of one letter.
const MOST_REPEATS: usize = 19;

/// Which of Java's two kinds of pattern a function of Flink takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// `DateTimeFormatter`: `S` is a fraction, and text must match whole.
    Strict,
    /// `SimpleDateFormat`: `S` counts milliseconds, a field that is too large carries over, and text may go on.
    Lenient,
}

enum Item {
    Literal(char),
    /// A letter, and how often it is repeated.
    Field(char, usize),
    /// What stands between `[` and `]`.
    Optional(Vec<Item>),
}

pub struct Pattern {
    items: Vec<Item>,
    style: Style,
}

/// The fields that have been read so far.
#[derive(Clone, Copy)]
struct Fields<'t> {
    rest: &'t str,
    year: i128,
    month: i128,
    day: i128,
    day_of_year: Option<i128>,
    time: i128,
    offset: Option<i128>,
}

impl Pattern {
    pub fn new(pattern: &str, style: Style) -> Result<Self, String> {
        let letters =
            if style == Style::Strict { "GyuYQqMLwWDdEeaHkKhmsSnAXxZzV" } else { "GyuYMLwWDdEaHkKhmsSXZz" };
        let mut items = Vec::new();
        let mut section = None;
        let mut is_quoted = false;
        let mut chars = pattern.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '\'' if chars.next_if_eq(&c).is_none() => is_quoted = !is_quoted,
                '[' if !is_quoted && style == Style::Strict && section.replace(items.len()).is_some() => {
                    return Err(format!("`[` inside `[`, as in '{pattern}', is not supported"));
                }
                '[' if !is_quoted && style == Style::Strict => {}
                ']' if !is_quoted && let Some(start) = section.take() => {
                    let inside = items.split_off(start);
                    items.push(Item::Optional(inside));
                }
                _ if is_quoted || !c.is_ascii_alphabetic() => items.push(Item::Literal(c)),
                _ => match 1 + chars.peeking_take_while(|next| *next == c).count() {
                    count @ ..=MOST_REPEATS if letters.contains(c) => items.push(Item::Field(c, count)),
                    _ => {
                        return Err(format!(
                            "`{c}` in the pattern '{pattern}' is not supported; put plain letters in quotes"
                        ));
                    }
                },
            }
        }
        if is_quoted || section.is_some() {
            return Err(format!("the pattern '{pattern}' leaves a quote or a bracket open"));
        }
        Ok(Self { items, style })
    }

    /// The same pattern, if it only picks digits from the usual form of a time.
    pub fn as_digits(&self) -> Option<DigitPattern> {
        self.items.iter().try_fold(DigitPattern::default(), |digits, item| {
            digits.with_digits(match *item {
                Item::Literal(c) => return digits.with_character(c),
                Item::Field('y', 4) => 0..4,
                Item::Field('y', 2) => 2..4,
                Item::Field('M', 2) => 5..7,
                Item::Field('d', 2) => 8..10,
                Item::Field('H', 2) => 11..13,
                Item::Field('m', 2) => 14..16,
                Item::Field('s', 2) => 17..19,
                Item::Field('S', count @ ..=3) => 20..20 + count as u8,
                _ => return None,
            })
        })
    }

    /// What the clocks of `zone` show at `instant`.
    pub fn format<'a>(&self, instant: i128, zone: &TimeZone) -> Outcome<'a> {
        let at = time::civil(time::to_clock(instant, zone))?;
        let mut out = String::with_capacity(self.items.len() * 3);
        let flat = self.items.iter().flat_map(|item| {
            if let Item::Optional(inside) = item { inside } else { std::slice::from_ref(item) }
        });
        for item in flat {
            match *item {
                Item::Field(letter @ ('X' | 'x' | 'Z' | 'z' | 'V'), count) => {
                    out += &zone_text(letter, count, instant, zone)
                }
                Item::Field(letter, count) => self.write(letter, count, at, &mut out),
                Item::Literal(c) => out.push(c),
                Item::Optional(_) => {}
            }
        }
        Ok(Value::of_text(out))
    }

    fn write(&self, letter: char, count: usize, at: DateTime, out: &mut String) {
        let name = |name: &'static str| match count {
            5 if self.style == Style::Strict => &name[..1],
            ..=3 => &name[..3],
            _ => name,
        };
        let (weekday, hour) = (i64::from(at.weekday().to_sunday_zero_offset()), i64::from(at.hour()));
        // A week runs from Sunday, and is in the year of its Saturday.
        let saturday = || at.date().saturating_add(jiff::Span::new().days(6 - weekday));
        let number: i64 = match (letter, count) {
            ('G', _) => return out.push_str("AD"),
            ('a', _) => return out.push_str(if hour < 12 { "AM" } else { "PM" }),
            ('M' | 'L', 3..) => return out.push_str(name(MONTHS[at.month() as usize - 1])),
            ('E', _) | ('e', 3..) => return out.push_str(name(DAYS[weekday as usize])),
            ('Q' | 'q', 3..) => return out.push_str(["Q1", "Q2", "Q3", "Q4"][(at.month() as usize - 1) / 3]),
            ('S', _) if self.style == Style::Strict => {
                return out.extend(format!("{:09}", at.subsec_nanosecond()).chars().take(count));
            }
            ('u', _) if self.style == Style::Lenient => at.weekday().to_monday_one_offset().into(),
            ('y' | 'u' | 'Y', _) => {
                i64::from(if letter == 'Y' { saturday().year() } else { at.year() })
                    % if count == 2 { 100 } else { 10_000 }
            }
            ('Q' | 'q', _) => (i64::from(at.month()) + 2) / 3,
            ('M' | 'L', _) => at.month().into(),
            ('w', _) => (i64::from(saturday().day_of_year()) + 6) / 7,
            ('W', _) => (i64::from(at.day()) + 12 - weekday) / 7,
            ('D', _) => at.day_of_year().into(),
            ('d', _) => at.day().into(),
            ('e', _) => weekday + 1,
            ('H', _) => hour,
            ('k', _) => (hour + 23) % 24 + 1,
            ('K', _) => hour % 12,
            ('h', _) => (hour + 11) % 12 + 1,
            ('m', _) => at.minute().into(),
            ('s', _) => at.second().into(),
            ('S', _) => at.millisecond().into(),
            ('A', _) => (time::of_civil(at).rem_euclid(DAY) / MILLISECOND) as i64,
            _ => at.subsec_nanosecond().into(),
        };
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(number);
        (digits.len()..count).for_each(|_| out.push('0'));
        digits.chars().for_each(|digit| out.push(digit));
    }

    /// The instant that `text` spells. Without an offset of its own, it is on the clocks of `zone`.
    pub fn instant(&self, text: &str, zone: &TimeZone) -> Option<i128> {
        let (clock, offset) = self.parse(text)?;
        offset.map_or_else(|| time::to_instant(clock, zone).ok(), |offset| Some(clock - offset))
    }

    /// The time on a clock that `text` spells, and its offset if it has one.
    pub fn parse(&self, text: &str) -> Option<(i128, Option<i128>)> {
        let start =
            Fields { rest: text, year: 1970, month: 1, day: 1, day_of_year: None, time: 0, offset: None };
        let read = self
            .read(&self.items, start)
            .filter(|read| read.rest.is_empty() || self.style == Style::Lenient)?;
        let months = read.year * 12 + read.month - 1;
        let first =
            Date::new(months.div_euclid(12).try_into().ok()?, months.rem_euclid(12) as i8 + 1, 1).ok()?;
        let day =
            if self.style == Style::Strict { read.day.min(first.days_in_month().into()) } else { read.day };
        let date = match read.day_of_year {
            Some(day) => time::of_civil(first.first_of_year()) + (day - 1) * DAY,
            None => time::of_civil(first) + (day - 1) * DAY,
        };
        Some((date + read.time, read.offset))
    }

    fn read<'t>(&self, items: &[Item], mut fields: Fields<'t>) -> Option<Fields<'t>> {
        for (index, item) in items.iter().enumerate() {
            match *item {
                Item::Literal(c) => fields.rest = fields.rest.strip_prefix(c)?,
                Item::Optional(ref inside) => fields = self.read(inside, fields).unwrap_or(fields),
                Item::Field('M' | 'L', 3..) => fields.month = fields.name(&MONTHS)? + 1,
                Item::Field('E', _) | Item::Field('e', 3..) => drop(fields.name(&DAYS)?),
                Item::Field('a', _) => {
                    fields.time +=
                        fields.name(&["AM", "PM"])? * 12 * HOUR * i128::from(fields.time < 12 * HOUR)
                }
                Item::Field('G', _) => drop(fields.name(&["AD"])?),
                Item::Field('X' | 'x' | 'Z' | 'z' | 'V', _) => fields.offset = Some(fields.take_offset()?),
                Item::Field(letter, count) => {
                    let abuts = matches!(items.get(index + 1), Some(Item::Field(next, _)) if !"aEGXxZzV".contains(*next));
                    self.read_number(letter, count, abuts, &mut fields)?;
                }
            }
        }
        Some(fields)
    }

    fn read_number(&self, letter: char, count: usize, abuts: bool, fields: &mut Fields<'_>) -> Option<()> {
        let is_strict = self.style == Style::Strict;
        let is_fixed = abuts || is_strict && (count > 1 || letter == 'S');
        let width =
            fields.rest.bytes().take(if is_fixed { count } else { 9 }).take_while(u8::is_ascii_digit).count();
        let (digits, rest) = fields.rest.split_at(width);
        let number: i128 = digits.parse().ok().filter(|_| width == count || !(is_fixed && is_strict))?;
        let within = |least, most| (!is_strict || (least..=most).contains(&number)).then_some(number);
        fields.rest = rest;
        match letter {
            'u' if !is_strict => {}
            'y' | 'u' | 'Y' if count == 2 && width == 2 => {
                fields.year = number + if is_strict || number < 50 { 2000 } else { 1900 }
            }
            'y' | 'u' | 'Y' => fields.year = number,
            'M' | 'L' => fields.month = within(1, 12)?,
            'd' => fields.day = within(1, 31)?,
            'D' => fields.day_of_year = Some(within(1, 366)?),
            'H' => fields.time += within(0, 24)? * HOUR,
            'k' => fields.time += within(1, 24)? % 24 * HOUR,
            'K' | 'h' => fields.time += if within(0, 12)? == 12 { 0 } else { number * HOUR },
            'm' => fields.time += within(0, 59)? * MINUTE,
            's' => fields.time += within(0, 59)? * SECOND,
            'S' if is_strict => fields.time += number * SECOND / 10_i128.pow(width as u32),
            'S' | 'A' => fields.time += number * MILLISECOND,
            'n' => fields.time += number,
            _ => {}
        }
        Some(())
    }
}

impl Fields<'_> {
    /// Takes one of `names`, or its first three letters, and gives its index.
    fn name(&mut self, names: &[&str]) -> Option<i128> {
        let spellings = names
            .iter()
            .zip(0..)
            .flat_map(|(name, index)| [(*name, index), (&name[..name.len().min(3)], index)]);
        let is_next = |(name, _): &(&str, i128)| {
            self.rest.get(..name.len()).is_some_and(|next| next.eq_ignore_ascii_case(name))
        };
        let (name, index) = spellings.into_iter().find(is_next)?;
        self.rest = &self.rest[name.len()..];
        Some(index)
    }

    /// Takes `Z`, `UTC`, `+02`, `+0200` or `GMT+02:00`.
    fn take_offset(&mut self) -> Option<i128> {
        let is_named = self.name(&["Z", "UTC", "GMT"]).is_some();
        let Some(sign) = self.name(&["+", "-"]) else { return is_named.then_some(0) };
        let mut two_digits = |mark| {
            let (digits, rest) = self.rest.strip_prefix(mark).unwrap_or(self.rest).split_at_checked(2)?;
            digits.parse::<u8>().ok().map(i128::from).inspect(|_| self.rest = rest)
        };
        Some((two_digits("")? * HOUR + two_digits(":").unwrap_or(0) * MINUTE) * (1 - 2 * sign))
    }
}

fn zone_text(letter: char, count: usize, instant: i128, zone: &TimeZone) -> String {
    let seconds = offset_at(instant, zone).seconds();
    let (sign, hours, minutes) =
        (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 3600, seconds.abs() / 60 % 60);
    match (letter, count) {
        ('V', _) if let Some(name) = zone.iana_name() => name.to_owned(),
        ('z', _) if let Ok(instant) = jiff::Timestamp::from_nanosecond(instant) => {
            zone.to_offset_info(instant).abbreviation().to_owned()
        }
        ('X', _) | ('Z', 5) if seconds == 0 => "Z".to_owned(),
        ('X' | 'x', 1) if minutes == 0 => format!("{sign}{hours:02}"),
        ('X' | 'x', 1 | 2 | 4) | ('Z', ..5) => format!("{sign}{hours:02}{minutes:02}"),
        _ => format!("{sign}{hours:02}:{minutes:02}"),
    }
}
