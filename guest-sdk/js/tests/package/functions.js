// A function is an ordinary one in Node. `lint` runs this against the packed SDK.

import { aggregate, scalar, table } from "wasmill-sdk";

const label = scalar(["s text", "n integer?"], "text", (s, n) => `${s}:${n ?? 0}`);
const words = table(["line text"], ["word text"], (line) => line.split(" ").map((word) => ({ word })));
const total = aggregate(["x float"], "float", {
  create: () => 0,
  add: (sum, x) => sum + x,
  merge: (first, second) => first + second,
  result: (sum) => sum,
});

const found = JSON.stringify([label("a", null), [...words("a b")], total.add(total.create(), 2)]);
if (found !== '["a:0",[{"word":"a"},{"word":"b"}],2]') throw new Error(`the functions gave ${found}`);

// @ts-expect-error -- a parameter's type comes from its declaration
label(1, 1);
