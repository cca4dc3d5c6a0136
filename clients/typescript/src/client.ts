import { Administration } from "./administration.js";
import { MemorydError } from "./errors.js";
import { Link } from "./link.js";
import { type Identity, locate } from "./locate.js";
import { Agent, type AgentOptions, type Replier, Session } from "./session.js";
import { Discoveries, type Validator, Working } from "./tiers.js";
import type { CallOptions, EventType, Message, Subscribe } from "./types.js";
import { type Handler, Subscription, Watch, type Watching } from "./watch.js";

export interface ClientOptions extends Partial<Identity> {
  /** The timeout of each call. Default: 30,000. */
  timeout_ms?: number;
  /** Whether to run `memoryd` from the PATH if no daemon is running. Default: true. */
  start?: boolean;
}

/** The state that a client shares with its views. */
interface Shared {
  daemon: Link;
  validators: Validator[];
  watches: Set<Watch>;
}

export class UserClient extends Administration {
  /** The working memory of the session `default`. */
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

  /** Returns a view of another user's memories, which shares this client's connections. */
  forUser(user: string): UserClient {
    // Undefined would silently mean the client's own user.
    if (typeof user !== "string") throw new MemorydError("invalid_request", "`user` must be a text");
    return new UserClient(this.shared, user);
  }

  /** Ends the watches and closes the idle connections. The client's views share both. */
  close(): void {
    for (const watch of this.shared.watches) watch.close();
    this.daemon.close();
  }

  /** Returns the session with this name, or a new session if no name is given. */
  session(name?: string): Session {
    return new Session(this, this.shared.validators, name);
  }

  /**
   * Returns a session whose `respond` calls `reply(context, message)`. The context is a text, or a list of
   * chat messages if `messages` is true.
   */
  agent(reply: Replier<string>, args?: AgentOptions & { messages?: false }): Agent;
  agent(reply: Replier<Message[]>, args: AgentOptions & { messages: true }): Agent;
  agent(reply: Replier<never>, args: AgentOptions = {}): Agent {
    return new Agent(this, this.shared.validators, reply, args);
  }

  /** Opens a watch. It is active once the promise resolves, so no later event is missed. */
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

  /** Calls `handler` for each new discovery, once it has been marked novel or known. */
  onDiscovery(handler: Handler, args?: Subscribe, options?: CallOptions): Promise<Subscription> {
    return this.#subscribe("discovery", handler, args, options);
  }

  onSessionEnd(handler: Handler, args?: Subscribe, options?: CallOptions): Promise<Subscription> {
    return this.#subscribe("session_end", handler, args, options);
  }

  /** Calls `handler` for each memory when its `due_at` arrives. */
  onDue(handler: Handler, args?: Subscribe, options?: CallOptions): Promise<Subscription> {
    return this.#subscribe("due", handler, args, options);
  }
}

/** The client connects at the first call. An idle client does not keep the process alive. */
export class Client extends UserClient {
  constructor({ timeout_ms = 30_000, start = true, ...identity }: ClientOptions = {}) {
    super({ daemon: new Link(locate(identity), start, timeout_ms), validators: [], watches: new Set() });
  }
}
