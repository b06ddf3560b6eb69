//! The settings of a lookup in an HTTP service, and the request that they make of a record.
//!
//! A key is the record's values in the URL, and then a space and the body if there is one.

use std::sync::Arc;

use anyhow::Result;
use wasmill_core::batch::Row;
use wasmill_core::json::write_name;
use wasmill_core::manifest::{Bytes, Positive, Setting, Table};
use wasmill_core::plan::Input;
use wasmill_core::retry::Failure;
use wasmill_core::sink::SinkContext;
use wasmill_operators::expr::Formula;

use super::questions::Questions;
use super::store::{Fetcher, Store};
use crate::base::http::{
    Body, ConcurrencyLimit, Dispatcher, Endpoint, EndpointSettings, Purpose, UrlTemplate,
};
use crate::base::link::Server;
use crate::base::template;
use crate::postgres::ColumnPaths;

/// A read does no harm, so it need not start with one request as a webhook does.
const FIRST_IN_FLIGHT: usize = 16;

/// The keys of a [`Service`].
#[derive(Setting)]
pub struct ServiceSettings {
    #[setting(flatten)]
    endpoint: EndpointSettings,
    /// For a service. Default: `POST` with a `body`, and else `GET`.
    method: Option<Method>,
    /// A CEL expression that gives the body of a request to a service.
    body: Option<Formula>,
    /// The parameters of a request, each with its field path.
    key: Option<ColumnPaths>,
    /// Whether an answer is JSON or bare text.
    #[setting(default = "json")]
    format: Format,
    /// A larger answer from a service makes a bad record.
    #[setting(default = "1MiB", via = Positive<Bytes>)]
    max_answer: usize,
    /// The most requests to a service that await an answer at once.
    #[setting(default = 256, via = Positive<usize>)]
    max_in_flight: usize,
}

#[derive(Clone, Copy, PartialEq, Setting)]
enum Method {
    #[setting(name = "GET")]
    Get,
    #[setting(name = "POST")]
    Post,
    #[setting(name = "PUT")]
    Put,
}

#[derive(Clone, Copy, PartialEq, Setting)]
enum Format {
    Json,
    Text,
}

/// What a request carries beside its URL.
enum Payload {
    Nothing,
    Record,
    Expression(Body),
    /// An object with these members.
    Parameters(Vec<Parameter>),
}

struct Parameter {
    name: String,
    path: String,
    field: usize,
}

/// A service that answers one key for each request.
pub struct Service {
    endpoint: Arc<Endpoint>,
    /// The numbers of the URL's fields.
    fields: Vec<usize>,
    method: reqwest::Method,
    payload: Payload,
    format: Format,
    max_in_flight: usize,
}

impl ServiceSettings {
    /// Has `input` give the fields that a request is made of.
    pub fn open(self, table: &Table<'_>, input: &mut Input) -> Option<Service> {
        let Self { endpoint, method, body, key, format, max_answer, max_in_flight } = self;
        let method = method.unwrap_or(if body.is_some() { Method::Post } else { Method::Get });
        let has_body = body.is_some() || method != Method::Get;
        let expression = table.report("body", body.map(|body| body.compile(input)).transpose());
        let mut endpoint = endpoint.open(table, Purpose::Lookup { max_answer, has_body })?;
        let mut unplaced = table.report("url", key.map(|key| place(key, &mut endpoint.url)).transpose())?;
        let payload = match expression? {
            Some(expression) => Payload::Expression(Body { expression, is_json: endpoint.sends_json() }),
            None if !has_body => Payload::Nothing,
            None => unplaced.take().map_or(Payload::Record, |pairs| {
                let parameter =
                    |(name, path): (String, String)| Parameter { name, field: input.field(&path), path };
                Payload::Parameters(pairs.into_iter().map(parameter).collect())
            }),
        };
        unplaced.iter().flatten().for_each(|(name, path)| endpoint.url.add_parameter(name, path));
        let method = match method {
            Method::Get => reqwest::Method::GET,
            Method::Post => reqwest::Method::POST,
            Method::Put => reqwest::Method::PUT,
        };
        let fields = endpoint.url.paths().iter().map(|path| input.field(path)).collect();
        Some(Service { endpoint: Arc::new(endpoint), fields, method, payload, format, max_in_flight })
    }
}

/// Takes the names in `url` for those of `key`. Returns the names that it lacks, each with its field path.
fn place(ColumnPaths(key): ColumnPaths, url: &mut UrlTemplate) -> Result<Vec<(String, String)>, String> {
    let unplaced = key.iter().filter(|(name, _)| !url.paths().contains(name)).cloned().collect();
    for name in url.paths_mut() {
        let pair = key.iter().find(|(known, _)| known == name);
        name.clone_from(&pair.ok_or_else(|| format!("`{name}` is no part of the lookup's key"))?.1);
    }
    Ok(unplaced)
}

impl Server for Service {
    type Connection = ();

    fn describe(&self) -> String {
        self.endpoint.describe()
    }

    fn connect(&self) -> Result<(), Failure> {
        self.endpoint.connect()
    }
}

impl Store for Service {
    fn key_of(&self, row: Row<'_>) -> Result<Option<Vec<u8>>, String> {
        let found = self.fields.iter().map(|&number| row.field(number));
        let Ok(values) = self.endpoint.url.values(row.value, found)? else { return Ok(None) };
        let mut key = values.into_bytes();
        key.extend((!matches!(self.payload, Payload::Nothing)).then_some(b' '));
        match &self.payload {
            Payload::Nothing => {}
            Payload::Record => key.extend_from_slice(row.value.trim_ascii()),
            Payload::Expression(body) => body.write(row, &mut key)?,
            Payload::Parameters(parameters) => {
                key.push(b'{');
                for Parameter { name, path, field } in parameters {
                    let Some(value) = template::value(path, row.field(*field), row.value)? else {
                        return Ok(None);
                    };
                    write_name(name, &mut key);
                    key.extend_from_slice(value);
                }
                key.push(b'}');
            }
        }
        Ok(Some(key))
    }

    fn start(self: Arc<Self>, cx: Arc<SinkContext>) -> Result<Box<dyn Fetcher>> {
        let questions =
            Questions::new(self.endpoint.clone(), self.method.clone(), self.format == Format::Json);
        let concurrency = ConcurrencyLimit::new(FIRST_IN_FLIGHT, self.max_in_flight);
        Ok(Box::new(Dispatcher::new(questions, self.endpoint.clone(), concurrency, cx)?))
    }
}
