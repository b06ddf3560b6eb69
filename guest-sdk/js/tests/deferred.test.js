import assert from "node:assert/strict";
import { test } from "node:test";

import { mayDefer } from "../deferred.mjs";

test("each way to leave work for later is found", () => {
  const scripts = [
    "await ready;",
    "ready.then(run);",
    "ready.catch(run);",
    "ready?.finally(run);",
    'ready["catch"](run);',
    "ready.then.call(ready, run);",
    "queueMicrotask(run);",
    "Array.fromAsync([1], run);",
    "Promise.resolve({ then() {} });",
    "Promise.resolve({ then: run });",
    "Promise.resolve({ then });",
    "async function* pages() {}",
    "class Book { async *pages() {} }",
  ];
  for (const script of scripts) assert.ok(mayDefer(script), script);
});

test("other code is not", () => {
  const scripts = ["try {} catch (error) {} finally {}", 'fail("open it, then read");', "price.catches;"];
  for (const script of scripts) assert.ok(!mayDefer(script), script);
});
