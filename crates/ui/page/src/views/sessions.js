/** The sessions view shows a conversation in order, and updates as turns are added. */

/** @import { Memory, ViewFactory } from "../types.js" */

import { call, oneAtATime } from "../api.js";
import { empty, h, show, tinted, withArrows } from "../dom.js";
import { address, joinWithDots, preview, memories, minute } from "../format.js";

const PAGE = 200;
const SHOWN_CHARACTERS = 5000;
/** A conversation that has been idle for this long opens at its start. */
const LIVE_MS = 10 * 60 * 1000;

/** The list's page and scroll position are kept when another session is chosen. */
const listState = { pages: /** @type {string[]} */ ([]), top: 0 };

/** @type {(memory: Memory, speakers: (string | undefined)[]) => HTMLElement} */
function turn(memory, speakers) {
  const { tier, origin, author, agent, text } = memory;
  const speaker = (author ?? agent) && tinted(h("b", {}, `${author ?? agent} `), speakers.indexOf(author));
  const about = joinWithDots(tier === "session" ? origin : `${tier} memory`, minute(memory.observed_at));
  const said = text && text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text;
  return h(
    "a",
    {
      className: `turn ${tier === "session" ? (origin ?? "") : "aside"}`,
      href: address("memory", memory.id),
    },
    h("p", "quiet", speaker, about),
    h("p", { className: "text", dir: "auto" }, said || preview(memory)),
  );
}

/**
 * Creates buttons that page through a list that is read newest first.
 * @param {string[]} cursors The cursors of the pages that the user has moved past.
 * @param {() => Promise<void>} refresh
 */
function pager(cursors, refresh) {
  /** @type {string | null} */
  let next = null;
  const earlier = h("button", { hidden: true }, "Earlier");
  const later = h("button", { hidden: true }, "Later");
  earlier.onclick = () => next && cursors.at(-1) !== next && cursors.push(next) && refresh();
  later.onclick = () => cursors.pop() && refresh();
  /** @param {string | null} cursor */
  const update = (cursor) => {
    next = cursor;
    earlier.hidden = !cursor;
    later.hidden = cursors.length === 0;
  };
  return { buttons: [earlier, later], update };
}

/** @type {ViewFactory} */
export function sessions(session, signal) {
  const list = withArrows(h("div", { className: "panel", onscroll: () => (listState.top = list.scrollTop) }));
  const turns = withArrows(
    h("div", { className: "panel stack turns", role: "log", ariaLabel: "Conversation" }),
  );
  /** @type {string[]} */
  const turnPages = [];
  let shownPage = -1;

  async function showList() {
    const page = await call("session.list", { limit: PAGE, cursor: listState.pages.at(-1) }, { signal });
    const rows = page.sessions.map((it) =>
      h(
        "a",
        {
          className: "row",
          href: address("sessions", it.session),
          ariaCurrent: it.session === session ? "true" : null,
        },
        h("span", "clipped", it.session),
        h("span", "quiet clipped", joinWithDots(memories(it.memories), minute(it.last_activity))),
      ),
    );
    const example = h("pre", {}, 'memoryd remember --session first "Hello"');
    show(list, ...rows, rows.length === 0 && empty("No sessions yet", example));
    list.scrollTop = listState.top;
    listPager.update(page.cursor);
  }

  async function showTurns() {
    if (!session) return show(turns, h("p", "empty quiet", "Choose a session to read it."));
    const args = { session, newest_first: true, limit: PAGE, cursor: turnPages.at(-1), fields: ["text"] };
    const page = await call("list", args, { signal });
    const speakers = [...new Set(page.memories.map(({ author }) => author))].sort();
    const wasAtEnd = turns.scrollHeight - turns.scrollTop - turns.clientHeight < 40;
    const isLive = Date.now() - (page.memories[0]?.observed_at ?? 0) < LIVE_MS;
    show(
      turns,
      ...page.memories.toReversed().map((memory) => turn(memory, speakers)),
      page.memories.length === 0 && empty("There is no such session"),
    );
    const goesToEnd =
      shownPage < 0
        ? isLive || page.cursor
        : shownPage === turnPages.length
          ? wasAtEnd
          : shownPage < turnPages.length;
    if (goesToEnd || shownPage !== turnPages.length) turns.scrollTop = goesToEnd ? turns.scrollHeight : 0;
    if (shownPage < 0) turns.focus();
    shownPage = turnPages.length;
    turnPager.update(page.cursor);
  }

  const refresh = oneAtATime(async () => void (await Promise.all([showList(), showTurns()])));
  const [listPager, turnPager] = [pager(listState.pages, refresh), pager(turnPages, refresh)];
  const back = h("a", { className: "narrow-only", href: "#/sessions" }, "← All");
  turns.tabIndex = -1;
  const split = h(
    "div",
    session ? "split open" : "split",
    h("section", "stack", h("div", "line", h("h1", {}, "Sessions"), ...listPager.buttons), list),
    h(
      "section",
      "stack",
      h("div", "line", back, h("h1", "clipped", session || "Conversation"), ...turnPager.buttons),
      turns,
    ),
  );
  return { element: h("div", "view full", split), refresh };
}
