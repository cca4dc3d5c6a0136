/** Writes the commands that the page suggests, so that they reach the viewer's own daemon and user. */

/** @import { Invocation } from "./types.js" */

import { call } from "./api.js";

/** @type {Invocation} */
export let invocation = { user: "", variable: null, daemon_flags: [], user_flag: null };

export async function loadInvocation() {
  invocation = await call("invocation");
}

/**
 * Returns a command that concerns the whole daemon.
 * @type {(name: string, ...rest: (string | null)[]) => string}
 */
export const daemonCommand = (name, ...rest) =>
  [invocation.variable, "memoryd", name, ...invocation.daemon_flags, ...rest].filter(Boolean).join(" ");

/**
 * Returns a command that concerns the user's memories.
 * @type {(name: string, ...rest: (string | null)[]) => string}
 */
export const userCommand = (name, ...rest) => daemonCommand(name, invocation.user_flag, ...rest);
