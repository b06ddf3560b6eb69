// The buffers and imports of the column interface, as `wit/operator.wit` lays them out.

/** An event's fields, by their place among its 32-bit words. */
export const enum Word {
  Time = 0,
  Watermark = 2,
  Slot = 4,
  Start,
  Length,
  KindAndInput,
  Count,
}

export const enum EventKind {
  Record,
  EventTimer,
  ProcessingTimer,
  Broadcast,
}

export const enum Command {
  Emit,
  SetValue,
  Clear,
  MapSet,
  MapRemove,
  ListAppend,
  SetTimer,
  CancelTimer,
  EmitWatermark,
  Fail = 10,
}

export const NO_SLOT = -1;
export const NO_TIME = -(2 ** 63);
/** The number nearest to the highest time. */
export const END_OF_TIME = 2 ** 63;

export const enum Gap {
  Null = 1,
  Missing,
}

export interface Column {
  readonly kind: "integer" | "float" | "text" | "json" | "binary";
  readonly gaps: Uint8Array;
  readonly data: Uint8Array;
  readonly text: string;
  readonly ends: Uint8Array;
}

export interface Commands {
  readonly buffer: Uint8Array;
  readonly heads: Uint8Array;
  readonly columns: Column[];
  readonly names: readonly string[];
}

export interface Page {
  readonly groups: Uint8Array;
  readonly keys: Column;
  readonly values: Column;
  readonly next: Uint8Array | null;
}

/** The interface `column-state`. */
export interface Host {
  readValues(state: number, slot: number): Column;
  readEntries(state: number, event: number, key: Uint8Array): [Column, Column];
  readPage(state: number, event: number, start: Uint8Array, limit: number): Page;
  apply(commands: Commands[]): void;
}

export const NO_BYTES = new Uint8Array();

/** The 32-bit words of a list that the host gave. Each such list has a buffer of its own. */
export function wordsOf(bytes: Uint8Array): Int32Array {
  return new Int32Array(bytes.buffer);
}

export function bytesOf({ buffer, byteOffset, byteLength }: ArrayBufferView): Uint8Array {
  return new Uint8Array(buffer, byteOffset, byteLength);
}

/** The first word of a command's head. The second is its event. */
export function headOf(command: Command, target: number): number {
  return command | (target << 16);
}

/** Room for so many commands that have this `head`, and -1 as their event. */
export function blankHeads(head: number, rows: number): Int32Array {
  return new Int32Array(new BigInt64Array(rows).fill(BigInt(head - 2 ** 32)).buffer);
}

/** Commands by column. */
export function table(heads: Int32Array, columns: Column[], names: readonly string[] = []): Commands {
  return { buffer: NO_BYTES, heads: bytesOf(heads), columns, names };
}

/** An integer time as an s64. One that is out of range becomes the nearest. */
export function exactTime(time: number): bigint {
  return time >= END_OF_TIME ? BigInt(END_OF_TIME) - 1n : BigInt(Math.max(time, NO_TIME));
}
