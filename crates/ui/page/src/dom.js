/** Builds elements. A string always becomes text, never markup. */

/** @typedef {Node | string | false | null | undefined} Child */

/** @type {(children: Child[]) => (Node | string)[]} */
const present = (children) => children.flatMap((child) => (child ? [child] : []));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} properties A string sets only the classes.
 * @param {Child[]} children
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...present(children));
  return element;
}

/**
 * Replaces the children of `parent`, unless they are equal already. A link that had the focus keeps it.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  const wanted = [...h("div", {}, ...children).childNodes];
  const focused = document.activeElement;
  const old = parent.childNodes;
  if (wanted.length === old.length && wanted.every((node, at) => node.isEqualNode(old[at] ?? null))) return;
  const href = parent.contains(focused) && focused?.getAttribute("href");
  parent.replaceChildren(...wanted);
  [...parent.querySelectorAll("a")]
    .find((link) => link.getAttribute("href") === href)
    ?.focus({ preventScroll: true });
}

/** @type {(name: string, control: HTMLElement) => HTMLElement} */
export const labelled = (name, control) => h("label", {}, h("span", {}, name), control);

/** @type {(values: string[]) => HTMLOptionElement[]} */
export const options = (values) => values.map((value) => h("option", { value }, value));

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const card = (title, ...children) => h("section", "card stack", h("h2", {}, title), ...children);

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const empty = (title, ...children) => h("div", "empty stack", h("h1", {}, title), ...children);

/** @type {(selector: string) => HTMLElement} */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {(ariaLabel: string, placeholder: string) => HTMLInputElement} */
export const questionInput = (ariaLabel, placeholder) =>
  h("input", { type: "search", className: "question", ariaLabel, placeholder });

export const dateInput = () => h("input", { type: "date", max: "9998-12-31" });

/** @type {(name: string, box: HTMLInputElement) => HTMLElement} */
export const ticked = (name, box) => h("label", "ticked", box, h("span", {}, name));

/**
 * Adds the values that `select` does not have yet.
 * @type {(select: HTMLSelectElement, values: string[]) => void}
 */
export function addOptions(select, values) {
  const known = new Set([...select.options].map((option) => option.value));
  select.append(...options(values.filter((value) => !known.has(value))));
}

/** @type {(element: HTMLElement, hue: number) => HTMLElement} */
export function tinted(element, hue) {
  element.style.setProperty("--hue", `var(--hue-${Math.min(hue, 5)})`);
  return element;
}

/**
 * Draws a stacked bar of the parts of a whole.
 * @param {{amount: number, hue: number, title?: string}[]} parts
 * @param {number} whole
 */
export function bar(parts, whole) {
  const drawn = parts.map(({ amount, hue, title = "" }) => {
    const part = tinted(h("span", { title }), hue);
    part.style.width = `${(100 * Math.max(0, amount)) / whole}%`;
    return part;
  });
  return h("span", "bar", ...drawn);
}

/**
 * Lets the arrow keys move among the links of `list`.
 * @param {HTMLElement} list
 * @param {HTMLElement} [above] Gets the focus when the user moves up from the first link.
 */
export function withArrows(list, above) {
  list.addEventListener("keydown", (event) => {
    const links = [...list.querySelectorAll("a")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    (links[links.findIndex((link) => link === event.target) + step] ?? (step < 0 ? above : null))?.focus();
  });
  return list;
}
