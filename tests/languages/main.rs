//! The behaviour suite, run on the guest of each language. README.md specifies it.

mod c;
mod edges;
mod go;
mod interpreted;
mod js;
mod python;
mod record_interface;
mod rust;
mod suite;
