// Values as a call holds them: snapshots that no later change to an object can reach.
//
// Every read gives a new copy, as JSON gives it back. Handing out an object that a call holds would let a
// change to it last until the end of the batch, and results would depend on the batch size.

import { fromUtf8, isWellFormed } from "./bytes.js";
import { decodeMapKey, encodeMapKey, parse, toExactJson, toOptionalJson } from "./codec.js";
import { exactTime } from "./wire.js";

/** The JSON text of a value that is an object, or that would not come back from JSON as it is. */
export class Json {
  constructor(readonly text: string) {}
}

/** A primitive stands for itself, which spares it the way through JSON. */
export type Stored = string | number | boolean | null | Json;

/** Stands for no value. */
export const ABSENT = new Json("null");

/** A value that will be read back. What JSON would silently turn into something else is refused. */
export function store(value: unknown): Stored {
  // Adding 0 turns -0 into the 0 that JSON gives back.
  if (typeof value === "number" && value < 2 ** 53 && value > -(2 ** 53)) return value + 0;
  if (typeof value === "string" || typeof value === "boolean" || value === null) return value;
  return new Json(toExactJson(value));
}

/** A new copy of a stored value. `what` names it in an error. */
export function load(stored: Stored, what: string): unknown {
  if (typeof stored !== "object" || stored === null) return stored;
  return stored === ABSENT ? undefined : parse(stored.text, what);
}

/** A member of an emitted record. It is `undefined` where `JSON.stringify` would leave it out. */
export function storeMember(value: unknown, name: string): Stored | undefined {
  if (typeof value === "string" || typeof value === "number" || typeof value === "boolean" || value === null)
    return value;
  // Written alone, the value's `toJSON` would get "" for the name.
  const { toJSON }: { toJSON?: unknown } = value ?? {};
  const named = typeof toJSON === "function" ? { toJSON: (): unknown => toJSON.call(value, name) } : value;
  const text = toOptionalJson(named);
  return text === undefined ? undefined : new Json(text);
}

/** A map key. Keys that are one to the host have equal results, or results with equal text. */
export function storeKey(key: unknown): string | number | Json {
  if (typeof key === "string" ? isWellFormed(key) : Number.isSafeInteger(key)) return key as string | number;
  const encoded = encodeMapKey(key);
  if (encoded[0] === "j") return new Json(fromUtf8(encoded.slice(1)));
  const plain = decodeMapKey(encoded) as string | number | bigint;
  return typeof plain === "bigint" ? new Json(String(plain)) : plain;
}

/** An integer time, with all its digits. */
export function storeTime(time: number): Stored {
  return Number.isSafeInteger(time) ? time : new Json(String(exactTime(time)));
}

export function jsonOf(stored: Stored): string {
  return stored instanceof Json ? stored.text : JSON.stringify(stored);
}
