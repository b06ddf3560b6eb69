//! Routes a node's output to the nodes that read it. Each record is scanned once, for all of them.

use std::sync::Arc;

use wasmill_core::batch::{BadRecord, Batch, Header, Keys, Projection, Row, RowKind};
use wasmill_core::json::{NullKey, Scanner};
use wasmill_core::key::Key;
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::plan::{Deletes, Emits, Input, MAIN, Routing, Shape, StandIn};
use wasmill_core::retraction::TOMBSTONE;
use wasmill_core::watermark::Stamper;

use super::plain_keys::{set_plain_compound_keys, set_plain_keys};
use super::targets::{Target, Targets};

/// One edge out of a stream. Columns are indexes into [`OutputStream::paths`].
#[derive(Clone)]
struct OutputEdge {
    target: Target,
    input: u16,
    key_columns: Option<Vec<usize>>,
    null_key: NullKey,
    field_columns: Vec<usize>,
    /// Whether a row keeps its envelope, where it gets no key.
    takes_envelopes: bool,
    /// The mark of a tombstone, if that arrives as a retraction.
    tombstone_column: Option<usize>,
    stand_ins: Vec<StandIn>,
    /// The columns that no record has had so far.
    unseen: Vec<usize>,
    has_had_a_record: bool,
    metrics: Arc<NodeMetrics>,
}

impl OutputEdge {
    fn needs_json(&self) -> bool {
        !self.field_columns.is_empty() || self.key_columns.as_ref().is_some_and(|columns| !columns.is_empty())
    }

    /// Gives these `rows` their keys, and drops those that can have none. Its stream has these `paths`.
    fn find_keys(
        &self,
        batch: &Batch,
        paths: &[String],
        rows: &mut Vec<u32>,
        keys: &mut Keys,
        targets: &mut Targets,
    ) {
        let Some(columns) = self.key_columns.as_deref().filter(|columns| !columns.is_empty()) else { return };
        let mut written = Vec::new();
        let mut dropped = Vec::new();
        let mut rest = &rows[..];
        while let [index, later @ ..] = match *columns {
            [only] => set_plain_keys(batch.column(only), rest, keys),
            _ => set_plain_compound_keys(batch, columns, rest, keys, &mut written),
        } {
            rest = later;
            let row = batch.row(*index as usize);
            let fields = columns.iter().map(|&column| (&*paths[column], row.field(column)));
            written.clear();
            match self.null_key.write_key(fields, row.value, &mut written) {
                Ok(()) => keys.set(*index as usize, Key::new(&written), &written),
                Err(cause) => {
                    targets.push_bad(self.target, row, cause);
                    dropped.push(*index);
                }
            }
        }
        if !dropped.is_empty() {
            rows.retain(|index| dropped.binary_search(index).is_err());
        }
    }

    /// Hands these `rows` to the target. `keys` are theirs if the edge is keyed, and otherwise empty.
    fn send(&self, batch: &mut Batch, rows: &[u32], keys: &Keys, targets: &mut Targets) {
        let keys = Some(keys).filter(|_| self.key_columns.is_some() || !self.takes_envelopes);
        let projection = Projection { keys, fields: Some(&self.field_columns), port: Some(self.input) };
        let is_tombstone = |&&index: &&u32| {
            self.tombstone_column
                .is_some_and(|column| batch.row(index as usize).field(column) == Some(b"true"))
        };
        // Only this edge takes a tombstone for a retraction.
        let suspects = if self.tombstone_column.is_some() { rows } else { &[] };
        let mut kinds: Vec<_> =
            suspects.iter().filter(is_tombstone).map(|&index| (index, RowKind::Retract)).collect();
        let mut swap_kinds = |batch: &mut Batch| {
            for (index, kind) in &mut kinds {
                std::mem::swap(&mut batch.headers_mut()[*index as usize].kind, kind);
            }
        };
        swap_kinds(batch);
        targets.extend(self.target, batch, rows, projection);
        swap_kinds(batch);
    }

