//! A URL with fields in its path and query, such as `http://host/cards/{card}`.
//!
//! A value is percent-encoded, so it stays within its segment or parameter. One that would make a segment
//! `.`, `..` or empty cannot be encoded, and makes its record bad.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use url::{Position, Url};
use wasmill_core::limits::MAX_KEY_BYTES;
use wasmill_core::message::Secrets;

use crate::base::template;

/// Stands for each field while the URL is parsed, so that the parser shows where it is.
const FIELD: &str = "wasmill-field";
/// All but the unreserved characters of RFC 3986.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The key `url`.
pub struct UrlTemplate {
    /// With [`FIELD`] for each field.
    skeleton: Url,
    /// The text of the skeleton before each field, and after the last.
    texts: Vec<String>,
    paths: Vec<String>,
}

/// What a record puts into a URL: each value encoded, with `/` between them. Unlike the URL it holds no secret.
pub type UrlValues = String;

impl UrlTemplate {
    /// Reads an `http://` or `https://` URL.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        const PLACES: &str = "a field may only be in the path or the query, as in https://HOST/cards/{card}";
        let (start, pieces) = template::parse(text)?;
        let text = pieces.iter().fold(start, |text, piece| text + FIELD + &piece.after);
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or(if pieces.is_empty() { "expected https://HOST/PATH, or http://…" } else { PLACES })?;
        if url[Position::BeforePath..Position::AfterQuery].matches(FIELD).count() != pieces.len() {
            return Err(PLACES);
        }
        let template = Self::new(url, pieces.into_iter().map(|piece| piece.path).collect());
        let ends_in_escape = |text: &String| text.bytes().rev().take(2).any(|byte| byte == b'%');
        if template.texts[..template.paths.len()].iter().any(ends_in_escape) {
            return Err("a value could complete the `%` before its field; write `%25` for a plain `%`");
        }
        Ok(template)
    }

    fn new(skeleton: Url, paths: Vec<String>) -> Self {
        let (origin, rest) =
            skeleton[..Position::AfterQuery].split_at(skeleton[..Position::BeforePath].len());
        let mut texts = Vec::from_iter(rest.split(FIELD).map(str::to_owned));
        texts[0].insert_str(0, origin);
        Self { skeleton, texts, paths }
    }

    /// The paths of its fields, in order.
    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    /// Whether records can differ in their URLs.
    pub fn has_fields(&self) -> bool {
        !self.paths.is_empty()
    }

    /// Those paths, for a caller that reads the fields from others.
    pub fn paths_mut(&mut self) -> &mut [String] {
        &mut self.paths
    }

    /// Adds the parameter `name` to the query, with the value of the field `path`.
    pub fn add_parameter(&mut self, name: &str, path: &str) {
        let mut skeleton = self.skeleton.clone();
        skeleton.query_pairs_mut().append_pair(name, FIELD);
        *self = Self::new(skeleton, [&self.paths[..], &[path.to_owned()]].concat());
    }

    /// A URL of the same server.
    pub(super) fn server(&self) -> &Url {
        &self.skeleton
    }

    /// The values of `record`, or the path of one that is null. `found` is what a scan has found at each path.
    pub fn values<'a>(
        &self,
        record: &[u8],
        found: impl Iterator<Item = Option<&'a [u8]>>,
    ) -> Result<Result<UrlValues, &str>, String> {
        let mut values = String::new();
        let mut suspect = None;
        for (path, found) in self.paths.iter().zip(found) {
            let Some(value) = template::value(path, found, record)? else { return Ok(Err(path)) };
            let value = template::spell(path, value)?;
            suspect = suspect.or(value.iter().all(|&byte| byte == b'.').then_some(path));
            values.extend(percent_encode(&value, ENCODED));
            values.push('/');
        }
        values.pop();
        if values.len() > MAX_KEY_BYTES {
            return Err(format!("its values in `url` are over the limit of {} KiB", MAX_KEY_BYTES >> 10));
        }
        match suspect.filter(|_| self.loses_a_segment(&values)) {
            Some(path) => {
                Err(format!("`{path}` is empty, `.` or `..`, which would change the path of `url`"))
            }
            None => Ok(Ok(values)),
        }
    }

    fn loses_a_segment(&self, values: &str) -> bool {
        let url = self.fill(values);
        let segments = url[self.skeleton[..Position::BeforePath].len()..].split(['/', '?']);
        segments.zip(self.skeleton.path().split('/')).any(|(segment, pattern)| {
            // Some servers drop what follows a semicolon.
            let name = percent_decode_str(segment.split(';').next().unwrap_or_default()).decode_utf8_lossy();
            pattern.contains(FIELD) && matches!(&*name, "" | "." | "..")
        })
    }

    /// The URL that has these [`UrlValues`].
    pub fn fill(&self, values: &str) -> String {
        let rest = values.split('/').zip(&self.texts[1..]);
        rest.fold(self.texts[0].clone(), |url, (value, text)| url + value + text)
    }

    /// Adds the parts that may be secret: the path, its long segments, the query and the password.
    pub(super) fn add_secrets(&self, secrets: &mut Secrets) {
        let url = &self.skeleton;
        let mut add = |text: &str| text.split(FIELD).for_each(|part| secrets.add(part));
        url.path().split('/').filter(|segment| segment.len() >= 8).for_each(&mut add);
        url.query_pairs().for_each(|(_, value)| add(&value));
        [Some(url.path()), url.query(), url.password()].into_iter().flatten().for_each(add);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(template: &str, values: &[&str]) -> Result<Url, String> {
        let template = UrlTemplate::parse(template)?;
        let texts = Vec::from_iter(values.iter().map(|value| serde_json::to_vec(value).unwrap()));
        let values = template.values(b"{}", texts.iter().map(|text| Some(&text[..])))??;
        Ok(Url::parse(&template.fill(&values)).unwrap())
    }

    #[test]
    fn a_value_stays_in_its_place_or_is_refused() {
        let parts =
            ["", ".", ".", "/", "\\", "%", "%2e", "?", "#", "@", ":", ";", "&", "=", " ", "\n", "é", "a"];
        let rng = &mut fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let [a, b, c] =
                [(); 3].map(|()| String::from_iter((0..rng.u8(..3)).map(|_| rng.choice(parts).unwrap())));
            let made = url("http://127.0.0.1/x/{a}{b}/y?c={c}&d=1", &[&a, &b, &c]);
            let segment = a + &b;
            assert_eq!(made.is_err(), ["", ".", ".."].contains(&&*segment), "{segment:?}");
            let Ok(made) = made else { continue };
            let segments =
                made.path_segments().unwrap().map(|it| percent_decode_str(it).decode_utf8().unwrap());
            assert_eq!(Vec::from_iter(segments), ["x", &segment, "y"]);
            assert_eq!(Vec::from_iter(made.query_pairs().map(|(_, value)| value)), [&c, "1"]);
            assert_eq!((made.host_str(), made.fragment()), (Some("127.0.0.1"), None));
        }
    }

    #[test]
    fn the_text_around_a_field_cannot_help_a_value_out() {
        for (template, value) in [("/.{a}/", "."), ("/%2E{a}", ""), ("/{a};v=1", ".."), ("/{a}?q", ".")] {
            assert!(url(&format!("http://127.0.0.1{template}"), &[value]).is_err(), "{template}");
        }
        for template in [
            "{a}",
            "http://{a}/",
            "http:///{a}/x",
            "http://127.0.0.1{a}",
            "http://127.0.0.1:{a}/",
            "http://{a}@127.0.0.1/",
            "http://127.0.0.1/#{a}",
            "http://127.0.0.1/{a}/..",
            "http://127.0.0.1/%{a}",
            "http://127.0.0.1/%2{a}",
        ] {
            assert!(UrlTemplate::parse(template).is_err(), "{template}");
        }
        assert_eq!(url("http://127.0.0.1/{{é}}/k:{a}", &[".."]).unwrap().path(), "/%7B%C3%A9%7D/k:..");
    }
}
