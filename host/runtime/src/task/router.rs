//! Routes a node's output to the nodes that read it. Each record is scanned once, for all of them.

use std::sync::Arc;

use wasmill_core::batch::{BadRecord, Batch, Header, Row, RowKind, Span};
use wasmill_core::json::{NullKey, Scanner, is_key};
use wasmill_core::key::Key;
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::plan::{Deletes, Input, MAIN, Routing, Shape, StandIn};
use wasmill_core::retraction::TOMBSTONE;
use wasmill_core::watermark::Stamper;

use super::exchange::Exchange;

/// Where an edge's rows are put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    /// One of [`Targets::buffers`], to be taken later in the round.
    Buffer(usize),
    /// One of [`Targets::exchanges`].
    Exchange(usize),
}

/// The destinations of a task's edges: buffers within the chain, and exchanges to other tasks.
#[derive(Default)]
pub(super) struct Targets {
    pub buffers: Vec<Batch>,
    pub exchanges: Vec<Exchange>,
}

impl Targets {
    #[inline(always)]
    fn push(
        &mut self,
        target: Target,
        header: Header,
        key: Key<'_>,
        spans: impl Iterator<Item = Span> + Clone,
        value: &[u8],
    ) {
        let add = |batch: &mut Batch| {
            batch.push_with(header, key, spans.clone(), |bytes| bytes.extend_from_slice(value))
        };
        match target {
            Target::Buffer(buffer) => add(&mut self.buffers[buffer]),
            Target::Exchange(exchange) => self.exchanges[exchange].push_with(key, add),
        }
    }

    #[cold]
    fn push_bad(&mut self, target: Target, row: Row<'_>, cause: String) {
        let batch = match target {
            Target::Buffer(buffer) => &mut self.buffers[buffer],
            Target::Exchange(exchange) => self.exchanges[exchange].first_buffer(),
        };
        batch.bad.push(BadRecord::of(row, cause));
    }

    /// Empties `buffers` into `out`, in the order of the rows at the head that caused theirs.
    pub fn merge(&mut self, buffers: &[usize], out: &mut Batch) {
        out.clear();
        if let [only] = *buffers {
            return std::mem::swap(&mut self.buffers[only], out);
        }
        let mut taken = vec![0; buffers.len()];
        let mut met = wasmill_core::time::NO_TIME;
        loop {
            let waiting =
                buffers.iter().zip(&mut taken).map(|(&buffer, taken)| (&self.buffers[buffer], taken));
            let waiting = waiting.filter(|(buffer, taken)| **taken < buffer.len());
            let Some((buffer, taken)) =
                waiting.min_by_key(|(buffer, taken)| buffer.row(**taken).header.order)
            else {
                break;
            };
            let row = buffer.row(*taken);
            met = met.max(row.header.watermark);
            out.push_row(Row { header: &Header { watermark: met, ..*row.header }, ..row });
            *taken += 1;
        }
        for &buffer in buffers {
            out.bad.append(&mut self.buffers[buffer].bad);
            self.buffers[buffer].clear();
        }
    }
}

/// One edge out of a stream. Columns are indexes into [`OutputStream::paths`].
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

    /// Keeps track of fields that never come, which would otherwise read as nulls in silence.
    fn note_fields(&mut self, paths: &[String], spans: &[Span], record: &[u8]) {
        let is_first = !std::mem::replace(&mut self.has_had_a_record, true);
        let column_of = |&field: &usize| self.field_columns[field];
        let has = |column: usize| spans[column] != Span::default();
        self.unseen.retain(|&column| {
            let stands_in = |StandIn { expected, instead }: &StandIn| {
                expected.iter().any(|field| column_of(field) == column)
                    && instead.iter().map(column_of).all(has)
            };
            let is_missing = !has(column) && !self.stand_ins.iter().any(stands_in);
            match (is_missing, is_first) {
                (false, _) => self.metrics.saw_field(&paths[column]),
                (true, true) => self.metrics.missed_field(&paths[column], record),
                (true, false) => {}
            }
            is_missing
        });
    }
}

