//! What one node requires of its inputs, and what it outputs.

use std::sync::{Arc, OnceLock};

use super::{Results, TimeForms};
use crate::function::Functions;
use crate::json::NullKey;
use crate::manifest::{Key, Keys, Located, Setting, Table};
use crate::state::{Aggregating, Schema};
use crate::time::Millis;

/// The output that a node's bare name stands for.
pub const MAIN: u16 = 0;
/// The output `NAME.errors`, which every node has.
pub const ERRORS: u16 = 1;
/// The output `NAME.late`, which a node has if [`Shape::has_late`].
pub const LATE: u16 = 2;
/// The first of [`Shape::side_outputs`].
pub const FIRST_SIDE_OUTPUT: u16 = 3;

/// Which instance of a node gets a row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Routing {
    /// Whichever is nearest. The node has no keyed state and no timers.
    #[default]
    Any,
    /// The owner of the key made of these fields. With no fields there is one instance and one key.
    Keyed(Vec<String>),
    /// Every instance. Such an input does not hold the watermark back.
    Broadcast {
        /// Whether it is read to its end before the other inputs start.
        first: bool,
    },
}

/// What a node does with a field. An aggregate is given as it is written, for messages.
#[derive(Clone, Debug)]
pub enum Use {
    /// This aggregate needs numbers.
    Adds(String),
    /// This aggregate takes the least or greatest value.
    Ranks(String),
    /// An expression orders it, or applies `+` to it, which means one thing for numbers and another for text.
    Compares,
    /// It counts the distinct values.
    Distinguishes,
    /// It copies the field as it is, to this path.
    Copies(String),
}

/// One input of a node. Its place in [`Shape::inputs`] is the `port` of its rows.
#[derive(Clone, Debug, Default)]
pub struct Input {
    /// The streams whose union it is.
    pub streams: Streams,
    /// Which instance gets a row.
    pub routing: Routing,
    /// What a null in a row's key does.
    pub null_key: NullKey,
    /// The paths that `Row::field` gives, in this order. If there are any, a record that is not JSON
    /// never arrives, and is one of the node's bad records.
    pub fields: Vec<String>,
    /// The numbers of the fields that are no cause for a warning if no record has them.
    pub probes: Vec<usize>,
    /// How many of the last fields it only looks for in order to set them, so that they spell no CSV column.
    pub only_set: usize,
    /// Further fields that are no cause for a warning.
    pub stand_ins: Vec<StandIn>,
    /// The paths that the node can only take as numbers, so that a CSV source reads `+5` and `08` there as such.
    pub numbers: Vec<String>,
    /// What else it does with paths that bears on the type of a CSV column.
    pub uses: Vec<(String, Use)>,
    /// How its records write their times, which is known once the plan is made.
    pub time_forms: Arc<OnceLock<TimeForms>>,
    /// Whether it takes envelopes. An envelope is the key and the headers of the Kafka message that a record came
    /// in, and travels as the key of a row that has no other.
    pub takes_envelopes: bool,
    /// What a tombstone does there. A sink says so itself, and the plan does for the operators on the way.
    pub deletes: Deletes,
    /// Whether its records are the versions of their keys, which a retraction ends.
    pub takes_versions: bool,
    /// The functions that expressions over its records may call.
    pub functions: Functions,
}

/// Whether a tombstone deletes its key. A later variant asks more of the tombstone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deletes {
    /// It is a record like any other.
    #[default]
    No,
    /// It deletes the key in its envelope.
    ByEnvelope,
    /// It arrives as a retraction, and deletes the key in its fields.
    ByKey,
}

/// What a node learns from the plan about the nodes around it.
#[derive(Clone, Copy, Debug, Default)]
pub struct GraphContext {
    /// Whether envelopes pass through it, from a source that has them to a sink that takes them.
    pub has_envelopes: bool,
    /// What a tombstone of its main output does, if it deletes wherever it goes.
    pub all_delete: Deletes,
    /// The most that such a tombstone does anywhere.
    pub some_delete: Deletes,
    /// Whether the manifest makes its input a changelog.
    pub has_retractions: bool,
    /// Whether the retractions that it makes, hands on or takes as versions have the time of their change, and not
    /// that of the record that they withdraw.
    pub dates_changes: bool,
    /// Whether its results may wait while watermarks go on, since no node after it goes by those.
    pub may_hold_results: bool,
}

