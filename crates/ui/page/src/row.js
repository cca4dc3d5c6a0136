/** Draws a memory as a row of a list. */

/** @import { Memory } from "./types.js" */

import { address } from "./address.js";
import { h } from "./dom.js";
import { isRandomName, joinWithDots, minute, preview } from "./format.js";
import { GLOBAL, placeName, scopeName } from "./scope.js";

/** The large fields that a row needs. */
export const ROW_FIELDS = ["text", "meta"];

/**
 * Returns the file and line that a note was imported from.
 * @param {Memory["meta"]} meta
 */
export const citation = (meta) =>
  typeof meta?.file === "string" && (typeof meta.line === "number" ? `${meta.file}:${meta.line}` : meta.file);

/**
 * @param {Memory} memory
 * @param {(Node | string)[]} text
 */
export function row(memory, text = [preview(memory)]) {
  const source = citation(memory.meta);
  const tags = [
    (memory.collection !== GLOBAL || scopeName()) && placeName(memory.collection),
    memory.pinned && "pinned",
    memory.superseded && "superseded",
  ];
  const details = joinWithDots(
    source && source.split("/").slice(-2).join("/"),
    minute(memory.observed_at),
    memory.tier === "session" && !isRandomName(memory.session ?? "") ? memory.session : memory.tier,
    memory.kind,
    memory.agent && `via ${memory.agent}`,
  );
  return h(
    "a",
    { className: memory.superseded ? "row superseded" : "row", href: address("memory", memory.id) },
    h("span", "gist", memory.author && h("b", {}, h("bdi", {}, memory.author), ": "), h("bdi", {}, ...text)),
    h("span", "quiet clipped", ...tags.map((tag) => tag && h("bdi", "tag", tag)), details),
  );
}
