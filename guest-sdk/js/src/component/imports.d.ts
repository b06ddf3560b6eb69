// The modules that the build provides: the WIT's imports as componentize-qjs maps them, and the project.

declare module "wasmill:operator/setup@0.1.0" {
  const setup: {
    config(): string;
    declareState(name: string, kind: string): number;
    setTtl(state: number, millis: bigint, domain: string): void;
    setVersion(state: number, version: number, oldest: number): void;
    declareOutput(name: string): number;
    selectFields(names: string[]): void;
    declareRole(role: string): void;
  };
  export default setup;
}

declare module "wasmill:operator/log@0.1.0" {
  const log: { write(level: string, message: string): void };
  export default log;
}

declare module "wasmill:operator/metrics@0.1.0" {
  const metrics: {
    declareCounter(name: string): number;
    declareGauge(name: string): number;
    add(counter: number, amount: bigint): void;
    set(gauge: number, value: number): void;
  };
  export default metrics;
}

declare module "wasmill:operator/column-state@0.1.0" {
  const columnState: import("../wire.js").Host;
  export default columnState;
}

declare module "wasmill:operator/attachment@0.1.0" {
  const attachment: { read(): Uint8Array };
  export default attachment;
}

declare module "wasmill:operator/output@0.1.0" {
  const output: { emit(output: number, value: Uint8Array): void };
  export default output;
}

declare module "wasmill:operator/window-records@0.1.0" {
  const windowRecords: { nextPage(): Uint8Array[] };
  export default windowRecords;
}

declare module "wasi:random/insecure@0.2.0" {
  const random: { getInsecureRandomU64(): bigint };
  export default random;
}

declare module "project-main" {}

/** `attached.ts` or `bundled.ts`. */
declare module "project-loader" {
  export function loadProject(): import("./project.js").Project;
}

/** `Places.lines`, which the build appends to a bundle that holds the project. */
declare function wasmillPlaces(): string;
