//! Lists the SDKs' files for the binary to embed.
//!
//! `sdks` holds links into `guest-sdk`, which `cargo package` turns into copies. It would leave out a
//! folder that has a `Cargo.toml`, so the Rust SDK is linked piece by piece. A link's name ends in `.in`
//! where cargo or git would otherwise take it for their own.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// What tools leave in an SDK's folder, and what only its maintainers need.
const LEFT_OUT: [&str; 8] =
    ["__pycache__", "build", "dist", "lint", "node_modules", "target", "test", "tests"];
const LEFT_OUT_ENDINGS: [&str; 3] = [".egg-info", ".lock", ".wasm"];

fn main() -> io::Result<()> {
    // Files are watched and the SDKs' folders are not, or a linter's cache would rebuild the host. So
    // a new file is noticed with the next change to an old one, or to the list of languages.
    println!("cargo:rerun-if-changed=src/languages");
    let root = Path::new("sdks");
    let mut files = Vec::new();
    collect(root, &mut files)?;
    files.sort();
    let mut table = String::new();
    for file in files {
        println!("cargo:rerun-if-changed={}", file.display());
        let name = file.strip_prefix(root).map_err(io::Error::other)?.to_string_lossy();
        let name = name.trim_end_matches(".in");
        table += &format!("({name:?}, include_bytes!({:?})),\n", file.canonicalize()?);
    }
    let out = PathBuf::from(env::var("OUT_DIR").map_err(io::Error::other)?);
    fs::write(out.join("guest_sdk.rs"), format!("&[\n{table}]"))
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if LEFT_OUT.contains(&&*name) || LEFT_OUT_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
            continue;
        }
        if path.is_file() {
            files.push(path);
        } else if path.is_dir() && !name.starts_with('.') {
            collect(&path, files)?;
        }
    }
    Ok(())
}
