//! Avro. A Kafka message holds one datum, and a file or a stream is a container, which starts with its schema.

mod container;
mod decode;
mod encode;
mod leniency;
mod steps;

pub use self::container::Position;
pub use self::decode::Schema;
use crate::format::{ANY_FRAMING, Content, Format};
use crate::schema::{Datums, Language};

pub static AVRO: Format = Format {
    names: &["avro"],
    endings: &["avro"],
    extension: "avro",
    content: Content::Binary(Language::Avro),
    read: Some((ANY_FRAMING, |_| Box::<container::Reader>::default())),
    write: Some((ANY_FRAMING, |settings, _| Box::new(container::Writer(Datums::new(settings))))),
    limits: "",
};
