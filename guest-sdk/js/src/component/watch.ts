// Watches an attached top level for what would give each instance other results than one run in the build.

let isVarying = false;

const traps: ProxyHandler<(...args: unknown[]) => unknown> = {
  apply(target, receiver, args: unknown[]) {
    isVarying = true;
    return Reflect.apply(target, receiver, args);
  },
  construct(target, args: unknown[], newTarget) {
    if (args.length === 0) isVarying = true;
    return Reflect.construct(target, args, newTarget) as object;
  },
};

// The proxies stay for good, since the top level may keep one and compare it later. Only their traps go.
const watched = <F extends object>(original: F): F => new Proxy(original, traps as ProxyHandler<F>);
Math.random = watched(Math.random);
Date.now = watched(Date.now);
Date.prototype.constructor = globalThis.Date = watched(Date);

// QuickJS has this clock too, and its `now` cannot be replaced.
const { performance } = globalThis as { performance?: { now(): number } };
if (performance) {
  const now = watched(performance.now.bind(performance));
  Object.assign(globalThis, { performance: Object.create(performance, { now: { value: now } }) as object });
}

/**
 * Runs a top level, and throws if it has read the clock or drawn random numbers.
 *
 * The build tries each attached script, and makes a snapshot of one that fails, so no job meets this error.
 */
export function runWatched<R>(topLevel: () => R): R {
  const result = topLevel();
  delete traps.apply;
  delete traps.construct;
  if (isVarying) throw new Error("the top level reads the clock or draws random numbers");
  return result;
}
