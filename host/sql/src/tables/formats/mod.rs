//! Flink's formats, as the format keys of a source or a sink and the expressions that convert each column.

mod avro;
mod binary;
mod debezium;

use itertools::Itertools;
use sqlparser::tokenizer::Span;
use wasmill_core::message::alternatives;
use wasmill_core::retraction;

use super::connectors::{Field, Fields, Found};
use super::write::Written;
use super::{Column, Properties, names};
use crate::error::{At, Error, Result};
use crate::graph::{self, Node, Setting};
use crate::scalar::{self, Decoding, Encoding, Expr, Type};
use crate::script::Property;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Json,
    Csv,
    Raw,
    Parquet,
    Avro,
    AvroConfluent,
    Protobuf,
    Debezium,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Csv => "csv",
            Self::Raw => "raw",
            Self::Parquet => "parquet",
            Self::Avro => "avro",
            Self::AvroConfluent => "avro-confluent",
            Self::Protobuf => "protobuf",
            Self::Debezium => "debezium-json",
        }
    }

    /// As [`Properties::check`] takes them.
    fn options(self) -> &'static [&'static str] {
        match self {
            Self::Json => &[
                "ignore-parse-errors",
                "timestamp-format.standard",
                "fail-on-missing-field=false",
                "map-null-key.mode=FAIL",
                "encode.decimal-as-plain-number=true",
                "encode.ignore-null-fields=false",
            ],
            Self::Csv => &[
                "ignore-parse-errors",
                "field-delimiter",
                "array-element-delimiter=;",
                "null-literal",
                "disable-quote-character",
                "quote-character=\"",
                "allow-comments=false",
                "write-bigdecimal-in-scientific-notation=false",
            ],
            Self::Raw => &["charset"],
            Self::Parquet => &["compression=snappy", "utc-timezone=true"],
            Self::Avro => &["schema", "timestamp_mapping.legacy", "codec=deflate", "encoding=binary"],
            Self::AvroConfluent => &[
                "schema",
                "url",
                "subject",
                "schema-registry.url",
                "schema-registry.subject",
                "basic-auth.credentials-source=USER_INFO",
                "basic-auth.user-info",
            ],
            Self::Protobuf => &[
                "message-class-name",
                "ignore-parse-errors",
                "read-default-values",
                "schema",
                "url",
                "subject",
                "basic-auth.credentials-source=USER_INFO",
                "basic-auth.user-info",
            ],
            Self::Debezium => &[
                "schema-include",
                "ignore-parse-errors",
                "timestamp-format.standard",
                "decimal.handling.mode",
                "map-null-key.mode=FAIL",
                "encode.decimal-as-plain-number=true",
                "encode.ignore-null-fields=false",
            ],
        }
    }
}

/// The field that holds a line of text.
const LINE: &str = "line";

/// The format that an option of a table names.
pub struct Format<'a> {
    pub kind: Kind,
    pub span: Span,
    /// The start of its own options, such as `value.json.`.
    prefix: String,
    properties: &'a Properties,
}

impl<'a> Format<'a> {
    /// `key` is `format`, or ends in it.
    pub fn new(properties: &'a Properties, key: &str, kinds: &[Kind]) -> Result<Self> {
        let Property { value, span, .. } = properties.required(key)?;
        let kind = kinds.iter().find(|kind| kind.name() == value).ok_or_else(|| {
            let hint = alternatives(value, &kinds.iter().map(|kind| kind.name()).collect_vec());
            Error::new(*span, format!("the format `{value}` is not supported here{hint}"))
        })?;
        let prefix = format!("{}{value}.", key.trim_end_matches("format"));
        Ok(Self { kind: *kind, span: *span, prefix, properties })
    }

    pub fn options(&self) -> impl Iterator<Item = String> {
        self.kind.options().iter().map(|option| self.key(option))
    }

    fn key(&self, option: &str) -> String {
        format!("{}{option}", self.prefix)
    }

    pub fn option(&self, option: &str) -> Option<&Property> {
        self.properties.get(&self.key(option))
    }

    pub fn decoding(&self) -> Result<Decoding> {
        let is_lenient = self.properties.flag(&self.key("ignore-parse-errors"))?;
        Ok(if is_lenient { Decoding::Lenient } else { Decoding::Strict })
    }

