//! Writes a command's standard output, whose reader may close it at any time.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::Result;
use wasmill_core::error::ErrorClass;

pub fn log_error(error: &anyhow::Error) {
    tracing::error!("{error:#}");
}

/// The outcome of a write to standard output.
pub fn printed(result: io::Result<()>) -> Result<()> {
    result.map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => ErrorClass::OutputClosed.mark(error),
        _ => anyhow::Error::from(error).context("cannot write to standard output"),
    })
}

pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    printed(io::stdout().write_all(text.as_ref()))
}

pub fn print_lines(lines: &[impl std::fmt::Display]) -> Result<()> {
    lines.iter().try_for_each(|line| printed(writeln!(io::stdout(), "{line}")))
}

/// Rows as lines whose columns line up. The last `figures` columns are flush right.
pub fn aligned<const N: usize>(rows: &[[String; N]], figures: usize) -> Vec<String> {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let pad = |(column, cell): (usize, &String)| match widths[column] {
        width if column + figures < N => format!("{cell:width$}"),
        width => format!("{cell:>width$}"),
    };
    let line = |row: &[String; N]| row.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}

/// A path or URL as one word of a shell's command.
pub fn for_shell(path: impl AsRef<Path>) -> String {
    let text = path.as_ref().display().to_string();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-+,@:".contains(c));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
