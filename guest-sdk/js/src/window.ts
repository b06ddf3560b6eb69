import type { Key } from "./codec.js";
import type { Output } from "./emits.js";

/** A window that is firing. */
export interface Window<In = unknown> {
  /** Its key, as `Context.key` gives one. */
  readonly key: Key;
  /** Its start and its exclusive end. A count window has none. */
  readonly bounds: { readonly start: number; readonly end: number } | undefined;
  /** Its records in order of arrival, fetched a page at a time. Each is given only once. */
  readonly records: IterableIterator<In>;
  /** Emits a record as JSON. It carries the window's time. */
  emit(record: unknown, output?: Output): void;
  /** Emits bytes as they are. */
  emitRaw(record: Uint8Array, output?: Output): void;
}