/// One stream of a node.
#[derive(Default)]
struct OutputStream {
    /// The fields that stamping reads come first.
    paths: Vec<String>,
    stamp_columns: usize,
    scanner: Option<Scanner>,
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
            self.scanner = Some(Scanner::new(&self.paths));
        }
        columns
    }
}

/// The streams of one instance of a node.
pub(super) struct Router {
    streams: Vec<OutputStream>,
    key: Vec<u8>,
}

impl Router {
    /// `stamp_fields` are the paths that the stamping of the main output reads.
    pub fn new(shape: &Shape, stamp_fields: Vec<String>) -> Self {
        let demands_json = shape.validates_json || !stamp_fields.is_empty();
        let mut main = OutputStream {
            stamp_columns: stamp_fields.len(),
            paths: stamp_fields,
            demands_json,
            keeps_envelopes: shape.keeps_envelopes,
            ..OutputStream::default()
        };
        main.columns(&[]);
        Self { streams: vec![main], key: Vec::new() }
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
        batch: &Batch,
        is_head: bool,
        mut stamper: Option<Stamper<'_>>,
        targets: &mut Targets,
        bad: &mut Vec<BadRecord>,
    ) {
        for (order, row) in (0..).zip(batch.rows()) {
            let mut header = Header { order: if is_head { order } else { row.header.order }, ..*row.header };
            let stamper = stamper.as_mut().filter(|_| header.port == MAIN);
            if header.kind == RowKind::Watermark {
                stamper.into_iter().for_each(|stamper| stamper.take_from_guest(header.time));
                continue;
            }
            let Some(stream) = self.streams.get_mut(usize::from(header.port)) else { continue };
            let scanned = match (batch.scanned(row), &mut stream.scanner) {
                (Some(spans), _) => Ok(spans),
                (None, Some(scanner)) => {
                    scanner.scan_start(batch.bytes_from(order as usize), row.value.len())
                }
                (None, None) => Ok(&[][..]),
            };
            if let (Err(error), true) = (scanned, stream.demands_json) {
                bad.push(BadRecord::of(row, error.to_string()));
                continue;
            }
            let spans = scanned.unwrap_or_default();
            if let Some(stamper) = stamper {
                let field = |column| {
                    spans[..stream.stamp_columns].get(column).and_then(|span: &Span| span.of(row.value))
                };
                if let Err(cause) = stamper.stamp(&mut header, row.value, [field(0), field(1)]) {
                    bad.push(BadRecord::of(row, cause));
                    continue;
                }
            }
            for edge in &mut stream.edges {
                if let Err(error) = scanned
                    && edge.needs_json()
                {
                    targets.push_bad(edge.target, row, error.to_string());
                    continue;
                }
                let field = |&column: &usize| (&*stream.paths[column], spans[column].of(row.value));
                let key = match edge.key_columns.as_deref() {
                    None if edge.takes_envelopes => row.key,
                    None => Key::NONE,
                    Some(&[only])
                        if let Some(text) = spans[only].of(row.value).filter(|text| is_key(text)) =>
                    {
                        Key::new(text)
                    }
                    Some(columns) => {
                        self.key.clear();
                        if let Err(cause) =
                            edge.null_key.write_key(columns.iter().map(field), row.value, &mut self.key)
                        {
                            targets.push_bad(edge.target, row, cause);
                            continue;
                        }
                        Key::new(&self.key)
                    }
                };
                if !edge.unseen.is_empty() {
                    edge.note_fields(&stream.paths, spans, row.value);
                }
                let fields = edge.field_columns.iter().map(|&column| spans[column]);
                let kind = match edge.tombstone_column.and_then(|column| spans.get(column)?.of(row.value)) {
                    Some(b"true") => RowKind::Retract,
                    _ => header.kind,
                };
                targets.push(
                    edge.target,
                    Header { port: edge.input, kind, ..header },
                    key,
                    fields,
                    row.value,
                );
            }
        }
    }
}
