//! Compares outputs that are too large to hold.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};

use crate::{Project, Value};

/// Stands for some rows, in any order. A window's bounds may be RFC 3339 text or milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest {
    /// How many there are.
    pub rows: u64,
    sum: u64,
}

impl Digest {
    /// That of the committed rows in a file sink's folder.
    pub fn of_folder(project: &Project, folder: &str) -> Self {
        let parts = project.files(folder, "part-");
        let lines = parts.iter().flat_map(|part| BufReader::new(File::open(part).unwrap()).lines());
        lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
    }
}

impl FromIterator<Value> for Digest {
    fn from_iter<I: IntoIterator<Item = Value>>(rows: I) -> Self {
        rows.into_iter().fold(Self::default(), |digest, mut row| {
            for bound in ["window_start", "window_end"] {
                if let Some(text) = row[bound].as_str() {
                    row[bound] = text.parse::<jiff::Timestamp>().unwrap().as_millisecond().into();
                }
            }
            row.sort_all_objects();
            let mut hasher = DefaultHasher::new();
            row.to_string().hash(&mut hasher);
            Self { rows: digest.rows + 1, sum: digest.sum.wrapping_add(hasher.finish()) }
        })
    }
}
