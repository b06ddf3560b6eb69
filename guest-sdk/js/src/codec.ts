// The encodings that all SDKs share: compact JSON for values, and tagged map keys.

import { type Binary, fromUtf8, toBinary, toBytes, toUtf8 } from "./bytes.js";

/** A key field's value. An integer that a number cannot hold exactly is a bigint. */
export type KeyField = string | number | bigint | boolean;

/** A record's key: an array if it has several fields, and `undefined` if there is none. */
export type Key = KeyField | KeyField[] | undefined;

const SIGN = 1n << 63n;
/** What `JSON.parse` alone would get wrong: UTF-8, and what may be an integer beyond 2^53. */
const NEEDS_CARE = /[\x80-\xff]|\d{16}/;
/** What `JSON.stringify` makes of the values that it loses: NaN, a Map, a Set, a number beyond 2^53. */
const MAY_BE_LOSSY = /null|\{\}|\d{16}/;
const { rawJSON } = JSON as unknown as { rawJSON: (text: string) => unknown };

type Replacer = (name: string, value: unknown) => unknown;

function keepIntegers(_: string, value: unknown, context?: { source?: string }): unknown {
  const source = typeof value === "number" && !Number.isSafeInteger(value) ? context?.source : undefined;
  return source !== undefined && /^-?\d+$/.test(source) ? BigInt(source) : value;
}

const withBigInts: Replacer = (_, value) => (typeof value === "bigint" ? rawJSON(String(value)) : value);

const losslessly: Replacer = (name, value) => {
  if (value instanceof Map || value instanceof Set) {
    throw new TypeError(`a ${value.constructor.name} cannot be stored as JSON; use an object or an array`);
  }
  if (typeof value !== "number") return withBigInts(name, value);
  if (!Number.isFinite(value)) throw new TypeError(`${String(value)} cannot be stored as JSON`);
  // In plain digits it would come back as a bigint.
  return Math.abs(value) > Number.MAX_SAFE_INTEGER ? rawJSON(value.toExponential()) : value;
};

function stringify(value: unknown, replacer?: Replacer): string {
  const text = JSON.stringify(value, replacer) as string | undefined;
  if (text === undefined) throw new TypeError(`a value of type ${typeof value} cannot be written as JSON`);
  return text;
}

/** A replacer doubles the cost, so it is used only once the plain way has failed, as it does on a bigint. */
function toJson(value: unknown): string {
  try {
    return stringify(value);
  } catch {
    return stringify(value, withBigInts);
  }
}

/** A record: what `JSON.stringify` gives, and a bigint as an integer. */
export function encodeRecord(value: unknown): Binary {
  return toUtf8(toJson(value));
}

/** A value that will be read back. What JSON would silently turn into something else is refused. */
export function encode(value: unknown): Binary {
  const text = toJson(value);
  return toUtf8(typeof value !== "string" && MAY_BE_LOSSY.test(text) ? stringify(value, losslessly) : text);
}

/** Whether `decode` may be told that any part of these bytes is plain. */
export function isPlain(json: Binary): boolean {
  return !NEEDS_CARE.test(json);
}

/** Parses JSON. `what` names it in an error. */
export function decode(json: Binary, what: string, plain = isPlain(json)): unknown {
  try {
    return plain ? JSON.parse(json) : JSON.parse(fromUtf8(json), keepIntegers);
  } catch (error) {
    // eslint-disable-next-line preserve-caught-error -- its message is all that it has to say
    throw new SyntaxError(`${what} is not JSON: ${(error as Error).message}`);
  }
}

export function decodeKey(json: Binary, plain?: boolean): Key {
  return json === "" ? undefined : (decode(json, "the key", plain) as Key);
}

/** A tag byte, and a body that sorts as the key does. */
export function encodeMapKey(key: unknown): Binary {
  if (typeof key === "string") return "s" + toUtf8(key);
  const integer = Number.isSafeInteger(key) ? BigInt(key as number) : key;
  if (typeof integer !== "bigint" || integer < -SIGN || integer >= SIGN) return "j" + encode(key);
  const body = new Uint8Array(8);
  new DataView(body.buffer).setBigUint64(0, integer + SIGN);
  return "i" + toBinary(body);
}

export function decodeMapKey(key: Binary): unknown {
  const body = key.slice(1);
  if (key[0] === "s") return fromUtf8(body);
  if (key[0] === "j") return decode(body, "a map key");
  if (key[0] !== "i" || body.length !== 8) throw new TypeError("a map key is not in the SDKs' encoding");
  const integer = new DataView(toBytes(body).buffer).getBigUint64(0) - SIGN;
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;
}
