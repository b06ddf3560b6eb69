//! The last status of a job, which says how it ended.

use anyhow::Result;
use wasmill_core::error::ErrorClass;
use wasmill_core::message::excerpt;
use wasmill_runtime::{Outcome, Phase};

use super::{Finding, Level, Monitor, Status};

impl Monitor {
    /// The status of a job that has come to `outcome`. Its counts are final, and nothing moves.
    pub fn last_status(&self, outcome: &Result<Outcome>) -> Status {
        let (word, detail) = match outcome {
            Ok(Outcome::Finished) => (
                "finished",
                "Its input has ended or it was drained, and all its output is written.".to_owned(),
            ),
            Ok(Outcome::AlreadyFinished) => ("finished", "An earlier run had finished it.".to_owned()),
            Ok(Outcome::Held) => {
                ("finished", "Its input has ended, and its windows and timers stay open.".to_owned())
            }
            Ok(Outcome::Stopped) => ("stopped", "It was told to stop.".to_owned()),
            Err(error) if ErrorClass::of(error) == ErrorClass::OutputClosed => {
                ("stopped", "Its standard output was closed.".to_owned())
            }
            Err(error) => {
                ("failed", excerpt(format!("{error:#}").lines().next().unwrap_or_default().as_bytes()))
            }
        };
        let level = if word == "failed" { Level::Warning } else { Level::Note };
        let mut status = self.status();
        status.outcome = Some(word);
        status.findings = vec![Finding::new(level, "phase", None, format!("The job has {word}"), detail)];
        if let Some(completion) = &mut status.completion {
            completion.seconds_left = None;
            // A job that is drained finishes before its input does.
            if word == "finished" && status.phase != Phase::Stopping {
                completion.share = 1.0;
            }
        }
        for node in &mut status.nodes {
            [node.rate_in, node.rate_out, node.busy, node.blocked] = [0.0; 4];
            node.first_timer = None;
            node.splits.clear();
            node.split_count = 0;
        }
        status
    }
}
