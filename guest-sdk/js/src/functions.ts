// Plain functions for a manifest's expressions and aggregates. JavaScript has no types at run time, so each
// is declared with its own. The named exports of `main.js` or `main.ts` give them their names.

import { typeName } from "./codec.js";

interface Types {
  boolean: boolean;
  /** One beyond 2^53 is a bigint, as in a record. */
  integer: number;
  float: number;
  text: string;
  any: unknown;
}

/** A type. With `?` it may be null. */
type Type = keyof Types | `${keyof Types}?`;
/** A name and a type, such as `"n integer"`. */
type Named = `${string} ${Type}`;

type ValueOf<T> = T extends `${infer Base extends keyof Types}?`
  ? Types[Base] | null
  : Types[T & keyof Types];
type ResultOf<T> = ValueOf<T> | (T extends `integer${string}` ? bigint : never);
type Arguments<P> = {
  -readonly [Index in keyof P]: P[Index] extends `${string} ${infer T}` ? ValueOf<T> : never;
};
type Row<C extends string> = {
  [
    Column in C as Column extends `${infer Name} ${string}` ? Name : never
  ]: Column extends `${string} ${infer T}` ? ResultOf<T> : never;
};

/** An aggregate function. Its accumulator `A` is kept as JSON. */
export interface Fold<A, In extends unknown[], Out> {
  /** An accumulator of no rows. */
  create(): A;
  /** The accumulator with a row added. It may be changed in place. */
  add(accumulator: A, ...row: In): A;
  /** The accumulator of two parts, the earlier part first. */
  merge(first: A, second: A): A;
  result(accumulator: A): Out;
}

/** `functions.field` of the WIT. */
export interface Field {
  readonly name: string;
  readonly valueType: string;
  readonly nullable: boolean;
}

export type Body = (...row: unknown[]) => unknown;

/** A function with its types. */
export interface Definition {
  readonly kind: "scalar" | "table" | "aggregate";
  readonly parameters: Field[];
  readonly results: Field[];
  readonly code: Body | Fold<unknown, unknown[], unknown>;
}

/** By what each declaration returned. */
export const definitions = new WeakMap<object, Definition>();

const TYPES = ["boolean", "integer", "float", "text", "any"];

function fieldOf(name: string, type: unknown): Field {
  const valueType = String(type).replace(/\?$/, "");
  if (TYPES.includes(valueType)) return { name, valueType, nullable: valueType !== type };
  throw new TypeError(
    `there is no type ${String(type)}; there are ${TYPES.join(", ")}, each with an optional \`?\``,
  );
}

function fieldsOf(list: readonly string[]): Field[] {
  const parts = Array.isArray(list) ? list.map((named) => String(named).split(" ")) : undefined;
  if (parts?.every((words) => words.length === 2)) return parts.map(([name, type]) => fieldOf(name, type));
  throw new TypeError(
    'parameters and columns are arrays of a name and a type each, such as ["s text", "n integer"]',
  );
}

function checked<F>(body: F, what: string, refused = /Async|Generator/): F & Body {
  if (typeof body !== "function") throw new TypeError(`${what} must be a function`);
  if (refused.test(typeName(body)))
    throw new TypeError(`${what} must do its work before it returns, and an ${typeName(body)} does not`);
  return body as F & Body;
}

/** The same function with an identity of its own, so that it can be declared again with other types. */
function distinct<F extends Body>(body: F): F {
  return definitions.has(body) ? (body.bind(undefined) as F) : body;
}

function define<T extends object>(declared: T, definition: Omit<Definition, "code">): T {
  definitions.set(declared, { ...definition, code: declared as Definition["code"] });
  return declared;
}

/**
 * Declares a function that gives one value for each row, and returns it.
 *
 * A row with null for a parameter that has no `?` gives null, and is not passed on.
 */
export function scalar<const P extends readonly Named[], R extends Type>(
  parameters: P,
  result: R,
  body: (...row: Arguments<P>) => ResultOf<R>,
): (...row: Arguments<P>) => ResultOf<R> {
  const types = { parameters: fieldsOf(parameters), results: [fieldOf("result", result)] };
  return define(distinct(checked(body, "a scalar function")), { kind: "scalar", ...types });
}

/** Declares a function that yields or returns any number of rows, each an object, and returns it. */
export function table<const P extends readonly Named[], const C extends readonly Named[]>(
  parameters: P,
  columns: C,
  body: (...row: Arguments<P>) => Iterable<Row<C[number]>>,
): (...row: Arguments<P>) => Iterable<Row<C[number]>> {
  const types = { parameters: fieldsOf(parameters), results: fieldsOf(columns) };
  return define(distinct(checked(body, "a table function", /Async/)), { kind: "table", ...types });
}

/** Declares a function that gives one value for many rows, and returns its methods. */
export function aggregate<const P extends readonly Named[], R extends Type, A>(
  parameters: P,
  result: R,
  fold: Fold<A, Arguments<P>, ResultOf<R>>,
): Fold<A, Arguments<P>, ResultOf<R>> {
  const types = { parameters: fieldsOf(parameters), results: [fieldOf("result", result)] };
  for (const name of ["create", "add", "merge", "result"])
    checked(Reflect.get(fold, name), `an aggregate's \`${name}\``);
  const own = definitions.has(fold) ? (Object.create(fold) as typeof fold) : fold;
  return define(own, { kind: "aggregate", ...types });
}
