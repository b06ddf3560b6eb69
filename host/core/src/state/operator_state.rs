//! Operator state, which belongs to an instance and not to a key, and how a restore redistributes it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::key::{Key, KeyGroups};

/// Which instances get an entry at a restore.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Redistribution {
    /// The instance that stored it, unless the parallelism changes. Then the entries of one name are split evenly.
    Split,
    /// Every instance gets the entries of all.
    Union,
    /// Broadcast state: all instances hold the same entries, and each new instance copies those of an old one.
    Copy,
    /// The instance that owns the key with these canonical bytes.
    ByKey(Vec<u8>),
}

/// One element of an instance's operator state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperatorStateEntry {
    /// The state that it is part of.
    pub name: String,
    /// Which instances get it at a restore.
    pub redistribution: Redistribution,
    /// The owner's own encoding.
    pub value: Vec<u8>,
}

/// Distributes the entries of the `old` instances among `count` new ones, in their order.
pub fn redistribute(
    old: Vec<Vec<OperatorStateEntry>>,
    count: usize,
    groups: KeyGroups,
) -> Vec<Vec<OperatorStateEntry>> {
    let old_count = old.len();
    // For each name, how many elements there are to split and how many have been assigned.
    let mut splits: HashMap<String, (usize, usize)> = HashMap::new();
    for entry in old.iter().flatten().filter(|entry| entry.redistribution == Redistribution::Split) {
        splits.entry(entry.name.clone()).or_default().0 += 1;
    }
    let mut new = vec![Vec::new(); count];
    for (from, entries) in old.into_iter().enumerate() {
        for entry in entries {
            match (&entry.redistribution, splits.get_mut(&entry.name)) {
                (Redistribution::Split, Some((total, assigned))) if count != old_count => {
                    new[*assigned * count / *total].push(entry);
                    *assigned += 1;
                }
                (Redistribution::Split, _) => new[from].push(entry),
                (Redistribution::ByKey(key), _) => {
                    new[groups.owner(groups.of(Key::new(key)), count)].push(entry)
                }
                (Redistribution::Union, _) => new.iter_mut().for_each(|entries| entries.push(entry.clone())),
                (Redistribution::Copy, _) => {
                    new.iter_mut()
                        .skip(from)
                        .step_by(old_count)
                        .for_each(|entries| entries.push(entry.clone()));
                }
            }
        }
    }
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redistributed(how: &Redistribution, old: &[&[u8]], count: usize) -> Vec<Vec<u8>> {
        let entry =
            |&byte| OperatorStateEntry { name: "s".into(), redistribution: how.clone(), value: vec![byte] };
        let old = old.iter().map(|bytes| bytes.iter().map(entry).collect()).collect();
        redistribute(old, count, KeyGroups::DEFAULT)
            .iter()
            .map(|entries| entries.iter().map(|s| s.value[0]).collect())
            .collect()
    }

    #[test]
    fn a_split_list_moves_only_on_rescale() {
        let old: [&[u8]; 2] = [&[1, 2, 3, 4, 5], &[6]];
        assert_eq!(redistributed(&Redistribution::Split, &old, 2), old);
        assert_eq!(redistributed(&Redistribution::Split, &old, 3), [[1, 2], [3, 4], [5, 6]]);
    }

    #[test]
    fn a_union_goes_to_all_and_a_copy_comes_from_one() {
        assert_eq!(redistributed(&Redistribution::Union, &[&[1], &[2]], 3), [[1, 2]; 3]);
        assert_eq!(redistributed(&Redistribution::Copy, &[&[1], &[2]], 3), [[1], [2], [1]]);
        assert_eq!(redistributed(&Redistribution::Copy, &[&[1], &[2]], 1), [[1]]);
    }

    #[test]
    fn a_keyed_entry_follows_its_key() {
        let groups = KeyGroups::DEFAULT;
        let found = redistributed(&Redistribution::ByKey(b"42".to_vec()), &[&[1], &[]], 5);
        assert_eq!(found.concat(), [1]);
        assert_eq!(found[groups.owner(groups.of(Key::new(b"42")), 5)], [1]);
    }
}
