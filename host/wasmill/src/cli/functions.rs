//! `wasmill functions`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tracing::info;
use wasmill_core::error::Mark;

use super::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// The component's file or URL
    #[arg(default_value = "operator.wasm")]
    component: PathBuf,
}

pub fn run(Args { component }: Args) -> Result<()> {
    let shown = component.display();
    let wasm = std::fs::read(wasmill_wasm::fetch(&component).usage()?)
        .with_context(|| format!("cannot read {shown}"))
        .usage()?;
    let exported =
        wasmill_wasm::exported(&component, &wasm).with_context(|| format!("cannot use {shown}")).usage()?;
    if exported.signatures.is_empty() {
        info!("{shown} exports no functions");
    }
    print(exported.signatures.iter().map(|signature| format!("{signature}\n")).collect::<String>())
}
