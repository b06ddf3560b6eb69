// The pipeline from left to right, with each node's rate and load.

import { byId, html, show, svg } from "./dom.js";
import { compact, percent, rate } from "./format.js";
import { arrange } from "./layout.js";

/** @typedef {import("./api.js").JobNode} JobNode */
/** @typedef {import("./layout.js").Edge} Edge */

const HEIGHT = 60;
const ROW = HEIGHT + 10;
const GAP = 104;
const NARROWEST = 180;
const WIDEST = 260;
/** A box grows for a long name, up to this. */
const WIDEST_FOR_NAME = 420;
/** The width of a letter of a name, and the room beside the name. */
const [LETTER, BESIDE_NAME] = [8.5, 80];
/** The share of its time from which a node that waits is shown as held up. */
const BLOCKED = 0.3;
/** The badge for each kind of finding that has one. @type {Record<string, string>} */
const TROUBLES = { backpressure: "bottleneck", outage: "server away" };

/** @type {(node: JobNode, trouble: string | undefined) => (HTMLElement | false)[]} */
function face(node, trouble) {
  const badge = (/** @type {number} */ count, /** @type {string} */ word) =>
    count > 0 && html("span", { class: `badge ${word}` }, `${compact(count)} ${word}`);
  const pace = html("span", { class: "rate" }, rate(node.role === "source" ? node.rate_out : node.rate_in));
  return [
    html("span", { class: "line" }, html("b", {}, node.name), pace),
    html(
      "span",
      { class: "line" },
      html("small", {}, [node.type, node.summary].filter(Boolean).join(" · ")),
      trouble ? html("span", { class: "badge bad" }, trouble) : badge(node.late, "late"),
      badge(node.bad, "bad"),
    ),
    html(
      "span",
      { class: "load" },
      html("i", { class: "busy", "--share": node.busy }),
      html("i", { class: "blocked", "--share": node.blocked }),
    ),
  ];
}

/**
 * The edges from a blocked node on to a bottleneck.
 * @param {Edge[]} edges In the order of their readers.
 * @param {JobNode[]} nodes
 * @param {Iterable<string | null>} bottlenecks
 */
function backedUp(edges, nodes, bottlenecks) {
  const held = new Set(nodes.filter((node) => node.blocked >= BLOCKED).map((node) => node.name));
  const feeding = new Set(bottlenecks);
  for (const { node, input } of edges) if (held.has(input.node)) held.add(node.name);
  for (const { node, input } of edges.toReversed()) if (feeding.has(node.name)) feeding.add(input.node);
  return edges.filter(({ node, input }) => held.has(input.node) && feeding.has(node.name));
}

/** @type {(status: import("./api.js").Status, selected: string) => void} */
export function showGraph({ nodes, findings }, selected) {
  const { places, edges, rows, columns } = arrange(nodes);
  const room = byId("graph").clientWidth - 6;
  const needed = Math.min(
    WIDEST_FOR_NAME,
    BESIDE_NAME + LETTER * Math.max(...nodes.map(({ name }) => name.length)),
  );
  const width = Math.max(NARROWEST, needed, Math.min(WIDEST, (room - GAP * (columns - 1)) / columns));
  const gap = Math.min(2.5 * GAP, Math.max(GAP, (room - width * columns) / Math.max(1, columns - 1)));
  const margin = Math.max(0, (room + gap - (width + gap) * columns) / 2) + 3;
  const left = (/** @type {number} */ column) => margin + column * (width + gap);
  const middle = (/** @type {number} */ row) => 3 + row * ROW + HEIGHT / 2;
  /** A bend from one row to another, in the gap before `column`. @type {(column: number, ...rows: number[]) => string} */
  const bend = (column, from, to) => {
    const x = left(column) - gap;
    return `H${x}C${x + gap / 4} ${middle(from)} ${x + gap / 4} ${middle(to)} ${x + gap / 2} ${middle(to)}`;
  };
  const slow = findings.filter(({ kind }) => kind in TROUBLES);
  const troubles = new Map(slow.map(({ node, kind }) => [node, TROUBLES[kind]]));
  const held = backedUp(edges, nodes, troubles.keys());
  const lines = edges.map((edge) => {
    const { node, from, to, lane } = edge;
    const start = `M${left(from.column) + width} ${middle(from.row)}${bend(from.column + 1, from.row, lane)}`;
    const end = `${lane === to.row ? "" : bend(to.column, lane, to.row)}H${left(to.column) - 1}m-6 -4l6 4l-6 4`;
    return svg("path", {
      d: start + end,
      class: held.includes(edge) ? "held" : node.rate_in > 0 ? "flowing" : "",
    });
  });
  const labels = nodes.map(({ name, inputs, key }) => {
    const { column, row } = places.get(name) ?? { column: 0, row: 0 };
    const words = new Set(inputs.map((input) => input.stream.slice(input.node.length)));
    if (key?.length) words.add(`by ${key.join(", ")}`);
    if (inputs.some((input) => input.is_broadcast)) words.add("+ broadcast");
    return svg("text", { x: left(column) - 10, y: middle(row) - 7 }, [...words].join(" ").trim());
  });
  const boxes = nodes.map((node) => {
    const { column, row } = places.get(node.name) ?? { column: 0, row: 0 };
    const corner = { "--x": `${left(column)}px`, "--y": `${middle(row) - HEIGHT / 2}px` };
    const box = { ...corner, "--width": `${width}px`, "--height": `${HEIGHT}px`, class: `node ${node.role}` };
    const state = { "data-node": node.name, "aria-pressed": `${node.name === selected}` };
    const key = node.key?.length && `by ${node.key.join(", ")}`;
    const load = `busy ${percent(node.busy)}, blocked ${percent(node.blocked)}`;
    const title = [node.name, `${node.type} ${node.role}`, node.summary, key, load]
      .filter(Boolean)
      .join("\n");
    return html("button", { ...box, ...state, title }, ...face(node, troubles.get(node.name)));
  });
  const extent = { width: left(columns - 1) + width + 3, height: (rows - 1) * ROW + HEIGHT + 6 };
  show("graph", svg("svg", { ...extent, "aria-hidden": "true" }, ...lines, ...labels), ...boxes);
}

/** Gives a node's box the focus, which scrolls it into view. @param {string} name */
export function focusNode(name) {
  const box = byId("graph").querySelector(`[data-node="${CSS.escape(name)}"]`);
  if (!(box instanceof HTMLElement)) return;
  box.scrollIntoView({ block: "nearest", inline: "nearest" });
  box.focus();
}
