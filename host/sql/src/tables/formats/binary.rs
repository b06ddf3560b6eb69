//! `avro`, `avro-confluent` and `protobuf`: where a table's schema and its registry are.

use itertools::Itertools;
use wasmill_core::plan::Role;

use super::{Format, Kind, avro};
use crate::error::{Error, Result};
use crate::graph::{Node, Setting};
use crate::scalar::Type;
use crate::script::{Property, local_path, parse_flag};
use crate::tables::Column;

impl Format<'_> {
    pub fn is_binary(&self) -> bool {
        matches!(self.kind, Kind::Avro | Kind::AvroConfluent | Kind::Protobuf)
    }

    /// An option that Flink also takes under its older name.
    fn registry_option(&self, option: &str) -> Option<&Property> {
        self.option(option).or_else(|| self.option(&format!("schema-registry.{option}")))
    }

    /// The URL of its registry, if it has one.
    pub fn registry(&self) -> Result<Option<&Property>> {
        match self.registry_option("url") {
            None if self.kind == Kind::AvroConfluent => self.properties.required(&self.key("url")).map(Some),
            url => Ok(url),
        }
    }

    /// Sets the node's keys that start with `prefix`, for datums that have each column under the name beside it.
    pub fn set_schema(&self, node: &mut Node, prefix: &str, columns: &[(&Column, &str)]) -> Result<()> {
        let key = |name: &str| format!("{prefix}{name}");
        let (is_source, registry) = (node.role == Role::Source, self.registry()?);
        let is_file = node.kind() == "file";
        node.set(&key("format"), if self.kind == Kind::Protobuf { "protobuf" } else { "avro" });
        match registry {
            Some(url) if is_file => return Err(url.mistake("only a table of Kafka has a schema registry")),
            Some(url) => node.set("schema_registry", url),
            None => {}
        }
        self.option("basic-auth.user-info").into_iter().for_each(|it| node.set("schema_registry_login", it));
        if let Some(subject) = self.registry_option("subject").filter(|_| !is_source) {
            node.set(&key("subject"), subject);
        }
        if let Some(class) = self.option("message-class-name") {
            node.set(&key("message"), class);
        }
        let is_legacy =
            self.properties.parse(&self.key("timestamp_mapping.legacy"), parse_flag)?.unwrap_or(true);
        match self.option("schema") {
            // What is read names its writer's schema, or holds it.
            _ if is_source && (registry.is_some() || (is_file && self.kind == Kind::Avro)) => {}
            Some(schema) => {
                node.set(&key("schema"), schema.written(local_path(&schema.value)));
                // The node checks that the schema has them.
                node.set(
                    &key("schema_fields"),
                    Setting::Fixed(columns.iter().map(|(_, name)| name).join("\n")),
                );
            }
            None if self.kind != Kind::Protobuf => {
                node.set(&key("schema"), avro::schema(columns, is_legacy)?)
            }
            None if registry.is_some() => {}
            None => {
                let (schema, url) = (self.key("schema"), self.key("url"));
                let registry =
                    if is_file { String::new() } else { format!(", or a schema registry in `{url}`") };
                let cause =
                    format!("wasmill loads no Java class; give the `.proto` file in `{schema}`{registry}");
                return Err(Error::new(self.span, cause));
            }
        }
        Ok(())
    }

    /// Has a source read the values of Protobuf as the types of `columns` ask.
    pub(super) fn set_protobuf_options(&self, node: &mut Node, columns: &[&Column]) -> Result<()> {
        // Flink reads an enum as either, and has these types only as rows.
        let is_well_known = |ty: &Type| {
            let Type::Row(members) = ty else { return false };
            let has_only = |names: &[&str]| members.iter().all(|(name, _)| names.contains(&name.as_str()));
            has_only(&["seconds", "nanos"]) || has_only(&["value"])
        };
        let mut all = Vec::new();
        columns.iter().for_each(|column| list_paths(column.name.clone(), &column.ty, &mut all));
        for (key, is_it) in
            [("as_numbers", Type::is_integer as fn(&Type) -> bool), ("as_objects", is_well_known)]
        {
            let paths = Vec::from_iter(all.iter().filter(|(_, ty)| is_it(ty)).map(|(path, _)| &**path));
            if !paths.is_empty() {
                node.set(&format!("protobuf.{key}"), paths);
            }
        }
        if self.properties.flag(&self.key("read-default-values"))? {
            node.set("protobuf.defaults", true);
        }
        Ok(())
    }
}

/// Adds `path` and those inside it, each with the type of its values. An array or a map has that of its elements.
fn list_paths<'a>(path: String, ty: &'a Type, paths: &mut Vec<(String, &'a Type)>) {
    if let Type::Array(inner) | Type::Map(_, inner) = ty {
        return list_paths(path, inner, paths);
    } else if let Type::Row(members) = ty {
        members.iter().for_each(|(name, ty)| list_paths(format!("{path}.{name}"), ty, paths));
    }
    paths.push((path, ty));
}
