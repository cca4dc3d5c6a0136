/**
 * The search view shows hits and their scores while the user types. With no query it lists every memory,
 * newest first.
 */

/** @import { Hit, ViewFactory } from "../types.js" */

import { call, oneAtATime } from "../api.js";
import { bar, empty, firstMemory, h, labelled, options, show, tinted, withArrows } from "../dom.js";
import { counted, joinWithDots, preview, KINDS, memories, row, TIERS } from "../format.js";
import { Scroller } from "../scroller.js";

const HITS = 50;
const SEARCHED_CHARACTERS = 5000;
/** A part is a word, or the text between two words. A row fits about one part in every 20 pixels. */
const PX_PER_PART = 20;
const SHOWN_PARTS = 250;
const LEADING_PARTS = 6;

/** The parts of a score. */
const REASONS = Object.entries({
  words: "It has the question's words",
  meaning: "Its meaning is near the question's",
  neighbours: "The turns around it match",
  session: "Another turn of its session matches",
  author: "The question names its author",
  date: "It is from the time that the question names",
  when: "The question asks when, and it mentions a time",
  exact: "It has the question's names and codes as written",
});

/** The form's state survives a visit to another view, and is not stored in the browser's history. */
const formState = { query: "", tier: "", kind: "", agent: "", since: "", until: "" };
const scrollState = { top: 0, selected: 0 };

/** @type {(date: string, days: number) => number | undefined} */
function midnight(date, days) {
  const time = new Date(`${date}T00:00`);
  return time.setDate(time.getDate() + days) || undefined;
}

function selection() {
  const [$gte, $lt] = [midnight(formState.since, 0), midnight(formState.until, 1)];
  const observed_at = $gte || $lt ? { $gte, $lt } : undefined;
  const where = { kind: formState.kind || undefined, agent: formState.agent || undefined, observed_at };
  return { tiers: formState.tier ? [formState.tier] : undefined, where };
}

/**
 * The daemon matches by stem but reports the query's word, so words with other endings are marked too.
 * @type {(word: string, matched: string) => boolean}
 */
function isFormOf(word, matched) {
  const [shorter, longer] = word.length < matched.length ? [word, matched] : [matched, word];
  const stem = shorter.slice(0, Math.max(4, shorter.length - 2));
  return word === matched || (stem.length > 2 && longer.startsWith(stem) && longer.length - stem.length < 6);
}

const WORDS = new Intl.Segmenter(undefined, { granularity: "word" });

/**
 * Returns an excerpt of the text in which the first matched word is visible.
 * @type {(text: string, matched: string[]) => (Node | string)[]}
 */
function excerpt(text, matched) {
  const wanted = matched.map((word) => word.toLowerCase());
  const isMatch = (/** @type {string} */ part) => wanted.some((word) => isFormOf(part.toLowerCase(), word));
  const parts = Array.from(WORDS.segment(text.slice(0, SEARCHED_CHARACTERS)), ({ segment }) => segment);
  const first = parts.findIndex(isMatch);
  const start = first > innerWidth / PX_PER_PART ? first - LEADING_PARTS : 0;
  const shown = parts
    .slice(start, start + SHOWN_PARTS)
    .map((part) => (isMatch(part) ? h("mark", {}, part) : part));
  return start > 0 ? ["…", ...shown] : shown;
}

/** @type {(hit: Hit, best: number) => HTMLElement} */
function hitRow({ memory, score, explanation = {}, matched = [] }, best) {
  const parts = REASONS.map(([name, title], hue) => ({ name, title, hue, amount: explanation[name] ?? 0 }));
  const shown = parts.filter(({ amount }) => Math.abs(amount) >= 0.005);
  const reasons = shown.map(({ name, title, hue, amount }) =>
    tinted(h("span", { className: "swatch", title }, `${name} ${amount.toFixed(2)}`), hue),
  );
  const words = matched.length > 0 && h("span", {}, `matched: ${matched.join(", ")}`);
  const element = row(memory, excerpt(memory.text ?? preview(memory), matched));
  element.append(h("span", "why quiet", h("b", {}, score.toFixed(2)), bar(shown, best), ...reasons, words));
  return element;
}

/** @type {ViewFactory} */
export function search(_subject, signal) {
  const any = () => h("option", { value: "" }, "any");
  const controls = {
    query: h("input", {
      type: "search",
      className: "question",
      placeholder: "Ask, or type a few words",
      ariaLabel: "Search",
    }),
    tier: h("select", {}, any(), ...options(TIERS)),
    kind: h("select", {}, any(), ...options(KINDS)),
    agent: h("select", {}, any(), ...options(formState.agent ? [formState.agent] : [])),
    since: h("input", { type: "date", max: "9998-12-31" }),
    until: h("input", { type: "date", max: "9998-12-31" }),
  };
  const scroller = new Scroller(scrollState, signal);
  const hits = withArrows(h("div", { className: "panel", hidden: true }), controls.query);
  const summary = h("p", { className: "quiet", role: "status" });

  async function showHits() {
    const args = {
      ...selection(),
      query: formState.query,
      limit: HITS,
      explain: true,
      peek: true,
      fields: ["text"],
    };
    const { hits: found, notice, unembedded } = await call("recall", args, { signal });
    const best = found[0]?.score ?? 1;
    [hits.hidden, scroller.element.hidden] = [false, true];
    show(hits, ...found.map((hit) => hitRow(hit, best)), found.length === 0 && empty("Nothing matches"));
    const caveat =
      notice ?? (unembedded > 0 && `${memories(unembedded)} can be found only by keyword so far`);
    show(
      summary,
      joinWithDots(found.length < HITS ? counted(found.length, "hit") : `The best ${HITS} hits`, caveat),
    );
  }

  async function showAll() {
    const chosen = selection();
    const { count } = await call("count", chosen, { signal });
    [hits.hidden, scroller.element.hidden] = [count > 0, count === 0];
    show(
      hits,
      count === 0 && (Object.values(formState).some(Boolean) ? empty("Nothing matches") : firstMemory()),
    );
    show(summary, count > 0 && `${memories(count)}, newest first`);
    if (count > 0) await scroller.load(chosen, count);
  }

  async function listAgents() {
    const { agents } = await call("analytics", { limit: 1 }, { signal });
    const known = new Set([...controls.agent.options].map((option) => option.value));
    controls.agent.append(
      ...options(agents.map(({ value }) => String(value)).filter((it) => !known.has(it))),
    );
  }

  const refresh = oneAtATime(() => (formState.query.trim() ? showHits() : showAll()));
  for (const name of /** @type {(keyof formState)[]} */ (Object.keys(formState))) {
    controls[name].value = formState[name];
    controls[name].addEventListener("input", () => {
      formState[name] = controls[name].value;
      scrollState.top = scrollState.selected = hits.scrollTop = 0;
      refresh();
    });
  }
  controls.agent.addEventListener("focus", listAgents);
  controls.query.addEventListener("keydown", (event) => {
    if (event.isComposing || (event.key !== "ArrowDown" && event.key !== "Enter")) return;
    event.preventDefault();
    (hits.hidden ? scroller.element : hits.querySelector("a"))?.focus();
  });
  listAgents();

  const { tier, kind, agent, since, until } = controls;
  const filters = Object.entries({ Tier: tier, Kind: kind, Agent: agent, From: since, To: until });
  const fields = h("div", "fields filters", ...filters.map(([name, control]) => labelled(name, control)));
  return { element: h("div", "view full", controls.query, fields, summary, hits, scroller.element), refresh };
}
