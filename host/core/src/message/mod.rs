//! The pieces of messages for people: excerpts, counts and suggestions.

mod records;
mod secrets;

pub use records::cause_and_record;
pub use secrets::Secrets;

/// How many bytes an [`excerpt`] shows.
pub const EXCERPT_BYTES: usize = 1000;

/// The start of a user's bytes as one line of text that cannot steer a terminal or forge a log line.
pub fn excerpt(raw: &[u8]) -> String {
    let mut text = String::new();
    for chunk in raw[..raw.len().min(EXCERPT_BYTES)].utf8_chunks() {
        for c in chunk.valid().chars() {
            // These reverse the text that follows them.
            if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
                text.extend(c.escape_default());
            } else {
                text.push(c);
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    if raw.len() > EXCERPT_BYTES {
        text.push('…');
    }
    text
}

/// `count` with commas between the thousands.
pub fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// `count` and a noun whose plural ends in "s".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// "; did you mean `x`?" for the candidate nearest to `name`, or nothing if none is near.
pub fn suggestion<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> String {
    let lower = name.to_lowercase();
    let distance = |candidate: &S| strsim::damerau_levenshtein(&lower, &candidate.as_ref().to_lowercase());
    let near = |candidate: &S| distance(candidate) <= name.len().max(candidate.as_ref().len()).div_ceil(3);
    candidates
        .into_iter()
        .filter(near)
        .min_by_key(distance)
        .map_or_else(String::new, |nearest| format!("; did you mean `{}`?", nearest.as_ref()))
}

/// Like [`suggestion`], but lists the candidates when none is near.
pub fn alternatives<S: AsRef<str>>(name: &str, candidates: &[S]) -> String {
    let nearest = suggestion(name, candidates);
    if !nearest.is_empty() || candidates.is_empty() {
        return nearest;
    }
    let listed: Vec<_> = candidates.iter().map(|candidate| format!("`{}`", candidate.as_ref())).collect();
    format!("; expected one of {}", listed.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_escapes_controls_and_invalid_bytes() {
        assert_eq!(excerpt(b"\xc3\xa9\n\x1b[2J\xff"), "é\\n\\u{1b}[2J\\xff");
    }

    #[test]
    fn only_a_near_name_is_suggested() {
        assert_eq!(suggestion("pth", ["rate", "path"]), "; did you mean `path`?");
        assert_eq!(alternatives("colour", &["rate", "path"]), "; expected one of `rate`, `path`");
    }
}
