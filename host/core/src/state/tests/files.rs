//! Tests the files that snapshots store, and restores from damaged ones.

use super::{ALL, Fixture, cell_of, fill, size_of};
use crate::key::Key;
use crate::state::{Stamp, State, Stored, StoredFile, Table, Timer};
use crate::storage::Storage;
use crate::time::TimeDomain;

#[test]
fn a_checkpoint_stores_little_more_than_what_changed() {
    let mut fixture = Fixture::new();
    for backend in fixture.backends() {
        let mut state = fixture.open(&backend, &[]);
        fill(&mut *state, 0..3000, Stamp::default());
        let first = fixture.checkpoint(&mut *state);
        assert!(size_of(&first) > 600_000);
        // The median, since a compaction may come between any two.
        let mut uploads = [0, 1, 2, 3, 4].map(|round| {
            let before = fixture.uploaded;
            fill(&mut *state, 30 * round..30 * round + 30, Stamp::default());
            fixture.checkpoint(&mut *state);
            fixture.uploaded - before
        });
        uploads.sort();
        assert!(uploads[2] < 60_000, "{uploads:?}");
    }
}

#[test]
fn rocksdb_stays_incremental_through_restores_at_the_same_parallelism() {
    let mut fixture = Fixture::new();
    let backend = fixture.rocks(200_000_000);
    let mut state = fixture.open(&backend, &[]);
    fill(&mut *state, 0..3000, Stamp::default());
    let mut checkpoint = fixture.checkpoint(&mut *state);
    let before = fixture.uploaded;
    for round in 0..3 {
        state = fixture.open(&backend, &checkpoint);
        fill(&mut *state, round..round + 1, Stamp::default());
        checkpoint = fixture.checkpoint(&mut *state);
    }
    assert!(size_of(&checkpoint) > 600_000 && fixture.uploaded - before < 20_000);
}

#[test]
fn what_is_born_and_dies_between_two_snapshots_is_never_stored() {
    let mut fixture = Fixture::new();
    for backend in [fixture.backends()[0].clone(), fixture.rocks(200_000_000)] {
        let mut state = fixture.open(&backend, &[]);
        fill(&mut *state, 0..100, Stamp::default());
        state.set_timer(TimeDomain::Event, Timer::new(i64::MAX, Key::new(b"1"), b"")).unwrap();
        let checkpoint = fixture.checkpoint(&mut *state);
        let mut state = fixture.open(&backend, &checkpoint);
        fixture.checkpoint(&mut *state);
        let before = fixture.uploaded;
        for time in 0..2000_i64 {
            let key = Key::new(b"1");
            let sub = time.to_be_bytes();
            let cells = [Table::point("p"), Table::ordered("o")].map(|table| table.cell(key, &sub));
            cells.iter().for_each(|&cell| state.put(cell, Stored::plain(b"v")).unwrap());
            state.set_timer(TimeDomain::Event, Timer::new(time, key, b"")).unwrap();
            cells.iter().for_each(|&cell| state.delete(cell).unwrap());
            assert_eq!(state.pop_timer(TimeDomain::Event).unwrap().unwrap().time, time);
        }
        fixture.checkpoint(&mut *state);
        assert!(fixture.uploaded - before < 100, "{}", fixture.uploaded - before);
    }
}

#[test]
fn a_damaged_file_is_named_whichever_backend_reads_it() {
    let mut fixture = Fixture::new();
    for writer in fixture.backends() {
        let mut state = fixture.open(&writer, &[]);
        fill(&mut *state, 0..100, Stamp::default());
        let checkpoint = fixture.checkpoint(&mut *state);
        for file in &checkpoint[0].files {
            let whole = file.read(&fixture.storage).unwrap();
            let mut altered = whole.clone();
            altered[whole.len() / 2] ^= 1;
            let longer = [&whole[..], b"!"].concat();
            for (bytes, cause) in [
                (None, "missing"),
                (Some(&whole[..whole.len() - 1]), "truncated"),
                (Some(&altered[..]), "checksum"),
                (Some(&longer[..]), "checksum"),
            ] {
                fixture.storage.delete(&file.name).unwrap();
                bytes.inspect(|bytes| assert!(fixture.storage.publish(&file.name, bytes).unwrap()));
                for reader in fixture.backends() {
                    let error =
                        format!("{:#}", fixture.try_open(&reader, &checkpoint, ALL, &[]).err().unwrap());
                    assert!(error.contains(&file.name) && error.contains(cause), "{error}");
                }
            }
            fixture.storage.put(&file.name, &mut |out| Ok(out.write_all(&whole)?)).unwrap();
        }
    }
}

#[test]
fn a_rocksdb_snapshot_that_lists_the_wrong_files_is_refused() {
    let mut fixture = Fixture::new();
    let mut state = fixture.open(&fixture.rocks(200_000_000), &[]);
    fill(&mut *state, 0..100, Stamp::default());
    let [whole] = fixture.checkpoint(&mut *state);
    let [manifest, sst] = &whole.files[..] else { panic!("{whole:?}") };
    let stray = StoredFile { name: "rocks1-../000001.sst".to_owned(), ..sst.clone() };
    for (files, cause) in [
        (vec![sst.clone()], "no RocksDB manifest"),
        (vec![manifest.clone()], ".sst"),
        (vec![manifest.clone(), stray], "not a state file that this version can read"),
    ] {
        let checkpoint = [crate::state::StoredSnapshot { files, ..whole.clone() }];
        for reader in fixture.backends() {
            let error = format!("{:#}", fixture.try_open(&reader, &checkpoint, ALL, &[]).err().unwrap());
            assert!(error.contains(cause), "{error}");
        }
    }
}

#[test]
fn snapshots_that_are_stored_later_hold_only_what_came_before_them() {
    let mut fixture = Fixture::new();
    for backend in fixture.backends() {
        let mut state = fixture.open(&backend, &[]);
        let version = |state: &mut dyn State, key: u32| {
            state.get(cell_of(key.to_string().as_bytes())).unwrap().map(|stored| stored.stamp.version)
        };
        let snapshots = [1, 2, 3, 4].map(|round| {
            fill(&mut *state, 0..600, Stamp { version: round, ..Stamp::default() });
            state.delete(cell_of(round.to_string().as_bytes())).unwrap();
            assert!(
                (0..600).all(|key| version(&mut *state, key) == (key != u32::from(round)).then_some(round))
            );
            (round, state.snapshot().unwrap())
        });
        for (round, snapshot) in snapshots {
            let checkpoint = [fixture.store(&snapshot, ALL)];
            let mut state = fixture.open(&backend, &checkpoint);
            assert!(
                (0..600).all(|key| version(&mut *state, key) == (key != u32::from(round)).then_some(round))
            );
        }
    }
}

#[test]
fn working_files_go_with_the_last_snapshot_of_a_closed_instance() {
    let mut fixture = Fixture::new();
    let mut state = fixture.open(&fixture.rocks(100_000), &[]);
    fill(&mut *state, 0..100, Stamp::default());
    let snapshot = state.snapshot().unwrap();
    drop(state);
    assert_eq!(std::fs::read_dir(fixture.working.path()).unwrap().count(), 1);
    drop(snapshot);
    assert_eq!(std::fs::read_dir(fixture.working.path()).unwrap().count(), 0);
}
