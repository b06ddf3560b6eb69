// The job as a whole: its header, what holds it back, its partitions and its SQL.

import { byId, figures, html, nothing, prose, show, table, visible } from "./dom.js";
import { ago, count, duration, instant, percent, rate, size } from "./format.js";

/** @typedef {import("./api.js").Status} Status */

/** Before this there are no rates to judge a job by. */
const MEASURING_SECONDS = 2;

/** @param {Status} status */
function watermarkFigure({ watermark, watermark_node, nodes }) {
  const isOneOfMany = nodes.filter((node) => node.role === "source").length > 1;
  const label = isOneOfMany ? `Watermark of ${watermark_node}` : "Watermark";
  return /** @type {[string, string | false]} */ ([
    label,
    !!watermark_node && (instant(watermark) ?? "none yet"),
  ]);
}

/** @param {Status} status */
function checkpointFigure({ newest_checkpoint: newest, phase, outcome }) {
  if (!newest) return phase !== "starting" && (outcome ? "none" : "none yet");
  return outcome ? `#${newest.id}` : ago(newest.age_ms) + (newest.is_restored ? ", restored" : "");
}

/** @param {Status} status */
export function showHeader(status) {
  const { name, phase, outcome, nodes, completion, restarts, uptime_seconds } = status;
  document.title = `${visible(name)} · wasmill`;
  show("name", name);
  showPhase(outcome ?? phase);
  const sources = nodes.filter((node) => node.role === "source");
  const sum = (/** @type {"records_out" | "rate_out"} */ field) =>
    sources.reduce((all, node) => all + node[field], 0);
  const left = completion?.seconds_left
    ? `, ${duration(Math.ceil(completion.seconds_left) * 1000)} left`
    : "";
  show(
    "headline",
    ...figures([
      ["Read", count(sum("records_out"))],
      ["Rate", !outcome && rate(sum("rate_out"))],
      ["Input", completion && percent(completion.share) + left],
      watermarkFigure(status),
      ["Checkpoint", checkpointFigure(status)],
      [outcome ? "Was up" : "Up", duration(Math.ceil(uptime_seconds) * 1000)],
      ["Restarts", restarts > 0 && count(restarts)],
    ]),
  );
  byId("completion").hidden = !completion;
  byId("completion").setAttribute("value", `${completion?.share ?? 0}`);
}

/** @param {string} phase */
export function showPhase(phase) {
  show("phase", phase);
  document.body.dataset.phase = phase;
}

/** @param {Status} status */
function question({ findings, nodes, outcome }) {
  if (outcome || !findings.some(({ level }) => level === "warning")) return "Status";
  const hasOutput = nodes.some((node) => node.role === "sink" && node.records_in > node.backlog);
  return hasOutput ? "What holds the job back?" : "Why is there no output?";
}

/** @param {Status} status */
export function showFindings(status) {
  const items = status.findings.map(({ level, node, title, detail }) => {
    const link = node !== null && html("button", { "data-node": node }, `Show ${node}`);
    return html(
      "li",
      { class: level },
      html("div", {}, html("b", {}, ...prose(title)), html("p", {}, ...prose(detail))),
      link,
    );
  });
  const [level, verdict] =
    status.uptime_seconds < MEASURING_SECONDS
      ? ["note", "Taking the first measurements"]
      : ["fine", "Nothing holds the output back"];
  show("question", question(status));
  show("findings", ...(items.length ? items : [html("li", { class: level }, html("b", {}, verdict))]));
}

/** @param {Status} status */
export function showPartitions({ cluster }) {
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

/** @type {(status: Status, selected: string) => void} */
export function showStatements({ statements, nodes }, selected) {
  byId("statements-panel").hidden = !statements.length;
  const items = statements.map(({ text, nodes: names }) => {
    const own = nodes.filter((node) => names.includes(node.name));
    const links = own.map(({ name, type }) =>
      html(
        "button",
        { "data-node": name, "aria-pressed": `${name === selected}` },
        html("b", {}, name),
        " ",
        html("small", {}, type),
      ),
    );
    return html("article", {}, html("pre", {}, text), html("div", { class: "tabs" }, ...links));
  });
  show("statements", ...items);
  const own = statements.filter((statement) => statement.nodes.includes(selected));
  show("node-statements", ...own.map(({ text }) => html("pre", {}, text)));
}
