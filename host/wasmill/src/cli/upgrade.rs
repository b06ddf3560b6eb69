//! `wasmill upgrade`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use tracing::info;
use wasmill_admin::control::Order;
use wasmill_admin::upgrade::{Mode, RehearsalLimit};
use wasmill_core::time::Millis;

use super::manifest::JobArgs;
use super::output::print_lines;

const BEFORE_A_SWAP: RehearsalLimit = RehearsalLimit { records: 1000, time: Duration::from_secs(1) };
const IN_A_DRY_RUN: RehearsalLimit = RehearsalLimit { records: 10_000, time: Duration::from_secs(5) };

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// The operator's name in the manifest
    operator: String,
    /// The new component: a file or a URL
    #[arg(value_name = "NEW.wasm")]
    component: PathBuf,
    /// Run it beside the old one on a copy of the state and input, and print how their outputs differ
    #[arg(long)]
    dry_run: bool,
    /// End the rehearsal after about this many records [default: 1000, or 10000 in a dry run]
    #[arg(long, value_name = "COUNT")]
    records: Option<NonZeroUsize>,
    /// End the rehearsal after this time [default: 1s, or 5s in a dry run]
    #[arg(long = "for", value_name = "DURATION", value_parser = duration)]
    time: Option<Duration>,
    /// Swap with no rehearsal, as for state that is too large to copy
    #[arg(long, conflicts_with_all = ["dry_run", "records", "time"])]
    no_rehearsal: bool,
}

pub fn duration(text: &str) -> Result<Duration, String> {
    match text.parse()? {
        Millis(..0) => Err("must not be negative".to_owned()),
        time => Ok(time.to_std()),
    }
}

pub fn run(Args { job, operator, component, dry_run, records, time, no_rehearsal }: Args) -> Result<()> {
    let usual = if dry_run { IN_A_DRY_RUN } else { BEFORE_A_SWAP };
    let limit = RehearsalLimit {
        records: records.map_or(usual.records, usize::from),
        time: time.unwrap_or(usual.time),
    };
    let mode = if dry_run { Mode::DryRun(limit) } else { Mode::Swap((!no_rehearsal).then_some(limit)) };
    let reply = job.send(&Order::Upgrade {
        operator,
        component: std::path::absolute(wasmill_wasm::fetch(&component)?)?,
        mode,
    })?;
    print_lines(&reply.lines)?;
    info!("{}", reply.summary);
    Ok(())
}
