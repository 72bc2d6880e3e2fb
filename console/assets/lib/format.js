// Figures as text. One that is not known is a dash, never a zero.

import { t } from "../i18n/index.js";

export const UNKNOWN = "–";

// Both languages write numbers and dates alike.
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const TIME_UNITS = /** @type {const} */ ([
  ["unit.days", 86_400_000],
  ["unit.hours", 3_600_000],
  ["unit.minutes", 60_000],
  ["unit.seconds", 1000],
]);

/** @param {Api.Maybe<number>} value */
export function count(value) {
  return value == null ? UNKNOWN : WHOLE.format(value);
}

/** @param {Api.Maybe<number>} value */
export function decimal(value) {
  return value == null || value >= 100 ? count(value) : SHORT.format(value);
}

/** @param {Api.Maybe<number>} value */
export function percent(value) {
  return value == null ? UNKNOWN : `${count(value)}%`;
}

/** @param {number} value */
export function compact(value) {
  return COMPACT.format(value);
}

/** @param {Api.Maybe<number>} value */
export function bytes(value) {
  if (value == null) return UNKNOWN;
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), BYTE_UNITS.length - 1);
  return `${decimal(value / 1024 ** power)} ${BYTE_UNITS[power]}`;
}

/**
 * In its two largest units.
 * @param {Api.Maybe<number>} millis
 */
export function duration(millis) {
  if (millis == null) return UNKNOWN;
  const index = TIME_UNITS.findIndex(([, size]) => millis >= size);
  const [unit, smaller] = [TIME_UNITS[index], TIME_UNITS[index + 1]];
  if (!unit) return t("unit.millis", { n: decimal(millis) });
  if (!smaller) return t(unit[0], { n: decimal(Math.round(millis / 100) / 10) });
  const whole = t(unit[0], { n: Math.floor(millis / unit[1]) });
  const rest = Math.floor((millis % unit[1]) / smaller[1]);
  return rest ? `${whole} ${t(smaller[0], { n: rest })}` : whole;
}

/**
 * How far from now, in whole seconds at the finest.
 * @param {number} at
 */
export function age(at) {
  return duration(Math.max(1, Math.round(Math.abs(Date.now() - at) / 1000)) * 1000);
}

/** @param {number} at */
export function relative(at) {
  return t(at > Date.now() ? "time.in" : "time.ago", { span: age(at) });
}

/**
 * Local time as `2025-03-01T14:30:00.000`.
 * @param {number} at
 */
function local(at) {
  const shifted = new Date(at - new Date(at).getTimezoneOffset() * 60_000);
  // A producer may claim any time of birth.
  return Number.isNaN(shifted.getTime()) ? String(at) : shifted.toISOString().slice(0, -1);
}

/** @param {number} at */
export function instant(at) {
  return local(at).replace("T", " ");
}

/** @param {number} at */
export function dateTime(at) {
  return instant(at).slice(0, 19);
}

/** @param {number} at */
export function clock(at) {
  return local(at).slice(11, 19);
}

/**
 * The value of an input for a local date and time.
 * @param {number} at
 */
export function inputTime(at) {
  return local(at).slice(0, 19);
}

/** @param {number} bits */
export function permission(bits) {
  const keys = /** @type {const} */ (["perm.none", "perm.write", "perm.read", "perm.both"]);
  return t(keys[(bits >> 1) & 3] ?? "perm.none");
}

/** @param {string[]} names */
export function list(names) {
  return names.join(t("list.separator"));
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} figure
 */
export function sum(items, figure) {
  return items.reduce((total, item) => total + figure(item), 0);
}
