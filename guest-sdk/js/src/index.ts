/**
 * Write wasmill operators in JavaScript or TypeScript.
 *
 * An operator is a class, the state that it declares, a method for a record and one for a timer. Code in a
 * window is an `Aggregate` or a `WindowFunction`. The default export of `main.js` or `main.ts` is that class.
 * Its named exports may be functions for expressions: see `scalar`, `table` and `aggregate`.
 */

export type { Batch } from "./batch.js";
export type { Key } from "./codec.js";
export type { ListState, MapState } from "./collections.js";
export type { Context } from "./context.js";
export type { Output } from "./emits.js";
export { type Fold, aggregate, scalar, table } from "./functions.js";
export type { Counter, Gauge } from "./metrics.js";
export { Aggregate, Operator, WindowFunction } from "./roles.js";
export type { Setup, StateOptions } from "./setup.js";
export type { AggregatingState, ReducingState, ValueState } from "./state.js";
export { type Domain, type Duration, type Timer, millis } from "./time.js";
export type { Window } from "./window.js";
