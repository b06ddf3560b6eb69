// Calls a project's functions for the rows of a call.

import { parse, toExactJson, typeName } from "../codec.js";
import { columnOf, floatColumn, valuesOf } from "../column.js";
import type { Body, Definition, Field, Fold } from "../functions.js";
import { returned } from "../state.js";
import { type Stored, store } from "../stored.js";
import { type Column, NO_BYTES, bytesOf } from "../wire.js";
import { describe, mayBeOutOfMemory } from "./stack.js";

type AnyFold = Fold<unknown, unknown[], unknown>;

/** `functions.returned` of the WIT. */
interface Returned {
  counts: Uint8Array;
  columns: Column[];
  failures: [number, string][];
}

/** Calls `body` with a row's arguments. The usual numbers of them need no array. */
function byRow(body: Body, columns: unknown[][]): (row: number) => unknown {
  const [first, second] = columns;
  if (columns.length === 1) return (row) => body(first[row]);
  if (columns.length === 2) return (row) => body(first[row], second[row]);
  return (row) => body(...columns.map((column) => column[row]));
}

/** A result. The host checks its type, but for a float, which crosses with no JSON. */
function storeResult(value: unknown, { valueType }: Field): Stored {
  if (value === undefined || value === null) return null;
  if (valueType !== "float") return store(value);
  if (typeof value === "number") return value;
  throw new TypeError(`it gave a value of type ${typeName(value)} for a result of type float`);
}

function resultColumn(values: Stored[], { valueType }: Field): Column {
  return valueType === "float" ? floatColumn(values as (number | null)[]) : columnOf(values);
}

/** The entry for a row that has thrown. Where fewer rows might have passed, the whole call fails. */
function failure(row: number, thrown: unknown): [number, string] {
  if (mayBeOutOfMemory(thrown)) throw thrown;
  return [row, describe(thrown)];
}

function callScalar(call: (row: number) => unknown, rows: number, result: Field): Returned {
  const values: Stored[] = [];
  const failures = [];
  for (let row = 0; row < rows; row++) {
    try {
      values[row] = storeResult(call(row), result);
    } catch (thrown) {
      values[row] = null;
      failures.push(failure(row, thrown));
    }
  }
  return { counts: NO_BYTES, columns: [resultColumn(values, result)], failures };
}

function callTable(call: (row: number) => unknown, rows: number, results: Field[]): Returned {
  const values = results.map((): Stored[] => []);
  const counts = new Int32Array(rows);
  const failures = [];
  for (let row = 0, made = 0; row < rows; made += counts[row++]) {
    try {
      for (const members of call(row) as Iterable<Record<string, unknown> | null>) {
        if (typeName(members) !== "Object" || !members)
          throw new TypeError("a table function's row must be an object with a member for each column");
        for (let index = 0; index < results.length; index++) {
          values[index].push(storeResult(members[results[index].name], results[index]));
        }
        counts[row]++;
      }
    } catch (thrown) {
      for (const column of values) column.length = made;
      counts[row] = 0;
      failures.push(failure(row, thrown));
    }
  }
  return {
    counts: bytesOf(counts),
    columns: results.map((result, index) => resultColumn(values[index], result)),
    failures,
  };
}

export function callFunction({ kind, results, code }: Definition, rows: number, columns: Column[]): Returned {
  const values = columns.map((column) => valuesOf(column, "an argument"));
  if (kind === "scalar") return callScalar(byRow(code as Body, values), rows, results[0]);
  if (kind === "table") return callTable(byRow(code as Body, values), rows, results);
  const fold = code as AnyFold;
  const alone: Body = (...row) => returned(fold.add(returned(fold.create(), "create"), ...row), "add");
  return callScalar(byRow(alone, values), rows, { ...results[0], valueType: "any" });
}

export function mergeAccumulators({ results, code }: Definition, json: string, finish: boolean): string {
  const fold = code as AnyFold;
  const parts = parse(json, "an accumulator") as unknown[];
  const merged =
    parts.length > 0
      ? parts.reduce((first, second) => returned(fold.merge(first, second), "merge"))
      : returned(fold.create(), "create");
  if (!finish) return toExactJson(merged);
  const text = toExactJson(fold.result(merged) ?? null);
  return results[0].valueType === "float" && /^-?\d+$/.test(text) ? `${text}.0` : text;
}