    /// Keeps track of fields that never come, which would otherwise read as nulls in silence.
    fn note_fields(&mut self, paths: &[String], row: Row<'_>) {
        let is_first = !std::mem::replace(&mut self.has_had_a_record, true);
        let column_of = |&field: &usize| self.field_columns[field];
        let has = |column: usize| !row.fields[column].is_missing();
        self.unseen.retain(|&column| {
            let stands_in = |StandIn { expected, instead }: &StandIn| {
                expected.iter().any(|field| column_of(field) == column)
                    && instead.iter().map(column_of).all(has)
            };
            let is_missing = !has(column) && !self.stand_ins.iter().any(stands_in);
            match (is_missing, is_first) {
                (false, _) => self.metrics.saw_field(&paths[column]),
                (true, true) => self.metrics.missed_field(&paths[column], row.value),
                (true, false) => {}
            }
            is_missing
        });
    }
}

/// One stream of a node.
#[derive(Clone, Default)]
struct OutputStream {
    /// The fields that stamping reads come first.
    paths: Vec<String>,
    scanner: Option<Scanner>,
    is_stamped: bool,
    /// Whether a record that is not JSON is this node's bad record, not its readers'.
    demands_json: bool,
    keeps_envelopes: bool,
    edges: Vec<OutputEdge>,
}

impl OutputStream {
    fn columns(&mut self, paths: &[String]) -> Vec<usize> {
        let column = |path: &String| {
            self.paths.iter().position(|known| known == path).unwrap_or_else(|| {
                self.paths.push(path.clone());
                self.paths.len() - 1
            })
        };
        let columns = paths.iter().map(column).collect();
        if self.demands_json || !self.paths.is_empty() {
            let scanner = self.scanner.insert(Scanner::new(&self.paths));
            if self.is_stamped {
                scanner.expect_times();
            }
        }
        columns
    }
}

/// The streams of one instance of a node.
pub(super) struct Router {
    streams: Vec<OutputStream>,
    /// The rows of the stream at hand, and those of them that go on by the edge at hand.
    rows: Vec<u32>,
    edge_rows: Vec<u32>,
    keys: Keys,
}

impl Router {
    /// `stamp_fields` are the paths that the stamping of the main output reads.
    pub fn new(shape: &Shape, stamp_fields: Vec<String>) -> Self {
        let demands_json = shape.emits == Emits::UncheckedJson || !stamp_fields.is_empty();
        let mut main = OutputStream {
            is_stamped: !stamp_fields.is_empty(),
            paths: stamp_fields,
            demands_json,
            keeps_envelopes: shape.keeps_envelopes,
            ..OutputStream::default()
        };
        main.columns(&[]);
        Self { streams: vec![main], rows: Vec::new(), edge_rows: Vec::new(), keys: Keys::default() }
    }

    /// Adds an edge from `port` to input number `number` of the node that `metrics` belong to.
    pub fn connect(
        &mut self,
        port: u16,
        target: Target,
        number: u16,
        input: &Input,
        metrics: Arc<NodeMetrics>,
    ) {
        let port = usize::from(port);
        self.streams.resize_with(self.streams.len().max(port + 1), OutputStream::default);
        let stream = &mut self.streams[port];
        let key_columns =
            if let Routing::Keyed(key) = &input.routing { Some(stream.columns(key)) } else { None };
        let field_columns = stream.columns(&input.fields);
        let tombstone_column =
            (input.deletes == Deletes::ByKey).then(|| stream.columns(&[TOMBSTONE.to_owned()])[0]);
        let expected = (0..field_columns.len()).filter(|number| !input.probes.contains(number));
        // A join takes a missing key for null.
        let unseen = expected
            .map(|number| field_columns[number])
            .chain(key_columns.iter().flatten().copied())
            .collect();
        stream.edges.push(OutputEdge {
            target,
            input: number,
            key_columns,
            null_key: input.null_key,
            field_columns,
            takes_envelopes: input.takes_envelopes && stream.keeps_envelopes,
            tombstone_column,
            stand_ins: input.stand_ins.clone(),
            unseen,
            has_had_a_record: false,
            metrics,
        });
    }

    /// A scanner for the main output, whose findings [`Router::route`] takes from a batch that has them.
    pub fn main_scanner(&self) -> Option<&Scanner> {
        self.streams[usize::from(MAIN)].scanner.as_ref()
    }

    /// The same, to scan with.
    pub fn main_scanner_mut(&mut self) -> Option<&mut Scanner> {
        self.streams[usize::from(MAIN)].scanner.as_mut()
    }

