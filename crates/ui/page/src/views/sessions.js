/** The sessions view shows a conversation in order, and updates as turns are added. */

/** @import { Memory, Session, ViewFactory } from "../types.js" */

import { address, current, withParams } from "../address.js";
import { call, oneAtATime } from "../api.js";
import { userCommand } from "../commands.js";
import { empty, h, show, tinted, withArrows } from "../dom.js";
import { counted, joinWithDots, preview, memories, minute, sessionTitle } from "../format.js";
import { keepScroll, positionIn } from "../positions.js";
import { GLOBAL, placeName, scopeName, scopeSelection, WITHOUT_HOOK_STATE } from "../scope.js";
import { injections } from "./injected.js";

const PAGE = 200;
const SHOWN_CHARACTERS = 5000;
/** A conversation that has been idle for this long opens at its start. */
const LIVE_MS = 10 * 60 * 1000;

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

/** @param {Session} info */
function sessionRow(info) {
  const { last_activity, counts, collection, agents } = info;
  const size = counts.session > 0 ? counted(counts.session, "turn") : memories(info.memories);
  const place = collection !== null && collection !== GLOBAL && placeName(collection);
  return h(
    "a",
    "row",
    h("span", "clipped", sessionTitle(info)),
    h("span", "quiet clipped", joinWithDots(minute(last_activity), size)),
    h("span", "quiet clipped", joinWithDots(place, agents.join(", "))),
  );
}

/**
 * Returns the links that page through a list that is read newest first.
 * @type {(param: string, cursor: string | null) => (HTMLElement | false)[]}
 */
const pager = (param, cursor) => [
  cursor !== null && h("a", { className: "button", href: withParams({ [param]: cursor }) }, "Earlier"),
  param in current().params && h("a", { className: "button", href: withParams({ [param]: "" }) }, "Latest"),
];

/** @type {ViewFactory} */
export function sessions(session, signal) {
  const { page: listCursor, before: turnCursor } = current().params;
  const listAddress = address("sessions", "", { page: listCursor });
  const list = withArrows(h("div", "panel"));
  const restoreList = keepScroll(list, () => positionIn("sessions", listAddress), signal);
  const turns = withArrows(
    h("div", { className: "panel stack turns", role: "log", ariaLabel: "Conversation", tabIndex: -1 }),
  );
  const restoreTurns = keepScroll(turns, () => positionIn("turns"), signal);
  const [listPager, turnPager] = [h("span", "line"), h("span", "line")];
  let isFirst = true;

  async function showList() {
    const selection = await scopeSelection();
    const page = await call("session.list", { ...selection, limit: PAGE, cursor: listCursor }, { signal });
    const rows = page.sessions.map((it) =>
      Object.assign(sessionRow(it), {
        href: address("sessions", it.session, { page: listCursor }),
        ariaCurrent: it.session === session ? "true" : null,
      }),
    );
    const none = scopeName()
      ? empty(`No sessions in ${scopeName()}`)
      : empty("No sessions yet", h("pre", {}, userCommand("remember", '--session first "Hello"')));
    show(list, ...rows, rows.length === 0 && none);
    show(listPager, ...pager("page", page.cursor));
    restoreList();
  }

  async function showTurns() {
    if (!session) return show(turns, h("p", "empty quiet", "Choose a session to read it."));
    const where = WITHOUT_HOOK_STATE;
    const args = { session, where, newest_first: true, limit: PAGE, cursor: turnCursor, fields: ["text"] };
    const page = await call("list", args, { signal });
    // A cursor begins with the time of the turn that ends its page.
    const period = {
      from: page.cursor ? parseInt(page.cursor) : -Infinity,
      to: turnCursor ? parseInt(turnCursor) : Infinity,
    };
    const speakers = [...new Set(page.memories.map(({ author }) => author))].sort();
    const said = page.memories
      .toReversed()
      .map((it) => ({ at: it.observed_at, element: turn(it, speakers) }));
    const entries = [...said, ...(await injections(session, period, signal))].sort((a, b) => a.at - b.at);
    const wasAtEnd = turns.scrollHeight - turns.scrollTop - turns.clientHeight < 40;
    const isLive = Date.now() - (page.memories[0]?.observed_at ?? 0) < LIVE_MS;
    show(
      turns,
      ...entries.map(({ element }) => element),
      entries.length === 0 && empty("There is no such session"),
    );
    show(turnPager, ...pager("before", page.cursor));
    const position = positionIn("turns");
    const isNewVisit = position.total === undefined;
    position.total = entries.length;
    restoreTurns();
    if (isFirst ? isNewVisit && (isLive || page.cursor || turnCursor) : wasAtEnd)
      turns.scrollTop = turns.scrollHeight;
    if (isFirst) turns.focus();
    isFirst = false;
  }

  const refresh = oneAtATime(async () => void (await Promise.all([showList(), showTurns()])));
  const back = h("a", { className: "narrow-only", href: listAddress }, "← All");
  const split = h(
    "div",
    session ? "split open" : "split",
    h("section", "stack", h("div", "line", h("h1", {}, "Sessions"), listPager), list),
    h(
      "section",
      "stack",
      h("div", "line", back, h("h1", "clipped", session || "Conversation"), turnPager),
      turns,
    ),
  );
  return { element: h("div", "view full", split), refresh };
}
