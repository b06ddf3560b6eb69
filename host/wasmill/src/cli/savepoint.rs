//! `wasmill savepoint`.

use anyhow::Result;
use tracing::info;
use wasmill_admin::control::Order;

use super::manifest::{JobArgs, absolute};
use super::output::for_shell;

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
    info!("saved to {to}; `wasmill run {file} --from {from}` starts from there");
    Ok(())
}
