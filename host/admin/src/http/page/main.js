// Asks the job how it is once a second.

import { showCheckpoints, showTrends } from "./charts.js";
import { api, byId, onPick } from "./dom.js";
import { refreshErrors } from "./errors.js";
import { clock } from "./format.js";
import { focusNode, showGraph } from "./graph.js";
import { forgetNode, refreshRecords, showNode } from "./inspector.js";
import { showFindings, showHeader, showPartitions, showPhase, showStatements } from "./summary.js";

/** @typedef {import("./api.js").Status} Status */
/** @typedef {import("./api.js").Trend} Trend */

/** A job that ends waits for each page to ask once more. */
const PAGE = Math.floor(Math.random() * 2 ** 32);
/** A job that takes longer to answer is shown as not responding. */
const PATIENCE_MS = 2500;
const KEPT_POINTS = 600;

/** @type {Status | null} */
let status = null;
/** @type {Trend} */
let trend = { times: [], nodes: [] };
/** When the process that the page shows was started. */
let born = 0;
let isPolling = false;
let isFetchingDetails = false;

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
  showStatements(status, node.name);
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

/** Whether `latest` is of another process, which may have another graph. @param {Status} latest */
function isOfNewProcess({ now, uptime_seconds }) {
  return Math.abs(now - uptime_seconds * 1000 - born) > 100;
}

/**
 * @param {Status} latest
 * @param {Trend} [more] The points that are new.
 */
function accept(latest, more) {
  if (isOfNewProcess(latest)) {
    [born, trend] = [latest.now - latest.uptime_seconds * 1000, { times: [], nodes: [] }];
    forgetNode();
  }
  status = latest;
  if (more) extend(more);
  render();
}

/**
 * Keeps the counts of a job that gives no answer, and drops all that says how it is doing.
 * @param {"unreachable" | "not responding"} outcome
 */
function showSilence(outcome) {
  if (!status) return showPhase(outcome);
  if (["finished", "stopped", "failed"].includes(status.outcome ?? "")) return;
  const cause =
    outcome === "unreachable"
      ? "It may have been killed, or the connection to it is lost."
      : "Its process may be suspended or overloaded, or the network slow.";
  const detail = `${cause} The counts are those of ${clock(status.now)}.`;
  status = {
    ...status,
    outcome,
    completion: status.completion && { ...status.completion, seconds_left: null },
    findings: [{ level: "warning", kind: "phase", node: null, title: `The job is ${outcome}`, detail }],
    nodes: status.nodes.map((node) => ({ ...node, rate_in: 0, rate_out: 0, busy: 0, blocked: 0 })),
  };
  render();
}

async function refresh() {
  /** @type {Status} */
  const latest = await api(`status?page=${PAGE}`);
  if (latest.outcome) return accept(latest);
  if (document.hidden) return;
  const isNew = isOfNewProcess(latest);
  /** @type {Trend} */
  const more = await api(`history?since=${isNew ? 0 : (trend.times.at(-1) ?? 0)}`);
  accept(latest, more);
  refreshDetails();
}

/** These may be slow, or fail for a name that has gone, and neither says anything of the job. */
async function refreshDetails() {
  if (isFetchingDetails) return;
  isFetchingDetails = true;
  await Promise.allSettled([refreshErrors(), refreshRecords(0)]);
  isFetchingDetails = false;
}

async function poll() {
  if (isPolling) return;
  isPolling = true;
  const overdue = setTimeout(showSilence, PATIENCE_MS, "not responding");
  try {
    await refresh();
  } catch (error) {
    const isTimeout = error instanceof DOMException && error.name === "TimeoutError";
    showSilence(isTimeout ? "not responding" : "unreachable");
    console.warn(error);
  }
  clearTimeout(overdue);
  isPolling = false;
}

/** @param {string} node */
function select(node) {
  history.replaceState(null, "", `#${new URLSearchParams({ node })}`);
  render();
}

/** Takes the focus to the selected node's panels. */
function inspect() {
  if (status) focusNode(selected(status).name);
  byId("node-heading").focus({ preventScroll: true });
  byId("inspector").scrollIntoView({ block: "nearest" });
}

const returnToGraph = () => status && focusNode(selected(status).name);

onPick("node", (node) => {
  select(node);
  inspect();
});
byId("graph").addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
  const names = status?.nodes.map((node) => node.name) ?? [];
  const next = step && names[names.indexOf(document.activeElement?.getAttribute("data-node") ?? "") + step];
  if (!next || event.altKey || event.metaKey) return;
  event.preventDefault();
  select(next);
  focusNode(next);
});
byId("to-graph").addEventListener("click", returnToGraph);
byId("inspector").addEventListener("keydown", ({ key }) => key === "Escape" && returnToGraph());
addEventListener("resize", render);
addEventListener("hashchange", () => {
  render();
  inspect();
});
new Worker("ticker.js").addEventListener("message", poll);
poll();
