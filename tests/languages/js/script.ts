// The `script` behaviour: each record says what to do with state and timers.

import { type Context, Operator, type StateOptions, type Timer } from "wasmill-sdk";

export interface Stats {
  count: number;
  sum: number;
}

interface Step {
  op: string;
  n: number;
  s: string;
}

interface Config {
  version: number;
  ttl_ms?: number;
}

export const noStats = (): Stats => ({ count: 0, sum: 0 });
export const withN = ({ count, sum }: Stats, n: number): Stats => ({ count: count + 1, sum: sum + n });

function versioned({ version, ttl_ms }: Config): StateOptions {
  const migrations: StateOptions["migrations"] = {};
  for (let old = 0; old < version; old++) migrations[old] = (value: number) => value + 1000 * (version - old);
  return { version, migrations, eventTimeTtl: ttl_ms };
}

export class Script extends Operator<Step, Config> {
  fields = ["op", "n", "s"];
  seq = this.setup.value<number>("seq");
  last = this.setup.value<number>("last", versioned(this.setup.config));
  list = this.setup.list<number>("list", versioned(this.setup.config));
  split = this.setup.splitList<number>("split");
  union = this.setup.unionList<number>("union");
  byN = this.setup.map<number, number>("by_n", versioned(this.setup.config));
  byS = this.setup.map<string, number>("by_s");
  byPair = this.setup.map<[string, number], number>("by_pair");
  most = this.setup.reducing<number>("most", Math.max, { processingTimeTtl: "1h" });
  stats = this.setup.aggregating("stats", noStats, withN);
  rules = this.setup.broadcast<string, number>("rules");
  alarms = this.setup.output("alarms");
  handled = this.setup.counter("handled");
  lastN = this.setup.gauge("last_n");

  nextSeq(cx: Context): number {
    const seq = (this.seq.get(cx) ?? 0) + 1;
    this.seq.set(cx, seq);
    return seq;
  }

  onRecord(step: Step, cx: Context): void {
    this.handled.add();
    this.lastN.set(step.n);
    this.nextSeq(cx);
    this.act(step, cx);
  }

  act({ op, n, s }: Step, cx: Context): void {
    const { last, list, split, union, byN, byS, byPair, most, stats } = this;
    const domain = op.endsWith("-clock") ? "processing" : "event";
    switch (op) {
      case "add":
        last.set(cx, n);
        for (const elements of [list, split, union]) elements.push(cx, n);
        most.add(cx, n);
        stats.add(cx, n);
        byN.set(cx, n, this.seq.get(cx) ?? 0);
        byPair.set(cx, [s, n], n);
        byS.set(cx, s, (byS.get(cx, s) ?? 0) + n);
        break;
      case "fill":
        for (let i = 0; i < n; i++) {
          list.push(cx, i);
          byN.set(cx, i, i);
        }
        break;
      case "remove":
        last.clear(cx);
        byN.delete(cx, n);
        byS.delete(cx, s);
        break;
      case "clear":
        for (const state of [last, list, split, union, byN, byS, byPair, most, stats]) state.clear(cx);
        break;
      case "show":
        this.show(n, s, cx);
        break;
      case "set":
      case "set-clock":
        cx.setTimer(n, domain);
        break;
      case "cancel":
      case "cancel-clock":
        cx.cancelTimer(n, domain);
        break;
      case "log":
        console.warn("note", n);
        break;
      case "fail":
      case "panic":
        for (const first of ["add", "show", "set"]) this.act({ op: first, n, s }, cx);
        throw new (op === "fail" ? Error : RangeError)(`refused ${n}`);
      default:
        throw new Error(`there is no op ${op}`);
    }
  }

  show(n: number, s: string, cx: Context): void {
    const from = [];
    for (const entry of this.byN.entries(cx, n)) if (from.push(entry) === 3) break;
    cx.emit({
      key: cx.key,
      time: cx.time,
      watermark: cx.watermark ?? null,
      clock: cx.now > 1_600_000_000_000,
      seq: this.seq.get(cx),
      last: this.last.get(cx) ?? null,
      most: this.most.get(cx) ?? null,
      stats: this.stats.get(cx) ?? null,
      list: this.list.get(cx),
      split: this.split.get(cx),
      union: this.union.get(cx),
      by_n: [...this.byN.entries(cx)],
      by_s: [...this.byS.entries(cx)],
      by_pair: [...this.byPair.entries(cx)],
      rules: [...this.rules.entries(cx)],
      from,
      rule: this.rules.get(cx, s) ?? null,
    });
  }

  onTimer({ time, domain }: Timer, cx: Context): void {
    const isEvent = domain === "event";
    cx.emit(
      { key: cx.key, seq: this.nextSeq(cx), time, watermark: isEvent ? cx.watermark : null },
      this.alarms,
    );
    if (isEvent && time % 5 === 0) cx.setTimer(time + 60_001);
    if (isEvent && time % 11 === 0) throw new Error(`refused ${time}`);
  }

  onBroadcast({ s, n }: { s: string; n: number | null }, cx: Context): void {
    if (n === null) this.rules.delete(cx, s);
    else this.rules.set(cx, s, n);
  }
}
