//! Packed values: JSON data in MessagePack, as `columns` in the WIT describes them.

use rmp::{Marker, encode};
use wasmill_core::json::{self, is_json, parse_int};
use wasmill_core::values::Item;

/// The extension type that holds JSON text.
const JSON_TEXT: i8 = 0;
const MOST_DEPTH: usize = 128;
/// Packing scans JSON once for each level, so what lies deeper stays text.
const MOST_PACKED_DEPTH: usize = 4;

/// Appends a value in packed form, or says why it has none. Bytes are taken to be packed.
#[inline]
pub fn pack(item: Item<'_>, out: &mut Vec<u8>) -> Result<(), &'static str> {
    // Writing to a vector cannot fail.
    match item {
        Item::Missing | Item::Null => _ = encode::write_nil(out),
        Item::Int(int) => _ = encode::write_sint(out, int),
        Item::Float(float) if float.is_finite() => _ = encode::write_f64(out, float),
        Item::Float(_) => return Err("a float that is not finite"),
        Item::Text(text) => {
            _ = encode::write_str_len(out, text.len() as u32);
            out.extend_from_slice(text);
        }
        Item::Json(text) if is_json(text) => pack_json(text.trim_ascii(), 0, out),
        Item::Json(_) => return Err("text that is not JSON"),
        Item::Bytes(packed) => out.extend_from_slice(packed),
    }
    Ok(())
}

/// Appends the packed value that holds JSON `text` as it is.
pub fn wrap(text: &[u8], out: &mut Vec<u8>) {
    _ = encode::write_ext_meta(out, text.len() as u32, JSON_TEXT);
    out.extend_from_slice(text);
}

/// What a packed value holds, if it is all of extension type 0. An SDK that stores any bytes keeps them so.
#[inline]
pub fn unwrap(mut packed: &[u8]) -> Option<&[u8]> {
    let meta = rmp::decode::read_ext_meta(&mut packed).ok()?;
    (meta.typeid == JSON_TEXT && meta.size as usize == packed.len()).then_some(packed)
}

/// A number that is no plain integer stays text, so that it keeps its digits.
fn pack_json(text: &[u8], depth: usize, out: &mut Vec<u8>) {
    // Half of a surrogate pair has no UTF-8 form.
    let has_surrogate =
        || memchr::memchr_iter(b'\\', text).any(|at| matches!(text[at + 1..], [b'u', b'd' | b'D', ..]));
    let mut parts = Vec::new();
    match text {
        b"null" => _ = encode::write_nil(out),
        b"true" | b"false" => _ = encode::write_bool(out, text == b"true"),
        [b'-' | b'0'..=b'9', ..] if let Some(int) = parse_int(text).filter(|_| text != b"-0") => {
            _ = encode::write_sint(out, int)
        }
        _ if has_surrogate() => return wrap(text, out),
        [b'"', ..] if let json::Json::Text(text) = json::Json::parse(text) => {
            _ = encode::write_str(out, &text)
        }
        _ if depth == MOST_PACKED_DEPTH => return wrap(text, out),
        [b'[', ..] if json::elements(text, |element| parts.push((None, element))).is_ok() => {
            _ = encode::write_array_len(out, parts.len() as u32);
        }
        [b'{', ..] if json::members(text, |name, value| parts.push((Some(name), value))).is_ok() => {
            _ = encode::write_map_len(out, parts.len() as u32);
        }
        _ => return wrap(text, out),
    }
    for (name, part) in parts {
        name.into_iter().for_each(|name| _ = encode::write_str(out, &name));
        pack_json(part, depth + 1, out);
    }
}

/// The start of a packed value.
enum Head<'a> {
    Whole(Item<'a>),
    Unsigned(u64),
    Array(usize),
    Map(usize),
}

#[inline(always)]
fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

#[inline(always)]
fn read_head<'a>(rest: &mut &'a [u8]) -> Option<Head<'a>> {
    let marker = Marker::from_u8(*rest.split_off_first()?);
    let number = match marker {
        Marker::FixPos(small) | Marker::FixStr(small) | Marker::FixArray(small) | Marker::FixMap(small) => {
            small.into()
        }
        Marker::U8 | Marker::I8 | Marker::Str8 | Marker::Ext8 => u8::from_be_bytes(take(rest)?).into(),
        Marker::U16 | Marker::I16 | Marker::Str16 | Marker::Array16 | Marker::Map16 | Marker::Ext16 => {
            u16::from_be_bytes(take(rest)?).into()
        }
        Marker::U32 | Marker::I32 | Marker::Str32 | Marker::Array32 | Marker::Map32 | Marker::Ext32 => {
            u32::from_be_bytes(take(rest)?).into()
        }
        Marker::U64 | Marker::I64 | Marker::F64 => u64::from_be_bytes(take(rest)?),
        Marker::FixExt1 | Marker::FixExt2 | Marker::FixExt4 | Marker::FixExt8 | Marker::FixExt16 => {
            1 << (marker.to_u8() - Marker::FixExt1.to_u8())
        }
        _ => 0,
    };
    Some(Head::Whole(match marker {
        Marker::Null => Item::Null,
        Marker::True => Item::Json(b"true"),
        Marker::False => Item::Json(b"false"),
        Marker::FixNeg(small) => Item::Int(small.into()),
        Marker::I8 => Item::Int((number as i8).into()),
        Marker::I16 => Item::Int((number as i16).into()),
        Marker::I32 => Item::Int((number as i32).into()),
        Marker::U64 if number > i64::MAX as u64 => return Some(Head::Unsigned(number)),
        Marker::FixPos(_) | Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 | Marker::I64 => {
            Item::Int(number as i64)
        }
        Marker::F64 => Item::Float(f64::from_bits(number)),
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => Item::Text(
            rest.split_off(..number as usize)
                .filter(|text| text.is_ascii() || str::from_utf8(text).is_ok())?,
        ),
        Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => return Some(Head::Array(number as usize)),
        Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => return Some(Head::Map(number as usize)),
        Marker::Reserved | Marker::F32 | Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => return None,
        _ => {
            take(rest).filter(|&kind| kind == JSON_TEXT.to_be_bytes())?;
            Item::Json(rest.split_off(..number as usize).filter(|text| is_json(text))?)
        }
    }))
}

