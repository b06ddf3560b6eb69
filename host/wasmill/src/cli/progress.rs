//! Shows a running job's progress: a line that is redrawn on a terminal, and otherwise a periodic log line.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use wasmill_admin::monitor::{Monitor, Status};
use wasmill_core::log;
use wasmill_core::message::{counted, grouped};
use wasmill_core::plan::Role;
use wasmill_core::time::{Millis, rfc3339};
use wasmill_runtime::{Live, Phase, RebuildProgress};

const REDRAW: Duration = Duration::from_millis(250);
const LOG_EVERY: Duration = Duration::from_secs(10);

/// The value of `--progress`.
#[derive(Clone, Copy)]
pub enum Style {
    Auto,
    Off,
    Every(Duration),
}

impl std::str::FromStr for Style {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.parse()) {
            ("auto", _) => Ok(Self::Auto),
            ("off", _) => Ok(Self::Off),
            (_, Ok(every @ Millis(1..))) => Ok(Self::Every(every.to_std())),
            _ => Err("expected `auto`, `off`, or a duration such as 30s".to_owned()),
        }
    }
}

/// Reports until it is dropped.
pub struct Progress(Option<(Sender<()>, JoinHandle<()>)>);

impl Progress {
    /// `is_json` says that the log is for programs, which want no redrawn line.
    pub fn start(live: Arc<Live>, style: Style, is_json: bool) -> Result<Self> {
        let can_redraw =
            std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|it| it != "dumb");
        let (every, redraws) = match style {
            Style::Off => return Ok(Self(None)),
            Style::Auto if can_redraw && !is_json => (REDRAW, true),
            Style::Auto => (LOG_EVERY, false),
            Style::Every(every) => (every, false),
        };
        let monitor = Monitor::new(live)?;
        let (stop, stopped) = mpsc::channel();
        let step = every.min(Duration::from_secs(1));
        let shares_terminal = std::io::stdout().is_terminal();
        let report = move || {
            let mut waited = Duration::ZERO;
            monitor.tick();
            while stopped.recv_timeout(step) == Err(RecvTimeoutError::Timeout) {
                monitor.tick();
                waited += step;
                if waited >= every {
                    waited -= every;
                    let figures = Figures::of(&monitor.status()).during(monitor.live().rebuilding());
                    if redraws { log::show_progress(&figures.line(), shares_terminal) } else { figures.log() }
                }
            }
            log::show_progress("", false);
        };
        Ok(Self(Some((stop, std::thread::Builder::new().name("progress".to_owned()).spawn(report)?))))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            // A panic there has been printed, and is no reason to fail the job.
            let _ = thread.join();
        }
    }
}

#[derive(serde::Serialize)]
struct Figures {
    phase: Phase,
    records: u64,
    rate: u64,
    watermark: Option<String>,
    checkpoint: Option<u64>,
    checkpoint_age_ms: Option<i64>,
    percent: Option<u8>,
    seconds_left: Option<u64>,
    /// The node that the job waits for, and the records that wait for it.
    waits_for: Option<String>,
    backlog: Option<u64>,
}

impl Figures {
    fn of(status: &Status) -> Self {
        // A host of a cluster may own no source, so what enters any of its partitions counts.
        let stages =
            || status.cluster.iter().flat_map(|own| &own.partitions).map(|partition| &partition.stage);
        let intake = || {
            status.nodes.iter().filter_map(|node| match node.role {
                Role::Source => Some((node.records_out, node.rate_out)),
                _ => stages().any(|stage| *stage == node.name).then_some((node.records_in, node.rate_in)),
            })
        };
        let last = &status.newest_checkpoint;
        let slow = status.findings.iter().find(|finding| matches!(finding.kind, "outage" | "backpressure"));
        Self {
            waits_for: slow.and_then(|slow| slow.node.clone()),
            backlog: slow.and_then(|slow| slow.backlog),
            phase: status.phase,
            records: intake().map(|(records, _)| records).sum(),
            rate: intake().map(|(_, rate)| rate).sum::<f64>().round() as u64,
            watermark: status.watermark.map(|time| rfc3339(time - time.rem_euclid(1000))),
            checkpoint: last.as_ref().map(|last| last.id),
            checkpoint_age_ms: last.as_ref().map(|last| last.age_ms),
            percent: status.completion.map(|it| (it.share * 100.0) as u8),
            seconds_left: status.completion.and_then(|it| Some(it.seconds_left?.ceil() as u64)),
        }
    }

    /// The job's own figures stand still while it waits for a rebuild.
    fn during(self, rebuild: Option<RebuildProgress>) -> Self {
        let Some(RebuildProgress { records, share }) = rebuild else { return self };
        Self { records, percent: share.map(|share| (share * 100.0) as u8), ..self }
    }

    fn line(&self) -> String {
        let seconds = |seconds: i64| Millis(seconds.saturating_mul(1000)).rounded();
        let parts = [
            (self.phase != Phase::Running).then(|| self.phase.to_string()),
            self.percent.map(|percent| format!("{percent}%")),
            self.seconds_left.map(|left| format!("{} left", seconds(left as i64))),
            Some(counted(self.records, "record")),
            Some(format!("{}/s", grouped(self.rate))),
            self.watermark.as_ref().map(|watermark| format!("watermark {watermark}")),
            Some(match self.checkpoint_age_ms {
                Some(age) => format!("checkpoint {} ago", seconds(age / 1000)),
                None => "no checkpoint yet".to_owned(),
            }),
            self.waits_for.as_ref().map(|node| format!("waits for `{node}`")),
            self.backlog.map(|records| format!("backlog {}", grouped(records))),
        ];
        // Only the first four say anything of a rebuild.
        let shown = if self.phase == Phase::Rebuilding { 4 } else { parts.len() };
        parts.into_iter().take(shown).flatten().collect::<Vec<_>>().join("  ")
    }

    fn log(&self) {
        let fields = json!({ "progress": self });
        tracing::info!(json = %fields, "progress: {}", self.line());
    }
}