/// What `"_retract": true` means in the records of a source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Marks {
    /// It is a field like any other.
    #[default]
    Data,
    /// The manifest does not say, so the plan chooses among the others.
    Undeclared,
    /// The record is a retraction.
    Retractions,
    /// It stops the job, for this reason.
    Refused(String),
}

/// What a source expects of the job's next start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resuming {
    /// That it goes on from a checkpoint, unless repeats can do no harm.
    Expected,
    /// That it goes on from a checkpoint.
    Required,
    /// Nothing: the manifest says that each start is a new one.
    Waived,
}

/// Fields, by number, that need not come once a record has had all of some others.
#[derive(Clone, Debug)]
pub struct StandIn {
    /// The fields that need not come.
    pub expected: Vec<usize>,
    /// The others.
    pub instead: Vec<usize>,
}

/// The names of one or more streams.
pub type Streams = Vec<Located<String>>;

#[derive(Setting)]
struct OneInput {
    /// A stream, or a list of them: `NAME`, `NAME.late`, `NAME.errors` or `NAME.OUTPUT`.
    #[setting(required)]
    input: Streams,
}

/// The key `input`.
impl Keys for Input {
    fn keys() -> Vec<Key> {
        OneInput::keys()
    }

    fn from_table(table: &Table<'_>) -> Self {
        Self { functions: table.functions(), ..Self::of(OneInput::from_table(table).input, Routing::Any) }
    }
}

impl Input {
    /// The union of `streams`, of which no field is read yet.
    pub fn of(streams: Streams, routing: Routing) -> Self {
        Self { streams, routing, ..Self::default() }
    }

    /// Asks for a field, and returns its number for `Row::field`.
    pub fn field(&mut self, path: &str) -> usize {
        self.fields.iter().position(|known| known == path).unwrap_or_else(|| {
            self.fields.push(path.to_owned());
            self.fields.len() - 1
        })
    }

    /// Like [`Input::field`], for a field that records are not expected to have.
    pub fn probe(&mut self, path: &str) -> usize {
        let known = self.fields.len();
        let number = self.field(path);
        self.probes.extend((number == known).then_some(number));
        number
    }

    /// Keeps out records that are not JSON, even if no field is read.
    pub fn require_json(&mut self) {
        self.probe("");
    }
}

/// What a node does with event time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeUse {
    /// Its output has a time if all its input has.
    #[default]
    Passes,
    /// It is refused unless all its input has a time.
    Needs,
    /// The same, but a window's result in processing time will do, since it has its window's start.
    Dates,
    /// It works by the wall clock, and its output has no event time.
    Drops,
}

/// Which records a node's state depends on, and so which a rebuild must read again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Recall {
    /// Any since the job began.
    #[default]
    Everything,
    /// Those that are at most this far behind its watermark.
    Span(Millis),
    /// It also depends on when they came, so no rebuild gives it again.
    WallClock,
}

/// What a node does with the retractions of a changelog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retractions {
    /// It is refused if any can reach it.
    #[default]
    Refuses,
    /// It hands them on, as a filter does, or writes them out, as a sink does.
    Passes,
    /// It takes none, and its main output is a changelog.
    Emits,
    /// It applies them, and its main output has none, as a window does.
    Absorbs,
    /// It applies them, and its main output is a changelog if an input is, as an inner join does.
    Follows,
    /// It applies them, and its main output is always a changelog, as a top-N does.
    Updates,
}

impl Retractions {
    /// Whether they may reach it.
    pub fn are_taken(self) -> bool {
        !matches!(self, Self::Refuses | Self::Emits)
    }

    /// Whether they change its state.
    pub fn are_applied(self) -> bool {
        self.are_taken() && self != Self::Passes
    }

    /// Whether its main output has any, given whether an input has.
    pub fn leave(self, arrive: bool) -> bool {
        match self {
            Self::Refuses | Self::Absorbs => false,
            Self::Passes | Self::Follows => arrive,
            Self::Emits | Self::Updates => true,
        }
    }
}

