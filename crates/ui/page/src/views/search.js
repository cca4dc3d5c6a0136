/**
 * The search view shows hits and their scores while the user types. With no query it lists every memory,
 * newest first.
 */

/** @import { ViewFactory } from "../types.js" */

import { Actions } from "../actions.js";
import { bindParams, current, setParams } from "../address.js";
import { call, oneAtATime } from "../api.js";
import {
  addOptions,
  dateInput,
  empty,
  h,
  labelled,
  options,
  questionInput,
  show,
  ticked,
  withArrows,
} from "../dom.js";
import { counted, day, endOfDay, joinWithDots, KINDS, memories, midnight, TIERS } from "../format.js";
import { hitRow } from "../hit.js";
import { keepScroll, positionIn } from "../positions.js";
import { row, ROW_FIELDS } from "../row.js";
import { scopeSelection } from "../scope.js";
import { Scroller } from "../scroller.js";
import { MAX_TICKED, Ticks } from "../ticks.js";
import { firstMemory } from "./welcome.js";

const PAGE_HITS = 50;
const MAX_HITS = 500;

function createControls() {
  const choice = (/** @type {string[]} */ values) =>
    h("select", {}, h("option", { value: "" }, "any"), ...options(values));
  const { agent } = current().params;
  return {
    q: questionInput("Search", "Ask, or type a few words"),
    tier: choice(TIERS),
    kind: choice(KINDS),
    agent: choice(agent ? [agent] : []),
    since: dateInput(),
    until: dateInput(),
    as_of: dateInput(),
    global: h("input", { type: "checkbox" }),
  };
}

/** @param {ReturnType<createControls>} controls */
async function selectionOf({ tier, kind, agent, since, until, as_of, global }) {
  const { collections, where } = await scopeSelection({ withGlobal: global.checked });
  const [$gte, $lt] = [midnight(since.value, 0), midnight(until.value, 1)];
  const observed_at = $gte || $lt ? { $gte, $lt } : undefined;
  return {
    collections,
    tiers: tier.value ? [tier.value] : undefined,
    where: { ...where, kind: kind.value || undefined, agent: agent.value || undefined, observed_at },
    as_of: endOfDay(as_of.value),
  };
}

/**
 * Returns the hits that are relevant or have a word of the query, and apart from them the nearest others.
 * @param {object} args
 * @param {AbortSignal} signal
 */
async function splitHits(args, signal) {
  const [all, relevant] = await Promise.all([
    call("recall", { ...args, peek: true, explain: true, fields: ROW_FIELDS }, { signal }),
    call("recall", { ...args, peek: true, only_relevant: true, fields: [] }, { signal }),
  ]);
  const ids = new Set(relevant.hits.map(({ memory }) => memory.id));
  const good = all.hits.filter(({ memory, matched = [] }) => ids.has(memory.id) || matched.length > 0);
  return { ...all, good, weak: all.hits.filter((hit) => !good.includes(hit)) };
}

