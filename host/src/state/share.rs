//! State that an instance keeps by itself, and how a restore deals it out.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::key::{Key, KeyGroups};

/// Which instances get a share back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Deal {
    /// Its own, while the parallelism stays. Otherwise the shares of one name are split evenly.
    Split,
    /// Every instance gets the shares of all.
    Union,
    /// All instances hold the same, and each new one gets those of one old one.
    Copy,
    /// The instance that owns the key with these canonical bytes.
    ByKey(Vec<u8>),
}

/// One element of an instance's own state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// The state that it is part of.
    pub name: String,
    /// Who gets it back.
    pub deal: Deal,
    /// The owner's own encoding.
    pub value: Vec<u8>,
}

/// Deals the shares of each `old` instance out to `count` new ones, in their order.
pub fn deal(old: Vec<Vec<Share>>, count: usize, groups: KeyGroups) -> Vec<Vec<Share>> {
    let old_count = old.len();
    // For each name, how many elements there are to split and how many have been dealt.
    let mut splits: HashMap<String, (usize, usize)> = HashMap::new();
    for share in old.iter().flatten().filter(|share| share.deal == Deal::Split) {
        splits.entry(share.name.clone()).or_default().0 += 1;
    }
    let mut new = vec![Vec::new(); count];
    for (from, shares) in old.into_iter().enumerate() {
        for share in shares {
            match (&share.deal, splits.get_mut(&share.name)) {
                (Deal::Split, Some((total, dealt))) if count != old_count => {
                    new[*dealt * count / *total].push(share);
                    *dealt += 1;
                }
                (Deal::Split, _) => new[from].push(share),
                (Deal::ByKey(key), _) => new[groups.owner(groups.of(Key::new(key)), count)].push(share),
                (Deal::Union, _) => new.iter_mut().for_each(|shares| shares.push(share.clone())),
                (Deal::Copy, _) => {
                    new.iter_mut()
                        .skip(from)
                        .step_by(old_count)
                        .for_each(|shares| shares.push(share.clone()));
                }
            }
        }
    }
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dealt(deal_by: &Deal, old: &[&[u8]], count: usize) -> Vec<Vec<u8>> {
        let share = |&byte| Share { name: "s".into(), deal: deal_by.clone(), value: vec![byte] };
        let old = old.iter().map(|bytes| bytes.iter().map(share).collect()).collect();
        deal(old, count, KeyGroups::DEFAULT)
            .iter()
            .map(|shares| shares.iter().map(|s| s.value[0]).collect())
            .collect()
    }

    #[test]
    fn a_split_list_moves_only_on_rescale() {
        let old: [&[u8]; 2] = [&[1, 2, 3, 4, 5], &[6]];
        assert_eq!(dealt(&Deal::Split, &old, 2), old);
        assert_eq!(dealt(&Deal::Split, &old, 3), [[1, 2], [3, 4], [5, 6]]);
    }

    #[test]
    fn a_union_goes_to_all_and_a_copy_comes_from_one() {
        assert_eq!(dealt(&Deal::Union, &[&[1], &[2]], 3), [[1, 2]; 3]);
        assert_eq!(dealt(&Deal::Copy, &[&[1], &[2]], 3), [[1], [2], [1]]);
        assert_eq!(dealt(&Deal::Copy, &[&[1], &[2]], 1), [[1]]);
    }

    #[test]
    fn a_keyed_share_follows_its_key() {
        let groups = KeyGroups::DEFAULT;
        let found = dealt(&Deal::ByKey(b"42".to_vec()), &[&[1], &[]], 5);
        assert_eq!(found.concat(), [1]);
        assert_eq!(found[groups.owner(groups.of(Key::new(b"42")), 5)], [1]);
    }
}
