//! Fuzzes the files of real checkpoints, and has the real recovery read them.
//!
//! Damage that a checksum shows must be refused. With checksums that fit it reaches the parsers, and
//! the job may then refuse it or start, but never panic.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use wasmill_fuzz::{fuzz, mutate};
use xxhash_rust::xxh3::xxh3_64;

use super::process::{Installed, Life};
use super::scenario::{Scenario, Target};
use super::world::{Faults, Moment, World, world};
use crate::Request;

type Objects = BTreeMap<String, Vec<u8>>;

/// A job that was stopped halfway, with the name of its metadata.
fn stopped(number: u64) -> (Installed, Objects, String) {
    let mut installed = Installed::new(Scenario { uses_bucket: true, ..Scenario::new(number) });
    World::new(number).enter();
    let settings = "parallelism = 2\ncheckpoint = { interval = '4ms', retain = 1 }\n".to_owned();
    let requests = vec![(150, Request::Stop { drain: false, savepoint: None })];
    let life = Life { settings, is_paced: true, requests, ..Life::default() };
    installed.run(life).unwrap().outcome.unwrap().unwrap();
    let objects = World::leave().objects;
    let metadata = objects.keys().rfind(|name| name.starts_with("checkpoint-")).unwrap().clone();
    (installed, objects, metadata)
}

/// Changes one value somewhere in a tree.
fn mutate_tree(value: &mut Value, rng: &mut Rng) {
    let goes_deeper = rng.u8(..8) > 0;
    let pick = rng.usize(..1000);
    match value {
        Value::Object(members) if !members.is_empty() => {
            let pick = pick % members.len();
            mutate_tree(members.values_mut().nth(pick).unwrap(), rng);
        }
        Value::Array(items) if !items.is_empty() => match pick % items.len() {
            pick if goes_deeper => mutate_tree(&mut items[pick], rng),
            pick if rng.bool() => drop(items.remove(pick)),
            pick => items.push(items[pick].clone()),
        },
        Value::Number(_) if goes_deeper => {
            *value = rng.choice([0, 1, 3, -1, 1023, 65_535, i64::MAX, i64::MIN]).into()
        }
        Value::Bool(flag) => *flag = !*flag,
        _ => {
            let others = json!([null, [], "rocksdb", "source", "state-..", u64::MAX]);
            *value = rng.choice(others.as_array().unwrap()).unwrap().clone();
        }
    }
}

/// Gives every mention of the file `name` the size and checksum of `bytes`.
fn reseal_file(value: &mut Value, name: &str, bytes: &[u8]) {
    match value {
        Value::Object(file) if file.get("name") == Some(&json!(name)) => {
            file["size"] = json!(bytes.len());
            file["checksum"] = json!(xxh3_64(bytes));
        }
        Value::Object(members) => members.values_mut().for_each(|value| reseal_file(value, name, bytes)),
        Value::Array(items) => items.iter_mut().for_each(|value| reseal_file(value, name, bytes)),
        _ => {}
    }
}

/// Whether a job gets through its recovery. It is killed there.
fn recovers(installed: &mut Installed, objects: Objects, rng: &mut Rng) -> bool {
    World::new(0).enter();
    world(|world| world.objects = objects);
    let settings = format!("parallelism = {}\nrestart.attempts = 0\n", rng.u8(1..4));
    let faults = Faults { kill_after: Some((0, Moment::Step)), ..Faults::default() };
    let ended = installed.run(Life { settings, faults, ..Life::default() }).unwrap();
    World::leave();
    ended.has_recovered || matches!(ended.outcome, Some(Ok(_)))
}

/// A restore finds none of their output, which a broker would not allow.
fn jobs() -> Vec<(Installed, Objects, String)> {
    let is_plain =
        |number: &u64| Scenario::new(*number).outputs.iter().all(|output| output.target != Target::Broker);
    (0..).filter(is_plain).take(12).map(stopped).collect()
}

#[test]
fn fuzz_checkpoints_behind_their_checksums() {
    let mut jobs = jobs();
    fuzz("checkpoint files behind their checksums", 3000, |rng, input| {
        let (installed, objects, metadata) = rng.choice(&mut jobs).unwrap();
        let (mut objects, mut envelope) =
            (objects.clone(), serde_json::from_slice::<Value>(&objects[metadata]).unwrap());
        let files: Vec<_> = objects.iter_mut().filter(|(name, _)| name.starts_with("state-")).collect();
        match rng.choice(files).filter(|_| rng.u8(..3) > 0) {
            Some((name, bytes)) => {
                mutate(bytes, &[], rng);
                reseal_file(&mut envelope, name, bytes);
                input.clone_from(bytes);
            }
            None => {
                mutate_tree(&mut envelope["content"]["checkpoint"], rng);
                input.extend(envelope.to_string().bytes());
            }
        }
        envelope["checksum"] = json!(format!("{:016x}", xxh3_64(envelope["content"].to_string().as_bytes())));
        objects.insert(metadata.clone(), envelope.to_string().into_bytes());
        recovers(installed, objects, rng)
    });
}

#[test]
fn fuzz_checkpoints_against_their_checksums() {
    let mut jobs = jobs();
    fuzz("checkpoint files against their checksums", 1000, |rng, input| {
        let (installed, whole, metadata) = rng.choice(&mut jobs).unwrap();
        let names: Vec<_> =
            whole.keys().filter(|name| name.starts_with("state-") || *name == metadata).collect();
        let name = rng.choice(names).unwrap();
        let mut objects = whole.clone();
        input.clone_from(&whole[name]);
        mutate(input, &[], rng);
        objects.insert(name.clone(), input.clone());
        let as_json = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).ok();
        let is_same = *input == whole[name] || (name == metadata && as_json(input) == as_json(&whole[name]));
        let has_recovered = recovers(installed, objects, rng);
        assert!(if has_recovered { is_same } else { *input != whole[name] }, "{name}");
        has_recovered
    });
}
