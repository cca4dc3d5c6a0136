/** The form that edits a memory. It saves only if the memory has not changed since the form was opened. */

/** @import { Memory } from "../types.js" */

import { call, hasCode } from "../api.js";
import { h, labelled, options, show } from "../dom.js";
import { KINDS } from "../format.js";

/**
 * @param {Memory} memory
 * @param {() => void} close
 */
export function editor(memory, close) {
  const controls = {
    text: h("textarea", { rows: 5 }),
    kind: h("select", {}, ...options(KINDS)),
    author: h("input"),
    category: h("input"),
    importance: h("input", { type: "number", min: "0", max: "1", step: "any", placeholder: "0.5" }),
    meta: h("textarea", { rows: 3, spellcheck: false }),
    value: h("textarea", { rows: 3, spellcheck: false }),
  };
  const fields = /** @type {(keyof controls)[]} */ (Object.keys(controls)).map((name) => {
    const control = controls[name];
    control.value = String(memory[name] ?? "");
    // A control may normalise its value, such as the line endings. That does not count as an edit.
    return { name, control, before: control.value };
  });
  const problem = h("div", { className: "problem stack", role: "alert" });

  async function save() {
    const changed = fields.filter(({ control, before }) => control.value !== before);
    const unset = changed.filter(({ control }) => control.value === "").map(({ name }) => name);
    const given = changed.filter(({ control }) => control.value !== "");
    const set = Object.fromEntries(
      given.map(({ name, control }) => [name, name === "importance" ? Number(control.value) : control.value]),
    );
    try {
      if (changed.length > 0) await call("update", { id: memory.id, if_version: memory.version, set, unset });
      close();
    } catch (error) {
      if (!hasCode(error, "conflict")) return show(problem, /** @type {Error} */ (error).message);
      const current = (await call("get", { id: memory.id, peek: true })).memory;
      show(
        problem,
        h("b", {}, "Not saved: this memory has been changed since you began."),
        current?.text && h("p", "text", `It now says: ${current.text}`),
        h("p", {}, "Your draft is still here to copy. Cancel, and edit the new version."),
      );
    }
  }

  const form = h(
    "form",
    "card stack",
    labelled("Text", controls.text),
    h(
      "div",
      "fields",
      labelled("Kind", controls.kind),
      labelled("Author", controls.author),
      labelled("Category", controls.category),
      labelled("Importance", controls.importance),
    ),
    h("div", "columns", labelled("Meta, in JSON", controls.meta), labelled("Value, in JSON", controls.value)),
    problem,
    h(
      "div",
      "line",
      h("button", "primary", "Save"),
      h("button", { type: "button", onclick: close }, "Cancel"),
    ),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    save();
  });
  return form;
}
