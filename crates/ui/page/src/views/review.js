/** The review view shows pairs of facts that may conflict, and lets the user decide which holds. */

/** @import { Memory, Pair, ViewFactory } from "../types.js" */

import { Actions } from "../actions.js";
import { current, withParams } from "../address.js";
import { call, oneAtATime } from "../api.js";
import { empty, h, show } from "../dom.js";
import { isOfGraph, keepBoth, replace } from "../facts.js";
import { preview } from "../format.js";
import { row, ROW_FIELDS } from "../row.js";
import { chosenCollections, GLOBAL } from "../scope.js";
import { modelNotice } from "../status.js";

const QUOTED_CHARACTERS = 80;

/** @param {Memory} memory */
const quoted = (memory) => h("q", {}, preview(memory).slice(0, QUOTED_CHARACTERS));

/** @type {(pair: Pair, actions: Actions) => HTMLElement} */
function pairCard({ earlier, later }, actions) {
  /** @type {(name: string, decide: typeof replace, one: Memory, other: Memory) => HTMLElement} */
  const choice = (name, decide, one, other) =>
    actions.button(name, async () => {
      const undo = await decide(one, other);
      const verb = decide === replace ? " replaces " : " holds together with ";
      return [h("span", {}, quoted(one), verb, quoted(other), "."), actions.button("Undo", undo)];
    });
  /** @type {(title: string, memory: Memory) => HTMLElement} */
  const side = (title, memory) => h("div", {}, h("h2", "quiet", title), row(memory));
  return h(
    "section",
    "card stack pair",
    h("div", "columns", side("Earlier", earlier), side("Later", later)),
    (earlier.collection === GLOBAL) !== (later.collection === GLOBAL) &&
      h("p", "quiet", "One of these is global. If it is replaced, no project's agents get it any more."),
    [earlier, later].some((it) => it.superseded || isOfGraph(it))
      ? h(
          "p",
          "quiet",
          "There is nothing to decide: one of these is superseded, or part of a knowledge graph.",
        )
      : h(
          "div",
          "line",
          choice("Later replaces earlier", replace, later, earlier),
          choice("Both hold", keepBoth, later, earlier),
          choice("Earlier replaces later", replace, earlier, later),
        ),
  );
}

/**
 * Returns the pair that the user has chosen, in the form of the daemon's suggestions.
 * @param {string[]} id
 * @param {AbortSignal} signal
 */
async function chosenPair(id, signal) {
  const [earlier, later] = (await call("list", { where: { id }, fields: ROW_FIELDS }, { signal })).memories;
  return { pairs: earlier && later ? [{ earlier, later, similarity: null }] : [], cursor: null };
}

/** @type {ViewFactory} */
export function review(_subject, signal) {
  const list = h("div", "stack");
  const refresh = oneAtATime(async () => {
    const collections = await chosenCollections({ withGlobal: true });
    const { before, pair: chosen } = current().params;
    const { pairs, cursor } = chosen
      ? await chosenPair(chosen.split(","), signal)
      : await call("conflicts", { collections, cursor: before }, { signal });
    const none = cursor ? "No pairs among these facts" : before ? "No more pairs" : "Nothing to review";
    show(
      list,
      ...pairs.map((pair) => pairCard(pair, actions)),
      pairs.length === 0 && h("div", "card", empty(none)),
      h(
        "div",
        "line",
        before && h("a", { className: "button", href: withParams({ before: "" }) }, "Newest facts"),
        cursor && h("a", { className: "button", href: withParams({ before: cursor }) }, "Older facts"),
      ),
    );
  });
  const actions = new Actions(refresh);
  const about =
    "Agents get both facts of a pair. A replaced fact leaves their searches, and stays in its history. To review another pair, tick its two facts in Search.";
  const outcome = h("div", "sticky", ...actions.elements);
  return {
    element: h(
      "div",
      "view",
      h("h1", {}, "Facts that may conflict"),
      h("p", "quiet", about),
      modelNotice(signal),
      outcome,
      list,
    ),
    refresh,
  };
}
