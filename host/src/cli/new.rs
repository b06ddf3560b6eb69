//! `wasmill new`.

use std::path::PathBuf;

use crate::log;
use crate::project::{self, Language};

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder, which must be empty or not exist
    dir: PathBuf,
    #[arg(long, default_value = "rust", value_parser = Language::named)]
    #[arg(help = format!("The operator's language: {}", Language::names().join(", ")))]
    lang: &'static Language,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    project::create(&args.dir, args.lang)?;
    let [dir, manifest] = [args.dir.clone(), args.dir.join("pipeline.toml")].map(for_shell);
    log::info(format_args!(
        "created {dir}. Next:\n\n    wasmill build {dir}\n    wasmill test {dir}\n    wasmill run {manifest}\n"
    ));
    Ok(())
}

/// The path as one word of a shell's command.
fn for_shell(path: PathBuf) -> String {
    let text = path.display().to_string();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-+,@".contains(c));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
