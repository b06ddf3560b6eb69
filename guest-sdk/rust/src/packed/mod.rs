//! Packed values: JSON data in MessagePack, in which state is stored and records are emitted.
//!
//! A value is packed and read as serde_json would write and read it, so it means what its JSON does.

mod read;
mod token;
mod write;

pub(crate) use read::parse;
pub(crate) use write::{start_map, write_emitted, write_stored, write_text};
#[cfg(not(target_family = "wasm"))]
pub(crate) use {token::to_json, write::wrap};

/// The first bytes of MessagePack's forms. A `SHORT` one has the length in its low bits.
mod marker {
    pub const SHORT_MAP: u8 = 0x80;
    pub const SHORT_ARRAY: u8 = 0x90;
    pub const SHORT_TEXT: u8 = 0xa0;
    pub const NULL: u8 = 0xc0;
    pub const FALSE: u8 = 0xc2;
    pub const TRUE: u8 = 0xc3;
    pub const EXT_8: u8 = 0xc7;
    pub const EXT_32: u8 = 0xc9;
    pub const F64: u8 = 0xcb;
    pub const U8: u8 = 0xcc;
    pub const U16: u8 = 0xcd;
    pub const U32: u8 = 0xce;
    pub const U64: u8 = 0xcf;
    pub const I8: u8 = 0xd0;
    pub const I32: u8 = 0xd2;
    pub const I64: u8 = 0xd3;
    pub const FIXED_EXT_1: u8 = 0xd4;
    pub const FIXED_EXT_16: u8 = 0xd8;
    pub const TEXT_8: u8 = 0xd9;
    pub const TEXT_32: u8 = 0xdb;
    pub const ARRAY_16: u8 = 0xdc;
    pub const ARRAY_32: u8 = 0xdd;
    pub const MAP_16: u8 = 0xde;
    pub const MAP_32: u8 = 0xdf;
    pub const LOWEST_SMALL_NEGATIVE: u8 = 0xe0;
}

/// The extension type that holds JSON text.
const JSON_TEXT: u8 = 0;

#[cfg(test)]
mod tests;
