// Turns columns into arrays and back. A loop in QuickJS is slow, so each way uses its built-in functions.

import { fromUtf8, isWellFormed, toUtf8 } from "./bytes.js";
import { parse } from "./codec.js";
import { ABSENT, Json, type Stored, jsonOf } from "./stored.js";
import { type Column, Gap, NO_BYTES, bytesOf, wordsOf } from "./wire.js";

/** QuickJS passes fewer than 65,536 arguments. */
const MOST_ARGUMENTS = 60_000;

/** Whether all are closer to 0 than `limit`. It may say no for very many. */
function areWithin(numbers: number[], limit: number): boolean {
  return (
    numbers.length <= MOST_ARGUMENTS &&
    Math.max.apply(null, numbers) < limit &&
    Math.min.apply(null, numbers) > -limit
  );
}

/** The rows as numbers, if a number holds each exactly. */
function safeIntegers(integers: BigInt64Array): number[] | undefined {
  const numbers = Array.from(integers, Number);
  return areWithin(numbers, 2 ** 53) ? numbers : undefined;
}

function fillGaps<T>(values: T[], gaps: Uint8Array, missing: T): (T | null)[] {
  const filled: (T | null)[] = values;
  for (let row = -1; (row = gaps.indexOf(Gap.Null, row + 1)) >= 0;) filled[row] = null;
  for (let row = -1; (row = gaps.indexOf(Gap.Missing, row + 1)) >= 0;) filled[row] = missing;
  return filled;
}

/** The rows of a column, unless they must be read from their JSON. Those with no value hold anything. */
function primitives({ kind, data, text }: Column): (string | number)[] | undefined {
  if (kind === "integer") return safeIntegers(new BigInt64Array(data.buffer));
  if (kind === "float") return Array.from(new Float64Array(data.buffer));
  return kind === "text" ? text.split("\0") : undefined;
}

/** Each row's JSON as its record has it. A row with no value holds anything. */
export function jsonTexts({ kind, data, text, ends }: Column): string[] {
  if (kind === "integer") return Array.from(new BigInt64Array(data.buffer), String);
  if (kind === "text") return text.split("\0").map((row) => `"${row}"`);
  const offsets = wordsOf(ends);
  // The offsets count bytes.
  const isAscii = text.length === offsets.at(-1);
  const whole = isAscii ? text : toUtf8(text);
  const rows = [];
  for (let row = 0, start = 0; row < offsets.length; start = offsets[row++] + 1) {
    rows[row] = whole.slice(start, offsets[row]);
  }
  return isAscii ? rows : rows.map(fromUtf8);
}

function parseRows(column: Column, what: string): unknown[] {
  return parse(`[${column.kind === "json" ? column.text : jsonTexts(column).join()}]`, what) as unknown[];
}

/** The rows as values, with `undefined` for those that are missing. `what` names one in an error. */
export function valuesOf(column: Column, what: string): unknown[] {
  return fillGaps(primitives(column) ?? parseRows(column, what), column.gaps, undefined);
}

/** The rows of a state's column, with `ABSENT` for those that are missing. */
export function storedValues(column: Column): Stored[] {
  return fillGaps(primitives(column) ?? storedFromJson(column), column.gaps, ABSENT);
}

function storedFromJson(column: Column): Stored[] {
  // An object is parsed when it is read, which it may never be.
  if (/[[{]/.test(column.text)) return jsonTexts(column).map((text) => new Json(text));
  return parseRows(column, "a state").map((value) =>
    typeof value === "bigint" ? new Json(String(value)) : (value as Stored),
  );
}

function ofText(kind: "text" | "json", text: string, gaps: Uint8Array = NO_BYTES): Column {
  return { kind, gaps, data: NO_BYTES, text, ends: NO_BYTES };
}

export function jsonColumn(texts: string[]): Column {
  return ofText("json", texts.join());
}

function primitiveColumn(values: unknown[], gaps?: Uint8Array): Column {
  return ofText("json", JSON.stringify(values).slice(1, -1), gaps);
}

/** A column of numbers, which the host writes as `JSON.stringify` would. */
export function numberColumn(values: number[]): Column {
  return areWithin(values, Infinity) ? ofText("json", values.join()) : primitiveColumn(values);
}

export function textColumn(values: string[]): Column {
  const text = values.join("\0");
  // `split` searches far faster than `includes`.
  const fits = isWellFormed(text) && values.join("").split("\0").length === 1;
  return fits ? ofText("text", text) : primitiveColumn(values);
}

export function floatColumn(values: (number | null)[]): Column {
  const gaps = values.includes(null)
    ? Uint8Array.from(values, (value) => (value === null ? Gap.Null : 0))
    : NO_BYTES;
  return {
    kind: "float",
    gaps,
    data: bytesOf(new Float64Array(values as number[])),
    text: "",
    ends: NO_BYTES,
  };
}

/** The column of values that are all numbers or all text, if they are. */
export function uniformColumn(values: unknown[]): Column | undefined {
  const type = typeof values[0];
  if (type !== "number" && type !== "string") return undefined;
  for (let row = 1, rows = values.length; row < rows; row++)
    if (typeof values[row] !== type) return undefined;
  return type === "number" ? numberColumn(values as number[]) : textColumn(values as string[]);
}

/** A column of any values. `undefined` is a missing one. */
export function columnOf(values: (Stored | undefined)[]): Column {
  const uniform = uniformColumn(values);
  if (uniform) return uniform;
  const gaps = values.includes(undefined)
    ? Uint8Array.from(values, (value) => (value === undefined ? Gap.Missing : 0))
    : NO_BYTES;
  for (let row = 0, rows = values.length; row < rows; row++) {
    const value = values[row];
    if (typeof value === "object" && value !== null)
      return ofText("json", values.map((it) => jsonOf(it ?? null)).join(), gaps);
  }
  return primitiveColumn(values, gaps);
}
