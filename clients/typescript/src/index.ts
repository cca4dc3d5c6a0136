/// <reference lib="esnext.disposable" preserve="true" />

/** The TypeScript client of memoryd. The daemon enforces all the rules. Start at `Client`. */

export { Client, type ClientOptions, type UserClient } from "./client.js";
export { type ErrorCode, MemorydError, TimedOut } from "./errors.js";
export { VERSION } from "./link.js";
export type { Agent, AgentOptions, Replier, Session } from "./session.js";
export type { Discoveries, Finding, TierView, Validator, Working } from "./tiers.js";
export type * from "./types.js";
export type { Handler, Subscription, Watch, Watching } from "./watch.js";
