// State with one value for each key. A call holds the values of its keys, and writes each back once.

/* eslint-disable @typescript-eslint/no-unsafe-class-instance-assignment -- a `cx` is checked once for each call */

import { type Batch, runOf } from "./batch.js";
import { columnOf, numberColumn, storedValues } from "./column.js";
import { Call, type Context, type Holder, noKey } from "./context.js";
import { ABSENT, type Stored, load, store } from "./stored.js";
import { Command, type Commands, NO_SLOT, blankHeads, headOf, table } from "./wire.js";

export type Kind =
  "value" | "list" | "map" | "reducing" | "aggregating" | "split-list" | "union-list" | "broadcast";

/** A state, as the host knows it. */
export interface Handle {
  readonly id: number;
  readonly kind: Kind;
  /** Names it in an error. */
  readonly label: string;
}

const NO_HEADS: Int32Array = new Int32Array();
const UNWRITTEN = -1;
const SAFE = Number.MAX_SAFE_INTEGER;

export function callOf(cx: Context, label: string): Call {
  if (cx instanceof Call) return cx;
  throw new TypeError(`${label} takes the context as its first argument`);
}

/** Catches a function that changes its accumulator in place, which would otherwise lose it. */
export function returned<T>(accumulator: T, name: string): T {
  if (accumulator === undefined) throw new TypeError(`\`${name}\` must return the accumulator`);
  return accumulator;
}

/** One value for each key, from `Setup.value`. */
export class ValueState<T> {
  readonly #state: Handle;
  /** By slot, for one call. It is `undefined` until it has been read or written. */
  #held: (Stored | undefined)[] = [];
  /** By slot, the head of the command that writes it. An expiry is counted from that command's event. */
  #heads = NO_HEADS;
  #writesNumbers = true;
  /** What the current event has overwritten, if an earlier event wrote that. */
  #before?: { event: number; head: number; writer: number; held: Stored | undefined };

  constructor(state: Handle) {
    this.#state = state;
  }

