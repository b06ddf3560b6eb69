// Typed state. Values are stored as JSON, as in the SDKs of the other languages.
//
// Every read gives a new copy, as JSON gives it back. Handing out an object that a call holds would let a
// change to it last until the end of the batch, and results would depend on the batch size.

import { type Binary, toBinary, toBytes } from "./bytes.js";
import { decode, decodeMapKey, encode, encodeMapKey } from "./codec.js";
import { Call, type Context, noKey } from "./context.js";
import { Command, type Commands, EventKind, type Host, NO_SLOT, unpack } from "./wire.js";

export type Kind =
  "value" | "list" | "map" | "reducing" | "aggregating" | "split-list" | "union-list" | "broadcast";

/** A state, as the host knows it. */
export interface Handle {
  readonly id: number;
  readonly kind: Kind;
  /** Names it in an error. */
  readonly label: string;
}

/** How many entries or elements are asked for at once. */
const PAGE = 256;
/** More than the states that an operator can have. */
const STATES = 1024;

function callOf(cx: Context, label: string): Call {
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
  /** By slot, for one call: JSON, which is empty if there is no value. An integer needs no encoding yet. */
  #held: (Binary | number | undefined)[] = [];
  /** By slot: the event that last wrote it, from whose time an expiry is counted. */
  readonly #writers = new Map<number, number>();

  constructor(state: Handle) {
    this.#state = state;
  }

  /** A copy of the value, or `undefined` if none is set or it has expired. */
  get(cx: Context): T | undefined {
    const held = this.#held[(cx as Call | undefined)?.slot ?? NO_SLOT] ?? this.#fetch(this.#keyed(cx));
    if (typeof held === "number") return held as T;
    if (held === "") return undefined;
    const isShortNumber = held.length < 16 && held[0] >= "-" && held[0] <= "9";
    return decode(held, this.#state.label, isShortNumber || undefined) as T;
  }

  /** Sets the value. */
  set(cx: Context, value: T): void {
    const call = this.#keyed(cx);
    // Adding 0 turns -0 into the 0 that JSON gives back.
    this.#held[call.slot] = Number.isSafeInteger(value) ? (value as number) + 0 : encode(value);
    this.#writers.set(call.slot, call.index);
  }

  /** Removes the value. */
  clear(cx: Context): void {
    const call = this.#keyed(cx);
    this.#held[call.slot] = "";
    this.#writers.set(call.slot, call.index);
  }

  /** @internal Adds a command for each value that the call has changed. */
  write(commands: Commands): void {
    this.#writers.forEach((event, slot) => {
      const json = String(this.#held[slot]);
      commands.add(json === "" ? Command.Clear : Command.SetValue, this.#state.id, event, json);
    });
  }

  /** @internal Ends a call. */
  forget(): void {
    this.#held = [];
    this.#writers.clear();
  }

  #keyed(cx: Context): Call {
    const call = callOf(cx, this.#state.label);
    if (call.slot === NO_SLOT) throw noKey(this.#state.label);
    return call;
  }

  #fetch({ host, slot }: Call): Binary {
    const held = this.#held;
    const values = unpack(host.readValues(this.#state.id, slot));
    for (let index = 0; index < values.length; index++) held[slot + index] ??= values[index];
    return values[0];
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

/** A map or list. Its writes wait in the command buffer until something reads it. */
abstract class Collection {
  readonly #isKeyed: boolean;

  constructor(protected readonly state: Handle) {
    this.#isKeyed = state.kind === "list" || state.kind === "map";
  }

  /** Removes everything. */
  clear(cx: Context): void {
    this.write(cx, Command.Clear, "");
  }

  protected read<R>(cx: Context, read: (host: Host, state: number, event: number) => R): R {
    const call = callOf(cx, this.state.label);
    if (call.unseen.has(this.#place(call))) call.apply();
    return read(call.host, this.state.id, call.index);
  }

  protected write(cx: Context, command: Command, a: Binary, b?: Binary): void {
    const call = callOf(cx, this.state.label);
    if (this.state.kind === "broadcast" && call.kind !== EventKind.Broadcast) {
      throw new Error(`${this.state.label} is broadcast state, which only \`onBroadcast\` may write`);
    }
    call.unseen.add(this.#place(call));
    call.commands.add(command, this.state.id, call.index, a, b);
  }

  #place(call: Call): number {
    if (!this.#isKeyed) return this.state.id;
    if (call.slot === NO_SLOT) throw noKey(this.state.label);
    return call.slot * STATES + this.state.id;
  }
}

/** A list for each key, from `Setup.list`, or for each instance, from `splitList` and `unionList`. */
export class ListState<T> extends Collection {
  /** Adds an element at the end, without reading the list. */
  push(cx: Context, element: T): void {
    this.write(cx, Command.ListAppend, encode(element));
  }

  /** Replaces all the elements. `elements` may read this same list. */
  replace(cx: Context, elements: Iterable<T>): void {
    // `Array.from` would take what cannot be iterated for no elements.
    const encoded = [...elements].map(encode);
    this.clear(cx);
    for (const element of encoded) this.write(cx, Command.ListAppend, element);
  }

  /** The elements in order, fetched a page at a time. Finish with it before you change the list. */
  *values(cx: Context): Generator<T, void> {
    for (let cursor: bigint | null = 0n; cursor !== null;) {
      const from: bigint = cursor;
      const [page, next] = this.read(cx, (host, state, event) => host.listPage(state, event, from, PAGE));
      for (const element of unpack(page)) yield decode(element, this.state.label) as T;
      cursor = next;
    }
  }

  /** A copy of all the elements. */
  get(cx: Context): T[] {
    return [...this.values(cx)];
  }
}

/**
 * An ordered map for each key, from `Setup.map`, or one for all instances, from `Setup.broadcast`.
 *
 * Map keys that are integers sort by value and text by its UTF-8 bytes. Any other sorts by its JSON.
 * An integer beyond 2^53 and within 64 bits comes back as a bigint, even if it was given as a number.
 */
export class MapState<K, T> extends Collection {
  /** A copy of the value under `key`, if there is one. */
  get(cx: Context, key: K): T | undefined {
    const value = this.#find(cx, key);
    return value === null ? undefined : (decode(toBinary(value), this.state.label) as T);
  }

  /** Whether there is a value under `key`. */
  has(cx: Context, key: K): boolean {
    return this.#find(cx, key) !== null;
  }

  /** Sets the value under `key`. */
  set(cx: Context, key: K, value: T): void {
    this.write(cx, Command.MapSet, encodeMapKey(key), encode(value));
  }

  /** Removes the entry under `key`, if there is one. */
  delete(cx: Context, key: K): void {
    this.write(cx, Command.MapRemove, encodeMapKey(key));
  }

  /**
   * The entries in order from the first key that is not below `start`, fetched a page at a time.
   *
   * Entries that it has given may be changed or removed meanwhile.
   */
  *entries(cx: Context, start?: K): Generator<[K, T], void> {
    let first = toBytes(start === undefined ? "" : encodeMapKey(start));
    // Pages grow from a small one, since many loops want only the first few entries.
    for (let limit = PAGE / 16; ; limit = Math.min(PAGE, limit * 4)) {
      const page = unpack(this.read(cx, (host, state, event) => host.mapPage(state, event, first, limit)));
      if (page.length === 0) return;
      for (let index = 0; index < page.length; index += 2) {
        yield [decodeMapKey(page[index]) as K, decode(page[index + 1], this.state.label) as T];
      }
      first = toBytes(page[page.length - 2] + "\0");
    }
  }

  #find(cx: Context, key: K): Uint8Array | null {
    return this.read(cx, (host, state, event) => host.mapGet(state, event, toBytes(encodeMapKey(key))));
  }
}
