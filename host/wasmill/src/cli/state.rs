//! `wasmill state`.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use tracing::info;
use wasmill_admin::control::{self, Order};
use wasmill_admin::inspect::{Inspector, Item, Size};
use wasmill_core::error::ErrorClass;
use wasmill_core::message::{excerpt, grouped};

use super::examples;
use super::manifest::resolve;
use super::output::{aligned, print_lines, printed};
use crate::registry::REGISTRY;

#[derive(clap::Args)]
pub struct Place {
    /// A checkpoint folder or URL, one checkpoint's metadata file, a savepoint, or a manifest or its folder
    path: String,
}

impl Place {
    /// A folder stands for its manifest only if it holds no checkpoint or savepoint itself.
    fn open(&self) -> Result<Inspector> {
        let path = Path::new(&self.path);
        let manifest = resolve(path);
        match Inspector::open(&self.path, &REGISTRY) {
            Err(error)
                if ErrorClass::of(&error) == ErrorClass::Usage && path.is_dir() && manifest.is_file() =>
            {
                Inspector::open(&manifest.to_string_lossy(), &REGISTRY)
            }
            opened => opened,
        }
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List each node's states, with their sizes
    #[command(after_help = examples::STATE_LS)]
    Ls {
        #[command(flatten)]
        place: Place,
        /// Print JSON Lines, not a table
        #[arg(long)]
        json: bool,
    },
    /// Print what one key has, as JSON Lines. Given the manifest of a running job, it asks the job
    #[command(after_help = examples::STATE_GET)]
    Get {
        #[command(flatten)]
        place: Place,
        /// An operator, or one of its states
        #[arg(value_name = "NODE[.STATE]")]
        name: String,
        /// Text or JSON, such as N14228, 42 or '["EWR",7]'
        #[arg(allow_hyphen_values = true)]
        key: String,
        /// Read the newest checkpoint even if the job is running
        #[arg(long)]
        checkpoint: bool,
        /// The job's process id, if several jobs run that manifest
        #[arg(long, conflicts_with = "checkpoint")]
        pid: Option<u32>,
    },
    /// Print every value, as JSON Lines
    #[command(after_help = examples::STATE_DUMP)]
    Dump {
        #[command(flatten)]
        place: Place,
        /// Only this node, or this state of it
        #[arg(value_name = "NODE[.STATE]")]
        name: Option<String>,
    },
}

fn holds_nothing(name: &str, key: &str) -> String {
    format!("`{name}` holds nothing for the key {}", excerpt(key.as_bytes()))
}

pub fn run(command: Command) -> Result<()> {
    if let Command::Get { place, name, key, checkpoint: false, pid } = &command
        && let manifest = resolve(Path::new(&place.path))
        && (pid.is_some() || control::is_running(&manifest))
    {
        let reply = control::send(&manifest, *pid, &Order::State { name: name.clone(), key: key.clone() })?;
        ensure!(!reply.lines.is_empty(), holds_nothing(name, key));
        return print_lines(&reply.lines);
    }
    let (Command::Ls { place, .. } | Command::Get { place, .. } | Command::Dump { place, .. }) = &command;
    let inspector = place.open()?;
    let mut out = BufWriter::new(io::stdout().lock());
    let mut line = Vec::new();
    let mut print = |item: Item<'_>| {
        line.clear();
        item.write(&mut line)?;
        printed(out.write_all(&line))
    };
    match &command {
        Command::Ls { json, .. } => list(&inspector, *json, &mut out)?,
        Command::Get { name, key, .. } => {
            let found = inspector.read_key(inspector.select(name)?, key, &mut print)?;
            ensure!(found, holds_nothing(name, key));
        }
        Command::Dump { name, .. } => {
            let selection = name.as_deref().map(|name| inspector.select(name)).transpose()?;
            inspector.read(selection.unwrap_or_default(), &mut print)?;
        }
    }
    printed(out.flush())
}

fn list(inspector: &Inspector, as_json: bool, out: &mut dyn Write) -> Result<()> {
    let checkpoint = &inspector.saved.checkpoint;
    let sizes = inspector.sizes()?;
    info!(
        "{}, taken at {}: {} bytes in {} files",
        inspector.saved.place(),
        excerpt(checkpoint.taken_at.as_bytes()),
        grouped(checkpoint.files().map(|file| file.size).sum()),
        checkpoint.files().count()
    );
    if as_json {
        return sizes.iter().try_for_each(|size| printed(writeln!(out, "{}", serde_json::to_string(size)?)));
    }
    let row = |Size { node, node_type, state, kind, entries, bytes }: &Size| {
        [node, node_type, state, kind, &grouped(*entries), &grouped(*bytes)]
            .map(|cell| excerpt(cell.as_bytes()))
    };
    let header = ["NODE", "TYPE", "STATE", "KIND", "ENTRIES", "BYTES"].map(str::to_owned);
    let rows: Vec<_> = [header].into_iter().chain(sizes.iter().map(row)).collect();
    aligned(&rows, 2).iter().try_for_each(|line| printed(writeln!(out, "{line}")))
}
