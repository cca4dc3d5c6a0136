import { Administration } from "./administration.js";
import { MemorydError } from "./errors.js";
import { Link } from "./link.js";
import { type Identity, locate } from "./locate.js";
import { Agent, type AgentOptions, type Replier, Session } from "./session.js";
import { Discoveries, type Validator, Working } from "./tiers.js";
import type { CallOptions, EventType, Message, Subscribe } from "./types.js";
import { type Handler, Subscription, Watch, type Watching } from "./watch.js";

export interface ClientOptions extends Partial<Identity> {
  /** Of each call. Default: 30,000. */
  timeout_ms?: number;
  /** Whether to have the binary on the PATH start a daemon. Default: true. */
  start?: boolean;
}

/** What a client shares with its views. */
interface Shared {
  daemon: Link;
  validators: Validator[];
  watches: Set<Watch>;
}

export class UserClient extends Administration {
  /** That of the session `default`. */
  readonly working: Working = new Working(this, "default");
  readonly discoveries: Discoveries;

  constructor(
    private readonly shared: Shared,
    user?: string,
  ) {
    super(shared.daemon, user);
    this.discoveries = new Discoveries(this, undefined, shared.validators);
  }

  get user(): string {
    return this.otherUser ?? this.daemon.identity.user;
  }

  get socket(): string {
    return this.daemon.identity.socket;
  }

  /** A view of another user's memories, on the same connections. */
  forUser(user: string): UserClient {
    // Undefined would quietly mean the client's own user.
    if (typeof user !== "string") throw new MemorydError("invalid_request", "`user` must be a text");
    return new UserClient(this.shared, user);
  }

  /** Ends the watches and closes the idle connections, which its views share. */
  close(): void {
    for (const watch of this.shared.watches) watch.close();
    this.daemon.close();
  }

  /** With no name, a new one. */
  session(name?: string): Session {
    return new Session(this, this.shared.validators, name);
  }

  /** A session whose `respond` calls `reply(context, message)`, with text or chat `messages`. */
  agent(reply: Replier<string>, args?: AgentOptions & { messages?: false }): Agent;
  agent(reply: Replier<Message[]>, args: AgentOptions & { messages: true }): Agent;
  agent(reply: Replier<never>, args: AgentOptions = {}): Agent {
    return new Agent(this, this.shared.validators, reply, args);
  }

  /** It is open once the promise resolves, so no later event is missed. */
  watch(args: Watching = {}, options: CallOptions = {}): Promise<Watch> {
    return new Watch(this.daemon, this.otherUser, args, options, this.shared.watches).open();
  }

  async #subscribe(
    event: EventType,
    handler: Handler,
    args?: Subscribe,
    options?: CallOptions,
  ): Promise<Subscription> {
    return new Subscription(await this.watch({ ...args, events: [event] }, options), handler);
  }

  /** For each discovery from now on, once it has been marked novel or known. */
  onDiscovery(handler: Handler, args?: Subscribe, options?: CallOptions): Promise<Subscription> {
    return this.#subscribe("discovery", handler, args, options);
  }

  onSessionEnd(handler: Handler, args?: Subscribe, options?: CallOptions): Promise<Subscription> {
    return this.#subscribe("session_end", handler, args, options);
  }

  /** For each memory whose `due_at` comes. */
  onDue(handler: Handler, args?: Subscribe, options?: CallOptions): Promise<Subscription> {
    return this.#subscribe("due", handler, args, options);
  }
}

/** Connects at the first call. Idle, it does not keep the process alive. */
export class Client extends UserClient {
  constructor({ timeout_ms = 30_000, start = true, ...identity }: ClientOptions = {}) {
    super({ daemon: new Link(locate(identity), start, timeout_ms), validators: [], watches: new Set() });
  }
}
