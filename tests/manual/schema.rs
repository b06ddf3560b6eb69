//! Holds the JSON Schema to the code that reads a manifest, in both directions.
//!
//! `every-key.toml` uses each key of the schema, and both must take it. The keys of a table and the words of a
//! choice are compared with those that `wasmill check` lists when it meets an unknown one.

use std::collections::{BTreeMap, BTreeSet};

use wasmill_tests::{Project, Value, json};

use crate::assert_none;
use crate::manifests::{self, Completed, SCHEMA, members, texts, validate};

/// So far from any name that no single one is suggested.
const NONSENSE: &str = "qqqqqqqqqqqq";
/// Stands for each key of a table whose keys the user chooses.
const ANY: &str = "*";

/// A schema's alternatives.
fn forms(schema: &'static Value) -> Vec<&'static Value> {
    schema["anyOf"]
        .as_array()
        .map_or_else(|| vec![schema], |alternatives| alternatives.iter().flat_map(forms).collect())
}

/// The keys of a table, each with its schema. A table that may hold anything has none.
fn keys(table: &'static Value) -> Vec<(&'static str, &'static Value)> {
    let any = Some(&table["additionalProperties"]).filter(|any| members(any).next().is_some());
    members(&table["properties"])
        .map(|(name, schema)| (name.as_str(), schema))
        .chain(any.map(|any| (ANY, any)))
        .collect()
}

fn words(schema: &'static Value) -> BTreeSet<String> {
    forms(schema).into_iter().flat_map(|form| texts(&form["enum"])).map(str::to_owned).collect()
}

/// Whether some table of the schema has this dotted key.
pub fn has_key(path: &str) -> bool {
    let mut schemas = vec![&*SCHEMA];
    for name in path.split('.') {
        let tables: Vec<_> = schemas.into_iter().flat_map(forms).collect();
        if tables.iter().any(|table| table["type"] == "object" && keys(table).is_empty()) {
            return true;
        }
        let named = tables.into_iter().flat_map(keys).filter(|(key, _)| [name, ANY].contains(key));
        schemas = named.map(|(_, schema)| schema).collect();
    }
    !schemas.is_empty()
}

/// The names in a message such as "…; expected one of `a`, `b`" that starts with `lead`.
fn listed(messages: &str, lead: &str) -> Option<BTreeSet<String>> {
    let list = messages.lines().find_map(|line| line.split_once(&format!("{lead}; expected one of ")))?.1;
    Some(list.split(", ").map(|name| name.trim_matches('`').to_owned()).collect())
}

/// What the samples have shown of one table of the schema. Tables that are equal count as one.
#[derive(Default)]
struct Evidence {
    /// The keys that `wasmill check` expects in it.
    expected: BTreeSet<String>,
    used: BTreeSet<&'static str>,
}

#[derive(Default)]
struct Findings {
    tables: BTreeMap<String, Evidence>,
    /// Each try starts a process, so a key that several tables share is tried once.
    tried: BTreeSet<(&'static str, String)>,
    mistakes: Vec<String>,
}

struct Trial<'a> {
    sample: Completed,
    findings: &'a mut Findings,
}

impl Trial<'_> {
    /// Whether the schema takes the sample with this change, and what `wasmill check` says if it does not.
    fn with(&mut self, table: &str, key: &str, value: Option<&str>) -> (bool, Option<String>) {
        let mut manifest = self.sample.manifest.clone();
        let keys = manifest.pointer_mut(table).and_then(Value::as_object_mut).unwrap();
        match value {
            Some(value) => keys.insert(key.to_owned(), value.into()),
            None => keys.remove(key),
        };
        let is_valid = validate(&manifest).is_ok();
        let outcome = self.sample.check(&manifest);
        assert!(matches!(outcome.status, Some(0 | 2)), "{table}/{key} = {value:?}: {outcome:?}");
        if outcome.status == Some(0) && !is_valid {
            self.findings.mistakes.push(format!("{table}/{key}: only `wasmill check` takes {value:?}"));
        }
        (is_valid, (outcome.status != Some(0)).then_some(outcome.stderr))
    }

    fn evidence(&mut self, table: &Value) -> &mut Evidence {
        self.findings.tables.entry(table.to_string()).or_default()
    }

    /// Tries each key of the table at `pointer` that is in `part`, and the tables within it.
    fn table(&mut self, pointer: &str, part: &Value, schema: &'static Value) {
        let tables: Vec<_> = forms(schema).into_iter().filter(|form| form["type"] == "object").collect();
        let name_of = |table: &'static Value| table["properties"]["type"]["enum"][0].as_str();
        let Some(table) =
            tables.iter().copied().find(|table| name_of(table).is_none_or(|name| part["type"] == name))
        else {
            return;
        };
        // Which keys a node expects may depend on its others, so each sample of one is asked.
        if table.get("properties").is_some()
            && (name_of(table).is_some() || self.evidence(table).expected.is_empty())
        {
            let (is_valid, refusal) = self.with(pointer, NONSENSE, Some(""));
            assert!(!is_valid, "{pointer}: the schema takes an unknown key");
            let expected = listed(&refusal.unwrap_or_default(), &format!("{NONSENSE}`"));
            self.evidence(table).expected.extend(expected.unwrap_or_default());
        }
        for (name, schema) in keys(table) {
            for (key, value) in members(part).filter(|(key, _)| [key.as_str(), ANY].contains(&name)) {
                self.evidence(table).used.insert(name);
                if self.findings.tried.insert((name, schema.to_string())) {
                    if name != "type" && texts(&table["required"]).any(|required| required == name) {
                        self.with(pointer, key, None);
                    }
                    if value.is_string() {
                        let types = tables.iter().filter_map(|table| name_of(table)).map(str::to_owned);
                        self.words(
                            pointer,
                            key,
                            if name == "type" { types.collect() } else { words(schema) },
                        );
                    }
                }
                if value.is_object() {
                    self.table(&format!("{pointer}/{key}"), value, schema);
                }
            }
        }
    }

    /// Compares what text a key takes. `words` are those that the schema lists.
    fn words(&mut self, table: &str, key: &str, words: BTreeSet<String>) {
        let (takes_any, refusal) = self.with(table, key, Some(NONSENSE));
        let refusal = refusal.unwrap_or_default();
        let mistake = match listed(&refusal, &format!("unknown value \"{NONSENSE}\"")) {
            Some(known) => (known != words).then(|| format!("the schema has {words:?} for {known:?}")),
            None if takes_any && ["not a duration", "not a size"].iter().any(|it| refusal.contains(it)) => {
                Some("the schema takes any text".to_owned())
            }
            None => words.iter().find_map(|word| self.with(table, key, Some(word)).1),
        };
        self.findings.mistakes.extend(mistake.map(|mistake| format!("{table}/{key}: {mistake}")));
    }
}

