// The selected node: its figures, splits, hot keys, state and a sample of its streams.

import { api, byId, figures, html, nothing, onPick, prose, show, table } from "./dom.js";
import { count, duration, instant, percent, size } from "./format.js";

/** @typedef {import("./api.js").JobNode} JobNode */

const MOST_KEYS = 6;
const keyField = /** @type {HTMLInputElement} */ (byId("key"));

/** @type {JobNode | null} */
let node = null;
/** The streams that can be sampled. A sink's are its inputs. @type {string[]} */
let streams = [];
let stream = "";
let isHeld = false;

/** @param {JobNode} next */
export function showNode(next) {
  const isNew = node?.name !== next.name;
  node = next;
  streams = [
    ...new Set([...(node.role === "sink" ? node.inputs.map((input) => input.stream) : []), ...node.streams]),
  ];
  const { guest } = node;
  show("node-name", node.name);
  show("node-kind", `${node.type} ${node.role}`);
  const own = Object.entries({ ...node.counters, ...node.gauges });
  show(
    "node-figures",
    ...figures([
      ["Records in", node.role !== "source" && count(node.records_in)],
      ["Records out", node.role !== "sink" && count(node.records_out)],
      ["Late", node.late > 0 && count(node.late)],
      ["Bad", node.bad > 0 && count(node.bad)],
      ["Busy", percent(node.busy)],
      ["Blocked", percent(node.blocked)],
      ["Instances", count(node.instances)],
      ["State", node.state_bytes !== null && size(node.state_bytes)],
      ["Watermark", instant(node.watermark)],
      ["Next timer", instant(node.first_timer)],
      ["Component", guest && `${guest.hash.slice(0, 8)}${guest.is_upgraded ? ", upgraded" : ""}`],
      ["Guest time and memory", guest && `${duration(guest.seconds * 1000)}, ${size(guest.memory_bytes)}`],
    ]),
    ...figures(own.map(([name, value]) => [name, value !== null && count(value)])),
  );
  byId("splits-panel").hidden = node.role !== "source";
  byId("keys-panel").hidden = !node.key?.length;
  showSplits(node);
  if (isNew) {
    ["keys", "key-count", "state"].forEach((id) => show(id));
    keyField.value = "";
    pickStream(streams[0]);
  }
}

/** @param {JobNode} source */
function showSplits({ splits, split_count }) {
  show(
    "split-count",
    `${split_count > splits.length ? `${splits.length} of ` : ""}${count(split_count)}, slowest first`,
  );
  const rows = splits.map(({ name, status, watermark, quiet_ms }) => {
    const since = status === "quiet" && quiet_ms !== null ? ` for ${duration(quiet_ms)}` : "";
    return [name, html("span", { class: `badge ${status}` }, status + since), instant(watermark) ?? "–"];
  });
  show("splits", rows.length ? table(["Split", "Status", "Watermark"], rows) : nothing("It has found none"));
}

/** Colours JSON without parsing it, so that it stays exactly as it was. @param {string} text */
const coloured = (text) =>
  text.split(/("(?:[^"\\]|\\.)*"\s*:?)/).flatMap((part, index) => {
    if (index % 2 === 0) return /** @type {import("./dom.js").Child[]} */ ([part]);
    const isField = part.endsWith(":");
    return [isField && html("wbr"), html("span", { class: isField ? "field" : "text" }, part)];
  });

/** @param {string} name */
function pickStream(name) {
  stream = name;
  const tab = (/** @type {string} */ name) =>
    html("button", { "data-stream": name, "aria-pressed": `${name === stream}` }, name);
  show("streams", ...streams.map(tab));
  show("sample");
  hold(false);
  // The next round of polling reports a job that has gone.
  refreshRecords(300).catch(() => {});
}

/** @param {boolean} wanted */
function hold(wanted) {
  isHeld = wanted;
  byId("hold").setAttribute("aria-pressed", `${isHeld}`);
}

/** @param {number} wait How many milliseconds the job may wait for new records. */
export async function refreshRecords(wait) {
  await Promise.all([
    isHeld || refreshSample(stream, wait),
    node?.key?.length && refreshKeys(node.name, wait),
  ]);
}

/** @type {(asked: string, wait: number) => Promise<void>} */
async function refreshSample(asked, wait) {
  /** @type {import("./api.js").Sample} */
  const { records } = await api(`sample/${encodeURIComponent(asked)}?wait_ms=${wait}`);
  if (asked !== stream || isHeld) return;
  const rows = records
    .reverse()
    .map(({ text, is_retraction }) =>
      html("div", { class: is_retraction ? "retraction" : "" }, ...coloured(text)),
    );
  show("sample", ...(rows.length ? rows : [nothing("No record has passed since you began to look")]));
}

/** @type {(asked: string, wait: number) => Promise<void>} */
async function refreshKeys(asked, wait) {
  /** @type {import("./api.js").HotKeys} */
  const { keys, records, distinct } = await api(`hot-keys/${encodeURIComponent(asked)}?wait_ms=${wait}`);
  if (asked !== node?.name) return;
  show("key-count", records > 0 && `of ${count(distinct)} in ${count(records)} recent records`);
  const bars = keys.slice(0, MOST_KEYS).map(({ key, share }) => {
    const attributes = {
      class: "key",
      "data-key": key,
      title: "Show its state",
      "--share": share / keys[0].share,
    };
    return html("button", attributes, html("code", {}, key), html("span", {}, percent(share)));
  });
  show("keys", ...(bars.length ? bars : [nothing("No record has come since you began to look")]));
}

/**
 * Keeps a number that JavaScript would round as it was written, where the browser can.
 * @type {(name: string, value: unknown, context?: {source?: string}) => unknown}
 */
const exactly = (_, value, context) =>
  typeof value === "number" && context?.source ? (JSON.rawJSON?.(context.source) ?? value) : value;

/** @param {string} key */
async function lookUp(key) {
  const asked = node?.name ?? "";
  keyField.value = key;
  let rows;
  try {
    /** @type {import("./api.js").KeyState} */
    const { state } = await api(`state/${encodeURIComponent(asked)}?key=${encodeURIComponent(key)}`, exactly);
    rows = state.map(({ state, entry, value }) => {
      const name = entry === undefined ? state : `${state}[${JSON.stringify(entry)}]`;
      return html("div", {}, html("b", {}, name), " ", ...coloured(JSON.stringify(value)));
    });
  } catch (error) {
    rows = [html("div", {}, ...prose(error instanceof Error ? error.message : String(error)))];
  }
  if (asked === node?.name) show("state", ...(rows.length ? rows : [nothing("This key has no state")]));
}

onPick("stream", pickStream);
onPick("key", lookUp);
byId("hold").addEventListener("click", () => hold(!isHeld));
byId("lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  lookUp(keyField.value);
});
