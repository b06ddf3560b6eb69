//! Where requests go. The URL's path and query, and every header's value, count as secrets.

use std::sync::OnceLock;

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, Method};
use url::Position;
use wasmill_core::manifest::{Json, Setting, Table, Value, schema};
use wasmill_core::message::Secrets;
use wasmill_core::net;
use wasmill_core::retry::Failure;

use super::answer::{self, Answer};
use super::url_template::UrlTemplate;
use crate::base::link::Server;
use crate::base::remote::Timeout;

const IDEMPOTENCY_KEY: &str = "idempotency-key";
const OWN_HEADERS: [&str; 3] = [IDEMPOTENCY_KEY, "content-length", "transfer-encoding"];
const JSON: HeaderValue = HeaderValue::from_static("application/json");
const MOST_REDIRECTS: usize = 5;

/// The keys that lead to an HTTP server.
#[derive(Setting)]
pub struct EndpointSettings {
    /// Sent with every request.
    headers: Headers,
    #[setting(flatten)]
    timeout: Timeout,
    /// An https:// or http:// URL, which may have field paths in braces.
    #[setting(required)]
    url: Option<String>,
}

#[derive(Default)]
struct Headers(HeaderMap);

impl Setting for Headers {
    fn schema() -> Json {
        schema::any_table(schema::any_of([String::schema(), i64::schema()]))
    }

    /// A mistake is reported at the table, since the line of a header may hold a secret.
    fn read(node: &Table<'_>, at: &str) -> Option<Self> {
        let table = node.table(at)?;
        let mut headers = HeaderMap::new();
        for key in table.keys() {
            let value = match &table.item(key)?.value {
                Value::Text(text) => HeaderValue::from_str(text).ok(),
                Value::Int(number) => Some((*number).into()),
                _ => None,
            };
            match (HeaderName::try_from(key), value) {
                (Err(_), _) => node.problem(at, format!("{key:?} is not the name of a header")),
                (Ok(name), _) if OWN_HEADERS.contains(&name.as_str()) => {
                    node.problem(at, format!("`{key}` is set by wasmill"));
                }
                (_, None) => node.problem(at, format!("`{key}` must be text with no line break in it")),
                (Ok(name), Some(value)) => drop(headers.insert(name, value)),
            }
        }
        Some(Self(headers))
    }
}

impl EndpointSettings {
    /// Reports the mistakes in `url`.
    pub fn open(self, table: &Table<'_>, purpose: Purpose) -> Option<Endpoint> {
        let Self { headers: Headers(headers), timeout, url } = self;
        let url = table.report("url", UrlTemplate::parse(&url?))?;
        Some(Endpoint { url, purpose, headers, timeout, client: OnceLock::new() })
    }
}

/// What an endpoint's requests are for.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// Only the status of an answer counts. No redirect is followed, since it could turn a write into a GET.
    Webhook,
    /// A redirect within the server is followed, unless that would drop the request's body.
    Lookup {
        /// The most bytes in an answer.
        max_answer: usize,
        /// Whether requests have a body.
        has_body: bool,
    },
}

/// One request.
pub struct Call {
    pub method: Method,
    /// From [`UrlTemplate::fill`].
    pub url: String,
    pub body: Option<Vec<u8>>,
    pub idempotency_key: Option<String>,
}

/// How to make a request.
pub struct Endpoint {
    pub url: UrlTemplate,
    purpose: Purpose,
    headers: HeaderMap,
    pub timeout: Timeout,
    /// Made on first use.
    client: OnceLock<(Client, Secrets)>,
}

impl Server for Endpoint {
    /// The HTTP client keeps the connections.
    type Connection = ();

    fn describe(&self) -> String {
        let name = if matches!(self.purpose, Purpose::Webhook) { "webhook" } else { "service" };
        format!("the {name} at {}", self.url.server().origin().ascii_serialization())
    }

