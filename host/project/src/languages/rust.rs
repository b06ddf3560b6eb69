//! Rust: cargo makes a component by itself.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Language;
use crate::build::Build;
use crate::tools;

pub const LANGUAGE: Language = Language {
    name: "rust",
    aliases: &["rs"],
    markers: &["Cargo.toml"],
    sources: &["*.rs", "Cargo.toml"],
    data: None,
    tracks_changes: true,
    build,
};

const TOOLCHAIN: &str = "Rust 1.95 or later, with rustup";
const TARGET: &str = "wasm32-wasip2";

fn build(build: &Build) -> Result<Vec<u8>> {
    let mut cargo = tools::require("cargo", TOOLCHAIN)?;
    add_target(&build.folder)?;
    let ended = cargo
        .args(["build", "--release", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"])
        .current_dir(&build.folder)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start `cargo`")?;
    let messages: Vec<Value> =
        String::from_utf8_lossy(&ended.stdout).lines().flat_map(serde_json::from_str).collect();
    if !ended.status.success() {
        ensure!(messages.is_empty(), "`cargo build` failed");
        bail!(
            "cargo stopped before compiling, for the reason above; the first build must reach crates.io \
             for the crates that Cargo.toml and the SDK name"
        );
    }
    // Dependencies come first, so the last one is the project's own.
    let files = messages.iter().filter_map(|message| message["filenames"].as_array()).flatten();
    let component = files.filter_map(Value::as_str).rfind(|file| file.ends_with(".wasm"));
    let component = component
        .context("cargo made no component; Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")?;
    fs::read(component).with_context(|| format!("cannot read {component}"))
}

/// Both programs run in the project's folder, where a `rust-toolchain.toml` may choose the toolchain.
fn add_target(folder: &Path) -> Result<()> {
    let mut rustc = tools::require("rustc", TOOLCHAIN)?;
    rustc.args(["--print", "target-libdir", "--target", TARGET]).current_dir(folder);
    if Path::new(tools::output(&mut rustc)?.trim()).exists() {
        return Ok(());
    }
    let missing = format!("Rust's target {TARGET} is missing");
    let rustup =
        tools::find("rustup").with_context(|| format!("{missing}, and there is no `rustup` to add it"))?;
    // Two runs of rustup at once can break a toolchain.
    let _lock = tools::lock(&tools::folder()?.join("rustup.lock"), "another build that runs rustup")?;
    tools::run(Command::new(rustup).args(["target", "add", TARGET]).current_dir(folder))
        .with_context(|| format!("{missing} and rustup could not add it; the first build needs the network"))
}
