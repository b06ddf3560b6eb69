//! Writes `tracing`'s events to standard error: as text or as JSON, and above the progress line if there is one.
//!
//! Standard output carries data only. An event's field `json` is an object, whose members a line of JSON gets too.

use std::collections::VecDeque;
use std::fmt::{self, Debug};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Map, json};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, MakeWriter};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::Registry;

use crate::clock::{Clock, SystemClock};
use crate::time::{Timestamp, rfc3339};

const KEPT_WARNINGS: usize = 20;
const ERASE_LINE: &str = "\r\x1b[K";

/// Whether standard output goes to the terminal that the progress line is on.
static SHARES_TERMINAL: AtomicBool = AtomicBool::new(false);
/// Whether the progress line is on the screen. Whoever writes there holds this.
static SHOWS_PROGRESS: Mutex<bool> = Mutex::new(false);
static WARNINGS: Mutex<VecDeque<(Timestamp, String)>> = Mutex::new(VecDeque::new());

/// `tracing::warn!` for what the status page shows too, whichever subscriber the process has.
#[macro_export]
macro_rules! warn {
    ($($message:tt)+) => {{
        let message = format!($($message)+);
        tracing::warn!("{message}");
        $crate::log::remember(message);
    }};
}

/// The form of the log's lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// The message, after its level unless that is `info`.
    Text,
    /// One object.
    Json,
}

impl Format {
    /// Sends the process's events to standard error, unless it has a subscriber.
    pub fn install(self) {
        _ = tracing::subscriber::set_global_default(self.subscriber(|| Screen { _held: erase_progress() }));
    }

    /// Writes the events of wasmill's crates, and none of their libraries.
    pub fn subscriber(self, writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static) -> impl Subscriber {
        let lines = tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(writer);
        let ours = Targets::new().with_target("wasmill", Level::DEBUG);
        Registry::default().with(lines.event_format(self)).with(ours)
    }
}

impl FormatEvent<Registry, DefaultFields> for Format {
    fn format_event(
        &self,
        _: &FmtContext<'_, Registry, DefaultFields>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut message = String::new();
        let mut fields = Map::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => message = format!("{value:?}"),
            _ => fields = serde_json::from_str(&format!("{value:?}")).unwrap_or_default(),
        });
        let level = match *event.metadata().level() {
            Level::ERROR => "error",
            Level::WARN => "warning",
            Level::INFO => "info",
            _ => "debug",
        };
        match self {
            Self::Text if level == "info" => writeln!(out, "{message}"),
            Self::Text => writeln!(out, "{level}: {message}"),
            Self::Json => {
                let time = rfc3339(SystemClock::default().now());
                let mut line = json!({ "time": time, "level": level, "message": message.trim_start() });
                fields.into_iter().for_each(|(name, value)| line[name] = value);
                writeln!(out, "{line}")
            }
        }
    }
}

/// Standard error, while the progress line is off it.
struct Screen {
    _held: MutexGuard<'static, bool>,
}

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stderr().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn erase_progress() -> MutexGuard<'static, bool> {
    let mut is_shown = SHOWS_PROGRESS.lock();
    if std::mem::take(&mut *is_shown) {
        _ = io::stderr().write_all(ERASE_LINE.as_bytes());
    }
    is_shown
}

/// Draws the progress line in place of the last, cut off at the terminal's edge. An empty one erases it.
pub fn show_progress(line: &str, shares_terminal: bool) {
    SHARES_TERMINAL.store(shares_terminal, Relaxed);
    let mut is_shown = SHOWS_PROGRESS.lock();
    if std::mem::replace(&mut *is_shown, !line.is_empty()) || !line.is_empty() {
        _ = io::stderr().write_all(format!("{ERASE_LINE}\x1b[?7l{line}\x1b[?7h").as_bytes());
    }
}

/// Keeps the progress line out of the way of standard output, for as long as the result exists.
pub fn hide_progress() -> impl Sized {
    SHARES_TERMINAL.load(Relaxed).then(erase_progress)
}

/// Keeps a warning for [`recent_warnings`].
pub fn remember(warning: String) {
    let mut warnings = WARNINGS.lock();
    warnings.retain(|(_, earlier)| *earlier != warning);
    warnings.truncate(KEPT_WARNINGS - 1);
    warnings.push_front((SystemClock::default().now(), warning));
}

/// The process's latest warnings, each with the last time that it was given.
pub fn recent_warnings() -> Vec<(Timestamp, String)> {
    WARNINGS.lock().iter().cloned().collect()
}
