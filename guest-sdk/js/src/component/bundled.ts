// Loads a project that is bundled with the SDK. Its top level runs during the build, before the snapshot.

import * as main from "project-main";

import { type Project, projectOf } from "./project.js";
import { setPlaces } from "./stack.js";

const project = projectOf(main);

export function loadProject(): Project {
  return project;
}

setPlaces({ pattern: /[^\s(]*bundle\.js:(\d+)(:\d+)?/, lines: wasmillPlaces });
