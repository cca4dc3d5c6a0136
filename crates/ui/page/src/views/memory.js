/** The memory view shows one memory's fields and links, and lets the user edit, pin or forget it. */

/** @import { Memory, ViewFactory, Relative } from "../types.js" */

import { call, hasCode, oneAtATime } from "../api.js";
import { card, empty, h, show } from "../dom.js";
import { address, preview, second } from "../format.js";
import { graph } from "../graph.js";
import { editor } from "./editor.js";

const SHOWN_CHARACTERS = 100_000;

/** @type {(text: string) => string} */
const bounded = (text) =>
  text.length > SHOWN_CHARACTERS
    ? `${text.slice(0, SHOWN_CHARACTERS)}… (\`memoryd get\` shows it whole)`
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

/** @type {ViewFactory} */
export function memory(id, signal) {
  /** @type {Memory | null} */
  let shown = null;
  let isForgotten = false;
  const body = h("div", "stack");
  const problem = h("p", { className: "problem", role: "alert" });
  const [edit, pin] = [h("button", {}, "Edit"), h("button", {}, "Pin")];
  const forget = h("button", "danger", "Forget");
  const actions = h("div", { className: "line", hidden: true }, h("h1", {}, "Memory"), edit, pin, forget);

  const refresh = oneAtATime(async () => {
    const { memory } = await call("get", { id, peek: true, with_vector: true }, { signal });
    const relatives = memory && (await call("related", { id, limit: 100, fields: ["text"] }, { signal }));
    if (body.querySelector("form")) return;
    shown = memory;
    actions.hidden = !memory;
    pin.textContent = memory?.pinned ? "Unpin" : "Pin";
    if (!memory || !relatives) {
      return show(
        body,
        empty(
          isForgotten ? "Forgotten" : "There is no such memory",
          h("a", { href: "#/search" }, "Back to the search"),
        ),
      );
    }
    show(
      body,
      memory.text && h("p", { className: "card text", dir: "auto" }, bounded(memory.text)),
      h("div", "columns", card("Fields", fields(memory)), links(relatives.related, relatives.truncated)),
    );
  });

  /** @param {() => Promise<unknown>} write */
  async function change(write) {
    try {
      await write();
      show(problem);
    } catch (error) {
      const isStale = hasCode(error, "conflict");
      show(
        problem,
        isStale
          ? "Nothing was done: this memory has just been changed."
          : /** @type {Error} */ (error).message,
      );
    }
    await refresh();
  }

  edit.onclick = () => {
    if (!shown) return;
    const close = async () => {
      body.replaceChildren();
      await refresh();
      edit.focus();
    };
    actions.hidden = true;
    body.replaceChildren(h("h1", {}, "Edit this memory"), editor(shown, close));
    body.querySelector("textarea")?.focus();
  };
  pin.onclick = () =>
    change(() => call("update", { id, if_version: shown?.version, set: { pinned: !shown?.pinned } }));
  forget.onclick = () => {
    // The memory may change while the dialog is open.
    const if_version = shown?.version;
    const [keep, confirm] = [h("button", {}, "Keep it"), h("button", "danger", "Forget it")];
    const question = [
      h("h2", {}, "Forget this memory?"),
      h("p", {}, "No agent will recall it again, and it is erased from the store within 24 hours."),
      h("p", {}, "Backups, exports and the files it was imported from still have it."),
    ];
    const dialog = h("dialog", "card stack", ...question, h("div", "line", keep, confirm));
    dialog.onclose = () => dialog.remove();
    keep.onclick = () => dialog.close();
    confirm.onclick = () => {
      dialog.close();
      change(async () => (isForgotten = (await call("delete", { id, if_version })).deleted > 0));
    };
    element.appendChild(dialog).showModal();
  };

  const element = h("div", "view memory", actions, problem, body);
  return { element, refresh };
}
