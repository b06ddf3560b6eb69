// The selected node: its figures, splits, hot keys and a sample of its streams.

import {
  api,
  byId,
  coloured,
  cutMark,
  figures,
  html,
  nothing,
  onPick,
  pausable,
  show,
  table,
} from "./dom.js";
import { count, duration, instant, percent, size } from "./format.js";
import { resetLookup } from "./state.js";

/** @typedef {import("./api.js").JobNode} JobNode */

const MOST_KEYS = 6;
const pause = pausable("sample", "hold");

/** @type {JobNode | null} */
let node = null;
/** The streams that can be sampled. A sink's are its inputs. @type {string[]} */
let streams = [];
let stream = "";

/** Has the next call of `showNode` start afresh, since what is shown is another process's. */
export function forgetNode() {
  node = null;
}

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
      ["Backlog", node.backlog > 0 && `${node.role === "source" ? "about " : ""}${count(node.backlog)}`],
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
  showTabs();
  if (isNew) {
    ["keys", "key-count"].forEach((id) => show(id));
    resetLookup(node);
  }
  if (isNew || !streams.includes(stream)) pickStream(streams[0]);
}

/** @param {JobNode} source */
function showSplits({ splits, split_count, instances }) {
  show(
    "split-count",
    `${split_count > splits.length ? `${splits.length} of ` : ""}${count(split_count)}, slowest first`,
  );
  const rows = splits.map(({ name, status, watermark, quiet_ms }) => {
    const since = status === "quiet" && quiet_ms !== null ? ` for ${duration(quiet_ms)}` : "";
    return [name, html("span", { class: `badge ${status}` }, status + since), instant(watermark) ?? "–"];
  });
  show(
    "splits",
    rows.length
      ? table(["Split", "Status", "Watermark"], rows)
      : nothing(instances > 0 ? "It has found none" : "It is not running"),
  );
}

/** @param {string} name */
function pickStream(name) {
  stream = name;
  showTabs();
  show("sample");
  pause.release();
  // The next round of polling reports a job that has gone.
  refreshRecords(300).catch(() => {});
}

function showTabs() {
  const tab = (/** @type {string} */ name) =>
    html("button", { "data-stream": name, "aria-pressed": `${name === stream}` }, name);
  show("streams", ...streams.map(tab));
}

/** @param {number} wait How many milliseconds the job may wait for new records. */
export async function refreshRecords(wait) {
  await Promise.all([
    pause.isOn() || refreshSample(stream, wait),
    node?.key?.length && refreshKeys(node.name, wait),
  ]);
}

/** @type {(asked: string, wait: number) => Promise<void>} */
async function refreshSample(asked, wait) {
  /** @type {import("./api.js").Sample} */
  const { records } = await api(`sample/${encodeURIComponent(asked)}?wait_ms=${wait}`);
  if (asked !== stream || pause.isOn()) return;
  const rows = records
    .reverse()
    .map(({ text, bytes, is_cut, is_retraction }) =>
      html("div", { class: is_retraction ? "retraction" : "" }, ...coloured(text), is_cut && cutMark(bytes)),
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
      title: `Show the state of ${key}`,
      "--share": share / keys[0].share,
    };
    return html("button", attributes, html("code", {}, key), html("span", {}, percent(share)));
  });
  show("keys", ...(bars.length ? bars : [nothing("No record has come since you began to look")]));
}

onPick("stream", pickStream);
