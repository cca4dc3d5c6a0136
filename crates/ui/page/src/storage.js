/** Maps that survive a reload. They end with the tab, so the browser keeps no memory's text for long. */

/**
 * @template Value
 * @extends {Map<string, Value>}
 */
export class TabMap extends Map {
  #name;

  /** @param {string} name */
  constructor(name) {
    super(JSON.parse(sessionStorage.getItem(name) ?? "[]"));
    this.#name = name;
  }

  save() {
    try {
      sessionStorage.setItem(this.#name, JSON.stringify([...this]));
    } catch {
      // What exceeds the browser's quota lasts until the next reload.
    }
  }
}
