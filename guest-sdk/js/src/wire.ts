// The buffers and imports of the batch interface, as `wit/operator.wit` lays them out.

import { type Binary, toBinary, toBytes } from "./bytes.js";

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
}

export const NO_SLOT = -1;
export const NO_TIME = -(2 ** 63);
/** The number nearest to the highest time. */
export const END_OF_TIME = 2 ** 63;
const ABSENT = -1;
const HEADER_BYTES = 16;
const HEADER_ROOM = "\0".repeat(HEADER_BYTES);

/** The interface `batch`. */
export interface Host {
  readValues(state: number, slot: number): Uint8Array;
  mapGet(state: number, event: number, key: Uint8Array): Uint8Array | null;
  mapPage(state: number, event: number, start: Uint8Array, limit: number): Uint8Array;
  listPage(state: number, event: number, cursor: bigint, limit: number): [Uint8Array, bigint | null];
  apply(commands: Uint8Array): void;
}

/** The items of a packed list. An absent one is empty, which no JSON text is. */
export function unpack(packed: Uint8Array, binary = toBinary(packed)): Binary[] {
  const view = new DataView(packed.buffer, packed.byteOffset, packed.length);
  const items = [];
  for (let offset = 0, end = packed.length; offset < end;) {
    const length = view.getInt32(offset, true);
    const start = offset + 4;
    offset = length === ABSENT ? start : start + length;
    items.push(binary.slice(start, offset));
  }
  return items;
}

/** An integer time as an s64. One that is out of range becomes the nearest. */
export function packTime(time: number): Binary {
  const exact = time >= END_OF_TIME ? BigInt(END_OF_TIME) - 1n : BigInt(Math.max(time, NO_TIME));
  return toBinary(new Uint8Array(BigInt64Array.of(exact).buffer));
}

/** A command buffer in the making. */
export class Commands {
  #headers: number[] = [];
  #parts: Binary[] = [];

  add(command: Command, target: number, event: number, a: Binary, b: Binary = ""): void {
    this.#headers.push(command | (target << 16), event, a.length, b.length);
    this.#parts.push(HEADER_ROOM, a + b);
  }

  /** The buffer so far. This then starts again. */
  take(): Uint8Array {
    const headers = this.#headers;
    const bytes = toBytes(this.#parts.join(""));
    const view = new DataView(bytes.buffer);
    for (let index = 0, offset = 0; index < headers.length; index += 4) {
      view.setInt32(offset, headers[index], true);
      view.setInt32(offset + 4, headers[index + 1], true);
      view.setInt32(offset + 8, headers[index + 2], true);
      if (headers[index + 3] > 0) view.setInt32(offset + 12, headers[index + 3], true);
      offset += HEADER_BYTES + headers[index + 2] + headers[index + 3];
    }
    this.#headers = [];
    this.#parts = [];
    return bytes;
  }
}
