// Rewrites each `cx.emit({ user, page })` of a bundle into `SHAPE.emit(cx, user, page)`, on the same lines.
//
// Making that object and asking for its names is a quarter of all that QuickJS does for a small operator. If the
// receiver turns out not to be a `cx`, `Shape.emit` in `src/shape.ts` makes the object and the original call.

/** @import { AnyNode, CallExpression, Property } from "acorn" */

const MOST_MEMBERS = 64;

/**
 * Of code that it cannot parse, QuickJS says what is wrong and where.
 * @param {string} code
 * @param {typeof import("acorn")} acorn
 */
function parsed(code, acorn) {
  try {
    return acorn.parse(code, { ecmaVersion: "latest", sourceType: "module", preserveParens: true });
  } catch {
    return undefined;
  }
}

/**
 * Every call in a syntax tree.
 * @param {AnyNode | undefined} program
 */
function callsIn(program) {
  const calls = [];
  for (const pending = program ? [program] : []; pending.length > 0;) {
    const node = /** @type {AnyNode} */ (pending.pop());
    if (node.type === "CallExpression") calls.push(node);
    for (const child of Object.values(node).flat()) if (child?.type) pending.push(child);
  }
  return calls;
}

/**
 * The name of a member that is plain data. A function would take its own name from the member.
 * @param {Property} member
 */
function nameOf({ key, value, computed }) {
  if (computed || /Function|Class/.test(value.type)) return undefined;
  const name = key.type === "Identifier" ? key.name : key.type === "Literal" ? key.value : undefined;
  return typeof name === "string" && name !== "__proto__" ? name : undefined;
}

/**
 * The names that a call emits and the expressions that become the arguments, if it can be rewritten.
 * @param {CallExpression} call
 */
function siteOf({ callee, arguments: [record, ...rest], optional }) {
  if (callee.type !== "MemberExpression" || callee.computed || callee.optional || optional) return undefined;
  const { object, property } = callee;
  if (object.type !== "Identifier" || property.type !== "Identifier" || property.name !== "emit")
    return undefined;
  if (record?.type !== "ObjectExpression" || rest.length > 1 || rest[0]?.type === "SpreadElement")
    return undefined;
  const members = record.properties.filter((member) => member.type === "Property");
  const names = members.map(nameOf).filter((name) => name !== undefined);
  if (names.length !== record.properties.length || names.length === 0 || names.length > MOST_MEMBERS)
    return undefined;
  // An object has each name once, and those that are integers first.
  const order = Object.keys(Object.fromEntries(names.map((name) => [name, 0])));
  if (names.some((name, index) => name !== order[index])) return undefined;
  return { names, parts: [object, ...members.map(({ value }) => value), ...rest] };
}

/**
 * @param {string} code
 * @param {typeof import("acorn")} acorn
 */
export function rewriteEmits(code, acorn) {
  /** @type {[start: number, end: number, text: string][]} */
  const edits = [];
  /** @type {string[]} */
  const variables = [];
  for (const call of callsIn(parsed(code, acorn))) {
    const site = siteOf(call);
    if (!site) continue;
    const variable = `wasmillShape${variables.length}`;
    variables.push(`var ${variable};`);
    const shape = `(${variable} ??= wasmillShape(${JSON.stringify(site.names)}))`;
    let end = call.start;
    for (const [index, part] of site.parts.entries()) {
      edits.push([end, part.start, index === 0 ? `${shape}.emit(` : ","]);
      end = part.end;
    }
    edits.push([end, call.end, ")"]);
  }
  let rewritten = "";
  let done = 0;
  for (const [start, end, text] of edits.sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
    rewritten += code.slice(done, start) + text + code.slice(start, end).replace(/[^\n]/g, "");
    done = end;
  }
  return `${rewritten}${code.slice(done)}${variables.join("")}`;
}
