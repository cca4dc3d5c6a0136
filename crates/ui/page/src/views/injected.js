/** Shows which memories the hooks gave to the agent during a session. */

/** @import { Injection, Memory } from "../types.js" */

import { address } from "../address.js";
import { call } from "../api.js";
import { h } from "../dom.js";
import { joinWithDots, memories, minute, preview } from "../format.js";
import { HOOK_STATE } from "../scope.js";

const MAX_MEMORIES = 2000;

/** @type {(injection: Injection, found: Map<string, Memory>) => HTMLElement} */
function note({ at, event, ids = [] }, found) {
  if (event === "compact")
    return h("p", "turn aside quiet", joinWithDots("The host compacted its context", minute(at)));
  const item = (/** @type {string} */ id) => {
    const memory = found.get(id);
    if (!memory) return h("li", "quiet", "A memory that has since been forgotten");
    const since = memory.superseded ? " (now superseded)" : (memory.edited_at ?? 0) > at && " (edited since)";
    return h(
      "li",
      {},
      h("a", { href: address("memory", id), dir: "auto" }, preview(memory)),
      since && h("span", "quiet", since),
    );
  };
  const title = `Injected ${event === "start" ? "as the briefing" : "with the prompt"}`;
  return h(
    "div",
    "turn aside injected",
    h("p", "quiet", h("b", {}, title), " · ", joinWithDots(memories(ids.length), minute(at))),
    h("ul", "named", ...ids.map(item)),
  );
}

/**
 * Returns a note for each injection between two times.
 * @param {string} session
 * @param {{from: number, to: number}} period
 * @param {AbortSignal} signal
 */
export async function injections(session, { from, to }, signal) {
  const record = { ...HOOK_STATE, session, key: "injected", peek: true };
  const log = JSON.parse(String((await call("get", record, { signal })).memory?.value ?? "[]"));
  /** @type {Injection[]} */
  const wanted = (Array.isArray(log) ? log : []).filter(
    (it) => it?.at >= from && it.at < to && (it.event === "compact" || it.ids?.length > 0),
  );
  const id = [...new Set(wanted.flatMap(({ ids = [] }) => ids))].slice(-MAX_MEMORIES);
  if (wanted.length === 0) return [];
  const page = await call("list", { where: { id }, limit: MAX_MEMORIES, fields: ["text"] }, { signal });
  const found = new Map(page.memories.map((memory) => [memory.id, memory]));
  return wanted.map((injection) => ({ at: injection.at, element: note(injection, found) }));
}
