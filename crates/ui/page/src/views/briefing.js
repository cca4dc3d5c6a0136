/** The context view of a project shows the very text that its agents get from the hooks and the MCP server. */

/** @import { ViewFactory } from "../types.js" */

import { bindParams, current } from "../address.js";
import { call, oneAtATime } from "../api.js";
import { card, dateInput, h, labelled, questionInput, show } from "../dom.js";
import { endOfDay } from "../format.js";
import { modelNotice } from "../status.js";

/** @type {(title: string, text: string, none?: string) => HTMLElement} */
const given = (title, text, none) => card(title, text ? h("pre", {}, text) : h("p", "quiet", none));

/** @type {ViewFactory} */
export function briefing(_subject, signal) {
  const { project } = current().params;
  const controls = { q: questionInput("Question", "What is the agent about to answer?"), as_of: dateInput() };
  const [hooks, tool] = [h("div", "stack"), h("div", "stack")];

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
      hooks,
      given("From the hooks, at the start of a session", texts.start, "Nothing is remembered yet."),
      given("From the hooks, with this as the first prompt", texts.prompt, nothingMore),
    );
    show(tool, given("From the MCP tool context", texts.tool));
  });
  bindParams(controls, refresh);

  const element = h(
    "div",
    "view",
    controls.q,
    h("p", "quiet text", `This is what an agent in project ${project} gets.`),
    modelNotice(signal),
    h("div", "columns", hooks, h("div", "stack", tool, labelled("The tool's answer as of", controls.as_of))),
  );
  return { element, refresh };
}
