/** The context view shows what an agent would get for a question, and how the tokens are spent. */

/** @import { ViewFactory, Prompt, Section } from "../types.js" */

import { call, oneAtATime } from "../api.js";
import { bar, card, h, labelled, options, show, tinted } from "../dom.js";
import { joinWithDots, memories, number } from "../format.js";

/** @type {[Section, string][]} */
const SECTIONS = [
  ["working", "Working memory"],
  ["user", "About the user"],
  ["discoveries", "Discoveries"],
  ["long_term", "Earlier turns"],
  ["short_term", "Last turns"],
];

const formState = { query: "", session: "", budget: "" };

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

/** @type {ViewFactory} */
export function context(_subject, signal) {
  const controls = {
    query: h("input", {
      type: "search",
      className: "question",
      placeholder: "What is the agent about to answer?",
      ariaLabel: "Question",
    }),
    session: h(
      "select",
      {},
      h("option", { value: "" }, "none"),
      ...options(formState.session ? [formState.session] : []),
    ),
    budget: h("input", { type: "number", min: "0", max: "200000", placeholder: "the user's default" }),
  };
  const result = h("div", "stack");

  const refresh = oneAtATime(async () => {
    if (!controls.budget.validity.valid)
      return show(result, h("p", "problem", controls.budget.validationMessage));
    const max_tokens = formState.budget ? Number(formState.budget) : undefined;
    const args = { query: formState.query, session: formState.session || undefined, max_tokens, peek: true };
    const [prompt, { sessions }] = await Promise.all([
      call("context", args, { signal }),
      call("session.list", { limit: 200 }, { signal }),
    ]);
    const known = new Set([...controls.session.options].map((option) => option.value));
    controls.session.append(...options(sessions.map((it) => it.session).filter((it) => !known.has(it))));
    const text = prompt.text
      ? h("pre", {}, prompt.text)
      : h("p", "quiet", "The context is empty. Ask a question, or choose a session.");
    show(result, budget(prompt), card("What the agent gets", text));
  });
  for (const name of /** @type {(keyof formState)[]} */ (Object.keys(formState))) {
    controls[name].value = formState[name];
    controls[name].addEventListener("input", () => {
      formState[name] = controls[name].value;
      refresh();
    });
  }

  const fields = h(
    "div",
    "fields",
    labelled("In session", controls.session),
    labelled("Token budget", controls.budget),
  );
  return { element: h("div", "view", controls.query, fields, result), refresh };
}
