//! WASI as a guest sees it: no network, only what the manifest grants, and nothing that waits or
//! differs between two runs.

use anyhow::{Context, Result};
use wasmill_core::time::Timestamp;
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime_wasi::p2::bindings::clocks::{monotonic_clock, wall_clock};
use wasmtime_wasi::p2::bindings::random::{insecure, insecure_seed, random};
use wasmtime_wasi::p2::{DynPollable, Pollable};
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};

use crate::console::Console;
use crate::settings::Grants;

/// Open files, streams and the like. It also bounds the host's file descriptors.
pub const MOST_RESOURCES: usize = 256;
const MOST_RANDOM_BYTES: u64 = 1 << 20;
/// What each reading adds to the steady clock, so that a guest that waits for it gets on.
const STEADY_STEP_NS: u64 = 1_000;

/// What the world outside looks like during one call.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    /// The wall clock.
    pub now: Timestamp,
    /// Decides the random numbers.
    pub seed: u64,
}

/// One instance's side of WASI.
pub struct Wasi {
    pub console: Console,
    context: WasiCtx,
    resources: ResourceTable,
    now: Timestamp,
    rng: fastrand::Rng,
    steady_ns: u64,
}

impl Wasi {
    pub fn new(grants: &Grants) -> Result<Self> {
        let console = Console::default();
        let mut context = WasiCtx::builder();
        context.stdout(console.clone()).stderr(console.clone()).envs(&grants.variables);
        context.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        context.allow_blocking_current_thread(true);
        for (name, path) in &grants.folders {
            let opened = context.preopened_dir(path, name, FsPerms::ReadOnly).map_err(anyhow::Error::from);
            opened.with_context(|| format!("cannot open {} of `allow.folders`", path.display()))?;
        }
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(MOST_RESOURCES);
        let rng = fastrand::Rng::with_seed(0);
        Ok(Self { console, context: context.build(), resources, now: 0, rng, steady_ns: 0 })
    }

    /// Sets the scene for a call.
    pub fn enter(&mut self, moment: Moment) {
        self.now = moment.now;
        self.rng.seed(moment.seed);
    }

    pub fn view(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.context, table: &mut self.resources }
    }

    /// Links all of WASI 0.2, and then these clocks and random numbers over its own.
    pub fn link<T: WasiView>(linker: &mut Linker<T>, get: fn(&mut T) -> &mut Self) -> wasmtime::Result<()> {
        wasmtime_wasi::p2::add_to_linker_sync(linker)?;
        linker.allow_shadowing(true);
        wall_clock::add_to_linker::<T, HasSelf<Self>>(linker, get)?;
        monotonic_clock::add_to_linker::<T, HasSelf<Self>>(linker, get)?;
        random::add_to_linker::<T, HasSelf<Self>>(linker, get)?;
        insecure::add_to_linker::<T, HasSelf<Self>>(linker, get)?;
        insecure_seed::add_to_linker::<T, HasSelf<Self>>(linker, get)
    }
}

impl wall_clock::Host for Wasi {
    fn now(&mut self) -> wasmtime::Result<wall_clock::Datetime> {
        let since = wasmill_core::time::Millis(self.now).to_std();
        Ok(wall_clock::Datetime { seconds: since.as_secs(), nanoseconds: since.subsec_nanos() })
    }

    fn resolution(&mut self) -> wasmtime::Result<wall_clock::Datetime> {
        Ok(wall_clock::Datetime { seconds: 0, nanoseconds: 1_000_000 })
    }
}

/// A sleep that is over as soon as it starts.
struct Elapsed;

#[wasmtime_wasi::async_trait]
impl Pollable for Elapsed {
    async fn ready(&mut self) {}
}

/// A deadline cannot interrupt a guest that sleeps. So a sleep moves the clock and returns.
impl monotonic_clock::Host for Wasi {
    fn now(&mut self) -> wasmtime::Result<u64> {
        self.steady_ns = self.steady_ns.saturating_add(STEADY_STEP_NS);
        Ok(self.steady_ns)
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        Ok(STEADY_STEP_NS)
    }

    fn subscribe_instant(&mut self, when: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.steady_ns = self.steady_ns.max(when);
        let elapsed = self.resources.push(Elapsed)?;
        wasmtime_wasi::p2::subscribe(&mut self.resources, elapsed)
    }

    fn subscribe_duration(&mut self, duration: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.subscribe_instant(self.steady_ns.saturating_add(duration))
    }
}

impl random::Host for Wasi {
    fn get_random_bytes(&mut self, count: u64) -> wasmtime::Result<Vec<u8>> {
        wasmtime::ensure!(count <= MOST_RANDOM_BYTES, "it asked for over 1MiB of random bytes at once");
        let mut bytes = vec![0; count as usize];
        self.rng.fill(&mut bytes);
        Ok(bytes)
    }

    fn get_random_u64(&mut self) -> wasmtime::Result<u64> {
        Ok(self.rng.u64(..))
    }
}

impl insecure::Host for Wasi {
    fn get_insecure_random_bytes(&mut self, count: u64) -> wasmtime::Result<Vec<u8>> {
        random::Host::get_random_bytes(self, count)
    }

    fn get_insecure_random_u64(&mut self) -> wasmtime::Result<u64> {
        random::Host::get_random_u64(self)
    }
}

/// It seeds hash tables. A constant gives them the same order in every instance.
impl insecure_seed::Host for Wasi {
    fn insecure_seed(&mut self) -> wasmtime::Result<(u64, u64)> {
        Ok((0x243f_6a88_85a3_08d3, 0x1319_8a2e_0370_7344))
    }
}
