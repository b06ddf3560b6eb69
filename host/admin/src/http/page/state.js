// Looks up one key's state. An answer is always shown under the key and the time that it belongs to.

import { api, byId, coloured, html, nothing, onPick, prose, show, visible } from "./dom.js";
import { ago, clock, duration } from "./format.js";

/** @typedef {import("./api.js").JobNode} JobNode */
/** @typedef {import("./api.js").KeyState["state"]} Entries */

const keyField = /** @type {HTMLInputElement} */ (byId("key"));

/** @type {JobNode | null} */
let node = null;
/** The latest look-up. `time` is when it was asked for, and then when it was answered.
 * @type {{key: string, time: number, isWaiting: boolean} | null} */
let lookup = null;

/** How a key of several fields is written. @param {string[]} fields */
const form = (fields) => `[${fields.map((field) => `"${field}"`).join(", ")}]`;

/** Forgets the last look-up, and has the next go to `next`. @param {JobNode} next */
export function resetLookup(next) {
  [node, lookup] = [next, null];
  keyField.value = "";
  keyField.placeholder = visible(
    next.key && next.key.length > 1 ? form(next.key) : `Any ${next.key?.[0] ?? "key"}`,
  );
  show("state");
  showLookupAge();
}

function showLookupAge() {
  if (!lookup) return show("state-of");
  const { key, time, isWaiting } = lookup;
  const age = Date.now() - time;
  const waited = age >= 1000 ? ` for ${duration(age - (age % 1000))}` : "";
  const when = isWaiting ? `waiting for the job${waited}…` : `read at ${clock(time)}, ${ago(age)}`;
  show("state-of", html("code", {}, key), " ", html("small", {}, when));
}

/**
 * Keeps a number that JavaScript would round as it was written, where the browser can.
 * @type {(name: string, value: unknown, context?: {source?: string}) => unknown}
 */
const exactly = (_, value, context) =>
  typeof value === "number" && context?.source ? (JSON.rawJSON?.(context.source) ?? value) : value;

/** @param {string[]} fields Those of the node's key. */
function miss(fields) {
  const hint = `. A key here has ${fields.length} fields: write their values as a JSON array, in the order ${form(fields)}.`;
  return nothing(`This key has no state${fields.length > 1 ? hint : ""}`);
}

/** @param {Entries[number]} entry */
function line({ state, entry, value }) {
  const name = entry === undefined ? state : `${state}[${JSON.stringify(entry)}]`;
  return html("div", {}, html("b", {}, name), " ", ...coloured(JSON.stringify(value)));
}

/** @param {string} key */
async function lookUp(key) {
  if (!node) return;
  const { name, key: fields } = node;
  const own = { key, time: Date.now(), isWaiting: true };
  lookup = own;
  show("state");
  showLookupAge();
  let rows;
  try {
    /** @type {{state: Entries}} */
    const { state } = await api(`state/${encodeURIComponent(name)}?key=${encodeURIComponent(key)}`, exactly);
    // The job also tries other spellings, such as one without the spaces around it.
    if (state[0]?.key !== undefined) own.key = JSON.stringify(state[0].key);
    rows = state.length ? state.map(line) : [miss(fields ?? [])];
  } catch (error) {
    rows = [html("div", {}, ...prose(error instanceof Error ? error.message : String(error)))];
  }
  if (own !== lookup) return;
  [own.time, own.isWaiting] = [Date.now(), false];
  show("state", ...rows);
  showLookupAge();
}

onPick("key", (key) => {
  // A hot key is JSON, in which these escapes mean the same.
  keyField.value = visible(key);
  lookUp(key);
});
byId("lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  lookUp(keyField.value);
});
setInterval(showLookupAge, 1000);
