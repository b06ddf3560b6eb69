//! `wasmill replay`.

use std::path::PathBuf;

use tracing::info;
use wasmill_wasm as wasm;

use super::output::print_lines;

#[derive(clap::Args)]
pub struct Args {
    /// A file that a job saved in an operator's `replay_dir`
    file: PathBuf,
    /// Run this component in place of the one that failed
    #[arg(long, value_name = "FILE")]
    component: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    print_lines(&wasm::replay(&args.file, args.component)?)?;
    info!("the guest did not fail");
    Ok(())
}
