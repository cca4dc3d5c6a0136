/** Forgets memories, once the user has seen everything that will go. */

/** @import { Findings, Memory } from "./types.js" */

import { ask } from "./actions.js";
import { call, hasCode } from "./api.js";
import { daemonCommand } from "./commands.js";
import { h } from "./dom.js";
import { counted, memories, number, preview, TIERS } from "./format.js";

const CHANGED =
  "Nothing was done: a memory was changed while the question was open. Look at it, and try again.";

/** @type {(listed: Memory[], count?: number) => HTMLElement} */
const named = (listed, count = listed.length) =>
  h(
    "ul",
    "named",
    ...listed.map((memory) =>
      h("li", {}, memory.pinned && h("b", {}, "Pinned: "), h("bdi", {}, preview(memory))),
    ),
    count > listed.length && h("li", "quiet", `and ${number(count - listed.length)} more`),
  );

/** @type {(title: string, findings: Findings) => HTMLElement[]} */
const section = (title, { count, memories }) =>
  count > 0 ? [h("p", {}, title), named(memories, count)] : [];

/** @param {Memory[]} chosen */
async function deleteAll(chosen) {
  /** @param {Memory[]} some */
  const batch = (some) =>
    call("batch", {
      ops: some.map(({ id, version }) => ({ op: "delete", args: { id, if_version: version } })),
    });
  try {
    await batch(chosen);
  } catch (error) {
    if (hasCode(error, "conflict")) throw new Error(CHANGED, { cause: error });
    if (!hasCode(error, "unsupported")) throw error;
    // Tiers on different backends need a batch each. Findings go before the turns that would take them along.
    for (const tier of TIERS.toReversed()) await batch(chosen.filter((memory) => memory.tier === tier));
  }
}

/**
 * Returns what was forgotten, in words, or nothing if the user kept the memories.
 * @param {string[]} ids
 */
export async function forget(ids) {
  const selection = { where: { id: ids } };
  const [{ memories: chosen }, plan] = await Promise.all([
    call("list", { ...selection, limit: ids.length, newest_first: true, fields: ["text"] }),
    call("forget.preview", selection),
  ]);
  if (chosen.length === 0) throw new Error("Nothing was done: someone else has just forgotten that.");
  const { deleted_findings: going, kept_findings: staying } = plan;
  const it = chosen.length + going.count === 1 ? "it" : "them";
  const replaces = chosen.some(({ links = [] }) =>
    links.some(({ type, to }) => type === "supersedes" && !ids.includes(to)),
  );
  const confirm = h("button", "danger", `Forget ${it}`);
  const question = [
    h("h2", {}, chosen.length === 1 ? "Forget this memory?" : `Forget ${memories(chosen.length)}?`),
    chosen.length > 1 &&
      plan.pinned > 0 &&
      h("p", {}, `This includes ${counted(plan.pinned, "pinned one")}.`),
    named(chosen.toSorted((a, b) => Number(b.pinned ?? false) - Number(a.pinned ?? false))),
    ...section("These findings were detected only there, and are forgotten too:", going),
    ...section("These findings stay, because they were pinned, edited or also stated elsewhere:", staying),
    replaces &&
      h("p", {}, "An older fact that was replaced stays superseded. You can make it current again."),
    h(
      "p",
      "quiet",
      `No agent will recall ${it} again, and this cannot be undone. The bytes are erased from the store within 24 hours, or at once by `,
      h("code", {}, daemonCommand("compact")),
      `. Backups, exports, imported files and agents' own transcripts keep their copies.`,
    ),
  ];
  if ((await ask(question, [h("button", {}, `Keep ${it}`), confirm])) !== confirm) return;

  const { deleted_findings: now } = await call("forget.preview", selection);
  const idsOf = (/** @type {Findings} */ { count, memories }) => `${count} ${memories.map(({ id }) => id)}`;
  if (idsOf(now) !== idsOf(going)) throw new Error(CHANGED);
  await deleteAll(chosen);
  return memories(chosen.length) + (going.count > 0 ? ` and ${counted(going.count, "linked finding")}` : "");
}
