//! `wasmill push`.

use std::path::PathBuf;

use super::output::print;

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Args {
    /// The component's file
    #[arg(default_value = "operator.wasm")]
    component: PathBuf,
    /// oci://HOST/NAME:TAG, or the s3:// or hdfs:// URL of a file
    #[arg(value_name = "URL")]
    destination: String,
}

pub fn run(Args { component, destination }: Args) -> anyhow::Result<()> {
    print(format!("{}\n", wasmill_wasm::push(&component, &destination)?))
}
