/** Shows the view that the address names, and keeps it up to date. */

/** @import { ViewFactory, View } from "./types.js" */

import { call, authenticate, hasCode, UNAUTHENTICATED } from "./api.js";
import { empty, h } from "./dom.js";
import { context } from "./views/context.js";
import { memory } from "./views/memory.js";
import { overview } from "./views/overview.js";
import { search } from "./views/search.js";
import { sessions } from "./views/sessions.js";

/** During a stream of writes, a view is refreshed at most once in this interval. */
const PAUSE_MS = 400;
const RETRY_MS = 2000;

/** @type {Map<string, ViewFactory>} */
const VIEWS = new Map(Object.entries({ search, memory, sessions, context, overview }));

const [main, errorBanner, user] = /** @type {[HTMLElement, HTMLElement, HTMLElement]} */ (
  ["main", "#trouble", "#user"].map((selector) => document.querySelector(selector))
);
/** @type {View | undefined} */
let view;
let viewAbort = new AbortController();

/** @type {(ms: number) => Promise<void>} */
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {unknown} error */
function report(error) {
  if (!(error instanceof Error) || error.name === "AbortError") return;
  if (hasCode(error, UNAUTHENTICATED)) {
    main.replaceChildren(
      empty(error.message, h("p", {}, "For a new link, run:"), h("pre", {}, "memoryd ui")),
    );
  } else {
    errorBanner.textContent = error.message;
    errorBanner.hidden = false;
  }
}

function route() {
  const [, name = "", subject = ""] = location.hash.split("/");
  viewAbort.abort();
  viewAbort = new AbortController();
  errorBanner.hidden = true;
  view = (VIEWS.get(name) ?? search)(decodeURIComponent(subject), viewAbort.signal);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${name || "search"}` ? "page" : null;
  }
  main.replaceChildren(view.element);
  main.scrollTop = 0;
  // On a phone, a field with the focus brings up the keyboard.
  const field = matchMedia("(pointer: coarse)").matches ? null : view.element.querySelector("input");
  (field ?? main).focus();
  view.refresh().catch(report);
}

async function follow() {
  /** @type {string | undefined} */
  let position;
  for (;;) {
    // A browser allows few connections to one site, so a hidden tab does not hold one.
    while (document.hidden) await pause(PAUSE_MS);
    try {
      const reply = await call("changes", { position });
      if (!position) errorBanner.hidden = true;
      position = reply.position;
      if (reply.changed) await view?.refresh().catch(report);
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
addEventListener("hashchange", () => (location.hash.startsWith("#token=") ? location.reload() : route()));
addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  if (event.key !== "/" || isTyping || document.querySelector("form, dialog[open]")) return;
  event.preventDefault();
  if (location.hash === "#/search") main.querySelector("input")?.focus();
  location.hash = "#/search";
});

authenticate().then(async () => {
  route();
  follow();
  user.textContent = (await call("info")).user;
});
