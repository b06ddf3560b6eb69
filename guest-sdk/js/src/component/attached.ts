// Loads a project from the script that is attached to the component. Its top level runs in each instance.

import attachment from "wasmill:operator/attachment@0.1.0";

import { fromUtf8, toBinary } from "../bytes.js";
import * as sdk from "../index.js";
import { type Project, projectOf } from "./project.js";
import { setPlaces } from "./stack.js";
import { runWatched } from "./watch.js";

/** The value of the script that `build.mjs` makes. */
interface Script {
  run(wasmillSdk: typeof sdk): Record<string, unknown>;
  places: string;
}

export function loadProject(): Project {
  // Called by another name, `eval` shows the script none of the SDK's variables.
  const evaluate = eval;
  const script = evaluate(fromUtf8(toBinary(attachment.read()))) as Script;
  setPlaces({ pattern: /<input>:(\d+)(:\d+)?/, lines: () => script.places });
  return projectOf(runWatched(() => script.run(sdk)));
}
