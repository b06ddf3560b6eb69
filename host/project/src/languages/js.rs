//! JavaScript and TypeScript: esbuild bundles the project, and componentize-qjs puts it into QuickJS.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use tracing::info;

use super::Language;
use crate::build::Build;
use crate::tools;

pub const LANGUAGE: Language = Language {
    name: "js",
    aliases: &["javascript"],
    markers: ENTRIES,
    sources: &["*.js", "*.mjs", "*.ts", "package.json"],
    data: None,
    tracks_changes: true,
    build,
};

const ENTRIES: &[&str] = &["main.ts", "main.js"];
const TOOLCHAIN: &str = "Node 20 or later, with npm";
/// The SDK's `package.json` names the same versions, for their types.
const TOOLS: [(&str, &str); 2] = [("esbuild", "0.28.2"), ("componentize-qjs", "0.5.0")];

fn build(build: &Build) -> Result<Vec<u8>> {
    let mut node = tools::require("node", TOOLCHAIN)?;
    let entry = ENTRIES.iter().map(|name| build.folder.join(name)).find(|path| path.exists());
    node.current_dir(&build.folder).arg(build.sdk.join("build.mjs"));
    node.arg(entry.context("there is neither a main.ts nor a main.js")?).arg(&build.work);
    for tool in TOOLS {
        node.arg(from_npm(tool)?);
    }
    install_dependencies(&build.folder)?;
    let status = node.stdout(std::io::stderr()).status().context("cannot start `node`")?;
    anyhow::ensure!(status.success(), "the operator does not build, for the reason above");
    let component = build.work.join("component.wasm");
    fs::read(&component).with_context(|| format!("cannot read {}", component.display()))
}

fn npm_install(folder: &Path) -> Result<Command> {
    let mut npm = tools::require("npm", TOOLCHAIN)?;
    npm.args(["install", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]);
    // Offline, npm's own retries would keep the user waiting for over a minute.
    npm.args(["--fetch-retry-mintimeout=1000", "--fetch-retry-maxtimeout=4000"]).current_dir(folder);
    Ok(npm)
}

/// A folder whose `node_modules` holds a package. Each tool's native code is an optional dependency.
fn from_npm((name, version): (&str, &str)) -> Result<PathBuf> {
    tools::install((name, version), "npm", |folder| {
        let mut npm = npm_install(folder)?;
        npm.args(["--ignore-scripts", "--include=optional", "--prefix"]).arg(folder);
        tools::run(npm.arg(format!("{name}@{version}")))?;
        // npm passes over an optional dependency that it fails to fetch.
        let packages = fs::read_dir(folder.join("node_modules"))?.flatten();
        let mut native = packages.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"@"));
        native.next().map(drop).context("npm did not install its native code for this machine")
    })
}

/// Runs `npm install` if the project's `package.json` has a dependency that Node would not find.
fn install_dependencies(folder: &Path) -> Result<()> {
    let Ok(text) = fs::read(folder.join("package.json")) else { return Ok(()) };
    let package: Value = serde_json::from_slice(&text).context("cannot read package.json")?;
    let is_missing = |name: &&String| {
        *name != "wasmill-sdk" && !folder.ancestors().any(|it| it.join("node_modules").join(name).exists())
    };
    let Some(name) = package["dependencies"].as_object().and_then(|all| all.keys().find(is_missing)) else {
        return Ok(());
    };
    info!("installing the dependencies in package.json");
    tools::run(&mut npm_install(folder)?)
        .with_context(|| format!("{name} of package.json is missing and could not be installed from npm"))
}
