//! How lines reach standard error: as text or as JSON, and above the progress line if there is one.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Map, Value};

use crate::clock::{Clock, SystemClock};
use crate::time::{Timestamp, rfc3339};

const KEPT_WARNINGS: usize = 20;
const ERASE_LINE: &str = "\r\x1b[K";

static IS_JSON: AtomicBool = AtomicBool::new(false);
/// Whether standard output goes to the terminal that the progress line is on.
static SHARES_TERMINAL: AtomicBool = AtomicBool::new(false);
/// Whether the progress line is on the screen. Whoever writes there holds this.
static SHOWS_PROGRESS: Mutex<bool> = Mutex::new(false);
static WARNINGS: Mutex<VecDeque<(Timestamp, String)>> = Mutex::new(VecDeque::new());

/// From now on each message is one JSON object on one line.
pub fn use_json() {
    IS_JSON.store(true, Relaxed);
}

fn put(text: &str) {
    // One write keeps the lines of several threads apart. A closed stderr must not end the job.
    let _ = std::io::stderr().write_all(text.as_bytes());
}

fn erase_progress() -> MutexGuard<'static, bool> {
    let mut is_shown = SHOWS_PROGRESS.lock();
    if std::mem::take(&mut *is_shown) {
        put(ERASE_LINE);
    }
    is_shown
}

/// Writes a message, whose start gives its level. In JSON the object `fields` is added to it.
pub fn with_fields(message: &str, fields: Value) {
    #[cfg(test)]
    if let Some(stand_in) = super::STAND_IN.get() {
        return stand_in(message.to_string());
    }
    let line = if IS_JSON.load(Relaxed) { as_json(message, fields) } else { message.to_owned() };
    let _screen = erase_progress();
    put(&(line + "\n"));
}

fn as_json(message: &str, fields: Value) -> String {
    let labelled =
        message.split_once(": ").filter(|(level, _)| ["debug", "warning", "error"].contains(level));
    let (level, message) = labelled.unwrap_or(("info", message.trim_start()));
    let time = rfc3339(SystemClock::default().now());
    let mut line: Map<_, _> = [("time", &*time), ("level", level), ("message", message)]
        .into_iter()
        .map(|(name, text)| (name.to_owned(), text.into()))
        .collect();
    if let Value::Object(fields) = fields {
        line.extend(fields);
    }
    Value::Object(line).to_string()
}

/// Draws the progress line in place of the last, cut off at the terminal's edge. An empty one erases it.
pub fn show_progress(line: &str, shares_terminal: bool) {
    SHARES_TERMINAL.store(shares_terminal, Relaxed);
    let mut is_shown = SHOWS_PROGRESS.lock();
    if std::mem::replace(&mut *is_shown, !line.is_empty()) || !line.is_empty() {
        put(&format!("{ERASE_LINE}\x1b[?7l{line}\x1b[?7h"));
    }
}

/// Keeps the progress line out of the way of standard output, for as long as the result exists.
pub fn hide_progress() -> impl Sized {
    SHARES_TERMINAL.load(Relaxed).then(erase_progress)
}

pub(super) fn remember(warning: String) {
    let mut warnings = WARNINGS.lock();
    warnings.retain(|(_, earlier)| *earlier != warning);
    warnings.truncate(KEPT_WARNINGS - 1);
    warnings.push_front((SystemClock::default().now(), warning));
}

/// The process's latest warnings, each with the last time that it was given.
pub fn recent_warnings() -> Vec<(Timestamp, String)> {
    WARNINGS.lock().iter().cloned().collect()
}
