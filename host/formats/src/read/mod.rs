//! Turns bytes into JSON records.
//!
//! A [`RecordReader`] reads a file or a stream, and can resume between any two records. Its bytes are unpacked into
//! UTF-8 text, the text's first lines decide its layout, and the format's decoder cuts it into records. An input says
//! that it has nothing yet with `WouldBlock`. A [`MessageReader`] hands the same decoder one message at a time.
//! A [`ParquetReader`] needs no decoder, and a file that it can read anywhere.

pub(crate) mod columns;
pub(crate) mod cursor;
mod decoder;
mod progress;
mod reader;
mod settings;
#[cfg(test)]
mod tests;
mod unpack;

pub use self::cursor::oversized;
pub use self::decoder::MessageReader;
pub(crate) use self::decoder::{Decoder, Emit, Message, Sample};
pub(crate) use self::progress::Layout;
pub use self::progress::Progress;
pub(crate) use self::reader::LEAST_UNDECODED;
pub use self::reader::{LOOK_AHEAD, RecordReader, Step};
pub use self::settings::{MessageFormat, Settings, StreamFormat};
pub use self::unpack::{Bytes, decompressed};
pub use crate::parquet::read::{Constant, Opened, ParquetReader, RandomAccess};
