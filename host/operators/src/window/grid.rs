//! Tumbling, sliding and cumulating windows: which there are, and which of them hold a time.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;

use jiff::tz::TimeZone;
use wasmill_core::batch::Origin;
use wasmill_core::manifest::{
    Document, FromManifest, Item, Json, Keys, Positive, Setting, Table, Value, schema,
};
use wasmill_core::operator::WindowStart;
use wasmill_core::state::Schema;
use wasmill_core::time::{Millis, Timestamp, write_rfc3339};
use wasmill_core::timestamp::{nearest_zone, parse_zone};

use super::calendar::{self, Alignment, DAY, HOUR, MONTH};

/// The most windows that may hold one record.
pub(super) const MOST_OVERLAP: i64 = 1_000_000;
/// The setting that stores the zone of an [`Alignment`].
const ZONE_SETTING: &str = "window.timezone";

/// A window's start, and its end, which is not part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// The first millisecond.
    pub start: Timestamp,
    /// The millisecond after the last.
    pub end: Timestamp,
}

impl Bounds {
    /// Appends them as the members `window_start` and `window_end`, with no comma at either end.
    pub fn write(self, out: &mut Vec<u8>) {
        for (label, time) in [("\"window_start\":\"", self.start), (",\"window_end\":\"", self.end)] {
            out.extend_from_slice(label.as_bytes());
            write_rfc3339(time, out);
            out.push(b'"');
        }
    }

    /// The origin of the results of this window of `grid`, or of this session.
    #[inline]
    pub fn origin(self, grid: Option<&Grid>) -> Origin {
        let offset = |zone| (calendar::offset_at(zone, self.start) / 1000) as i32;
        WindowStart { time: self.start, offset: grid.map(|grid| grid.named_zone().map_or(0, offset)) }
            .origin()
    }
}

/// A size or a slide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Length {
    Millis(i64),
    Months(i64),
}

impl FromManifest for Length {
    fn schema() -> Json {
        schema::any_of([<Millis as Setting>::schema(), schema::matching("[0-9]+ *mo", &["1mo"])])
    }

    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        match &item.value {
            Value::Text(text) if text.ends_with("mo") => match text[..text.len() - 2].trim().parse() {
                Ok(months @ 1..=120_000) => Ok(Self::Months(months)),
                Ok(..=0) => Err("must be greater than zero".to_owned()),
                _ => Err(format!("{text:?} is not a number of months; write it like 1mo or 12mo")),
            },
            _ => Positive::from_manifest(item, folder).map(|Positive(Millis(millis))| Self::Millis(millis)),
        }
    }
}

/// A stretch of time in which every record belongs to the same windows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pane {
    /// The stretch.
    pub bounds: Bounds,
    /// The numbers of its windows. There are none in a gap between sliding windows.
    pub windows: RangeInclusive<i64>,
}

/// Windows that start at regular steps. They are numbered in order of time, from 0 in 1970.
///
/// It shows as an inline table in a normal form, which [`Grid::parse`] reads. Windows of an hour or less
/// show with their zone's usual offset in the place of the zone.
#[derive(Clone, Debug)]
pub struct Grid {
    /// In months or in milliseconds, as is `slide`.
    size: i64,
    slide: i64,
    /// So many windows in a row share the start of the first. Above 1 they cumulate, and `size` is their step.
    steps: i64,
    in_months: bool,
    offset: i64,
    /// The zone whose clocks the bounds are read on.
    zone: Option<TimeZone>,
    /// What windows of an hour or less have in its place, since an hour stays an hour when the clocks change.
    alignment: Option<Alignment>,
}

/// A `window` of type `tumbling`.
#[derive(Setting)]
pub struct Tumbling {
    /// A window's length: a duration, or months.
    #[setting(required)]
    size: Option<Length>,
    /// Shifts the windows, which are aligned to 1970.
    offset: Millis,
    /// The zone on whose clocks the bounds are read, such as `Europe/Berlin`.
    timezone: Option<String>,
}

