/** Formats numbers, times and memories for display. */

/** @import { Memory } from "./types.js" */

import { h } from "./dom.js";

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

/** @type {(view: string, subject: string) => string} */
export const address = (view, subject) => `#/${view}/${encodeURIComponent(subject)}`;

/**
 * Draws a memory as a row of a list.
 * @param {Memory} memory
 * @param {(Node | string)[]} text
 */
export function row(memory, text = [preview(memory)]) {
  const details = joinWithDots(
    minute(memory.observed_at),
    memory.tier === "session" ? memory.session : memory.tier,
    memory.kind,
    memory.collection !== "default" && memory.collection,
    memory.agent && `via ${memory.agent}`,
    memory.pinned && "pinned",
    memory.superseded && "superseded",
  );
  return h(
    "a",
    { className: "row", href: address("memory", memory.id) },
    h("span", "gist", memory.author && h("b", {}, h("bdi", {}, memory.author), ": "), h("bdi", {}, ...text)),
    h("span", "quiet clipped", details),
  );
}