  /** A copy of the value, or `undefined` if none is set or it has expired. */
  get(cx: Context): T | undefined {
    const held = this.#held[(cx as Call | undefined)?.slot as number];
    if (typeof held === "number") return held as T;
    if (held === ABSENT) return undefined;
    return load(held === undefined ? this.#fetch(this.#keyed(cx)) : held, this.#state.label) as T | undefined;
  }

  /** Sets the value. */
  set(cx: Context, value: T): void {
    const slot = (cx as Call | undefined)?.slot as number;
    const heads = this.#heads;
    // The common case is inline, since each call costs as much as all of it.
    if (typeof value === "number" && value > 0 && value < SAFE && heads[2 * slot + 1] === UNWRITTEN) {
      heads[2 * slot + 1] = (cx as Call).index;
      this.#held[slot] = value;
    } else {
      this.#write(this.#keyed(cx), Command.SetValue, store(value));
    }
  }

  /** Removes the value. */
  clear(cx: Context): void {
    this.#write(this.#keyed(cx), Command.Clear, ABSENT);
  }

  /** A copy of the value of each distinct key of a batch. A row's place among them is in `batch.slots`. */
  getAll(batch: Batch<unknown>): (T | undefined)[] {
    const { call, distinct } = runOf(batch, this.#state.label);
    const { slots, events } = distinct;
    const values = [];
    for (let place = 0, count = slots.length; place < count; place++) {
      const held = this.#held[slots[place]];
      if (typeof held === "number") {
        values[place] = held as T;
      } else {
        call.moveTo(events[place]);
        values[place] = this.get(call);
      }
    }
    return values;
  }

  /** Sets the values of all of a batch's keys, in the order of `getAll`. `undefined` removes one. */
  setAll(batch: Batch<unknown>, values: ArrayLike<T | undefined>): void {
    const { call, distinct } = runOf(batch, this.#state.label);
    const { slots, events } = distinct;
    if (values.length !== slots.length) {
      throw new RangeError(
        `${this.#state.label} takes ${slots.length} values, one for each distinct key, and not ${values.length}`,
      );
    }
    for (let place = 0, count = slots.length; place < count; place++) {
      const value = values[place];
      const slot = slots[place];
      const heads = this.#heads;
      // As in `set`.
      if (typeof value === "number" && value > 0 && value < SAFE && heads[2 * slot + 1] === UNWRITTEN) {
        heads[2 * slot + 1] = events[place];
        this.#held[slot] = value;
      } else {
        call.moveTo(events[place]);
        if (value === undefined) this.clear(call);
        else this.set(call, value);
      }
    }
  }

  #keyed(cx: Context): Call {
    const call = callOf(cx, this.#state.label);
    if (call.slot === NO_SLOT) throw noKey(this.#state.label);
    return call;
  }

  /** Joins a call, with the values of its first slots. */
  #join(call: Call, first: Stored[]): void {
    const known = first.length;
    first.length = call.slots;
    this.#held = (first as (Stored | undefined)[]).fill(undefined, known);
    call.holders.push(this.#holder);
  }

  #fetch(call: Call): Stored {
    const { slot } = call;
    const values = storedValues(call.host.readValues(this.#state.id, slot));
    const isFirst = this.#held.length === 0;
    if (isFirst) this.#join(call, slot === 0 ? values : []);
    const held = this.#held;
    for (let row = 0; held !== values && row < values.length; row++) {
      if (held[slot + row] === undefined) held[slot + row] = values[row];
    }
    return values[0];
  }

  #write(call: Call, command: Command, value: Stored): void {
    const { slot, index } = call;
    if (this.#heads === NO_HEADS) {
      if (this.#held.length === 0) this.#join(call, []);
      this.#heads = blankHeads(headOf(Command.SetValue, this.#state.id), call.slots);
    }
    const heads = this.#heads;
    const writer = heads[2 * slot + 1];
    if (writer !== UNWRITTEN && writer !== index) {
      this.#before = { event: index, head: heads[2 * slot], writer, held: this.#held[slot] };
    }
    heads[2 * slot] = headOf(command, this.#state.id);
    heads[2 * slot + 1] = index;
    this.#held[slot] = value;
    if (typeof value !== "number") this.#writesNumbers = false;
  }

  readonly #holder: Holder = {
    undo: ({ slot, index }) => {
      if (this.#heads[2 * slot + 1] !== index) return;
      const before = this.#before?.event === index ? this.#before : undefined;
      this.#heads[2 * slot] = before?.head ?? headOf(Command.SetValue, this.#state.id);
      this.#heads[2 * slot + 1] = before?.writer ?? UNWRITTEN;
      this.#held[slot] = before?.held;
    },
    commands: () => (this.#heads === NO_HEADS ? undefined : this.#commands()),
    forget: () => {
      this.#held = [];
      this.#heads = NO_HEADS;
      this.#writesNumbers = true;
      this.#before = undefined;
    },
  };

  /** A command for each value that the call has changed. */
  #commands(): Commands {
    const held = this.#held;
    const heads = this.#heads;
    // The rows between each two slots that were not written move up together.
    let rows = 0;
    for (let start = 0; start < held.length;) {
      const gap = heads.indexOf(UNWRITTEN, 2 * start);
      const end = gap < 0 ? held.length : gap >> 1;
      if (rows < start && start < end) {
        heads.copyWithin(2 * rows, 2 * start, 2 * end);
        held.copyWithin(rows, start, end);
      }
      rows += end - start;
      for (start = end + 1; heads[2 * start + 1] === UNWRITTEN;) start++;
    }
    held.length = rows;
    return table(heads.subarray(0, 2 * rows), [
      this.#writesNumbers ? numberColumn(held as number[]) : columnOf(held),
    ]);
  }
}

/** An accumulator `T` of inputs `In` for each key, from `Setup.aggregating`. */
export class AggregatingState<T, In> {
  readonly #value: ValueState<T>;
  readonly #fold: (earlier: T | undefined, input: In) => T;

  constructor(value: ValueState<T>, fold: (earlier: T | undefined, input: In) => T) {
    this.#value = value;
    this.#fold = fold;
  }

  /** Folds an input in. */
  add(cx: Context, input: In): void {
    this.#value.set(cx, this.#fold(this.#value.get(cx), input));
  }

  /** What has been folded so far, if anything was added. */
  get(cx: Context): T | undefined {
    return this.#value.get(cx);
  }

  /** Forgets what was added. */
  clear(cx: Context): void {
    this.#value.clear(cx);
  }
}

/** The reduction of the values added for each key, from `Setup.reducing`. The first is kept as it is. */
export type ReducingState<T> = AggregatingState<T, T>;
