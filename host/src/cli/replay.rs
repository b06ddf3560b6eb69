//! `wasmill replay`.

use std::path::PathBuf;

use super::output::print_lines;
use crate::{log, wasm};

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
    log::info("the guest did not fail");
    Ok(())
}