impl Findings {
    /// Adds what is amiss with the tables in `schema`, now that every sample has been tried.
    fn conclude(&mut self, path: &str, schema: &'static Value) {
        for table in forms(schema) {
            let path = texts(&table["properties"]["type"]["enum"])
                .fold(path.to_owned(), |path, name| format!("{path}({name})"));
            let Evidence { expected, used } = &*self.tables.entry(table.to_string()).or_default();
            for key in expected.iter().filter(|key| table["properties"].get(key).is_none()) {
                self.mistakes.push(format!("{path}/{key}: it is read, but by no settings struct"));
            }
            for (key, _) in keys(table).into_iter().filter(|(key, _)| !used.contains(key)) {
                self.mistakes
                    .push(format!("{path}/{key}: tests/manual/every-key.toml does not use this key"));
            }
            if table.get("properties").is_some() && expected.is_empty() {
                self.mistakes.push(format!("{path}: `wasmill check` listed no keys"));
            }
            keys(table).into_iter().for_each(|(key, schema)| self.conclude(&format!("{path}/{key}"), schema));
        }
    }
}

#[test]
fn it_has_the_keys_and_words_that_the_parser_has() {
    let mut findings = Findings::default();
    for text in include_str!("every-key.toml").split("\n\n") {
        let part = manifests::parse(text).unwrap();
        let sample = Completed::new(manifests::with_inputs(part.clone()));
        sample.judge().unwrap_or_else(|mistake| panic!("{text}\n{mistake}"));
        Trial { sample, findings: &mut findings }.table("", &part, &SCHEMA);
    }
    findings.conclude("", &SCHEMA);
    assert_none(findings.mistakes);
}

#[test]
fn a_variable_may_stand_for_a_word_a_duration_or_a_size() {
    let part = json!({ "state": { "backend": "${A}", "memory": "${B}MB" }, "restart": { "delay": "${C}" } });
    validate(&Completed::new(part).manifest).unwrap();
}

#[test]
fn a_new_projects_manifest_names_a_copy_of_it() {
    let project = Project::template("go");
    let manifest = std::fs::read_to_string(project.path("pipeline.toml")).unwrap();
    let copy = manifest.lines().next().and_then(|line| line.strip_prefix("#:schema ")).unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&std::fs::read(project.path(copy)).unwrap()).unwrap(),
        *SCHEMA
    );
}
