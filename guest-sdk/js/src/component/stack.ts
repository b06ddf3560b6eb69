// Describes an exception in terms of the project's files.

import { wellFormed } from "../bytes.js";

const MOST_FRAMES = 10;
const MOST_CAUSES = 3;
const BUNDLE_PLACE = /[^\s(]*bundle\.js:(\d+)(:\d+)?/;

// The SDK's own frames count towards the limit, though they are not shown.
Object.assign(Error, { stackTraceLimit: 2 * MOST_FRAMES });

/** The message, then the stack without the SDK's own frames, and the same for each cause. */
export function describe(error: unknown): string {
  const parts = [one(error)];
  while (parts.length <= MOST_CAUSES && error instanceof Error && error.cause !== undefined) {
    error = error.cause;
    parts.push(one(error));
  }
  return wellFormed(parts.join("\ncaused by "));
}

/** Any value as a line of the log. */
export function show(value: unknown): string {
  if (typeof value !== "object" || value === null) return String(value);
  if (value instanceof Error) return describe(value);
  try {
    return JSON.stringify(value, (_, inner: unknown) => {
      if (inner instanceof Map || inner instanceof Set) return [...(inner as Iterable<unknown>)];
      return typeof inner === "bigint" ? String(inner) : inner;
    });
  } catch {
    return Object.prototype.toString.call(value);
  }
}

let places: (string | undefined)[] | undefined;

function one(error: unknown): string {
  if (!(error instanceof Error)) return show(error);
  const known = (places ??= wasmillPlaces());
  const frames = (error.stack ?? "").split("\n").flatMap((frame) => {
    const place = known[Number(BUNDLE_PLACE.exec(frame)?.[1]) - 1];
    return place ? [`  ${frame.trim().replace(BUNDLE_PLACE, () => place)}`] : [];
  });
  return [String(error), ...frames.slice(0, MOST_FRAMES)].join("\n");
}
