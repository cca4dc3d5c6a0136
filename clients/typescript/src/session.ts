/**
 * A session is one conversation. An agent is a session that fetches context, replies and stores both turns.
 */

import { randomUUID } from "node:crypto";
import { inspect } from "node:util";

import type { Operations } from "./operations.js";
import { Discoveries, TierView, type Validator, Working } from "./tiers.js";
import type * as t from "./types.js";

/** A memory's text is limited to 1 MiB, and this many UTF-16 units never exceed that. */
const TEXT_UNITS = 256 << 10;

function asText(content: unknown): string {
  if (typeof content === "string" && content.trim()) return content.slice(0, TEXT_UNITS);
  const inspectOptions = {
    depth: 16,
    breakLength: Infinity,
    compact: true,
    maxArrayLength: null,
    maxStringLength: null,
  };
  return inspect(content, inspectOptions).slice(0, TEXT_UNITS);
}

/** With `await using`, a session clears its working memory at the end of the block, and keeps its history. */
export class Session implements AsyncDisposable {
  readonly working: Working;
  readonly turns: TierView;
  readonly discoveries: Discoveries;

  constructor(
    protected readonly client: Operations,
    validators: Validator[],
    readonly name: string = randomUUID(),
  ) {
    this.working = new Working(client, name);
    this.turns = new TierView(client, { tier: "session", session: name });
    this.discoveries = new Discoveries(client, name, validators);
  }

  /** Stores what a person said. */
  observe(text: string, fields: t.Store = {}, options?: t.CallOptions): Promise<t.Stored> {
    return this.client.put({ ...fields, text, session: this.name, origin: "observation" }, options);
  }

  /** Stores what the agent said. */
  intend(text: string, fields: t.Store = {}, options?: t.CallOptions): Promise<t.Stored> {
    return this.client.put({ ...fields, text, session: this.name, origin: "intention" }, options);
  }

  /** Stores a tool call and its result as text, atomically. */
  async recordToolCall(
    call: { name: string; arguments: unknown; result: unknown; call_id?: string },
    options?: t.CallOptions,
  ): Promise<void> {
    const meta = { call_id: call.call_id ?? randomUUID() };
    const turn = (origin: t.Origin, content: unknown): t.Write => ({
      op: "put",
      args: { session: this.name, author: call.name, meta, origin, text: asText(content) },
    });
    await this.client.batch(
      { ops: [turn("intention", call.arguments), turn("observation", call.result)] },
      options,
    );
  }

  context(args: Omit<t.Context, "session"> = {}, options?: t.CallOptions): Promise<t.Prompt> {
    return this.client.context({ ...args, session: this.name }, options);
  }

  end(options?: t.CallOptions): Promise<number> {
    return this.client.sessionEnd({ session: this.name }, options);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.end();
  }
}

export type Replier<Context> = (context: Context, message: string) => string | Promise<string>;
export type AgentOptions = Omit<t.Context, "query">;

export class Agent extends Session {
  constructor(
    client: Operations,
    validators: Validator[],
    private readonly reply: Replier<never>,
    private readonly args: AgentOptions,
  ) {
    super(client, validators, args.session);
  }

  /** Returns the reply. The message is stored before `reply` runs, so a failure there does not lose it. */
  async respond(message: string, options?: t.CallOptions): Promise<string> {
    const prompt = await this.context({ ...this.args, query: message }, options);
    await this.observe(message, {}, options);
    const answer = await this.reply((prompt.messages ?? prompt.text) as never, message);
    if (answer.trim()) await this.intend(answer, {}, options);
    return answer;
  }

  /** Wraps a function so that each call is recorded, with its result or its error. */
  tool<Args extends unknown[], Result>(
    name: string,
    run: (...args: Args) => Result | Promise<Result>,
  ): (...args: Args) => Promise<Result> {
    return async (...args) => {
      const call = { name, arguments: args.length === 1 ? args[0] : args };
      let result: Result;
      try {
        result = await run(...args);
      } catch (error) {
        await this.recordToolCall({ ...call, result: String(error) });
        throw error;
      }
      await this.recordToolCall({ ...call, result });
      return result;
    };
  }
}
