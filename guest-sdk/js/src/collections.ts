// Maps and lists. A call keeps what the host has read ahead, and lays its own writes over that.

/* eslint-disable @typescript-eslint/no-unsafe-class-instance-assignment -- a `cx` is checked once for each call */

import { toBytes } from "./bytes.js";
import { encodeMapKey } from "./codec.js";
import { storedValues } from "./column.js";
import { type Call, type Context, type Holder, noKey } from "./context.js";
import { type Handle, callOf } from "./state.js";
import { ABSENT, type Json, type Stored, load, store, storeKey } from "./stored.js";
import { Command, EventKind, NO_BYTES, NO_SLOT, type Page, wordsOf } from "./wire.js";

/** How many entries or elements are asked for at once. */
const PAGE = 256;

/** An array for so many slots. One with holes would be a slow kind of array to QuickJS. */
function bySlot<T>(slots: number): (T | undefined)[] {
  return new Array<T | undefined>(slots).fill(undefined);
}

/** A map or list. What a call holds of it is kept by place: the key's slot, or 0 if it has no key. */
abstract class Collection {
  /** @internal The call that it has joined. */
  protected call: Call | null = null;
  readonly #isKeyed: boolean;
  /** Its part of a command's head. */
  readonly #target: number;
  readonly #holder: Holder = {
    undo: (call, isStale) => {
      if (isStale) this.reset(this.#places(call));
    },
    applied: () => {
      this.applied();
    },
    forget: () => {
      this.call = null;
      this.reset(0);
    },
  };

  constructor(protected readonly state: Handle) {
    this.#isKeyed = state.kind === "list" || state.kind === "map";
    this.#target = state.id << 16;
  }

  /** @internal Drops all that it holds. */
  protected abstract reset(places: number): void;

  /** @internal Learns that the host has seen all its writes. */
  protected abstract applied(): void;

