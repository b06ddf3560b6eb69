// Emits records that have the same members by column, so that the host writes their JSON.
//
// `JSON.stringify` of three members takes QuickJS 2 µs. Code that is generated for their names takes half of that,
// and a fifth where the build has found the names in the source.

import { isWellFormed } from "./bytes.js";
import { typeName } from "./codec.js";
import { columnOf, numberColumn, textColumn } from "./column.js";
import type { Call } from "./context.js";
import type { Output } from "./emits.js";
import { type Stored, storeMember } from "./stored.js";
import { type Commands, blankHeads, table } from "./wire.js";

const MOST_SHAPES = 64;
const MOST_MEMBERS = 64;
const ROWS = 1024;

type Members = Record<string, unknown>;
/** Takes what `emit` was called on, the value of each member, and the output. */
type EmitMembers = (receiver: unknown, ...rest: unknown[]) => unknown;

/** The generated code of a shape. */
interface Compiled {
  /** Makes the object, and calls the receiver's own `emit`. */
  readonly plain: EmitMembers;
  /** Makes the two ways to add to a run. They pass what does not fit it to `Emits.add`. */
  bind(
    run: ShapedRun,
    call: Call,
    output: Output | undefined,
    constructor: unknown,
  ): [EmitMembers, Call["emit"]];
}

/** A name as the key of a member in an object literal. */
export function literalKey(name: string): string {
  return name === "__proto__" ? '["__proto__"]' : JSON.stringify(name);
}

/** Objects with the first few of these names. While they live, QuickJS need not lay out each such literal anew. */
export function exemplars(names: string[]): object[] {
  return names.map((_, last) => Object.fromEntries(names.slice(0, last + 1).map((name) => [name, 0])));
}

function compile(names: string[]): Compiled {
  const each = (code: (index: number, name: string) => string): string =>
    names.map((name, index) => code(index, JSON.stringify(name))).join("");
  const values = each((i) => `value${i}, `);
  const source = `"use strict";
    function plain(receiver, ${values} to) {
      const record = { ${each((i) => `${literalKey(names[i])}: value${i}, `)} };
      return to === undefined ? receiver.emit(record) : receiver.emit(record, to);
    }
    function bind(run, call, output, constructor) {
      var { heads, columns, types } = run, keysOf = Object.keys;
      ${each((i) => `var column${i} = columns[${i}], type${i} = types[${i}];`)}
      function add(receiver, ${values} to) {
        var row = run.rows;
        if (row >= run.room || receiver !== call || to !== output) return plain(receiver, ${values} to);
        ${each((i) => `column${i}[row] = typeof value${i} === type${i} ? value${i} : run.other(${i}, value${i});`)}
        heads[2 * row + 1] = call.index;
        run.rows = row + 1;
      }
      function emit(record, to) {
        var names;
        if (run.rows >= run.room || to !== output || record?.constructor !== constructor || record.toJSON !== undefined
          || (names = keysOf(record)).length !== ${names.length} ${each((i, name) => `|| names[${i}] !== ${name}`)})
          call.emits.add(call, record, to);
        else add(call, ${each((_, name) => `record[${name}], `)} to);
      }
      return [add, emit];
    }
    return { plain, bind };`;
  // eslint-disable-next-line @typescript-eslint/no-implied-eval -- the names are quoted
  return (new Function(source) as () => Compiled)();
}

/** The names of an object's members, in order. */
export class Shape {
  /** What the build calls in place of `emit` with an object literal. */
  emit: EmitMembers;
  readonly compiled: Compiled;
  readonly exemplars: object[];

  constructor(readonly names: string[]) {
    this.compiled = compile(names);
    this.emit = this.compiled.plain;
    this.exemplars = exemplars(names);
  }
}

const shapes = new Map<string, Shape>();

/** The one shape that has these names. */
export function shapeNamed(names: string[]): Shape {
  const id = JSON.stringify(names);
  const shape = shapes.get(id) ?? new Shape(names);
  shapes.set(id, shape);
  return shape;
}

/** The shape of a record, if its JSON is that of its own members and there is code for them. */
export function shapeOf(record: unknown): Shape | undefined {
  if (typeof record !== "object" || typeName(record) !== "Object") return undefined;
  const members = record as Members;
  const names = Object.keys(members);
  const isPlain = typeof members.constructor === "function" && !("toJSON" in members);
  if (!isPlain || names.length === 0 || names.length > MOST_MEMBERS || !names.every(isWellFormed))
    return undefined;
  return shapes.size < MOST_SHAPES ? shapeNamed(names) : shapes.get(JSON.stringify(names));
}

/** Records of one shape that were emitted one after another, to one output. */
export class ShapedRun {
  rows = 0;
  /** It is 0 once it is closed. */
  room = ROWS;
  readonly heads: Int32Array;
  readonly columns: (Stored | undefined)[][];
  /** For each member, the type that all its values have had, if that is `number` or `string`. */
  readonly types: (string | undefined)[];

  constructor(
    private readonly shape: Shape,
    first: Members,
    head: number,
  ) {
    this.heads = blankHeads(head, ROWS);
    this.columns = shape.names.map(() => []);
    this.types = shape.names.map((name) => ["number", "string"].find((type) => type === typeof first[name]));
  }

  /** Makes it the place where a call's records of its shape go. */
  open(call: Call, first: Members, output: Output | undefined): void {
    [this.shape.emit, call.emit] = this.shape.compiled.bind(this, call, output, first.constructor);
  }

  close(): void {
    this.room = 0;
    this.shape.emit = this.shape.compiled.plain;
  }

  /** A snapshot of a member whose type is not the usual one. */
  other(member: number, value: unknown): Stored | undefined {
    this.types[member] = undefined;
    return storeMember(value, this.shape.names[member]);
  }

  /** Drops the rows of the latest event. */
  undo(event: number): void {
    while (this.heads[2 * this.rows - 1] === event) this.rows--;
  }

  commands(): Commands {
    const columns = this.columns.map((values, member) => {
      values.length = this.rows;
      const type = this.types[member];
      if (type === "number") return numberColumn(values as number[]);
      return type === "string" ? textColumn(values as string[]) : columnOf(values);
    });
    return table(this.heads.subarray(0, 2 * this.rows), columns, this.shape.names);
  }
}
