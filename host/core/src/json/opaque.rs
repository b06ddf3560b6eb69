//! Shows bytes that may not be JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// Bytes that are JSON as that, and others in base 64.
pub fn as_json(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_else(|_| opaque(bytes))
}

/// Bytes in base 64.
pub fn opaque(bytes: &[u8]) -> Value {
    json!({ "base64": BASE64_STANDARD.encode(bytes) })
}
