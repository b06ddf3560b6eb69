//! Makes a whole pipeline of a part of one, so that `wasmill check` and the schema can judge it.

use std::path::Path;
use std::sync::LazyLock;

use wasmill_tests::peer::with_schemas;
use wasmill_tests::{Job, Outcome, Project, Value, guest, json};

use crate::{CheckResult, check_result};

const SECTIONS: [&str; 3] = ["sources", "operators", "sinks"];
const STAND_IN: &str = "stand_in";

/// What `wasmill schema` prints.
pub static SCHEMA: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(&Project::new("").wasmill(&["schema"]).succeeds().stdout).unwrap());

pub fn parse(toml: &str) -> Result<Value, String> {
    toml::from_str(toml).map_err(|error| error.to_string())
}

pub fn validate(manifest: &Value) -> CheckResult {
    static COMPILED: LazyLock<(boon::Schemas, boon::SchemaIndex)> = LazyLock::new(|| {
        let mut compiler = boon::Compiler::new();
        let mut schemas = boon::Schemas::new();
        compiler.add_resource("urn:wasmill:manifest", SCHEMA.clone()).unwrap();
        let index = compiler.compile("urn:wasmill:manifest", &mut schemas).unwrap();
        (schemas, index)
    });
    COMPILED.0.validate(manifest, COMPILED.1).map_err(|error| format!("{error:#}"))
}

/// A sample may build on those before it on its page, so each is laid over them.
///
/// A table with a `type` replaces that of its name. Keys that the top level lacks belong to a source.
pub fn lay_over(earlier: &mut Value, sample: Value) {
    fn merge(earlier: &mut Value, later: Value) {
        match later {
            Value::Object(keys) if earlier.is_object() && !keys.contains_key("type") => {
                keys.into_iter().for_each(|(key, value)| merge(&mut earlier[key], value));
            }
            later => *earlier = later,
        }
    }
    if is_whole(&sample) {
        *earlier = sample;
    } else if members(&sample).any(|(key, _)| SCHEMA["properties"].get(key).is_some()) {
        merge(earlier, sample);
    } else {
        let source = first_source(earlier);
        merge(&mut earlier["sources"][source], sample);
    }
}

pub fn is_whole(manifest: &Value) -> bool {
    manifest.get("sources").is_some() && manifest.get("sinks").is_some()
}

pub fn members(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

/// The texts in a value that is one or a list of them.
pub fn texts(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str)
}

/// The name of a manifest's first source, which it is given if it has none.
fn first_source(manifest: &mut Value) -> String {
    if manifest.get("sources").is_none() {
        manifest["sources"][STAND_IN] = source();
    }
    members(&manifest["sources"]).next().map_or(STAND_IN, |(name, _)| name).to_owned()
}

fn source() -> Value {
    json!({ "type": "file", "path": "stand-in.jsonl", "time": { "field": "at" } })
}

/// The streams that a manifest's nodes read.
fn streams(manifest: &Value) -> Vec<String> {
    let nodes = SECTIONS.iter().flat_map(|section| members(&manifest[section]));
    let inputs = nodes.flat_map(|(_, node)| ["input", "left", "right", "broadcast"].map(|key| &node[key]));
    inputs.flat_map(texts).map(str::to_owned).collect()
}

/// Gives a part of a manifest a source for each node that it reads and lacks.
pub fn with_inputs(mut part: Value) -> Value {
    for name in streams(&part).iter().filter_map(|stream| stream.split('.').next()) {
        if SECTIONS[..2].iter().all(|section| part[section].get(name).is_none()) {
            part["sources"][name] = source();
        }
    }
    part
}

/// A manifest with stand-ins for the files and components that it names, and for a source or sink if it has none.
pub struct Completed {
    pub manifest: Value,
    project: Project,
}

impl Completed {
    pub fn new(mut manifest: Value) -> Self {
        let streams = streams(&manifest);
        let source = first_source(&mut manifest);
        if manifest.get("sinks").is_none() {
            manifest["sinks"]["stand_in_sink"] = json!({ "type": "stdout", "input": source });
        }
        let project = with_schemas(Project::new(""));
        let make = |path: &str, content: &[u8]| {
            assert!(
                Path::new(path).is_relative() && !path.contains(".."),
                "{path} is outside its sample's folder"
            );
            project.write(&path.replace('*', "any"), content);
        };
        for path in members(&manifest["sources"]).filter_map(|(_, source)| source["path"].as_str()) {
            make(&if path.contains('.') { path.to_owned() } else { format!("{path}/any.jsonl") }, b"");
        }
        let operators = manifest.get_mut("operators").and_then(Value::as_object_mut);
        for (name, operator) in operators.into_iter().flatten() {
            let functions = &operator["functions"];
            if let Some(component) = functions.as_str().or(functions["component"].as_str()) {
                make(component, &std::fs::read(guest("suite-rust")).unwrap());
            }
            let Some(component) = operator["component"].as_str() else { continue };
            make(component, &std::fs::read(guest("record-interface-guest")).unwrap());
            texts(&operator["allow"]["folders"]).for_each(|folder| make(&format!("{folder}/any"), b""));
            let outputs = streams.iter().filter_map(|stream| stream.strip_prefix(name)?.strip_prefix('.'));
            let outputs: Vec<_> = outputs.filter(|output| !["late", "errors"].contains(output)).collect();
            if operator["type"] == "window" {
                operator["config"]["role"] = "aggregate".into();
            }
            operator["config"]["outputs"] = outputs.into();
        }
        Self { manifest, project }
    }

    /// Runs `wasmill check` on its manifest or a variant of it. That connects to nothing.
    pub fn check(&self, manifest: &Value) -> Outcome {
        let text = toml::to_string(manifest).unwrap();
        let mut command =
            self.project.write("pipeline.toml", &text).command(&["check", "pipeline.toml", "--fresh"]);
        let variables = text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        for name in variables.chain(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]) {
            command.env(name, value_of(name));
        }
        Job::spawn(command).wait()
    }

    /// Both `wasmill check` and the schema must take it.
    pub fn judge(&self) -> CheckResult {
        check_result(self.check(&self.manifest)).and_then(|()| validate(&self.manifest))
    }
}

/// A value that suits an environment variable, by its name.
fn value_of(variable: &str) -> &'static str {
    let known = [
        ("POSTGRES", "postgres://user@127.0.0.1:1/database"),
        ("REDIS", "redis://127.0.0.1:1"),
        ("BROKERS", "127.0.0.1:1"),
    ];
    known.iter().find(|(word, _)| variable.contains(word)).map_or("stand-in", |(_, value)| value)
}
