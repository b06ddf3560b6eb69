//! Finds the schema with which a Parquet sink goes on after a restore.

use anyhow::{Context, Result, anyhow};
use wasmill_core::error::Mark;
use wasmill_core::message::excerpt;
use wasmill_core::warn;
use wasmill_formats::read_schema;
use wasmill_formats::write::Schema;

use super::Spec;
use super::commit::Committer;

/// The schema of the files that the sink has committed to its folder, if there were any. A checkpoint
/// has it, since consumers may take the files. One of 0.1.0, or from before the folder moved, does not.
pub fn earlier(spec: &Spec, committer: &Committer) -> Result<Option<Schema>> {
    let files = || committer.committed(spec.settings.format.extension);
    let schema = match committer.schema() {
        Some(stored) => Some(serde_json::from_slice(&stored).context("the checkpoint's schema is damaged")?),
        None => schema_of(spec, &files()?)?,
    };
    match schema.map(|schema| spec.settings.continued(schema)).transpose() {
        Ok(schema) => Ok(schema),
        Err(_) if files()?.is_empty() => Ok(None),
        Err(difference) => Err(anyhow!(
            "`columns` does not match the files in {}: {difference}; all files of a sink have one schema, so give \
             it another `path`, move those files away, or start over with --fresh --overwrite-all",
            spec.folder.place()
        ))
        .usage(),
    }
}

/// The schema of the newest of `files`, which come oldest first.
fn schema_of(spec: &Spec, files: &[String]) -> Result<Option<Schema>> {
    let read = |name: &String| {
        let schema = spec.folder.open(name).transpose()?.and_then(|mut file| read_schema(&mut *file));
        Some(schema.with_context(|| format!("cannot read the schema of {}", excerpt(name.as_bytes()))))
    };
    let newest = files.iter().rev().find_map(read).transpose()?;
    if files.iter().find_map(read).transpose()? != newest {
        warn!(
            "the files in {} differ in their schemas; new ones get that of the latest",
            spec.folder.place()
        );
    }
    Ok(newest)
}
