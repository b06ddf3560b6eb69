//! `setup`: what a guest declares while it is opened.

use wasmill_core::message::excerpt;
use wasmill_core::time::TimeDomain;
use wasmtime::{Result, bail, ensure, format_err};

use super::wit::{setup, types};
use crate::declared::{MEMORY_NAME, Role, StateKind, StateSpec};
use crate::host::Host;

/// The most states, outputs, metrics or fields.
const MOST_DECLARED: usize = 1000;
const MOST_NAME_BYTES: usize = 200;

/// Checks the name of a `what`, of which the guest has `count` so far.
pub fn check_name(what: &str, name: &str, count: usize) -> Result<()> {
    ensure!(count < MOST_DECLARED, "it declares more than {MOST_DECLARED} {what}s");
    ensure!(
        (1..=MOST_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control),
        "the {what} name `{}` must be 1 to {MOST_NAME_BYTES} bytes with no control characters",
        excerpt(name.as_bytes())
    );
    Ok(())
}

impl Host {
    fn declared_state(&mut self, id: u32) -> Result<&mut StateSpec> {
        let spec = self.declaring()?.states.get_mut(id as usize);
        spec.ok_or_else(|| format_err!("it named the unknown state {id}"))
    }
}

impl setup::Host for Host {
    fn config(&mut self) -> Result<String> {
        self.declaring()?;
        Ok(self.settings.config.to_string())
    }

    fn declare_state(&mut self, name: String, kind: StateKind) -> Result<u32> {
        let states = &mut self.declaring()?.states;
        check_name("state", &name, states.len())?;
        ensure!(name != MEMORY_NAME, "the state name `{name}` is reserved");
        let new = StateSpec::new(name, kind);
        match states.iter().find(|old| old.name == new.name || old.table == new.table) {
            Some(old) if old.name == new.name => bail!("it declares the state `{}` twice", new.name),
            Some(old) => {
                bail!("the state names `{}` and `{}` have the same hash; rename one", old.name, new.name)
            }
            None => states.push(new),
        }
        Ok(states.len() as u32 - 1)
    }

    fn set_ttl(&mut self, state: u32, millis: u64, domain: types::TimeDomain) -> Result<()> {
        let spec = self.declared_state(state)?;
        ensure!(spec.kind.is_keyed(), "its state `{}` is not keyed, so it cannot expire", spec.name);
        ensure!(millis > 0, "the time to live of its state `{}` must be greater than zero", spec.name);
        let domain =
            if domain == types::TimeDomain::Event { TimeDomain::Event } else { TimeDomain::Processing };
        spec.ttl = Some((domain, millis.try_into().unwrap_or(i64::MAX)));
        Ok(())
    }

    fn set_version(&mut self, state: u32, version: u32, oldest: u32) -> Result<()> {
        let spec = self.declared_state(state)?;
        ensure!(
            oldest <= version && version <= u16::MAX.into(),
            "its state `{}` needs a version of at most 65535, and an oldest version that is no higher",
            spec.name
        );
        spec.version = version as u16;
        spec.oldest = oldest as u16;
        Ok(())
    }

    fn declare_output(&mut self, name: String) -> Result<u32> {
        let outputs = &mut self.declaring()?.outputs;
        check_name("output", &name, outputs.len())?;
        ensure!(!matches!(name.as_str(), "errors" | "late"), "the output name `{name}` is reserved");
        ensure!(!name.contains('.'), "the output name `{name}` must have no dot");
        let index = outputs.iter().position(|known| *known == name).unwrap_or_else(|| {
            outputs.push(name);
            outputs.len() - 1
        });
        Ok(index as u32 + 1)
    }

    fn select_fields(&mut self, names: Vec<String>) -> Result<()> {
        let fields = self.declaring()?.fields.get_or_insert_default();
        for name in names {
            if !fields.contains(&name) {
                check_name("field", &name, fields.len())?;
                fields.push(name);
            }
        }
        Ok(())
    }

    fn use_packed_values(&mut self) -> Result<()> {
        self.declaring()?.uses_packed = true;
        Ok(())
    }

    fn declare_role(&mut self, role: Role) -> Result<()> {
        self.declaring()?.role = Some(role);
        Ok(())
    }
}
