/** A list of any length, of which only the rows in sight are fetched and drawn. */

/** @import { Memory } from "./types.js" */

import { call, oneAtATime } from "./api.js";
import { h } from "./dom.js";
import { row } from "./format.js";

const ROW_PX = 88;
const PAGE_ROWS = 100;
const PAGES_KEPT = 20;
/** Rows drawn beyond each edge. */
const MARGIN = 8;
/** Browsers draw nothing much taller. A longer list scrolls by more than a pixel for each. */
const TALLEST_PX = 10_000_000;

export class Scroller {
  #spacer = h("div");
  #rows = h("div");
  element = h(
    "div",
    { className: "panel scroller", role: "listbox", ariaLabel: "Memories", tabIndex: 0 },
    this.#spacer,
    this.#rows,
  );
  /** @type {Map<number, {memories: Memory[], isStale: boolean}>} */
  #pages = new Map();
  /** @type {Map<number, {memory: Memory | undefined, element: HTMLElement}>} */
  #drawn = new Map();
  #selection = {};
  #total = 0;
  #place;
  #signal;

  /**
   * @param {{top: number, selected: number}} place Is kept up to date, to come back to.
   * @param {AbortSignal} signal
   */
  constructor(place, signal) {
    this.#place = place;
    this.#signal = signal;
    this.element.addEventListener(
      "scroll",
      () => {
        place.top = this.element.scrollTop;
        this.#draw();
      },
      { signal },
    );
    addEventListener("resize", () => this.#draw(), { signal });
    this.element.addEventListener("keydown", (event) => this.#press(event));
  }

  /**
   * The rows that it has stay in sight until their successors have come.
   * @param {object} selection
   * @param {number} total
   */
  load(selection, total) {
    if (JSON.stringify(selection) !== JSON.stringify(this.#selection)) this.#pages.clear();
    [this.#selection, this.#total] = [selection, total];
    this.#pages.forEach((page) => (page.isStale = true));
    this.#spacer.style.height = `${Math.min(total * ROW_PX, TALLEST_PX)}px`;
    this.#place.selected = Math.min(this.#place.selected, total - 1);
    if (Math.abs(this.element.scrollTop - this.#place.top) > 1) this.element.scrollTop = this.#place.top;
    this.#draw();
    return this.#fetch();
  }

  #geometry() {
    const { scrollTop, clientHeight } = this.element;
    const whole = this.#total * ROW_PX;
    const scale = whole > TALLEST_PX ? (whole - clientHeight) / (TALLEST_PX - clientHeight) : 1;
    const top = scrollTop * scale;
    const first = Math.max(0, Math.floor(top / ROW_PX) - MARGIN);
    const end = Math.min(this.#total, Math.ceil((top + clientHeight) / ROW_PX) + MARGIN);
    return { scale, top, first, end, shift: scrollTop - top, clientHeight };
  }

  #wantedPages() {
    const { first, end } = this.#geometry();
    const pages = new Set([first, end - 1].map((at) => Math.floor(at / PAGE_ROWS)));
    return [...pages].filter((page) => first < end && (this.#pages.get(page)?.isStale ?? true));
  }

  #fetch = oneAtATime(async () => {
    const selection = this.#selection;
    for (const page of this.#wantedPages()) {
      const args = {
        ...selection,
        newest_first: true,
        fields: ["text"],
        offset: page * PAGE_ROWS,
        limit: PAGE_ROWS,
      };
      const { memories } = await call("list", args, { signal: this.#signal });
      if (selection !== this.#selection) return;
      this.#pages.delete(page);
      this.#pages.set(page, { memories, isStale: false });
      [...this.#pages.keys()].slice(0, -PAGES_KEPT).forEach((oldest) => this.#pages.delete(oldest));
      this.#draw();
    }
  });

  #draw() {
    const { first, end, shift } = this.#geometry();
    const before = this.#drawn;
    this.#drawn = new Map();
    for (let at = first; at < end; at++) {
      const [memory, kept] = [
        this.#pages.get(Math.floor(at / PAGE_ROWS))?.memories[at % PAGE_ROWS],
        before.get(at),
      ];
      const isSame = kept && kept.memory?.id === memory?.id && kept.memory?.version === memory?.version;
      const element = isSame ? kept.element : this.#rows.appendChild(this.#newRow(at, memory));
      if (isSame) before.delete(at);
      element.style.top = `${at * ROW_PX + shift}px`;
      Object.assign(element, {
        ariaSelected: `${at === this.#place.selected}`,
        ariaSetSize: `${this.#total}`,
      });
      this.#drawn.set(at, { memory, element });
    }
    before.forEach(({ element }) => element.remove());
    this.element.setAttribute("aria-activedescendant", `row-${this.#place.selected}`);
    if (this.#wantedPages().length > 0) this.#fetch();
  }

  /** @type {(at: number, memory: Memory | undefined) => HTMLElement} */
  #newRow(at, memory) {
    const element = memory ? row(memory) : h("div", "row");
    element.style.height = `${ROW_PX}px`;
    element.addEventListener("click", () => (this.#place.selected = at));
    return Object.assign(element, {
      id: `row-${at}`,
      role: "option",
      tabIndex: -1,
      ariaPosInSet: `${at + 1}`,
    });
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { scale, top, clientHeight } = this.#geometry();
    const screen = Math.floor(clientHeight / ROW_PX);
    const step = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: screen,
      PageUp: -screen,
      End: Infinity,
      Home: -Infinity,
    }[event.key];
    if (event.key === "Enter") this.#drawn.get(this.#place.selected)?.element.click();
    if (step === undefined) return;
    event.preventDefault();
    // After a scroll by hand, it goes on from what is in sight.
    const from = this.#drawn.has(this.#place.selected) ? this.#place.selected : Math.ceil(top / ROW_PX);
    const selected = (this.#place.selected = Math.max(0, Math.min(this.#total - 1, from + step)));
    const inSight = Math.min(selected * ROW_PX, Math.max(top, (selected + 1) * ROW_PX - clientHeight));
    this.#place.top = this.element.scrollTop = inSight / scale;
    this.#draw();
  }
}
