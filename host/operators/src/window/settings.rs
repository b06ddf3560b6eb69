//! A window operator's settings in the manifest, apart from what it computes.

use wasmill_core::batch::Row;
use wasmill_core::json::{Json, missing_field};
use wasmill_core::manifest::{NonNegative, Positive, Table, Value};
use wasmill_core::message::excerpt;
use wasmill_core::plan::Input;
use wasmill_core::state::Schema;
use wasmill_core::time::{Millis, TimeDomain};

use super::grid::{Grid, MOST_OVERLAP};
use super::timing::{Early, Timing};

const DOMAINS: [(&str, TimeDomain); 2] =
    [("event", TimeDomain::Event), ("processing", TimeDomain::Processing)];
const MOST_COUNTED: i64 = 1_000_000_000_000_000;

/// How records are put into windows.
#[derive(Clone, Debug)]
pub enum Kind {
    Grid(Grid),
    Session(Gap),
    Count { size: i64, slide: i64 },
}

/// How long a session stays open after a record. At least one of the two is given.
#[derive(Clone, Debug)]
pub struct Gap {
    fixed: Option<Millis>,
    /// The path and number of the field that holds it.
    field: Option<(String, usize)>,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub key: Vec<String>,
    pub kind: Kind,
    pub timing: Timing,
    pub early: Option<Early>,
    pub changelog: bool,
    pub optimize: bool,
}

impl Settings {
    /// Reads the operator's table. `optimize` and the key's fields have been read before.
    pub fn read(table: &Table<'_>, key: Vec<String>, optimize: bool, input: &mut Input) -> Option<Self> {
        let window = table.require("window").then(|| table.table("window")).flatten();
        let kind = window.as_ref().and_then(|window| Kind::read(window, input));
        let counts = matches!(kind, Some(Kind::Count { .. }));
        let domain = window.filter(|_| !counts).and_then(|window| window.choice("time", &DOMAINS));
        let domain = domain.unwrap_or(TimeDomain::Event);
        let lateness = table.optional("allowed_lateness").map_or(0, |NonNegative(Millis(millis))| millis);
        let early = table.table("early").and_then(|early| read_early(&early, domain));
        let changelog = table.optional("changelog").unwrap_or(false);
        if lateness > 0 && (counts || domain == TimeDomain::Processing) {
            table.problem("allowed_lateness", "only windows in event time have late records");
        }
        for (key, is_given) in [("early", early.is_some()), ("changelog", changelog)] {
            if counts && is_given {
                table.problem(key, "a count window has just one result; give it a `slide` for more");
            }
        }
        Some(Self { key, kind: kind?, timing: Timing { domain, lateness }, early, changelog, optimize })
    }

    /// Whether records go to panes, and not to each of their windows.
    pub fn uses_panes(&self) -> bool {
        match &self.kind {
            // Early results are paced for each window, so they visit every window of a record anyway.
            Kind::Grid(grid) => grid.overlap() > 1 && self.optimize && self.early.is_none(),
            Kind::Session(_) => false,
            Kind::Count { size, slide } => size > slide,
        }
    }

    /// The fields of a result that are not aggregates, each with what it is.
    pub fn own_fields(&self) -> Vec<(String, &'static str)> {
        let has_bounds = !matches!(self.kind, Kind::Count { .. });
        let own = [
            (has_bounds, "window_start", "the window's start"),
            (has_bounds, "window_end", "the window's end"),
            (self.early.is_some(), "early", "the mark of early results"),
            (self.changelog, "_retract", "the mark of retractions"),
        ];
        let own = own.into_iter().filter(|own| own.0).map(|(_, name, what)| (name.to_owned(), what));
        own.chain(self.key.iter().map(|name| (name.clone(), "a field of the key"))).collect()
    }

    /// A few words for the printed graph.
    pub fn summary(&self) -> String {
        let kind = match &self.kind {
            Kind::Grid(grid) => grid.summary(),
            Kind::Session(Gap { field: Some((path, _)), .. }) => format!("session, gap from {path}"),
            Kind::Session(Gap { fixed, .. }) => format!("session {}", fixed.unwrap_or_default()),
            Kind::Count { size, slide } if size == slide => format!("count {size}"),
            Kind::Count { size, slide } => format!("count {size} every {slide}"),
        };
        if self.timing.domain == TimeDomain::Event { kind } else { format!("{kind} of processing time") }
    }

