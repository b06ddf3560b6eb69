// What a project's main module exports.

import { type Definition, definitions } from "../functions.js";
import { type Choices, choices } from "./choose.js";

export interface Project {
  /** A project that has functions need not have any. */
  readonly classes: Choices | undefined;
  readonly functions: Map<string, Definition>;
}

export function projectOf(exported: Record<string, unknown>): Project {
  const functions = new Map<string, Definition>();
  for (const name of Object.keys(exported).sort()) {
    const definition = definitions.get(exported[name] as object);
    if (definition && name !== "default") functions.set(name, definition);
  }
  const hasOnlyFunctions = functions.size > 0 && exported.default === undefined;
  return { classes: hasOnlyFunctions ? undefined : choices(exported.default), functions };
}
