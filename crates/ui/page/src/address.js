/** The address, `#/view/subject?params`, which holds a view's whole state so that a reload or Back restores it. */

/** @typedef {Record<string, string | undefined>} Params */

/** These parameters choose a project or a collection, and go with every link. */
const SCOPE = ["project", "collection"];

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    // An address that was typed by hand can have a bare `%`.
    return text;
  }
}

export function current(hash = location.hash) {
  const [, view = "", subject = "", query = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/s.exec(hash) ?? [];
  /** @type {Params} */
  const params = Object.fromEntries(new URLSearchParams(query));
  return { view: view || "search", subject: decode(subject), params };
}

/** @type {(view: string, subject: string, params: Params) => string} */
function build(view, subject, params) {
  const query = new URLSearchParams(Object.entries(params).flatMap(([name, it]) => (it ? [[name, it]] : [])));
  query.sort();
  return `#/${view}${subject && `/${encodeURIComponent(subject)}`}${query.size > 0 ? `?${query}` : ""}`;
}

/** @type {(params: Params) => Params} */
export const scopeOf = (params) => Object.fromEntries(SCOPE.map((name) => [name, params[name]]));

/**
 * Returns the address of a view in the current project or collection, unless `params` names another.
 * @type {(view: string, subject?: string, params?: Params) => string}
 */
export const address = (view, subject = "", params = {}) =>
  build(view, subject, { ...scopeOf(current().params), ...params });

/**
 * Returns the current address with some parameters changed.
 * @param {Params} changes
 */
export function withParams(changes) {
  const { view, subject, params } = current();
  return build(view, subject, { ...params, ...changes });
}

/** @type {(changes: Params) => void} */
export const setParams = (changes) => history.replaceState(history.state, "", withParams(changes));

/**
 * Fills each control from the parameter of its name, and writes the user's changes back to the address.
 * @param {Record<string, HTMLInputElement | HTMLSelectElement>} controls
 * @param {() => void} onChange
 */
export function bindParams(controls, onChange) {
  const { params } = current();
  for (const [name, control] of Object.entries(controls)) {
    const box = control instanceof HTMLInputElement && control.type === "checkbox" ? control : null;
    if (box) box.checked = Boolean(params[name]);
    else control.value = params[name] ?? "";
    // A list that lacks the parameter's value shows its first choice.
    if (control instanceof HTMLSelectElement && control.selectedIndex < 0) control.selectedIndex = 0;
    control.addEventListener("input", () => {
      setParams({ [name]: box ? (box.checked ? "yes" : "") : control.value });
      onChange();
    });
  }
}
