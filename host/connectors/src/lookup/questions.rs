//! A lookup's side of its dispatcher: the keys that a service is asked for, and what its answers mean.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Waker;

use anyhow::Result;
use foldhash::HashMap;
use reqwest::Method;
use wasmill_core::json::{Scanner, write_string};
use wasmill_core::retry::Failure;

use super::store::{Fetcher, Request};
use crate::base::http::{self, Call, ConcurrencyLimit, Dispatcher, Endpoint, State, Work};
use crate::base::link::{Server, unusable};
use crate::base::lookup::Answer;

/// The requests that have no answer yet.
pub struct Questions {
    endpoint: Arc<Endpoint>,
    method: Method,
    /// Checks the answers, unless they are text.
    json: Option<Scanner>,
    open: HashMap<u64, Arc<Request>>,
    /// Those that are not in flight. The earliest goes first, since later records wait for it.
    ready: BTreeSet<u64>,
    next: u64,
}

impl Questions {
    /// With none open. Unless they `are_json`, answers are text.
    pub fn new(endpoint: Arc<Endpoint>, method: Method, are_json: bool) -> Self {
        let json = are_json.then(|| Scanner::new::<&str>(&[]));
        Self { endpoint, method, json, open: HashMap::default(), ready: BTreeSet::new(), next: 0 }
    }

    /// What the body of a success holds. An empty one, as of a 204, is a miss.
    fn read(&mut self, body: &[u8]) -> Answer {
        let unfit = |what: &str| format!("the answer of {} is not {what}", self.endpoint.describe());
        let text = str::from_utf8(body).map_err(|_| unfit("UTF-8 text"))?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        match (&mut self.json, text.trim_ascii().as_bytes()) {
            _ if text.is_empty() => Ok(None),
            (Some(_), b"" | b"null") => Ok(None),
            (Some(scanner), value) => match scanner.scan(value) {
                Ok(_) => Ok(Some(value.into())),
                Err(error) => Err(format!("{}: {error}; `format = \"text\"` takes any text", unfit("JSON"))),
            },
            (None, _) => {
                let mut quoted = Vec::new();
                write_string(text, &mut quoted);
                Ok(Some(quoted.into()))
            }
        }
    }
}

impl Work for Questions {
    const ROLE: &str = "operator";

    fn take(&mut self) -> Option<(u64, Result<Call, Failure>)> {
        let id = self.ready.pop_first()?;
        let mut parts = self.open[&id].key.splitn(2, |&byte| byte == b' ');
        let url = self.endpoint.url.fill(&String::from_utf8_lossy(parts.next().unwrap_or_default()));
        let body = parts.next().map(<[u8]>::to_vec);
        Some((id, Ok(Call { method: self.method.clone(), url, body, idempotency_key: None })))
    }

    fn put_back(&mut self, id: u64) {
        self.ready.insert(id);
    }

    fn conclude(&mut self, id: u64, answer: http::Answer) -> Result<(), Failure> {
        let answer = match answer.outcome {
            _ if answer.is_not_found() => Ok(None),
            Ok(body) => self.read(&body),
            Err(Failure::Refused(cause)) => {
                Err(format!("{} gives no value: {cause:#}", self.endpoint.describe()))
            }
            Err(away @ Failure::Away(_)) => return Err(away),
            Err(fatal) => return Err(unusable(fatal, &self.endpoint.describe()).into()),
        };
        if let Some(request) = self.open.remove(&id) {
            request.answer.get_or_init(|| answer);
        }
        Ok(())
    }

    fn has_news(&self, _: &ConcurrencyLimit) -> bool {
        true
    }
}

impl Fetcher for Dispatcher<Questions> {
    fn fetch(&mut self, requests: Vec<Arc<Request>>) {
        self.with(|State { work, .. }| {
            for request in requests {
                work.open.insert(work.next, request);
                work.ready.insert(work.next);
                work.next += 1;
            }
        });
    }

    fn watch(&mut self, waker: &Waker) -> Result<()> {
        Dispatcher::watch(self, waker, State::check)
    }
}
