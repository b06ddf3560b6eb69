//! Shows a guest's stored state as JSON.

use serde_json::Value;
use wasmill_core::json::{as_json, opaque};
use wasmill_core::state::{OperatorStateEntry, Redistribution};

use crate::declared::MEMORY_KIND;
use crate::operator_state::Element;
use crate::{cells, map_key};

/// A cell of a guest's state whose `TableInfo::kind` is `kind`: its map key, list index or null, and
/// its value. `None` for a cell that only does the host's bookkeeping.
///
/// List indexes give the order, and have gaps where elements expired. Bytes that are not JSON are
/// shown as `{"base64": …}`.
pub fn describe_cell(kind: &str, sub: &[u8], value: cells::Value<'_>) -> Option<(Value, Value)> {
    let place = match kind {
        "map" | "broadcast" => map_key(sub),
        "list" | "split-list" | "union-list" => u64::from_be_bytes(sub.try_into().ok()?).into(),
        _ => Value::Null,
    };
    Some((place, as_json(&value.unpacked())))
}

/// The same for operator state: the map key of a broadcast state, the key of a piece of the guest's memory
/// or null, and its value. `None` if no guest wrote it.
pub fn describe_state_entry(kind: &str, entry: &OperatorStateEntry) -> Option<(Value, Value)> {
    if kind == MEMORY_KIND {
        let key =
            if let Redistribution::ByKey(key) = &entry.redistribution { as_json(key) } else { Value::Null };
        return Some((key, as_json(&entry.value)));
    }
    let element = Element::decode(&entry.value)?;
    match kind {
        "broadcast" => Some((map_key(element.map_key), as_json(element.value))),
        "split-list" | "union-list" => Some((Value::Null, as_json(element.value))),
        _ => None,
    }
}

/// Reads the SDKs' encoding of a map key.
fn map_key(bytes: &[u8]) -> Value {
    let mut json = Vec::new();
    map_key::decode(bytes).map_or_else(
        || opaque(bytes),
        |key| {
            key.write(&mut json);
            as_json(&json)
        },
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn cells_of_each_kind_are_shown() {
        let packed = cells::Value { bytes: b"\x91\x01".into(), is_packed: true };
        assert_eq!(describe_cell("value", b"", packed), Some((json!(null), json!([1]))));
        let describe_cell = |kind, sub: &[u8], bytes: &[u8]| {
            describe_cell(kind, sub, cells::Value { bytes: bytes.into(), is_packed: false })
        };
        assert_eq!(describe_cell("value", b"", b"[1]"), Some((json!(null), json!([1]))));
        assert_eq!(describe_cell("list", &7u64.to_be_bytes(), b"2"), Some((json!(7), json!(2))));
        assert_eq!(describe_cell("list", b"", &8u64.to_be_bytes()), None);
        assert_eq!(describe_cell("map", b"sEWR", b"\xff"), Some((json!("EWR"), json!({"base64": "/w=="}))));
    }

    #[test]
    fn map_keys_of_each_tag_are_read() {
        assert_eq!(map_key(b"i\x7f\xff\xff\xff\xff\xff\xff\xfe"), json!(-2));
        assert_eq!(map_key(b"j[true]"), json!([true]));
        assert_eq!(map_key(b"i1"), json!({"base64": "aTE="}));
    }

    #[test]
    fn operator_state_of_each_kind_is_shown() {
        let entry = |redistribution, value| OperatorStateEntry { name: "s".into(), redistribution, value };
        let element = Element { version: 3, map_key: b"sa", value: b"1" }.encode().unwrap();
        assert_eq!(
            describe_state_entry("broadcast", &entry(Redistribution::Copy, element)),
            Some((json!("a"), json!(1)))
        );
        let piece = entry(Redistribution::ByKey(b"42".into()), b"7".into());
        assert_eq!(describe_state_entry("snapshot", &piece), Some((json!(42), json!(7))));
    }
}
