/** The context view shows what the `context` operation returns for a question, and how the tokens are spent. */

/** @import { ViewFactory, Prompt, Section } from "../types.js" */

import { bindParams, current } from "../address.js";
import { call, oneAtATime } from "../api.js";
import {
  addOptions,
  bar,
  card,
  dateInput,
  h,
  labelled,
  options,
  questionInput,
  show,
  tinted,
} from "../dom.js";
import { endOfDay, joinWithDots, memories, number } from "../format.js";
import { scopeName, scopeSelection } from "../scope.js";
import { modelNotice } from "../status.js";

/** @type {[Section, string][]} */
const SECTIONS = [
  ["working", "Working memory"],
  ["user", "About the user"],
  ["discoveries", "Discoveries"],
  ["long_term", "Earlier turns"],
  ["short_term", "Last turns"],
];

/** @param {Prompt} prompt */
function budget({ tokens, max_tokens, section_tokens, sections, omitted }) {
  const parts = SECTIONS.map(([name, title], hue) => ({
    title,
    hue,
    amount: section_tokens[name],
    count: sections[name].length,
  }));
  const drawn = bar(parts, max_tokens);
  drawn.classList.add("budget");
  const legend = parts
    .filter(({ count }) => count > 0)
    .map(({ title, hue, amount, count }) =>
      tinted(h("span", "swatch", `${title}: ${number(amount)} (${memories(count)})`), hue),
    );
  const cut = (/** @type {string} */ reason, /** @type {string} */ words) => {
    const count = omitted.filter((it) => it.reason === reason).length;
    return count > 0 && `${memories(count)} ${words}`;
  };
  const cuts = joinWithDots(cut("dropped", "left out"), cut("shortened", "shortened"));
  return card(
    `${number(tokens)} of ${number(max_tokens)} tokens`,
    drawn,
    h("p", "why quiet", ...legend, cuts && h("b", {}, cuts)),
  );
}

/** Says whose context the preview is. */
function audience() {
  return scopeName()
    ? `This is the context of a program that reads only ${scopeName()}.`
    : "This draws on all memories. To see what a coding agent gets, choose its project at the top.";
}

/** @type {ViewFactory} */
export function context(_subject, signal) {
  const { session } = current().params;
  const controls = {
    q: questionInput("Question", "What is the agent about to answer?"),
    session: h("select", {}, h("option", { value: "" }, "none"), ...options(session ? [session] : [])),
    budget: h("input", {
      type: "number",
      min: "0",
      max: "200000",
      placeholder: "the user's default",
    }),
    as_of: dateInput(),
  };
  const result = h("div", "stack");

  const refresh = oneAtATime(async () => {
    if (!controls.budget.validity.valid)
      return show(result, h("p", "problem", controls.budget.validationMessage));
    const selection = await scopeSelection();
    const args = {
      ...selection,
      query: controls.q.value,
      session: controls.session.value || undefined,
      max_tokens: controls.budget.value ? Number(controls.budget.value) : undefined,
      as_of: endOfDay(controls.as_of.value),
      peek: true,
    };
    const [prompt, { sessions }] = await Promise.all([
      call("context", args, { signal }),
      call("session.list", { ...selection, limit: 200 }, { signal }),
    ]);
    addOptions(
      controls.session,
      sessions.map((it) => it.session),
    );
    const none = args.query.trim()
      ? "No memory is relevant to this question."
      : "The context is empty. Ask a question, or choose a session.";
    show(
      result,
      budget(prompt),
      card("What the agent gets", prompt.text ? h("pre", {}, prompt.text) : h("p", "quiet", none)),
    );
  });
  bindParams(controls, refresh);

  const fields = h(
    "div",
    "fields",
    labelled("In session", controls.session),
    labelled("Token budget", controls.budget),
    labelled("As of", controls.as_of),
  );
  return {
    element: h(
      "div",
      "view",
      controls.q,
      fields,
      h("p", "quiet text", audience()),
      modelNotice(signal),
      result,
    ),
    refresh,
  };
}
