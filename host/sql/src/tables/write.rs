//! Adds the nodes that write a table.

use itertools::Itertools;

use super::connectors::Sink;
use super::{Column, Origin, Rows, Table};
use crate::error::{At, Result};
use crate::graph::{Graph, Node};
use crate::scalar::{Expr, Type};
use crate::script::Options;

/// The rows as a connector is given them.
pub struct Written<'a> {
    values: Vec<(&'a Column, Expr)>,
    pub updates: bool,
    /// The names of columns that tell the rows apart.
    pub key: Option<Vec<String>>,
}

impl Written<'_> {
    /// The value of a column that is written.
    pub fn value(&self, column: &Column) -> Expr {
        let found = self.values.iter().find(|(known, _)| known.name == column.name);
        found.expect("each column that is written has a value").1.clone()
    }
}

impl Table {
    /// The columns that an `INSERT` gives values.
    pub fn sink_columns(&self) -> Vec<(String, Type)> {
        self.written().map(|column| (column.name.clone(), column.ty.clone())).collect()
    }

    pub(super) fn written(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.is_written())
    }

    /// Adds the sink, and what must come before it.
    pub fn write(&self, graph: &mut Graph, rows: Rows, options: &Options) -> Result<()> {
        let connector = self.connector()?;
        let write = connector.write.ok_or_else(|| self.cannot("be written", connector))?;
        let Rows { mut stream, columns, updates, key } = rows;
        let mut values = self.written().zip(columns).collect_vec();
        let key = key.map(|key| key.iter().map(|&at| values[at].0.name.clone()).collect());
        if let Some(filter) = self.enforce_not_null(&stream, &mut values, options).at(self.name.span)? {
            stream = graph.add(&self.helper("not-null"), filter);
        }

        let Sink { node, fields, upsert_key } = write(self, &Written { values, updates, key })?;
        stream = graph.add(&self.helper("rows"), Node::select(&stream, fields, self.name.span));
        if updates && !upsert_key.is_empty() {
            let upsert = Node::operator("upsert", &stream, self.name.span).with("key", upsert_key);
            stream = graph.add(&self.helper("upsert"), upsert);
        }
        graph.add(&self.name.value, node.with("input", stream));
        Ok(())
    }

    /// Makes a null in a `NOT NULL` column a bad record, or gives the filter that drops its row.
    fn enforce_not_null(
        &self,
        input: &str,
        values: &mut [(&Column, Expr)],
        options: &Options,
    ) -> Result<Option<Node>, String> {
        let mut tests = Vec::new();
        for (column, value) in values {
            match column.origin {
                Origin::Physical { not_null: true } if options.drops_nulls => {
                    tests.push(Expr::call("IS NOT NULL", vec![value.clone()])?);
                }
                Origin::Physical { not_null: true } => {
                    let cause = format!("a null, but `{}` of `{}` is NOT NULL", column.name, self.name.value);
                    *value = value.clone().refusing_null(&cause);
                }
                _ => {}
            }
        }
        let mut tests = tests.into_iter();
        let Some(first) = tests.next() else { return Ok(None) };
        let all = tests.try_fold(first, |all, test| Expr::call("AND", vec![all, test]))?;
        Ok(Some(Node::operator("filter", input, self.name.span).with("where", all)))
    }
}
