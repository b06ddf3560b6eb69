//! The properties of OAuth. They have librdkafka's names, though the librdkafka that is linked cannot fetch a token.

use std::ffi::CString;

use url::Url;

use super::Login;
use super::provider::{Authorities, Provider};

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: [&str; 2] = ["sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id"];
const CLIENT_SECRET: [&str; 2] =
    ["sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret"];
const SCOPE: &str = "sasl.oauthbearer.scope";
const EXTENSIONS: &str = "sasl.oauthbearer.extensions";
const METHOD: &str = "sasl.oauthbearer.method";
const GRANT: &str = "sasl.oauthbearer.grant.type";
const URLENCODE: &str = "sasl.oauthbearer.header.urlencode";
const CA_LOCATION: &str = "https.ca.location";
const CA_PEM: &str = "https.ca.pem";

/// Whether the property is read here, and kept from librdkafka.
pub fn is_own(name: &str) -> bool {
    let others = [URL, SCOPE, EXTENSIONS, METHOD, GRANT, URLENCODE, CA_LOCATION, CA_PEM];
    others.iter().chain(&CLIENT_ID).chain(&CLIENT_SECRET).any(|own| *own == name)
}

/// The login that `properties` describe, if they ask for OAuth, or else their mistake.
pub fn login(properties: &[(String, String)]) -> Result<Option<Login>, String> {
    let any =
        |names: &[&str]| properties.iter().rfind(|(name, _)| names.contains(&&**name)).map(|(_, it)| &**it);
    let get = |name: &str| any(&[name]);
    let is = |name: &str, word: &str| get(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
    let given = properties.iter().find(|(name, _)| is_own(name));
    if any(&["sasl.mechanism", "sasl.mechanisms"]) != Some("OAUTHBEARER") {
        return given
            .map_or(Ok(None), |(name, _)| Err(format!("`{name}` needs `sasl.mechanism` OAUTHBEARER")));
    }
    if given.is_none() && is("enable.sasl.oauthbearer.unsecure.jwt", "true") {
        return Ok(None);
    }
    if !is("security.protocol", "SASL_SSL") && !is("security.protocol", "SASL_PLAINTEXT") {
        return Err("OAUTHBEARER needs `security.protocol` SASL_SSL or SASL_PLAINTEXT".to_owned());
    }
    for (name, words) in
        [(METHOD, &["oidc"][..]), (GRANT, &["client_credentials"]), (URLENCODE, &["true", "false"])]
    {
        if get(name).is_some() && !words.iter().any(|word| is(name, word)) {
            return Err(format!("`{name}` can only be {}", words.join(" or ")));
        }
    }
    let required = |names: &[&str]| {
        let value = any(names).filter(|value| !value.is_empty());
        value.map(str::to_owned).ok_or_else(|| format!("OAUTHBEARER needs `{}`", names[0]))
    };
    let is_fit = |url: &Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
    let url = Url::parse(&required(&[URL])?).ok().filter(is_fit);
    let provider = Provider {
        url: url.ok_or_else(|| format!("`{URL}` must be https://HOST/PATH or http://…, with no user"))?,
        client_id: required(&CLIENT_ID)?,
        client_secret: required(&CLIENT_SECRET)?,
        scope: get(SCOPE).filter(|scope| !scope.is_empty()).map(str::to_owned),
        encodes_credentials: is(URLENCODE, "true"),
        authorities: match (get(CA_LOCATION).filter(|path| *path != "probe"), get(CA_PEM)) {
            (None, None) => Authorities::OfSystem,
            (Some(path), None) => Authorities::File(path.to_owned()),
            (None, Some(text)) => Authorities::Text(text.to_owned()),
            (Some(_), Some(_)) => return Err(format!("`{CA_LOCATION}` and `{CA_PEM}` do not go together")),
        },
    };
    let extensions = extensions(get(EXTENSIONS).unwrap_or_default()).ok_or_else(|| {
        format!("`{EXTENSIONS}` must be `name=value,…` in ASCII, with only letters in a name")
    })?;
    Ok(Some(Login { provider, extensions }))
}

/// Each name, and then its value. RFC 7628 keeps the name `auth` for the token.
fn extensions(list: &str) -> Option<Vec<CString>> {
    let mut all = Vec::new();
    for extension in list.split(',').map(str::trim).filter(|it| !it.is_empty()) {
        let (name, value) = extension.split_once('=')?;
        let is_name = !name.is_empty() && name != "auth" && name.bytes().all(|it| it.is_ascii_alphabetic());
        if !is_name || !value.bytes().all(|it| it.is_ascii_graphic() || it == b' ') {
            return None;
        }
        all.extend([CString::new(name).ok()?, CString::new(value).ok()?]);
    }
    Some(all)
}
