//! Tests starts that find files whose writer was killed before the sync. Few random schedules reach them.

use std::path::Path;
use std::sync::Arc;

use wasmill_core::checkpoint::{Saved, Store};
use wasmill_core::disk::{Opening, disk};
use wasmill_core::storage::FolderStorage;

use super::bugs::Bug;
use super::process::{Installed, Life};
use super::scenario::{CHECKPOINTS, Scenario, Target};
use super::world::{Faults, Moment, World, world};
use crate::{Outcome, StartOptions};

/// Kills the job as its only checkpoint gets its name, starts from that one, and loses power. Says
/// whether the job is then still finished.
fn stays_finished(installed: &mut Installed, seed: u64, bug: Option<Bug>) -> bool {
    World::new(seed).enter();
    world(|world| world.bug = bug);
    let mut run = |options, faults| {
        let settings = "checkpoint.interval = '1h'\n".to_owned();
        installed.run(Life { settings, options, faults, ..Life::default() }).unwrap().outcome
    };
    let kill = Faults { kill_after: Some((0, Moment::Naming)), ..Faults::default() };
    assert!(run(StartOptions::default(), kill).is_none());
    let from = Some(Saved::open(CHECKPOINTS).unwrap().place());
    let outcome = run(
        StartOptions { from, overwrite: true, overwrite_all: true, ..StartOptions::default() },
        Faults::default(),
    );
    assert_eq!(outcome.unwrap().unwrap(), Outcome::AlreadyFinished);
    world(|world| world.files.lose_power(&mut world.rng));
    let outcome = run(StartOptions::default(), Faults::default());
    World::leave();
    matches!(outcome, Some(Ok(Outcome::AlreadyFinished)))
}

fn job_of_files() -> Installed {
    let is_all_files = |scenario: &Scenario| {
        !scenario.uses_bucket && scenario.outputs.iter().all(|it| matches!(it.target, Target::Files(_)))
    };
    Installed::new((0..).map(Scenario::new).find(is_all_files).unwrap())
}

#[test]
fn a_finished_checkpoint_is_durable_before_a_start_from_it_commits() {
    let mut installed = job_of_files();
    let mut holds = |bug| (0..50).all(|seed| stays_finished(&mut installed, seed, bug));
    assert!(holds(None));
    assert!(!holds(Some(Bug::CheckpointFolderNotSynced)));
}

#[test]
fn an_import_makes_durable_the_files_that_a_killed_one_left() {
    const FOLDER: &str = "/simulated/imported";
    let mut installed = job_of_files();
    for seed in 0..20 {
        World::new(seed).enter();
        let settings = "checkpoint.interval = '1h'\n".to_owned();
        installed.run(Life { settings, ..Life::default() }).unwrap().outcome.unwrap().unwrap();
        let saved = Saved::open(CHECKPOINTS).unwrap();
        assert!(saved.checkpoint.files().next().is_some());
        let mut store = Store::open(Arc::new(FolderStorage::new(FOLDER)), "next".to_owned(), 1).unwrap();
        for file in saved.checkpoint.files() {
            let mut left = disk().write(&Path::new(FOLDER).join(&file.name), Opening::New).unwrap();
            file.copy_to(&FolderStorage::new(CHECKPOINTS), &mut left).unwrap();
        }
        store.take_over().unwrap();
        store.import(&saved).unwrap();
        drop(store);
        world(|world| world.files.lose_power(&mut world.rng));
        Saved::open(FOLDER).unwrap().verify().unwrap();
        World::leave();
    }
}
