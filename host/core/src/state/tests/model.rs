//! Checks random operations, snapshots and restores against ordinary maps.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use fastrand::Rng;

use super::{Fixture, GROUPS, noise};
use crate::key::Key;
use crate::state::{Cell, Expiry, Snapshot, Stamp, State, Stored, Table, Timer, Times};
use crate::time::TimeDomain;

const DOMAINS: [TimeDomain; 2] = [TimeDomain::Event, TimeDomain::Processing];

type Name = (Table, Vec<u8>, Vec<u8>);
type Value = (Vec<u8>, Stamp);

fn cell((table, key, sub): &Name) -> Cell<'_> {
    table.cell(Key::new(key), sub)
}

#[derive(Clone)]
struct Model {
    cells: BTreeMap<Name, Value>,
    /// For each domain, the timers of each instance.
    timers: [Vec<BTreeSet<Timer>>; 2],
    now: Times,
}

struct Trial {
    rng: Rng,
    fixture: Fixture,
    model: Model,
    instances: Vec<Box<dyn State>>,
    /// Snapshots that are not written yet, each with what it must hold.
    pending: Vec<(Vec<Snapshot>, Model)>,
    keys: usize,
    subs: u16,
    /// State in which nothing expires is kept up in quicker ways.
    has_expiries: bool,
}

fn tables() -> [Table; 4] {
    [Table::point("a"), Table::point("b"), Table::ordered("c"), Table::ordered("d")]
}

