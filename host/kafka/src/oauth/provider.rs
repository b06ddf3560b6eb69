//! Asks an identity provider for a token, with OAuth's client credentials grant (RFC 6749, section 4.4).

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Certificate, StatusCode};
use serde_json::Value;
use url::{Url, form_urlencoded};
use wasmill_core::message::{Secrets, excerpt};
use wasmill_core::net;

use crate::client::PATIENCE;

const LONGEST_ANSWER: usize = 1 << 20;
/// Of a token that says nothing of its own.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(60);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// An access token.
#[derive(Clone)]
pub struct Token {
    pub value: String,
    pub expires_at: SystemTime,
}

/// The authorities that vouch for a provider, in PEM.
pub enum Authorities {
    OfSystem,
    File(String),
    Text(String),
}

/// A token endpoint, and what it is asked with.
pub struct Provider {
    pub url: Url,
    pub client_id: String,
    pub client_secret: String,
    pub scope: Option<String>,
    /// Whether the id and the secret are form-encoded, as the RFC says and Kafka's clients by default do not.
    pub encodes_credentials: bool,
    pub authorities: Authorities,
}

impl Provider {
    /// Blocks until it has a token. No error holds a secret.
    pub fn fetch(&self) -> Result<Token> {
        let fetched = net::runtime()?.block_on(self.ask()).and_then(|(status, answer)| match status {
            StatusCode::OK => token_in(&answer, SystemTime::now()),
            _ => Err(self.refusal(status, &answer)),
        });
        fetched.with_context(|| {
            format!("cannot get an OAuth token from {}", self.url.origin().ascii_serialization())
        })
    }

    fn credentials(&self) -> [String; 2] {
        [&self.client_id, &self.client_secret].map(|text| match self.encodes_credentials {
            true => form_urlencoded::byte_serialize(text.as_bytes()).collect(),
            false => text.clone(),
        })
    }

    fn client(&self) -> Result<reqwest::Client> {
        // A redirect could take the secret to another server.
        let client =
            net::http_client(&self.url).redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE);
        let pem = match &self.authorities {
            Authorities::OfSystem => return Ok(client.build()?),
            Authorities::File(path) => std::fs::read(path).with_context(|| format!("cannot read {path}"))?,
            Authorities::Text(text) => text.clone().into_bytes(),
        };
        let authorities = Certificate::from_pem_bundle(&pem).unwrap_or_default();
        ensure!(!authorities.is_empty(), "`https.ca.location` or `https.ca.pem` has no certificate in PEM");
        Ok(client.tls_certs_only(authorities).build()?)
    }

    /// The status of the answer, and its JSON if it has any.
    async fn ask(&self) -> Result<(StatusCode, Value)> {
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .extend_pairs(self.scope.iter().map(|scope| ("scope", scope)))
            .finish();
        let [id, secret] = self.credentials();
        let request = self.client()?.post(self.url.clone()).basic_auth(id, Some(secret));
        let request = request
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json");
        let mut response = request.body(form).send().await.map_err(reqwest::Error::without_url)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= LONGEST_ANSWER, "its answer is over {} MiB", LONGEST_ANSWER >> 20);
        }
        Ok((response.status(), serde_json::from_slice(&body).unwrap_or_default()))
    }

    fn refusal(&self, status: StatusCode, answer: &Value) -> anyhow::Error {
        let mut secrets = Secrets::default();
        let sent = self.credentials();
        [&self.client_secret, &sent[1], &BASE64_STANDARD.encode(sent.join(":"))]
            .iter()
            .for_each(|it| secrets.add(it));
        let said = ["error", "error_description"].into_iter().filter_map(|name| answer[name].as_str());
        let said =
            String::from_iter(said.map(|text| format!(": {}", excerpt(secrets.hide(text).as_bytes()))));
        let hint = match status.is_server_error() {
            true => "",
            false => "; check the `sasl.oauthbearer` keys in `properties`",
        };
        anyhow!("it answered {status}{said}{hint}")
    }
}

fn token_in(answer: &Value, now: SystemTime) -> Result<Token> {
    let is_token = |text: &&str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
    let Some(value) = answer["access_token"].as_str().filter(is_token) else {
        bail!("its answer has no `access_token`; check `sasl.oauthbearer.token.endpoint.url`");
    };
    // Some providers put the number in quotes.
    let seconds = |number: &Value| {
        Duration::try_from_secs_f64(number.as_f64().or_else(|| number.as_str()?.parse().ok())?).ok()
    };
    // By a clock that is ahead of the provider's, the claim may be over before the token is.
    let claimed = seconds(&claims(value).unwrap_or_default()["exp"])
        .and_then(|end| end.checked_sub(now.duration_since(SystemTime::UNIX_EPOCH).ok()?));
    let lifetime = seconds(&answer["expires_in"]).into_iter().chain(claimed).filter(|it| !it.is_zero()).min();
    let lifetime = lifetime.unwrap_or(ASSUMED_LIFETIME).min(LONGEST_LIFETIME);
    Ok(Token { value: value.to_owned(), expires_at: now + lifetime })
}

/// The claims of a token that is a JWT. It is for the brokers to verify them.
fn claims(token: &str) -> Option<Value> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_lasts_for_the_shorter_of_its_claim_and_its_answer() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1000);
        let jwt = |exp: u64| {
            format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(json!({ "exp": exp }).to_string()))
        };
        for (answer, seconds) in [
            (json!({"access_token": jwt(1300)}), 300),
            (json!({"access_token": jwt(1300), "expires_in": 3600}), 300),
            (json!({"access_token": jwt(900), "expires_in": "200"}), 200),
            (json!({"access_token": "opaque", "expires_in": 1e15}), 24 * 3600),
            (json!({"access_token": "opaque", "expires_in": -1}), 60),
        ] {
            assert_eq!(
                token_in(&answer, now).unwrap().expires_at,
                now + Duration::from_secs(seconds),
                "{answer}"
            );
        }
        assert!(token_in(&json!({"access_token": "two words"}), now).is_err());
    }
}