    /// Records all that gives the state its meaning. A default is left out.
    pub fn fix(&self, schema: &mut Schema) {
        let window = match &self.kind {
            Kind::Grid(grid) => {
                grid.fix(schema);
                None
            }
            Kind::Session(Gap { fixed, field }) => {
                let fixed = fixed.map_or_else(String::new, |gap| format!(", gap = \"{gap}\""));
                let field =
                    field.as_ref().map_or_else(String::new, |(path, _)| format!(", gap_field = {path:?}"));
                Some(format!("{{ type = \"session\"{fixed}{field} }}"))
            }
            Kind::Count { size, slide } => {
                Some(format!("{{ type = \"count\", size = {size}, slide = {slide} }}"))
            }
        };
        let early = self.early.map(|early| match early {
            Early::Records(every) => format!("{{ every = {every} }}"),
            Early::Interval(every, domain) => {
                format!("{{ every = \"{}\", time = \"{}\" }}", Millis(every), DOMAINS[domain as usize].0)
            }
        });
        let Timing { domain, lateness } = self.timing;
        let settings = [
            ("window", window),
            ("window.time", (domain == TimeDomain::Processing).then(|| "processing".to_owned())),
            ("allowed_lateness", (lateness > 0).then(|| Millis(lateness).to_string())),
            ("early", early),
            ("changelog", self.changelog.then(|| "true".to_owned())),
            ("optimize", (!self.optimize).then(|| "false".to_owned())),
        ];
        for (key, value) in settings {
            value.iter().for_each(|value| schema.fix(key, value));
        }
    }
}

impl Kind {
    pub fn grid(&self) -> Option<&Grid> {
        if let Self::Grid(grid) = self { Some(grid) } else { None }
    }

    fn read(window: &Table<'_>, input: &mut Input) -> Option<Self> {
        let kinds = ["tumbling", "sliding", "session", "count"].map(|name| (name, name));
        match window.kind(&kinds)? {
            "session" => Gap::read(window, input).map(Self::Session),
            "count" => {
                let size = window.required::<Positive<i64>>("size");
                let slide = window.optional("slide");
                let (Positive(size), Positive(slide)) = (size?, slide.or(size)?);
                if size.max(slide) > MOST_COUNTED {
                    window.problem(if size >= slide { "size" } else { "slide" }, "must be at most 10^15");
                    return None;
                }
                if size / slide > MOST_OVERLAP {
                    window.problem("slide", "would put each record in over 1,000,000 windows; raise it");
                }
                Some(Self::Count { size, slide })
            }
            kind => Grid::read_as(window, kind == "sliding").map(Self::Grid),
        }
    }
}

impl Gap {
    fn read(window: &Table<'_>, input: &mut Input) -> Option<Self> {
        let field = window.optional::<String>("gap_field").map(|path| (path.clone(), input.field(&path)));
        let fixed = if window.has("gap_field") { window.optional("gap") } else { window.required("gap") };
        let fixed = fixed.map(|Positive(gap)| gap);
        (fixed.is_some() || field.is_some()).then_some(Self { fixed, field })
    }

    /// The gap after `row`, in milliseconds.
    #[inline]
    pub fn after(&self, row: Row<'_>) -> Result<i64, String> {
        let Some((path, index)) = &self.field else { return Ok(self.fixed.unwrap_or_default().0) };
        let Some(text) = row.field(*index).filter(|text| *text != b"null" || self.fixed.is_none()) else {
            let missing =
                || format!("no gap: {}; `window.gap` would stand in", missing_field(path, row.value));
            return self.fixed.map(|gap| gap.0).ok_or_else(missing);
        };
        let gap = match Json::parse(text) {
            Json::Int(millis) => Some(millis),
            Json::Float(millis) if millis.fract() == 0.0 => Some(millis as i64),
            Json::Text(duration) => duration.parse().ok().map(|Millis(millis)| millis),
            _ => None,
        };
        gap.filter(|&gap| gap > 0 && wasmill_core::time::is_usable(gap)).ok_or_else(|| {
            let found = excerpt(text);
            format!("a gap is milliseconds above zero or text such as \"30m\", but `{path}` is {found}")
        })
    }
}

fn read_early(early: &Table<'_>, windows_follow: TimeDomain) -> Option<Early> {
    if matches!(early.item("every").map(|item| &item.value), Some(Value::Int(_))) {
        return early.required("every").map(|Positive::<usize>(every)| Early::Records(every as u64));
    }
    let domain = early.choice("time", &DOMAINS).unwrap_or(windows_follow);
    if (domain, windows_follow) == (TimeDomain::Event, TimeDomain::Processing) {
        early.problem("time", "a window in processing time has no event time");
    }
    early.required("every").map(|Positive(Millis(every))| Early::Interval(every, domain))
}
