// Not part of the suite: what `tests/languages/interpreted.rs` asks of an interpreted language.

import { type Context, Operator } from "wasmill-sdk";

interface Request {
  op: string;
  value: unknown;
}

function refuse(value: unknown): never {
  throw new RangeError(`no use for ${String(value)}`, { cause: new Error("the root of it") });
}

function descend(depth: number): number {
  return descend(depth + 1) + 1;
}

export class Probe extends Operator<Request> {
  fields = ["op", "value"];
  value = this.setup.value<unknown>("value");
  byValue = this.setup.map<unknown, unknown>("by_value");

  onRecord({ op, value }: Request, cx: Context): void {
    switch (op) {
      case "keep":
        this.value.set(cx, value);
        this.byValue.set(cx, value, value);
        cx.emit({ key: cx.key, value: this.value.get(cx), entries: [...this.byValue.entries(cx)] });
        break;
      case "text": {
        const bytes = new TextEncoder().encode(value as string);
        cx.emit({ bytes: bytes.length, cut: new TextDecoder().decode(bytes.subarray(0, -1)) });
        break;
      }
      case "swell":
        this.byValue.set(cx, 0, "x".repeat(value as number));
        this.byValue.get(cx, 0);
        this.value.set(cx, "x".repeat(value as number));
        break;
      case "nan":
        this.value.set(cx, [NaN]);
        break;
      case "set":
        this.value.set(cx, { seen: new Set([1]) });
        break;
      case "random":
        cx.emit({ random: Math.random() });
        break;
      case "recurse":
        descend(0);
        break;
      default:
        refuse(value);
    }
  }
}
