// The three kinds of code that a component can export.

import type { Batch } from "./batch.js";
import type { Context } from "./context.js";
import type { Setup } from "./setup.js";
import type { Timer } from "./time.js";
import type { Window } from "./window.js";

type Table = Record<string, unknown>;

/** What the three kinds share. */
export abstract class Code<Config = Table> {
  /** Whether it takes each record as a `Uint8Array` of the bytes that it arrived in, which need not be JSON. */
  declare readonly raw?: boolean;

  /** Fields and the constructor make their declarations through `setup`, the same ones every time. */
  constructor(protected readonly setup: Setup<Config>) {
    if (!(setup as unknown)) throw new TypeError("a constructor must pass its argument on: `super(setup)`");
  }
}

/**
 * The code of a `type = "wasm"` node, whose records are `In`.
 *
 * Handling a record is a transaction. After an exception its state writes, timers and output are undone, and
 * it goes to the operator's `errors` stream. The host may replace the instance at any time, so what must
 * last belongs in state.
 */
export abstract class Operator<In = unknown, Config = Table> extends Code<Config> {
  /**
   * The fields that it reads. The host then sends only those, which is much cheaper. A nested one is asked
   * for as `"a.b"`, and arrives under that name.
   */
  declare readonly fields?: readonly string[];

  /** Handles a record of the `input`, or of the `left` input of an operator with two. */
  onRecord?(record: In, cx: Context): void;

  /**
   * Handles a run of records as columns, in place of `onRecord`. It needs `fields`, and can set no timers.
   * After an exception it gets the records one at a time, so that only the bad ones fail.
   */
  onBatch?(batch: Batch<In>): void;

  /** Handles a record of the `right` input. By default `onRecord` or `onBatch` does. */
  onRight?(record: unknown, cx: Context): void;

  /** Handles a timer that is due. */
  onTimer?(timer: Timer, cx: Context): void;

  /** Handles a whole record of the `broadcast` input, which every instance gets. It has no key. */
  onBroadcast?(record: unknown, cx: Context): void;

  /**
   * Hands over what it keeps in its own fields, as pairs of a key and a JSON value.
   *
   * A key is what `Context.keyJson` gave, and a rescale moves the entry with that key's records. Entries whose
   * key is `null` are split evenly. The host cannot undo changes to fields, so an operator that has this
   * method gets one record a call. Prefer state.
   */
  save?(): Iterable<readonly [string | null, unknown]>;

  /** Takes back one entry that `save` made, when the job resumes. */
  restore?(key: string | null, value: unknown): void;
}

/** An incremental aggregate: the window keeps an accumulator `A` as JSON, never the records. */
export abstract class Aggregate<A, In = unknown, Config = Table> extends Code<Config> {
  /** An accumulator of no records. */
  abstract create(): A;

  /** The accumulator with a record added. It may be changed in place. */
  abstract add(accumulator: A, record: In): A;

  /** The accumulator of two parts of a window, the earlier part first. */
  abstract merge(first: A, second: A): A;

  /** An object, whose fields join the key and the window's bounds. By default the accumulator. */
  result(accumulator: A): unknown {
    return accumulator;
  }
}

/** A function over all the records of a window. */
export abstract class WindowFunction<In = unknown, Config = Table> extends Code<Config> {
  /** Called each time a window fires. */
  abstract onWindow(window: Window<In>): void;
}
