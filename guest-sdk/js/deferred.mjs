// Finds code that may leave work for later. Only the making of a snapshot runs what a top level has left.

const SIGNS = [
  /\b(?:await|queueMicrotask|fromAsync)\b/,
  // A promise's methods, after a dot or in brackets.
  /(?:\.|\[["'`])(?:then|catch|finally)\b/,
  // An object's own `then`, which a promise calls later.
  /\bthen"?(?:\(|:| =|,?\s*\})/,
  // An async generator waits at each `yield`.
  /\basync\s*(?:function\s*)?\*/,
];

/** @param {string} code As esbuild prints it. */
export function mayDefer(code) {
  return SIGNS.some((sign) => sign.test(code));
}
