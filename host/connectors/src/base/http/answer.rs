//! Classifies a server's response, or the error of a request that got none.

use std::error::Error;
use std::time::Duration;

use anyhow::anyhow;
use reqwest::header::RETRY_AFTER;
use reqwest::{Response, StatusCode};
use wasmill_core::message::{Secrets, excerpt, grouped};
use wasmill_core::retry::Failure;

const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// Far more than is shown, so that no secret is cut short before it is hidden.
const BODY_BYTES_READ: usize = 64 << 10;
const BODY_CHARACTERS_SHOWN: usize = 300;

/// What came of a request.
pub struct Answer {
    /// A success has its body, if that is wanted.
    pub outcome: Result<Vec<u8>, Failure>,
    /// Unless no response came.
    pub status: Option<StatusCode>,
    /// How long the server asks to be left alone.
    pub pause: Duration,
}

impl Answer {
    /// With `max_body` the body of a success is wanted, and a larger one is a refusal.
    pub(super) async fn read(response: Response, max_body: Option<usize>, secrets: &Secrets) -> Self {
        let status = response.status();
        let pause = pause(&response).unwrap_or_default();
        let outcome = match max_body.filter(|_| status.is_success()) {
            Some(max_body) => whole_body(response, max_body).await,
            None => classify(response, secrets).await.map(|()| Vec::new()),
        };
        Self { outcome, status: Some(status), pause }
    }

    pub(super) fn missing(failure: Failure) -> Self {
        Self { outcome: Err(failure), status: None, pause: Duration::ZERO }
    }

    /// Whether the server says that there is nothing at the URL.
    pub fn is_not_found(&self) -> bool {
        matches!(self.status, Some(StatusCode::NOT_FOUND | StatusCode::GONE))
    }

    /// Whether the server asks for fewer requests.
    pub(super) fn is_throttling(&self) -> bool {
        self.status == Some(StatusCode::TOO_MANY_REQUESTS) || !self.pause.is_zero()
    }
}

async fn whole_body(mut response: Response, max_body: usize) -> Result<Vec<u8>, Failure> {
    let announced = response.content_length().unwrap_or(0);
    let mut body = Vec::new();
    while announced.max(body.len() as u64) <= max_body as u64 {
        match response.chunk().await.map_err(classify_error)? {
            Some(part) => body.extend_from_slice(&part),
            None => return Ok(body),
        }
    }
    let limit = grouped(max_body as u64);
    Err(Failure::Refused(anyhow!("its answer has more than {limit} bytes; raise `max_answer` to take it")))
}

/// How long a failure's `Retry-After` asks to wait.
fn pause(response: &Response) -> Option<Duration> {
    let text =
        response.headers().get(RETRY_AFTER).filter(|_| !response.status().is_success())?.to_str().ok()?;
    let until_date = || {
        let date = jiff::fmt::rfc2822::parse(text).ok()?;
        date.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok()
    };
    text.parse().ok().map(Duration::from_secs).or_else(until_date).map(|pause| pause.min(LONGEST_PAUSE))
}

async fn classify(mut response: Response, secrets: &Secrets) -> Result<(), Failure> {
    let status = response.status();
    let mut body = Vec::new();
    // Only a connection whose answer has been read is used again. One that never ends is not waited for.
    let read = async {
        while let (..BODY_BYTES_READ, Ok(Some(part))) = (body.len(), response.chunk().await) {
            body.extend_from_slice(&part);
        }
    };
    let is_whole = tokio::time::timeout(Duration::from_secs(1), read).await.is_ok();
    if status.is_success() {
        return Ok(());
    }
    let body = secrets.hide(String::from_utf8_lossy(if is_whole { &body } else { &[] }).trim());
    let body = excerpt(body.chars().take(BODY_CHARACTERS_SHOWN).collect::<String>().as_bytes());
    let colon = if body.is_empty() { "" } else { ": " };
    let cause = |hint: &str| anyhow!("it answered {status}{colon}{body}{hint}");
    Err(match status.as_u16() {
        408 | 425 | 429 | 500.. => Failure::Away(cause("")),
        ..=399 => {
            Failure::Fatal(cause("; such redirects are not followed, so put the final address in `url`"))
        }
        401 | 403 | 407 => Failure::Fatal(cause("; check the credentials in `headers` or `url`")),
        404 | 405 | 410 => Failure::Fatal(cause("; check `url` and `method`")),
        402 | 406 | 415 | 431 => Failure::Fatal(cause("; check `headers`")),
        _ => Failure::Refused(cause("")),
    })
}

pub(super) fn classify_error(error: reqwest::Error) -> Failure {
    let error = anyhow::Error::new(error.without_url());
    let cause = excerpt(error.root_cause().to_string().as_bytes());
    if error.chain().any(is_tls_mismatch) {
        return Failure::Fatal(anyhow!(
            "TLS failed: {cause}; check `url`, or name a private authority's certificate in SSL_CERT_FILE"
        ));
    }
    Failure::Away(anyhow!(cause))
}

/// Whether the server is not trusted, or does not speak TLS. An I/O error hides its cause from a chain.
fn is_tls_mismatch(error: &(dyn Error + 'static)) -> bool {
    match error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
        Some(inner) => is_tls_mismatch(inner),
        None => matches!(
            error.downcast_ref(),
            Some(rustls::Error::InvalidCertificate(_) | rustls::Error::InvalidMessage(_))
        ),
    }
}
