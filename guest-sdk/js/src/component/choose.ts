// Finds the class that the project exports, and checks what JavaScript cannot.

import { typeName } from "../codec.js";
import { Aggregate, type Code, Operator, WindowFunction } from "../roles.js";
import type { Setup } from "../setup.js";

type CodeClass = new (setup: Setup) => Code;

/** Each role with its name in the WIT, the methods that it must have, and those that it may have. */
const ROLES = [
  [Operator, "operator", [], ["onRecord", "onBatch", "onRight", "onTimer", "onBroadcast", "save", "restore"]],
  [Aggregate, "aggregate", ["create", "add", "merge"], ["result"]],
  [WindowFunction, "window-function", ["onWindow"], []],
] as const;

function deferred(handler: string): TypeError {
  return new TypeError(
    `${handler} can be neither async nor a generator; it must do its work before it returns`,
  );
}

/** Catches a handler that returns a promise or a generator. Nothing would run it, or see its exception. */
export function checkFinished(result: unknown): void {
  if (/Promise|Generator/.test(typeName(result))) throw deferred("a handler");
}

function isCodeClass(value: unknown): value is CodeClass {
  return typeof value === "function" && ROLES.some(([role]) => value.prototype instanceof role);
}

/** The class, or the classes by name. */
export type Choices = CodeClass | Map<string, CodeClass>;

export function choices(exported: unknown): Choices {
  if (isCodeClass(exported)) return exported;
  const named = typeof exported === "object" && exported !== null ? Object.entries(exported) : [];
  if (named.length > 0 && named.every(([, code]) => isCodeClass(code))) return new Map(named);
  throw new TypeError(
    "the default export must be a class that extends Operator, Aggregate or WindowFunction, or an object of " +
      "such classes",
  );
}

/** The class that the config asks for. The setting that names it is taken out of the config. */
export function choose(among: Choices, config: Record<string, unknown>): CodeClass {
  if (!(among instanceof Map)) return among;
  const chosen = among.get(config.operator as string);
  if (!chosen)
    throw new Error(`set \`config.operator\` to one of "${[...among.keys()].sort().join('", "')}"`);
  delete config.operator;
  return chosen;
}

function checkHandlers(operator: Operator): void {
  if (!operator.onBatch) {
    if (typeof operator.onRecord !== "function") throw new TypeError("the class has no method `onRecord`");
  } else if (operator.onRecord) {
    throw new TypeError(
      "the class has both `onRecord` and `onBatch`, and only one of them can get the records",
    );
  } else if (!operator.fields || operator.raw) {
    throw new TypeError(
      "`onBatch` gets a column for each name in `fields`, so the class needs those, and cannot be `raw`",
    );
  }
}

/** The code's role, once it is known to have the methods for it. */
export function roleOf(code: Code): string {
  const members = code as unknown as Record<string, unknown>;
  const [, role, methods, optional] = ROLES.find(([base]) => code instanceof base) ?? ROLES[0];
  for (const name of [...methods, ...optional]) {
    const refused = name === "save" ? /Async/ : /Async|Generator/;
    if (refused.test(typeName(members[name]))) throw deferred(`\`${name}\``);
  }
  if (code instanceof Operator && code.save && !code.restore) {
    throw new TypeError("the operator has `save` but no `restore`, so a job could not resume");
  }
  if (!["boolean", "undefined"].includes(typeof members.raw)) {
    throw new TypeError("`raw` must be true or false, since it says whether records arrive as bytes");
  }
  if (code instanceof Operator) checkHandlers(code as Operator);
  const missing = methods.find((name) => typeof members[name] !== "function");
  if (missing) throw new TypeError(`the class has no method \`${missing}\``);
  return role;
}

/** The fields that an operator selects, if it does. */
export function fieldsOf(code: Code): string[] | undefined {
  const fields: unknown = code instanceof Operator ? code.fields : undefined;
  if (fields === undefined) return undefined;
  if (Array.isArray(fields) && fields.every((name) => typeof name === "string")) return [...new Set(fields)];
  throw new TypeError('`fields` must be an array of names, such as ["user"]');
}

/** What an operator saves. A plain object, or nothing at all, must not pass for no entries. */
export function savedBy(operator: Operator): unknown[][] {
  const saved: unknown = operator.save ? operator.save() : [];
  const entries = Symbol.iterator in Object(saved) ? [...(saved as Iterable<unknown>)] : undefined;
  if (entries?.every((entry) => Array.isArray(entry))) return entries as unknown[][];
  throw new TypeError("`save` must give pairs of a key and a value, as a Map or `Object.entries` does");
}
