//! Where requests go. The URL's path and query, and every header's value, count as secrets.

use std::sync::OnceLock;

use reqwest::Client;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use url::{Position, Url};
use wasmill_core::manifest::{Json, Setting, Table, Value, schema};
use wasmill_core::message::Secrets;
use wasmill_core::net;
use wasmill_core::retry::Failure;

use super::answer::{self, Answer};
use crate::base::link::Server;
use crate::base::remote::Timeout;

const IDEMPOTENCY_KEY: &str = "idempotency-key";
const OWN_HEADERS: [&str; 3] = [IDEMPOTENCY_KEY, "content-length", "transfer-encoding"];

#[derive(Setting)]
pub struct EndpointSettings {
    /// The method of every request.
    #[setting(default = "POST")]
    method: Method,
    /// Sent with every request.
    headers: Headers,
    #[setting(flatten)]
    timeout: Timeout,
    /// An https:// or http:// URL.
    #[setting(required)]
    url: Option<String>,
}

#[derive(Setting)]
enum Method {
    #[setting(name = "POST")]
    Post,
    #[setting(name = "PUT")]
    Put,
    #[setting(name = "PATCH")]
    Patch,
}

#[derive(Default)]
struct Headers(HeaderMap);

impl Setting for Headers {
    fn schema() -> Json {
        schema::any_table(schema::any_of([String::schema(), i64::schema()]))
    }

    /// A mistake is reported at the table, since the line of a header may hold a secret.
    fn read(sink: &Table<'_>, at: &str) -> Option<Self> {
        let table = sink.table(at)?;
        let mut headers = HeaderMap::new();
        for key in table.keys() {
            let value = match &table.item(key)?.value {
                Value::Text(text) => HeaderValue::from_str(text).ok(),
                Value::Int(number) => Some((*number).into()),
                _ => None,
            };
            match (HeaderName::try_from(key), value) {
                (Err(_), _) => sink.problem(at, format!("{key:?} is not the name of a header")),
                (Ok(name), _) if OWN_HEADERS.contains(&name.as_str()) => {
                    sink.problem(at, format!("`{key}` is set by the sink"));
                }
                (_, None) => sink.problem(at, format!("`{key}` must be text with no line break in it")),
                (Ok(name), Some(value)) => drop(headers.insert(name, value)),
            }
        }
        Some(Self(headers))
    }
}

impl EndpointSettings {
    pub fn check(self, table: &Table<'_>) -> Option<Endpoint> {
        let url = Url::parse(&self.url?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = table.report("url", url.ok_or("expected https://HOST/PATH, or http://…"))?;
        let method = match self.method {
            Method::Post => reqwest::Method::POST,
            Method::Put => reqwest::Method::PUT,
            Method::Patch => reqwest::Method::PATCH,
        };
        let Self { headers: Headers(headers), timeout, .. } = self;
        Some(Endpoint { url, method, headers, timeout, client: OnceLock::new() })
    }
}

/// How to make a request.
pub struct Endpoint {
    url: Url,
    method: reqwest::Method,
    headers: HeaderMap,
    pub timeout: Timeout,
    /// Made on first use.
    client: OnceLock<(Client, Secrets)>,
}

impl Server for Endpoint {
    /// The HTTP client keeps the connections.
    type Connection = ();

    fn describe(&self) -> String {
        format!("the webhook at {}", self.url.origin().ascii_serialization())
    }

    /// Sees that something listens at the address. It makes no request, since any
    /// request may have an effect.
    fn connect(&self) -> Result<(), Failure> {
        let is_set = |name: &String| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let proxies = [self.url.scheme(), "all"].map(|scheme| format!("{scheme}_proxy"));
        if net::is_local(&self.url)
            || !proxies.iter().any(|name| is_set(name) || is_set(&name.to_uppercase()))
        {
            let host = &self.url[Position::BeforeHost..Position::AfterHost];
            let address = format!("{host}:{}", self.url.port_or_known_default().unwrap_or_default());
            let connect =
                async { tokio::net::TcpStream::connect(address).await.map_err(|e| Failure::Away(e.into())) };
            self.timeout.wait(connect)?;
        }
        self.client().map(drop)
    }
}

impl Endpoint {
    fn client(&self) -> Result<&(Client, Secrets), Failure> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = self.build_client().map_err(|error| Failure::Fatal(error.without_url().into()))?;
        Ok(self.client.get_or_init(|| client))
    }

    fn build_client(&self) -> reqwest::Result<(Client, Secrets)> {
        let defaults = [(CONTENT_TYPE, "application/json"), (USER_AGENT, "wasmill")];
        let defaults = defaults.map(|(name, value)| (name, HeaderValue::from_static(value)));
        // A redirect could take the headers to another server, or turn the request into a GET.
        let client = net::http_client(&self.url)
            .redirect(reqwest::redirect::Policy::none())
            .default_headers(defaults.into_iter().collect())
            .build()?;
        // Building a request turns the URL's user and password into a header.
        let request = client.post(self.url.clone()).headers(self.headers.clone()).build()?;
        let values = request.headers().iter().filter(|(name, _)| **name != CONTENT_TYPE);
        let mut secrets = Secrets::default();
        for value in values.map(|(_, value)| String::from_utf8_lossy(value.as_bytes())) {
            secrets.add(&value);
            secrets.add(value.rsplit([' ', '=']).find(|word| !word.is_empty()).unwrap_or_default());
        }
        let segments = self.url.path().split('/');
        segments.filter(|segment| segment.len() >= 8).for_each(|segment| secrets.add(segment));
        self.url.query_pairs().for_each(|(_, value)| secrets.add(&value));
        [self.url.path(), self.url.query().unwrap_or_default(), self.url.password().unwrap_or_default()]
            .into_iter()
            .for_each(|part| secrets.add(part));
        Ok((client, secrets))
    }

    pub async fn post(&self, body: Vec<u8>, idempotency_key: String) -> Answer {
        let exchange = async {
            let (client, secrets) = self.client()?;
            let request = client.request(self.method.clone(), self.url.clone()).headers(self.headers.clone());
            let response = request.header(IDEMPOTENCY_KEY, idempotency_key).body(body).send().await;
            Ok(Answer::read(response.map_err(answer::classify_error)?, secrets).await)
        };
        let answer = tokio::time::timeout(self.timeout.0, exchange).await;
        answer.unwrap_or_else(|_| Err(self.timeout.expired())).unwrap_or_else(Answer::missing)
    }
}
