//! A client of a schema registry with Confluent's API. Its calls block.

use std::collections::HashMap;
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, anyhow};
use reqwest::StatusCode;
use reqwest::header::CONTENT_TYPE;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;
use uuid::Uuid;
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::message::excerpt;
use wasmill_core::net;
use wasmill_core::retry::Failure;
use wasmill_formats::schema::{Definition, Language};
use wasmill_kafka::client::PATIENCE;

use crate::base::remote::{Timeout, check_credentials};

/// The registry's own codes for a subject and for a schema that it does not know. A plain 404 means a wrong URL.
const UNKNOWN: [i64; 2] = [40401, 40403];
const MOST_REFERENCES: usize = 1000;

/// The keys that lead to a schema registry.
#[derive(Setting)]
pub(super) struct RegistrySettings {
    /// Its URL, for Avro and Protobuf. It may hold a user and password.
    schema_registry: Option<String>,
    /// `USER:PASSWORD` for the registry, which here needs no percent-encoding.
    schema_registry_login: Option<String>,
}

impl RegistrySettings {
    /// The registry, if there is one. Only a node that `has_schemas` may have one.
    pub fn define(&self, has_schemas: bool, table: &Table<'_>) -> Option<Registry> {
        let login = self.schema_registry_login.as_deref().and_then(|login| {
            table.require("schema_registry");
            table.report("schema_registry_login", login.split_once(':').ok_or("expected \"USER:PASSWORD\""))
        });
        let url = self.schema_registry.as_ref()?;
        if !has_schemas {
            table.problem("schema_registry", "it is only used with `format = \"avro\"` or `\"protobuf\"`");
        }
        table.report("schema_registry", Registry::new(url, login))
    }
}

/// How a message names its schema.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

impl SchemaId {
    /// Takes the id off the start of `bytes`: a zero and four bytes, or a one and sixteen.
    pub fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        match bytes.split_first()? {
            (0, rest) => {
                rest.split_first_chunk().map(|(id, rest)| (Self::Number(u32::from_be_bytes(*id)), rest))
            }
            (1, rest) => rest.split_first_chunk().map(|(id, rest)| (Self::Guid(Uuid::from_bytes(*id)), rest)),
            _ => None,
        }
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}

/// A schema as the registry gives it.
#[derive(Deserialize)]
struct Registered {
    id: Option<u32>,
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
struct Reference {
    /// What the schema imports it as.
    #[serde(default)]
    name: String,
    subject: String,
    version: i64,
}

/// A schema's language, and its text after those of all that it imports.
pub(super) type Definitions = (Language, Vec<Definition>);

/// It is shown as its URL, without the user and the password.
pub(super) struct Registry {
    url: Url,
    login: Option<(String, String)>,
    client: OnceLock<reqwest::Result<reqwest::Client>>,
    has_answered: AtomicBool,
}

impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.url.origin().ascii_serialization(), self.url.path().trim_end_matches('/'))
    }
}