    /// Sees that something listens at the address. It makes no request, since any
    /// request may have an effect.
    fn connect(&self) -> Result<(), Failure> {
        let url = self.url.server();
        let is_set = |name: &String| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let proxies = [url.scheme(), "all"].map(|scheme| format!("{scheme}_proxy"));
        if net::is_local(url) || !proxies.iter().any(|name| is_set(name) || is_set(&name.to_uppercase())) {
            let host = &url[Position::BeforeHost..Position::AfterHost];
            let address = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
            let connect =
                async { tokio::net::TcpStream::connect(address).await.map_err(|e| Failure::Away(e.into())) };
            self.timeout.wait(connect)?;
        }
        self.client().map(drop)
    }
}

impl Endpoint {
    /// Whether `headers` leave a body's type at JSON.
    pub fn sends_json(&self) -> bool {
        let names_json =
            |name: &HeaderValue| name.to_str().is_ok_and(|it| it.to_lowercase().contains("json"));
        self.headers.get(CONTENT_TYPE).is_none_or(names_json)
    }

    fn client(&self) -> Result<&(Client, Secrets), Failure> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = self.build_client().map_err(|error| Failure::Fatal(error.without_url().into()))?;
        Ok(self.client.get_or_init(|| client))
    }

    fn build_client(&self) -> reqwest::Result<(Client, Secrets)> {
        let mut defaults = HeaderMap::from_iter([(USER_AGENT, HeaderValue::from_static("wasmill"))]);
        let redirects = match self.purpose {
            Purpose::Webhook => Policy::none(),
            Purpose::Lookup { has_body, .. } => {
                defaults.insert(ACCEPT, JSON);
                Policy::custom(move |it| if is_harmless(&it, has_body) { it.follow() } else { it.stop() })
            }
        };
        let url = self.url.server();
        let client = net::http_client(url).redirect(redirects).default_headers(defaults).build()?;
        // Building a request turns the URL's user and password into a header.
        let request = client.post(url.clone()).headers(self.headers.clone()).build()?;
        let values = request.headers().iter().filter(|(name, _)| ![CONTENT_TYPE, ACCEPT].contains(name));
        let mut secrets = Secrets::default();
        for value in values.map(|(_, value)| String::from_utf8_lossy(value.as_bytes())) {
            secrets.add(&value);
            secrets.add(value.rsplit([' ', '=']).find(|word| !word.is_empty()).unwrap_or_default());
        }
        self.url.add_secrets(&mut secrets);
        Ok((client, secrets))
    }

    /// Makes one try, within the `timeout`.
    pub(super) async fn send(&self, Call { method, url, body, idempotency_key }: Call) -> Answer {
        let exchange = async {
            let (client, secrets) = self.client()?;
            let mut request = client.request(method, url);
            if let Some(body) = body {
                request = request.header(CONTENT_TYPE, JSON).body(body);
            }
            if let Some(key) = idempotency_key {
                request = request.header(IDEMPOTENCY_KEY, key);
            }
            let response =
                request.headers(self.headers.clone()).send().await.map_err(answer::classify_error)?;
            let max_body = match self.purpose {
                Purpose::Webhook => None,
                Purpose::Lookup { max_answer, .. } => Some(max_answer),
            };
            Ok(Answer::read(response, max_body, secrets).await)
        };
        let answer = tokio::time::timeout(self.timeout.0, exchange).await;
        answer.unwrap_or_else(|_| Err(self.timeout.expired())).unwrap_or_else(Answer::missing)
    }
}

/// Whether a redirect keeps the headers on their server, and the request what it was.
fn is_harmless(redirect: &Attempt<'_>, has_body: bool) -> bool {
    let before = redirect.previous();
    let drops_body = has_body && matches!(redirect.status().as_u16(), 301 | 302);
    !drops_body
        && before.len() <= MOST_REDIRECTS
        && before.iter().all(|url| url.origin() == redirect.url().origin())
}