/** @type {ViewFactory} */
export function search(_subject, signal) {
  const element = h("div", "view full");
  const controls = createControls();
  const hits = withArrows(h("div", { className: "panel", hidden: true }), controls.q);
  const restoreHits = keepScroll(hits, () => positionIn("hits"), signal);
  const summary = h("p", { className: "quiet", role: "status" });
  const refresh = oneAtATime(() => (controls.q.value.trim() ? showHits() : showAll()));
  const actions = new Actions(refresh);
  const ticks = new Ticks(element, actions, listAll);
  const scroller = new Scroller((memory) => ticks.beside(memory, row(memory)), signal);
  /** @type {string[]} */
  let hitIds = [];

  const asOfNote = () => {
    const time = endOfDay(controls.as_of.value);
    return time !== undefined && `as known on ${day(time)}`;
  };
  /** @type {(name: string, params: Record<string, string>) => HTMLElement} */
  const moreButton = (name, params) =>
    h("button", { className: "more", onclick: () => (setParams(params), refresh()) }, name);

  async function showHits() {
    const { params } = current();
    const limit = Math.min(MAX_HITS, Math.max(PAGE_HITS, parseInt(params.hits ?? "") || 0));
    const args = { ...(await selectionOf(controls)), query: controls.q.value, limit };
    const { good, weak, notice, unembedded } = await splitHits(args, signal);
    const shownWeak = params.weak ? weak : [];
    const mayHaveMore = good.length + weak.length === limit && weak.length < PAGE_HITS / 2;
    const rows = (/** @type {typeof good} */ some) =>
      some.map((hit) => ticks.beside(hit.memory, hitRow(hit)));
    [hits.hidden, scroller.element.hidden] = [false, true];
    show(
      hits,
      ...rows(good),
      good.length === 0 && empty("Nothing matches"),
      shownWeak.length > 0 && h("h2", "more", "Weak matches, which an agent would not get"),
      ...rows(shownWeak),
      weak.length > shownWeak.length &&
        moreButton(`Show ${counted(weak.length, "weak match", "weak matches")}`, { weak: "yes" }),
      mayHaveMore &&
        limit < MAX_HITS &&
        moreButton(`Look beyond the first ${limit}`, { hits: `${limit + PAGE_HITS}` }),
    );
    hitIds = [...good, ...shownWeak].map(({ memory }) => memory.id);
    ticks.update(hitIds.length);
    const caveat =
      notice ?? (unembedded > 0 && `${memories(unembedded)} can be found only by keyword so far`);
    show(
      summary,
      joinWithDots(
        mayHaveMore ? `The best ${good.length} hits` : counted(good.length, "hit"),
        asOfNote(),
        caveat,
      ),
    );
    restoreHits();
  }

  async function showAll() {
    const position = positionIn("all");
    const selection = await selectionOf(controls);
    const { count } = await call("count", selection, { signal });
    const isFiltered = Object.keys(current().params).length > 0;
    [hits.hidden, scroller.element.hidden] = [count > 0, count === 0];
    show(hits, count === 0 && (isFiltered ? empty("Nothing matches") : firstMemory()));
    show(summary, count > 0 && joinWithDots(`${memories(count)}, newest first`, asOfNote()));
    ticks.update(count);
    if (count > 0) await scroller.load(selection, count, position);
  }

  async function listAll() {
    if (!hits.hidden) return hitIds;
    const args = { ...(await selectionOf(controls)), newest_first: true, limit: MAX_TICKED, fields: [] };
    return (await call("list", args, { signal })).memories.map(({ id }) => id);
  }

  async function listAgents() {
    const { agents } = await call(
      "analytics",
      { ...(await scopeSelection({ withGlobal: true })), limit: 1 },
      { signal },
    );
    addOptions(
      controls.agent,
      agents.map(({ value }) => String(value)),
    );
  }

  bindParams(controls, () => {
    const { hits: limit, weak } = current().params;
    if (limit || weak) setParams({ hits: "", weak: "" });
    positionIn("all").top = positionIn("all").selected = hits.scrollTop = 0;
    refresh();
  });
  controls.agent.addEventListener("focus", listAgents);
  controls.q.addEventListener("keydown", (event) => {
    if (event.isComposing || (event.key !== "ArrowDown" && event.key !== "Enter")) return;
    event.preventDefault();
    (hits.hidden ? scroller.element : hits.querySelector("a"))?.focus();
  });
  listAgents();

  const { tier, kind, agent, since, until, as_of } = controls;
  const filters = Object.entries({
    Tier: tier,
    Kind: kind,
    Agent: agent,
    From: since,
    To: until,
    "As of": as_of,
  });
  show(
    element,
    controls.q,
    h("div", "fields filters", ...filters.map(([name, control]) => labelled(name, control))),
    h(
      "div",
      "line summary",
      summary,
      current().params.project && ticked("With global memories", controls.global),
      ticks.element,
    ),
    ...actions.elements,
    hits,
    scroller.element,
  );
  return { element, refresh };
}
