// Bytes are held as strings, because QuickJS slices and joins those natively, and a loop over bytes is slow.

/* eslint-disable @typescript-eslint/no-deprecated -- `escape` and `unescape` are its only native way to UTF-8 */

/** A string with one character for each byte. */
export type Binary = string;

interface Base64Array extends Uint8Array {
  toBase64(): string;
}

const Base64Array = Uint8Array as unknown as { fromBase64(text: string): Uint8Array };
const BEYOND_ASCII = /[\x80-\uffff]/;

export function toBinary(bytes: Uint8Array): Binary {
  if (!(bytes instanceof Uint8Array)) throw new TypeError("bytes must be a Uint8Array");
  return atob((bytes as Base64Array).toBase64());
}

export function toBytes(binary: Binary): Uint8Array {
  return Base64Array.fromBase64(btoa(binary));
}

export function toUtf8(text: string): Binary {
  try {
    return BEYOND_ASCII.test(text) ? unescape(encodeURIComponent(text)) : text;
  } catch {
    throw new TypeError(`${JSON.stringify(text)} has half of a surrogate pair`);
  }
}

export function fromUtf8(binary: Binary): string {
  try {
    return BEYOND_ASCII.test(binary) ? decodeURIComponent(escape(binary)) : binary;
  } catch {
    throw new TypeError("it is not valid UTF-8");
  }
}

/** Whether it has no half of a surrogate pair. A string that crosses to the host must have none. */
export function isWellFormed(text: string): boolean {
  return (text as unknown as { isWellFormed(): boolean }).isWellFormed();
}

/** The text with a replacement character for each half of a surrogate pair. */
export function wellFormed(text: string): string {
  return (text as unknown as { toWellFormed(): string }).toWellFormed();
}
