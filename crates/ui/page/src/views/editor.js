/** Edits a memory. A field that someone else has changed meanwhile is overwritten only after a warning. */

/** @import { Child } from "../dom.js" */
/** @import { Memory } from "../types.js" */

import { address } from "../address.js";
import { call, hasCode } from "../api.js";
import { h } from "../dom.js";
import { isOfGraph } from "../facts.js";
import { GLOBAL } from "../scope.js";
import { LABELS, MemoryForm } from "./form.js";

/** @param {Partial<Memory>} memory */
function hintFor({ key, meta }) {
  if (key?.startsWith("entity/"))
    return "This is an entity of a knowledge graph. The first line is its name and type, and each other line is one observation.";
  if (key?.startsWith("relation/"))
    return "This is a relation of a knowledge graph: two entities, with a verb between them.";
  return String(meta).includes('"file":')
    ? "An edit here does not change the file that this was imported from."
    : undefined;
}

/**
 * @param {string} id
 * @param {Memory | null} memory Is null if only the draft is left.
 * @param {() => void} close
 */
export function editor(id, memory, close) {
  const gone = "This memory has been forgotten since you began. Save stores your draft as a new memory.";
  let isGone = !memory;
  let wasToldOfValue = false;

  /** @returns {Promise<Child[] | void>} */
  async function save() {
    if (isGone) {
      const stored = await call("put", form.read({ all: true }).set);
      return location.replace(address("memory", stored.id));
    }
    const latest = (await call("get", { id, peek: true })).memory;
    isGone = !latest;
    if (!latest) return [gone];
    const clashes = form.rebase(latest);
    if (clashes.length > 0) {
      const says = (/** @type {keyof LABELS} */ name) =>
        name === "text" ? "It now says" : `${LABELS[name]} is now`;
      return [
        h("b", {}, "Not saved: this memory has been changed since you began."),
        ...clashes.map((name) => h("p", "text", `${says(name)}: ${latest[name] ?? "(nothing)"}`)),
        h("p", {}, "Your draft is still here. Save again to replace that with it."),
      ];
    }
    const { set, unset } = form.read();
    if (Object.keys(set).length + unset.length === 0) return;
    if (isOfGraph(latest)) {
      if (unset.includes("text") || unset.includes("value"))
        return ["A knowledge graph's memory needs its text and its value. To remove it, forget it."];
    } else if (latest.value && set.text && !set.value && !unset.includes("value") && !wasToldOfValue) {
      wasToldOfValue = true;
      return [
        "Not saved yet: this memory also has a value, which the program that stored it may read instead of the text. Correct the value too, or save again to change only the text.",
      ];
    }
    try {
      await call("update", { id, if_version: latest.version, set, unset });
    } catch (error) {
      // The memory can also change between the read and the write.
      if (hasCode(error, "conflict") && String(error).includes("if_version")) return save();
      throw error;
    }
  }

  const hint = memory ? hintFor(memory) : gone;
  const form = new MemoryForm(id, memory ?? { collection: GLOBAL, kind: "semantic" }, { save, close, hint });
  return form.element;
}
