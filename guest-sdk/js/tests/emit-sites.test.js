import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";

import * as acorn from "acorn";

import { rewriteEmits } from "../emit-sites.mjs";

/**
 * What a script emits, and how many of its calls went through a shape.
 * @param {string} code
 */
function run(code) {
  /** @type {string[]} */
  const emitted = [];
  let shaped = 0;
  const cx = { emit: (/** @type {unknown[]} */ ...all) => emitted.push(JSON.stringify(all)) };
  const wasmillShape = (/** @type {string[]} */ names) => ({
    emit(/** @type {typeof cx} */ receiver, /** @type {unknown[]} */ ...values) {
      shaped++;
      const record = Object.fromEntries(names.map((name, index) => [name, values[index]]));
      return receiver.emit(record, ...values.slice(names.length));
    },
  });
  runInNewContext(code, { cx, wasmillShape, n: 1 });
  return { emitted, shaped };
}

/** Each script, with the number of its calls that are rewritten. */
const SCRIPTS = {
  'cx.emit({ n, "a b": n++, c: (n++, n / 2), d: { e: "})" } }, "side");': 1,
  "cx.emit({\n  a: cx.emit({ n }),\n  b: `\n`,\n});": 2,
  'cx.emit("cx.emit({ n })");': 0,
  "cx.emit({ ...{ n } }); cx.emit({ [n]: n }); cx.emit({});": 0,
  "cx.emit({ a: 1, b: 2, a: 3 }); cx.emit({ b: 1, '0': 2 }); cx.emit({ __proto__: null });": 0,
  "cx.emit({ get a() { return 1; } }); cx.emit({ toJSON: () => 1 });": 0,
  "cx?.emit({ n }); cx.emit({ n }, 1, 2); cx.emit({ n }, ...[1]);": 0,
};

for (const [code, shaped] of Object.entries(SCRIPTS)) {
  test(`the same output from the same lines: ${JSON.stringify(code)}`, () => {
    const rewritten = rewriteEmits(code, acorn);
    assert.deepEqual(run(rewritten), { emitted: run(code).emitted, shaped });
    assert.equal(rewritten.split("\n").length, code.split("\n").length);
  });
}
