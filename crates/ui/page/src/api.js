/** The way to the daemon, through the command that serves this page. */

/** @import { Replies } from "./types.js" */

const KEY = "memoryd-key";

/** The code for a browser that has not been let in. The others are the protocol's. */
export const LOCKED_OUT = "locked_out";

export class Refusal extends Error {
  /** @param {{code: string, message: string}} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/** @type {(error: unknown, code: string) => boolean} */
export const hasCode = (error, code) => error instanceof Refusal && error.code === code;

/**
 * @template {keyof Replies} Op
 * @param {Op} op
 * @param {object} args
 * @param {{signal?: AbortSignal, secret?: string}} options
 * @returns {Promise<Replies[Op]>}
 */
export async function call(op, args = {}, { signal, secret } = {}) {
  const headers = { authorization: `Bearer ${secret ?? localStorage.getItem(KEY)}` };
  const response = await fetch(`/api/${op}`, {
    method: "POST",
    headers,
    body: JSON.stringify(args),
    signal,
  }).catch(() => {
    signal?.throwIfAborted();
    throw new Refusal({
      code: "unavailable",
      message: "The viewer has been closed. Run `memoryd ui` again.",
    });
  });
  if (!response.ok) {
    throw new Refusal({
      code: response.status === 401 ? LOCKED_OUT : "invalid_request",
      message: await response.text(),
    });
  }
  const { ok, error } = await response.json();
  if (error) throw new Refusal(error);
  return ok;
}

/** Trades the link's token, if there is one, for this browser's key. */
export async function enter() {
  const token = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (!token) return;
  history.replaceState(null, "", "#/search");
  try {
    localStorage.setItem(KEY, (await call("open", {}, { secret: token })).key);
  } catch (error) {
    // This may be the browser that used it.
    await call("info").catch(() => Promise.reject(error));
  }
}

/**
 * Runs one `task` at a time, and once more if it was asked for meanwhile. So no answer overtakes a later
 * question's, and quick typing does not queue.
 * @param {() => Promise<void>} task
 * @returns {() => Promise<void>}
 */
export function oneAtATime(task) {
  /** @type {Promise<void> | undefined} */
  let next;
  let last = Promise.resolve();
  const start = () => {
    next = undefined;
    return task();
  };
  return () => (next ??= last = last.then(start, start));
}
