//! `wasmill savepoint`.

use anyhow::Result;

use super::manifest::{JobArgs, absolute};
use super::output::for_shell;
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
    let file = for_shell(&job.file);
    let from = for_shell(&to);
    log::info(format_args!("saved to {to}; `wasmill run {file} --from {from}` starts from there"));
    Ok(())
}
