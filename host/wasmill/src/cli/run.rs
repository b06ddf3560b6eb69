//! `wasmill run`.

use anyhow::Result;
use wasmill_admin::control::Server;
use wasmill_admin::http;
use wasmill_runtime::{Inbox, Job, StartOptions, log_summary};

use super::manifest::ManifestArgs;
use super::output::log_error;
use super::progress::{Progress, Style};
use super::watch;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    manifest: ManifestArgs,
    /// Discard the job's checkpoints and start over
    #[arg(long, conflicts_with = "from")]
    fresh: bool,
    /// Start from a savepoint, or from one checkpoint's metadata file
    #[arg(long, value_name = "SAVEPOINT")]
    from: Option<String>,
    /// Replace output that another run wrote or this run would write again; with `folders`, only in those that it writes
    #[arg(long)]
    overwrite: bool,
    /// Like --overwrite, but remove that output from every folder at the start
    #[arg(long)]
    overwrite_all: bool,
    /// Give up the stored state of a node, or one state of it, that no longer fits
    #[arg(long, value_name = "NODE[.STATE]")]
    drop_state: Vec<String>,
    /// Build a node's state again from the input, with no output, and go on. A SQL sink stands for its query
    #[arg(long, value_name = "NODE", conflicts_with = "watch")]
    rebuild: Vec<String>,
    /// Build and start over whenever the manifest or an operator's source changes
    #[arg(long)]
    watch: bool,
    /// The form of the lines on standard error
    #[arg(long, value_name = "FORMAT", default_value = "plain")]
    log_format: LogFormat,
    /// How progress is shown: `auto`, `off`, or a line in the log at an interval such as 30s
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    progress: Style,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum LogFormat {
    Plain,
    Json,
}

impl Args {
    pub fn logs_json(&self) -> bool {
        self.log_format == LogFormat::Json
    }
}

pub fn run(args: Args) -> Result<()> {
    let is_json = args.logs_json();
    let Args {
        manifest, fresh, from, overwrite, overwrite_all, drop_state, rebuild, watch, progress, ..
    } = args;
    let options = StartOptions {
        fresh,
        from,
        overwrite: overwrite || overwrite_all,
        overwrite_all,
        drop_state,
        rebuild,
    };
    if watch {
        return watch::watch(&manifest, &options);
    }
    watch::follow_watcher();
    let inbox = Inbox::with_last_resort(|error| {
        log_error(error);
        std::process::exit(1);
    });
    let server = Server::start(&manifest.path(), inbox.handle())?;
    let Some(pipeline) = manifest.explain_and_load()? else { return Ok(()) };
    let mut job = Job::new(pipeline, inbox);
    let page = http::serve(&job)?;
    let progress = Progress::start(job.live(), progress, is_json)?;
    let outcome = job.run(&options);
    drop(progress);
    page.into_iter().for_each(|page| page.finish(&outcome));
    server.finish(&outcome);
    log_summary(&job, outcome?);
    Ok(())
}
