//! Reads times that start with the year: RFC 3339, and the looser forms that logs and exports have.

use std::cell::Cell;

use jiff::civil::{Date, DateTime, Time};

/// The text that is still to be read.
pub struct Scan<'a>(pub &'a [u8]);

impl Scan<'_> {
    #[inline]
    fn skip(&mut self, any_of: &[u8]) -> bool {
        let rest = self.0.split_first().filter(|(first, _)| any_of.iter().any(|byte| byte == *first));
        rest.map(|(_, rest)| self.0 = rest).is_some()
    }

    /// Reads at least `fewest` digits and at most `most`.
    #[inline]
    fn number(&mut self, fewest: usize, most: usize) -> Option<i32> {
        let count = self.0.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let digits;
        (digits, self.0) = self.0.split_at(count);
        (count >= fewest)
            .then(|| digits.iter().fold(0, |number, digit| number * 10 + i32::from(digit - b'0')))
    }

    #[inline]
    fn after(&mut self, any_of: &[u8], fewest: usize) -> Option<i8> {
        self.skip(any_of).then(|| self.number(fewest, 2))?.map(|number| number as i8)
    }

    /// The wall-clock time, and the offset in seconds if there is one.
    #[inline]
    pub fn date_time(mut self) -> Option<(DateTime, Option<i32>)> {
        let date =
            Date::new(self.number(4, 4)? as i16, self.after(b"-/.", 1)?, self.after(b"-/.", 1)?).ok()?;
        if self.0.is_empty() {
            return Some((date.to_datetime(Time::MIN), None));
        }
        let hour = self.after(b"Tt _", 1)?;
        let minute = self.after(b":", 2)?;
        let has_seconds = self.0.starts_with(b":");
        let second = if has_seconds { self.after(b":", 2)? } else { 0 };
        let mut millis = 0;
        if has_seconds && self.skip(b".,") {
            let length = self.0.len();
            millis = self.number(1, 3)? * [1, 100, 10, 1][length - self.0.len()];
            while self.skip(b"0123456789") {}
        }
        // A leap second counts as the one before it.
        let time =
            Time::new(hour, minute, if second == 60 { 59 } else { second }, millis * 1_000_000).ok()?;
        self.skip(b" ");
        let offset = match self.0 {
            [] => None,
            b"Z" | b"z" | b"UTC" | b"GMT" => Some(0),
            _ => Some(self.offset()?),
        };
        Some((date.to_datetime(time), offset))
    }

    /// Reads `+01:00`, `-0530` or `+02`, to the end of the text or to a zone's name such as ` CET`.
    pub fn offset(mut self) -> Option<i32> {
        let sign = if self.0.starts_with(b"-") { -1 } else { 1 };
        let hours = i32::from(self.after(b"+-", 2)?);
        let has_minutes = self.skip(b":") || self.0.first().is_some_and(u8::is_ascii_digit);
        let minutes = if has_minutes { self.number(2, 2)? } else { 0 };
        let ends = self.0.is_empty()
            || (self.skip(b" ") && self.0.len() > 2 && self.0.iter().all(u8::is_ascii_uppercase));
        (ends && hours < 24 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
    }
}

/// The time in a JSON string that has one of the forms `2024-03-01T09:00:00Z` and `2024-03-01T09:00:00.250Z`.
#[inline]
pub fn utc_millis(quoted: &[u8]) -> Option<i64> {
    let [b'"', text @ .., b'"'] = quoted else { return None };
    unquoted_utc_millis(text, &mut LastMinute::default())
}

/// The time, on a clock in UTC, of text like `2024-03-01 09:00:00.25`, which may have a `T` and a `Z`.
#[inline]
pub fn clock_millis(text: &[u8]) -> Option<i64> {
    thread_local!(static LAST: Cell<LastMinute> = const { Cell::new(LastMinute::EPOCH) });
    let mut last = LAST.get();
    usual_millis(text, &mut last).inspect(|_| LAST.set(last))
}

/// The text of the last time that was read, up to its seconds. Then the first second of its day, and of its minute.
#[derive(Clone, Copy)]
pub(crate) struct LastMinute([u8; 16], i64, i64);

