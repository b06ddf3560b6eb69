//! JavaScript and TypeScript: esbuild bundles the project, and componentize-qjs puts it into QuickJS.
//!
//! Most bundles are attached to a cached base component, so that an edit needs no new compilation.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tracing::info;

use super::Language;
use crate::build::Build;
use crate::{tools, tree};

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
const TOOLS: [(&str, &str); 3] = [("esbuild", "0.28.2"), ("componentize-qjs", "0.5.0"), PARSER];
/// The only tool that has no native code.
const PARSER: (&str, &str) = ("acorn", "8.19.2");
/// Every instance evaluates an attached script, so one that takes longer than this goes into a snapshot.
const LONGEST_START: Duration = Duration::from_millis(250);

/// The SDK's `build.mjs`, with its tools installed.
struct Builder<'a> {
    build: &'a Build,
    node: Command,
    entry: PathBuf,
    tools: Vec<PathBuf>,
}

fn build(build: &Build) -> Result<Vec<u8>> {
    let node = tools::require("node", TOOLCHAIN)?;
    let entry = ENTRIES.iter().map(|name| build.folder.join(name)).find(|path| path.exists());
    let entry = entry.context("there is neither a main.ts nor a main.js")?;
    let tools = TOOLS.into_iter().map(from_npm).collect::<Result<_>>()?;
    install_dependencies(&build.folder)?;
    let builder = Builder { build, node, entry, tools };
    builder.attached()?.map_or_else(|| builder.make("snapshot"), Ok)
}

impl Builder<'_> {
    /// Runs one of its steps, and returns the file that the step leaves.
    fn make(&self, step: &str) -> Result<Vec<u8>> {
        let Build { folder, sdk, work, .. } = self.build;
        let mut node = Command::new(self.node.get_program());
        node.current_dir(folder).arg(sdk.join("build.mjs")).arg(step).arg(&self.entry).arg(work);
        let status = node.args(&self.tools).stdout(std::io::stderr()).status();
        ensure!(
            status.context("cannot start `node`")?.success(),
            "the operator does not build, for the reason above"
        );
        let made = work.join(format!("{step}.out"));
        fs::read(&made).with_context(|| format!("cannot read {}", made.display()))
    }

    /// The base with the project's script attached, if that starts well and quickly. Of one that fails to
    /// start, the making of the snapshot says why.
    fn attached(&self) -> Result<Option<Vec<u8>>> {
        let script = self.make("script")?;
        if script.is_empty() {
            return Ok(None);
        }
        let component = wasmill_wasm::attach(&self.base()?, &script);
        // The verdict is kept, so that the same sources give the same component on a busy machine.
        let file = self.build.work.join("verdict");
        let hash = blake3::hash(&component);
        let known = fs::read_to_string(&file).unwrap_or_default();
        let is_quick = known.strip_prefix(hash.to_hex().as_str()).and_then(|it| it.trim().parse().ok());
        let is_quick = is_quick.unwrap_or_else(|| {
            wasmill_wasm::exported(&self.entry, &component).is_ok_and(|it| it.start_time <= LONGEST_START)
        });
        tree::write(&file, format!("{hash} {is_quick}\n").as_bytes())?;
        Ok(is_quick.then_some(component))
    }

    /// QuickJS and the SDK as a component, which all projects share and the host compiles once.
    fn base(&self) -> Result<Vec<u8>> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{TOOLS:?}").as_bytes());
        for path in tree::walk(&self.build.sdk, |_| true) {
            let content = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            let name = path.strip_prefix(&self.build.sdk)?.as_os_str().as_encoded_bytes();
            hasher.update(blake3::hash(name).as_bytes()).update(blake3::hash(&content).as_bytes());
        }
        let file = tools::folder()?.join(format!("js-base-{:.32}.wasm", hasher.finalize().to_hex()));
        if let Ok(base) = fs::read(&file) {
            return Ok(base);
        }
        let _lock = tools::lock(&file.with_extension("lock"), "another build that prepares QuickJS")?;
        if let Ok(base) = fs::read(&file) {
            return Ok(base);
        }
        let base = self.make("base")?;
        let draft = file.with_extension("draft");
        tree::write(&draft, &base)?;
        let kept = File::open(&draft).and_then(|it| it.sync_data()).and_then(|()| fs::rename(&draft, &file));
        kept.with_context(|| format!("cannot write {}", file.display()))?;
        Ok(base)
    }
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
        if (name, version) == PARSER {
            return Ok(());
        }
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
