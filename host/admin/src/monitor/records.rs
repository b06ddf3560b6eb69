//! Reports a node's sampled records, hot keys and errors.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use wasmill_core::bail_usage;
use wasmill_core::log;
use wasmill_core::message::{EXCERPT_BYTES, alternatives, excerpt};
use wasmill_core::metrics::{Incident, Sample};
use wasmill_core::plan::Node;

use super::Monitor;

const HOT_KEYS: usize = 10;
const POLL: Duration = Duration::from_millis(25);

impl Monitor {
    /// Reads until what is read is complete, or `wait` is over.
    fn patiently<T>(&self, wait: Duration, read: impl Fn() -> (T, bool)) -> T {
        let clock = &self.outline().clock;
        let until = clock.elapsed() + wait;
        loop {
            match read() {
                (_, false) if clock.elapsed() < until => std::thread::sleep(POLL),
                (found, _) => return found,
            }
        }
    }

    /// Has the next records of a stream kept, and after up to `wait` returns the latest that were.
    pub fn sample(&self, stream: &str, wait: Duration) -> Result<Value> {
        let outline = self.outline();
        let outputs = |(id, node)| Node::outputs(node).into_iter().map(move |output| (id, output));
        let streams: Vec<_> = outline.plan.nodes.iter().enumerate().flat_map(outputs).collect();
        let Some(&(id, (port, _))) = streams.iter().find(|(_, (_, name))| name == stream) else {
            let names: Vec<_> = streams.iter().map(|(_, (_, name))| name).collect();
            let hint = alternatives(stream, &names);
            bail_usage!("the job has no stream `{}`{hint}", excerpt(stream.as_bytes()));
        };
        let taps = &outline.metrics[id].taps;
        taps.open(port, outline.clock.now());
        let show = |sample: Sample| {
            json!({
                "text": String::from_utf8_lossy(&sample.start),
                "bytes": sample.length,
                "is_cut": sample.length > sample.start.len(),
                "is_retraction": sample.is_retraction,
            })
        };
        let records: Vec<_> = self.patiently(wait, || taps.read(port)).into_iter().map(show).collect();
        Ok(json!({ "stream": stream, "records": records }))
    }

    /// Has the keys of an operator's next records counted, and after up to `wait` returns the commonest.
    pub fn hot_keys(&self, name: &str, wait: Duration) -> Result<Value> {
        let outline = self.outline();
        let id = outline.node(name)?;
        if outline.plan.nodes[id].key().is_none_or(<[_]>::is_empty) {
            bail_usage!("{} has no `key`", outline.plan.nodes[id]);
        }
        let counts = &outline.metrics[id].keys;
        counts.open();
        let mut keys: Vec<_> = self.patiently(wait, || counts.read()).into_iter().collect();
        keys.sort_unstable_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
        let records: usize = keys.iter().map(|(_, count)| count).sum();
        let show = |(key, count): &(Vec<u8>, usize)| json!({ "key": String::from_utf8_lossy(key), "records": count, "share": *count as f64 / records as f64 });
        let hottest: Vec<_> = keys.iter().take(HOT_KEYS).map(show).collect();
        Ok(json!({ "node": name, "records": records, "distinct": keys.len(), "keys": hottest }))
    }

    /// The latest bad records of each node and the job's latest warnings, the newest first.
    pub fn errors(&self) -> Value {
        let outline = self.outline();
        let warning = |(at, text)| json!({ "time": at, "error": text });
        let mut errors: Vec<_> = log::recent_warnings().into_iter().map(warning).collect();
        for (node, metrics) in outline.plan.nodes.iter().zip(&outline.metrics) {
            for Incident { at, cause, record, bytes, place } in metrics.incidents.recent() {
                let node = &node.name;
                errors.push(json!({
                    "time": at,
                    "error": cause,
                    "node": node,
                    "record": record,
                    "bytes": bytes,
                    "is_cut": bytes > EXCERPT_BYTES,
                    "place": place,
                }));
            }
        }
        errors.sort_by_key(|error| std::cmp::Reverse(error["time"].as_i64()));
        json!({ "errors": errors })
    }
}
