//! How a source reads Protobuf, and the places in a record at which that differs.

use wasmill_core::manifest::Setting;

/// How a source reads Protobuf.
#[derive(Debug, Default, Setting)]
pub struct Options {
    /// Gives a field that is not set its default, and not null.
    pub defaults: bool,
    /// Field paths at which an enum is read as its number.
    pub as_numbers: Vec<String>,
    /// Field paths at which a well-known type is read as an object of its fields.
    pub as_objects: Vec<String>,
}

/// Where a value is in the JSON.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// How many objects and arrays are around it.
    pub depth: usize,
    /// Its field path, if that is or leads to one that the [`Options`] list.
    pub path: Option<&'a str>,
}

impl<'a> Place<'a> {
    pub const ROOT: Self = Self { depth: 0, path: Some("") };

    pub fn is_among(self, paths: &[String]) -> bool {
        self.path.is_some_and(|path| paths.iter().any(|listed| listed == path))
    }

    /// The place of the member `name` of the object that is here.
    pub fn member(self, name: &str, options: &'a Options) -> Self {
        let path = self.path.and_then(|outer| {
            options.as_numbers.iter().chain(&options.as_objects).find_map(|listed| {
                let rest =
                    if outer.is_empty() { listed } else { listed.strip_prefix(outer)?.strip_prefix('.')? };
                let rest = rest.strip_prefix(name).filter(|rest| rest.is_empty() || rest.starts_with('.'))?;
                Some(&listed[..listed.len() - rest.len()])
            })
        });
        Self { path, ..self }
    }
}
