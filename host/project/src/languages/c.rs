//! C: Zig's clang and libc make a WASI preview 1 reactor, which is then wrapped.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use tracing::info;

use super::{Language, matches_any};
use crate::build::Build;
use crate::{component, tools, tree};

pub const LANGUAGE: Language = Language {
    name: "c",
    aliases: &[],
    markers: &["*.c", FLAGS_FILE],
    sources: &["*.c", "*.h", FLAGS_FILE],
    data: None,
    tracks_changes: false,
    build,
};

const ZIG_VERSION: &str = "0.16.0";
/// The project's own flags, one on each line. Editors read the same file.
const FLAGS_FILE: &str = "compile_flags.txt";
const FLAGS: &[&str] = &[
    "--target=wasm32-wasi",
    "-mexec-model=reactor",
    "-O2",
    // Zig would turn `assert` off, and drop the names that a stack trace shows.
    "-UNDEBUG",
    "-g",
    // Address 0 is ordinary memory in Wasm, so only a check catches a null pointer.
    "-fsanitize=null",
    "-fsanitize-trap=null",
    "-Wl,-z,stack-size=1048576",
];

fn build(build: &Build) -> Result<Vec<u8>> {
    let mut zig = Command::new(tools::from_pypi("ziglang", ZIG_VERSION)?.join("ziglang/zig"));
    let module = build.work.join("module.wasm");
    let cache = tools::folder()?.join("zig-cache");
    if !cache.exists() {
        info!("compiling the C library; later builds reuse the result");
    }
    zig.env("ZIG_GLOBAL_CACHE_DIR", cache).env("ZIG_LOCAL_CACHE_DIR", build.work.join("zig-cache"));
    zig.current_dir(&build.folder).arg("cc").args(FLAGS).arg("-I").arg(build.sdk.join("include"));
    zig.args(own_flags(&build.folder)?.lines().map(str::trim).filter(|flag| !flag.is_empty()));
    let library = tree::walk(&build.sdk.join("src"), |_| true);
    for source in build.sources.iter().chain(&library).filter(|source| matches_any(source, &["*.c"])) {
        // Messages then show short paths, and no file's name can pass for a flag.
        zig.arg(Path::new(".").join(source.strip_prefix(&build.folder)?));
    }
    tools::run(zig.arg("-o").arg(&module))?;
    let module = fs::read(&module).with_context(|| format!("cannot read {}", module.display()))?;
    component::from_reactor(module, "sdk")
}

fn own_flags(folder: &Path) -> Result<String> {
    match fs::read_to_string(folder.join(FLAGS_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        read => read.with_context(|| format!("cannot read {FLAGS_FILE}")),
    }
}
