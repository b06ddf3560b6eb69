//! What a record loses when `columns` chooses among its fields.

use std::collections::HashSet;

use wasmill_core::json::members;
use wasmill_core::message::excerpt;
use wasmill_core::{retraction, warn};

use super::Settings;
use super::cells::Cells;

/// The columns that the manifest lists.
pub struct Declared {
    pub cells: Cells,
    sink: String,
    /// The fields that they use. A path such as `user.id` uses the field `user`.
    used: HashSet<String>,
    has_warned: bool,
}

impl Declared {
    /// `None` if it lists none.
    pub fn new(settings: &Settings) -> Option<Self> {
        let names: Vec<_> = settings.columns.iter().map(|column| column.name.clone()).collect();
        let used = names.iter().flat_map(|name| [Some(name.as_str()), name.split('.').next()]);
        let used: HashSet<_> = used.flatten().map(str::to_owned).collect();
        (!used.is_empty()).then(|| Self {
            cells: Cells::new(names, true),
            sink: settings.sink.clone(),
            used,
            has_warned: false,
        })
    }

    /// Refuses a retraction that would lose its mark, and warns of the first other field that is left out.
    pub fn check(&mut self, record: &[u8]) -> Result<(), String> {
        if retraction::is_marked(record) && !self.used.contains(retraction::FIELD) {
            return Err(format!("it is a retraction, which needs `{}` in `columns`", retraction::FIELD));
        }
        if !self.has_warned {
            _ = members(record, |name, _| {
                if !self.used.contains(&*name) && !std::mem::replace(&mut self.has_warned, true) {
                    warn!(
                        "sink `{}`: fields that `columns` lacks, such as `{}`, are not written",
                        self.sink,
                        excerpt(name.as_bytes())
                    );
                }
            });
        }
        Ok(())
    }
}
