// Charts of the last minutes.

import { byId, html, nothing, show, svg } from "./dom.js";
import { clock, compact, count, duration, rate, size } from "./format.js";

/** @typedef {{name: string, values: (number | null)[]}} Series */
/** @typedef {(value: number) => string} Format */
/** @typedef {import("./api.js").Status} Status */

const HEIGHT = 124;
const [TOP, BOTTOM, LEFT] = [8, HEIGHT - 20, 58];
const MOST_SERIES = 5;
const LEAST_BARS = 20;

/** A round number, with a round half, that is not below `value`. @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 1.2, 1.6, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/**
 * A chart's grid and labels, and where a value goes in it.
 * @param {string} id
 * @param {[number, number]} range
 * @param {Format} format
 * @param {[string, string]} ends What is written under its left and right ends.
 */
function frame(id, [low, high], format, ends) {
  const width = byId(id).clientWidth;
  const y = (/** @type {number} */ value) => BOTTOM - ((value - low) / (high - low)) * (BOTTOM - TOP);
  const grid = [low, (low + high) / 2, high].flatMap((value) => [
    svg("path", { class: "grid", d: `M${LEFT} ${y(value)}H${width}` }),
    svg("text", { x: LEFT - 8, y: y(value) + 4, class: "end" }, value === 0 ? "0" : format(value)),
  ]);
  const labels = [
    svg("text", { x: LEFT, y: HEIGHT - 4 }, ends[0]),
    svg("text", { x: width, y: HEIGHT - 4, class: "end" }, ends[1]),
  ];
  const draw = (/** @type {SVGElement[]} */ marks) =>
    svg(
      "svg",
      { width, height: HEIGHT, role: "img", "aria-label": `Chart of ${id}` },
      ...grid,
      ...labels,
      ...marks,
    );
  return { span: width - LEFT, y, draw };
}

/** @type {(id: string, times: number[], series: Series[], formats: [Format, Format], empty: string) => void} */
function showLines(id, times, series, [onAxis, inLegend], empty) {
  const values = series.flatMap((line) => line.values).filter((value) => value !== null);
  if (times.length < 2) return show(id, nothing("Gathering the first points"));
  if (!values.length) return show(id, nothing(empty));
  const [start, end] = [times[0], times[times.length - 1]];
  const [least, most] = [Math.min(...values), Math.max(...values, 1)];
  // A backfill is years behind, and its progress would not show on a scale from zero.
  const isFar = id === "lag" && least > most / 2 && most > least;
  /** @type {[number, number]} */
  const range = isFar ? [least, most] : [Math.min(0, least), roundUp(most)];
  /** @type {Format} */
  const label = (value) => (isFar && value > least ? `+${onAxis(value - least)}` : onAxis(value));
  const { span, y, draw } = frame(id, range, label, [clock(start), clock(end)]);
  const x = (/** @type {number} */ index) => LEFT + ((times[index] - start) / (end - start)) * span;
  const lines = series.map(({ values }, colour) => {
    const step = (/** @type {number | null} */ value, /** @type {number} */ index) =>
      value === null ? "" : `${(values[index - 1] ?? null) === null ? "M" : "L"}${x(index)} ${y(value)}`;
    return svg("path", { class: `series c${colour}`, d: values.map(step).join("") });
  });
  const keys = series.map(({ name, values }, colour) => {
    const last = values.at(-1) ?? null;
    return html(
      "span",
      {},
      html("i", { class: `c${colour}` }),
      name,
      " ",
      last !== null && html("b", {}, inLegend(last)),
    );
  });
  show(id, draw(lines.reverse()), html("p", { class: "legend" }, ...keys));
}

/** @type {(status: Status, trend: import("./api.js").Trend, selected: string) => void} */
export function showTrends({ nodes, outcome }, trend, selected) {
  const chosen = (/** @type {(node: import("./api.js").JobNode) => boolean} */ isShown) => {
    const shown = trend.nodes
      .map((past, index) => ({ past, node: nodes[index] }))
      .filter(({ node }) => isShown(node));
    const others = shown.filter(({ node }) => node.name !== selected).slice(0, MOST_SERIES - 1);
    return shown.filter((one) => one.node.name === selected || others.includes(one));
  };
  const rates = chosen((node) => node.role !== "operator" || node.name === selected).map(
    ({ past, node }) => ({
      name: node.name,
      values: node.role === "source" ? past.rate_out : past.rate_in,
    }),
  );
  const lags = chosen((node) => node.role === "source" || node.key !== null)
    .map(({ past }) => ({ name: past.name, values: past.watermark_lag_ms }))
    .filter(({ values }) => values.some((value) => value !== null));
  showLines("throughput", trend.times, rates, [compact, outcome ? () => "" : rate], "");
  showLines(
    "lag",
    trend.times,
    lags,
    [duration, (lag) => (outcome ? "" : duration(lag, 3))],
    "No node has a watermark",
  );
}

/** @param {Status} status */
export function showCheckpoints({
  checkpoints,
  checkpoints_completed,
  checkpoints_failed,
  last_checkpoint: last,
  newest_checkpoint: newest,
}) {
  const failed = checkpoints_failed > 0 ? `, ${count(checkpoints_failed)} failed` : "";
  show("checkpoint-count", `${count(checkpoints_completed)} complete${failed}`);
  const none = newest ? `It has resumed from #${newest.id}, and started none since` : "None has started yet";
  if (!checkpoints.length) return show("checkpoints", nothing(none));
  const longest = roundUp(Math.max(1, ...checkpoints.map((one) => one.duration_ms)));
  const { span, y, draw } = frame("checkpoints", [0, longest], duration, [`#${checkpoints[0].id}`, ""]);
  const step = span / Math.max(LEAST_BARS, checkpoints.length);
  const bars = checkpoints.map((one, index) => {
    const height = Math.max(2, BOTTOM - y(one.duration_ms));
    const story = `#${one.id} at ${clock(one.started)}: ${one.error ?? `${duration(one.duration_ms)}, ${size(one.bytes)}`}`;
    const bar = { x: LEFT + index * step, y: BOTTOM - height, width: step * 0.72, height, rx: 1.5 };
    return svg("rect", { ...bar, class: one.status }, svg("title", {}, story));
  });
  const facts = last
    ? [
        ["took", duration(last.duration_ms)],
        ["paused", duration(last.pause_ms)],
        ["size", size(last.bytes)],
        ["new", size(last.new_bytes)],
      ]
    : [];
  const keys = facts.map(([label, value]) => html("span", {}, `${label} `, html("b", {}, value)));
  show("checkpoints", draw(bars), html("p", { class: "legend" }, ...keys));
}
