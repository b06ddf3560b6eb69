//! `sasl.jaas.config`, which names a login module of Java and its options, as librdkafka's properties.

use std::sync::LazyLock;

use regex::Regex;
use wasmill_core::message::alternatives;

use crate::error::Result;
use crate::graph::Setting;
use crate::script::Property;

const PASSWORD: &[(&str, &str)] = &[("username", "sasl.username"), ("password", "sasl.password")];
/// Those that start with `oauth.` are Strimzi's.
const OAUTH: &[(&str, &str)] = &[
    ("clientId", "sasl.oauthbearer.client.id"),
    ("clientSecret", "sasl.oauthbearer.client.secret"),
    ("scope", "sasl.oauthbearer.scope"),
    ("oauth.client.id", "sasl.oauthbearer.client.id"),
    ("oauth.client.secret", "sasl.oauthbearer.client.secret"),
    ("oauth.scope", "sasl.oauthbearer.scope"),
    ("oauth.token.endpoint.uri", "sasl.oauthbearer.token.endpoint.url"),
    ("ssl.truststore.location", "https.ca.location"),
    ("oauth.ssl.truststore.location", "https.ca.location"),
];
/// Each module's class, with the property for each of its options.
const MODULES: [(&str, &[(&str, &str)]); 3] =
    [("PlainLoginModule", PASSWORD), ("ScramLoginModule", PASSWORD), ("OAuthBearerLoginModule", OAUTH)];
/// The handlers that fetch a token with a client's id and secret.
const HANDLERS: [&str; 2] = ["OAuthBearerLoginCallbackHandler", "JaasClientOauthLoginCallbackHandler"];

const OPTION: &str = r#"\s+([\w.$-]+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s;"']+)"#;
static OPTIONS: LazyLock<Regex> = LazyLock::new(|| Regex::new(OPTION).expect("it is valid"));
static CONFIG: LazyLock<Regex> = LazyLock::new(|| {
    let flag = "(?i:required|requisite|sufficient|optional)";
    Regex::new(&format!(r"^\s*(?<module>[\w.$]+)\s+{flag}(?<options>(?:{OPTION})*)\s*;?\s*$"))
        .expect("it is valid")
});

/// A class without its package, which Flink's connector shades.
fn class(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// No mistake quotes a value.
pub fn properties(config: &Property) -> Result<Vec<(String, Setting)>> {
    let form = r#"expected one login module, as in 'MODULE required name="value" …;'"#;
    let parts = CONFIG.captures(&config.value).ok_or_else(|| config.mistake(form))?;
    let module = class(&parts["module"]);
    let (_, known) = MODULES.into_iter().find(|(name, _)| *name == module).ok_or_else(|| {
        let hint = alternatives(module, &MODULES.map(|(name, _)| name));
        config.mistake(&format!("the login module `{module}` is not supported{hint}"))
    })?;
    let (mut properties, mut extensions) = (Vec::new(), Vec::new());
    for (_, [option, value]) in OPTIONS.captures_iter(&parts["options"]).map(|it| it.extract()) {
        let value = unquote(value);
        match (known.iter().find(|(name, _)| *name == option), option.strip_prefix("extension_")) {
            (Some((_, name)), _) => properties.push((name.to_string(), config.written(&value))),
            (_, Some(name)) if known == OAUTH && !value.contains(',') => {
                extensions.push(format!("{name}={value}"))
            }
            _ if known == OAUTH && option.ends_with("ssl.truststore.type") && value == "PEM" => {}
            // Only Kerberos has a use for it, though many configurations have it.
            _ if option == "serviceName" => {}
            _ => return Err(config.mistake(&format!("this `{option}` of `{module}` is not supported"))),
        }
    }
    if !extensions.is_empty() {
        properties.push(("sasl.oauthbearer.extensions".to_owned(), config.written(&extensions.join(","))));
    }
    Ok(properties)
}

/// Refuses a `sasl.login.callback.handler.class` that would get its token in another way.
pub fn check_handler(handler: &Property) -> Result<()> {
    let name = class(&handler.value);
    let unknown = || handler.mistake(&format!("`{name}` is not supported{}", alternatives(name, &HANDLERS)));
    HANDLERS.contains(&name).then_some(()).ok_or_else(unknown)
}

/// Within quotes, a backslash escapes the next character.
fn unquote(value: &str) -> String {
    if !value.starts_with(['"', '\'']) {
        return value.to_owned();
    }
    let mut chars = value[1..value.len() - 1].chars();
    let next = || match chars.next()? {
        '\\' => chars.next().map(|escaped| match escaped {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            other => other,
        }),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}
