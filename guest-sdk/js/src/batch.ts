// A run of records as columns, for `Operator.onBatch`.

import { isWellFormed } from "./bytes.js";
import { type Key, toJson } from "./codec.js";
import { columnOf, uniformColumn } from "./column.js";
import type { Call } from "./context.js";
import { type Output, outputId } from "./emits.js";
import { type Stored, jsonOf, storeMember } from "./stored.js";
import { type Column, Command, Word, blankHeads, headOf, table } from "./wire.js";

/**
 * Records that follow each other on one input. It is good only until `onBatch` returns.
 *
 * Where a batch ends is up to the host, so results must not depend on that.
 */
export interface Batch<In = Record<string, unknown>> {
  /** The number of records, which is at least 1. */
  readonly length: number;
  /** For each name in `fields`, each record's value. It is `undefined` where the record lacks the field. */
  readonly columns: { readonly [Name in keyof In]-?: In[Name][] };
  /** Each record's key, as `Context.key` gives one. */
  readonly keys: readonly Key[];
  /** For each record, the place of its key's value in what `ValueState.getAll` gives. */
  readonly slots: readonly number[];
  /** Each record's time. It throws if a record has none. */
  readonly times: readonly number[];
  /** Emits a record for each row, from a column for each of its members. */
  emit(columns: Record<string, ArrayLike<unknown>>, output?: Output): void;
  /** Emits a record on behalf of one row. The output is in the order of the rows in any case. */
  emitRow(row: number, record: unknown, output?: Output): void;
}

/** What one `emit` was given. */
interface Emitted {
  readonly names: string[];
  readonly values: (Stored | undefined)[][];
  readonly columns: Column[];
}

/** For each distinct key of a run, its slot in the call and one of its events. */
interface Distinct {
  readonly slots: number[];
  readonly events: number[];
}

interface Grouped {
  /** For each row, the place of its key among the distinct ones. */
  readonly places: number[];
  readonly distinct: Distinct;
}

function jsonAt({ names, values }: Emitted, row: number): string {
  const members = names.flatMap((name, index) => {
    const value = values[index][row];
    return value === undefined ? [] : [`${JSON.stringify(name)}:${jsonOf(value)}`];
  });
  return `{${members.join()}}`;
}

/** The events of a call from `start` on. */
export class Run implements Batch {
  /** By column for all rows, or as JSON for one. */
  readonly #emitted: { output: number; what: Emitted | [row: number, json: string] }[] = [];
  #keys?: Key[];
  #times?: number[];
  #grouped?: Grouped;
  #call: Call | undefined;

  constructor(
    call: Call,
    private readonly start: number,
    readonly length: number,
    readonly columns: Record<string, unknown[]>,
  ) {
    this.#call = call;
  }

  get call(): Call {
    if (this.#call) return this.#call;
    throw new Error("a `batch` is good only until the method that got it returns");
  }

  get keys(): Key[] {
    return (this.#keys ??= this.call.keysOf(this.start, this.length));
  }

  get times(): number[] {
    const { call } = this;
    return (this.#times ??= Array.from({ length: this.length }, (_, row) => {
      call.index = this.start + row;
      return call.time;
    }));
  }

  get slots(): number[] {
    return this.#group().places;
  }

  get distinct(): Distinct {
    return this.#group().distinct;
  }

  emit(columns: Record<string, ArrayLike<unknown>>, output?: Output): void {
    const emitted: Emitted = { names: Object.keys(columns), values: [], columns: [] };
    for (const name of emitted.names) {
      const given: unknown = columns[name];
      if (typeof given !== "object" || (given as ArrayLike<unknown> | null)?.length !== this.length) {
        throw new RangeError(
          `the column \`${name}\` must be an array with a value for each row of the batch`,
        );
      }
      const copy = Array.isArray(given)
        ? (given as unknown[]).slice()
        : Array.from(given as ArrayLike<unknown>);
      const uniform = uniformColumn(copy);
      const values = uniform ? (copy as Stored[]) : copy.map((value) => storeMember(value, name));
      emitted.values.push(values);
      emitted.columns.push(uniform ?? columnOf(values));
    }
    this.#add(output, emitted);
  }

  emitRow(row: number, record: unknown, output?: Output): void {
    if (!Number.isInteger(row) || row < 0 || row >= this.length) {
      throw new RangeError(`the batch has no row ${String(row)}`);
    }
    this.#add(output, [row, toJson(record)]);
  }

  setTimer(): never {
    throw new Error(
      "`onBatch` can set no timers, since results would depend on where batches end; use `onRecord`",
    );
  }

  /** Gives its output to the call, in the order of the rows, and ends it. */
  finish(): void {
    const { start, length, call } = this;
    this.#call = undefined;
    const only = this.#emitted.length === 1 ? this.#emitted[0] : undefined;
    if (only && "names" in only.what && only.what.names.length > 0 && only.what.names.every(isWellFormed)) {
      const heads = blankHeads(headOf(Command.Emit, only.output), length);
      for (let row = 0; row < length; row++) heads[2 * row + 1] = start + row;
      call.emits.addTable(table(heads, only.what.columns, only.what.names), length);
      return;
    }
    const records = this.#emitted.flatMap(({ output, what }) =>
      "names" in what
        ? Array.from({ length }, (_, row) => ({ row, json: jsonAt(what, row), output }))
        : [{ row: what[0], json: what[1], output }],
    );
    for (const { row, json, output } of records.sort((a, b) => a.row - b.row))
      call.emits.addJson(start + row, json, output);
  }

  #add(output: Output | undefined, what: Emitted | [number, string]): void {
    // This throws once the batch has ended.
    this.call.moveTo(this.start);
    this.#emitted.push({ output: outputId(output), what });
  }

  #group(): Grouped {
    if (this.#grouped) return this.#grouped;
    const { start, length, call } = this;
    const { words } = call;
    // By the call's slot plus 1, so that records with no key share a place.
    const known = new Array<number>(call.slots + 1).fill(-1);
    const [places, slots, events]: number[][] = [[], [], []];
    for (
      let row = 0, count = 0, word = start * Word.Count + Word.Slot;
      row < length;
      row++, word += Word.Count
    ) {
      const slot = words[word];
      let place = known[slot + 1];
      if (place < 0) {
        place = known[slot + 1] = count++;
        slots[place] = slot;
        events[place] = start + row;
      }
      places[row] = place;
    }
    return (this.#grouped = { places, distinct: { slots, events } });
  }
}

export function runOf(batch: Batch<unknown>, label: string): Run {
  if (batch instanceof Run) return batch;
  throw new TypeError(`${label} takes the batch as the first argument of \`getAll\` and \`setAll\``);
}
