//! The command line: one file for each command.

mod build;
mod check;
mod manifest;
mod new;
mod progress;
mod replay;
mod run;
mod savepoint;
mod state;
mod stop;
mod test;
mod upgrade;
mod watch;

use std::process::ExitCode;

use clap::Parser;

use crate::error::Verdict;
use crate::log;

/// A stream processor with Flink's semantics, whose operators are Wasm components.
#[derive(Parser)]
#[command(name = "wasmill", version)]
enum Command {
    /// Run a pipeline, resuming from its newest checkpoint
    Run(run::Args),
    /// Validate a pipeline and its components, and print its graph
    Check(check::Args),
    /// Create an operator project
    New(new::Args),
    /// Build an operator project into a component
    Build(build::Args),
    /// Run an operator project's test cases
    Test(test::Args),
    /// Run a saved failure of a guest again
    Replay(replay::Args),
    /// Save a running job's state to a folder of its own
    Savepoint(savepoint::Args),
    /// Stop a running job after a last checkpoint
    Stop(stop::Args),
    /// Replace an operator's component while the job runs
    Upgrade(upgrade::Args),
    /// Read the state in a checkpoint or savepoint, or one key's in a running job
    State(state::Args),
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(args) => run::run(args),
        Command::Check(args) => check::run(args),
        Command::New(args) => new::run(args),
        Command::Build(args) => build::run(args),
        Command::Test(args) => test::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Savepoint(args) => savepoint::run(args),
        Command::Stop(args) => stop::run(args),
        Command::Upgrade(args) => upgrade::run(args),
        Command::State(args) => state::run(args),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let status = match Verdict::of(&error) {
        Verdict::OutputClosed => return ExitCode::SUCCESS,
        Verdict::Usage => 2,
        Verdict::Passing | Verdict::Fatal => 1,
    };
    log::info(format_args!("error: {error:#}"));
    ExitCode::from(status)
}
