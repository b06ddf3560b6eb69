//! A stand-in for a schema registry on loopback, which keeps what is registered with it.

use std::sync::{Arc, Mutex};

use crate::receiver::{self, serve};
use crate::{Value, json};

/// The user and the password that it wants.
pub const LOGIN: &str = "key:se/cr@t";
const AUTHORIZATION: &str = "Basic a2V5OnNlL2NyQHQ=";

/// Each schema after its subject. Its id is its place, counted from 1.
type Schemas = Arc<Mutex<Vec<(String, Value)>>>;

/// A registry that refuses any schema under the subject `frozen`.
pub struct Registry {
    /// Where it is.
    pub url: String,
    schemas: Schemas,
}

/// The id of `schema`, which is added unless its subject has it.
fn register(schemas: &mut Vec<(String, Value)>, subject: &str, schema: &Value) -> usize {
    let entry = (subject.to_owned(), schema.clone());
    if !schemas.contains(&entry) {
        schemas.push(entry.clone());
    }
    1 + schemas.iter().position(|known| *known == entry).unwrap()
}

/// The versions of `subject` as the registry describes them.
fn versions(schemas: &[(String, Value)], subject: &str) -> Vec<Value> {
    let own = schemas.iter().zip(1..).filter(|((known, _), _)| known == subject);
    let describe = |(((_, schema), id), version): ((&(String, Value), u32), u32)| {
        let mut described = schema.clone();
        (described["id"], described["version"]) = (id.into(), version.into());
        described
    };
    own.zip(1..).map(describe).collect()
}

fn answer(schemas: &mut Vec<(String, Value)>, line: &str, body: &Value) -> (u16, Value) {
    let parts = Vec::from_iter(line.split([' ', '?', '/']).map(|part| part.replace("%2F", "/")));
    let nth = |all: Vec<Value>, number: &str| all.into_iter().nth(number.parse::<usize>().ok()? - 1);
    let found = match Vec::from_iter(parts.iter().map(String::as_str))[..] {
        ["GET", "", "schemas", "ids", id, ..] => nth(schemas.iter().map(|it| it.1.clone()).collect(), id),
        ["GET", "", "subjects", subject, "versions", "latest", ..] => versions(schemas, subject).pop(),
        ["GET", "", "subjects", subject, "versions", version, ..] => nth(versions(schemas, subject), version),
        ["POST", "", "subjects", "frozen", ..] => {
            return (409, json!({"error_code": 409, "message": "it is incompatible with an earlier schema"}));
        }
        ["POST", "", "subjects", subject, "versions", ..] => {
            Some(json!({"id": register(schemas, subject, body)}))
        }
        ["POST", "", "subjects", subject, ..] => {
            versions(schemas, subject).into_iter().find(|known| known["schema"] == body["schema"])
        }
        _ => return (404, json!({})),
    };
    found.map_or((404, json!({"error_code": 40403})), |found| (200, found))
}

impl Registry {
    /// Starts one that has no schemas.
    pub fn start() -> Self {
        let schemas = Schemas::default();
        let shared = schemas.clone();
        let url = serve(move |request| {
            let (status, body) = match request.headers.get("authorization") {
                Some(given) if given == AUTHORIZATION => {
                    answer(&mut shared.lock().unwrap(), &request.line, &request.body)
                }
                _ => (401, json!({})),
            };
            Some(receiver::answer(&format!("{status} -"), body))
        });
        Self { url, schemas }
    }

    /// The keys of a source or a sink that lead to it, each on a line.
    pub fn keys(&self) -> String {
        format!("schema_registry = '{}'\nschema_registry_login = '{LOGIN}'\n", self.url)
    }

    /// Registers what a client would post, and returns its id.
    pub fn register(&self, subject: &str, schema: &Value) -> u8 {
        register(&mut self.schemas.lock().unwrap(), subject, schema).try_into().unwrap()
    }

    /// What was posted for each version of `subject`, with its `id` and its `version`.
    pub fn versions(&self, subject: &str) -> Vec<Value> {
        versions(&self.schemas.lock().unwrap(), subject)
    }
}
