//! The mark that a retraction gains where it is written as a record.

/// The mark's field, whose value is `true`.
pub const FIELD: &str = "_retract";
/// How a marked record starts.
const START: &[u8] = br#"{"_retract":true"#;

/// Appends `record`, which is valid JSON, with the mark as its first field. An error appends nothing.
pub fn write_marked(record: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
    let members = record.trim_ascii().strip_prefix(b"{").ok_or("a retraction must be a JSON object")?;
    let members = members.trim_ascii_start();
    out.extend_from_slice(START);
    out.extend((members != b"}").then_some(b','));
    out.extend_from_slice(members);
    Ok(())
}

/// Whether `record` starts as those of [`write_marked`] do.
pub fn is_marked(record: &[u8]) -> bool {
    record.starts_with(START)
}
