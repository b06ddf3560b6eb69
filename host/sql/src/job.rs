//! A script or a lone query as the manifest of a job.

use std::path::Path;

use anyhow::Result;
use wasmill_core::manifest::{Document, Location};
use wasmill_core::registry::Registry;

use crate::error::Error;
use crate::items::{Text, Writer, aliases, resolve};
use crate::script::{self, Statement};
use crate::session::{Delivery, Session};
use crate::shown::{self, Executed};
use crate::stack::with_deep_stack;
use crate::tables::inferred::Sampler;

/// What a script comes to.
pub struct Script {
    /// Its job, unless no statement reads rows.
    pub job: Option<Document>,
    /// The plan of each `EXPLAIN`.
    pub explained: Vec<String>,
}

/// The job of a lone query, whose sink is `result`, and what its rows are like.
pub struct Answer {
    /// The job.
    pub document: Document,
    /// The names of the columns.
    pub columns: Vec<String>,
    /// Whether rows are retracted.
    pub updates: bool,
    /// For each key of its `ORDER BY` that is a column: its number, whether it descends, and whether nulls come first.
    pub order: Vec<(usize, bool, bool)>,
}

/// A script with its `--set` arguments.
struct Planner<'a> {
    path: &'a Path,
    text: Text<'a>,
    settings: &'a [String],
    /// Has only those.
    bare: Document,
    session: Session<'a>,
}

impl<'a> Planner<'a> {
    fn new(path: &'a Path, text: &'a str, settings: &'a [String], registry: &'a Registry) -> Self {
        let bare = Document::planned(path, text, Vec::new(), settings);
        let root = bare.root();
        root.ignore_rest();
        let sources = root.at("sources");
        let changelogs = sources.keys().filter(|name| sources.at(name).optional("changelog") == Some(true));
        let sampler = Sampler { registry, folder: path.parent().unwrap_or(Path::new("")), settings };
        let session = Session::new(sampler, changelogs.map(str::to_owned).collect());
        drop((sources, root));
        Self {
            path,
            text: Text { text, offset: Some(0), whole: Location::File(0..0) },
            settings,
            bare,
            session,
        }
    }

    /// The value of `plan`, or its mistake as it is shown.
    fn run<T>(&mut self, plan: impl FnOnce(&mut Session) -> Result<T, Error>) -> Result<T> {
        let planned = plan(&mut self.session);
        if let Err(error) = &planned {
            self.bare.problems.add(&self.text.locate(error.span), &error.message);
        }
        self.bare.problems.check()?;
        planned.map_err(|error| anyhow::anyhow!(error.message))
    }

    fn document(&mut self, executed: &[Executed]) -> Result<Option<Document>> {
        let graph = self.run(|session| session.finish())?;
        if graph.nodes.is_empty() {
            return Ok(None);
        }
        let writer = Writer { text: &self.text, zone: graph.zone(), expands: true };
        let mut root = writer.items(&self.session.options.job, &self.text.whole);
        let aliases = graph.ends().flat_map(|name| aliases(&graph, name)).collect();
        let planned = Vec::from_iter(graph.nodes.keys().cloned());
        let statements = shown::statements(&self.text, executed, &graph);
        writer.add(graph, &mut root);
        let mut document = Document::planned(self.path, self.text.text, root, self.settings);
        resolve(document.items_mut(), &aliases, &planned);
        document.statements = statements;
        Ok(Some(document))
    }
}

/// Plans `text` as if it were the script at `path`. Each of `settings` sets a key of its manifest.
pub fn script(path: &Path, text: &str, settings: &[String], registry: &Registry) -> Result<Script> {
    with_deep_stack(|| {
        let mut planner = Planner::new(path, text, settings, registry);
        let executed: Vec<_> = planner.run(|session| {
            script::parse(text)?.into_iter().map(|(it, span)| session.execute_noting(it, span)).collect()
        })?;
        Ok(Script { job: planner.document(&executed)?, explained: planner.session.explained })
    })
}

/// Plans a query, which other statements may precede. If it `wants_final` rows and its input ends, they come once and
/// in order. Otherwise they come as they change, and it is for their reader to put them in order.
pub fn query(text: &str, settings: &[String], wants_final: bool, registry: &Registry) -> Result<Answer> {
    with_deep_stack(|| {
        let mut planner = Planner::new(Path::new("query"), text, settings, registry);
        let (columns, updates, order) = planner.run(|session| {
            let (mut query, span) = session.up_to_query(text)?;
            let bound = session.bind(&mut query).map_err(|error| error.within(span))?;
            let place = |id| bound.outputs.iter().position(|(_, output)| *output == id);
            let order = Vec::from_iter(
                bound
                    .order
                    .iter()
                    .map_while(|it| Some((place(it.column)?, it.is_descending, it.nulls_first))),
            );
            let columns = bound.outputs.iter().map(|(name, _)| name.clone()).collect();
            let delivery = if wants_final || order.len() < bound.order.len() {
                Delivery::Final
            } else {
                Delivery::Unordered
            };
            let updates =
                session.select(bound, &query, delivery, span).map_err(|error| error.within(span))?;
            Ok((columns, updates, order))
        })?;
        Ok(Answer { document: planner.document(&[])?.expect("a query has nodes"), columns, updates, order })
    })
}

impl Session<'_> {
    fn execute_noting(
        &mut self,
        statement: Statement,
        span: sqlparser::tokenizer::Span,
    ) -> Result<Executed, Error> {
        let targets = match &statement {
            Statement::Insert(inserts) => inserts.iter().map(|insert| insert.table.value.clone()).collect(),
            _ => Vec::new(),
        };
        let known = self.graph().nodes.len();
        self.execute(statement, span)?;
        Ok(Executed { span, added: self.graph().nodes.keys().skip(known).cloned().collect(), targets })
    }

    /// Carries out the definitions in `text`, and returns the query that ends it.
    pub(crate) fn up_to_query(
        &mut self,
        text: &str,
    ) -> Result<(script::Query, sqlparser::tokenizer::Span), Error> {
        let mut statements = script::parse(text)?;
        let last = statements.pop();
        for (statement, span) in statements {
            if matches!(statement, Statement::Select(_) | Statement::Insert(_) | Statement::Explain(_)) {
                return Err(Error::new(span, "only definitions and `SET` may come before the query"));
            }
            self.execute(statement, span)?;
        }
        match last {
            Some((Statement::Select(query), span)) => Ok((query, span)),
            other => {
                let span = other.map_or(sqlparser::tokenizer::Span::empty(), |(_, span)| span);
                Err(Error::new(span, "expected a query, such as `SELECT … FROM …`"))
            }
        }
    }
}
