//! Mistakes in a manifest, collected so that all are shown at once.

use std::cell::RefCell;
use std::ops::Range;

use crate::error::ErrorClass;
use crate::message::excerpt;

/// Where a key or value was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// These bytes of the file.
    File(Range<usize>),
    /// This `--set` argument.
    Setting(String),
}

/// The most characters of a line that are shown before a mistake in it.
const LONGEST_LEAD: usize = 200;

/// The mistakes found so far.
#[derive(Debug)]
pub struct Problems {
    file: String,
    text: String,
    found: RefCell<Vec<(Location, String)>>,
    unreadable: RefCell<Vec<Location>>,
}

impl Problems {
    pub(super) fn new(file: String, text: String) -> Self {
        Self { file, text, found: RefCell::default(), unreadable: RefCell::default() }
    }

    /// No mistakes so far, in the same text.
    pub(super) fn emptied(&self) -> Self {
        Self::new(self.file.clone(), self.text.clone())
    }

    /// The text that locations are in.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Adds a mistake.
    pub fn add(&self, location: &Location, message: impl std::fmt::Display) {
        let problem = (location.clone(), message.to_string());
        let mut found = self.found.borrow_mut();
        if !found.contains(&problem) && !self.unreadable.borrow().contains(location) {
            found.push(problem);
        }
    }

    /// Adds a mistake that leaves a value unknown, so what its readers make of it is not shown.
    pub(super) fn add_unreadable(&self, location: &Location, message: impl std::fmt::Display) {
        let problem = (location.clone(), message.to_string());
        if !self.found.borrow().contains(&problem) {
            self.found.borrow_mut().push(problem);
        }
        self.unreadable.borrow_mut().push(location.clone());
    }

    /// An error that shows every mistake, if there is any.
    pub fn check(&self) -> anyhow::Result<()> {
        let mut found = self.found.take();
        found.sort_by_key(|(location, _)| match location {
            Location::File(span) => span.start,
            Location::Setting(_) => usize::MAX,
        });
        let shown: Vec<_> =
            found.iter().map(|(location, message)| format!("{message}\n{}", self.show(location))).collect();
        let message = match shown.as_slice() {
            [] => return Ok(()),
            [one] => one.clone(),
            many => format!("{}\n\n{} problems in {}", many.join("\n\nerror: "), many.len(), self.file),
        };
        Err(ErrorClass::Usage.mark(anyhow::Error::msg(message)))
    }

    /// What the first mistake is, without its place.
    pub fn first(&self) -> Option<String> {
        self.found.borrow().first().map(|(_, message)| message.clone())
    }

    /// The place and the line of `location`, for a message.
    pub fn show(&self, location: &Location) -> String {
        let span = match location {
            Location::File(span) => span,
            Location::Setting(setting) => {
                return format!("  --> --set {}", excerpt(without_secrets(setting).as_bytes()));
            }
        };
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(span.start));
        let lead = before.rsplit('\n').next().unwrap_or_default();
        let rest = after.lines().next().unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let column = lead.chars().count();
        let width = rest[..rest.floor_char_boundary(span.len())].chars().count().max(1);
        let whole = without_secrets(&[lead, rest].concat().replace('\t', " "));
        let (shown, indent) = match column.checked_sub(LONGEST_LEAD) {
            Some(skipped @ 1..) => {
                (String::from_iter("…".chars().chain(whole.chars().skip(skipped + 1))), LONGEST_LEAD)
            }
            _ => (whole, column),
        };
        let source = excerpt(shown.as_bytes());
        let width = width.min(source.chars().count().saturating_sub(indent)).max(1);
        let margin = " ".repeat(line.to_string().len());
        format!(
            "{margin} --> {}:{line}:{}\n {line} | {source}\n {margin} | {}{}",
            self.file,
            column + 1,
            " ".repeat(indent),
            "^".repeat(width)
        )
    }
}

/// A line of settings with stars for the user and password in a URL, and for the value of a key whose
/// name suggests a secret. Columns stay where they are.
fn without_secrets(line: &str) -> String {
    let mut hidden = Vec::new();
    for (at, _) in line.match_indices('=') {
        let before = line[..at].trim_end_matches([' ', '"', '\'']);
        let key = before.rsplit([' ', '.', ',', '{']).next().unwrap_or_default().to_lowercase();
        if ["secret", "password", "passphrase", "pem"].iter().any(|word| key.contains(word))
            || key.ends_with("token")
        {
            hidden.push(at + 1..line.len());
        }
    }
    let lower = line.to_ascii_lowercase();
    for start in ["headers", ".header.", "authorization", "api-key", "jaas", "keystore.key"]
        .iter()
        .filter_map(|word| lower.find(word))
    {
        hidden.extend(line[start..].find('=').map(|at| start + at + 1..line.len()));
    }
    for (at, _) in line.match_indices("://") {
        let url = line[at + 3..].split(['"', '\'', ' ']).next().unwrap_or_default();
        // A password may hold the quotes and spaces that otherwise end a URL.
        let user = line[at + 3..].rfind('@').filter(|&end| line[at + 3..][..end].contains(':'));
        hidden.extend(user.map(|end| at + 3..at + 3 + end));
        // The path of a webhook is often all that guards it.
        let path =
            url.find(['/', '?']).filter(|_| line[..at].ends_with("http") || line[..at].ends_with("https"));
        hidden.extend(path.map(|start| at + 4 + start..at + 3 + url.len()));
    }
    let shown = |(at, c)| if c != ' ' && hidden.iter().any(|range| range.contains(&at)) { '*' } else { c };
    line.char_indices().map(shown).collect()
}
