/** Shows how a fact has changed, and makes a superseded one current again. */

/** @import { Chain, Memory } from "../types.js" */

import { ask } from "../actions.js";
import { call } from "../api.js";
import { card, h } from "../dom.js";
import { keepBoth, replace } from "../facts.js";
import { preview } from "../format.js";
import { row } from "../row.js";

const MAX_SHOWN = 200;

/** @type {(id: string, chain: Chain) => HTMLElement | false} */
export function historyCard(id, { memories, truncated }) {
  const rows = memories
    .slice(-MAX_SHOWN)
    .toReversed()
    .map((memory) => Object.assign(row(memory), { ariaCurrent: memory.id === id ? "true" : null }));
  return (
    rows.length > 1 &&
    card(
      "History, newest first",
      h("div", "history", ...rows),
      (truncated || memories.length > MAX_SHOWN) &&
        h("p", "quiet", "Older versions exist than are shown here."),
    )
  );
}

/** @param {Memory} memory */
export async function makeCurrent(memory) {
  const { id } = memory;
  const chain = (await call("history", { id, fields: ["text"] })).memories;
  const later = chain.slice(chain.findIndex((it) => it.id === id) + 1);
  const successors = later.filter((it) => !it.superseded);
  const [both, retire] = [h("button", {}, "Both hold"), h("button", "primary", "Replace the newer")];
  const question = [
    h("h2", {}, "Does the newer fact still hold?"),
    h("ul", "named", ...successors.map((it) => h("li", {}, h("bdi", {}, preview(it))))),
  ];
  const answer =
    successors.length > 0 ? await ask(question, [h("button", {}, "Cancel"), both, retire]) : both;
  if (answer !== both && answer !== retire) return;

  await call("update", { id, unset: ["superseded"] });
  if (answer === retire) {
    // The old links would make the history a circle.
    for (const { id: from } of later) await call("unlink", { from, to: id, type: "supersedes" });
  }
  for (const successor of successors) await (answer === retire ? replace : keepBoth)(memory, successor);
  return ["This memory is current again."];
}
