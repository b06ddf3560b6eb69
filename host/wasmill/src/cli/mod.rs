//! The command line: one file for each command.

mod build;
mod check;
mod completions;
mod examples;
mod functions;
mod manifest;
mod new;
mod output;
mod progress;
mod push;
mod replay;
mod run;
mod savepoint;
mod sql;
mod state;
mod stop;
mod test;
mod trace;
mod upgrade;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use wasmill_core::error::ErrorClass;
use wasmill_core::log;

/// A stream processor with Flink's semantics, whose operators are Wasm components.
#[derive(Parser)]
#[command(name = "wasmill", version, after_help = examples::WASMILL)]
enum Command {
    /// Run a pipeline, resuming from its newest checkpoint
    #[command(after_help = examples::RUN)]
    Run(run::Args),
    /// Validate a pipeline, print its graph, and compare it with the stored state
    #[command(after_help = examples::CHECK)]
    Check(check::Args),
    /// Answer a SQL query from files or standard input
    #[command(after_help = examples::SQL)]
    Sql(sql::Args),
    /// Create an operator project
    #[command(after_help = examples::NEW)]
    New(new::Args),
    /// Build an operator project into a component
    #[command(after_help = examples::BUILD)]
    Build(build::Args),
    /// Run an operator project's test cases
    #[command(after_help = examples::TEST)]
    Test(test::Args),
    /// List the functions that a component exports, with their types
    #[command(after_help = examples::FUNCTIONS)]
    Functions(functions::Args),
    /// Publish a component, and print the reference that pins it
    #[command(after_help = examples::PUSH)]
    Push(push::Args),
    /// Run a saved failure of a guest again
    #[command(after_help = examples::REPLAY)]
    Replay(replay::Args),
    /// Save a running job's state to a folder of its own
    #[command(after_help = examples::SAVEPOINT)]
    Savepoint(savepoint::Args),
    /// Stop a running job after a last checkpoint
    #[command(after_help = examples::STOP)]
    Stop(stop::Args),
    /// Replace an operator's component while the job runs
    #[command(after_help = examples::UPGRADE)]
    Upgrade(upgrade::Args),
    /// Read the state in a checkpoint or savepoint, or one key's in a running job
    #[command(subcommand, after_help = examples::STATE)]
    State(state::Command),
    /// Show one key's records, timers, state changes and output, live or from a savepoint
    #[command(after_help = examples::TRACE, override_usage = "wasmill trace [OPTIONS] [FILE] <NODE> <KEY>")]
    Trace(trace::Args),
    /// Print the manifest's JSON Schema, for editors
    #[command(after_help = examples::SCHEMA)]
    Schema,
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions(completions::Args),
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let command = Command::parse();
    let is_json = matches!(&command, Command::Run(args) if args.logs_json());
    if is_json { log::Format::Json } else { log::Format::Text }.install();
    let outcome = match command {
        Command::Run(args) => run::run(args),
        Command::Check(args) => check::run(args),
        Command::Sql(args) => sql::run(args),
        Command::New(args) => new::run(args),
        Command::Build(args) => build::run(args),
        Command::Test(args) => test::run(args),
        Command::Functions(args) => functions::run(args),
        Command::Push(args) => push::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Savepoint(args) => savepoint::run(args),
        Command::Stop(args) => stop::run(args),
        Command::Upgrade(args) => upgrade::run(args),
        Command::State(args) => state::run(args),
        Command::Trace(args) => trace::run(args),
        Command::Schema => output::print(wasmill_runtime::manifest_schema(&crate::registry::REGISTRY)),
        Command::Completions(args) => completions::run(args, Command::command()),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let status = match ErrorClass::of(&error) {
        ErrorClass::OutputClosed => return ExitCode::SUCCESS,
        ErrorClass::Usage => 2,
        ErrorClass::Retryable | ErrorClass::Fatal => 1,
    };
    output::log_error(&error);
    ExitCode::from(status)
}
