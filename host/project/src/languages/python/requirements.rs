//! Installs the packages that a Python project lists, and says which versions they are.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::Value;
use tracing::info;
use wasmill_core::warn;

use crate::{tools, tree};

pub const REQUIREMENTS: &str = "requirements.txt";
/// The folder of the packages in an environment.
pub const PACKAGES: &str = "lib/site-packages";
/// The Python that componentize-py puts into a component.
const GUEST_PYTHON: &str = "3.14";
/// In the environment, the list that it was made from and what a build says of it.
const INSTALLED: &str = "installed.json";

/// Versions by the names of their packages, as PyPI spells those in its addresses.
type Versions = BTreeMap<String, String>;

#[derive(serde::Serialize, serde::Deserialize, Default)]
struct Installed {
    requirements: String,
    versions: Versions,
    /// What pip would take on this machine, where native code can run.
    native: Versions,
}

/// Makes `environment` hold just the packages that the project in `folder` lists.
pub fn install(folder: &Path, environment: &Path) -> Result<()> {
    let requirements = match folder.join(REQUIREMENTS) {
        file if file.exists() => {
            fs::read_to_string(file).with_context(|| format!("cannot read {REQUIREMENTS}"))?
        }
        _ => String::new(),
    };
    let record = environment.join(INSTALLED);
    let found = fs::read(&record).ok().and_then(|json| serde_json::from_slice::<Installed>(&json).ok());
    let installed = match found.filter(|found| found.requirements == requirements) {
        Some(found) => found,
        None => {
            let installed = install_anew(folder, environment, requirements)?;
            tree::write(&record, &serde_json::to_vec(&installed)?)?;
            installed
        }
    };
    installed.report();
    Ok(())
}

fn install_anew(folder: &Path, environment: &Path, requirements: String) -> Result<Installed> {
    let packages = environment.join(PACKAGES);
    let _ = fs::remove_dir_all(environment);
    fs::create_dir_all(&packages).with_context(|| format!("cannot create {}", packages.display()))?;
    if requirements.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#')) {
        return Ok(Installed { requirements, ..Installed::default() });
    }
    info!("installing the packages in {REQUIREMENTS}");
    let installer = || {
        let mut pip = tools::pip_install(&packages)?;
        pip.current_dir(folder).args(["--only-binary=:all:", "--python-version", GUEST_PYTHON]);
        pip.args(["--requirement", REQUIREMENTS]);
        anyhow::Ok(pip)
    };
    let mut pure = installer()?;
    // uv has no option that makes it prefer a pure wheel, so it passes over nothing.
    let is_pip = pure.get_args().any(|argument| argument == "-m");
    if is_pip {
        pure.args(["--platform=any", "--no-compile"]);
    }
    tools::run(&mut pure).with_context(|| {
        format!(
            "cannot install {REQUIREMENTS}: each package needs a pure Python wheel, and PyPI within reach"
        )
    })?;
    let native = if is_pip { resolve(installer()?, environment)? } else { Versions::new() };
    Ok(Installed { requirements, versions: versions_in(&packages)?, native })
}

/// What `pip` would install.
fn resolve(mut pip: Command, environment: &Path) -> Result<Versions> {
    let file = environment.join("native.json");
    tools::run(pip.args(["--dry-run", "--report"]).arg(&file))
        .context("cannot ask pip whether newer versions need native code; it must be pip 22.2 or later")?;
    let report: Value = serde_json::from_slice(&fs::read(file)?)?;
    let version = |package: &Value| {
        let field = |name: &str| package["metadata"][name].as_str();
        Some((normalised(field("name")?), field("version")?.to_owned()))
    };
    Ok(report["install"].as_array().into_iter().flatten().filter_map(version).collect())
}

fn versions_in(packages: &Path) -> Result<Versions> {
    let version = |entry: fs::DirEntry| {
        let folder = entry.file_name().into_string().ok()?;
        let (name, version) = folder.strip_suffix(".dist-info")?.rsplit_once('-')?;
        Some((normalised(name), version.to_owned()))
    };
    Ok(fs::read_dir(packages)?.flatten().filter_map(version).collect())
}

fn normalised(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

impl Installed {
    fn report(&self) {
        if !self.versions.is_empty() {
            info!("packages: {}", self.versions.iter().map(|(name, it)| format!("{name} {it}")).join(", "));
        }
        for (name, version) in &self.versions {
            let is_newer = |other: &&String| alphanumeric_sort::compare_str(other, version).is_gt();
            if let Some(newer) = self.native.get(name).filter(is_newer) {
                warn!(
                    "{name} is {version}, since {newer} or a package that it requires needs native code, which \
                     cannot run in Wasm; to test with the same version, put `{name}=={version}` in {REQUIREMENTS}"
                );
            }
        }
    }
}
