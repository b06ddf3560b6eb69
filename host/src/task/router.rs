//! Takes what a node emits to its readers. Each record is scanned once, for all of them.

use std::sync::Arc;

use super::exchange::Exchange;
use crate::batch::{BadRecord, Batch, Header, Row, RowKind, Span};
use crate::format::retraction::TOMBSTONE;
use crate::json::{NullKey, Scanner, is_key};
use crate::key::Key;
use crate::metrics::NodeMetrics;
use crate::plan::{Deletes, Input, MAIN, Routing, Shape, StandIn};
use crate::watermark::Stamper;

/// Where an edge's rows are put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    /// One of [`Wires::trays`], to be taken later in the round.
    Tray(usize),
    /// One of [`Wires::exchanges`].
    Exchange(usize),
}

/// All that a task's edges lead to.
#[derive(Default)]
pub(super) struct Wires {
    pub trays: Vec<Batch>,
    pub exchanges: Vec<Exchange>,
}

impl Wires {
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
            Target::Tray(tray) => add(&mut self.trays[tray]),
            Target::Exchange(exchange) => self.exchanges[exchange].push_with(key, add),
        }
    }

    #[cold]
    fn push_bad(&mut self, target: Target, row: Row<'_>, cause: String) {
        let batch = match target {
            Target::Tray(tray) => &mut self.trays[tray],
            Target::Exchange(exchange) => self.exchanges[exchange].first_buffer(),
        };
        batch.bad.push(bad_record(row, cause));
    }

    /// Empties `trays` into `out`, in the order of the rows at the head that caused theirs.
    pub fn merge(&mut self, trays: &[usize], out: &mut Batch) {
        out.clear();
        if let [only] = *trays {
            return std::mem::swap(&mut self.trays[only], out);
        }
        let mut taken = vec![0; trays.len()];
        let mut met = crate::time::NO_TIME;
        loop {
            let waiting = trays.iter().zip(&mut taken).map(|(&tray, taken)| (&self.trays[tray], taken));
            let waiting = waiting.filter(|(tray, taken)| **taken < tray.len());
            let Some((tray, taken)) = waiting.min_by_key(|(tray, taken)| tray.row(**taken).header.order)
            else {
                break;
            };
            let row = tray.row(*taken);
            met = met.max(row.header.watermark);
            out.push_row(Row { header: &Header { watermark: met, ..*row.header }, ..row });
            *taken += 1;
        }
        for &tray in trays {
            out.bad.append(&mut self.trays[tray].bad);
            self.trays[tray].clear();
        }
    }
}

fn bad_record(row: Row<'_>, cause: String) -> BadRecord {
    BadRecord { raw: row.value.to_vec(), origin: row.header.origin, cause }
}

/// One edge out of a stream. Columns are places in [`Outlet::paths`].
struct Reader {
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

impl Reader {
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
struct Outlet {
    /// The fields that stamping reads come first.
    paths: Vec<String>,
    stamp_columns: usize,
    scanner: Option<Scanner>,
    /// Whether a record that is not JSON is this node's bad record, not its readers'.
    demands_json: bool,
    keeps_envelopes: bool,
    readers: Vec<Reader>,
}

impl Outlet {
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
    outlets: Vec<Outlet>,
    key: Vec<u8>,
}

impl Router {
    /// `stamp_fields` are the paths that the stamping of the main output reads.
    pub fn new(shape: &Shape, stamp_fields: Vec<String>) -> Self {
        let demands_json = shape.validates_json || !stamp_fields.is_empty();
        let mut main = Outlet {
            stamp_columns: stamp_fields.len(),
            paths: stamp_fields,
            demands_json,
            keeps_envelopes: shape.keeps_envelopes,
            ..Outlet::default()
        };
        main.columns(&[]);
        Self { outlets: vec![main], key: Vec::new() }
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
        self.outlets.resize_with(self.outlets.len().max(port + 1), Outlet::default);
        let outlet = &mut self.outlets[port];
        let key_columns =
            if let Routing::Keyed(key) = &input.routing { Some(outlet.columns(key)) } else { None };
        let field_columns = outlet.columns(&input.fields);
        let tombstone_column =
            (input.deletes == Deletes::ByKey).then(|| outlet.columns(&[TOMBSTONE.to_owned()])[0]);
        let expected = (0..field_columns.len()).filter(|number| !input.probes.contains(number));
        // A join takes a missing key for null.
        let unseen = expected
            .map(|number| field_columns[number])
            .chain(key_columns.iter().flatten().copied())
            .collect();
        outlet.readers.push(Reader {
            target,
            input: number,
            key_columns,
            null_key: input.null_key,
            field_columns,
            takes_envelopes: input.takes_envelopes && outlet.keeps_envelopes,
            tombstone_column,
            stand_ins: input.stand_ins.clone(),
            unseen,
            has_had_a_record: false,
            metrics,
        });
    }

