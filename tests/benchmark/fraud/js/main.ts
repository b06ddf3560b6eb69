// The fraud operator of `../README.md`, and the template's operator written for whole batches.

import { type Batch, type Context, Operator, type Timer } from "wasmill-sdk";

const HOUR = 3_600_000;

interface Payment {
  merchant: string;
  country: string;
  cents: number;
}

class Fraud extends Operator<Payment> {
  fields = ["merchant", "country", "cents"];
  merchants = this.setup.map<string, number>("merchants");
  recent = this.setup.list<number>("recent");
  due = this.setup.value<number>("due");

  onRecord({ merchant, country, cents }: Payment, cx: Context): void {
    if (cents < 0) throw new Error("the amount is negative");
    const payments = this.merchants.get(cx, merchant) ?? 0;
    const recent = this.recent.get(cx);
    if (payments === 0 && recent.length >= 3) {
      const sum = recent.reduce((a, b) => a + b);
      if (cents * recent.length > 2 * sum) {
        cx.emit({ card: cx.key, merchant, country, cents, usual: Math.floor(sum / recent.length) });
      }
    }
    this.merchants.set(cx, merchant, payments + 1);
    if (recent.length === 8) this.recent.replace(cx, recent.slice(4));
    this.recent.push(cx, cents);
    if (this.due.get(cx) === undefined) {
      const due = cx.time + HOUR;
      this.due.set(cx, due);
      cx.setTimer(due);
    }
  }

  onTimer(_: Timer, cx: Context): void {
    let merchants = 0;
    let payments = 0;
    for (const [, count] of this.merchants.entries(cx)) {
      merchants++;
      payments += count;
    }
    cx.emit({ card: cx.key, merchants, payments });
    this.merchants.clear(cx);
    this.recent.clear(cx);
    this.due.clear(cx);
  }
}

class Visits extends Operator<{ page?: string }> {
  fields = ["page"];
  visits = this.setup.value<number>("visits");

  onBatch(batch: Batch<{ page?: string }>): void {
    const { page } = batch.columns;
    if (page.includes(undefined)) throw new Error("the view has no page");
    const counts = this.visits.getAll(batch);
    const visits = batch.slots.map((slot) => (counts[slot] = (counts[slot] ?? 0) + 1));
    this.visits.setAll(batch, counts);
    batch.emit({ user: batch.keys, page, visits });
  }
}

export default { fraud: Fraud, visits: Visits };