impl Trial {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (keys, subs) = [(3, 600), (40, 12), (600, 3)][seed as usize / 3 % 3];
        let now = Times { event: -500, processing: rng.i64(0..1000) };
        let model = Model { cells: BTreeMap::new(), timers: [(); 2].map(|()| vec![BTreeSet::new()]), now };
        let mut fixture = Fixture::new();
        let instances = vec![fixture.open(&fixture.backends()[seed as usize % 3], &[])];
        Self {
            rng,
            fixture,
            model,
            instances,
            pending: Vec::new(),
            keys,
            subs,
            has_expiries: seed / 9 % 3 != 2,
        }
    }

    /// Keys that are empty, long, hold extreme bytes, and start with one another.
    fn key(&mut self) -> Vec<u8> {
        match self.rng.usize(..self.keys) {
            0 => Vec::new(),
            n @ ..6 => [0, 0, 0xff, 0, 1][..n].to_vec(),
            n @ ..9 => vec![0xff; (n - 5) * 30],
            n => n.to_string().into_bytes(),
        }
    }

    fn name(&mut self) -> Name {
        let sub = match self.rng.u16(..self.subs) {
            0 => Vec::new(),
            n if n % 7 == 0 => [&n.to_be_bytes()[..], &[0xff; 40]].concat(),
            n => (n + 1).to_be_bytes().to_vec(),
        };
        (tables()[self.rng.usize(..4)], self.key(), sub)
    }

    fn value(&mut self) -> Value {
        let longest = if self.rng.u8(..50) == 0 { 3000 } else { 50 };
        let length = self.rng.usize(..longest);
        let expiry = DOMAINS
            .get(self.rng.usize(..6))
            .filter(|_| self.has_expiries)
            .map(|&domain| Expiry { domain, time: self.model.now.of(domain) + self.rng.i64(-10..3000) });
        (
            noise(&mut self.rng, length),
            Stamp { version: [0, 0, 1, u16::MAX][self.rng.usize(..4)], expiry, is_packed: self.rng.bool() },
        )
    }

    fn owner(&self, key: &[u8]) -> usize {
        GROUPS.owner(GROUPS.of(Key::new(key)), self.instances.len())
    }

    fn state(&mut self, key: &[u8]) -> &mut dyn State {
        let owner = self.owner(key);
        &mut *self.instances[owner]
    }

    fn check_get(&mut self, name: &Name) {
        let now = self.model.now;
        let found = self.state(&name.1).get(cell(name)).unwrap().map(|it| (it.value.to_vec(), it.stamp));
        let alive = |value: &&Value| !now.has_expired(value.1);
        assert_eq!(found.as_ref().filter(alive), self.model.cells.get(name).filter(alive), "{name:?}");
    }

    fn check_scan(&mut self, from: &Name, most: usize) {
        let now = self.model.now;
        let mut found = Vec::new();
        let mut visit = |sub: &[u8], stored: Stored<'_>| {
            if !now.has_expired(stored.stamp) {
                found.push((sub.to_vec(), (stored.value.to_vec(), stored.stamp)));
            }
            if found.len() == most { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        self.state(&from.1).scan(cell(from), &mut visit).unwrap();
        let same_key =
            self.model.cells.range(from..).take_while(|(it, _)| (it.0, &it.1) == (from.0, &from.1));
        let alive = same_key.filter(|(_, value)| !now.has_expired(value.1));
        let expected: Vec<_> =
            alive.take(most).map(|(name, value)| (name.2.clone(), value.clone())).collect();
        assert_eq!(found, expected, "{from:?}");
    }

    fn cell_step(&mut self) {
        let name = self.name();
        match self.rng.u8(..20) {
            ..8 => {
                let (value, stamp) = self.value();
                self.state(&name.1).put(cell(&name), Stored { value: &value, stamp }).unwrap();
                self.model.cells.insert(name, (value, stamp));
            }
            8..12 => {
                self.state(&name.1).delete(cell(&name)).unwrap();
                self.model.cells.remove(&name);
            }
            12 => {
                let mut names: Vec<_> = (0..self.rng.u8(..80)).map(|_| self.name()).collect();
                names.retain(|other| self.owner(&other.1) == self.owner(&name.1));
                self.state(&name.1).prefetch(&mut names.iter().map(cell)).unwrap();
                self.state(&name.1).prefetch_scans(&mut names.iter().map(cell)).unwrap();
            }
            ..17 if name.0.is_ordered() => {
                let most = [1, 3, 200][self.rng.usize(..3)];
                self.check_scan(&name, most);
            }
            _ => self.check_get(&name),
        }
    }

    fn timer_step(&mut self) {
        let domain = DOMAINS[self.rng.usize(..2)];
        let key = self.key();
        let namespace = vec![[0, 0xff][self.rng.usize(..2)]; [0, 1, 20][self.rng.usize(..3)]];
        let time = match self.rng.u8(..100) {
            0 => i64::MIN,
            1 => i64::MAX,
            _ => self.model.now.of(domain) / 100 + self.rng.i64(-3..20),
        };
        let timer = Timer::new(time, Key::new(&key), &namespace);
        let owner = self.owner(&key);
        let state = &mut self.instances[owner];
        let timers = &mut self.model.timers[domain as usize][owner];
        match self.rng.u8(..100) {
            ..65 => {
                state.set_timer(domain, timer.clone()).unwrap();
                timers.insert(timer);
            }
            65..85 => {
                // Mostly one that exists.
                let timer = timers.range(&timer..).next().filter(|_| time % 4 != 0).unwrap_or(&timer).clone();
                state.delete_timer(domain, &timer).unwrap();
                timers.remove(&timer);
            }
            roll => {
                for _ in 0..if roll == 99 { 25 } else { 1 } {
                    assert_eq!(state.pop_timer(domain).unwrap(), timers.pop_first());
                }
            }
        }
        assert_eq!(state.next_timer(domain), timers.first().map(|first| first.time));
    }

    fn pass_time(&mut self) {
        self.model.now.event += self.rng.i64(0..100);
        self.model.now.processing += self.rng.i64(0..100);
        self.instances.iter_mut().for_each(|state| state.maintain(self.model.now).unwrap());
    }

    fn take_snapshots(&mut self) {
        let snapshots: Vec<_> = self.instances.iter_mut().map(|state| state.snapshot().unwrap()).collect();
        if self.rng.bool() {
            snapshots.iter().for_each(|snapshot| drop(self.fixture.store(snapshot, 0..0)));
        }
        self.pending.push((snapshots, self.model.clone()));
        if self.pending.len() > 3 {
            self.pending.remove(self.rng.usize(..3));
        }
    }

    /// Writes some earlier snapshots after their instances have closed, and goes back to them.
    fn restore(&mut self) {
        self.take_snapshots();
        self.instances.clear();
        let (snapshots, mut model) = self.pending.remove(self.rng.usize(..self.pending.len()));
        let stored: Vec<_> = (snapshots.iter().enumerate())
            .map(|(index, snapshot)| self.fixture.store(snapshot, GROUPS.range(index, snapshots.len())))
            .collect();
        let count = if self.rng.bool() { snapshots.len() } else { self.rng.usize(1..=3) };
        let dropped: Vec<_> = tables().into_iter().filter(|_| self.rng.u8(..16) == 0).collect();
        let backend = &self.fixture.backends()[self.rng.usize(..3)];
        for index in 0..count {
            let state = self.fixture.try_open(backend, &stored, GROUPS.range(index, count), &dropped);
            self.instances.push(state.unwrap());
        }
        model.cells.retain(|name, _| !dropped.contains(&name.0));
        for timers in &mut model.timers {
            for timer in std::mem::replace(timers, vec![BTreeSet::new(); count]).into_iter().flatten() {
                timers[self.owner(&timer.key)].insert(timer);
            }
        }
        self.model = model;
    }

    fn check_everything(&mut self) {
        for name in self.model.cells.keys().cloned().collect::<Vec<_>>() {
            self.check_get(&name);
            if name.0.is_ordered() && self.rng.u16(..self.subs) == 0 {
                self.check_scan(&(name.0, name.1, Vec::new()), usize::MAX);
            }
        }
        for domain in DOMAINS {
            for (state, timers) in self.instances.iter_mut().zip(&self.model.timers[domain as usize]) {
                let found: Vec<_> = std::iter::from_fn(|| state.pop_timer(domain).unwrap()).collect();
                assert_eq!(found, Vec::from_iter(timers.iter().cloned()));
            }
        }
    }

    fn run(mut self) {
        for round in 0..4 {
            if round > 0 {
                self.restore();
            }
            for _ in 0..4000 {
                match self.rng.u16(..1000) {
                    ..3 => self.take_snapshots(),
                    3..30 => self.pass_time(),
                    30..300 => self.timer_step(),
                    _ => self.cell_step(),
                }
            }
        }
        self.check_everything();
    }
}

/// `STATE_SEEDS=1000` makes a longer search.
#[test]
fn every_backend_agrees_with_the_model_through_snapshots_and_restores() {
    for seed in 0..std::env::var("STATE_SEEDS").map_or(27, |seeds| seeds.parse().unwrap()) {
        eprintln!("seed {seed}");
        Trial::new(seed).run();
    }
}
