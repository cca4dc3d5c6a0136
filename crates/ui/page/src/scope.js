/** The project or collection that every view is filtered by. */

/** @import { Params } from "./address.js" */
/** @import { Project } from "./types.js" */

import { address, current, scopeOf, withParams } from "./address.js";
import { call } from "./api.js";
import { find, h, show } from "./dom.js";

/** The collection of the memories that apply in every project. */
export const GLOBAL = "default";
/** The hooks keep their own records here. They are not memories to the user. */
export const HOOK_STATE = { tier: "working", collection: "hooks" };
export const WITHOUT_HOOK_STATE = { $not: HOOK_STATE };
export const NO_SCOPE = scopeOf({});
const MAX_COLLECTIONS = 1000;

const picker = /** @type {HTMLSelectElement} */ (find("#scope"));

/** @type {{projects: Project[], collections: {name: string, memories: number}[]}} */
let places = { projects: [], collections: [] };

/** Returns the user's projects, and the collections that belong to none. */
export async function loadPlaces() {
  const [{ projects }, { groups = [] }] = await Promise.all([
    call("project.list"),
    call("analytics", { where: WITHOUT_HOOK_STATE, group_by: "collection", limit: MAX_COLLECTIONS }),
  ]);
  const taken = new Set(projects.flatMap((project) => project.collections));
  const collections = groups
    .map(({ value, count }) => ({ name: String(value), memories: count }))
    .filter(({ name }) => !taken.has(name))
    .sort((a, b) => a.name.localeCompare(b.name));
  places = { projects, collections };
  showScope();
  return places;
}

/** @param {string} collection */
export function placeName(collection) {
  const project = places.projects.find(({ collections }) => collections.includes(collection));
  return collection === GLOBAL
    ? "global"
    : project
      ? `project ${project.name}`
      : collection.replace(/^project:/, "project ");
}

/** Names the chosen project or collection, if there is one. */
export function scopeName() {
  const { project, collection } = current().params;
  return project ? `project ${project}` : collection && `collection ${collection}`;
}

/**
 * Returns the chosen collections, of which the first takes new memories, or nothing if none is chosen.
 * @param {{withGlobal?: boolean}} options
 */
export async function chosenCollections({ withGlobal = false } = {}) {
  const { project, collection } = current().params;
  if (!project) return collection ? [collection] : undefined;
  const { projects } = await call("project.list");
  // A project keeps the collections of its earlier names, so an old address still finds it.
  const found = projects.find(({ collections }) => collections.includes(`project:${project}`));
  if (!found) throw new Error(`There is no project named ${project}.`);
  return withGlobal ? [...found.collections, GLOBAL] : found.collections;
}

/**
 * Returns the selection of the chosen project or collection.
 * @param {{withGlobal?: boolean}} [options]
 */
export async function scopeSelection(options) {
  return { collections: await chosenCollections(options), where: WITHOUT_HOOK_STATE };
}

/** Makes the header's filter list every place, and show the one that the address names. */
export function showScope() {
  const { project, collection } = current().params;
  /** @type {(label: string, kind: string, names: (string | undefined)[]) => HTMLElement | false} */
  const group = (label, kind, names) => {
    const listed = [...new Set(names)].flatMap((name) => (name ? [name] : []));
    const text = (/** @type {string} */ name) =>
      kind === "collection" && name === GLOBAL ? "default (global)" : name;
    const choices = listed.map((name) => h("option", { value: `${kind}:${name}` }, text(name)));
    return listed.length > 0 && h("optgroup", { label }, ...choices);
  };
  show(
    picker,
    h("option", { value: "" }, "All memories"),
    group("Projects", "project", [...places.projects.map(({ name }) => name), project]),
    group("Collections", "collection", [...places.collections.map(({ name }) => name), collection]),
  );
  picker.value = project ? `project:${project}` : collection ? `collection:${collection}` : "";
}

picker.addEventListener("change", () => {
  const [, kind, name] = /^(\w+):(.*)$/s.exec(picker.value) ?? [];
  /** @type {Params} */
  const scope = { ...NO_SCOPE, ...(kind && { [kind]: name }) };
  const { view } = current();
  // The other views have a page or a subject that belongs to the old scope.
  const keepsParams = ["search", "context", "overview"].includes(view);
  const list = ["memory", "projects"].includes(view) ? "search" : view;
  location.hash = keepsParams ? withParams(scope) : address(list, "", scope);
});
