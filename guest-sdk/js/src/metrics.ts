// The operator's own figures. They are reported once for each call.

/** A figure that only grows, from `Setup.counter`. A record that fails does not count. */
export class Counter {
  /** @internal */
  unreported = 0;

  /** Adds to it. */
  add(amount = 1): void {
    if (!Number.isSafeInteger(amount) || amount < 0) {
      throw new RangeError(`a counter grows by an integer that is not negative, not by ${String(amount)}`);
    }
    this.unreported += amount;
  }
}

/** A figure that is set, from `Setup.gauge`. */
export class Gauge {
  /** @internal */
  unreported: number | undefined;

  /** Sets it. */
  set(value: number): void {
    if (typeof value !== "number") throw new TypeError(`a gauge takes a number, not a ${typeof value}`);
    this.unreported = value;
  }
}