/// The form of the records in a node's main output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Emits {
    /// Any bytes.
    #[default]
    Bytes,
    /// Text that must be JSON, and is to be checked whoever reads it.
    UncheckedJson,
    /// Valid JSON.
    Json,
    /// Valid JSON if its input is.
    AsInput,
}

/// How much of a record a node depends on. A source may leave out the fields that no node would miss.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sees {
    /// All of it.
    #[default]
    Records,
    /// Only the fields that its inputs name.
    Fields,
    /// The same, but it hands the others on in its main output, and keeps none in its state.
    FieldsAndPassesOn,
}

/// A node as the plan sees it. Its definition fills this in as it reads the manifest, even when it
/// finds mistakes there, so that those in the graph are reported along with them.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// Empty for a source.
    pub inputs: Vec<Input>,
    /// Whether it has the output `NAME.late`.
    pub has_late: bool,
    /// The outputs that its guest declares or the plan adds, from port [`FIRST_SIDE_OUTPUT`] on.
    pub side_outputs: Vec<String>,
    /// What it does with event time.
    pub time: TimeUse,
    /// Which records its state depends on, if it has any.
    pub recall: Recall,
    /// What it does with retractions.
    pub retractions: Retractions,
    /// Whether a result may replace an earlier one, and the manifest does not say if that is to be retracted.
    pub replaces_results: bool,
    /// The output on which it is to retract those, if the plan finds that a reader would count both. Its definition
    /// may keep a handle.
    pub changelog_port: Arc<OnceLock<u16>>,
    /// Whether it can apply retractions to the state that it stored while none arrived, as none did in 0.1.0. The plan
    /// leaves this set only where they all come from its own choice of a `changelog_port`.
    pub takes_plain_state: bool,
    /// Whether it can give its retractions the time of their change. See [`GraphContext::dates_changes`].
    pub can_date_changes: bool,
    /// What the mark of a retraction means in its main output.
    pub marks: Marks,
    /// Whether the rows of its main output have their envelopes. See [`Input::takes_envelopes`].
    pub keeps_envelopes: bool,
    /// Set by the plan. Its definition may keep a handle.
    pub graph_context: Arc<OnceLock<GraphContext>>,
    /// For a source whose input outlasts the job.
    pub resuming: Option<Resuming>,
    /// Whether what follows from it after a restore may differ from what followed before the crash.
    pub replays_differently: bool,
    /// The form of its main output.
    pub emits: Emits,
    /// How much of its input's records it depends on.
    pub sees: Sees,
    /// How its results follow from its input.
    pub results: Results,
    /// What its state means. The plan adds its `type` and the keys of its inputs.
    pub schema: Schema,
    /// Present if its results are figures over its past input.
    pub aggregating: Option<Arc<dyn Aggregating>>,
    /// Whether its state grows with its keys or records, since nothing removes it.
    pub is_unbounded: bool,
    /// Whether it does so only if its input is a changelog. The plan then sets `is_unbounded`.
    pub is_unbounded_over_changelog: bool,
    /// Whether it may wait for a server for longer than a barrier should. See [`super::Layout::new`].
    pub waits_long: bool,
    /// A few words for the printed graph, such as `tumbling 1h`.
    pub summary: String,
}

impl Shape {
    /// Whether it would apply a changelog to plain state, if it took over what was `stored`.
    pub fn keeps_plain(&self, stored: &Schema) -> bool {
        self.takes_plain_state && stored.is_plain()
    }

    /// Its schema, once it has taken over what was `stored`.
    pub fn schema_after(&self, stored: &Schema) -> Schema {
        let mut schema = self.schema.clone();
        if self.keeps_plain(stored) {
            schema.fix_changelog(true);
        }
        schema
    }

    /// Whether the output `port` has retractions, given whether an input has.
    pub fn retracts(&self, port: u16, arrive: bool) -> bool {
        match port {
            MAIN => self.retractions.leave(arrive),
            LATE => arrive,
            _ => self.changelog_port.get() == Some(&port),
        }
    }
}
