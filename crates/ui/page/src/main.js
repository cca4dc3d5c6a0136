/** Shows the view that the address names, and keeps it up to date. */

/** @import { Opener, View } from "./types.js" */

import { call, enter, hasCode, LOCKED_OUT } from "./api.js";
import { empty, h } from "./dom.js";
import { context } from "./views/context.js";
import { memory } from "./views/memory.js";
import { overview } from "./views/overview.js";
import { search } from "./views/search.js";
import { sessions } from "./views/sessions.js";

/** Under a stream of writes, a view is read again no more often than this. */
const PAUSE_MS = 400;
const RETRY_MS = 2000;

/** @type {Map<string, Opener>} */
const VIEWS = new Map(Object.entries({ search, memory, sessions, context, overview }));

const [main, trouble, user] = /** @type {[HTMLElement, HTMLElement, HTMLElement]} */ (
  ["main", "#trouble", "#user"].map((selector) => document.querySelector(selector))
);
/** @type {View | undefined} */
let view;
let leaving = new AbortController();

/** @type {(ms: number) => Promise<void>} */
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {unknown} error */
function report(error) {
  if (!(error instanceof Error) || error.name === "AbortError") return;
  if (hasCode(error, LOCKED_OUT)) {
    main.replaceChildren(
      empty(error.message, h("p", {}, "For a new link, run:"), h("pre", {}, "memoryd ui")),
    );
  } else {
    [trouble.textContent, trouble.hidden] = [error.message, false];
  }
}

function route() {
  const [, name = "", subject = ""] = location.hash.split("/");
  leaving.abort();
  [leaving, trouble.hidden] = [new AbortController(), true];
  view = (VIEWS.get(name) ?? search)(decodeURIComponent(subject), leaving.signal);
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
    // A browser has few connections to a site, so a hidden tab holds none.
    while (document.hidden) await pause(PAUSE_MS);
    try {
      const news = await call("changes", { position });
      if (!position) trouble.hidden = true;
      position = news.position;
      if (news.changed) await view?.refresh().catch(report);
      await pause(PAUSE_MS);
    } catch (error) {
      report(error);
      if (hasCode(error, LOCKED_OUT)) return;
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

enter().then(async () => {
  route();
  follow();
  user.textContent = (await call("info")).user;
});