/// A `window` of type `sliding`.
#[derive(Setting)]
pub struct Sliding {
    #[setting(flatten)]
    each: Tumbling,
    /// From the start of one window to the start of the next.
    #[setting(required)]
    slide: Option<Length>,
}

/// A `window` of type `cumulate`.
#[derive(Setting)]
pub struct Cumulate {
    #[setting(flatten)]
    longest: Tumbling,
    /// From the end of one window to the end of the next. It divides `size`.
    #[setting(required)]
    step: Option<Length>,
}

impl From<Tumbling> for Sliding {
    fn from(each: Tumbling) -> Self {
        Self { slide: each.size, each }
    }
}

impl Grid {
    /// The windows that the table `window` asks for.
    pub fn new(settings: impl Into<Sliding>, window: &Table<'_>) -> Option<Self> {
        let Sliding { each: Tumbling { size, offset: Millis(mut offset), timezone }, slide } =
            settings.into();
        let mut zone = timezone.and_then(|name| read_zone(window, &name));
        let (size, slide, in_months) = match (size?, slide?) {
            (Length::Millis(size), Length::Millis(slide)) => (size, slide, false),
            (Length::Months(size), Length::Months(slide)) => (size, slide, true),
            _ => {
                window.problem("slide", "`size` and `slide` must both be in months, or neither");
                return None;
            }
        };
        if size / slide > MOST_OVERLAP {
            window.problem("slide", "would put each record in over 1,000,000 windows; make it longer");
            return None;
        }
        let short = zone.take_if(|_| !in_months && size <= HOUR && HOUR % slide == 0);
        let alignment = short.map(|zone| Alignment::new(zone, slide));
        if !in_months {
            offset = (offset - alignment.as_ref().map_or(0, |it| it.usual_offset)).rem_euclid(slide);
        }
        Some(Self { size, slide, steps: 1, in_months, offset, zone, alignment })
    }

    /// The same for a table of type `cumulate`.
    pub(super) fn cumulating(Cumulate { longest, step }: Cumulate, window: &Table<'_>) -> Option<Self> {
        let longest = Self::new(longest, window)?;
        let problem = match (step?, longest.in_months) {
            (Length::Millis(_), true) | (Length::Months(_), false) => {
                "`size` and `step` must both be in months, or neither"
            }
            (Length::Millis(step) | Length::Months(step), _) => match longest.size / step {
                _ if longest.size % step != 0 => "`size` must be a whole number of steps",
                steps @ ..=MOST_OVERLAP => return Some(Self { size: step, slide: step, steps, ..longest }),
                _ => "would put each record in over 1,000,000 windows; make it longer",
            },
        };
        window.problem("step", problem);
        None
    }

    /// Records it as settings that may not change.
    pub fn fix(&self, schema: &mut Schema) {
        schema.fix("window", self);
        self.alignment
            .iter()
            .flat_map(|it| it.zone.iana_name())
            .for_each(|name| schema.fix(ZONE_SETTING, name));
    }

    /// The grid of an inline table of type `tumbling`, `sliding` or `cumulate`.
    pub(super) fn parse(table: &str) -> Option<Self> {
        let document = Document::parse(Path::new(""), &format!("window = {table}"), &[]).ok()?;
        let window = document.root().table("window")?;
        if window.has("step") {
            return Self::cumulating(Cumulate::from_table(&window), &window);
        }
        let sliding = if window.has("slide") {
            Sliding::from_table(&window)
        } else {
            Tumbling::from_table(&window).into()
        };
        Self::new(sliding, &window)
    }

    /// The grid that [`Grid::fix`] has recorded.
    pub(super) fn fixed_in(schema: &Schema) -> Option<Self> {
        let grid = Self::parse(schema.settings.get("window")?)?;
        let zone = schema.settings.get(ZONE_SETTING).and_then(|name| parse_zone(name));
        Some(Self { alignment: zone.map(|zone| Alignment::new(zone, grid.slide * grid.steps)), ..grid })
    }

    /// Windows over record numbers: one of the last `size` after every `slide`.
    pub(super) fn counting(size: i64, slide: i64) -> Self {
        Self { size, slide, steps: 1, in_months: false, offset: slide - size, zone: None, alignment: None }
    }

