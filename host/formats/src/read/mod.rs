//! Turns a stream of bytes into JSON records, and can resume between any two records.
//!
//! Bytes are unpacked into UTF-8 text, the text's first lines decide its layout, and a decoder for
//! that layout cuts it into records. An input says that it has nothing yet with `WouldBlock`.

mod columns;
mod csv;
mod cursor;
mod json;
mod lines;
mod pattern;
mod progress;
mod reader;
mod settings;
#[cfg(test)]
mod tests;
mod unpack;

pub use progress::Progress;
pub use reader::{LOOK_AHEAD, RecordReader, Step};
pub use settings::{Format, Settings};
pub use unpack::Bytes;