impl Registry {
    fn new(url: &str, login: Option<(&str, &str)>) -> Result<Self, &'static str> {
        check_credentials(url).map_err(|_| {
            "percent-encode each `@`, `/`, `?` and `#` in the password, or give it in `schema_registry_login`"
        })?;
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or("expected a URL such as \"http://localhost:8081\"")?;
        if login.is_some() && !url.username().is_empty() {
            return Err("it has a user, and so has `schema_registry_login`");
        }
        let login = login.map(|(user, password)| (user.to_owned(), password.to_owned()));
        Ok(Self { url, login, client: OnceLock::new(), has_answered: AtomicBool::new(false) })
    }

    /// Whether it has ever answered this process.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Relaxed)
    }

    /// The schema that has `id`, if the registry knows it.
    pub fn fetch(&self, id: SchemaId) -> Result<Option<Definitions>, Failure> {
        let folder = if let SchemaId::Guid(_) = id { "guids" } else { "ids" };
        let found = self.ask(&["schemas", folder, &id.to_string()], None, None)?;
        found.map(|found| self.complete(found)).transpose()
    }

    /// The newest schema of `subject` and its id, if there is one.
    pub fn latest(&self, subject: &str) -> Result<Option<(u32, Definitions)>, Failure> {
        let found: Option<Registered> = self.ask(&["subjects", subject, "versions", "latest"], None, None)?;
        found.map(|found| Ok((found.id.context("its answer has no id")?, self.complete(found)?))).transpose()
    }

    /// Registers the last of `definitions` under `subject`, and each that it imports under its name. Returns its id,
    /// which is the same each time.
    pub fn register(
        &self,
        subject: &str,
        language: Language,
        definitions: &[Definition],
    ) -> Result<u32, Failure> {
        let post = |path: &[&str], body: &Value, member: &str| -> Result<i64, Failure> {
            let answer: Option<Value> = self.ask(path, None, Some(body))?;
            Ok(answer
                .and_then(|it| it[member].as_i64())
                .with_context(|| format!("its answer has no {member}"))?)
        };
        let mut known = HashMap::<&str, Reference>::new();
        let body = |definition: &Definition, known: &HashMap<&str, Reference>| {
            let references = Vec::from_iter(definition.imports.iter().filter_map(|name| known.get(&**name)));
            json!({"schema": definition.text, "schemaType": language.schema_type(), "references": references})
        };
        let (root, imports) = definitions.split_last().context("there is no schema")?;
        for import @ Definition { name, .. } in imports {
            let body = body(import, &known);
            let version = post(&["subjects", name, "versions"], &body, "id")
                .and_then(|_| post(&["subjects", name], &body, "version"))
                .map_err(|failure| failure.context(format!("for its import `{name}`")))?;
            known.insert(name, Reference { name: name.clone(), subject: name.clone(), version });
        }
        let id = post(&["subjects", subject, "versions"], &body(root, &known), "id")?;
        Ok(id.try_into().context("its answer has no id")?)
    }

    /// Fetches what a schema refers to.
    fn complete(&self, root: Registered) -> Result<Definitions, Failure> {
        let kind = root.kind.as_deref().unwrap_or("AVRO");
        let language = [Language::Avro, Language::Protobuf].into_iter().find(|it| it.schema_type() == kind);
        let language = language.ok_or_else(|| {
            Failure::Refused(anyhow!("it is {}, and neither Avro nor Protobuf", excerpt(kind.as_bytes())))
        })?;
        let mut definitions = Vec::new();
        self.gather("the schema".to_owned(), root, &mut Vec::new(), &mut definitions)?;
        Ok((language, definitions))
    }

    /// Adds `schema` to `definitions`, after those of its references that are not `seen`.
    fn gather(
        &self,
        name: String,
        schema: Registered,
        seen: &mut Vec<Reference>,
        definitions: &mut Vec<Definition>,
    ) -> Result<(), Failure> {
        let references = schema.references.unwrap_or_default();
        for reference in &references {
            if seen.len() >= MOST_REFERENCES {
                return Err(Failure::Refused(anyhow!("it refers to over {MOST_REFERENCES} others")));
            } else if !seen.contains(reference) {
                seen.push(reference.clone());
                let path = ["subjects", &reference.subject, "versions", &reference.version.to_string()];
                // A version that was deleted softly still serves the schemas that refer to it.
                let found = self.ask(&path, Some("deleted=true"), None)?;
                let found = found.context("it lacks a schema that this one refers to")?;
                self.gather(reference.name.clone(), found, seen, definitions)?;
            }
        }
        let imports = references.into_iter().map(|reference| reference.name).collect();
        definitions.push(Definition { name, text: schema.schema, imports });
        Ok(())
    }

    /// Gets `path`, or posts `body` there. It gives `None` if the registry knows no such thing.
    fn ask<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: Option<&str>,
        body: Option<&Value>,
    ) -> Result<Option<T>, Failure> {
        let mut url = self.url.clone();
        url.set_query(query.or(self.url.query()));
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let client = self.client.get_or_init(|| net::http_client(&self.url).timeout(PATIENCE).build());
        let client = client.as_ref().map_err(|error| anyhow!("cannot start an HTTP client: {error}"))?;
        let mut request = match body {
            Some(body) => client
                .post(url)
                .header(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json")
                .body(body.to_string()),
            None => client.get(url),
        };
        if let Some((user, password)) = &self.login {
            request = request.basic_auth(user, Some(password));
        }
        let (status, answer) = Timeout(2 * PATIENCE).wait(async {
            let away = |error: reqwest::Error| Failure::Away(error.without_url().into());
            let response = request.send().await.map_err(away)?;
            Ok((response.status(), response.bytes().await.map_err(away)?))
        })?;
        self.has_answered.store(true, Relaxed);
        if status == StatusCode::OK {
            return Ok(Some(serde_json::from_slice(&answer).context("its answer is no schema")?));
        }
        let error: Value = serde_json::from_slice(&answer).unwrap_or_default();
        match status {
            _ if error["error_code"].as_i64().is_some_and(|code| UNKNOWN.contains(&code)) => Ok(None),
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(Failure::Away(anyhow!("it answered {status}")))
            }
            // These say what is wrong with a schema.
            StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY
                if let Some(why) = error["message"].as_str() =>
            {
                Err(Failure::Fatal(anyhow!("it answered {status}: {}", excerpt(why.as_bytes()))))
            }
            _ => Err(Failure::Fatal(anyhow!("it answered {status}"))),
        }
    }
}
