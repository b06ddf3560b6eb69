//! `wasmill new`.

use std::ffi::OsStr;
use std::path::PathBuf;

use clap::builder::{PossibleValue, TypedValueParser};
use tracing::info;
use wasmill_project as project;
use wasmill_project::Language;

use super::output::for_shell;
use crate::registry::REGISTRY;

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder, which must be empty or not exist
    dir: PathBuf,
    /// The operator's language
    #[arg(long, default_value = "rust", value_parser = Languages)]
    lang: &'static Language,
}

/// Takes a language by any of its names, and gives the main ones to the help and the completions.
#[derive(Clone)]
struct Languages;

impl TypedValueParser for Languages {
    type Value = &'static Language;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        name: &OsStr,
    ) -> Result<Self::Value, clap::Error> {
        Language::named.parse_ref(command, arg, name)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Language::names().into_iter().map(PossibleValue::new)))
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    project::create(&args.dir, args.lang, &REGISTRY)?;
    let [dir, manifest] = [&args.dir, &args.dir.join("pipeline.toml")].map(for_shell);
    info!(
        "created {dir}. Next:\n\n    wasmill build {dir}\n    wasmill test {dir}\n    wasmill run {manifest}\n"
    );
    Ok(())
}
