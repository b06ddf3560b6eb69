//! The types that a file with a schema gives its columns.

use std::fmt;

use itertools::Itertools;

/// Names and types, in order.
pub type StoredColumns = Vec<(String, StoredType)>;

/// What a column, or a part of one, holds besides nulls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoredType {
    /// Nothing else.
    Null,
    /// True or false.
    Boolean,
    /// A whole number of up to 64 bits, with a sign.
    Integer,
    /// One of up to so many bits, with none.
    Unsigned(u8),
    /// A floating-point number of up to 32 bits.
    Float,
    /// One of 64 bits.
    Double,
    /// An exact number, with its precision and scale.
    Decimal(u8, u8),
    /// UTF-8.
    Text,
    /// Any JSON value.
    Json,
    /// A UUID.
    Uuid,
    /// Any bytes.
    Bytes,
    /// A day of the calendar.
    Date,
    /// A time of day, with so many digits after the second.
    Time(u8),
    /// A date and a time on the clock of no particular zone, likewise.
    Timestamp(u8),
    /// A point in time, likewise.
    Instant(u8),
    /// Months, days and milliseconds.
    Interval,
    /// Values of one type.
    List(Box<Self>),
    /// Keys and their values.
    Map(Box<[Self; 2]>),
    /// Named values.
    Struct(StoredColumns),
    /// A type of this name, which cannot be read.
    Unsupported(&'static str),
}

impl fmt::Display for StoredType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsigned(_) => f.write_str("integer"),
            Self::Decimal(precision, scale) => write!(f, "decimal({precision}, {scale})"),
            Self::Time(_) => f.write_str("time of day"),
            Self::Timestamp(_) => f.write_str("timestamp with no zone"),
            Self::Instant(_) => f.write_str("timestamp"),
            Self::List(element) => write!(f, "list({element})"),
            Self::Map(entry) => write!(f, "map({}, {})", entry[0], entry[1]),
            Self::Struct(members) => {
                let members =
                    members.iter().format_with(", ", |(name, kind), f| f(&format_args!("{name}: {kind}")));
                write!(f, "struct({members})")
            }
            Self::Unsupported(name) => write!(f, "{name}, which cannot be read"),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}
