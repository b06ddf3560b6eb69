//! The settings that say which request a record becomes.

use std::sync::Arc;

use anyhow::anyhow;
use wasmill_core::batch::Row;
use wasmill_core::manifest::{Bytes, Positive, Setting, Table};
use wasmill_core::plan::{Deletes, Retractions, Shape};
use wasmill_core::retry::Failure;
use wasmill_operators::expr::Formula;

use super::request::{Action, Request};
use crate::base::http::{Body, Call, Endpoint, EndpointSettings, Purpose, UrlValues};

/// The keys of a [`Target`].
#[derive(Setting)]
pub struct TargetSettings {
    #[setting(flatten)]
    endpoint: EndpointSettings,
    /// The method of every request but the delete of a retraction.
    #[setting(default = "POST")]
    method: Method,
    /// A CEL expression that gives what is sent in place of the record.
    body: Option<Formula>,
    /// What a retraction becomes. Default: `delete` for a PUT to a `url` with fields, and else `mark`.
    on_retraction: Option<OnRetraction>,
    /// Sends arrays of up to this many records. Left out, a body is one record.
    #[setting(via = Positive<usize>)]
    batch_size: Option<usize>,
    /// A record whose body is larger is bad, and is never sent.
    #[setting(via = Positive<Bytes>)]
    max_record: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Setting)]
enum Method {
    #[setting(name = "POST")]
    Post,
    #[setting(name = "PUT")]
    Put,
    #[setting(name = "PATCH")]
    Patch,
    #[setting(name = "DELETE")]
    Delete,
    #[setting(name = "GET")]
    Get,
}

#[derive(Clone, Copy, PartialEq, Setting)]
enum OnRetraction {
    Mark,
    Delete,
}

/// Where a sink's records go, and in which form.
pub struct Target {
    pub endpoint: Arc<Endpoint>,
    /// The numbers of the URL's fields.
    fields: Vec<usize>,
    method: Method,
    pub body: Option<Body>,
    pub deletes_retractions: bool,
    /// The most records in a request, which is then an array. Left out, a request is one record.
    pub batch_size: Option<usize>,
    pub max_record_bytes: usize,
}

impl TargetSettings {
    /// Has the sink's input give the fields of `url` and `body`.
    pub fn open(self, table: &Table<'_>, shape: &mut Shape) -> Option<Target> {
        let Self { endpoint, method, body, on_retraction, batch_size, max_record } = self;
        let input = shape.inputs.first_mut()?;
        let expression = table.report("body", body.map(|body| body.compile(input)).transpose());
        let (endpoint, expression) = (endpoint.open(table, Purpose::Webhook)?, expression?);
        let has_fields = endpoint.url.has_fields();
        let is_json = endpoint.sends_json() || batch_size.is_some();
        let target = Target {
            fields: endpoint.url.paths().iter().map(|path| input.field(path)).collect(),
            endpoint: Arc::new(endpoint),
            method,
            body: expression.map(|expression| Body { expression, is_json }),
            deletes_retractions: on_retraction
                .map_or(has_fields && method == Method::Put, |it| it == OnRetraction::Delete),
            batch_size: batch_size.map(|size| size.min(1 << 20)),
            max_record_bytes: max_record.unwrap_or(usize::MAX),
        };
        let has_body = target.body.is_some() || target.sends_records();
        if batch_size.is_some() && has_fields {
            table.problem("batch_size", "a batch has one URL, so `url` cannot have fields");
        } else if batch_size.is_some() && !has_body {
            table.problem("batch_size", "a request of this `method` has no body unless `body` gives one");
        }
        if target.deletes_retractions {
            input.deletes = Deletes::ByKey;
            if !has_fields {
                table.problem(
                    "on_retraction",
                    "`url` needs a field that says what to delete, as in /cards/{card}",
                );
            }
        } else if !has_body {
            shape.retractions = Retractions::Refuses;
        }
        Some(target)
    }
}

impl Target {
    /// Whether a record is its request's body, where `body` gives no other.
    fn sends_records(&self) -> bool {
        !matches!(self.method, Method::Get | Method::Delete)
    }

    /// Whether a request replaces all that its URL held, so that a delete before it is needless.
    pub fn replaces(&self) -> bool {
        self.deletes_retractions && matches!(self.method, Method::Put | Method::Post)
    }

    /// Whether `request` is a DELETE.
    pub fn deletes(&self, request: &Request) -> bool {
        self.method == Method::Delete || request.records[0].action == Action::Delete
    }

    /// What `record` puts into the URL, or why it cannot be sent. `found` is what a scan has found at each path.
    pub fn values<'a>(
        &self,
        record: &[u8],
        found: impl Iterator<Item = Option<&'a [u8]>>,
    ) -> Result<UrlValues, String> {
        self.endpoint.url.values(record, found)?.map_err(|path| format!("no key: `{path}` is null"))
    }

    /// Like [`Target::values`], for a row of the sink's input.
    pub fn values_of(&self, row: Row<'_>) -> Result<UrlValues, String> {
        self.values(row.value, self.fields.iter().map(|&number| row.field(number)))
    }

    /// Fails only for a request that was staged under another `url`.
    pub fn call(&self, request: &Request) -> Result<Call, Failure> {
        let record = &request.records[0];
        let url = &self.endpoint.url;
        let fits = if url.has_fields() { !request.is_array } else { record.action != Action::Delete };
        if !fits {
            return Err(Failure::Fatal(anyhow!(
                "it has staged requests that do not fit its `url`; run it with the old one until they are sent"
            )));
        }
        let values = record.values.as_ref().map_err(|cause| Failure::Refused(anyhow!("{cause}")))?;
        let method = match self.method {
            _ if record.action == Action::Delete => reqwest::Method::DELETE,
            Method::Post => reqwest::Method::POST,
            Method::Put => reqwest::Method::PUT,
            Method::Patch => reqwest::Method::PATCH,
            Method::Delete => reqwest::Method::DELETE,
            Method::Get => reqwest::Method::GET,
        };
        let has_body = match record.action {
            Action::SendRecord => self.sends_records(),
            Action::Send(_) => true,
            Action::Delete => false,
        };
        let body = has_body.then(|| request.body());
        Ok(Call { method, url: url.fill(values), body, idempotency_key: Some(request.idempotency_key()) })
    }
}
