/** Shows the view that the address names, and keeps it up to date. */

/** @import { Params } from "./address.js" */
/** @import { ViewFactory, View } from "./types.js" */

import { address, current, scopeOf } from "./address.js";
import { authenticate, call, hasCode, oneAtATime, pause, UNAUTHENTICATED } from "./api.js";
import { invocation, loadInvocation } from "./commands.js";
import { empty, find, h } from "./dom.js";
import { showDrafts } from "./drafts.js";
import { keepScroll, positionIn } from "./positions.js";
import { loadPlaces, showScope } from "./scope.js";
import { clearError, monitor, report } from "./status.js";
import { add } from "./views/add.js";
import { briefing } from "./views/briefing.js";
import { context } from "./views/context.js";
import { memory } from "./views/memory.js";
import { overview } from "./views/overview.js";
import { projects } from "./views/projects.js";
import { review } from "./views/review.js";
import { search } from "./views/search.js";
import { sessions } from "./views/sessions.js";

/** During a stream of writes, a view is refreshed at most once in this interval. */
const PAUSE_MS = 400;
/** Listing the collections reads every memory's row, so it is done less often. */
const PLACES_PAUSE_MS = 3000;
const RETRY_MS = 2000;

/** @type {Map<string, ViewFactory>} */
const VIEWS = new Map(Object.entries({ search, memory, add, projects, sessions, context, review, overview }));

/** @type {ViewFactory} */
const noSuchView = () => ({
  element: empty("There is no such page", h("a", { href: address("search") }, "Go to the search")),
  refresh: async () => {},
});

const main = find("main");
/** @type {View | undefined} */
let view;
let viewAbort = new AbortController();
/**
 * The header's links lead back to what the user had typed in these views.
 * @type {Map<string, Params>}
 */
const typed = new Map(["search", "context", "overview"].map((name) => [name, {}]));

const refreshPlaces = oneAtATime(() => loadPlaces().then(() => pause(PLACES_PAUSE_MS), report));

/** @type {(name: string) => string} */
const returnAddress = (name) => address(name, "", { ...typed.get(name), ...scopeOf(current().params) });

function showHeader() {
  const shown = current().view;
  for (const link of document.querySelectorAll("header a")) {
    const name = current(link.getAttribute("href") ?? "").view;
    link.setAttribute("href", name === shown ? address(name) : returnAddress(name));
    link.ariaCurrent = name === shown ? "page" : null;
  }
  showScope();
  showDrafts();
}

/** Gives the focus to the link by which the user left this page, or to its list. */
function focusLastLink() {
  const { link } = positionIn("main");
  const found = [...main.querySelectorAll("a")].find((it) => it.getAttribute("href") === link);
  /** @type {HTMLElement | undefined} */ (found?.closest(".scroller") ?? found)?.focus({
    preventScroll: true,
  });
}

async function route() {
  const { view: name, subject, params } = current();
  const isReturn = history.state === "visited";
  history.replaceState("visited", "");
  viewAbort.abort();
  const { signal } = (viewAbort = new AbortController());
  clearError();
  const factory = name === "context" && params.project ? briefing : VIEWS.get(name);
  view = (factory ?? noSuchView)(subject, signal);
  showHeader();
  main.replaceChildren(view.element);
  main.scrollTop = 0;
  const restoreScroll = keepScroll(main, () => positionIn("main"), signal);
  // On a phone, a field with the focus brings up the keyboard.
  const field = matchMedia("(pointer: coarse)").matches ? null : view.element.querySelector("input");
  if (document.activeElement !== find("#scope")) (field ?? main).focus();
  main.ariaBusy = "true";
  await view.refresh().catch(report);
  if (signal.aborted) return;
  main.ariaBusy = null;
  restoreScroll();
  if (isReturn) focusLastLink();
}

async function follow() {
  /** @type {string | undefined} */
  let position;
  for (;;) {
    // A browser allows few connections to one site, so a hidden tab does not hold one.
    while (document.hidden) await pause(PAUSE_MS);
    try {
      const reply = await call("changes", { position });
      position = reply.position;
      if (reply.changed) {
        refreshPlaces();
        await view?.refresh().then(clearError, report);
      }
      await pause(PAUSE_MS);
    } catch (error) {
      report(error);
      if (hasCode(error, UNAUTHENTICATED)) return;
      position = undefined;
      await pause(RETRY_MS);
    }
  }
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  report(event.reason);
});
addEventListener("hashchange", ({ oldURL }) => {
  if (location.hash.startsWith("#token=")) return location.reload();
  const left = current(new URL(oldURL).hash);
  if (typed.has(left.view)) typed.set(left.view, left.params);
  route();
});
main.addEventListener("click", ({ target }) => {
  const link = target instanceof Element && target.closest("a");
  if (link) positionIn("main").link = link.getAttribute("href") ?? undefined;
});
addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  if (event.key !== "/" || isTyping || document.querySelector("form, dialog[open]")) return;
  event.preventDefault();
  if (current().view === "search") main.querySelector("input")?.focus();
  else location.hash = returnAddress("search");
});

authenticate()
  .then(loadInvocation)
  .then(() => {
    find("#user").textContent = `User ${invocation.user}`;
    route();
    follow();
    monitor();
  });
