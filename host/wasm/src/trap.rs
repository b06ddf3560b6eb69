//! How a call fails, in words for the guest's author.

use std::fmt::Write;

use anyhow::anyhow;
use wasmill_core::message::excerpt;
use wasmill_core::operator::Reject;
use wasmtime::component::ResourceTableError;
use wasmtime::{FrameInfo, Trap, WasmBacktrace};

use crate::console;
use crate::settings::{Limits, shown_size};
use crate::wasi::MOST_RESOURCES;

const MOST_LINES: usize = 40;
const MOST_FRAMES: usize = 20;
/// How the functions of Rust's standard library start. They say little about the guest.
const LIBRARY_FRAMES: [&str; 5] = ["alloc::", "core::", "std::", "__rust", "rust_"];

/// Why a call had no effect.
pub enum Failure {
    /// The guest returned this error, and its instance is sound.
    Refused(String),
    /// The guest trapped, broke a limit or misused an import, and its instance is lost.
    Trapped(String),
    /// The guest ran out of time, and its instance is lost. Another try would take as long again.
    TimedOut(String),
    /// The guest is not to blame.
    Host(anyhow::Error),
}

impl Failure {
    pub fn into_error(self) -> anyhow::Error {
        match self {
            Self::Refused(cause) | Self::Trapped(cause) | Self::TimedOut(cause) => anyhow!(cause),
            Self::Host(error) => error,
        }
    }
}

/// Says what ended a call, with what the guest `printed` during it and where it was.
pub fn explain(mut error: wasmtime::Error, printed: &[u8], limits: &Limits) -> Failure {
    if let Some(Reject::Failed(failure)) = error.downcast_mut() {
        return Failure::Host(std::mem::replace(failure, anyhow::anyhow!("")));
    }
    let root = error.root_cause().to_string();
    let mut cause = match error.downcast_ref() {
        Some(Trap::Interrupt) => {
            format!("the guest ran for more than {} (`limits.call_time`)", limits.call_time)
        }
        Some(Trap::StackOverflow) => "the guest overflowed its stack".to_owned(),
        Some(Trap::UnreachableCodeReached) => "the guest panicked".to_owned(),
        _ if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) => {
            format!(
                "the guest was stopped: it holds more than {MOST_RESOURCES} files and other WASI resources"
            )
        }
        // wasmtime does not export the type of this error.
        _ if root.contains("fuel allocated for hostcalls") => {
            format!("the guest was stopped: {}", too_much_output(limits))
        }
        _ => format!("the guest was stopped: {}", plain_lines(root.as_bytes())),
    };
    let printed = plain_lines(printed);
    if !printed.is_empty() {
        let _ = write!(cause, ":\n  {printed}");
    }
    if let Some(stack) = error.downcast_ref() {
        write_stack(stack, &mut cause);
    }
    let is_interrupt = error.downcast_ref() == Some(&Trap::Interrupt);
    if is_interrupt { Failure::TimedOut(cause) } else { Failure::Trapped(cause) }
}

/// The cause of a call that went past `limits.call_bytes`.
pub fn too_much_output(limits: &Limits) -> String {
    let most = shown_size(limits.call_bytes);
    format!("it emitted and wrote more than {most} in one call (`limits.call_bytes`)")
}

/// The cause of a call that made a `value` past `limits.value_bytes`.
pub fn too_large(value: &[u8], limits: &Limits) -> String {
    let most = shown_size(limits.value_bytes);
    format!("it made a value of {} bytes, which is over {most} (`limits.value_bytes`)", value.len())
}

/// The last lines of a guest's text. All but the first are indented, so that none can pass for a
/// line of the host's.
pub fn plain_lines(text: &[u8]) -> String {
    let mut lines = std::collections::VecDeque::new();
    // The guest's environment is empty, so following Rust's advice would not help.
    for line in console::lines(text).filter(|line| !line.starts_with(b"note: run with `RUST_BACKTRACE")) {
        if lines.len() == MOST_LINES {
            lines.remove(1);
        }
        lines.push_back(line);
    }
    lines.into_iter().map(excerpt).collect::<Vec<_>>().join("\n  ")
}

fn write_stack(stack: &WasmBacktrace, cause: &mut String) {
    let name = |frame: &FrameInfo| match frame.func_name() {
        Some(name) => format!("{:#}", rustc_demangle::demangle(name)),
        None => format!("function {}", frame.func_index()),
    };
    let mut names: Vec<_> = stack.frames().iter().map(name).collect();
    names.retain(|name| {
        name != "abort" && !LIBRARY_FRAMES.iter().any(|start| name.trim_start_matches('<').starts_with(start))
    });
    names.dedup();
    for name in names.iter().take(MOST_FRAMES) {
        let _ = write!(cause, "\n    at {}", excerpt(name.as_bytes()));
    }
}
