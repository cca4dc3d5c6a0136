/** Draws a search hit, with the words that matched and the parts of its score. */

/** @import { Hit } from "./types.js" */

import { bar, h, tinted } from "./dom.js";
import { preview } from "./format.js";
import { row } from "./row.js";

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
  topic: "It brings up the question's words",
  instruction: "It is a standing instruction or a preference",
  later: "It is later than a close hit, which it may outdate",
  length: "It is long, so it may match by chance",
  reply: "It is an agent's reply, which mostly restates",
  repeat: "It is a copy of a better hit",
});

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

/** @param {Hit} hit */
export function hitRow({ memory, score, explanation = {}, matched = [], excerpt: passages }) {
  const parts = REASONS.map(([name, title], hue) => ({ name, title, hue, amount: explanation[name] ?? 0 }));
  const shown = parts.filter(({ amount }) => Math.abs(amount) >= 0.005);
  const reasons = shown.map(({ name, title, hue, amount }) =>
    tinted(h("span", { className: "swatch", title }, `${name} ${amount.toFixed(2)}`), hue),
  );
  const words = matched.length > 0 && h("span", {}, `matched: ${matched.join(", ")}`);
  // A full bar is a score of 1. The parts shrink to make up for the negative ones, which are not drawn.
  const gains = shown.reduce((sum, { amount }) => sum + Math.max(0, amount), 0);
  const drawn = bar(score > 0 ? shown : [], gains / score);
  const element = row(memory, excerpt(passages ?? memory.text ?? preview(memory), matched));
  element.append(h("span", "why quiet", h("b", {}, score.toFixed(2)), drawn, ...reasons, words));
  return element;
}
