/** Buttons that write, and the dialog that asks first. */

/** @import { Child } from "./dom.js" */

import { h, show } from "./dom.js";
import { explain } from "./status.js";

/** Runs a view's writes one at a time, and shows how each ended. */
export class Actions {
  #problem = h("p", { className: "problem", role: "alert" });
  #outcome = h("p", { className: "notice", role: "status" });
  elements = [this.#problem, this.#outcome];
  #isBusy = false;
  #refresh;

  /** @param {() => Promise<void>} refresh */
  constructor(refresh) {
    this.#refresh = refresh;
  }

  /** @param {Child[]} outcome */
  tell(outcome) {
    show(this.#outcome, ...outcome);
  }

  /** @param {() => Promise<Child[] | void>} write Returns what to tell the user. */
  async #run(write) {
    if (this.#isBusy) return;
    this.#setBusy(true);
    this.elements.forEach((element) => element.replaceChildren());
    try {
      this.tell((await write()) ?? []);
    } catch (error) {
      show(this.#problem, explain(error));
    }
    await this.#refresh().finally(() => this.#setBusy(false));
  }

  /**
   * The buttons are not `disabled`, which would take the focus from them.
   * @param {boolean} isBusy
   */
  #setBusy(isBusy) {
    this.#isBusy = isBusy;
    document.querySelectorAll("button.action").forEach((button) => (button.ariaDisabled = `${isBusy}`));
  }

  /** @type {(name: string, write: () => Promise<Child[] | void>, className?: string) => HTMLButtonElement} */
  button(name, write, className = "") {
    const properties = { className: `action ${className}`, ariaDisabled: `${this.#isBusy}` };
    return h("button", { ...properties, onclick: () => this.#run(write) }, name);
  }
}

/**
 * Returns the button that the user chose, or nothing if they closed the dialog or left the view.
 * @param {Child[]} question
 * @param {HTMLButtonElement[]} buttons The first one has the focus, so it should be the safe one.
 * @returns {Promise<HTMLButtonElement | undefined>}
 */
export function ask(question, buttons) {
  const dialog = h("dialog", "card stack", h("div", "stack", ...question), h("div", "line", ...buttons));
  buttons.forEach((button, at) => (button.onclick = () => dialog.close(`${at}`)));
  const close = () => dialog.close();
  addEventListener("hashchange", close);
  document.body.appendChild(dialog).showModal();
  buttons[0]?.focus();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      removeEventListener("hashchange", close);
      dialog.remove();
      resolve(buttons[parseInt(dialog.returnValue)]);
    };
  });
}

// The second click of a double click would undo the first, or hit the button that has taken its place.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !(event.target instanceof HTMLButtonElement)) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
