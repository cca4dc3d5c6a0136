/** Formats numbers, times and memories for display. */

/** @import { Memory, Session } from "./types.js" */

export const TIERS = ["working", "session", "discovery", "user"];
export const KINDS = ["episodic", "semantic", "prospective", "procedural", "working"];

const PREVIEW_CHARACTERS = 500;

export const number = new Intl.NumberFormat(undefined, { maximumFractionDigits: 2 }).format;
export const day = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" }).format;
export const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" }).format;
export const minute = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" }).format;
export const second = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" }).format;

/** @type {(bytes: number) => string} */
export const megabytes = (bytes) => `${number(bytes / 1e6)} MB`;

/** @type {(count: number, one: string, many?: string) => string} */
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

/** @type {(count: number) => string} */
export const memories = (count) => counted(count, "memory", "memories");

/** @type {(...parts: (string | false | undefined)[]) => string} */
export const joinWithDots = (...parts) => parts.filter(Boolean).join(" · ");

/** @type {(memory: Memory) => string} */
export const preview = ({ text, key }) =>
  text?.slice(0, PREVIEW_CHARACTERS) || `(data${key ? ` under ${key}` : ""})`;

/** @type {(session: string) => boolean} */
export const isRandomName = (session) => /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(session);

/** @type {(info: Session) => string} */
export const sessionTitle = ({ session, opening }) => (isRandomName(session) && opening?.trim()) || session;

/**
 * Returns the time at which the local day `days` after `date` begins, or nothing for an empty date.
 * @type {(date: string, days: number) => number | undefined}
 */
export function midnight(date, days) {
  const time = new Date(`${date}T00:00`);
  return time.setDate(time.getDate() + days) || undefined;
}

/** @param {string} date */
export function endOfDay(date) {
  const next = midnight(date, 1);
  return next && next - 1;
}
