// Timers and durations. A time is an integer of milliseconds since 1970-01-01T00:00:00Z, as in `Date`.

/** The clock that a timer follows: the watermark, or the host's wall clock. */
export type Domain = "event" | "processing";

/** Text as in the manifest (`"250ms"`, `"10s"`, `"1h30m"`, `"7d"`), or a number of milliseconds. */
export type Duration = string | number;

/** A timer of one key. A key has at most one for each time and domain. */
export interface Timer {
  readonly time: number;
  readonly domain: Domain;
}

const UNITS: Record<string, number> = { ms: 1, s: 1_000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const LONGEST = 3_660_000 * UNITS.d;
const PART = /(\d+)\p{White_Space}*(ms|s|m|h|d)\p{White_Space}*/guy;

function parse(text: string): number | undefined {
  let [total, length] = [0, 0];
  for (const [part, count, unit] of text.matchAll(PART)) {
    total += Number(count) * UNITS[unit];
    length += part.length;
  }
  return length > 0 && length === text.length && total <= LONGEST ? total : undefined;
}

/** A duration in milliseconds. It must not be negative, nor as text over 10,000 years. */
export function millis(duration: Duration): number {
  const count = typeof duration === "string" ? parse(duration) : duration;
  if (typeof count === "number" && Number.isSafeInteger(count) && count >= 0) return count;
  throw new RangeError(`${String(duration)} is not a duration such as 250ms, 10s, 30m, 1h or 7d`);
}
