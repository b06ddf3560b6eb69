// Hands the events of one `on-batch` call to an operator.

/* eslint-disable @typescript-eslint/no-confusing-void-expression -- a `void` method may return anything */

import { toBinary } from "../bytes.js";
import { decode, isPlain } from "../codec.js";
import type { Call } from "../context.js";
import type { Operator } from "../roles.js";
import { EventKind, Word } from "../wire.js";
import { checkFinished } from "./choose.js";

const KINDS = [EventKind.Record, EventKind.EventTimer, EventKind.ProcessingTimer, EventKind.Broadcast];

/** Returns how many events it handled. */
export function handle(operator: Operator, call: Call, values: Uint8Array): number {
  const { words } = call;
  const { raw } = operator;
  const binary = raw ? "" : toBinary(values);
  // Where one record needs care, each is looked at by itself.
  const plain = isPlain(binary) || undefined;
  let index = 0;
  for (let place = 0; place < words.length; place += Word.Count, index++) {
    call.index = index;
    if (call.stopAt !== Infinity && call.timeAt(Word.Watermark) >= call.stopAt) break;
    call.slot = words[place + Word.Slot];
    const kindAndInput = words[place + Word.KindAndInput];
    const kind = (call.kind = KINDS[kindAndInput & 0xffff]);
    if (kind === EventKind.EventTimer || kind === EventKind.ProcessingTimer) {
      fire(operator, call);
      continue;
    }
    const start = words[place + Word.Start];
    const end = start + words[place + Word.Length];
    const record = raw ? values.slice(start, end) : decode(binary.slice(start, end), "the record", plain);
    let result: unknown;
    if (kind === EventKind.Broadcast) {
      if (!operator.onBroadcast)
        throw new Error("the operator has a `broadcast` input, but no `onBroadcast`");
      result = operator.onBroadcast(record, call);
    } else if (kindAndInput >> 16 && operator.onRight) {
      result = operator.onRight(record, call);
    } else {
      result = operator.onRecord(record, call);
    }
    if (result !== undefined) checkFinished(result);
  }
  return index;
}

function fire(operator: Operator, call: Call): void {
  const time = call.timeAt(Word.Time);
  const domain = call.kind === EventKind.EventTimer ? "event" : "processing";
  if (call.hasCancelled(time, domain)) return;
  if (!operator.onTimer) throw new Error("a timer fired, but the operator has no `onTimer`");
  const result: unknown = operator.onTimer({ time, domain }, call);
  if (result !== undefined) checkFinished(result);
}
