// The record or timer that is being handled, and what its `on-columns` call has done so far.

import { toBinary } from "./bytes.js";
import { type Key, parseKey } from "./codec.js";
import { jsonTexts } from "./column.js";
import { Emits, type Output } from "./emits.js";
import { storeTime } from "./stored.js";
import type { Domain } from "./time.js";
import {
  type Column,
  Command,
  type Commands,
  END_OF_TIME,
  EventKind,
  type Host,
  NO_SLOT,
  NO_TIME,
  Word,
  headOf,
} from "./wire.js";
import { Writes } from "./writes.js";

/**
 * The record or timer that is being handled. State is reached through it, for its key.
 *
 * It moves on to the next record, so it is good only until the method that got it returns.
 */
export interface Context {
  /** The key field's value, an array if there are several fields, or `undefined` if there is no key. */
  readonly key: Key;
  /** The key's canonical JSON text, such as `"N14228"` with the quotes. Empty if there is no key. */
  readonly keyJson: string;
  /** The time of the record or timer. It throws if the record has none. */
  readonly time: number;
  /** The watermark that the record meets, if there is one yet. In an event-time timer, its time. */
  readonly watermark: number | undefined;
  /** The host's wall clock. */
  readonly now: number;
  /**
   * Emits a record as JSON. It carries the time of the current record or event-time timer. From a
   * processing-time timer it has the earliest time that is not late.
   */
  emit(record: unknown, output?: Output): void;
  /** Emits bytes as they are. */
  emitRaw(record: Uint8Array, output?: Output): void;
  /** Raises the main output's watermark, if the operator's `time` has `watermark = "guest"`. */
  emitWatermark(time: number): void;
  /** Sets a timer for the current key, by default in event time. One that is due fires before the next record. */
  setTimer(time: number, domain?: Domain): void;
  /** Removes a timer of the current key, if it is set. */
  cancelTimer(time: number, domain?: Domain): void;
}

export function noKey(user: string): Error {
  return new Error(
    `${user} needs a key: the operator has no \`key\` in the manifest, or this is a broadcast record`,
  );
}

function checked(time: number): number {
  if (Number.isInteger(time)) return Math.min(time, END_OF_TIME);
  throw new TypeError(
    `a time is an integer of milliseconds, which the ${typeof time} ${String(time)} is not`,
  );
}

const ENDED: PropertyDescriptor = {
  get() {
    throw new Error("a `cx` is good only until the method that got it returns");
  },
};

/** A state that holds something for the length of a call. */
export interface Holder {
  /** Takes back what the current event wrote. With `isStale`, the host's maps and lists differ from those held. */
  undo(call: Call, isStale: boolean): void;
  /** Learns that the host has seen all of `Call.writes`. */
  applied?(): void;
  /** Its own commands for the end of the call, if it has any. */
  commands?(): Commands | undefined;
  forget(): void;
}

/** Emits a record of any shape. */
function emitOther(this: Call, record: unknown, output?: Output): void {
  this.emits.add(this, record, output);
}

/** One `on-columns` call. */
export class Call implements Context {
  index = 0;
  slot = NO_SLOT;
  /** The call ends before this event. Timer rule 1 brings it forward. */
  limit: number;
  /** It is replaced with code for the shape of the last record. */
  emit: (this: Call, record: unknown, output?: Output) => void = emitOther;
  readonly slots: number;
  readonly emits: Emits;
  readonly writes = new Writes();
  readonly holders: Holder[] = [];
  /** The last event of which the host has seen a write. */
  #applied = -1;
  /** Timer rule 2: the cancelled timers, each with the first event that cancelled it. */
  readonly #cancelled = new Map<string, number>();
  #highestWatermark?: number;
  /** By slot. Only those that are text are sure to be exact, and safe to share. */
  private keys?: unknown[];
  #keyTexts?: string[];

  constructor(
    readonly host: Host,
    readonly words: Int32Array,
    private readonly keyColumn: Column,
    readonly now: number,
  ) {
    this.limit = words.length / Word.Count;
    this.slots = keyColumn.ends.length / 4;
    this.emits = new Emits(this.limit);
  }

