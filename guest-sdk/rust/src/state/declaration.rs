//! A state's name, expiry and version.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::Stored;
use crate::error::Result;
use crate::finite;
use crate::parse::parse;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Value,
    List,
    Map,
    Reducing,
    Aggregating,
    SplitList,
    UnionList,
    Broadcast,
}

impl Kind {
    #[inline]
    pub fn is_keyed(self) -> bool {
        !matches!(self, Self::SplitList | Self::UnionList | Self::Broadcast)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    Event,
    Processing,
}

type Migration = Box<dyn Fn(&[u8]) -> Result<Vec<u8>>>;

#[derive(Default)]
pub(crate) struct Declaration {
    pub name: String,
    pub kind: Kind,
    /// In milliseconds.
    pub ttl: Option<(u64, Domain)>,
    pub version: u16,
    /// By the version that each reads.
    pub migrations: BTreeMap<u16, Migration>,
}

impl Declaration {
    /// The oldest version that can be read.
    pub fn oldest(&self) -> u16 {
        self.migrations.keys().next().map_or(self.version, |&oldest| oldest)
    }

    /// Refuses migrations that are not from an unbroken run of earlier versions.
    pub fn check(&self) -> Result {
        let Self { name, version, migrations, .. } = self;
        if let Some((from, _)) = migrations.range(version..).next() {
            return Err(format!(
                "the state `{name}` is at version {version}, so it cannot migrate from {from}"
            )
            .into());
        }
        match (self.oldest()..*version).find(|from| !migrations.contains_key(from)) {
            Some(from) => {
                Err(format!("the state `{name}` needs a `migrate_from` for version {from} too").into())
            }
            None => Ok(()),
        }
    }

    pub fn migrate(&self, version: u32, value: &[u8]) -> Result<Vec<u8>> {
        match version.try_into().ok().and_then(|version| self.migrations.get(&version)) {
            Some(migration) => migration(value),
            None => Err(format!("the state `{}` has no migration from version {version}", self.name).into()),
        }
    }
}

/// A state's name with an expiry or a version, for the declaring methods of
/// [`Setup`](crate::Setup). `T` is the type of a value, list element or map value.
///
/// ```
/// # use std::time::Duration;
/// # use wasmill_sdk::{Setup, State, ValueState};
/// # fn open(setup: &mut Setup) {
/// let cents: ValueState<i64> = setup.value(
///     State::named("balance")
///         .event_time_ttl(Duration::from_hours(24))
///         .version(1)
///         .migrate_from(0, |euros: f64| Ok((euros * 100.0).round() as i64)),
/// );
/// # }
/// ```
#[must_use]
pub struct State<T> {
    pub(crate) declaration: Declaration,
    value: PhantomData<T>,
}

impl<T: Stored> State<T> {
    /// A state that never expires, at version 0.
    pub fn named(name: &str) -> Self {
        Self {
            declaration: Declaration { name: name.to_owned(), ..Declaration::default() },
            value: PhantomData,
        }
    }

    /// Makes each value, element or entry of a keyed state expire when the watermark is `ttl` past
    /// the record that last wrote it, or past the watermark that it met if that was later.
    pub fn event_time_ttl(self, ttl: impl Into<Duration>) -> Self {
        self.ttl(ttl.into(), Domain::Event)
    }

    /// Makes each value, element or entry of a keyed state expire `ttl` after it was last written,
    /// by the wall clock.
    pub fn processing_time_ttl(self, ttl: impl Into<Duration>) -> Self {
        self.ttl(ttl.into(), Domain::Processing)
    }

    fn ttl(mut self, ttl: Duration, domain: Domain) -> Self {
        self.declaration.ttl = Some((ttl.as_millis().try_into().unwrap_or(u64::MAX), domain));
        self
    }

    /// Sets the version in which values are written. Raise it when `T` can no longer read what is
    /// stored. A checkpoint that holds an earlier version is refused unless it can be migrated.
    pub fn version(mut self, version: u16) -> Self {
        self.declaration.version = version;
        self
    }

    /// Says how a value of an earlier version becomes one of the current version. It is called when
    /// such a value is read. A value that is not written anew keeps its version, so every later
    /// version needs this migration too.
    pub fn migrate_from<Old: DeserializeOwned>(
        mut self,
        version: u16,
        migrate: impl Fn(Old) -> Result<T> + 'static,
    ) -> Self {
        let name = self.declaration.name.clone();
        let migration = move |old: &[u8]| {
            let old = parse(old, || format!("version {version} of the state `{name}`"))?;
            Ok(finite::to_vec(&migrate(old)?)?)
        };
        self.declaration.migrations.insert(version, Box::new(migration));
        self
    }
}

impl<T: Stored> From<&str> for State<T> {
    fn from(name: &str) -> Self {
        Self::named(name)
    }
}
