/** Streams events as they happen, and calls handlers with them. */

import { setTimeout as sleep } from "node:timers/promises";

import type { Connection } from "./connection.js";
import { Lost } from "./errors.js";
import { isUnavailable, type Link } from "./link.js";
import type { CallOptions, Event, EventType, Subscribe } from "./types.js";
import { encode } from "./wire.js";

const RETRY_MS = 200;

export type Watching = Subscribe & { events?: readonly EventType[] };
export type Handler = (event: Event) => unknown;

/**
 * A stream of events, which resumes from its `position` after a restart. Leaving a loop over it closes it.
 */
export class Watch implements AsyncIterable<Event> {
  /** Pass this to a later watch, to resume after the last event that was read. */
  position?: string;
  #connection?: Connection;
  readonly #closed = new AbortController();

  constructor(
    private readonly daemon: Link,
    private readonly user: string | undefined,
    private readonly args: Watching,
    private readonly options: CallOptions,
    private readonly running: Set<Watch>,
  ) {
    this.position = args.position;
  }

  /** @internal */
  async open(): Promise<this> {
    await this.#connect(this.options.signal, true);
    this.options.signal?.addEventListener("abort", this.close.bind(this), { signal: this.#closed.signal });
    this.running.add(this);
    return this;
  }

  #connect(signal: AbortSignal | undefined, mayStart: boolean): Promise<Connection> {
    const request = encode("watch", { ...this.args, position: this.position }, this.user);
    return this.daemon.withTimeout({ ...this.options, signal }, async (signal) => {
      for (;;) {
        const connection = await this.daemon.open(signal, mayStart);
        try {
          const { position } = await connection.exchange<{ position: string }>(request, signal);
          this.position ??= position;
          return (this.#connection = connection);
        } catch (error) {
          connection.close();
          if (!(error instanceof Lost)) throw error;
        }
      }
    });
  }

  close(): void {
    this.#closed.abort();
    this.#connection?.close();
    this.running.delete(this);
  }

  async #next(signal: AbortSignal): Promise<Event> {
    for (;;) {
      try {
        // A reconnect must not start the daemon, or any open watch would undo `memoryd stop`.
        const connection = this.#connection ?? (await this.#connect(signal, false));
        return (await connection.receive(signal)).event as Event;
      } catch (error) {
        if (!(error instanceof Lost || isUnavailable(error))) throw error;
        this.#connection?.close();
        this.#connection = undefined;
        await sleep(RETRY_MS, undefined, { signal });
      }
    }
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Event> {
    try {
      for (;;) {
        const event = await this.#next(this.#closed.signal);
        this.position = event.position;
        yield event;
      }
    } catch (error) {
      this.options.signal?.throwIfAborted();
      if (!this.#closed.signal.aborted) throw error;
    } finally {
      this.close();
    }
  }
}

/** Calls a handler with each event in order. If the handler fails, the process emits a warning. */
export class Subscription {
  /** The error that ended the subscription, if there was one. */
  error?: unknown;

  constructor(
    private readonly watch: Watch,
    handler: Handler,
  ) {
    this.#serve(handler).catch((error: unknown) => {
      this.error = error;
      if ((error as Error).name !== "AbortError")
        process.emitWarning(`a memoryd handler's watch ended: ${String(error)}`);
    });
  }

  close(): void {
    this.watch.close();
  }

  async #serve(handler: Handler): Promise<void> {
    for await (const event of this.watch) {
      try {
        if (event.type === "gap")
          process.emitWarning("a memoryd handler missed events that are no longer kept");
        else await handler(event);
      } catch (error) {
        process.emitWarning(`a memoryd handler failed on a ${event.type} event: ${String(error)}`);
      }
    }
  }
}
