//! A component that has been compiled, linked and opened once.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use wasmill_core::clock::{Clock, SystemClock};
use wasmill_core::operator::{Component, hash_of};
use wasmtime::component::{InstancePre, Linker};

use crate::declared::Declared;
use crate::engine::Engine;
use crate::exports::Exports;
use crate::guest::Live;
use crate::host::{Host, Reports};
use crate::settings::Settings;
use crate::wasi::{Moment, Wasi};
use crate::{attachment, cache, imports};

/// What a component is started for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To be an operator, or the code of a window.
    Node,
    Functions,
}

/// All that the instances of a component have in common.
pub struct Program {
    pub engine: &'static Engine,
    pub linked: InstancePre<Host>,
    pub settings: Arc<Settings>,
    pub declared: Arc<Declared>,
    /// The hash of the component's file.
    pub hash: String,
    pub purpose: Purpose,
    pub attachment: Arc<[u8]>,
}

impl Program {
    /// Loads the component that `settings` name. An error names its file.
    pub fn load(settings: Settings, purpose: Purpose) -> Result<Arc<Self>> {
        let path = settings.component.clone();
        let wasm = std::fs::read(&path).with_context(|| {
            format!("cannot read {} (`wasmill build` builds an operator's project)", path.display())
        })?;
        Self::prepare(settings, purpose, &path, &wasm)
            .with_context(|| format!("cannot use {}", path.display()))
    }

    /// Loads another component with the same config, limits and grants.
    pub fn succeed(&self, Component { path, wasm }: &Component) -> Result<Arc<Self>> {
        Self::prepare(
            Settings { component: path.clone(), ..(*self.settings).clone() },
            self.purpose,
            path,
            wasm,
        )
    }

    /// Loads `wasm`, which was read from `path`.
    pub fn prepare(settings: Settings, purpose: Purpose, path: &Path, wasm: &[u8]) -> Result<Arc<Self>> {
        check_preamble(wasm)?;
        let engine = Engine::get()?;
        let hash = hash_of(wasm);
        let (code, attachment) = attachment::split(wasm);
        let code_hash = if code.len() == wasm.len() { hash.clone() } else { hash_of(code) };
        let component =
            cache::compile(&engine.wasmtime, path, code, &code_hash).context("it does not compile")?;
        Exports::check(&component, purpose)?;
        let mut linker = Linker::new(&engine.wasmtime);
        imports::link(&mut linker)?;
        Wasi::link(&mut linker, |host| &mut host.wasi)?;
        let linked = linker.instantiate_pre(&component).map_err(anyhow::Error::from).context(
            "it has an import that this wasmill lacks; a guest may import wasmill:operator@0.1 and WASI 0.2 \
             without HTTP",
        )?;
        let mut program = Self {
            engine,
            linked,
            settings: Arc::new(settings),
            declared: Arc::default(),
            hash,
            purpose,
            attachment: attachment.into(),
        };
        // What this instance logs, the job's own will log again.
        let silent = Reports::silent();
        let moment = Moment { now: SystemClock::default().now(), seed: 0 };
        program.declared = Arc::new(Live::open(&program, silent, moment)?.1);
        Ok(Arc::new(program))
    }
}

/// Refuses bytes that do not start as a component does.
pub fn check_preamble(wasm: &[u8]) -> Result<()> {
    match wasm {
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => bail!(
            "it is a core Wasm module, not a component; build it with `wasmill build`, or for the target wasm32-wasip2"
        ),
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => bail!("it is not a Wasm file"),
    }
}
