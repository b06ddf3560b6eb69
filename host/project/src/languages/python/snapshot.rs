//! Runs componentize-py, which imports the SDK in CPython and keeps a snapshot of that as a component.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::requirements::{self, PACKAGES};
use crate::build::Build;
use crate::tools;

/// How the SDK starts its message on a `main.py` that raises an exception.
pub const CANNOT_IMPORT: &str = "main.py cannot be imported: ";
/// The SDK's `stop_leak.py` is written for this version alone.
pub const COMPONENTIZE_VERSION: &str = "0.25.1";
/// The zone database is that of this pytz. The files of `tzdata` are in a short form, which dateutil 2 misreads.
pub const PYTZ_VERSION: &str = "2026.6";
const TOOLCHAIN: &str = "Python 3.11 or later, with pip";
/// `_component.py` prints this before and after that message.
const FENCE: &str = "-- wasmill --\n";
const RUN_COMPONENTIZE: &str =
    "import sys; sys.path.insert(0, sys.argv.pop(1)); from componentize_py import script; script()";

/// The tools and packages of one build.
pub struct Snapshotter<'a> {
    build: &'a Build,
    tool: PathBuf,
    zones: PathBuf,
    environment: PathBuf,
}

/// The user's Python, which sees neither their packages nor their project.
pub fn python() -> Result<Command> {
    let mut python = tools::require("python3", TOOLCHAIN)?;
    python.arg("-I");
    Ok(python)
}

impl<'a> Snapshotter<'a> {
    pub fn install(build: &'a Build) -> Result<Self> {
        // The installers would name a missing Python less clearly.
        python()?;
        let tool = tools::from_pypi("componentize-py", COMPONENTIZE_VERSION)?;
        let zones = tools::from_pypi("pytz", PYTZ_VERSION)?.join("pytz/zoneinfo");
        let environment = build.work.join("environment");
        requirements::install(&build.folder, &environment)?;
        Ok(Self { build, tool, zones, environment })
    }

    /// The folder of the packages that the project lists.
    pub fn packages(&self) -> PathBuf {
        self.environment.join(PACKAGES)
    }

    /// Makes a component. Beside the SDK, the packages and the zones, the interpreter can read only `project`.
    pub fn snapshot(&self, project: &Path) -> Result<Vec<u8>> {
        let Build { sdk, work, .. } = self.build;
        let component = work.join("component.wasm");
        let mut componentize = python()?;
        // Were it given no environment, it would take packages from whichever Python runs it.
        componentize.env("VIRTUAL_ENV", &self.environment).current_dir(project);
        componentize.args(["-c", RUN_COMPONENTIZE]).arg(&self.tool);
        componentize.args(["--quiet", "--world", "sdk", "--wit-path"]).arg(sdk.join("wit"));
        componentize.args(["componentize", "wasmill_sdk._component", "--output"]).arg(&component);
        // The SDK's `_bundle.py` knows these by their order.
        for folder in [project, &sdk.join("src"), &self.zones] {
            componentize.arg("--python-path").arg(folder);
        }
        let ended = componentize.output().context("cannot start `python3`")?;
        if !ended.status.success() {
            let printed = String::from_utf8_lossy(&ended.stderr);
            match printed.split(FENCE).nth(1) {
                Some(message) => bail!("{}", message.trim_end()),
                None => bail!("componentize-py failed ({}):\n{}", ended.status, printed.trim_end()),
            }
        }
        tools::run(python()?.arg(sdk.join("stop_leak.py")).arg(&component))?;
        fs::read(&component).with_context(|| format!("cannot read {}", component.display()))
    }
}
