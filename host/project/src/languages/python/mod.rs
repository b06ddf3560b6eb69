//! Python: componentize-py imports the project in CPython, and keeps a snapshot of that as the component.

mod files;
mod requirements;

use std::fs;

use anyhow::{Context, Result, bail};

use self::requirements::REQUIREMENTS;
use super::Language;
use crate::build::Build;
use crate::tools;

pub const LANGUAGE: Language = Language {
    name: "python",
    aliases: &["py"],
    markers: &["main.py"],
    sources: &["*.py", REQUIREMENTS],
    data: Some(files::data),
    tracks_changes: false,
    build,
};

const TOOLCHAIN: &str = "Python 3.11 or later, with pip";
/// The SDK's `stop_leak.py` is written for this version alone.
const COMPONENTIZE_VERSION: &str = "0.25.1";
/// The zone database is that of this pytz. The files of `tzdata` are in a short form, which dateutil 2 misreads.
const PYTZ_VERSION: &str = "2026.6";
/// `_component.py` prints this before and after the exception of a `main.py` that cannot be imported.
const FENCE: &str = "-- wasmill --\n";
const RUN_COMPONENTIZE: &str =
    "import sys; sys.path.insert(0, sys.argv.pop(1)); from componentize_py import script; script()";

fn build(build: &Build) -> Result<Vec<u8>> {
    let python = || tools::require("python3", TOOLCHAIN);
    let mut componentize = python()?;
    let tool = tools::from_pypi("componentize-py", COMPONENTIZE_VERSION)?;
    let zones = tools::from_pypi("pytz", PYTZ_VERSION)?.join("pytz/zoneinfo");
    let environment = build.work.join("environment");
    let component = build.work.join("component.wasm");
    requirements::install(&build.folder, &environment)?;
    files::list(build)?;

    // Were it given no environment, it would take packages from whichever Python runs it.
    componentize.env("VIRTUAL_ENV", &environment).current_dir(&build.folder);
    componentize.args(["-I", "-c", RUN_COMPONENTIZE]).arg(tool);
    componentize.args(["--quiet", "--world", "sdk", "--wit-path"]).arg(build.sdk.join("wit"));
    componentize.args(["componentize", "wasmill_sdk._component", "--output"]).arg(&component);
    // The SDK's `_bundle.py` knows these by their order.
    for folder in [&build.folder, &build.sdk.join("src"), &zones] {
        componentize.arg("--python-path").arg(folder);
    }
    let ended = componentize.output().context("cannot start `python3`")?;
    if !ended.status.success() {
        let printed = String::from_utf8_lossy(&ended.stderr);
        match printed.split(FENCE).nth(1) {
            Some(exception) => bail!("main.py cannot be imported: {}", exception.trim_end()),
            None => bail!("componentize-py failed ({}):\n{}", ended.status, printed.trim_end()),
        }
    }
    tools::run(python()?.arg("-I").arg(build.sdk.join("stop_leak.py")).arg(&component))?;
    fs::read(&component).with_context(|| format!("cannot read {}", component.display()))
}
