//! The behaviour suite, run on the guest of each language. README.md specifies it.

mod c;
mod columns;
mod edges;
mod functions;
mod go;
mod interpreted;
mod js;
mod python;
mod record_interface;
mod rust;
mod suite;
