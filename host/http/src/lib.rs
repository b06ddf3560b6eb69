//! The HTTP server that a job's page and the `http` source share.
//!
//! [`Listen`] is how a manifest names an address and who may use it. It is bound to a [`Socket`], which becomes a
//! [`Server`] for an `axum` router. The router's handlers ask [`Listen::refusal`] whether a client is let in.

mod guard;
mod listen;
mod peer;
mod server;

pub use guard::Access;
pub use listen::{Listen, ListenSettings};
pub use server::{Limits, Server, Socket};
