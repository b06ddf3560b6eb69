// The operator's own figures. They are reported once for each call.

/** Tells which event of a call is being handled. */
export interface Progress {
  call?: { readonly index: number };
}

/** A figure whose changes by the current event can be taken back. */
abstract class Metric {
  /** @internal */
  unreported: number | undefined;
  readonly #progress: Progress;
  /** The last event that changed it, and what it was before that event. */
  #event: number | undefined;
  #before: number | undefined;

  constructor(progress: Progress) {
    this.#progress = progress;
  }

  /** @internal Takes back what an event did. */
  undo(event: number): void {
    if (this.#event === event) this.unreported = this.#before;
  }

  /** @internal What is to be reported. It then starts again. */
  take(): number | undefined {
    const { unreported } = this;
    this.unreported = this.#event = undefined;
    return unreported;
  }

  protected change(value: number): void {
    const event = this.#progress.call?.index;
    if (event !== this.#event) {
      this.#event = event;
      this.#before = this.unreported;
    }
    this.unreported = value;
  }
}

/** A figure that only grows, from `Setup.counter`. A record that fails does not count. */
export class Counter extends Metric {
  /** Adds to it. */
  add(amount = 1): void {
    if (!Number.isSafeInteger(amount) || amount < 0) {
      throw new RangeError(`a counter grows by an integer that is not negative, not by ${String(amount)}`);
    }
    this.change((this.unreported ?? 0) + amount);
  }
}

/** A figure that is set, from `Setup.gauge`. */
export class Gauge extends Metric {
  /** Sets it. */
  set(value: number): void {
    if (typeof value !== "number") throw new TypeError(`a gauge takes a number, not a ${typeof value}`);
    this.change(value);
  }
}
