// Makes the records of a call from its columns or its bytes.

import { toBinary, toBytes, toUtf8 } from "../bytes.js";
import { decode, isPlain } from "../codec.js";
import { jsonTexts, valuesOf } from "../column.js";
import { exemplars, literalKey } from "../shape.js";
import { type Column, Gap, Word } from "../wire.js";

/** Gives the record of an event, from the place of the event's first word. */
export type Reader = (place: number) => unknown;

/** Reads records that came whole. */
export function wholeRecords(words: Int32Array, bytes: Uint8Array, isRaw: boolean): Reader {
  const binary = isRaw ? "" : toBinary(bytes);
  // Where one record needs care, each is looked at by itself.
  const plain = isPlain(binary) || undefined;
  return (place) => {
    const start = words[place + Word.Start];
    const end = start + words[place + Word.Length];
    return isRaw ? bytes.slice(start, end) : decode(binary.slice(start, end), "the record", plain);
  };
}

/** The selected fields of an operator. */
export class Fields {
  /** Makes a reader with an object literal, which is twice as fast as a loop over the names. */
  readonly #compiled: (words: Int32Array, columns: unknown[][]) => Reader;
  readonly exemplars: object[];

  constructor(readonly names: string[]) {
    this.exemplars = exemplars(names);
    const members = names.map((name, index) => `${literalKey(name)}: column${index}[row]`);
    const source = `return (place) => { var row = words[place + ${Word.Start}]; return { ${members.join()} }; };`;
    // eslint-disable-next-line @typescript-eslint/no-implied-eval -- the names are quoted
    this.#compiled = new Function(
      "words",
      `[${names.map((_, index) => `column${index}`).join()}]`,
      source,
    ) as never;
  }

  values(columns: Column[]): unknown[][] {
    return columns.map((column) => valuesOf(column, "the record"));
  }

  /** Reads objects of the fields that each record has. */
  objects(words: Int32Array, columns: Column[]): Reader {
    const read = this.#compiled(words, this.values(columns));
    const sparse = this.names.filter((_, index) => columns[index].gaps.includes(Gap.Missing));
    if (sparse.length === 0) return read;
    return (place) => {
      const record = read(place) as Record<string, unknown>;
      for (let index = 0; index < sparse.length; index++) {
        if (record[sparse[index]] === undefined) Reflect.deleteProperty(record, sparse[index]);
      }
      return record;
    };
  }

  /** Reads the same objects as bytes of JSON. */
  raw(words: Int32Array, columns: Column[]): Reader {
    const texts = columns.map(jsonTexts);
    return (place) => {
      const row = words[place + Word.Start];
      const members = this.names.flatMap((name, index) => {
        const gap = columns[index].gaps[row];
        return gap === (Gap.Missing as number)
          ? []
          : [`${JSON.stringify(name)}:${gap === (Gap.Null as number) ? "null" : texts[index][row]}`];
      });
      return toBytes(toUtf8(`{${members.join()}}`));
    };
  }
}
