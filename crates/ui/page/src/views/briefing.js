/** The context view of a project shows the very text that its agents get from the hooks and the MCP server. */

/** @import { ViewFactory } from "../types.js" */

import { address, bindParams, current } from "../address.js";
import { call, oneAtATime } from "../api.js";
import { card, dateInput, h, labelled, questionInput, show } from "../dom.js";
import { endOfDay } from "../format.js";
import { modelNotice } from "../status.js";

/** A memory's first line starts with its id and its label, and no stored text can start a line that way. */
const LABEL = /^(\[[\dA-Z]{26}\] \(.*?\))/m;

/** @type {(label: string) => HTMLElement} */
const link = (label) => h("a", { href: address("memory", label.slice(1, label.indexOf("]"))) }, label);

/** @type {(title: string, text: string, none?: string) => HTMLElement} */
function given(title, text, none) {
  const parts = text.split(LABEL).map((part, at) => (at % 2 === 1 ? link(part) : part));
  return card(title, text ? h("pre", {}, ...parts) : h("p", "quiet", none));
}

/** @type {ViewFactory} */
export function briefing(_subject, signal) {
  const { project } = current().params;
  const controls = { q: questionInput("Question", "What is the agent about to answer?"), as_of: dateInput() };
  const [start, answers] = [h("div", "stack"), h("div", "stack")];

  const refresh = oneAtATime(async () => {
    const query = controls.q.value;
    const texts = await call(
      "preview",
      { project, query, as_of: endOfDay(controls.as_of.value) },
      { signal },
    );
    const nothingMore = query.trim()
      ? "Nothing is relevant, beyond what the agent got at the start."
      : "Type a question to see what is added to it.";
    show(
      start,
      given("From the hooks, at the start of a session", texts.start, "Nothing is remembered yet."),
    );
    show(
      answers,
      given("From the hooks, with this as the first prompt", texts.prompt, nothingMore),
      given("From the MCP tool “context”", texts.tool),
    );
  });
  bindParams(controls, refresh);

  const element = h(
    "div",
    "view",
    controls.q,
    h("p", "quiet text", `This is what an agent in project ${project} gets.`),
    modelNotice(signal),
    h(
      "div",
      "columns",
      start,
      h("div", "stack", answers, labelled("The tool's answer as of", controls.as_of)),
    ),
  );
  return { element, refresh };
}
