// What an operator declares when it is opened.

import { ListState, MapState } from "./collections.js";
import type { Call } from "./context.js";
import { Output } from "./emits.js";
import { Counter, Gauge } from "./metrics.js";
import {
  AggregatingState,
  type Handle,
  type Kind,
  type ReducingState,
  ValueState,
  returned,
} from "./state.js";
import { type Domain, type Duration, millis } from "./time.js";

/** The last argument of the methods that declare state. */
export interface StateOptions {
  /** Each value, element or entry expires when the watermark is this far past its last write. */
  eventTimeTtl?: Duration;
  /** Each value, element or entry expires this long after its last write, by the wall clock. */
  processingTimeTtl?: Duration;
  /** The version in which values are written. It is 0 otherwise. */
  version?: number;
  /** For earlier versions, with no gap: what makes a value of that version one of the current. */
  migrations?: Partial<Record<number, (old: never) => unknown>>;
}

/** What the host is told about a state. */
export interface Declaration extends Handle {
  readonly name: string;
  readonly ttl?: [number, Domain];
  readonly version: number;
  readonly oldest: number;
  readonly migrations: Required<StateOptions>["migrations"];
}

/** All that an operator has declared. */
export class Declared {
  readonly states: Declaration[] = [];
  readonly outputs: string[] = [];
  readonly counters = new Map<string, Counter>();
  readonly gauges = new Map<string, Gauge>();
  isOpen = true;
  /** The call that is under way. */
  call?: Call;
}

const OPTIONS = ["eventTimeTtl", "processingTimeTtl", "version", "migrations"];

function declaration(id: number, name: string, kind: Kind, options: StateOptions): Declaration {
  const label = `the state \`${name}\``;
  const { eventTimeTtl, processingTimeTtl, version = 0, migrations = {} } = options;
  const unknown = Object.keys(options).find((option) => !OPTIONS.includes(option));
  if (unknown)
    throw new TypeError(`${label} has the unknown option ${unknown}; there are ${OPTIONS.join(", ")}`);
  if (eventTimeTtl !== undefined && processingTimeTtl !== undefined) {
    throw new TypeError(`${label} can expire in event time or in processing time, but not in both`);
  }
  if (!Number.isInteger(version) || version < 0 || version > 0xffff) {
    throw new RangeError(`the version of ${label} must be an integer from 0 to 65535`);
  }
  const earlier = Object.keys(migrations).map(Number);
  const oldest = version - earlier.length;
  if (oldest < 0 || earlier.some((old, index) => old !== oldest + index)) {
    throw new RangeError(
      `${label} is at version ${String(version)}, so its migrations must be from the versions just below ` +
        `that, with no gap, and not from ${earlier.join(", ")}`,
    );
  }
  const [ttl, domain] = [
    eventTimeTtl ?? processingTimeTtl,
    eventTimeTtl === undefined ? "processing" : "event",
  ] as const;
  return {
    id,
    name,
    kind,
    label,
    version,
    oldest,
    migrations,
    ttl: ttl === undefined ? undefined : [millis(ttl), domain],
  };
}

/**
 * Gives an operator its config, and takes its declarations while it is constructed.
 *
 * A state's name finds it again in a checkpoint. An output or metric that is declared again is the same one.
 */
export class Setup<Config = Record<string, unknown>> {
  readonly #declared: Declared;

  constructor(
    /** The node's `config` table from the manifest. */
    readonly config: Config,
    declared: Declared,
  ) {
    this.#declared = declared;
  }

  /** Declares one value for each key. */
  value<T>(name: string, options?: StateOptions): ValueState<T> {
    return this.#value(name, "value", options);
  }

  /** Declares a list for each key. */
  list<T>(name: string, options?: StateOptions): ListState<T> {
    return new ListState(this.#declare(name, "list", options));
  }

  /** Declares an ordered map for each key. */
  map<K, T>(name: string, options?: StateOptions): MapState<K, T> {
    return new MapState(this.#declare(name, "map", options));
  }

  /** Declares one value for each key, into which `reduce` folds further values. */
  reducing<T>(name: string, reduce: (a: T, b: T) => T, options?: StateOptions): ReducingState<T> {
    return new AggregatingState(this.#value<T>(name, "reducing", options), (earlier, value) =>
      earlier === undefined ? value : returned(reduce(earlier, value), "reduce"),
    );
  }

  /** Declares one accumulator for each key. `create` makes it, and `add` returns it with an input. */
  aggregating<T, In>(
    name: string,
    create: () => T,
    add: (accumulator: T, input: In) => T,
    options?: StateOptions,
  ): AggregatingState<T, In> {
    return new AggregatingState(this.#value<T>(name, "aggregating", options), (earlier, input) =>
      returned(add(earlier === undefined ? create() : earlier, input), "add"),
    );
  }

  /** Declares a list for each parallel instance. A rescale splits the elements evenly. */
  splitList<T>(name: string, options?: StateOptions): ListState<T> {
    return new ListState(this.#declare(name, "split-list", options));
  }

  /** Declares a list for each parallel instance. A restore gives every instance the elements of all. */
  unionList<T>(name: string, options?: StateOptions): ListState<T> {
    return new ListState(this.#declare(name, "union-list", options));
  }

  /** Declares a map that every instance holds a copy of. Only `onBroadcast` may write to it. */
  broadcast<K, T>(name: string, options?: StateOptions): MapState<K, T> {
    return new MapState(this.#declare(name, "broadcast", options));
  }

  /** Declares a side output, which the manifest reads as `OPERATOR.name`. */
  output(name: string): Output {
    const { outputs } = this.#open(name);
    if (!outputs.includes(name)) outputs.push(name);
    return new Output(outputs.indexOf(name) + 1);
  }

  /** Declares a figure that only grows. */
  counter(name: string): Counter {
    return once(this.#open(name).counters, name, new Counter(this.#declared));
  }

  /** Declares a figure that is set. */
  gauge(name: string): Gauge {
    return once(this.#open(name).gauges, name, new Gauge(this.#declared));
  }

  #open(name: string): Declared {
    if (typeof name !== "string") throw new TypeError("a declaration takes a name as its first argument");
    if (!this.#declared.isOpen)
      throw new Error(`\`${name}\` must be declared in a field or in the constructor`);
    return this.#declared;
  }

  #value<T>(name: string, kind: Kind, options?: StateOptions): ValueState<T> {
    return new ValueState(this.#declare(name, kind, options));
  }

  #declare(name: string, kind: Kind, options: StateOptions = {}): Declaration {
    const { states } = this.#open(name);
    const state = declaration(states.length, name, kind, options);
    if (states.some((other) => other.name === name)) throw new Error(`${state.label} is declared twice`);
    states.push(state);
    return state;
  }
}

function once<M>(metrics: Map<string, M>, name: string, fresh: M): M {
  const metric = metrics.get(name) ?? fresh;
  metrics.set(name, metric);
  return metric;
}
