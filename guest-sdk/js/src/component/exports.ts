// The component's exports, in the world `sdk`. This is the entry of the bundle.

import { connect } from "./globals.js";

import { loadProject } from "project-loader";
import columnState from "wasmill:operator/column-state@0.1.0";
import metrics from "wasmill:operator/metrics@0.1.0";
import output from "wasmill:operator/output@0.1.0";
import setup from "wasmill:operator/setup@0.1.0";
import windowRecords from "wasmill:operator/window-records@0.1.0";

import { toBinary, toBytes, toUtf8 } from "../bytes.js";
import { decode, encode, encodeRecord, parse, parseKey } from "../codec.js";
import { Call } from "../context.js";
import { type Output, outputId } from "../emits.js";
import type { Definition } from "../functions.js";
import type { Counter, Gauge } from "../metrics.js";
import { type Aggregate, type Code, Operator, type WindowFunction } from "../roles.js";
import { Declared, Setup } from "../setup.js";
import { returned } from "../state.js";
import type { Window } from "../window.js";
import { type Column, wordsOf } from "../wire.js";
import { checkFinished, choose, fieldsOf, roleOf, savedBy } from "./choose.js";
import { Events } from "./events.js";
import { callFunction, mergeAccumulators } from "./functions.js";
import { describe } from "./stack.js";

interface Entry {
  key: string | null;
  value: Uint8Array;
}

const declared = new Declared();
const counters: [number, Counter][] = [];
const gauges: [number, Gauge][] = [];
// The host calls only the exports of the role that `open` declared.
let code: Operator & Aggregate<unknown> & WindowFunction;
let events: Events;
let definitions: Definition[];

/** Makes an exception the call's error, and reports its metrics. The host drops those of a failed call. */
function guarded<A extends unknown[], R>(
  body: (...args: A) => R,
  toError: (thrown: unknown) => unknown = describe,
): (...args: A) => R {
  return (...args) => {
    try {
      return body(...args);
    } catch (error) {
      // What an export throws is the WIT's error.
      throw toError(error);
    } finally {
      for (const [id, counter] of counters) {
        const amount = counter.take();
        if (amount) metrics.add(id, BigInt(amount));
      }
      for (const [id, gauge] of gauges) {
        const value = gauge.take();
        if (value !== undefined) metrics.set(id, value);
      }
    }
  };
}

function declare(opened: Code): void {
  setup.declareRole(roleOf(opened));
  for (const { id, name, kind, ttl, version, oldest } of declared.states) {
    setup.declareState(name, kind);
    if (ttl) setup.setTtl(id, BigInt(ttl[0]), ttl[1]);
    if (version > 0) setup.setVersion(id, version, oldest);
  }
  for (const name of declared.outputs) setup.declareOutput(name);
  const fields = fieldsOf(opened);
  if (fields) setup.selectFields(fields);
  if (opened instanceof Operator) events = new Events(opened as Operator, fields, declared);
  for (const [name, counter] of declared.counters) counters.push([metrics.declareCounter(name), counter]);
  for (const [name, gauge] of declared.gauges) gauges.push([metrics.declareGauge(name), gauge]);
}

const store = (value: unknown): Uint8Array => toBytes(encode(value));
const load = (bytes: Uint8Array, what = "the accumulator"): unknown => decode(toBinary(bytes), what);
const read = (record: Uint8Array): unknown => (code.raw ? record : load(record, "the record"));

export const lifecycle = {
  open: guarded(() => {
    const { classes } = loadProject();
    connect();
    if (!classes)
      throw new Error(
        "the component has only functions; an operator is the default export of `main.js` or `main.ts`",
      );
    const config = parse(setup.config(), "the config") as Record<string, unknown>;
    const opened: unknown = new (choose(classes, config))(new Setup(config, declared));
    code = opened as typeof code;
    declared.isOpen = false;
    declare(code);
  }),
};

export const columnHandler = {
  onColumns: guarded(
    (encoded: Uint8Array, keys: Column, fields: Column[], records: Uint8Array, now: bigint) => {
      const call = (declared.call = new Call(columnState, wordsOf(encoded), keys, Number(now)));
      try {
        return events.handle(call, fields, records);
      } finally {
        declared.call = undefined;
        call.end();
      }
    },
    (thrown) => ({ event: events.culprit, message: describe(thrown) }),
  ),
};

export const functions = {
  signatures: guarded(() => {
    const { functions: named } = loadProject();
    connect();
    definitions = [...named.values()];
    return Array.from(named, ([name, { kind, parameters, results }]) => ({
      name,
      kind,
      parameters,
      results,
    }));
  }),
  call: guarded((number: number, rows: number, columns: Column[]) =>
    callFunction(definitions[number], rows, columns),
  ),
  merge: guarded((number: number, accumulators: string, finish: boolean) =>
    mergeAccumulators(definitions[number], accumulators, finish),
  ),
};

export const snapshot = {
  keepsMemory: (): boolean => code instanceof Operator && code.save !== undefined,
  save: guarded(() =>
    savedBy(code).map(([key, value]): Entry => {
      if (key !== null) {
        if (typeof key !== "string") throw new TypeError("an entry's key must be from `cx.keyJson`, or null");
        decode(toUtf8(key), `the saved key ${key}, which should be from \`cx.keyJson\`,`);
      }
      return { key, value: store(value) };
    }),
  ),
  restore: guarded((entries: Entry[]) => {
    for (const { key, value } of entries) {
      if (!code.restore) throw new Error("the checkpoint holds what `save` gave, but there is no `restore`");
      code.restore(key, load(value, "the saved entry"));
    }
  }),
};

export const migration = {
  migrate: guarded((state: number, version: number, value: Uint8Array) => {
    const { label, migrations } = declared.states[state];
    const migrate = migrations[version];
    if (!migrate) throw new Error(`${label} has no migration from version ${String(version)}`);
    return store(migrate(load(value, `version ${String(version)} of ${label}`) as never));
  }),
};

export const aggregate = {
  create: guarded(() => store(returned(code.create(), "create"))),
  add: guarded((accumulator: Uint8Array, records: Uint8Array[]) =>
    store(records.reduce((sum, record) => returned(code.add(sum, read(record)), "add"), load(accumulator))),
  ),
  merge: guarded((first: Uint8Array, second: Uint8Array) =>
    store(returned(code.merge(load(first), load(second)), "merge")),
  ),
  result: guarded((accumulator: Uint8Array) => toBytes(encodeRecord(code.result(load(accumulator))))),
};

function* records(): Generator<unknown, void> {
  for (let page; (page = windowRecords.nextPage()).length > 0;) {
    for (const record of page) yield read(record);
  }
}

function emitRaw(record: Uint8Array, to?: Output): void {
  // Any other type would trap in the bindings, with no stack.
  if (!(record instanceof Uint8Array)) throw new TypeError("bytes must be a Uint8Array");
  output.emit(outputId(to), record);
}

export const windowFunction = {
  onWindow: guarded((key: string, bounds: [bigint, bigint] | null) => {
    const window: Window = {
      key: parseKey(key),
      bounds: bounds ? { start: Number(bounds[0]), end: Number(bounds[1]) } : undefined,
      // With no `return`, a loop that is left early does not close it, and the next gets the rest.
      records: Object.assign(records(), { return: undefined }),
      emit: (record, to) => {
        emitRaw(toBytes(encodeRecord(record)), to);
      },
      emitRaw,
    };
    // eslint-disable-next-line @typescript-eslint/no-confusing-void-expression -- it may return anything
    checkFinished(code.onWindow(window));
  }),
};