    /// The most windows that hold one record.
    pub fn overlap(&self) -> i64 {
        (self.size + self.slide - 1) / self.slide * self.steps
    }

    /// A few words for the printed graph, such as `tumbling 1h`.
    pub fn summary(&self) -> String {
        let zone = self
            .named_zone()
            .and_then(TimeZone::iana_name)
            .map_or_else(String::new, |name| format!(" in {name}"));
        match (self.length(self.size * self.steps), self.length(self.slide)) {
            (size, step) if self.steps > 1 => format!("cumulate {size} by {step}{zone}"),
            (size, slide) if size == slide => format!("tumbling {size}{zone}"),
            (size, slide) => format!("sliding {size} every {slide}{zone}"),
        }
    }

    fn length(&self, units: i64) -> String {
        if self.in_months { format!("{units}mo") } else { Millis(units).to_string() }
    }

    fn named_zone(&self) -> Option<&TimeZone> {
        self.zone.as_ref().or(self.alignment.as_ref().map(|alignment| &alignment.zone))
    }

    /// The zone whose clocks the windows follow.
    pub fn zone(&self) -> TimeZone {
        self.named_zone().cloned().unwrap_or(TimeZone::UTC)
    }

    /// The time that lies `units` after the start of window 0.
    #[inline]
    fn edge(&self, units: i64) -> Timestamp {
        let local = if self.in_months { calendar::month_start(units) } else { units } + self.offset;
        match (&self.zone, &self.alignment) {
            (Some(zone), _) => calendar::first_instant(zone, local),
            (_, Some(alignment)) => alignment.place(local),
            _ => local,
        }
    }

    /// The most milliseconds that a window lasts.
    pub fn longest(&self) -> i64 {
        const HOUR: i64 = 3_600_000;
        let unit = if self.in_months { 31 * 24 * HOUR } else { 1 };
        let clock_change = if self.zone.is_some() { 2 * HOUR } else { 0 };
        self.size.saturating_mul(self.steps).saturating_mul(unit).saturating_add(clock_change)
    }

    /// The start of window `number`.
    #[inline]
    pub fn start(&self, number: i64) -> Timestamp {
        self.edge(self.first_of_run(number) * self.slide)
    }

    /// The first of the windows that share their start with window `number`.
    #[inline]
    fn first_of_run(&self, number: i64) -> i64 {
        if self.steps == 1 { number } else { number - number.rem_euclid(self.steps) }
    }

    /// Whether window `number` is the same as the one before it, since the clocks have skipped its step.
    #[inline]
    pub(super) fn is_repeat(&self, number: i64) -> bool {
        self.first_of_run(number) != number && self.end(number) == self.end(number - 1)
    }

    /// The end of window `number`.
    #[inline]
    pub fn end(&self, number: i64) -> Timestamp {
        self.edge(number * self.slide + self.size)
    }

    /// The bounds of window `number`.
    #[inline]
    pub fn bounds(&self, number: i64) -> Bounds {
        Bounds { start: self.start(number), end: self.end(number) }
    }

    /// The bounds of window `number`, whose timer says that it ends at `end`. That is its own end, unless
    /// 0.1.0 opened it under the usual offset. It then closes with the bounds that its records were given.
    #[inline]
    pub fn bounds_until(&self, number: i64, end: Timestamp) -> Bounds {
        Some(self.bounds(number))
            .filter(|own| own.end == end)
            .unwrap_or(Bounds { start: end - self.size, end })
    }

