//! `wasmill trace`.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tracing::info;
use wasmill_admin::control::{self, Order};
use wasmill_admin::trace;
use wasmill_core::bail_usage;
use wasmill_core::checkpoint::Saved;
use wasmill_runtime::Pipeline;

use super::manifest::resolve;
use super::output::print_lines;
use super::upgrade::duration;
use crate::registry::REGISTRY;

#[derive(clap::Args)]
pub struct Args {
    /// The manifest or SQL script (default: this folder's), an operator, and a key such as N14228, 42 or '["EWR",7]'
    #[arg(value_name = "[FILE] NODE KEY", required = true, allow_negative_numbers = true)]
    subject: Vec<String>,
    /// Start at a savepoint or checkpoint, and read the input that has come since. No job need be running
    #[arg(long, value_name = "SAVEPOINT")]
    from: Option<String>,
    /// With --from, set any key of the manifest, as for `run`
    #[arg(long = "set", value_name = "KEY=VALUE", requires = "from")]
    settings: Vec<String>,
    /// End a live trace after this time [default: at Ctrl-C]
    #[arg(long = "for", value_name = "DURATION", value_parser = duration, conflicts_with = "from")]
    time: Option<Duration>,
    /// The job's process id, if several jobs run that manifest
    #[arg(long, conflicts_with = "from")]
    pid: Option<u32>,
}

pub fn run(Args { subject, from, settings, time, pid }: Args) -> Result<()> {
    let (file, operator, key) = match &subject[..] {
        [operator, key] => (".", operator.clone(), key.clone()),
        [file, operator, key] => (file.as_str(), operator.clone(), key.clone()),
        _ => {
            bail_usage!("expected an operator and one key, as in `wasmill trace pipeline.toml fraud card-17`")
        }
    };
    let manifest = resolve(Path::new(file));
    if let Some(from) = from {
        let pipeline = Pipeline::load(&manifest, &settings, &REGISTRY)?;
        return trace::from_savepoint(&pipeline, Saved::open(&from)?, (&operator, &key), |lines| {
            print_lines(lines)
        });
    }
    control::follow(&manifest, pid, &Order::Trace { operator, key, time }, |reply| {
        if !reply.summary.is_empty() {
            info!("{}", reply.summary);
        }
        print_lines(&reply.lines)
    })
}
