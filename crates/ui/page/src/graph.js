/** Draws a memory with its linked memories around it. */

/** @import { Relative } from "./types.js" */

import { address } from "./address.js";
import { preview } from "./format.js";

const MAX_DRAWN = 8;
const RADIUS = 7;

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => SVGElement} */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
  element.append(...children);
  return element;
}

/** @type {(text: string, length: number) => string} */
const cut = (text, length) =>
  [...text].length > length ? `${[...text].slice(0, length - 1).join("")}…` : text;

/** @param {Relative[]} relatives */
export function graph(relatives) {
  const drawn = relatives.slice(0, MAX_DRAWN);
  const [width, height] = [420, drawn.length > 2 ? 300 : 170];
  const [x, y] = [width / 2, height / 2];
  const parts = drawn.flatMap(({ memory, type, direction }, position) => {
    const angle = (2 * Math.PI * position) / drawn.length - Math.PI / 4;
    const [dx, dy] = [Math.cos(angle) * (x - 60), Math.sin(angle) * (y - 30)];
    const gap = (RADIUS + 5) / Math.hypot(dx, dy);
    const [from, to] = direction === "out" ? [gap, 1 - gap] : [1 - gap, gap];
    const ends = { x1: x + dx * from, y1: y + dy * from, x2: x + dx * to, y2: y + dy * to };
    return [
      svg("line", { ...ends, "marker-end": "url(#arrow)" }),
      svg("text", { class: "type", x: x + dx * 0.55, y: y + dy * 0.55 + 4 }, cut(type, 14)),
      svg(
        "a",
        { href: address("memory", memory.id), tabindex: -1 },
        svg("circle", { cx: x + dx, cy: y + dy, r: RADIUS }),
        svg("text", { x: x + dx, y: y + dy + (dy < 0 ? -13 : 21) }, cut(preview(memory), 18)),
      ),
    ];
  });
  const arrow = { id: "arrow", markerWidth: 8, markerHeight: 8, refX: 7, refY: 4, orient: "auto" };
  return svg(
    "svg",
    // The list beside the graph has the same links, and is the one that the keyboard reaches.
    { class: "graph", viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" },
    svg("marker", arrow, svg("path", { d: "M0 0L8 4L0 8z" })),
    ...parts,
    svg("g", { class: "centre" }, svg("circle", { cx: x, cy: y, r: RADIUS + 2 })),
  );
}
