/** Remembers where the user was in each list, for Back and for a reload. */

/** @import { Position } from "./types.js" */

import { TabMap } from "./storage.js";

const MAX_POSITIONS = 200;

/** @type {TabMap<Position>} */
const positions = new TabMap("positions");
addEventListener("pagehide", () => positions.save());

/**
 * Returns the position in a list of the page at `address`. The caller updates it in place.
 * @param {string} list
 */
export function positionIn(list, address = location.hash) {
  const key = `${list} ${address}`;
  const position = positions.get(key) ?? { top: 0, selected: 0 };
  positions.delete(key);
  positions.set(key, position);
  [...positions.keys()].slice(0, -MAX_POSITIONS).forEach((oldest) => positions.delete(oldest));
  return position;
}

/**
 * Records how far `element` is scrolled. Call the result once the element has its content, to scroll back.
 * @param {HTMLElement} element
 * @param {() => Position} position
 * @param {AbortSignal} signal
 */
export function keepScroll(element, position, signal) {
  let isRestored = false;
  element.addEventListener("scroll", () => isRestored && (position().top = element.scrollTop), { signal });
  return () => {
    if (!isRestored && !signal.aborted) element.scrollTop = position().top;
    isRestored = true;
  };
}
