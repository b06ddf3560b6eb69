// A call's output, in order, as runs that each become one table or buffer of commands.

import { type Binary, toBinary, toBytes, toUtf8 } from "./bytes.js";
import { toJson } from "./codec.js";
import { jsonColumn } from "./column.js";
import type { Call } from "./context.js";
import { ShapedRun, shapeOf } from "./shape.js";
import { Command, type Commands, NO_BYTES, bytesOf, exactTime, headOf, table } from "./wire.js";

/** A run costs as much as the JSON of several records. So only these many runs are free, and then each needs rows. */
const FREE_RUNS = 4;
const ROWS_FOR_A_RUN = 32;
const FEWEST_EVENTS = 4;
const HEADER_BYTES = 16;
const HEADER_ROOM = "\0".repeat(HEADER_BYTES);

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

/** JSON text, a watermark, or raw bytes. */
type Operand = string | bigint | { readonly binary: Binary };

function binaryOf(operand: Operand): Binary {
  if (typeof operand === "string") return toUtf8(operand);
  return typeof operand === "bigint" ? toBinary(bytesOf(BigInt64Array.of(operand))) : operand.binary;
}

/** Output of any kind. */
class MixedRun {
  /** Two words for each command: its head and its event. */
  readonly #heads: number[] = [];
  readonly #operands: Operand[] = [];
  #hasBytes = false;

  get rows(): number {
    return this.#operands.length;
  }

  add(head: number, event: number, operand: Operand): void {
    this.#heads.push(head, event);
    this.#operands.push(operand);
    if (typeof operand === "object") this.#hasBytes = true;
  }

  undo(event: number): void {
    while (this.#heads.at(-1) === event) {
      this.#heads.length -= 2;
      this.#operands.pop();
    }
  }

  commands(): Commands {
    const heads = this.#heads;
    if (!this.#hasBytes) return table(new Int32Array(heads), [jsonColumn(this.#operands as string[])]);
    // A binary column would hold packed values, so raw bytes need a command buffer.
    const operands = this.#operands.map(binaryOf);
    const buffer = toBytes(HEADER_ROOM + operands.join(HEADER_ROOM));
    const view = new DataView(buffer.buffer);
    for (let row = 0, offset = 0; row < operands.length; offset += HEADER_BYTES + operands[row++].length) {
      view.setInt32(offset, heads[2 * row], true);
      view.setInt32(offset + 4, heads[2 * row + 1], true);
      view.setInt32(offset + 8, operands[row].length, true);
    }
    return { buffer, heads: NO_BYTES, columns: [], names: [] };
  }
}

/** Commands that are complete, and that no failure of a later event concerns. */
interface FinishedRun {
  readonly rows: number;
  readonly undo?: undefined;
  commands(): Commands;
}

export class Emits {
  readonly #runs: (ShapedRun | MixedRun | FinishedRun)[] = [];
  #last?: ShapedRun | MixedRun | FinishedRun;
  #earlierRows = 0;

  /** For a call of so many `events`. */
  constructor(private readonly events: number) {}

  /** Adds a record of a call's current event, in a new run if that is worth it. */
  add(call: Call, record: unknown, output: Output | undefined): void {
    const event = call.index;
    const head = headOf(Command.Emit, outputId(output));
    const rows = this.#earlierRows + (this.#last?.rows ?? 0);
    const mayBegin = this.events >= FEWEST_EVENTS && this.#runs.length < FREE_RUNS + rows / ROWS_FOR_A_RUN;
    const shape = mayBegin ? shapeOf(record) : undefined;
    if (!shape) {
      const json = toJson(record);
      this.#mixed().add(head, event, json);
      return;
    }
    const first = record as Record<string, unknown>;
    this.#begin(new ShapedRun(shape, first, head)).open(call, first, output);
    call.emit(record, output);
  }

  addJson(event: number, json: string, output: number): void {
    this.#mixed().add(headOf(Command.Emit, output), event, json);
  }

  addRaw(event: number, binary: Binary, output: Output | undefined): void {
    this.#mixed().add(headOf(Command.Emit, outputId(output)), event, { binary });
  }

  addWatermark(event: number, time: number): void {
    this.#mixed().add(headOf(Command.EmitWatermark, 0), event, exactTime(time));
  }

  addTable(commands: Commands, rows: number): void {
    this.#begin({ rows, commands: () => commands });
  }

  /** Drops the output of the latest event. */
  undo(event: number): void {
    for (let index = this.#runs.length - 1; index >= 0; index--) {
      const run = this.#runs[index];
      run.undo?.(event);
      if (run.rows > 0) return;
    }
  }

  commands(): Commands[] {
    return this.#runs.filter((run) => run.rows > 0).map((run) => run.commands());
  }

  closeRun(): void {
    if (this.#last instanceof ShapedRun) this.#last.close();
  }

  #mixed(): MixedRun {
    return this.#last instanceof MixedRun ? this.#last : this.#begin(new MixedRun());
  }

  #begin<R extends ShapedRun | MixedRun | FinishedRun>(run: R): R {
    this.closeRun();
    this.#earlierRows += this.#last?.rows ?? 0;
    this.#runs.push((this.#last = run));
    return run;
  }
}
