// The record or timer that is being handled, and what its `on-batch` call has done so far.

import { type Binary, fromUtf8, toBinary } from "./bytes.js";
import { type Key, decodeKey, encodeRecord, isPlain } from "./codec.js";
import type { Domain } from "./time.js";
import {
  Command,
  Commands,
  END_OF_TIME,
  EventKind,
  type Host,
  NO_SLOT,
  NO_TIME,
  Word,
  packTime,
  unpack,
} from "./wire.js";

/** A side output, from `Setup.output`. */
export class Output {
  constructor(private readonly id: number) {}
}

/** The id of a side output, or of the main one. */
export function outputId(output: Output | undefined): number {
  if (output === undefined) return 0;
  if (output instanceof Output) return output["id"];
  throw new TypeError("a side output must be what `setup.output` returned");
}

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

/** One `on-batch` call. */
export class Call implements Context {
  index = 0;
  slot = NO_SLOT;
  kind = EventKind.Record;
  readonly commands = new Commands();
  /** The maps and lists that have writes which the host has not seen. */
  readonly unseen = new Set<number>();
  /** Timer rule 1: the call ends before an event that meets this watermark. */
  stopAt = Infinity;
  /** Timer rule 2. */
  readonly #cancelled = new Set<string>();
  #keys?: Binary[];
  #keysArePlain = false;

  constructor(
    readonly host: Host,
    readonly words: Int32Array,
    private readonly packedKeys: Uint8Array,
    readonly now: number,
  ) {}

  get key(): Key {
    return decodeKey(this.#keyText(), this.#keysArePlain || undefined);
  }

  get keyJson(): string {
    return fromUtf8(this.#keyText());
  }

  get time(): number {
    const time = this.timeAt(Word.Time);
    if (time === NO_TIME) throw new Error("the record has no time; give its source a `time` in the manifest");
    return time;
  }

  get watermark(): number | undefined {
    const watermark = this.timeAt(Word.Watermark);
    return watermark === NO_TIME ? undefined : watermark;
  }

  emit(record: unknown, output?: Output): void {
    this.commands.add(Command.Emit, outputId(output), this.index, encodeRecord(record));
  }

  emitRaw(record: Uint8Array, output?: Output): void {
    this.commands.add(Command.Emit, outputId(output), this.index, toBinary(record));
  }

  emitWatermark(time: number): void {
    this.commands.add(Command.EmitWatermark, 0, this.index, packTime(checked(time)));
  }

  setTimer(time: number, domain: Domain = "event"): void {
    this.#timerCommand(Command.SetTimer, time, domain);
    if (domain === "event") this.stopAt = Math.min(this.stopAt, checked(time));
    else if (time <= this.now) this.stopAt = NO_TIME;
  }

  cancelTimer(time: number, domain: Domain = "event"): void {
    this.#timerCommand(Command.CancelTimer, time, domain);
    this.#cancelled.add(this.#timerName(checked(time), domain));
  }

  hasCancelled(time: number, domain: Domain): boolean {
    return this.#cancelled.size > 0 && this.#cancelled.has(this.#timerName(time, domain));
  }

  timeAt(word: Word.Time | Word.Watermark): number {
    const place = this.index * Word.Count + word;
    return this.words[place + 1] * 2 ** 32 + (this.words[place] >>> 0);
  }

  /** Shows the host the commands so far. */
  apply(): void {
    this.host.apply(this.commands.take());
    this.unseen.clear();
  }

  /** Makes any later use an error, at no cost to the methods. Its commands would be lost in silence. */
  end(): void {
    Object.defineProperty(this, "index", ENDED);
    Object.defineProperty(this, "slot", ENDED);
  }

  #timerName(time: number, domain: Domain): string {
    return [this.slot, domain, time].join();
  }

  #timerCommand(command: Command, time: number, domain: string): void {
    if (this.slot === NO_SLOT) throw noKey("a timer");
    const target = ["event", "processing"].indexOf(domain);
    if (target < 0) throw new RangeError(`a timer's domain is "event" or "processing", not ${domain}`);
    this.commands.add(command, target, this.index, packTime(checked(time)));
  }

  #keyText(): Binary {
    if (this.#keys === undefined) {
      this.#keys = unpack(this.packedKeys);
      this.#keysArePlain = isPlain(this.#keys.join());
    }
    return this.slot === NO_SLOT ? "" : this.#keys[this.slot];
  }
}
