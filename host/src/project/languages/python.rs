//! Python: componentize-py imports the project in CPython, and keeps a snapshot of that as the component.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::Language;
use crate::log;
use crate::project::build::Build;
use crate::project::{tools, tree};

pub const LANGUAGE: Language = Language {
    name: "python",
    aliases: &["py"],
    markers: &["main.py"],
    sources: &["*.py", REQUIREMENTS],
    tracks_changes: false,
    build,
};

const TOOLCHAIN: &str = "Python 3.11 or later, with pip";
/// The SDK's `stop_leak.py` is written for this version alone.
const COMPONENTIZE_VERSION: &str = "0.25.1";
/// The Python that it puts into a component.
const GUEST_PYTHON: &str = "3.14";
const REQUIREMENTS: &str = "requirements.txt";
/// `_component.py` prints this before and after the exception of a `main.py` that cannot be imported.
const FENCE: &str = "-- wasmill --\n";
const RUN_COMPONENTIZE: &str =
    "import sys; sys.path.insert(0, sys.argv.pop(1)); from componentize_py import script; script()";

fn build(build: &Build) -> Result<Vec<u8>> {
    let python = || tools::require("python3", TOOLCHAIN);
    let mut componentize = python()?;
    let tool = tools::from_pypi("componentize-py", COMPONENTIZE_VERSION)?;
    let (environment, component) = (build.work.join("environment"), build.work.join("component.wasm"));
    install_requirements(&build.folder, &environment)?;

    // Were it given no environment, it would take packages from whichever Python runs it.
    componentize.env("VIRTUAL_ENV", &environment).current_dir(&build.folder);
    componentize.args(["-I", "-c", RUN_COMPONENTIZE]).arg(tool);
    componentize.args(["--quiet", "--world", "sdk", "--wit-path"]).arg(build.sdk.join("wit"));
    componentize.args(["componentize", "wasmill_sdk._component", "--output"]).arg(&component);
    componentize.arg("--python-path").arg(&build.folder).arg("--python-path").arg(build.sdk.join("src"));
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

/// Makes `environment` hold just the packages that the project lists.
fn install_requirements(folder: &Path, environment: &Path) -> Result<()> {
    let (packages, installed) = (environment.join("lib/site-packages"), environment.join(REQUIREMENTS));
    let wanted = match folder.join(REQUIREMENTS) {
        file if file.exists() => {
            fs::read_to_string(file).with_context(|| format!("cannot read {REQUIREMENTS}"))?
        }
        _ => String::new(),
    };
    if fs::read_to_string(&installed).is_ok_and(|found| found == wanted) {
        return Ok(());
    }
    let _ = fs::remove_dir_all(environment);
    fs::create_dir_all(&packages).with_context(|| format!("cannot create {}", packages.display()))?;
    if wanted.lines().map(str::trim).any(|line| !line.is_empty() && !line.starts_with('#')) {
        log::info(format_args!("installing the packages in {REQUIREMENTS}"));
        let mut pip = tools::pip_install(&packages)?;
        pip.current_dir(folder).args(["--only-binary=:all:", "--python-version", GUEST_PYTHON]);
        // This makes pip prefer a pure wheel to one with native code. uv has no such option.
        if pip.get_args().any(|argument| argument == "-m") {
            pip.args(["--platform=any", "--no-compile"]);
        }
        tools::run(pip.args(["--requirement", REQUIREMENTS])).with_context(|| {
            format!(
                "cannot install {REQUIREMENTS}: each package needs a pure Python wheel, and PyPI within reach"
            )
        })?;
    }
    tree::write(&installed, wanted.as_bytes())
}
