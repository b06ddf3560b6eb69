//! A window operator's settings in the manifest, apart from what it computes.

use wasmill_core::batch::Row;
use wasmill_core::json::{Json, missing_field};
use wasmill_core::manifest::{Every, Keys, NonNegative, Positive, Setting, Table, Value};
use wasmill_core::message::excerpt;
use wasmill_core::plan::Input;
use wasmill_core::state::Schema;
use wasmill_core::time::{Millis, TimeDomain};

use super::grid::{Cumulate, Grid, MOST_OVERLAP, Sliding, Tumbling};
use super::timing::{Early, Timing};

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
    pub fixed: Option<Millis>,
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

/// The keys that say which windows there are, and when they fire.
#[derive(Setting)]
pub struct Windowing {
    /// A field path, or a list of them. Each key has its own windows.
    pub key: Vec<String>,
    /// `false` turns the optimisations off, for comparison.
    #[setting(default = true)]
    pub optimize: bool,
    /// Which records belong together.
    #[setting(required)]
    window: Option<WindowType>,
    /// How long a window that has fired still takes records.
    #[setting(via = NonNegative<Millis>)]
    allowed_lateness: Millis,
    /// Gives results before a window closes.
    early: Option<EarlyResults>,
    /// A result that replaces another first retracts it. Default: only for the nodes that aggregate the results.
    changelog: bool,
}

#[derive(Setting)]
enum WindowType {
    /// Windows that follow one another.
    Tumbling(Clocked<Tumbling>),
    /// Windows that may overlap.
    Sliding(Clocked<Sliding>),
    /// Windows that share their start, and end one step after another.
    Cumulate(Clocked<Cumulate>),
    /// Windows that end after a gap with no record.
    Session(Clocked<Session>),
    /// Windows of so many records.
    Count(Count),
}

#[derive(Setting)]
struct Clocked<W: Keys> {
    #[setting(flatten)]
    windows: W,
    /// The clock that windows follow.
    #[setting(default = "event")]
    time: TimeDomain,
}

#[derive(Setting)]
struct Session {
    /// The field that holds a record's own gap.
    gap_field: Option<String>,
    /// How long a session stays open after a record.
    #[setting(via = Positive<Millis>)]
    gap: Option<Millis>,
}

#[derive(Setting)]
struct Count {
    /// The records in a window.
    #[setting(required, via = Positive<i64>)]
    size: Option<i64>,
    /// The records from one result to the next. Default: `size`.
    #[setting(via = Positive<i64>)]
    slide: Option<i64>,
}

#[derive(Setting)]
struct EarlyResults {
    /// A number of records, or an interval.
    #[setting(required)]
    every: Option<Every>,
    /// The clock of an interval. Default: the window's.
    #[setting(when = !table.item("every").is_some_and(|every| matches!(every.value, Value::Int(_))))]
    time: Option<TimeDomain>,
}

impl Settings {
    /// Checks the keys of the operator's `table` against each other.
    pub fn new(windowing: Windowing, table: &Table<'_>, input: &mut Input) -> Option<Self> {
        let Windowing { key, optimize, window, allowed_lateness: Millis(lateness), early, changelog } =
            windowing;
        let own = &table.at("window");
        let (kind, domain) = match window {
            Some(WindowType::Tumbling(it)) => (Grid::new(it.windows, own).map(Kind::Grid), it.time),
            Some(WindowType::Sliding(it)) => (Grid::new(it.windows, own).map(Kind::Grid), it.time),
            Some(WindowType::Cumulate(it)) => (Grid::cumulating(it.windows, own).map(Kind::Grid), it.time),
            Some(WindowType::Session(it)) => (it.windows.check(own, input).map(Kind::Session), it.time),
            Some(WindowType::Count(count)) => (count.check(own), TimeDomain::Event),
            None => (None, TimeDomain::Event),
        };
        let counts = matches!(kind, Some(Kind::Count { .. }));
        let early = early.and_then(|early| early.check(&table.at("early"), domain));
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

    /// Whether a window may give more than one result.
    pub fn fires_again(&self) -> bool {
        self.timing.lateness > 0 || self.early.is_some()
    }

    /// Whether a retraction finds the windows that its record is in.
    pub fn can_retract(&self) -> bool {
        self.timing.domain == TimeDomain::Event && !matches!(self.kind, Kind::Count { .. })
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
                format!(
                    "{{ every = \"{}\", time = \"{}\" }}",
                    Millis(every),
                    ["event", "processing"][domain as usize]
                )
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
}

impl Count {
    fn check(self, window: &Table<'_>) -> Option<Kind> {
        let size = self.size?;
        let slide = self.slide.unwrap_or(size);
        if size.max(slide) > MOST_COUNTED {
            window.problem(if size >= slide { "size" } else { "slide" }, "must be at most 10^15");
            return None;
        }
        if size / slide > MOST_OVERLAP {
            window.problem("slide", "would put each record in over 1,000,000 windows; raise it");
        }
        Some(Kind::Count { size, slide })
    }
}

impl Session {
    fn check(self, window: &Table<'_>, input: &mut Input) -> Option<Gap> {
        if !window.has("gap_field") {
            window.require("gap");
        }
        let field = self.gap_field.map(|path| (path.clone(), input.field(&path)));
        (self.gap.is_some() || field.is_some()).then_some(Gap { fixed: self.gap, field })
    }
}

impl Gap {
    /// The longest gap in milliseconds, unless records have their own.
    pub fn longest(&self) -> Option<i64> {
        self.fixed.filter(|_| self.field.is_none()).map(|gap| gap.0)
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

impl EarlyResults {
    fn check(self, early: &Table<'_>, windows_follow: TimeDomain) -> Option<Early> {
        let domain = self.time.unwrap_or(windows_follow);
        if (domain, windows_follow) == (TimeDomain::Event, TimeDomain::Processing) {
            early.problem("time", "a window in processing time has no event time");
        }
        Some(match self.every? {
            Every::Records(count) => Early::Records(count),
            Every::Interval(Millis(interval)) => Early::Interval(interval, domain),
        })
    }
}
