/** A list of any length, which fetches and draws only its visible rows. */

/** @import { Memory, Position } from "./types.js" */

import { call, oneAtATime } from "./api.js";
import { h } from "./dom.js";
import { ROW_FIELDS } from "./row.js";

const ROW_PX = 88;
const PAGE_ROWS = 100;
const MAX_CACHED_PAGES = 20;
/** The number of extra rows that are drawn beyond each edge. */
const MARGIN = 8;
/** Browsers cannot draw an element much taller than this. A longer list scales its scroll position. */
const MAX_HEIGHT_PX = 10_000_000;

/**
 * Superseding a memory does not change its version.
 * @type {(memory: Memory | undefined) => string}
 */
const appearance = (memory) => `${memory?.id} ${memory?.version} ${memory?.superseded}`;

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
  /** @type {Position} */
  #position = { top: 0, selected: 0 };
  #drawRow;
  #signal;

  /**
   * @param {(memory: Memory) => HTMLElement} drawRow
   * @param {AbortSignal} signal
   */
  constructor(drawRow, signal) {
    this.#drawRow = drawRow;
    this.#signal = signal;
    this.element.addEventListener(
      "scroll",
      () => {
        if (!this.element.hidden) this.#position.top = this.element.scrollTop;
        this.#draw();
      },
      { signal },
    );
    addEventListener("resize", () => this.#draw(), { signal });
    this.element.addEventListener("keydown", (event) => this.#press(event));
  }

  /**
   * Loads a selection. The current rows stay visible until the new ones arrive.
   * @param {object} selection
   * @param {number} total
   * @param {Position} position Is updated as the user moves, so that the caller can restore it.
   */
  load(selection, total, position) {
    if (JSON.stringify(selection) !== JSON.stringify(this.#selection)) this.#pages.clear();
    // New memories arrive at the top, and must not push away the rows that the user was reading.
    const added = position.top > 0 ? Math.max(0, total - (position.total ?? total)) : 0;
    this.#selection = selection;
    this.#total = total;
    this.#pages.forEach((page) => (page.isStale = true));
    this.#spacer.style.height = `${Math.min(total * ROW_PX, MAX_HEIGHT_PX)}px`;
    this.#position = Object.assign(position, {
      top: position.top + (added * ROW_PX) / this.#geometry().scale,
      selected: Math.min(position.selected + added, total - 1),
      total,
    });
    if (Math.abs(this.element.scrollTop - position.top) > 1) this.element.scrollTop = position.top;
    this.#draw();
    return this.#fetch();
  }

  #geometry() {
    const { scrollTop, clientHeight } = this.element;
    const whole = this.#total * ROW_PX;
    const scale = whole > MAX_HEIGHT_PX ? (whole - clientHeight) / (MAX_HEIGHT_PX - clientHeight) : 1;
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
        fields: ROW_FIELDS,
        offset: page * PAGE_ROWS,
        limit: PAGE_ROWS,
      };
      const { memories } = await call("list", args, { signal: this.#signal });
      if (selection !== this.#selection) return;
      this.#pages.delete(page);
      this.#pages.set(page, { memories, isStale: false });
      [...this.#pages.keys()].slice(0, -MAX_CACHED_PAGES).forEach((oldest) => this.#pages.delete(oldest));
      this.#draw();
    }
  });

  #draw() {
    const { first, end, shift } = this.#geometry();
    const before = this.#drawn;
    this.#drawn = new Map();
    for (let at = first; at < end; at++) {
      const memory = this.#pages.get(Math.floor(at / PAGE_ROWS))?.memories[at % PAGE_ROWS];
      const kept = before.get(at);
      const isSame = kept && appearance(kept.memory) === appearance(memory);
      const element = isSame ? kept.element : this.#rows.appendChild(this.#newRow(at, memory));
      if (isSame) before.delete(at);
      element.style.top = `${at * ROW_PX + shift}px`;
      Object.assign(element, {
        ariaSelected: `${at === this.#position.selected}`,
        ariaSetSize: `${this.#total}`,
      });
      this.#drawn.set(at, { memory, element });
    }
    before.forEach(({ element }) => element.remove());
    this.element.setAttribute("aria-activedescendant", `row-${this.#position.selected}`);
    if (this.#wantedPages().length > 0) this.#fetch();
  }

  /** @type {(at: number, memory: Memory | undefined) => HTMLElement} */
  #newRow(at, memory) {
    const element = memory ? this.#drawRow(memory) : h("div", "item");
    // The list is one stop for the Tab key, and has keys of its own.
    element.querySelectorAll("a, input").forEach((control) => control.setAttribute("tabindex", "-1"));
    element.style.height = `${ROW_PX}px`;
    element.addEventListener("click", () => (this.#position.selected = at));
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
    const control = { Enter: "a", " ": "input" }[event.key];
    if (control) {
      event.preventDefault();
      const row = this.#drawn.get(this.#position.selected)?.element;
      /** @type {HTMLElement | null | undefined} */ (row?.querySelector(control))?.click();
    }
    if (step === undefined) return;
    event.preventDefault();
    // If the user has scrolled away from the selected row, continue from the first visible row.
    const from = this.#drawn.has(this.#position.selected) ? this.#position.selected : Math.ceil(top / ROW_PX);
    const selected = (this.#position.selected = Math.max(0, Math.min(this.#total - 1, from + step)));
    const visibleTop = Math.min(selected * ROW_PX, Math.max(top, (selected + 1) * ROW_PX - clientHeight));
    this.#position.top = this.element.scrollTop = visibleTop / scale;
    this.#draw();
  }
}
