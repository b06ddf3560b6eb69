// The suite's functions.

import { aggregate, scalar, table } from "wasmill-sdk";

export function check(n: number): void {
  if (n % 13 === 0) throw new Error(`refused ${n}`);
}

export const label = scalar(["s text", "n integer"], "text", (s, n) => {
  check(n);
  if (n === 77) throw new RangeError(`refused ${n}`);
  return `${s}:${2 * n}`;
});

export const half = scalar(["x float?"], "float", (x) => (x === null ? -1.5 : x / 2));

export const flip = scalar(["b boolean"], "boolean?", (b) => (b ? null : true));

export const wrap = scalar(["v any"], "any", (v) => [v]);

export const repeat = table(["s text", "n integer"], ["s text", "i integer"], function* (s, n) {
  for (let i = 0; i < n; i++) {
    yield { s, i };
    if (n === 13) check(n);
  }
});

/** The lowest and the highest. */
type Range = [number, number] | null;

const union = (a: Range, b: Range): Range =>
  a && b ? [Math.min(a[0], b[0]), Math.max(a[1], b[1])] : (a ?? b);

export const spread = aggregate(["n integer"], "integer?", {
  create: (): Range => null,
  add(range, n) {
    check(n);
    return union(range, [n, n]);
  },
  merge: union,
  result: (range) => range && range[1] - range[0],
});
