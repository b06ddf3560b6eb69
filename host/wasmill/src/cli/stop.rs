//! `wasmill stop`.

use anyhow::Result;
use tracing::info;
use wasmill_admin::control::Order;

use super::manifest::{JobArgs, absolute};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// End the input first, so that every window closes and the job is finished for good
    #[arg(long)]
    drain: bool,
    /// Also copy the last checkpoint to this new or empty folder, or URL
    #[arg(long, value_name = "SAVEPOINT")]
    savepoint: Option<String>,
}

pub fn run(Args { job, drain, savepoint }: Args) -> Result<()> {
    job.send(&Order::Stop { drain, savepoint: savepoint.as_deref().map(absolute).transpose()? })?;
    let saved = savepoint.map(|to| format!(", and its state is saved to {to}")).unwrap_or_default();
    info!("the job has {}{saved}", if drain { "finished" } else { "stopped" });
    Ok(())
}
