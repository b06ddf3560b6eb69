// The encodings that all SDKs share: compact JSON for values, and tagged map keys.

import { type Binary, fromUtf8, toBinary, toBytes, toUtf8 } from "./bytes.js";

/** A key field's value. An integer that a number cannot hold exactly is a bigint. */
export type KeyField = string | number | bigint | boolean;

/** A record's key: an array if it has several fields, and `undefined` if there is none. */
export type Key = KeyField | KeyField[] | undefined;

const SIGN = 1n << 63n;
/** What `JSON.parse` alone would get wrong: UTF-8, and what may be an integer beyond 2^53. */
const NEEDS_CARE = /[\x80-\xff]|\d{16}/;
const MANY_DIGITS = /\d{16}/;
const LONG_INTEGER = /(?<![.\d])\d{16}/;
/** What `JSON.stringify` makes of the values that it loses: NaN, a Map, bytes, a number beyond 2^53. */
const MAY_BE_LOSSY = /null|\{(?:\}|"0")|\d{16}/;
const { rawJSON } = JSON as unknown as { rawJSON: (text: string) => unknown };

/** The built-in type of a value, such as `Map` or `AsyncFunction`. An instance of a class is an `Object`. */
export function typeName(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

function keepIntegers(_: string, value: unknown, context?: { source?: string }): unknown {
  const source = typeof value === "number" && !Number.isSafeInteger(value) ? context?.source : undefined;
  return source !== undefined && /^-?\d+$/.test(source) ? BigInt(source) : value;
}

function withBigInts(_: string, value: unknown): unknown {
  return typeof value === "bigint" ? rawJSON(String(value)) : value;
}

function losslessly(this: Record<string, unknown>, name: string, value: unknown): unknown {
  if (value === null && this[name] instanceof Date)
    throw new TypeError("an invalid Date cannot be stored as JSON");
  if (typeof value === "object" && value !== null) {
    const type = typeName(value);
    if (type === "Object" || type === "Array") return value;
    throw new TypeError(`a value of type ${type} cannot be stored as JSON; use an object or an array`);
  }
  if (typeof value !== "number") return withBigInts(name, value);
  if (!Number.isFinite(value)) throw new TypeError(`${String(value)} cannot be stored as JSON`);
  // In plain digits it would come back as a bigint.
  return Math.abs(value) > Number.MAX_SAFE_INTEGER ? rawJSON(value.toExponential()) : value;
}

/**
 * What `JSON.stringify` gives, and a bigint as an integer.
 *
 * A replacer doubles the cost, so it is used only once the plain way has failed, as it does on a bigint.
 */
export function toOptionalJson(value: unknown): string | undefined {
  try {
    return JSON.stringify(value);
  } catch {
    return JSON.stringify(value, withBigInts);
  }
}

/** The JSON of a record. */
export function toJson(value: unknown): string {
  const text = toOptionalJson(value);
  if (text === undefined) throw new TypeError(`a value of type ${typeof value} cannot be written as JSON`);
  return text;
}

/** The JSON of a value that will be read back. What JSON would silently turn into something else is refused. */
export function toExactJson(value: unknown): string {
  const text = toJson(value);
  return typeof value !== "string" && MAY_BE_LOSSY.test(text) ? JSON.stringify(value, losslessly) : text;
}

export function encodeRecord(value: unknown): Binary {
  return toUtf8(toJson(value));
}

export function encode(value: unknown): Binary {
  return toUtf8(toExactJson(value));
}

function notJson(what: string, error: unknown): SyntaxError {
  return new SyntaxError(`${what} is not JSON: ${(error as Error).message}`);
}

/** Parses JSON text. `what` names it in an error. */
export function parse(json: string, what: string): unknown {
  try {
    // The first pattern is the quicker, and the second spares long fractions the reviver.
    const isPlain = json.length < 16 || !MANY_DIGITS.test(json) || !LONG_INTEGER.test(json);
    return isPlain ? JSON.parse(json) : JSON.parse(json, keepIntegers);
  } catch (error) {
    throw notJson(what, error);
  }
}

/** Whether `decode` may be told that any part of these bytes is plain. */
export function isPlain(json: Binary): boolean {
  return !NEEDS_CARE.test(json);
}

/** Parses the bytes of JSON. `what` names it in an error. */
export function decode(json: Binary, what: string, plain = isPlain(json)): unknown {
  try {
    return plain ? JSON.parse(json) : JSON.parse(fromUtf8(json), keepIntegers);
  } catch (error) {
    throw notJson(what, error);
  }
}

export function parseKey(json: string): Key {
  return json === "" ? undefined : (parse(json, "the key") as Key);
}

/** A tag byte, and a body that sorts as the key does. */
export function encodeMapKey(key: unknown): Binary {
  if (typeof key === "string") return "s" + toUtf8(key);
  const integer = Number.isInteger(key) ? BigInt(key as number) : key;
  if (typeof integer !== "bigint" || integer < -SIGN || integer >= SIGN) {
    const json = encode(key);
    // An object whose JSON is text or a number, as a Date's is, must be the key that it comes back as.
    return typeof key === "object" && /^["\d-]/.test(json)
      ? encodeMapKey(decode(json, "a map key"))
      : "j" + json;
  }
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
