// The latest bad records and warnings.

import { api, cutMark, html, nothing, pausable, show } from "./dom.js";
import { clock } from "./format.js";

const pause = pausable("errors", "hold-errors");

export async function refreshErrors() {
  /** @type {import("./api.js").Errors} */
  const { errors } = await api("errors");
  if (pause.isOn()) return;
  const items = errors.map(({ time, node, place, error, record, bytes, is_cut }) => {
    const source = [clock(time), node ?? "the job", place].filter(Boolean).join(" · ");
    const input =
      record !== undefined && html("pre", { class: "record" }, record, !!is_cut && cutMark(bytes ?? 0));
    const [cause, ...stack] = error.split(/(?=\n)/);
    const story = html("pre", {}, html("span", { class: node ? "cause" : "warning" }, cause), stack.join(""));
    return html("article", {}, html("small", {}, source), story, input);
  });
  show("errors", ...(items.length ? items : [nothing("None")]));
}
