//! How people watch and steer a job, and look into its checkpoints.
//!
//! [`monitor`] gathers a running job's figures, and [`http`] serves them as a page, as JSON and as metrics.
//! [`control`] takes the commands `stop`, `savepoint` and [`upgrade`]. [`inspect`] reads state, stored or live,
//! and [`trace`] follows one key.

pub mod control;
pub mod http;
pub mod inspect;
pub mod monitor;
pub mod trace;
pub mod upgrade;

/// What an order to a running job gives back.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Reply {
    /// Data, for standard output.
    pub lines: Vec<String>,
    /// Words for the user.
    pub summary: String,
}
