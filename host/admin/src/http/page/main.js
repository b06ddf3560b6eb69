// Asks the job how it is once a second, while the page is in view.

import { showCheckpoints, showTrends } from "./charts.js";
import { api, byId, figures, html, nothing, onPick, prose, show, table } from "./dom.js";
import { clock, count, duration, instant, percent, rate, size } from "./format.js";
import { showGraph } from "./graph.js";
import { refreshRecords, showNode } from "./inspector.js";

/** @typedef {import("./api.js").Status} Status */
/** @typedef {import("./api.js").Trend} Trend */

const POLL_MS = 1000;
const KEPT_POINTS = 600;

/** @type {Status | null} */
let status = null;
/** @type {Trend} */
let trend = { times: [], nodes: [] };
/** When the process that the page shows was started. */
let born = 0;

/** @param {Status} status */
function showHeader({
  name,
  phase,
  nodes,
  now,
  completion,
  last_checkpoint: last,
  restarts,
  uptime_seconds,
}) {
  document.title = `${name} · wasmill`;
  show("name", name);
  showPhase(phase);
  const sources = nodes.filter((node) => node.role === "source");
  const sum = (/** @type {"records_out" | "rate_out"} */ field) =>
    sources.reduce((all, node) => all + node[field], 0);
  const watermarks = nodes.flatMap((node) => node.watermark ?? []);
  const left = completion?.seconds_left
    ? `, ${duration(Math.ceil(completion.seconds_left) * 1000)} left`
    : "";
  const age = last && Math.round((now - last.started - last.duration_ms) / 1000) * 1000;
  show(
    "headline",
    ...figures([
      ["Read", count(sum("records_out"))],
      ["Rate", rate(sum("rate_out"))],
      ["Input", completion && percent(completion.share) + left],
      ["Watermark", watermarks.length > 0 && instant(Math.min(...watermarks))],
      ["Checkpoint", age === null ? "none yet" : age > 0 ? `${duration(age)} ago` : "just now"],
      ["Up", duration(Math.ceil(uptime_seconds) * 1000)],
      ["Restarts", restarts > 0 && count(restarts)],
    ]),
  );
  byId("completion").hidden = !completion;
  byId("completion").setAttribute("value", `${completion?.share ?? 0}`);
}

/** @param {string} phase */
function showPhase(phase) {
  show("phase", phase);
  document.body.dataset.phase = phase;
}

/** @param {Status} status */
function showFindings({ findings }) {
  const items = findings.map(({ level, node, title, detail }) => {
    const link = node !== null && html("button", { "data-node": node }, `Show ${node}`);
    return html(
      "li",
      { class: level },
      html("div", {}, html("b", {}, ...prose(title)), html("p", {}, ...prose(detail))),
      link,
    );
  });
  const fine = html("li", { class: "fine" }, html("div", {}, html("b", {}, "Nothing holds the output back")));
  show("findings", ...(items.length ? items : [fine]));
}

/** @param {Status} status */
function showPartitions({ cluster }) {
  byId("partitions-panel").hidden = !cluster;
  if (!cluster) return;
  const { group, partitions, partitions_in_all } = cluster;
  show("partition-count", `${partitions.length} of ${partitions_in_all} in group ${group}`);
  const rows = partitions.map(({ stage, index, phase, commits, state_bytes, waits_for }) => [
    `${stage}/${index}`,
    html("span", { class: `badge ${phase}` }, phase),
    count(commits),
    size(state_bytes),
    waits_for ?? "–",
  ]);
  const titles = ["Partition", "Status", "Commits", "Snapshot", "Watermark waits for"];
  show("partitions", rows.length ? table(titles, rows) : nothing("None; it stands by"));
}

/** @param {import("./api.js").Errors} answer */
function showErrors({ errors }) {
  const items = errors.map(({ time, node, place, error, record }) => {
    const source = [clock(time), node ?? "the job", place].filter(Boolean).join(" · ");
    const input = record !== undefined && html("pre", { class: "record" }, record);
    const [cause, ...stack] = error.split(/(?=\n)/);
    const story = html("pre", {}, html("span", { class: node ? "cause" : "warning" }, cause), stack.join(""));
    return html("article", {}, html("small", {}, source), story, input);
  });
  show("errors", ...(items.length ? items : [nothing("None")]));
}

/** The node that the address names, or else the one most worth a look. @param {Status} status */
function selected({ nodes }) {
  const name = new URLSearchParams(location.hash.slice(1)).get("node");
  return nodes.find((node) => node.name === name) ?? nodes.find((node) => node.key?.length) ?? nodes[0];
}

function render() {
  if (!status) return;
  const node = selected(status);
  showHeader(status);
  showFindings(status);
  showGraph(status, node.name);
  showPartitions(status);
  showTrends(status, trend, node.name);
  showCheckpoints(status);
  showNode(node);
}

/** @param {Trend} more */
function extend(more) {
  /** @type {<T>(old: T[] | undefined, added: T[]) => T[]} */
  const joined = (old, added) => [...(old ?? []), ...added].slice(-KEPT_POINTS);
  const nodes = more.nodes.map(({ name, rate_in, rate_out, watermark_lag_ms }, index) => ({
    name,
    rate_in: joined(trend.nodes[index]?.rate_in, rate_in),
    rate_out: joined(trend.nodes[index]?.rate_out, rate_out),
    watermark_lag_ms: joined(trend.nodes[index]?.watermark_lag_ms, watermark_lag_ms),
  }));
  trend = { times: joined(trend.times, more.times), nodes };
}

async function refresh() {
  /** @type {Status} */
  const latest = await api("status");
  const started = latest.now - latest.uptime_seconds * 1000;
  // Another process may have taken over the port, perhaps with another graph.
  if (Math.abs(started - born) > 100) [born, trend] = [started, { times: [], nodes: [] }];
  extend(await api(`history?since=${trend.times.at(-1) ?? 0}`));
  status = latest;
  render();
  showErrors(await api("errors"));
  await refreshRecords(0);
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } catch (error) {
    showPhase("unreachable");
    console.warn(error);
  }
  setTimeout(poll, POLL_MS);
}

onPick("node", (node) => {
  history.replaceState(null, "", `#${new URLSearchParams({ node })}`);
  render();
  byId("inspector").scrollIntoView({ block: "nearest", behavior: "smooth" });
});
addEventListener("resize", render);
addEventListener("hashchange", render);
poll();
