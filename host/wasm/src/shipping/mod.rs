//! Fetches components from object stores and registries, and publishes them there.

mod digest;
mod oci;

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tracing::info;
use wasmill_core::error::Mark;
use wasmill_core::manifest::defaults;
use wasmill_core::message::excerpt;
use wasmill_core::storage::{Access, Place, Remote};

use self::digest::Digest;
use crate::program::check_preamble;

const OCI: &str = "oci://";
/// The largest component that is fetched or published.
const MOST_BYTES: usize = 256 << 20;

/// The file of the component at `location`, which is fetched into the cache if it is elsewhere. A relative path starts
/// from `folder`.
pub fn locate(location: &str, folder: &Path, access: &Access) -> Result<PathBuf> {
    ensure!(!location.is_empty(), "the path is empty");
    if !location.contains("://") {
        return Ok(folder.join(location));
    }
    let (place, pin) =
        match location.rsplit_once('@').filter(|(_, pin)| !pin.contains('/') && pin.contains(':')) {
            Some((place, pin)) => (place, Some(Digest::parse(pin)?)),
            None => (location, None),
        };
    let (file, digest) = match place.strip_prefix(OCI) {
        Some(reference) => oci::pull(reference, pin.as_ref())?,
        None => from_store(place, pin.as_ref(), access)?,
    };
    if pin.is_none() {
        info!("{place} may change; to keep this version and fetch it only once, name it {place}@{digest}");
    }
    Ok(file)
}

/// [`locate`] for a command's argument, with the stores that the environment names.
pub fn fetch(location: &Path) -> Result<PathBuf> {
    let Some(location) = location.to_str() else { return Ok(location.to_owned()) };
    locate(location, Path::new(""), &defaults::<Access>().owned_by("component"))
}

/// The store that holds the object at `url`, and the object's name there.
fn store_of<'a>(url: &'a str, access: &Access) -> Result<(std::sync::Arc<dyn Remote>, &'a str)> {
    let (scheme, place) = url.split_once("://").unwrap_or_default();
    ensure!(
        matches!(scheme, "s3" | "hdfs"),
        "expected a path, or a URL that starts with oci://, s3:// or hdfs://"
    );
    let name = place.rsplit_once('/').map(|(_, name)| name).filter(|name| !name.is_empty());
    let name = name.with_context(|| format!("expected {scheme}://PLACE/FILE, with the name of a file"))?;
    match access.find(&url[..url.len() - name.len() - 1], Path::new(""))? {
        Place::Remote(store) => Ok((store, name)),
        Place::Local(_) => bail!("expected the URL of a store"),
    }
}

fn from_store(url: &str, pin: Option<&Digest>, access: &Access) -> Result<(PathBuf, Digest)> {
    let name = url.rsplit('/').next().unwrap_or_default();
    if let Some((digest, (file, _))) = pin.and_then(|digest| Some((digest, digest.cached(name)?))) {
        return Ok((file, digest.clone()));
    }
    let (store, name) = store_of(url, access)?;
    let shown = excerpt(url.as_bytes());
    let length = store.length(name)?.with_context(|| format!("there is no {shown}"))?;
    check_size(length)?;
    let mut wasm = Vec::new();
    let object = store.open(name)?.with_context(|| format!("there is no {shown}"))?;
    object.take(length).read_to_end(&mut wasm).with_context(|| format!("cannot read {shown}"))?;
    let digest = Digest::of(&wasm);
    if let Some(pin) = pin.filter(|&pin| *pin != digest) {
        bail!("{shown} has the digest {digest}, and not {pin}");
    }
    Ok((digest.keep(name, &wasm)?, digest))
}

fn check_size(bytes: u64) -> Result<()> {
    ensure!(
        bytes <= MOST_BYTES as u64,
        "the component has {bytes} bytes, and the limit is {} MiB",
        MOST_BYTES >> 20
    );
    Ok(())
}

/// Publishes the component in `file`, and returns its location, pinned by its digest.
pub fn push(file: &Path, destination: &str) -> Result<String> {
    let wasm = std::fs::read(file).with_context(|| format!("cannot read {}", file.display())).usage()?;
    let fits = check_preamble(&wasm).and_then(|()| check_size(wasm.len() as u64));
    fits.with_context(|| format!("cannot publish {}", file.display())).usage()?;
    if let Some(reference) = destination.strip_prefix(OCI) {
        return Ok(format!("{destination}@{}", oci::push(reference, wasm)?));
    }
    let own_name = file.file_name().filter(|_| destination.ends_with('/')).unwrap_or_default();
    let url = format!("{destination}{}", own_name.display());
    let (store, name) = store_of(&url, &defaults::<Access>().owned_by("component")).usage()?;
    store.put(name, &mut |out| Ok(out.write_all(&wasm)?))?;
    Ok(format!("{url}@{}", Digest::of(&wasm)))
}