  get key(): Key {
    const key = (this.keys ?? this.#parseKeys())[this.slot];
    return typeof key === "string" || Number.isSafeInteger(key) ? (key as Key) : parseKey(this.keyJson);
  }

  get keyJson(): string {
    return this.slot === NO_SLOT ? "" : (this.#keyTexts ??= jsonTexts(this.keyColumn))[this.slot];
  }

  get kind(): EventKind {
    // eslint-disable-next-line @typescript-eslint/no-unsafe-enum-assignment -- the host gives no other
    return this.words[this.index * Word.Count + Word.KindAndInput] & 0xffff;
  }

  get time(): number {
    const time = this.timeAt(this.index, Word.Time);
    if (time === NO_TIME) throw new Error("the record has no time; give its source a `time` in the manifest");
    return time;
  }

  get watermark(): number | undefined {
    const watermark = this.timeAt(this.index, Word.Watermark);
    return watermark === NO_TIME ? undefined : watermark;
  }

  emitRaw(record: Uint8Array, output?: Output): void {
    this.emits.addRaw(this.index, toBinary(record), output);
  }

  emitWatermark(time: number): void {
    this.emits.addWatermark(this.index, checked(time));
  }

  setTimer(time: number, domain: Domain = "event"): void {
    this.#timerCommand(Command.SetTimer, time, domain);
    if (domain === "event") this.#stopAt(checked(time));
    else if (time <= this.now) this.limit = this.index + 1;
  }

  cancelTimer(time: number, domain: Domain = "event"): void {
    this.#timerCommand(Command.CancelTimer, time, domain);
    const name = this.#timerName(checked(time), domain);
    if (!this.#cancelled.has(name)) this.#cancelled.set(name, this.index);
  }

  hasCancelled(time: number, domain: Domain): boolean {
    return this.#cancelled.size > 0 && this.#cancelled.has(this.#timerName(time, domain));
  }

  timeAt(event: number, word: Word.Time | Word.Watermark): number {
    const place = event * Word.Count + word;
    return this.words[place + 1] * 2 ** 32 + (this.words[place] >>> 0);
  }

  /** The keys of so many events from `start` on. */
  keysOf(start: number, count: number): Key[] {
    const { words } = this;
    const bySlot = this.keys ?? this.#parseKeys();
    const keys: Key[] = [];
    for (let row = 0, word = start * Word.Count + Word.Slot; row < count; row++, word += Word.Count) {
      const key = bySlot[words[word]];
      if (typeof key === "string") {
        keys[row] = key;
      } else {
        this.slot = words[word];
        keys[row] = this.key;
      }
    }
    return keys;
  }

  /** Makes an event the current one. */
  moveTo(event: number): void {
    this.index = event;
    this.slot = this.words[event * Word.Count + Word.Slot];
  }

  /** Shows the host the writes to maps and lists so far. */
  apply(): void {
    const last = this.writes.lastEvent;
    if (last === undefined) return;
    this.#applied = last;
    this.host.apply([this.writes.take()]);
    for (const holder of this.holders) holder.applied?.();
  }

  /** Takes back all that the current event did, unless the host has seen some of it. */
  undo(): boolean {
    const { index } = this;
    if (this.#applied === index) return false;
    const isStale = this.writes.undo(index);
    if (isStale) this.apply();
    this.emits.undo(index);
    for (const holder of this.holders) holder.undo(this, isStale);
    for (const [name, event] of this.#cancelled) if (event === index) this.#cancelled.delete(name);
    return true;
  }

  /** The commands that the host has yet to see. */
  commands(): Commands[] {
    const writes = this.writes.lastEvent === undefined ? undefined : this.writes.take();
    const all = [...this.emits.commands(), writes, ...this.holders.map((holder) => holder.commands?.())];
    return all.filter((commands) => commands !== undefined);
  }

  /** Makes any later use an error, at no cost to the methods. Its commands would be lost in silence. */
  end(): void {
    for (const holder of this.holders) holder.forget();
    // The generated code refers to this call, and a cycle would keep its buffers until the next collection.
    this.emits.closeRun();
    this.emit = emitOther;
    Object.defineProperty(this, "index", ENDED);
    Object.defineProperty(this, "slot", ENDED);
  }

  #parseKeys(): unknown[] {
    return (this.keys = JSON.parse(`[${this.keyColumn.text}]`) as unknown[]);
  }

  /** Ends the call before the next event that meets this watermark. */
  #stopAt(time: number): void {
    if (time > (this.#highestWatermark ??= this.#findHighestWatermark())) return;
    let event = this.index + 1;
    while (event < this.limit && this.timeAt(event, Word.Watermark) < time) event++;
    this.limit = event;
  }

  /** Watermarks only rise, but an event-time timer has its own time instead, which may be lower. */
  #findHighestWatermark(): number {
    let highest = NO_TIME;
    for (let event = this.limit - 1; event >= 0; event--) {
      highest = Math.max(highest, this.timeAt(event, Word.Watermark));
      if (this.words[event * Word.Count + Word.KindAndInput] !== (EventKind.EventTimer as number)) break;
    }
    return highest;
  }

  #timerName(time: number, domain: Domain): string {
    return [this.slot, domain, time].join();
  }

  #timerCommand(command: Command, time: number, domain: string): void {
    if (this.slot === NO_SLOT) throw noKey("a timer");
    const target = domain === "event" ? 0 : domain === "processing" ? 1 : undefined;
    if (target === undefined)
      throw new RangeError(`a timer's domain is "event" or "processing", not ${domain}`);
    this.writes.add(headOf(command, target), this.index, storeTime(checked(time)));
  }
}
