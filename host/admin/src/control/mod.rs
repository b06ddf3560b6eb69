//! Steers a running job from outside: signals, and a socket that only the job's user can open.
//!
//! A client sends one [`Order`] as a line of JSON, and gets one [`Answer`] when it has been done.

mod address;
mod client;
mod server;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use client::{follow, is_running, send};
pub use server::Server;

pub use crate::Reply;
use crate::upgrade::Mode;

/// What a client asks for. A savepoint's location is an absolute path or a URL.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", tag = "order")]
pub enum Order {
    /// Write a savepoint and go on.
    Savepoint {
        /// Where.
        to: String,
    },
    /// End after a last checkpoint.
    Stop {
        /// Whether to close every window first.
        drain: bool,
        /// Where to copy that checkpoint, if anywhere.
        savepoint: Option<String>,
    },
    /// Replace an operator's component, or only try the new one.
    Upgrade {
        /// The operator's name.
        operator: String,
        /// The new component's absolute path.
        component: PathBuf,
        /// What to do with it.
        mode: Mode,
    },
    /// Read what one key has.
    State {
        /// `NODE[.STATE]`.
        name: String,
        /// The key, as text or JSON.
        key: String,
    },
    /// Follow one key, until the client goes. It is answered many times.
    Trace {
        /// The operator's name.
        operator: String,
        /// The key, as text or JSON.
        key: String,
        /// When to end by itself.
        time: Option<Duration>,
    },
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Answer {
    error: Option<String>,
    /// Whether the error is in the order itself.
    is_usage: bool,
    reply: Reply,
}
