/** Keeps what was typed into a form until it is saved or discarded, and shows the way back to it. */

/** @import { Draft } from "./types.js" */

import { address, current } from "./address.js";
import { find, h, show } from "./dom.js";
import { TabMap } from "./storage.js";

/** The key of a new memory's draft. The others have their memory's id. */
export const NEW = "";
const SHOWN_CHARACTERS = 40;

/** @type {TabMap<Draft>} */
const drafts = new TabMap("drafts");

/** @type {(id: string) => Draft | undefined} */
export const draftOf = (id) => drafts.get(id);

/** @type {(id: string, draft: Draft) => void} */
export function keepDraft(id, draft) {
  if (Object.keys(draft).length > 0) drafts.set(id, draft);
  else drafts.delete(id);
  drafts.save();
  showDrafts();
}

/** Links to each draft, except the one that is open. */
export function showDrafts() {
  const { view, subject } = current();
  const open = view === "add" ? NEW : view === "memory" && subject;
  const links = [...drafts]
    .filter(([id]) => id !== open)
    .map(([id, { text }]) =>
      h(
        "a",
        { href: id === NEW ? address("add") : address("memory", id) },
        text?.value.slice(0, SHOWN_CHARACTERS).trim() || "An edit",
      ),
    );
  show(find("#drafts"), links.length > 0 && h("b", {}, "Not saved yet:"), ...links);
}

addEventListener("beforeunload", (event) => drafts.size > 0 && event.preventDefault());
