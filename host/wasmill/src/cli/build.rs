//! `wasmill build`.

use std::path::PathBuf;

use crate::registry::REGISTRY;

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Build even if no source file has changed, as after a change to a data file
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    wasmill_project::build(&args.dir, args.force, &REGISTRY)
}
