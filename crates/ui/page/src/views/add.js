/** The view that adds a memory. */

/** @import { ViewFactory } from "../types.js" */

import { address } from "../address.js";
import { call, oneAtATime } from "../api.js";
import { h } from "../dom.js";
import { NEW } from "../drafts.js";
import { chosenCollections, GLOBAL } from "../scope.js";
import { MemoryForm } from "./form.js";

/** @type {ViewFactory} */
export function add(_subject, signal) {
  const element = h("div", "view", h("h1", {}, "Add a memory"));
  const refresh = oneAtATime(async () => {
    if (element.querySelector("form")) return;
    const [collection = GLOBAL] = (await chosenCollections()) ?? [];
    let next = address("search");
    const save = async () => {
      const { set } = form.read({ all: true });
      if (!set.text?.trim() && !set.value) return ["Type the memory's text first."];
      const { id, duplicate } = await call("put", set);
      next = address("memory", id, { added: duplicate ? "before" : "now" });
    };
    const close = () => signal.aborted || location.replace(next);
    const hint = "Write one fact, in a sentence that makes sense by itself.";
    const form = new MemoryForm(NEW, { collection, kind: "semantic" }, { save, close, hint });
    element.append(form.element);
    element.querySelector("textarea")?.focus();
  });
  return { element, refresh };
}
