/** The check boxes of a list, with which the user chooses memories to forget or to review. */

/** @import { Actions } from "./actions.js" */
/** @import { Memory } from "./types.js" */

import { address } from "./address.js";
import { h } from "./dom.js";
import { forget } from "./forget.js";
import { number, preview } from "./format.js";

export const MAX_TICKED = 1000;
const LABEL_CHARACTERS = 60;

/** The choice survives a visit to one of its memories, and ends when the list's address changes. */
const choice = { address: "", ids: /** @type {Set<string>} */ (new Set()) };

export class Ticks {
  #count = h("b");
  #all = h("button", {}, "Select all");
  #clear = h("button", {}, "Clear selection");
  #compare = h("a", "button", "Review this pair");
  #forget;
  #view;
  element;

  /**
   * @param {HTMLElement} view Contains the check boxes.
   * @param {Actions} actions
   * @param {() => Promise<string[]>} listAll
   */
  constructor(view, actions, listAll) {
    this.#view = view;
    this.#all.onclick = async () => this.#choose(await listAll());
    this.#clear.onclick = () => this.#choose([]);
    const forgetTicked = async () => {
      const forgotten = await forget([...choice.ids]);
      if (!forgotten) return;
      this.#choose([]);
      return [`Forgot ${forgotten}.`];
    };
    this.#forget = actions.button("Forget selected", forgetTicked, "danger");
    this.element = h("span", "line small", this.#count, this.#compare, this.#forget, this.#clear, this.#all);
    this.update(0);
  }

  /** @param {number} total The number of memories in the list. */
  update(total) {
    this.#all.hidden = total === 0;
    this.#all.textContent = total > MAX_TICKED ? `Select the first ${number(MAX_TICKED)}` : "Select all";
    this.#choose(choice.address === location.hash ? choice.ids : []);
  }

  /** @param {Iterable<string>} ids */
  #choose(ids) {
    choice.address = location.hash;
    choice.ids = new Set([...ids].slice(0, MAX_TICKED));
    this.#count.textContent = `${number(choice.ids.size)} selected`;
    for (const part of [this.#count, this.#forget, this.#clear]) part.hidden = choice.ids.size === 0;
    this.#compare.hidden = choice.ids.size !== 2;
    this.#compare.href = address("review", "", { pair: [...choice.ids].slice(0, 2).join() });
    for (const box of this.#view.querySelectorAll("input")) {
      if (box.name === "memory") box.checked = choice.ids.has(box.value);
    }
  }

  /** @type {(memory: Memory, row: HTMLElement) => HTMLElement} */
  beside(memory, row) {
    const { id } = memory;
    const ariaLabel = `Select: ${preview(memory).slice(0, LABEL_CHARACTERS)}`;
    const box = h("input", {
      type: "checkbox",
      name: "memory",
      value: id,
      checked: choice.ids.has(id),
      ariaLabel,
    });
    box.onchange = () =>
      this.#choose(box.checked ? [...choice.ids, id] : [...choice.ids].filter((it) => it !== id));
    return h("div", "item", h("label", {}, box), row);
  }
}