impl LastMinute {
    const EPOCH: Self = Self(*b"1970-01-01T00:00", 0, 0);

    /// That of `text`, if it is of the usual form.
    #[inline]
    fn followed_by(self, text: &[u8; 16]) -> Option<Self> {
        let pair = |at: usize| i32::from(text[at] & 15) * 10 + i32::from(text[at + 1] & 15);
        // The high bits of the bytes of a word that differ from the form's, in which 0 stands for any digit.
        let misfits = |at: usize, form: &[u8; 8]| {
            let room = u64::from_le_bytes(form.map(|byte| if byte == b'0' { 0x76 } else { 0x7f }));
            let off =
                u64::from_le_bytes(std::array::from_fn(|byte| text[at + byte])) ^ u64::from_le_bytes(*form);
            (off.wrapping_add(room) | off) & u64::from_le_bytes([0x80; 8])
        };
        let clock = if text[10] == b'T' { misfits(8, b"00T00:00") } else { misfits(8, b"00 00:00") };
        if clock != 0 || pair(11) > 23 || pair(14) > 59 {
            return None;
        }
        let mut day = self.1;
        if text[..10] != self.0[..10] {
            if misfits(0, b"0000-00-") != 0 || pair(0) < 10 {
                return None;
            }
            let date = Date::new((pair(0) * 100 + pair(2)) as i16, pair(5) as i8, pair(8) as i8).ok()?;
            day = date.duration_since(Date::constant(1970, 1, 1)).as_secs();
        }
        Some(Self(*text, day, day + i64::from(pair(11) * 3600 + pair(14) * 60)))
    }
}

impl Default for LastMinute {
    fn default() -> Self {
        Self::EPOCH
    }
}

/// The same without the quotes.
#[inline(always)]
pub(super) fn unquoted_utc_millis(text: &[u8], last: &mut LastMinute) -> Option<i64> {
    usual_millis(text, last).filter(|_| text[10] == b'T' && text.ends_with(b"Z"))
}

/// [`clock_millis`] for one of many. It takes the years 1000 to 9999, and up to three places.
#[inline(always)]
pub(crate) fn usual_millis(text: &[u8], last: &mut LastMinute) -> Option<i64> {
    let (minute, [b':', tens @ b'0'..=b'5', ones, rest @ ..]) = text.split_first_chunk::<16>()? else {
        return None;
    };
    let digits = match *rest.strip_suffix(b"Z").unwrap_or(rest) {
        [b'.', a, b, c] => [*ones, a, b, c],
        [] => [*ones, b'0', b'0', b'0'],
        [b'.', a, b] => [*ones, a, b, b'0'],
        [b'.', a] => [*ones, a, b'0', b'0'],
        _ => return None,
    };
    let word = u32::from_le_bytes(digits) ^ u32::from_le_bytes(*b"0000");
    if (word.wrapping_add(0x7676_7676) | word) & 0x8080_8080 != 0 {
        return None;
    }
    if *minute != last.0 {
        *last = last.followed_by(minute)?;
    }
    let pairs = (word * 10 + (word >> 8)) & 0x00ff_00ff;
    Some(last.2 * 1000 + i64::from(u32::from(tens & 15) * 10_000 + (pairs & 0xff) * 100 + (pairs >> 16)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timestamp::TimeFormat;

    #[test]
    fn the_usual_form_gives_what_any_form_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut read = 0;
        let mut last = LastMinute::default();
        for round in 0..20_000 {
            let mut text =
                [&b"\"2024-02-29T23:50:59Z\""[..], b"\"1969-12-31T09:00:00.250Z\""][round % 2].to_vec();
            for _ in 0..2 {
                let at = rng.usize(1..text.len() - 1);
                text[at] = *rng.choice(b"0123456789:Z").unwrap();
            }
            assert_eq!(unquoted_utc_millis(&text[1..text.len() - 1], &mut last), utc_millis(&text));
            if let Some(time) = utc_millis(&text) {
                assert_eq!(TimeFormat::default().parse(&text), Ok(time), "{}", text.escape_ascii());
                read += 1;
            }
        }
        assert!(read > 1000);
    }
}
