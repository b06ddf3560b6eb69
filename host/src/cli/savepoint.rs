//! `wasmill savepoint`.

use anyhow::Result;

use super::manifest::{JobArgs, absolute};
use crate::control::Order;
use crate::log;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// A new or empty folder, or a URL
    #[arg(value_name = "SAVEPOINT")]
    to: String,
}

pub fn run(Args { job, to }: Args) -> Result<()> {
    job.send(&Order::Savepoint { to: absolute(&to)? })?;
    log::info(format_args!("saved to {to}; `wasmill run --from {to}` starts from there"));
    Ok(())
}
