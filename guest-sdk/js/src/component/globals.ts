// The globals of `runtime.d.ts` that QuickJS lacks. This runs before the project's code does.

import random from "wasi:random/insecure@0.2.0";
import log from "wasmill:operator/log@0.1.0";

import { type Binary, fromUtf8, toBinary, toBytes, toUtf8, wellFormed } from "../bytes.js";
import { shapeNamed } from "../shape.js";
import { show } from "./stack.js";

/** The top level of a module may run during the build, when there is no host to take its lines. */
let early: [string, string][] | undefined = [];

/** Tells the globals that the host is there. */
export function connect(): void {
  for (const [level, line] of early ?? []) log.write(level, line);
  early = undefined;
}

const writer =
  (level: string) =>
  (...values: unknown[]): void => {
    const line = wellFormed(values.map(show).join(" "));
    if (early) early.push([level, line]);
    else log.write(level, line);
  };

// The engine's own generator is seeded during the build, so every instance would repeat one sequence.
// A top level that draws numbers runs during the build, and does get that sequence.
const seededAtBuild = Math.random;
Math.random = () => (early ? seededAtBuild() : Number(random.getInsecureRandomU64() >> 11n) / 2 ** 53);

/** A lead byte with as many continuation bytes as it may have, or a stray byte. */
const SEQUENCE =
  /[\xc2-\xdf][\x80-\xbf]?|[\xe0-\xef][\x80-\xbf]{0,2}|[\xf0-\xf4][\x80-\xbf]{0,3}|[\x80-\xff]/g;

function characterOf(sequence: Binary): string {
  try {
    return fromUtf8(sequence);
  } catch {
    return "\ufffd";
  }
}

class Utf8Decoder {
  readonly #isFatal: boolean;

  constructor(encoding = "utf-8", { fatal = false } = {}) {
    if (!/^utf-?8$/i.test(encoding)) throw new RangeError(`only UTF-8 can be decoded, not ${encoding}`);
    this.#isFatal = fatal;
  }

  decode(bytes: Uint8Array | ArrayBuffer = new Uint8Array()): string {
    const binary = toBinary(bytes instanceof ArrayBuffer ? new Uint8Array(bytes) : bytes);
    const text = this.#isFatal ? fromUtf8(binary) : binary.replace(SEQUENCE, characterOf);
    return text.startsWith("\ufeff") ? text.slice(1) : text;
  }
}

class Utf8Encoder {
  encode(text = ""): Uint8Array {
    return toBytes(toUtf8(wellFormed(text)));
  }
}

Object.assign(globalThis, {
  console: {
    debug: writer("debug"),
    log: writer("info"),
    info: writer("info"),
    warn: writer("warn"),
    error: writer("error"),
  },
  TextDecoder: Utf8Decoder,
  TextEncoder: Utf8Encoder,
  // For the calls that `emit-sites.mjs` writes.
  wasmillShape: shapeNamed,
});
