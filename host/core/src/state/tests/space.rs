//! Tests that space is reclaimed even if the state is never read.

use std::time::Duration;

use super::{Fixture, cell_of, fill, size_of};
use crate::state::{Expiry, Stamp, State, Times};
use crate::time::TimeDomain;

/// Lets upkeep run, from `now` on, until a checkpoint is a small part of the 600 kB that it was.
fn wait_until_small(fixture: &mut Fixture, state: &mut dyn State, mut now: Times) {
    for _ in 0..10_000 {
        now.processing += 1000;
        (0..20).for_each(|_| state.maintain(now).unwrap());
        if size_of(&fixture.checkpoint(state)) < 100_000 {
            assert!(state.get(cell_of(b"5000")).unwrap().is_some());
            return;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    panic!("the space did not come back");
}

#[test]
fn expired_cells_give_back_their_space_though_nothing_is_read_or_written() {
    let mut fixture = Fixture::new();
    for (domain, restored) in [(TimeDomain::Event, false), (TimeDomain::Processing, true)] {
        for backend in fixture.backends() {
            let mut state = fixture.open(&backend, &[]);
            fill(
                &mut *state,
                0..3000,
                Stamp { expiry: Some(Expiry { domain, time: 50_000 }), ..Stamp::default() },
            );
            fill(&mut *state, 5000..5001, Stamp::default());
            state.maintain(Times { event: 49_999, processing: 49_999 }).unwrap();
            let checkpoint = fixture.checkpoint(&mut *state);
            assert!(size_of(&checkpoint) > 600_000);
            if restored {
                state = fixture.open(&backend, &checkpoint);
            }
            wait_until_small(&mut fixture, &mut *state, Times { event: 50_000, processing: 50_000 });
        }
    }
}

#[test]
fn deleted_cells_give_back_their_space() {
    let mut fixture = Fixture::new();
    for backend in fixture.backends() {
        let mut state = fixture.open(&backend, &[]);
        fill(&mut *state, 2000..5001, Stamp::default());
        assert!(size_of(&fixture.checkpoint(&mut *state)) > 600_000);
        (2000..5000).for_each(|key| state.delete(cell_of(key.to_string().as_bytes())).unwrap());
        wait_until_small(&mut fixture, &mut *state, Times { event: 0, processing: 0 });
    }
}

#[test]
fn many_small_snapshots_of_the_same_keys_stay_few_files() {
    let mut fixture = Fixture::new();
    for backend in fixture.backends() {
        let mut state = fixture.open(&backend, &[]);
        for round in 0..150 {
            fill(&mut *state, round % 10 * 10..round % 10 * 10 + 10, Stamp::default());
            state.maintain(Times { event: 0, processing: 0 }).unwrap();
            let checkpoint = fixture.checkpoint(&mut *state);
            assert!(checkpoint[0].files.len() <= 40 && size_of(&checkpoint) < 200_000, "{checkpoint:?}");
        }
    }
}
