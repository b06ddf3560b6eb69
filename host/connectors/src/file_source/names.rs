//! What a file's name says of rotation and of the order of reading.

use std::cmp::{Ordering, Reverse};

/// A name with this many digits in a row of digits and punctuation has a date there.
const DATE_DIGITS: usize = 8;

/// A file's name before it was compressed.
pub fn unpacked(name: &str) -> &str {
    name.strip_suffix(".gz").or_else(|| name.strip_suffix(".zst")).unwrap_or(name)
}

/// A name that rotation may have made of another.
pub struct Rotated<'a> {
    /// `app.log` for `app.log.2.gz`, `app.log-20240101` and `app-2024-01-01-1.log`.
    pub live: String,
    /// What was added, such as `.2`.
    mark: &'a str,
    /// Whether that was added at the end, where little but rotation puts it.
    is_suffix: bool,
}

impl<'a> Rotated<'a> {
    pub fn of(name: &'a str) -> Option<Self> {
        let plain = unpacked(name);
        let suffix = split_mark(plain).or_else(|| Some((plain.strip_suffix(".old")?, ".old")));
        let infix = || {
            let (stem, ending) = plain.split_at(plain.rfind('.')?);
            let (base, mark) = split_mark(stem).filter(|_| !ending.contains('/'))?;
            let is_dated = mark.bytes().filter(u8::is_ascii_digit).count() >= DATE_DIGITS;
            (is_dated || generation(mark).is_some()).then(|| Self {
                live: format!("{base}{ending}"),
                mark,
                is_suffix: false,
            })
        };
        let at_end = |(live, mark): (&str, &'a str)| Self { live: live.to_owned(), mark, is_suffix: true };
        suffix.map(at_end).or_else(infix).or_else(|| (plain != name).then(|| at_end((plain, ""))))
    }
}

/// Whether rotation could make `name` of the file `earlier`, which may itself be a rotated one.
pub fn may_rotate(earlier: &str, name: &str) -> bool {
    Rotated::of(name).is_some_and(|new| {
        new.live == earlier || Rotated::of(earlier).is_some_and(|old| old.live == new.live && old.is_suffix)
    })
}

/// Cuts a separator and the digits after it off the end of a name.
fn split_mark(name: &str) -> Option<(&str, &str)> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c));
    let (base, mark) = name.split_at(stem.len() + name[stem.len()..].find(['.', '-', '_'])?);
    (!base.is_empty() && !base.ends_with('/')).then_some((base, mark))
}

/// The 2 of `.2`, which counts back in time. A padded number or a date counts forward.
fn generation(mark: &str) -> Option<u16> {
    let digits = mark.strip_prefix('.').filter(|digits| digits.len() <= 3)?;
    digits.parse().ok().filter(|_| digits == "0" || !digits.starts_with('0'))
}

/// Text in which numbers sort by their value.
#[derive(PartialEq, Eq)]
struct Natural(String);

impl Ord for Natural {
    fn cmp(&self, other: &Self) -> Ordering {
        alphanumeric_sort::compare_str(&self.0, &other.0)
    }
}

impl PartialOrd for Natural {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Age {
    Numbered(Reverse<u16>),
    Dated(Natural),
    Live,
}

/// A name's place in natural order, where a log comes after its rotated copies, oldest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct NameOrder(Natural, Age);

impl NameOrder {
    /// `exists` says whether a name is that of one of the files.
    pub fn of(name: &str, exists: impl Fn(&str) -> bool) -> Self {
        match Rotated::of(name).filter(|rotated| rotated.is_suffix || exists(&rotated.live)) {
            Some(Rotated { live, mark, .. }) => {
                let age = generation(mark).map(|number| Age::Numbered(Reverse(number)));
                Self(Natural(live), age.unwrap_or_else(|| Age::Dated(Natural(mark.to_owned()))))
            }
            None => Self(Natural(name.to_owned()), Age::Live),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotated_names_lead_back_to_the_live_one() {
        let live = |name| Rotated::of(name).map(|rotated| rotated.live);
        for name in [
            "a1.log.1",
            "a1.log.12.gz",
            "a1.log-20240101.zst",
            "a1.log.2024-01-01_10",
            "a1.log.old",
            "a1.log.gz",
            "a1-2024-03-01-1.log.gz",
            "a1.20240301.log",
            "a1.3.log",
        ] {
            assert_eq!(live(name).as_deref(), Some("a1.log"), "{name}");
        }
        assert_eq!(live("web2.1").as_deref(), Some("web2"));
        for name in ["a1.log", "2024-01-01.csv", "in/.1", "web2", "web-2.log", "v.1/log"] {
            assert_eq!(live(name), None, "{name}");
        }
    }

    #[test]
    fn numbers_sort_by_value_and_a_rotated_log_oldest_first() {
        for names in [
            &["part-9.csv", "part-10.csv.gz", "part-11.csv"][..],
            &["part-9", "part-10"],
            &["day=9/a.csv", "day=10/a.csv"],
            &["app.log.10.gz", "app.log.2.gz", "app.log.1", "app.log", "b.log"],
            &["app.log-20240229.gz", "app.log-20240301", "app.log"],
            &["app-2024-03-01-9.log.gz", "app-2024-03-01-10.log.gz", "app.log"],
            &["app.2.log", "app.1.log", "app.log"],
            &["data.1.csv", "data.2.csv", "data.10.csv"],
            &["data.csv.001", "data.csv.002"],
        ] {
            let mut sorted: Vec<_> = names.iter().rev().copied().collect();
            sorted.sort_by_key(|name| NameOrder::of(name, |live| names.contains(&live)));
            assert_eq!(sorted, names);
        }
    }
}
