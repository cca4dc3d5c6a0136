/** The form of a new or an edited memory. What the user types is kept as a draft until it is saved or discarded. */

/** @import { Child } from "../dom.js" */
/** @import { Draft, Memory } from "../types.js" */

import { draftOf, keepDraft } from "../drafts.js";
import { addOptions, h, labelled, options, show } from "../dom.js";
import { KINDS } from "../format.js";
import { GLOBAL, loadPlaces, placeName } from "../scope.js";
import { explain } from "../status.js";

export const LABELS = {
  text: "Text",
  collection: "Belongs to",
  kind: "Kind",
  author: "Author",
  category: "Category",
  importance: "Importance",
  meta: "Meta, in JSON",
  value: "Value, in JSON",
};
/** @typedef {keyof LABELS} Field */
const FIELDS = /** @type {Field[]} */ (Object.keys(LABELS));

/** @type {(collections: string[]) => HTMLOptionElement[]} */
const placeOptions = (collections) => collections.map((value) => h("option", { value }, placeName(value)));

export class MemoryForm {
  #controls = {
    text: h("textarea", { rows: 5, dir: "auto" }),
    collection: h("select"),
    kind: h("select", {}, ...options(KINDS)),
    author: h("input"),
    category: h("input"),
    importance: h("input", { type: "number", min: "0", max: "1", step: "any", placeholder: "0.5" }),
    meta: h("textarea", { rows: 3, spellcheck: false }),
    value: h("textarea", { rows: 3, spellcheck: false }),
  };
  /** What each control showed before the user changed it. */
  #before = /** @type {Record<Field, string>} */ ({});
  #id;
  #save = h("button", "primary", "Save");
  #cancel = h("button", { type: "button" });
  #problem = h("div", { className: "problem stack", role: "alert" });
  element;

  /**
   * @param {string} id The key of the draft.
   * @param {Partial<Memory>} memory
   * @param {{save: () => Promise<Child[] | void>, close: () => void, hint?: string}} handlers `save` returns why
   *   it did not save.
   */
  constructor(id, memory, { save, close, hint }) {
    this.#id = id;
    const draft = draftOf(id);
    const own = new Set([memory.collection, draft?.collection?.value].flatMap((it) => it ?? []));
    this.#controls.collection.append(...placeOptions([...own]));
    for (const name of FIELDS) {
      this.#before[name] = draft?.[name]?.before ?? this.#asShown(name, memory);
      this.#controls[name].value = draft?.[name]?.value ?? this.#before[name];
    }
    const field = (/** @type {Field} */ name) => labelled(LABELS[name], this.#controls[name]);
    this.element = h(
      "form",
      "card stack",
      draft && h("p", "notice", "This is the draft that you had not saved."),
      field("text"),
      hint && h("p", "quiet", hint),
      h("div", "fields", ...FIELDS.slice(1, -2).map(field)),
      h("div", "columns", field("meta"), field("value")),
      this.#problem,
      h("div", "line", this.#save, this.#cancel),
    );
    this.element.oninput = () => this.#keep();
    this.element.onsubmit = (event) => {
      event.preventDefault();
      this.#submit(save, close);
    };
    this.#cancel.onclick = () => {
      keepDraft(id, {});
      close();
    };
    this.#keep();
    this.#listPlaces(own);
  }

  /** @param {Set<string>} listed */
  async #listPlaces(listed) {
    const { projects, collections } = await loadPlaces();
    const all = [
      GLOBAL,
      ...projects.flatMap((it) => it.collections.slice(0, 1)),
      ...collections.map((it) => it.name),
    ];
    this.#controls.collection.append(...placeOptions([...new Set(all)].filter((it) => !listed.has(it))));
  }

  /**
   * A control may normalise its value, such as the line endings. That does not count as an edit.
   * @type {(name: Field, memory: Partial<Memory>) => string}
   */
  #asShown(name, memory) {
    const copy = /** @type {HTMLInputElement} */ (this.#controls[name].cloneNode());
    const value = String(memory[name] ?? "");
    return copy instanceof HTMLSelectElement ? value : Object.assign(copy, { value }).value;
  }

  #changed() {
    return FIELDS.filter((name) => this.#controls[name].value !== this.#before[name]);
  }

  #keep() {
    const entries = this.#changed().map((name) => [
      name,
      { before: this.#before[name], value: this.#controls[name].value },
    ]);
    keepDraft(this.#id, /** @type {Draft} */ (Object.fromEntries(entries)));
    this.#cancel.textContent = entries.length > 0 ? "Discard the draft" : "Cancel";
  }

  /** @type {(save: () => Promise<Child[] | void>, close: () => void) => Promise<void>} */
  async #submit(save, close) {
    // What is typed during a slow save would be dropped with the draft.
    this.element.inert = this.#save.disabled = true;
    const refusal = await save().catch((error) => [explain(error)]);
    this.element.inert = this.#save.disabled = false;
    if (refusal) {
      show(this.#problem, ...refusal);
      return this.#controls.text.focus();
    }
    keepDraft(this.#id, {});
    close();
  }

  /** Returns the fields that have a value, and the names of the others, among the changed fields or all. */
  read({ all = false } = {}) {
    const names = all ? FIELDS : this.#changed();
    const valueOf = (/** @type {Field} */ name) => this.#controls[name].value;
    const given = names
      .filter(valueOf)
      .map((name) => [name, name === "importance" ? Number(valueOf(name)) : valueOf(name)]);
    return { set: Object.fromEntries(given), unset: names.filter((name) => !valueOf(name)) };
  }

  /**
   * Makes `memory` the version that the draft changes. Returns the fields that both have changed differently.
   * @param {Memory} memory
   */
  rebase(memory) {
    const changed = this.#changed();
    addOptions(this.#controls.collection, [memory.collection]);
    const clashes = changed.filter(
      (name) => ![this.#before[name], this.#controls[name].value].includes(this.#asShown(name, memory)),
    );
    for (const name of FIELDS) {
      this.#before[name] = this.#asShown(name, memory);
      if (!changed.includes(name)) this.#controls[name].value = this.#before[name];
    }
    this.#keep();
    return clashes;
  }
}
