//! `wasmill replay`.

use std::io::Write;
use std::path::PathBuf;

use crate::error::Verdict;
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
    let mut stdout = std::io::stdout().lock();
    for effect in wasm::replay(&args.file, args.component)? {
        writeln!(stdout, "{effect}").map_err(|error| match error.kind() {
            std::io::ErrorKind::BrokenPipe => Verdict::OutputClosed.mark(error),
            _ => error.into(),
        })?;
    }
    log::info("the guest did not fail");
    Ok(())
}
