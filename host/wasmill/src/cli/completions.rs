//! `wasmill completions`.

use clap_complete::Shell;

use super::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that is to read the script
    shell: Shell,
}

pub fn run(Args { shell }: Args, mut command: clap::Command) -> anyhow::Result<()> {
    // The generator panics when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "wasmill", &mut script);
    print(script)
}
