/** Views that restrict a client to one tier. */

import { MemorydError } from "./errors.js";
import type { Operations } from "./operations.js";
import type * as t from "./types.js";

export interface Finding {
  type?: string;
  description?: string;
  confidence?: number;
  [field: string]: unknown;
}

/** Returns an amended finding, false to reject it, or undefined or true to accept it. It may also throw. */
export type Validator = (finding: Finding) => Verdict | Promise<Verdict>;
type Verdict = Finding | boolean | undefined;

export class TierView {
  constructor(
    protected readonly client: Operations,
    protected readonly place: { tier: t.Tier; session?: string },
  ) {}

  protected selection(args: t.Narrowing): t.Selection {
    return { ...args, tiers: [this.place.tier], session: this.place.session };
  }

  search(query: string | undefined, args: t.Search = {}, options?: t.CallOptions): Promise<t.Recalled> {
    return this.client.recall({ query, ...this.selection(args) }, options);
  }

  list(args: t.List = {}, options?: t.CallOptions): AsyncGenerator<t.Memory> {
    return this.client.list(this.selection(args), options);
  }

  count(args: t.Narrowing = {}, options?: t.CallOptions): Promise<number> {
    return this.client.count(this.selection(args), options);
  }

  clear(args: t.Narrowing = {}, options?: t.CallOptions): Promise<number> {
    return this.client.forget(this.selection(args), options);
  }
}

/** A session's scratch values, by key. */
export class Working extends TierView {
  constructor(client: Operations, session: string) {
    super(client, { tier: "working", session });
  }

  store(key: string, value: unknown, fields: t.Store = {}, options?: t.CallOptions): Promise<t.Stored> {
    return this.client.put({ ...fields, ...this.place, key, value }, options);
  }

  /** Returns the value, or undefined if the key has none. */
  async get(key: string, args: { collection?: string } = {}, options?: t.CallOptions): Promise<unknown> {
    const memory = await this.client.get({ ...args, ...this.place, key }, options);
    return memory?.value === undefined ? memory?.text : memory.value;
  }

  delete(key: string, args: { collection?: string } = {}, options?: t.CallOptions): Promise<number> {
    return this.client.delete({ ...args, ...this.place, key }, options);
  }
}

/** The user's findings, from any session. */
export class Discoveries extends TierView {
  constructor(
    client: Operations,
    session: string | undefined,
    private readonly validators: Validator[],
  ) {
    super(client, { tier: "discovery", session });
  }

  protected override selection(args: t.Narrowing): t.Selection {
    return { ...args, tiers: ["discovery"] };
  }

  /** Registers `check` to run on each finding before this client, or a view of it, stores the finding. */
  validator(check: Validator): void {
    this.validators.push(check);
  }

  /** Stores the finding as a memory's value. Searches match its `description`. */
  async store(finding: Finding, fields: t.Store = {}, options?: t.CallOptions): Promise<t.Stored> {
    let value = { ...finding };
    for (const check of this.validators) {
      const verdict = await check(value);
      if (verdict === false)
        throw new MemorydError("rejected", `the validator ${check.name} rejected the discovery`);
      if (typeof verdict === "object") value = verdict;
    }
    const described = { text: value.description, category: value.type, confidence: value.confidence };
    return this.client.put({ ...described, ...fields, ...this.place, value }, options);
  }
}