/// A packed value as an item of a column, for which `json` may be needed. `None` if it is not one.
#[inline]
pub fn item<'a>(packed: &'a [u8], json: &'a mut Vec<u8>) -> Option<Item<'a>> {
    let mut rest = packed;
    if let Head::Whole(item) = read_head(&mut rest)? {
        return rest.is_empty().then_some(item);
    }
    json.clear();
    unpack(packed, json).map(|()| Item::Json(json))
}

/// Appends a packed value as JSON. `None` if it is not one, and then a part may have been appended.
#[inline]
pub fn unpack(mut packed: &[u8], out: &mut Vec<u8>) -> Option<()> {
    write_json(&mut packed, 0, out).filter(|()| packed.is_empty())
}

/// Writes the next value and returns true if that is a short, plain string, as most names and texts are.
#[inline(always)]
fn write_short(rest: &mut &[u8], out: &mut Vec<u8>) -> bool {
    let Some((&marker, after)) = rest.split_first() else { return false };
    let length = marker.wrapping_sub(Marker::FixStr(0).to_u8());
    match after.split_at_checked(length.into()) {
        Some((text, after)) if json::write_short_string(text, out) => {
            *rest = after;
            true
        }
        _ => false,
    }
}

#[inline(always)]
fn write_json(rest: &mut &[u8], depth: usize, out: &mut Vec<u8>) -> Option<()> {
    if write_short(rest, out) {
        return Some(());
    }
    match read_head(rest)? {
        Head::Whole(item) => item.write(out),
        Head::Unsigned(number) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        Head::Array(count) => write_parts(rest, count, *b"[]", depth, out)?,
        Head::Map(count) => write_parts(rest, count, *b"{}", depth, out)?,
    }
    Some(())
}

fn write_parts(
    rest: &mut &[u8],
    count: usize,
    [open, close]: [u8; 2],
    depth: usize,
    out: &mut Vec<u8>,
) -> Option<()> {
    if depth == MOST_DEPTH {
        return None;
    }
    out.push(open);
    for index in 0..count {
        if index > 0 {
            out.push(b',');
        }
        if open == b'{' {
            if !write_short(rest, out) {
                let Head::Whole(name @ Item::Text(_)) = read_head(rest)? else { return None };
                name.write(out);
            }
            out.push(b':');
        }
        write_json(rest, depth + 1, out)?;
    }
    out.push(close);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"{"n":[0,-1,-33,127,128,-129,65536,-9223372036854775808,18446744073709551616],"x":[1.10,-0,1e400],"s":["","é\n",true,false,null],"deep":[[[[[{"a":1}]]]]]}"#;

    fn packed(json: &str) -> Vec<u8> {
        let mut out = Vec::new();
        pack(Item::Json(json.as_bytes()), &mut out).unwrap();
        out
    }

    #[test]
    fn json_comes_back_as_it_was_written() {
        let deep = ["[".repeat(1000), "]".repeat(1000)].concat();
        let long = format!("[{}\"{}\"]", "1,".repeat(70_000), "x".repeat(70_000));
        for json in [SAMPLE, r#"{"\ud800":"\ud83d\ude00"}"#, "7", "{}", &deep, &long] {
            let mut out = Vec::new();
            unpack(&packed(json), &mut out).unwrap();
            assert_eq!(str::from_utf8(&out).unwrap(), json);
        }
    }

    #[test]
    fn the_stored_bytes_never_change() {
        assert_eq!(
            packed(r#"{"n":1,"total":[300,0.5]}"#),
            b"\x82\xa1n\x01\xa5total\x92\xcd\x01\x2c\xc7\x03\x000.5"
        );
        assert_eq!(
            [unwrap(b"\xc7\x03\0a b"), unwrap(b"\xd4\x01a"), unwrap(b"\x01")],
            [Some(&b"a b"[..]), None, None]
        );
        assert_eq!(item(b"\xcb\x3f\xe0\0\0\0\0\0\0", &mut Vec::new()), Some(Item::Float(0.5)));
        assert_eq!(
            item(b"\xcf\xff\xff\xff\xff\xff\xff\xff\xff", &mut Vec::new()),
            Some(Item::Json(b"18446744073709551615"))
        );
    }

    #[test]
    fn what_has_no_json_form_is_refused() {
        assert!(
            pack(Item::Float(f64::NAN), &mut Vec::new()).is_err()
                && pack(Item::Json(b"1,2"), &mut Vec::new()).is_err()
        );
        for bytes in [
            &[0x91; 100_000][..],
            b"\x81\x01\x01",
            b"\xa1\xff",
            b"\xd4\x011",
            b"\x01\x01",
            b"\xdd\xff\xff\xff\xff",
        ] {
            assert_eq!(unpack(bytes, &mut Vec::new()), None);
        }
    }

    #[test]
    fn fuzz_packed_values() {
        wasmill_fuzz::fuzz("packed values", 20_000, |rng, bytes| {
            bytes.extend(packed(SAMPLE));
            wasmill_fuzz::mutate(bytes, &[], rng);
            let mut out = Vec::new();
            unpack(bytes, &mut out).inspect(|()| assert!(is_json(&out))).is_some()
        });
    }
}
