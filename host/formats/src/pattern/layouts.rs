//! The common layouts of logs that a regular expression can describe.

use std::borrow::Cow;

use super::year::{Calendar, Date, month_number};
use crate::read::columns::{Fault, Type, TypeInference};

/// A layout that `pattern` can name.
#[derive(Debug)]
pub struct LogLayout {
    pub name: &'static str,
    /// A line is read by the first that matches.
    pub forms: &'static [&'static str],
    pub fields: &'static [LayoutField],
}

#[derive(Debug)]
pub struct LayoutField {
    pub name: &'static str,
    /// The group that it is made of. A form may lack it.
    pub group: &'static str,
    pub kind: Type,
    recipe: Recipe,
}

/// How a group's text becomes a cell. In all but `Verbatim`, `-` is null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Recipe {
    Verbatim,
    Plain,
    /// It was in quotes, and has `\"` and `\\`.
    Escaped,
    /// `10/Oct/2024:13:55:36 -0700`.
    WebTime,
    /// RFC 3339, or `Oct  1 13:55:36`.
    SyslogTime,
    Facility,
    Severity,
}

const fn field(name: &'static str, kind: Type, recipe: Recipe) -> LayoutField {
    LayoutField { name, group: name, kind, recipe }
}

const fn text(name: &'static str) -> LayoutField {
    field(name, Type::Text, Recipe::Plain)
}

pub static LAYOUTS: [LogLayout; 2] = [COMBINED, SYSLOG];

/// The access logs of Apache and nginx. A request that is not HTTP has no method, path or protocol.
const COMBINED: LogLayout = LogLayout {
    name: "combined",
    forms: &[concat!(
        r"^(?<client>\S+) (?<ident>\S+) (?<user>-|[^-\[][^\[]*) ",
        r"\[(?<time>\d\d/[A-Z][a-z][a-z]/\d{4}:\d\d:\d\d:\d\d [-+]\d{4})\] ",
        r#""(?<request>(?<method>[A-Z][-A-Z_]*) (?<path>(?:[^"\\]|\\.)+?)(?: (?<protocol>HTTP/[\d.]+))?"#,
        r#"|(?:[^"\\]|\\.)*)" (?<status>\d{3}|-) (?<bytes>\d+|-)"#,
        r#"(?: "(?<referer>(?:[^"\\]|\\.)*)" "(?<user_agent>(?:[^"\\]|\\.)*)"(?: +(?<extra>.*))?| *)$"#,
    )],
    fields: &[
        text("client"),
        text("ident"),
        text("user"),
        field("time", Type::Time, Recipe::WebTime),
        field("request", Type::Text, Recipe::Escaped),
        text("method"),
        field("path", Type::Text, Recipe::Escaped),
        text("protocol"),
        field("status", Type::Integer, Recipe::Plain),
        field("bytes", Type::Integer, Recipe::Plain),
        field("referer", Type::Text, Recipe::Escaped),
        field("user_agent", Type::Text, Recipe::Escaped),
        field("extra", Type::Text, Recipe::Verbatim),
    ],
};

/// RFC 5424, whose files may lack the priority, and then RFC 3164 with either kind of time.
const SYSLOG: LogLayout = LogLayout {
    name: "syslog",
    forms: &[
        concat!(
            r"^(?:<(?<priority>\d{1,3})>)?1 (?<time>\d{4}-\d\d-\d\dT\S+|-) (?<host>\S+) (?<app>\S+) ",
            r"(?:(?<pid>\d+)|(?<procid>\S+)) (?<msgid>\S+) ",
            r#"(?<data>-|(?:\[(?:[^"\]]|"(?:[^"\\]|\\.)*")*\])+)(?: \x{feff}?(?<message>.*))?$"#,
        ),
        concat!(
            r"^(?:<(?<priority>\d{1,3})>)?",
            r"(?<time>[A-Z][a-z][a-z] +\d\d? \d\d:\d\d:\d\d(?:\.\d+)?|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\S*) ",
            r"(?:(?<host>[^\s\[]*[^\s\[:]) +)?(?:(?<app>[^\s\[:]+)(?:\[(?<pid>\d+)\]:?|:) ?)?(?<message>.*)$",
        ),
    ],
    fields: &[
        field("time", Type::Time, Recipe::SyslogTime),
        text("host"),
        text("app"),
        field("pid", Type::Integer, Recipe::Plain),
        field("message", Type::Text, Recipe::Verbatim),
        LayoutField { group: "priority", ..field("facility", Type::Integer, Recipe::Facility) },
        LayoutField { group: "priority", ..field("severity", Type::Integer, Recipe::Severity) },
        text("procid"),
        text("msgid"),
        text("data"),
    ],
};

impl LayoutField {
    /// The cell for the text of its group.
    pub fn cell<'a>(
        &self,
        text: &'a str,
        calendar: &mut Calendar<'_>,
        inference: Option<&mut TypeInference>,
    ) -> Result<Option<Cow<'a, str>>, Fault> {
        let no_date = || Fault::Bad(format!("`{text}` is not a date"));
        let priority = || text.parse::<u16>().unwrap_or_default();
        Ok(Some(match self.recipe {
            Recipe::Verbatim => text.into(),
            _ if text == "-" => return Ok(None),
            Recipe::Escaped if text.contains('\\') => text
                .split("\\\\")
                .map(|part| part.replace("\\\"", "\""))
                .collect::<Vec<_>>()
                .join("\\")
                .into(),
            Recipe::WebTime => {
                let month = month_number(&text[3..6]).ok_or_else(no_date)?;
                let [day, year, clock, hours, minutes] =
                    [0..2, 7..11, 12..20, 21..24, 24..26].map(|at| &text[at]);
                format!("{year}-{month:02}-{day}T{clock}{hours}:{minutes}").into()
            }
            Recipe::SyslogTime if text.starts_with(|c: char| c.is_ascii_alphabetic()) => {
                let (date, clock) = Date::parse(text).ok_or_else(no_date)?;
                if let Some(inference) = inference {
                    inference.dates.add(date);
                    return Ok(None);
                }
                let year = calendar.year(date).ok_or(Fault::Unsettled)?;
                format!("{year}-{:02}-{:02}T{clock}", date.month, date.day).into()
            }
            Recipe::Facility => (priority() / 8).to_string().into(),
            Recipe::Severity => (priority() % 8).to_string().into(),
            Recipe::Plain | Recipe::Escaped | Recipe::SyslogTime => text.into(),
        }))
    }
}
