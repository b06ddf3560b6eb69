// Describes an exception in terms of the project's files.

import { wellFormed } from "../bytes.js";

const MOST_FRAMES = 10;
const MOST_CAUSES = 3;

/** Where the lines of the project's bundle came from. */
export interface Places {
  /** Finds the bundle's name in a frame, with the line as its first group. */
  readonly pattern: RegExp;
  /** A line of text for each line of the bundle: its file and line in the project, or nothing. */
  readonly lines: () => string;
}

let places: Places | undefined;
let lines: (string | undefined)[] | undefined;

export function setPlaces(known: Places): void {
  places = known;
}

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

/** Whether the engine threw it, so that the same work may pass in a smaller call. With no memory for an error, it throws null. */
export function mayBeOutOfMemory(thrown: unknown): boolean {
  return thrown === null || (thrown instanceof Error && thrown.name === "InternalError");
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

function framesOf(stack: string, { pattern, lines: text }: Places): string[] {
  const known = (lines ??= text().split("\n"));
  return stack.split("\n").flatMap((frame) => {
    const place = known[Number(pattern.exec(frame)?.[1]) - 1];
    return place ? [`  ${frame.trim().replace(pattern, () => place)}`] : [];
  });
}

function one(error: unknown): string {
  if (!(error instanceof Error)) return show(error);
  const frames = places ? framesOf(error.stack ?? "", places) : [];
  return [String(error), ...frames.slice(0, MOST_FRAMES)].join("\n");
}
