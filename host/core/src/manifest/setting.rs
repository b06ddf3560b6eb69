//! Settings whose declaration gives their reading, their JSON Schema and their descriptions.

use super::{FromManifest, Json, Key, Table, Value, schema};

/// What a key of a manifest can be read as: a [`FromManifest`], or a table. Most are derived.
///
/// - An enum of unit variants is a word: the variant's name in kebab case, or its `#[setting(name = "…")]`.
/// - An enum whose variants hold structs is a table whose `type` names the variant.
/// - A struct is a table with a key for each field. The first paragraph of a field's doc comment describes the key.
///
/// A mistake is reported and reading goes on. The field is then `None` if it is an `Option`, or has its default.
///
/// | `#[setting(…)]` on a field | means |
/// |---|---|
/// | `required` | It is a mistake to leave it out. |
/// | `default = "10s"` | This value stands in, written as in a manifest. With none, `Default::default()` does. |
/// | `via = Positive<Millis>` | It is read as that type, and converted. |
/// | `check = ListenSettings` | It is read as that struct, whose `check(self, &Table) -> Option<_>` gives the field. |
/// | `skip` | It is no key. |
/// | `name = "where"` | The key has this name. |
/// | `flatten` | Its keys are those of the table itself. |
/// | `table` | It is a table, whose keys have their defaults if it is left out. |
/// | `when = table.has("left")` | The key is unknown unless this holds. |
pub trait Setting: Sized {
    /// The JSON Schema of its values.
    fn schema() -> Json;

    /// Reads the value under `key`. It returns `None` if that is left out, or after it has reported a problem.
    fn read(table: &Table<'_>, key: &str) -> Option<Self>;
}

/// A struct of settings.
pub trait Keys {
    /// What it is for.
    const ABOUT: &'static str = "";

    /// Its keys, for the schema.
    fn keys() -> Vec<Key>;

    /// Reads its keys from a table that may have others too.
    fn from_table(table: &Table<'_>) -> Self;
}

impl<T: FromManifest> Setting for T {
    fn schema() -> Json {
        <T as FromManifest>::schema()
    }

    fn read(table: &Table<'_>, key: &str) -> Option<Self> {
        table.report(key, T::from_manifest(table.item(key)?, table.folder()))
    }
}

impl Keys for () {
    fn keys() -> Vec<Key> {
        Vec::new()
    }

    fn from_table(_: &Table<'_>) -> Self {}
}

/// A table whose keys the user chooses, in the order of writing. A wrong value is `None`.
#[derive(Clone, Debug)]
pub struct Named<T>(pub Vec<(String, Option<T>)>);

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Setting> Setting for Named<T> {
    fn schema() -> Json {
        schema::any_table(T::schema())
    }

    fn read(table: &Table<'_>, key: &str) -> Option<Self> {
        let table = table.table(key)?;
        Some(Self(table.keys().map(|name| (name.to_owned(), table.optional(name))).collect()))
    }
}

/// A key that takes a plain value or a table.
#[derive(Clone, Debug)]
pub enum ValueOr<V, T> {
    /// Anything but a table.
    Value(V),
    /// A table.
    Table(T),
}

impl<V: Setting, T: Setting> Setting for ValueOr<V, T> {
    fn schema() -> Json {
        schema::any_of([V::schema(), T::schema()])
    }

    fn read(table: &Table<'_>, key: &str) -> Option<Self> {
        match table.item(key)?.value {
            Value::Table(_) => T::read(table, key).map(Self::Table),
            _ => V::read(table, key).map(Self::Value),
        }
    }
}