    /// A scanner for the main output, whose findings [`Router::route`] takes from a batch that has them.
    pub fn main_scanner(&self) -> Option<&Scanner> {
        self.outlets[usize::from(MAIN)].scanner.as_ref()
    }

    /// Sends what went to `old` to `new` from now on.
    pub fn redirect(&mut self, old: Target, new: Target) {
        let readers = self.outlets.iter_mut().flat_map(|outlet| &mut outlet.readers);
        readers.filter(|reader| reader.target == old).for_each(|reader| reader.target = new);
    }

    pub fn is_read(&self, port: u16) -> bool {
        self.outlets.get(usize::from(port)).is_some_and(|outlet| !outlet.readers.is_empty())
    }

    /// Hands on the rows of `batch`. Those of the main output that have no usable form or time go to
    /// `bad`. The rows of a task's head are numbered, so that its branches can be merged again.
    pub fn route(
        &mut self,
        batch: &Batch,
        is_head: bool,
        mut stamper: Option<Stamper<'_>>,
        wires: &mut Wires,
        bad: &mut Vec<BadRecord>,
    ) {
        for (order, row) in (0..).zip(batch.rows()) {
            let mut header = Header { order: if is_head { order } else { row.header.order }, ..*row.header };
            let stamper = stamper.as_mut().filter(|_| header.port == MAIN);
            if header.kind == RowKind::Watermark {
                stamper.into_iter().for_each(|stamper| stamper.take_from_guest(header.time));
                continue;
            }
            let Some(outlet) = self.outlets.get_mut(usize::from(header.port)) else { continue };
            let scanned = match (batch.scanned(row), &mut outlet.scanner) {
                (Some(spans), _) => Ok(spans),
                (None, Some(scanner)) => {
                    scanner.scan_start(batch.bytes_from(order as usize), row.value.len())
                }
                (None, None) => Ok(&[][..]),
            };
            if let (Err(error), true) = (scanned, outlet.demands_json) {
                bad.push(bad_record(row, error.to_string()));
                continue;
            }
            let spans = scanned.unwrap_or_default();
            if let Some(stamper) = stamper {
                let field = |column| {
                    spans[..outlet.stamp_columns].get(column).and_then(|span: &Span| span.of(row.value))
                };
                if let Err(cause) = stamper.stamp(&mut header, row.value, [field(0), field(1)]) {
                    bad.push(bad_record(row, cause));
                    continue;
                }
            }
            for reader in &mut outlet.readers {
                if let Err(error) = scanned
                    && reader.needs_json()
                {
                    wires.push_bad(reader.target, row, error.to_string());
                    continue;
                }
                let field = |&column: &usize| (&*outlet.paths[column], spans[column].of(row.value));
                let key = match reader.key_columns.as_deref() {
                    None if reader.takes_envelopes => row.key,
                    None => Key::NONE,
                    Some(&[only])
                        if let Some(text) = spans[only].of(row.value).filter(|text| is_key(text)) =>
                    {
                        Key::new(text)
                    }
                    Some(columns) => {
                        self.key.clear();
                        if let Err(cause) =
                            reader.null_key.write_key(columns.iter().map(field), row.value, &mut self.key)
                        {
                            wires.push_bad(reader.target, row, cause);
                            continue;
                        }
                        Key::new(&self.key)
                    }
                };
                if !reader.unseen.is_empty() {
                    reader.note_fields(&outlet.paths, spans, row.value);
                }
                let fields = reader.field_columns.iter().map(|&column| spans[column]);
                let kind = match reader.tombstone_column.and_then(|column| spans.get(column)?.of(row.value)) {
                    Some(b"true") => RowKind::Retract,
                    _ => header.kind,
                };
                wires.push(
                    reader.target,
                    Header { port: reader.input, kind, ..header },
                    key,
                    fields,
                    row.value,
                );
            }
        }
    }
}
