//! Tests a start from a final checkpoint whose writer was killed before the sync. Few random schedules reach
//! that case.

use wasmill_core::checkpoint::Saved;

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
    let outcome = run(StartOptions { from, overwrite: true, ..StartOptions::default() }, Faults::default());
    assert_eq!(outcome.unwrap().unwrap(), Outcome::AlreadyFinished);
    world(|world| world.files.lose_power(&mut world.rng));
    let outcome = run(StartOptions::default(), Faults::default());
    World::leave();
    matches!(outcome, Some(Ok(Outcome::AlreadyFinished)))
}

#[test]
fn a_finished_checkpoint_is_durable_before_a_start_from_it_commits() {
    let is_all_files = |scenario: &Scenario| {
        !scenario.uses_bucket && scenario.outputs.iter().all(|it| matches!(it.target, Target::Files(_)))
    };
    let mut installed = Installed::new((0..).map(Scenario::new).find(is_all_files).unwrap());
    let mut holds = |bug| (0..50).all(|seed| stays_finished(&mut installed, seed, bug));
    assert!(holds(None));
    assert!(!holds(Some(Bug::CheckpointFolderNotSynced)));
}
