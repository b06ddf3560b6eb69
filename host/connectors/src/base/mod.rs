//! What the connectors share. Every other module of this crate is a connector, or the `lookup` operator.
//!
//! A sink that must not repeat a record builds on [`staged`], and one that may write a record again on
//! [`idempotent`]. That one and a [`lookup`] reach their servers through a [`link`], on a [`worker`]'s thread.
//! The webhook and lookups in a service share the client in [`http`].

pub mod http;
pub mod idempotent;
pub mod keyed;
pub mod link;
pub mod lookup;
pub mod outage;
pub mod remote;
pub mod staged;
pub mod template;
pub mod worker;
