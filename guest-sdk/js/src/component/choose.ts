// Finds the class that the project exports, and checks what JavaScript cannot.

import { Aggregate, type Code, Operator, WindowFunction } from "../roles.js";
import type { Setup } from "../setup.js";

type CodeClass = new (setup: Setup) => Code;

/** Each role with its name in the WIT, and the methods that it must have. */
const ROLES = [
  [Operator, "operator", ["onRecord"]],
  [Aggregate, "aggregate", ["create", "add", "merge"]],
  [WindowFunction, "window-function", ["onWindow"]],
] as const;
const HANDLERS = ["onRecord", "onRight", "onTimer", "onBroadcast", "onWindow"];

function isCodeClass(value: unknown): value is CodeClass {
  return typeof value === "function" && ROLES.some(([role]) => value.prototype instanceof role);
}

/** The class, or the classes by name. */
export function choices(exported: unknown): CodeClass | Map<string, CodeClass> {
  if (isCodeClass(exported)) return exported;
  const named = typeof exported === "object" && exported !== null ? Object.entries(exported) : [];
  if (named.length > 0 && named.every(([, code]) => isCodeClass(code))) return new Map(named);
  throw new TypeError(
    "the default export must be a class that extends Operator, Aggregate or WindowFunction, or an object of " +
      "such classes",
  );
}

/** The class that the config asks for. The setting that names it is taken out of the config. */
export function choose(among: ReturnType<typeof choices>, config: Record<string, unknown>): CodeClass {
  if (!(among instanceof Map)) return among;
  const chosen = among.get(config.operator as string);
  if (!chosen)
    throw new Error(`set \`config.operator\` to one of "${[...among.keys()].sort().join('", "')}"`);
  delete config.operator;
  return chosen;
}

/** The code's role, once it is known to have the methods for it. */
export function roleOf(code: Code): string {
  const members = code as unknown as Record<string, unknown>;
  for (const name of HANDLERS) {
    if (/Async|Generator/.test(Object.prototype.toString.call(members[name]))) {
      throw new TypeError(`\`${name}\` can be neither async nor a generator; it hands records to \`emit\``);
    }
  }
  const [, role, methods] = ROLES.find(([base]) => code instanceof base) ?? ROLES[0];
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