    /// Whether an edge of the main output leads to `target`.
    pub fn feeds(&self, target: Target) -> bool {
        self.streams[usize::from(MAIN)].edges.iter().any(|edge| edge.target == target)
    }

    /// A copy with only those edges of the main output that lead to `targets`. It reports no missing fields.
    pub fn only_to(&self, targets: &[Target]) -> Self {
        let mut main = self.streams[usize::from(MAIN)].clone();
        main.edges.retain(|edge| targets.contains(&edge.target));
        main.edges.iter_mut().for_each(|edge| edge.unseen.clear());
        Self { streams: vec![main], rows: Vec::new(), edge_rows: Vec::new(), keys: Keys::default() }
    }

    /// Points the edges whose target is `old` at `new`.
    pub fn redirect(&mut self, old: Target, new: Target) {
        let edges = self.streams.iter_mut().flat_map(|stream| &mut stream.edges);
        edges.filter(|edge| edge.target == old).for_each(|edge| edge.target = new);
    }

    pub fn is_read(&self, port: u16) -> bool {
        self.streams.get(usize::from(port)).is_some_and(|stream| !stream.edges.is_empty())
    }

    /// Hands on the rows of `batch`. Those of the main output that have no usable form or time go to
    /// `bad`. The rows of a task's head are numbered, so that its branches can be merged again.
    pub fn route(
        &mut self,
        batch: &mut Batch,
        is_head: bool,
        mut stamper: Option<Stamper<'_>>,
        targets: &mut Targets,
        bad: &mut Vec<BadRecord>,
    ) {
        if is_head {
            batch.headers_mut().iter_mut().zip(0..).for_each(|(header, order)| header.order = order);
        }
        let was_scanned = batch.is_scanned();
        batch.share();
        let Self { streams, rows, edge_rows, keys } = self;
        for (port, stream) in (0..).zip(streams).filter(|(port, it)| *port == MAIN || !it.edges.is_empty()) {
            let stamper = stamper.as_mut().filter(|_| port == MAIN);
            let is_own = |header: &Header| {
                header.port == port && (header.kind != RowKind::Watermark || stamper.is_some())
            };
            rows.clear();
            rows.extend(0..batch.len() as u32);
            if !batch.headers().iter().fold(true, |all, header| all & is_own(header)) {
                rows.retain(|&index| is_own(&batch.headers()[index as usize]));
            }
            if rows.is_empty() {
                continue;
            }
            let mut errors = Vec::new();
            if let Some(scanner) = &mut stream.scanner {
                if !was_scanned {
                    scanner.scan_batch(batch, port);
                }
                let suspects = if batch.may_have_invalid() { &rows[..] } else { &[] };
                let invalid =
                    suspects.iter().map(|&index| index as usize).filter(|&index| !batch.is_valid(index));
                let records = invalid.filter(|&index| batch.headers()[index].kind != RowKind::Watermark);
                errors.extend(
                    records.filter_map(|index| Some((index, scanner.scan(batch.row(index).value).err()?))),
                );
            }
            let is_valid = |errors: &[_], &index: &u32| {
                errors.binary_search_by_key(&(index as usize), |&(at, _)| at).is_err()
            };
            if stream.demands_json && !errors.is_empty() {
                rows.retain(|index| is_valid(&errors, index));
                bad.extend(
                    errors.drain(..).map(|(index, error)| BadRecord::of(batch.row(index), error.to_string())),
                );
            }
            if let Some(stamper) = stamper {
                stamper.stamp_rows(batch, rows, |row, cause| bad.push(BadRecord::of(row, cause)));
            }
            for edge in &mut stream.edges {
                edge_rows.clone_from(rows);
                if edge.needs_json() && !errors.is_empty() {
                    edge_rows.retain(|index| is_valid(&errors, index));
                    for (index, error) in &errors {
                        targets.push_bad(edge.target, batch.row(*index), error.to_string());
                    }
                }
                keys.truncate(0);
                edge.find_keys(batch, &stream.paths, edge_rows, keys, targets);
                for &index in &*edge_rows {
                    if edge.unseen.is_empty() {
                        break;
                    }
                    edge.note_fields(&stream.paths, batch.row(index as usize));
                }
                edge.send(batch, edge_rows, keys, targets);
            }
        }
    }
}
