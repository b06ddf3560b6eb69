// The globals that an operator has beyond the language's own. There are no others of Node or a browser.

/** Writes to the job's log. */
// eslint-disable-next-line no-var -- only a `var` is a property of `globalThis`
declare var console: Record<"debug" | "log" | "info" | "warn" | "error", (...values: unknown[]) => void>;

/** Makes UTF-8. */
declare class TextEncoder {
  encode(text?: string): Uint8Array;
}

/** Reads UTF-8, and no other encoding. */
declare class TextDecoder {
  constructor(encoding?: string, options?: { fatal?: boolean });
  decode(bytes?: Uint8Array | ArrayBuffer): string;
}

declare function atob(base64: string): string;
declare function btoa(binary: string): string;
