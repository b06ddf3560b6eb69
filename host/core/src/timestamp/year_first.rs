//! Reads times that start with the year: RFC 3339, and the looser forms that logs and exports have.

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
