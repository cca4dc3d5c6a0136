/** The projects view lists the user's projects and other collections. */

/** @import { Params } from "../address.js" */
/** @import { ViewFactory } from "../types.js" */

import { address, current } from "../address.js";
import { oneAtATime } from "../api.js";
import { h, show } from "../dom.js";
import { joinWithDots, memories } from "../format.js";
import { GLOBAL, loadPlaces, NO_SCOPE } from "../scope.js";

const LINKS = Object.entries({ sessions: "Sessions", context: "Context", review: "Review" });

/** @type {(kind: "project" | "collection", name: string, details: string) => HTMLElement} */
function place(kind, name, details) {
  /** @type {Params} */
  const scope = { ...NO_SCOPE, [kind]: name };
  return h(
    "div",
    "item place",
    h(
      "a",
      {
        className: "row",
        href: address("search", "", scope),
        ariaCurrent: current().params[kind] === name ? "true" : null,
      },
      h("b", "clipped", name),
      h("span", "quiet text", details),
    ),
    h("span", "line", ...LINKS.map(([view, title]) => h("a", { href: address(view, "", scope) }, title))),
  );
}

/** @type {(title: string, rows: HTMLElement[], none: string) => HTMLElement[]} */
const section = (title, rows, none) => [
  h("h1", {}, title),
  rows.length > 0 ? h("div", "panel", ...rows) : h("p", "card quiet", none),
];

/** @type {ViewFactory} */
export function projects() {
  const element = h("div", "view");
  const refresh = oneAtATime(async () => {
    const { projects, collections } = await loadPlaces();
    const projectRows = projects.map(({ name, folder, capture, memories: count }) =>
      place(
        "project",
        name,
        joinWithDots(memories(count), folder ?? undefined, !capture && "conversations are not captured"),
      ),
    );
    const collectionRows = collections.map(({ name, memories: count }) =>
      place(
        "collection",
        name,
        joinWithDots(memories(count), name === GLOBAL && "global: every project's agents get these"),
      ),
    );
    show(
      element,
      ...section("Projects", projectRows, "A project appears here once an agent has worked in its folder."),
      ...section("Collections", collectionRows, "There are no memories outside projects."),
    );
  });
  return { element, refresh };
}
