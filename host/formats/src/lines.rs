//! Plain text, where a line is the record `{"line": "…"}`.

use wasmill_core::json::write_string;

use super::cursor::{Cursor, utf8};

/// Decodes the whole lines at the cursor.
pub fn decode(cursor: &mut Cursor<'_>, record: &mut Vec<u8>) {
    while let Some(line) = cursor.next_line() {
        match utf8(line.text) {
            Ok(text) => {
                record.clear();
                record.extend_from_slice(b"{\"line\":");
                write_string(text, record);
                record.push(b'}');
                cursor.emit(record, line.text, line.origin);
            }
            Err(cause) => cursor.refuse(line.text, line.origin, cause),
        }
    }
}
