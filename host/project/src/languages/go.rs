//! Go: the compiler makes a WASI preview 1 reactor, which is then wrapped.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::Language;
use crate::build::Build;
use crate::{component, tools};

pub const LANGUAGE: Language = Language {
    name: "go",
    aliases: &["golang"],
    markers: &["go.mod"],
    sources: &["*.go", "go.mod"],
    data: None,
    tracks_changes: true,
    build,
};

fn build(build: &Build) -> Result<Vec<u8>> {
    let module = build.work.join("module.wasm");
    let mut go = tools::require("go", "Go 1.26 or later")?;
    // The SDK takes the memory for the host's arguments from the runtime's `sbrk`, which is private.
    go.args(["build", "-buildmode=c-shared", "-ldflags=-checklinkname=0", "-trimpath", "-buildvcs=false"]);
    go.arg("-o").arg(&module).arg(".").current_dir(&build.folder);
    tools::run(go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]))?;
    let module = fs::read(&module).with_context(|| format!("cannot read {}", module.display()))?;
    ensure!(
        memchr::memmem::find(&module, b"wasmill:operator/lifecycle").is_some(),
        "the program does not import the package `wasmill`, so it has no operator"
    );
    component::from_reactor(module, "sdk")
}