    pub fn encoding(&self) -> Result<Encoding> {
        let standards = [("SQL", Encoding::Sql), ("ISO-8601", Encoding::Iso)];
        self.properties.word(&self.key("timestamp-format.standard"), &standards)
    }

    /// Sets a source's keys for records that hold these columns.
    pub fn read(&self, node: &mut Node, columns: &[&Column]) -> Result<Found> {
        let decoding = self.decoding()?;
        let by_name =
            |column: &&Column| (column.name.clone(), Field::new(&column.name, &column.ty, decoding));
        let mut found: Found = columns.iter().map(by_name).collect();
        match self.kind {
            // Any spelling of a time is read, but the option must be one of Flink's.
            Kind::Json => self.encoding().map(|_| node.set("format", "json"))?,
            Kind::Csv => {
                self.set_dialect(node, columns)?;
                node.set("header", names(columns));
                node.set("trim", false);
                node.set("pad", decoding.is_lenient());
                node.set("null", Vec::from_iter(self.option("null-literal")));
                let kind = |it: &&Column| if decoding.is_lenient() { "text" } else { cell_type(&it.ty) };
                node.set("columns", graph::table(columns.iter().map(|it| (&*it.name, kind(it).into()))));
                for column in columns.iter().filter(|column| matches!(column.ty, Type::Array(_))) {
                    let array = &mut found[&column.name].value;
                    *array = unless_empty(&column.name, array.clone()).at(column.span)?;
                }
            }
            Kind::Raw => {
                let column = self.raw_column(columns)?;
                found[&column.name] = Field::new(LINE, &column.ty, decoding);
                node.set("format", "lines");
                self.option("charset").into_iter().for_each(|charset| node.set("encoding", charset));
            }
            Kind::Avro | Kind::AvroConfluent => self.set_schema(node, "", &by_own_names(columns))?,
            Kind::Protobuf => {
                self.set_schema(node, "", &by_own_names(columns))?;
                self.set_protobuf_options(node, columns)?;
            }
            Kind::Debezium => {
                self.encoding().map(|_| node.set("format", "debezium-json"))?;
                self.set_encodings(node, columns)?;
            }
            Kind::Parquet => node.set("format", "parquet"),
        }
        Ok(found)
    }

    /// Sets a sink's keys for records that hold these columns, and gives the fields of such a record.
    pub fn write(
        &self,
        node: &mut Node,
        columns: &[&Column],
        rows: &Written<'_>,
        has_marks: bool,
    ) -> Result<Fields> {
        let encoding = self.encoding()?;
        let encoded = |column: &&Column| (column.name.clone(), rows.value(column).encode(encoding));
        let mut fields: Fields = columns.iter().map(encoded).collect();
        let stored = || columns.iter().map(|column| (column.name.clone(), rows.value(column))).collect();
        let mark = has_marks.then_some(retraction::FIELD);
        match self.kind {
            Kind::Json => node.set("format", "json"),
            Kind::Csv => {
                self.set_dialect(node, columns)?;
                node.set("header", false);
                node.set("escape_formulas", false);
                node.set("columns", columns.iter().map(|column| &*column.name).chain(mark).collect_vec());
                self.option("null-literal").into_iter().for_each(|null| node.set("null", null));
                for (column, (_, value)) in
                    columns.iter().zip(&mut fields).filter(|(it, _)| it.ty.is_composite())
                {
                    *value = join(rows.value(column)).at(column.span)?;
                }
            }
            kind if has_marks && (kind == Kind::Raw || self.is_binary()) => {
                let cause = format!("the rows are updated, and `{}` cannot mark a retraction", kind.name());
                return Err(Error::new(self.span, cause));
            }
            Kind::Raw => {
                self.require_utf8()?;
                fields = vec![(LINE.to_owned(), rows.value(self.raw_column(columns)?))];
                node.set("format", "lines");
            }
            Kind::Parquet => {
                let types = columns.iter().map(|column| (&*column.name, parquet_type(&column.ty)));
                fields = stored();
                node.set("format", "parquet");
                node.set("columns", graph::table(types.chain(mark.map(|mark| (mark, "boolean".into())))));
            }
            Kind::Avro | Kind::AvroConfluent | Kind::Protobuf => {
                fields = stored();
                self.set_schema(node, "", &by_own_names(columns))?;
            }
            Kind::Debezium => {
                node.set("format", "debezium-json");
                if self.properties.flag(&self.key("schema-include"))? {
                    let kind = |ty: &Type| if ty.is_composite() { "json".into() } else { parquet_type(ty) };
                    fields = stored();
                    node.set("columns", graph::table(columns.iter().map(|it| (&*it.name, kind(&it.ty)))));
                }
            }
        }
        Ok(fields)
    }

