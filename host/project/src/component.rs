//! Makes a component of a core module, for compilers that know only WASI preview 1.

use anyhow::{Context, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use crate::embedded::WIT;

/// Wraps a reactor whose imports and exports follow the canonical ABI for `world` of the WIT.
pub fn from_reactor(mut module: Vec<u8>, world: &str) -> Result<Vec<u8>> {
    let mut resolve = Resolve::default();
    let package = resolve.push_str("operator.wit", WIT)?;
    let id = resolve.select_world(&[package], Some(world))?;
    embed_component_metadata(&mut module, &resolve, id, StringEncoding::UTF8)?;
    let encode = || {
        ComponentEncoder::default().validate(true).module(&module)?.adapter(ADAPTER_NAME, ADAPTER)?.encode()
    };
    encode().with_context(|| format!("the compiled module does not fit the world `{world}`"))
}