  /** @internal The place of the current event. After this, `cx` is known to be a `Call`. */
  protected place(cx: Context): number {
    if (cx !== this.call) {
      const call = callOf(cx, this.state.label);
      // This throws for a call that has ended, before it can be joined.
      call.moveTo(call.index);
      call.holders.push(this.#holder);
      this.call = call;
      this.reset(this.#places(call));
    }
    if (!this.#isKeyed) return 0;
    const { slot } = cx as Call;
    if (slot === NO_SLOT) throw noKey(this.state.label);
    return slot;
  }

  /** @internal */
  protected write(call: Call, command: Command, first: Stored, second?: Stored): void {
    if (!this.#isKeyed && this.state.kind === "broadcast" && call.kind !== EventKind.Broadcast) {
      throw new Error(`${this.state.label} is broadcast state, which only \`onBroadcast\` may write`);
    }
    call.writes.add(command | this.#target, call.index, first, second);
  }

  #places(call: Call): number {
    return this.#isKeyed ? call.slots : 1;
  }
}

/** A list for each key, from `Setup.list`, or for each instance, from `splitList` and `unionList`. */
export class ListState<T> extends Collection {
  /** By place: the whole list, if it is known. */
  #whole: (Stored[] | undefined)[] = [];
  /** By place: the elements at the end of a list that is not known, which the host has not seen. */
  readonly #tails = new Map<number, Stored[]>();

  /** Adds an element at the end, without reading the list. */
  push(cx: Context, element: T): void {
    this.#append(cx as Call, this.place(cx), store(element));
  }

  /** Replaces all the elements. `elements` may read this same list. */
  replace(cx: Context, elements: Iterable<T>): void {
    // `Array.from` would take what cannot be iterated for no elements.
    const stored = [...elements].map(store);
    this.clear(cx);
    const place = this.place(cx);
    for (let index = 0; index < stored.length; index++) this.#append(cx as Call, place, stored[index]);
  }

  /** Removes everything. */
  clear(cx: Context): void {
    const place = this.place(cx);
    this.write(cx as Call, Command.Clear, 0);
    this.#whole[place] = [];
  }

  /** The elements in order, fetched a page at a time. Finish with it before you change the list. */
  *values(cx: Context): Generator<T, void> {
    const place = this.place(cx);
    const whole = this.#whole[place];
    let [elements, next] = whole ? [whole, null] : this.#readFirst(cx as Call, place);
    for (;;) {
      for (let index = 0, count = elements.length; index < count; index++)
        yield load(elements[index], this.state.label) as T;
      if (next === null) return;
      const page = this.#read(cx as Call, next);
      [elements, next] = [storedValues(page.values), page.next];
    }
  }

  /** A copy of all the elements. */
  get(cx: Context): T[] {
    const place = this.place(cx);
    const whole = this.#whole[place];
    if (whole === undefined) return [...this.values(cx)];
    const elements = [];
    for (let index = 0, count = whole.length; index < count; index++) {
      const element = whole[index];
      elements[index] = typeof element === "object" ? load(element, this.state.label) : element;
    }
    return elements as T[];
  }

  /** @internal */
  protected reset(places: number): void {
    this.#whole = bySlot(places);
    this.#tails.clear();
  }

  /** @internal */
  protected applied(): void {
    this.#tails.clear();
  }

  #append(call: Call, place: number, element: Stored): void {
    this.write(call, Command.ListAppend, element);
    const known = this.#whole[place] ?? this.#tails.get(place);
    if (known) known[known.length] = element;
    else this.#tails.set(place, [element]);
  }

  #read(call: Call, start: Uint8Array): Page {
    return call.host.readPage(this.state.id, call.index, start, PAGE);
  }

  /** The first page and the start of the next. Each list that comes whole is kept. */
  #readFirst(call: Call, place: number): [Stored[], Uint8Array | null] {
    const { groups, values, next } = this.#read(call, NO_BYTES);
    const words = wordsOf(groups);
    const elements = storedValues(values);
    if (next !== null) {
      // The later pages must have the call's own elements.
      if (this.#tails.has(place)) call.apply();
      return [elements.slice(0, words[1]), next];
    }
    const whole = this.#whole;
    const hasTails = this.#tails.size > 0;
    for (let group = 0, start = 0; group < words.length; group += 2) {
      const owner = group === 0 ? place : words[group];
      const list = elements.slice(start, (start += words[group + 1]));
      whole[owner] ??= hasTails ? list.concat(this.#tails.get(owner) ?? []) : list;
    }
    return [whole[place] ?? [], null];
  }
}

/** Some entries of a map: the rows of two columns from `start` to before `end`. */
interface Entries {
  readonly keys: Stored[];
  readonly values: Stored[];
  readonly start: number;
  readonly end: number;
  readonly next: Uint8Array | null;
}

/** What a call has done to a map. */
const enum Change {
  Written = 1,
  Cleared,
}

/** Tells map keys apart. No text that is a key starts with half of a surrogate pair. */
function idOf(key: string | number | Json): string | number {
  return typeof key === "object" ? `\udc00${key.text}` : key;
}

/**
 * An ordered map for each key, from `Setup.map`, or one for all instances, from `Setup.broadcast`.
 *
 * Map keys that are integers sort by value and text by its UTF-8 bytes. Any other sorts by its JSON.
 * An integer beyond 2^53 and within 64 bits comes back as a bigint, even if it was given as a number.
 */
export class MapState<K, T> extends Collection {
  /** By place: the entries that the call has written or asked for. */
  #known: (Map<string | number, Stored> | undefined)[] = [];
  #changes: (Change | undefined)[] = [];
  /** By place: the whole map, as it was before any change. */
  #whole: (Entries | undefined)[] = [];
  #hasUnseenWrites = false;
  /** The keys that the host expects the events from `#firstGuess` on to read, and their values. */
  #guessedKeys: Stored[] = [];
  #guessedValues: Stored[] = [];
  #firstGuess = 0;

  /** A copy of the value under `key`, if there is one. */
  get(cx: Context, key: K): T | undefined {
    const found = this.#find(cx as Call, key);
    return (typeof found === "object" ? load(found, this.state.label) : found) as T | undefined;
  }

  /** Whether there is a value under `key`. */
  has(cx: Context, key: K): boolean {
    return this.#find(cx as Call, key) !== ABSENT;
  }

  /** Sets the value under `key`. */
  set(cx: Context, key: K, value: T): void {
    this.#change(cx as Call, Command.MapSet, storeKey(key), store(value));
  }

  /** Removes the entry under `key`, if there is one. */
  delete(cx: Context, key: K): void {
    this.#change(cx as Call, Command.MapRemove, storeKey(key), ABSENT);
  }

  /** Removes everything. */
  clear(cx: Context): void {
    const place = this.place(cx);
    this.write(cx as Call, Command.Clear, 0);
    this.#known[place] = undefined;
    this.#changes[place] = Change.Cleared;
    this.#hasUnseenWrites = true;
  }

  /**
   * The entries in order from the first key that is not below `start`, fetched a page at a time.
   *
   * Entries that it has given may be changed or removed meanwhile.
   */
  *entries(cx: Context, start?: K): Generator<[K, T], void> {
    let next: Uint8Array | null = start === undefined ? NO_BYTES : toBytes(encodeMapKey(start));
    // Pages grow from a small one, since many loops want only the first few entries.
    for (
      let limit = start === undefined ? PAGE / 4 : PAGE / 16;
      next !== null;
      limit = Math.min(PAGE, limit * 4)
    ) {
      const page: Entries = this.#page(cx as Call, next, limit);
      for (let row = page.start; row < page.end; row++) {
        yield [load(page.keys[row], "a map key") as K, load(page.values[row], this.state.label) as T];
      }
      next = page.next;
    }
  }

  /** @internal */
  protected reset(places: number): void {
    this.#known = bySlot(places);
    this.#changes = bySlot(places);
    this.#whole = bySlot(places);
    this.#hasUnseenWrites = false;
    this.#guessedKeys = this.#guessedValues = [];
  }

  /** @internal */
  protected applied(): void {
    this.#hasUnseenWrites = false;
  }

  #change(call: Call, command: Command, key: string | number | Json, value: Stored): void {
    const place = this.place(call);
    this.write(call, command, key, value === ABSENT ? 0 : value);
    (this.#known[place] ??= new Map()).set(idOf(key), value);
    this.#changes[place] ??= Change.Written;
    this.#hasUnseenWrites = true;
  }

  #find(call: Call, key: K): Stored {
    const place = this.place(call);
    const stored = storeKey(key);
    const known = this.#known[place]?.get(idOf(stored));
    if (known !== undefined) return known;
    if (this.#changes[place] === Change.Cleared) return ABSENT;
    const row = call.index - this.#firstGuess;
    if (this.#guessedKeys[row] === stored) return this.#guessedValues[row];
    const [keys, values] = call.host.readEntries(this.state.id, call.index, toBytes(encodeMapKey(key)));
    const found = storedValues(values);
    if (found.length > 1) {
      this.#guessedKeys = storedValues(keys);
      this.#guessedValues = found;
      this.#firstGuess = call.index;
    }
    (this.#known[place] ??= new Map()).set(idOf(stored), found[0]);
    return found[0];
  }

  #page(call: Call, from: Uint8Array, limit: number): Entries {
    const place = this.place(call);
    const isChanged = this.#changes[place] !== undefined;
    const whole = from === NO_BYTES && !isChanged ? this.#whole[place] : undefined;
    if (whole) return whole;
    if (isChanged && this.#hasUnseenWrites) call.apply();
    const page = call.host.readPage(this.state.id, call.index, from, limit);
    const [keys, values, words] = [storedValues(page.keys), storedValues(page.values), wordsOf(page.groups)];
    const first = { keys, values, start: 0, end: words[1], next: page.next };
    if (from === NO_BYTES && page.next === null) this.#whole[place] = first;
    for (let group = 2, start = first.end; group < words.length; group += 2) {
      this.#whole[words[group]] = { keys, values, start, end: (start += words[group + 1]), next: null };
    }
    return first;
  }
}
