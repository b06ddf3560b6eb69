// Figures as people read them.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const WHOLE = new Intl.NumberFormat("en");
/** @type {[string, number][]} */
const TIME_UNITS = [
  ["y", 31_557_600_000],
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];
/** @type {[string, number][]} */
const SIZE_UNITS = [
  ["GB", 1e9],
  ["MB", 1e6],
  ["kB", 1e3],
];

/** @type {(value: number, units: [string, number][], smallest: string, digits: number) => string} */
function inUnits(value, units, smallest, digits) {
  const [name, scale] = units.find(([, scale]) => Math.abs(value) >= scale) ?? [smallest, 1];
  return `${Number((value / scale).toPrecision(digits))} ${name}`;
}

/** @param {number} value */
export const count = (value) => WHOLE.format(value);
/** @param {number} value */
export const compact = (value) => COMPACT.format(Math.round(value * 10) / 10);
/** @param {number} value */
export const rate = (value) => `${compact(value)}/s`;
/** @param {number} share */
export const percent = (share) => `${(share * 100).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;
/** @param {number} millis */
export const duration = (millis, digits = 2) => inUnits(millis, TIME_UNITS, "ms", digits);
/** @param {number} millis */
export const ago = (millis) =>
  millis < 500 ? "just now" : `${duration(Math.round(millis / 1000) * 1000)} ago`;
/** @param {number} bytes */
export const size = (bytes) => inUnits(bytes, SIZE_UNITS, "B", 3);
/** An event time, in UTC as the job's output has it. @param {number | null} time */
export const instant = (time) => {
  if (time === null) return null;
  const date = new Date(time);
  // A guest's timer may be beyond what a date can hold.
  return Number.isNaN(date.getTime()) ? `${time} ms` : date.toISOString().replace(/\.\d+Z/, "Z");
};
/** A time of day on the reader's clock. @param {number} time */
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
