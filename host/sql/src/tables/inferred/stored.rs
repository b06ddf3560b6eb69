//! The SQL types of the columns of a file that has a schema.

use wasmill_core::column::MAX_PRECISION;
use wasmill_core::stored_type::StoredType;

use crate::scalar::Type;

/// The type that holds all values of `stored`, unless only those values can tell.
pub fn sql_type(stored: &StoredType) -> Option<Type> {
    Some(match *stored {
        StoredType::Boolean => Type::Boolean,
        StoredType::Integer | StoredType::Unsigned(..64) => Type::BigInt,
        StoredType::Unsigned(_) => Type::Decimal(20, 0),
        StoredType::Float => Type::Float,
        StoredType::Double => Type::Double,
        StoredType::Decimal(precision @ ..=MAX_PRECISION, scale) => Type::Decimal(precision, scale),
        StoredType::Text | StoredType::Uuid => Type::STRING,
        StoredType::Bytes => Type::BYTES,
        StoredType::Date => Type::Date,
        StoredType::Time(digits) => Type::Time(digits),
        StoredType::Timestamp(digits) => Type::Timestamp(digits),
        StoredType::Instant(digits) => Type::TimestampLtz(digits),
        StoredType::List(ref element) => Type::array(sql_type(element)?),
        StoredType::Map(ref entry) => Type::Map(sql_type(&entry[0])?.into(), sql_type(&entry[1])?.into()),
        StoredType::Struct(ref members) => Type::Row(
            members
                .iter()
                .map(|(name, kind)| Some((name.clone(), sql_type(kind)?)))
                .collect::<Option<_>>()?,
        ),
        StoredType::Null
        | StoredType::Json
        | StoredType::Interval
        | StoredType::Decimal(..)
        | StoredType::Unsupported(_) => return None,
    })
}
