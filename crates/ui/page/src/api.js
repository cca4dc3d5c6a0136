/** Calls the daemon through the `memoryd ui` server that serves this page. */

/** @import { Replies } from "./types.js" */

const KEY = "memoryd-key";

/** The error code for a browser that is not authenticated. */
export const UNAUTHENTICATED = "locked_out";

/** The error code for a viewer whose command has ended. */
export const CLOSED = "closed";

export class ApiError extends Error {
  /** @param {{code: string, message: string}} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/** @type {(error: unknown, code: string) => boolean} */
export const hasCode = (error, code) => error instanceof ApiError && error.code === code;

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
    throw new ApiError({ code: CLOSED, message: "The viewer has been closed." });
  });
  if (!response.ok) {
    throw new ApiError({
      code: response.status === 401 ? UNAUTHENTICATED : "invalid_request",
      message: await response.text(),
    });
  }
  const { ok, error } = await response.json();
  if (error) throw new ApiError(error);
  return ok;
}

/** Exchanges the link's token, if there is one, for this browser's key. */
export async function authenticate() {
  const token = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (!token) return;
  history.replaceState(null, "", "#/search");
  try {
    localStorage.setItem(KEY, (await call("open", {}, { secret: token })).key);
  } catch (error) {
    // This browser may have used the token earlier, in which case its key still works.
    await call("invocation").catch(() => Promise.reject(error));
  }
}

/** @type {(ms: number) => Promise<void>} */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Runs one `task` at a time, and once more if it was requested in the meantime. An old reply therefore never
 * overwrites a newer one, and fast typing does not build a queue.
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
