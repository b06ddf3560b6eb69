//! What an operator declares when it is opened.

use std::rc::Rc;

use serde::de::DeserializeOwned;

use crate::context::Output;
use crate::error::Result;
use crate::metrics::{Counter, Gauge, Metrics};
use crate::parse::parse;
use crate::state::{
    AggregatingState, Cache, Collection, Declaration, Handle, Kind, ListState, MapState, ReducingState,
    State, Stored, ValueState,
};

/// Gives an operator its config, and takes its declarations.
///
/// A state is declared by its name, which finds it again in a checkpoint, or by a [`State`] that adds
/// an expiry or a version. Two states cannot have one name. An output or metric that is declared
/// again is the same one.
pub struct Setup {
    pub(crate) config: String,
    pub(crate) states: Vec<Declaration>,
    pub(crate) caches: Vec<Rc<dyn Cache>>,
    pub(crate) outputs: Vec<String>,
    pub(crate) metrics: Metrics,
    pub(crate) fields: Option<Vec<&'static str>>,
}

impl Setup {
    pub(crate) fn new(config: String) -> Self {
        let (states, caches, outputs, metrics) = Default::default();
        Self { config, states, caches, outputs, metrics, fields: None }
    }

    /// The node's `config` table from the manifest.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        parse(self.config.as_bytes(), || "the config".to_owned())
    }

    /// Declares one value for each key.
    pub fn value<T: Stored>(&mut self, state: impl Into<State<T>>) -> ValueState<T> {
        self.cached(state.into(), Kind::Value)
    }

    /// Declares a list for each key.
    pub fn list<T: Stored>(&mut self, state: impl Into<State<T>>) -> ListState<T> {
        ListState::new(self.collection(state.into(), Kind::List))
    }

    /// Declares an ordered map for each key.
    pub fn map<K: Stored, V: Stored>(&mut self, state: impl Into<State<V>>) -> MapState<K, V> {
        MapState::new(self.collection(state.into(), Kind::Map))
    }

    /// Declares one value for each key, into which `reduce` folds further values.
    pub fn reducing<T: Stored>(
        &mut self,
        state: impl Into<State<T>>,
        reduce: impl Fn(T, T) -> T + 'static,
    ) -> ReducingState<T> {
        ReducingState { value: self.cached(state.into(), Kind::Reducing), reduce: Box::new(reduce) }
    }

    /// Declares one accumulator for each key, into which `add` folds inputs of another type.
    pub fn aggregating<A: Stored + Default, I>(
        &mut self,
        state: impl Into<State<A>>,
        add: impl Fn(&mut A, I) + 'static,
    ) -> AggregatingState<A, I> {
        AggregatingState { value: self.cached(state.into(), Kind::Aggregating), add: Box::new(add) }
    }

    /// Declares a list for each parallel instance. A rescale splits the elements evenly.
    pub fn split_list<T: Stored>(&mut self, state: impl Into<State<T>>) -> ListState<T> {
        ListState::new(self.collection(state.into(), Kind::SplitList))
    }

    /// Declares a list for each parallel instance. A restore gives every instance the elements of all.
    pub fn union_list<T: Stored>(&mut self, state: impl Into<State<T>>) -> ListState<T> {
        ListState::new(self.collection(state.into(), Kind::UnionList))
    }

    /// Declares a map that every instance holds a copy of. Only
    /// [`Operator::on_broadcast`](crate::Operator::on_broadcast) may write to it.
    pub fn broadcast<K: Stored, V: Stored>(&mut self, state: impl Into<State<V>>) -> MapState<K, V> {
        MapState::new(self.collection(state.into(), Kind::Broadcast))
    }

    /// Declares a side output, which the manifest reads as `OPERATOR.name`.
    pub fn output(&mut self, name: &str) -> Output {
        // The host numbers each name once, so the ids would part if a second had one of its own.
        let index = self.outputs.iter().position(|known| known == name).unwrap_or_else(|| {
            self.outputs.push(name.to_owned());
            self.outputs.len() - 1
        });
        Output((index + 1).try_into().expect("too many outputs"))
    }

    /// Declares a figure that only grows.
    pub fn counter(&mut self, name: &str) -> Counter {
        self.metrics.counter(name)
    }

    /// Declares a figure that is set.
    pub fn gauge(&mut self, name: &str) -> Gauge {
        self.metrics.gauge(name)
    }

    fn declare<T>(&mut self, state: State<T>, kind: Kind) -> Handle {
        let id = self.states.len().try_into().expect("too many states");
        Handle::new(id, self.states.push_mut(Declaration { kind, ..state.declaration }))
    }

    fn cached<T: Stored>(&mut self, state: State<T>, kind: Kind) -> ValueState<T> {
        let value = ValueState::new(self.declare(state, kind));
        self.caches.push(value.cache());
        value
    }

    fn collection<T>(&mut self, state: State<T>, kind: Kind) -> Rc<Collection> {
        let collection = Collection::new(self.declare(state, kind));
        self.caches.push(collection.clone());
        collection
    }
}
