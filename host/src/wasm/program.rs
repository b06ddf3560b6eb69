//! A component that has been compiled, linked and opened once.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use wasmtime::component::{InstancePre, Linker};

use super::console::GuestLog;
use super::declared::Declared;
use super::engine::Engine;
use super::exports::Exports;
use super::guest::Live;
use super::host::{Host, Reports};
use super::settings::Settings;
use super::wasi::{Moment, Wasi};
use super::{cache, imports};
use crate::clock::{Clock, SystemClock};
use crate::operator::Component;

/// All that the instances of a component have in common.
pub struct Program {
    pub engine: &'static Engine,
    pub linked: InstancePre<Host>,
    pub settings: Arc<Settings>,
    pub declared: Arc<Declared>,
    /// The hash of the component's file.
    pub hash: String,
}

impl Program {
    /// Loads the component that `settings` name. An error names its file.
    pub fn load(settings: Settings) -> Result<Arc<Self>> {
        let path = settings.component.clone();
        let wasm = std::fs::read(&path).with_context(|| {
            format!("cannot read {} (`wasmill build` builds an operator's project)", path.display())
        })?;
        Self::prepare(settings, &path, &wasm).with_context(|| format!("cannot use {}", path.display()))
    }

    /// Loads another component with the same config, limits and grants.
    pub fn succeed(&self, Component { path, wasm }: &Component) -> Result<Arc<Self>> {
        Self::prepare(Settings { component: path.clone(), ..(*self.settings).clone() }, path, wasm)
    }

    fn prepare(settings: Settings, path: &Path, wasm: &[u8]) -> Result<Arc<Self>> {
        match wasm {
            [0, b'a', b's', b'm', _, _, 0, 0, ..] => bail!(
                "it is a core Wasm module, not a component; build it with `wasmill build`, or for the \
                 target wasm32-wasip2"
            ),
            [0, b'a', b's', b'm', ..] => {}
            _ => bail!("it is not a Wasm file"),
        }
        let engine = Engine::get()?;
        let hash = hash_of(wasm);
        let component = cache::compile(&engine.wasmtime, path, wasm, &hash).context("it does not compile")?;
        Exports::check(&component)?;
        let mut linker = Linker::new(&engine.wasmtime);
        imports::link(&mut linker)?;
        Wasi::link(&mut linker, |host| &mut host.wasi)?;
        let linked = linker.instantiate_pre(&component).map_err(anyhow::Error::from).context(
            "it has an import that this wasmill lacks; a guest may import wasmill:operator@0.1 and WASI 0.2 \
             without HTTP",
        )?;
        let mut program =
            Self { engine, linked, settings: Arc::new(settings), declared: Arc::default(), hash };
        // What this instance logs, the job's own will log again.
        let silent = Reports { log: Arc::new(GuestLog::new("", 0)), metrics: Arc::default() };
        let moment = Moment { now: SystemClock::default().now(), seed: 0 };
        program.declared = Arc::new(Live::open(&program, silent, moment)?.1);
        Ok(Arc::new(program))
    }
}

/// What tells one component from another.
pub fn hash_of(wasm: &[u8]) -> String {
    blake3::hash(wasm).to_hex()[..32].to_owned()
}
