// The behaviour suite's guest, as `tests/languages/README.md` specifies it.

import {
  Aggregate,
  type Batch,
  type Context,
  Operator,
  type Timer,
  type Window,
  WindowFunction,
} from "wasmill-sdk";

import { check } from "./functions.js";
import { Probe } from "./probe.js";
import { Script, type Stats, noStats, withN } from "./script.js";

export * from "./functions.js";

interface Numbered {
  n: number;
}

class Pair extends Operator<Numbered> {
  fields = ["n", "weight"];
  sums = this.setup.value<number[]>("sums");

  onRecord({ n }: Numbered, cx: Context): void {
    this.add(0, n, cx);
  }

  onRight({ weight }: { weight: number }, cx: Context): void {
    this.add(1, weight, cx);
  }

  add(side: number, amount: number, cx: Context): void {
    const sums = this.sums.get(cx) ?? [0, 0];
    sums[side] += amount;
    this.sums.set(cx, sums);
    cx.setTimer(4_000_000_000_000);
  }

  onTimer(_: Timer, cx: Context): void {
    cx.emit({ key: cx.key, sums: this.sums.get(cx) });
  }
}

class Memory extends Operator {
  fields = [];
  /** The total is under `null`. */
  counts = new Map<string | null, number>([[null, 0]]);

  add(key: string | null, amount: number): number {
    const count = (this.counts.get(key) ?? 0) + amount;
    this.counts.set(key, count);
    return count;
  }

  onRecord(_: unknown, cx: Context): void {
    cx.emit({ key: cx.key, count: this.add(cx.keyJson, 1), total: this.add(null, 1) });
  }

  save(): Iterable<[string | null, number]> {
    return this.counts;
  }

  restore(key: string | null, count: number): void {
    this.add(key, count);
  }
}

class Reverse extends Operator<Uint8Array, { lag_ms: number }> {
  raw = true;

  onRecord(record: Uint8Array, cx: Context): void {
    cx.emitRaw(record.reverse());
    cx.emitWatermark(cx.time - this.setup.config.lag_ms);
  }
}

class Echo extends Operator<{ v?: unknown; s: string }> {
  fields = ["v", "s"];
  last = this.setup.value<unknown>("last");
  all = this.setup.list<unknown>("all");
  seen = this.setup.map<string, unknown>("seen");

  onRecord({ v, s }: { v?: unknown; s: string }, cx: Context): void {
    if (v === undefined) throw new Error("no v");
    const all = this.all.get(cx);
    cx.emit({ v, last: this.last.get(cx) ?? null, all, seen: this.seen.get(cx, s) ?? null });
    this.last.set(cx, v);
    this.seen.set(cx, s, v);
    if (all.length === 3) this.all.clear(cx);
    this.all.push(cx, v);
  }
}

class Columns extends Operator<Numbered & { s: string }> {
  fields = ["n", "s"];
  total = this.setup.value<number>("total");

  onBatch(batch: Batch<Numbered & { s: string }>): void {
    const { n, s } = batch.columns;
    n.forEach(check);
    const totals = this.total.getAll(batch);
    const total = batch.slots.map((slot, row) => (totals[slot] = (totals[slot] ?? 0) + n[row]));
    this.total.setAll(batch, totals);
    batch.emit({ key: batch.keys, s, total });
  }
}

class Totals extends Aggregate<Stats, Numbered> {
  create = noStats;

  add(stats: Stats, { n }: Numbered): Stats {
    return withN(stats, n);
  }

  merge(first: Stats, second: Stats): Stats {
    return { count: first.count + second.count, sum: first.sum + second.sum };
  }
}

class Listing extends WindowFunction<Numbered> {
  sizes = this.setup.output("sizes");

  onWindow(window: Window<Numbered>): void {
    const ns = Array.from(window.records, ({ n }) => n);
    window.emit({ key: window.key, ...window.bounds, ns });
    window.emit({ key: window.key, start: window.bounds?.start, size: ns.length }, this.sizes);
  }
}

export default {
  script: Script,
  pair: Pair,
  memory: Memory,
  reverse: Reverse,
  echo: Echo,
  columns: Columns,
  aggregate: Totals,
  function: Listing,
  probe: Probe,
};
