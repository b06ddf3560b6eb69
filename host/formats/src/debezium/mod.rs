//! Debezium's change events in JSON, one on each line or in each message, as a changelog.

mod encoding;
mod read;
mod write;

pub use self::read::Settings;
pub use self::write::check_columns;
use crate::format::{ANY_FRAMING, Content, Format};

pub static DEBEZIUM: Format = Format {
    names: &["debezium-json"],
    endings: &[],
    extension: "jsonl",
    content: Content::Changes,
    read: Some((ANY_FRAMING, |_| Box::<read::Reader>::default())),
    write: Some((ANY_FRAMING, |settings, _| Box::new(write::Writer::new(settings)))),
    limits: "",
};