    /// The last window whose point `units` after its start is not later than `time`.
    fn last_reaching(&self, time: Timestamp, units: i64) -> i64 {
        let is_steady = self.alignment.as_ref().is_none_or(|it| time.saturating_sub(HOUR) >= it.steady_from);
        if !self.in_months && self.zone.is_none() && is_steady {
            return (time - self.offset - units).div_euclid(self.slide);
        }
        // No zone's clocks and no month's start stray further from the mean.
        const MARGIN: i64 = 7 * DAY;
        let unit = if self.in_months { MONTH } else { 1 };
        let near = |time: i64| (time - self.offset - units * unit).div_euclid(self.slide * unit);
        let mut reached = near(time - MARGIN);
        let mut beyond = near(time + MARGIN) + 1;
        while beyond - reached > 1 {
            let middle = reached.midpoint(beyond);
            *if self.edge(middle * self.slide + units) <= time { &mut reached } else { &mut beyond } = middle;
        }
        reached
    }

    /// The first window that ends after `time`.
    pub fn first_ending_after(&self, time: Timestamp) -> i64 {
        self.last_reaching(time, self.size) + 1
    }

    /// The pane that holds `time`.
    pub fn pane(&self, time: Timestamp) -> Pane {
        let (first, last) = (self.first_ending_after(time), self.last_reaching(time, 0));
        let start = self.edge(last * self.slide).max(self.end(first - 1));
        Pane {
            bounds: Bounds { start, end: self.edge((last + 1) * self.slide).min(self.end(first)) },
            windows: first..=self.first_of_run(last) + self.steps - 1,
        }
    }
}

/// A pane, with what every row asks about its windows.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    /// The pane's start.
    pub pane: Timestamp,
    pane_end: Timestamp,
    /// The number of its first window, which in a gap is above that of its last.
    pub first: i64,
    pub last: i64,
    pub first_end: Timestamp,
    pub last_end: Timestamp,
}

/// Finds the places of times. Rows come from few panes at a time, so it remembers the last two.
pub(super) struct Locator {
    pub grid: Grid,
    recent: [Place; 2],
}

impl Locator {
    pub fn new(grid: &Grid) -> Self {
        Self { grid: grid.clone(), recent: Default::default() }
    }

    #[inline(always)]
    pub fn locate(&mut self, time: Timestamp) -> Place {
        if let Some(place) = self.recent.iter().find(|place| (place.pane..place.pane_end).contains(&time)) {
            return *place;
        }
        self.locate_afresh(time)
    }

    #[inline(never)]
    fn locate_afresh(&mut self, time: Timestamp) -> Place {
        let Pane { bounds, windows } = self.grid.pane(time);
        let (first, last) = windows.into_inner();
        let first_end = self.grid.end(first);
        let last_end = self.grid.end(last);
        let place = Place { pane: bounds.start, pane_end: bounds.end, first, last, first_end, last_end };
        self.recent = [place, self.recent[0]];
        place
    }

    /// The first window, from the place's first on, that a watermark has not ended.
    #[inline]
    pub fn first_open(&self, place: Place, watermark: Timestamp) -> i64 {
        if watermark < place.first_end - 1 {
            place.first
        } else {
            self.grid.first_ending_after(watermark + 1)
        }
    }
}

/// A fixed offset is refused, since a window has its own `offset`.
fn read_zone(window: &Table<'_>, name: &str) -> Option<TimeZone> {
    let zone = parse_zone(name).filter(|_| !name.starts_with(['+', '-']));
    if zone.is_none() {
        let nearest = nearest_zone(name);
        window.problem("timezone", format!("{name:?} is not a time zone such as \"Europe/Berlin\"{nearest}"));
    }
    zone.filter(|zone| zone.iana_name() != Some("UTC"))
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.length(self.size * self.steps);
        let slide = self.length(self.slide);
        if self.steps > 1 {
            write!(f, "{{ type = \"cumulate\", size = \"{size}\", step = \"{slide}\"")?;
        } else if size == slide {
            write!(f, "{{ type = \"tumbling\", size = \"{size}\"")?;
        } else {
            write!(f, "{{ type = \"sliding\", size = \"{size}\", slide = \"{slide}\"")?;
        }
        if self.offset != 0 {
            write!(f, ", offset = \"{}\"", Millis(self.offset))?;
        }
        self.zone
            .iter()
            .flat_map(TimeZone::iana_name)
            .try_for_each(|name| write!(f, ", timezone = \"{name}\""))?;
        f.write_str(" }")
    }
}