    fn set_dialect(&self, node: &mut Node, columns: &[&Column]) -> Result<()> {
        columns.iter().copied().try_for_each(check_cell)?;
        node.set("format", "csv");
        let delimiter = self.option("field-delimiter").map(|it| it.written(&unescape(&it.value)));
        node.set("delimiter", delimiter.unwrap_or(",".into()));
        node.set("quoted", !self.properties.flag(&self.key("disable-quote-character"))?);
        Ok(())
    }

    pub fn require_utf8(&self) -> Result<()> {
        self.properties.word(&self.key("charset"), &[("UTF-8", ())])
    }

    pub fn raw_column<'c>(&self, columns: &[&'c Column]) -> Result<&'c Column> {
        match columns {
            [column] if column.ty.is_text() => Ok(column),
            [column] => Err(Error::unsupported(column.span, format!("{} in the format `raw`", column.ty))),
            _ => Err(Error::new(self.span, format!("`raw` holds one column, and not {}", columns.len()))),
        }
    }
}

fn by_own_names<'a>(columns: &[&'a Column]) -> Vec<(&'a Column, &'a str)> {
    columns.iter().map(|&column| (column, column.name.as_str())).collect()
}

/// A delimiter may be written as in Java.
fn unescape(text: &str) -> String {
    let code = text.strip_prefix("\\u").and_then(|digits| u32::from_str_radix(digits, 16).ok());
    code.and_then(char::from_u32).map_or(text.to_owned(), String::from)
}

/// How the CSV reader types a column. A float stays text, since it may be `NaN`.
fn cell_type(ty: &Type) -> &'static str {
    match ty {
        _ if ty.is_integer() => "integer",
        Type::Decimal(..) => "number",
        Type::Boolean => "boolean",
        Type::Date | Type::Time(_) | Type::Timestamp(_) | Type::TimestampLtz(_) => "time",
        _ => "text",
    }
}

fn parquet_type(ty: &Type) -> Setting {
    match ty {
        _ if ty.is_integer() => "integer".into(),
        _ if ty.is_timestamp() => "time".into(),
        _ if ty.is_composite() => "any".into(),
        Type::Decimal(precision, scale) => format!("decimal({precision}, {scale})").into(),
        Type::Float | Type::Double => "number".into(),
        Type::Boolean => "boolean".into(),
        Type::Date => "date".into(),
        _ => "text".into(),
    }
}

/// Refuses a type that a cell cannot hold.
fn check_cell(column: &Column) -> Result<()> {
    let fits = match &column.ty {
        Type::Array(element) => !element.is_composite(),
        Type::Row(members) => members.iter().all(|(_, ty)| !ty.is_composite()),
        ty => !ty.is_composite(),
    };
    let cause =
        || format!("`csv` cannot hold {}, but only simple values and arrays or rows of them", column.ty);
    if fits { Ok(()) } else { Err(Error::new(column.span, cause())) }
}

/// Makes an empty cell an array with no elements.
fn unless_empty(name: &str, array: Expr) -> Result<Expr, String> {
    let is_empty = Expr::call("=", vec![Expr::field(name, Type::STRING), Expr::text("")])?;
    let empty = Expr { kind: scalar::Kind::Literal("[]".to_owned()), ty: array.ty.clone() };
    Expr::call("CASE", vec![is_empty, empty, array])
}

/// The cell that holds an array or a row.
fn join(value: Expr) -> Result<Expr, String> {
    let texts = if let Type::Row(members) = &value.ty {
        let text = |(name, _): &(String, Type)| value.clone().member(name)?.cast(&Type::STRING);
        Expr::call("ARRAY", members.iter().map(text).try_collect()?)?
    } else {
        value.clone().cast(&Type::array(Type::STRING))?
    };
    let cell = Expr::call("ARRAY_JOIN", vec![texts, Expr::text(";"), Expr::text("")])?;
    Expr::call("CASE", vec![Expr::call("IS NULL", vec![value])?, Expr::null(Type::STRING), cell])
}
