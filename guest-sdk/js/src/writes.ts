// A call's writes to maps, lists and timers, in order.

import { columnOf } from "./column.js";
import type { Stored } from "./stored.js";
import { type Commands, table } from "./wire.js";

export class Writes {
  /** Two words for each command: its head and its event. */
  #heads: number[] = [];
  #first: Stored[] = [];
  #second: Stored[] = [];

  /** The event of the last command, if there is one. */
  get lastEvent(): number | undefined {
    return this.#heads.at(-1);
  }

  add(head: number, event: number, first: Stored, second: Stored = 0): void {
    // In QuickJS `push` costs twice as much.
    const row = this.#first.length;
    this.#heads[2 * row] = head;
    this.#heads[2 * row + 1] = event;
    this.#first[row] = first;
    this.#second[row] = second;
  }

  /** Drops the commands of the latest event, and tells whether it had any. */
  undo(event: number): boolean {
    const hasAny = this.lastEvent === event;
    while (this.lastEvent === event) {
      this.#heads.length -= 2;
      this.#first.pop();
      this.#second.pop();
    }
    return hasAny;
  }

  /** The commands so far. This then starts again. */
  take(): Commands {
    const commands = table(new Int32Array(this.#heads), [columnOf(this.#first), columnOf(this.#second)]);
    this.#heads = [];
    this.#first = [];
    this.#second = [];
    return commands;
  }
}
