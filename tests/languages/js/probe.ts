// Not part of the suite: what `tests/languages/interpreted.rs` asks of an interpreted language.

import { type Context, Operator, millis } from "wasmill-sdk";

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
  list = this.setup.list<unknown>("list");
  outputs = ["first", "first", "second"].map((name) => this.setup.output(name));
  kept?: Context;

  onRecord({ op, value }: Request, cx: Context): unknown {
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
      case "lossy":
        this.value.set(
          cx,
          { bytes: new Uint8Array(1), promise: Promise.resolve(), date: new Date(NaN) }[value as string],
        );
        break;
      case "surrogate":
        this.byValue.set(cx, "\ud83d", 1);
        break;
      case "defer":
        return Promise.reject(new Error("unseen"));
      case "kept":
        (this.kept ??= cx).emit("kept");
        break;
      case "outputs":
        for (const [number, output] of this.outputs.entries()) cx.emit(number, output);
        break;
      case "dates":
        for (const time of [0, 1]) this.byValue.set(cx, new Date(time), time);
        for (const [key, time] of this.byValue.entries(cx)) if (time === 0) this.byValue.delete(cx, key);
        cx.emit([...this.byValue.entries(cx)]);
        break;
      case "floats":
        for (const key of [2 ** 62, 2n ** 62n, 1.5, -0]) this.byValue.set(cx, key, null);
        cx.emit(Array.from(this.byValue.entries(cx), ([key]) => key));
        break;
      case "replace":
        this.list.replace(cx, value as unknown[]);
        break;
      case "duration":
        cx.emit(millis(value as string));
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
    return undefined;
  }
}
