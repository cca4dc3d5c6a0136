/** The writes that decide which of two facts holds. Each returns the write that undoes it. */

/** @import { Memory } from "./types.js" */

import { call } from "./api.js";

/** @type {(memory: Memory) => boolean} */
export const isOfGraph = ({ key = "" }) => /^(entity|relation)\//.test(key);

/**
 * Retires `old` in favour of `fact`, which takes over its pin.
 * @param {Memory} fact
 * @param {Memory} old
 */
export async function replace(fact, old) {
  const link = { from: fact.id, to: old.id, type: "supersedes" };
  const takesPin = old.pinned && !fact.pinned;
  await call("link", link);
  if (takesPin) await call("update", { id: fact.id, set: { pinned: true } });
  return async () => {
    await call("unlink", link);
    if (takesPin) await call("update", { id: fact.id, unset: ["pinned"] });
  };
}

/**
 * Records that both facts are true.
 * @param {Memory} one
 * @param {Memory} other
 */
export async function keepBoth(one, other) {
  const link = { from: one.id, to: other.id, type: "holds_with" };
  await call("link", link);
  return async () => void (await call("unlink", link));
}
