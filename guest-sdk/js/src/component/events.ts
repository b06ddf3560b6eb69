// Hands the events of an `on-columns` call to an operator.

/* eslint-disable @typescript-eslint/no-confusing-void-expression -- a `void` method may return anything */

import { Run } from "../batch.js";
import { textColumn } from "../column.js";
import type { Call } from "../context.js";
import type { Operator } from "../roles.js";
import type { Declared } from "../setup.js";
import { type Column, Command, type Commands, EventKind, Word, headOf, table } from "../wire.js";
import { checkFinished } from "./choose.js";
import { Fields, type Reader, wholeRecords } from "./records.js";
import { describe, mayBeOutOfMemory } from "./stack.js";

/** The word `KindAndInput` of a record of each input. */
const LEFT = 0;
const RIGHT = 1 << 16;

/** The records of a call. Each form is made when it is first needed. */
interface Input {
  record(): Reader;
  whole(): Reader;
  columns(): unknown[][];
}

function once<T>(make: () => T): () => T {
  let made: T | undefined;
  return () => (made ??= make());
}

export class Events {
  /** The event that made the last call fail, if that is known. */
  culprit: number | undefined;
  readonly #fields: Fields | undefined;

  constructor(
    private readonly operator: Operator,
    names: string[] | undefined,
    private readonly declared: Declared,
  ) {
    this.#fields = names && new Fields(names);
  }

  /** Returns how many events it handled, and its commands. */
  handle(call: Call, columns: Column[], records: Uint8Array): [number, Commands[]] {
    this.culprit = undefined;
    const input = this.#input(call.words, columns, records);
    const { operator } = this;
    const read = operator.onBatch ? undefined : input.record();
    const [heads, messages]: [number[], string[]] = [[], []];
    for (let next = 0; next < call.limit;) {
      const kind = call.words[next * Word.Count + Word.KindAndInput];
      if (!read && (kind === LEFT || (kind === RIGHT && !operator.onRight))) {
        next = this.#handleBatch(call, next, input.columns());
        continue;
      }
      try {
        if (read && kind === LEFT) this.#handleRecords(call, next, read);
        else this.#handleOther(call, next, input);
      } catch (thrown) {
        this.#undo(call, thrown);
        heads.push(headOf(Command.Fail, 0), call.index);
        messages.push(describe(thrown));
      }
      next = call.index + 1;
    }
    const failures = messages.length > 0 ? [table(new Int32Array(heads), [textColumn(messages)])] : [];
    return [call.limit, [...call.commands(), ...failures]];
  }

  #input(words: Int32Array, columns: Column[], records: Uint8Array): Input {
    const fields = this.#fields;
    const isRaw = this.operator.raw ?? false;
    const whole = once(() => wholeRecords(words, records, isRaw));
    return {
      whole,
      record: fields
        ? once(() => (isRaw ? fields.raw(words, columns) : fields.objects(words, columns)))
        : whole,
      columns: once(() => fields?.values(columns) ?? []),
    };
  }

  /** Handles the records of the first input from `index` on. Every step of this loop counts. */
  #handleRecords(call: Call, index: number, read: Reader): void {
    const operator = this.operator as Required<Operator>;
    const { words } = call;
    let place = index * Word.Count;
    do {
      call.index = index;
      call.slot = words[place + Word.Slot];
      const result: unknown = operator.onRecord(read(place), call);
      if (result !== undefined) checkFinished(result);
    } while (++index < call.limit && words[(place += Word.Count) + Word.KindAndInput] === LEFT);
  }

  #handleOther(call: Call, index: number, input: Input): void {
    call.moveTo(index);
    const { operator } = this;
    const { kind } = call;
    const place = index * Word.Count;
    let result: unknown;
    if (kind === EventKind.Record) {
      const record = input.record()(place);
      result = operator.onRight ? operator.onRight(record, call) : operator.onRecord?.(record, call);
    } else if (kind === EventKind.Broadcast) {
      const record = input.whole()(place);
      if (!operator.onBroadcast)
        throw new Error("the operator has a `broadcast` input, but no `onBroadcast`");
      result = operator.onBroadcast(record, call);
    } else {
      const time = call.timeAt(index, Word.Time);
      const domain = kind === EventKind.EventTimer ? "event" : "processing";
      if (call.hasCancelled(time, domain)) return;
      if (!operator.onTimer) throw new Error("a timer fired, but the operator has no `onTimer`");
      result = operator.onTimer({ time, domain }, call);
    }
    if (result !== undefined) checkFinished(result);
  }

  /** Handles the records of one input from `start` on, and returns the event after them. */
  #handleBatch(call: Call, start: number, columns: unknown[][]): number {
    const { words, limit } = call;
    const kind = words[start * Word.Count + Word.KindAndInput];
    let end = start + 1;
    while (end < limit && words[end * Word.Count + Word.KindAndInput] === kind) end++;
    const row = words[start * Word.Count + Word.Start];
    const named = this.#fields?.names.map(
      (name, index) => [name, columns[index].slice(row, row + end - start)] as const,
    );
    call.moveTo(start);
    const run = new Run(call, start, end - start, Object.fromEntries(named ?? []));
    checkFinished(this.operator.onBatch?.(run));
    run.finish();
    return end;
  }

  /** Takes back what the current event did before it threw. If that cannot be done, the whole call fails. */
  #undo(call: Call, thrown: unknown): void {
    if (mayBeOutOfMemory(thrown) || !call.undo()) {
      this.culprit = call.index;
      throw thrown;
    }
    for (const counter of this.declared.counters.values()) counter.undo(call.index);
    for (const gauge of this.declared.gauges.values()) gauge.undo(call.index);
  }
}
