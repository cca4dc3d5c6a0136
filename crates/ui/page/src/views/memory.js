/** The memory view shows one memory's fields, links and history, and lets the user edit, pin or forget it. */

/** @import { Memory, ViewFactory, Relative } from "../types.js" */

import { Actions } from "../actions.js";
import { address, current, setParams } from "../address.js";
import { call, hasCode, oneAtATime } from "../api.js";
import { userCommand } from "../commands.js";
import { card, empty, h, show } from "../dom.js";
import { draftOf } from "../drafts.js";
import { forget } from "../forget.js";
import { preview, second } from "../format.js";
import { graph } from "../graph.js";
import { citation, ROW_FIELDS } from "../row.js";
import { editor } from "./editor.js";
import { historyCard, makeCurrent } from "./history.js";

const SHOWN_CHARACTERS = 100_000;

/** @type {(text: string) => string} */
const bounded = (text) =>
  text.length > SHOWN_CHARACTERS
    ? `${text.slice(0, SHOWN_CHARACTERS)}… (\`${userCommand("get", current().subject)}\` shows it whole)`
    : text;

/** @type {(name: string, value: unknown) => Node | string} */
function describe(name, value) {
  if (name.endsWith("_at")) return second(Number(value));
  if (name === "session") return h("a", { href: address("sessions", String(value)) }, String(value));
  if (name === "links") {
    const edges = /** @type {NonNullable<Memory["links"]>} */ (value);
    return h("ul", {}, ...edges.map(({ type, to }) => h("li", "clipped", `${type} → ${to}`)));
  }
  const text = bounded(typeof value === "string" ? value : JSON.stringify(value));
  return ["value", "meta", "vector"].includes(name) ? h("pre", { tabIndex: 0 }, text) : text;
}

/** @param {Memory} memory */
function fields(memory) {
  const entries = Object.entries(memory).filter(([name]) => name !== "text");
  return h(
    "dl",
    {},
    ...entries.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, describe(name, value))]),
  );
}

/** @type {(related: Relative[], isTruncated: boolean) => HTMLElement} */
function links(related, isTruncated) {
  if (related.length === 0)
    return card("Links", h("p", "quiet", "This memory has no links to or from other memories."));
  const item = (/** @type {Relative} */ { memory, type, direction }) =>
    h(
      "li",
      "clipped",
      h("span", "quiet", direction === "out" ? `${type} → ` : `${type} ← `),
      h("a", { href: address("memory", memory.id) }, preview(memory)),
    );
  return card(
    "Links",
    graph(related),
    h("ul", {}, ...related.map(item)),
    isTruncated && h("p", "quiet", "More links exist than are shown here."),
  );
}

/** @param {Memory} memory */
function source({ meta }) {
  const origin = meta ? JSON.parse(String(meta)) : undefined;
  const cited = citation(origin);
  return (
    cited &&
    h("p", "quiet text", `Imported from ${cited}`, origin.removed_at && ", which no longer says this")
  );
}

/** @type {ViewFactory} */
export function memory(id, signal) {
  /** @type {Memory | null} */
  let shown = null;
  /** @type {string | undefined} */
  let forgotten;
  const body = h("div", "stack");
  const refresh = oneAtATime(load);
  const actions = new Actions(refresh);
  const edit = h("button", { onclick: openEditor }, "Edit");
  const pin = actions.button(
    "Pin",
    async () => void (await call("update", { id, set: { pinned: !shown?.pinned } })),
  );
  const remove = actions.button("Forget", async () => void (forgotten = await forget([id])), "danger");
  const restore = actions.button("Make current again", async () => (shown ? makeCurrent(shown) : undefined));
  const buttons = h("div", { className: "line", hidden: true }, h("h1", {}, "Memory"), edit, pin, remove);
  const retired = h(
    "div",
    { className: "notice line", hidden: true },
    h("p", {}, "This memory is superseded, so agents no longer get it."),
    restore,
  );

  function openEditor() {
    const close = async () => {
      body.replaceChildren();
      await refresh();
      edit.focus();
    };
    buttons.hidden = retired.hidden = true;
    body.replaceChildren(h("h1", {}, "Edit this memory"), editor(id, shown, close));
    body.querySelector("textarea")?.focus();
  }

  async function load() {
    const { memory } = await call("get", { id, peek: true, with_vector: true }, { signal });
    const details =
      memory &&
      (await Promise.all([
        call("related", { id, limit: 100, fields: ["text"] }, { signal }),
        call("history", { id, fields: ROW_FIELDS }, { signal }),
      ]).catch((error) => (hasCode(error, "not_found") ? null : Promise.reject(error))));
    if (body.querySelector("form")) return;
    shown = memory;
    if (draftOf(id)) return openEditor();
    [buttons.hidden, retired.hidden] = [!details, !memory?.superseded];
    pin.textContent = memory?.pinned ? "Unpin" : "Pin";
    if (!memory || !details) {
      const back = h("a", { href: address("search") }, "Back to the search");
      return show(
        body,
        forgotten
          ? empty("Forgotten", h("p", {}, `Forgot ${forgotten}.`), back)
          : empty("There is no such memory", back),
      );
    }
    const [{ related, truncated }, chain] = details;
    show(
      body,
      memory.text && h("p", { className: "card text", dir: "auto" }, bounded(memory.text)),
      source(memory),
      historyCard(id, chain),
      h("div", "columns", card("Fields", fields(memory)), links(related, truncated)),
    );
  }

  const { added } = current().params;
  if (added) {
    setParams({ added: "" });
    actions.tell([added === "now" ? "Added." : "This was already remembered, so nothing was added."]);
  }
  return { element: h("div", "view memory", buttons, ...actions.elements, retired, body), refresh };
}
