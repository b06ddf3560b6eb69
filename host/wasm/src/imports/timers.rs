//! `timers`: the record interface's timers and clocks.

use wasmtime::Result;

use super::wit::timers;
use super::wit::types::TimeDomain;
use crate::command::{Code, Command};
use crate::host::Host;

impl timers::Host for Host {
    fn set(&mut self, domain: TimeDomain, time: i64) -> Result<()> {
        Ok(self.transaction.give(Command::sole(Code::SetTimer, domain as u32, &time.to_le_bytes()))?)
    }

    fn cancel(&mut self, domain: TimeDomain, time: i64) -> Result<()> {
        Ok(self.transaction.give(Command::sole(Code::CancelTimer, domain as u32, &time.to_le_bytes()))?)
    }

    fn now(&mut self, domain: TimeDomain) -> Result<i64> {
        let event = self.transaction.event(0)?;
        Ok(if domain == TimeDomain::Event { event.watermark() } else { self.transaction.plan.now })
    }
}
