/** Sends requests over a pool of connections, and retries them across a restart of the daemon. */

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { Connection } from "./connection.js";
import { Lost, MemorydError, TimedOut } from "./errors.js";
import { type Identity, startDaemon } from "./locate.js";
import type { CallOptions, Keyed } from "./types.js";
import { encode } from "./wire.js";

export const VERSION = "0.2.0";

/** Further calls wait for a permit. */
const MAX_CONNECTIONS = 16;
/** These operations take a `request_key`, which makes a retry safe. */
const KEYED = new Set([
  ...[
    "put",
    "update",
    "delete",
    "batch",
    "import",
    "notes.sync",
    "forget",
    "link",
    "unlink",
    "session.prune",
    "session.end",
  ],
  ...["context.configure", "collection.configure", "discovery.configure", "index.create", "index.drop"],
]);
/** These operations are never sent twice. */
const UNREPEATABLE = new Set(["token.create", "token.revoke", "key.rotate", "stop"]);
/** How long to retry the daemon's own `unavailable`. It covers a restart, but fails soon on a full disk. */
const UNAVAILABLE_MS = 2000;
const RETRY_MS = 20;
/** A longer timer would fire at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export const isUnavailable = (error: unknown): error is MemorydError =>
  error instanceof MemorydError && error.code === "unavailable";

export class Link {
  #idle: Connection[] = [];
  #permits = MAX_CONNECTIONS;
  readonly #waiting = new Set<() => void>();
  /** The client waits for a daemon that has answered before, since it may be restarting. */
  #hasAnswered = false;

  constructor(
    readonly identity: Identity,
    private readonly mayStart: boolean,
    readonly timeoutMs: number,
  ) {}

  close(): void {
    for (const connection of this.#idle.splice(0)) connection.close();
  }

  /**
   * Runs `work` with a signal that combines the caller's abort and the timeout, and throws whichever fires.
   */
  async withTimeout<T>(
    { signal, timeout_ms }: CallOptions,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    signal?.throwIfAborted();
    const both = new AbortController();
    const abort = (): void => {
      both.abort(signal?.aborted ? signal.reason : new TimedOut());
    };
    const timer = setTimeout(abort, Math.min(timeout_ms ?? this.timeoutMs, MAX_TIMER_MS));
    signal?.addEventListener("abort", abort);
    try {
      return await work(both.signal);
    } catch (error) {
      both.signal.throwIfAborted();
      throw error;
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  }

  async #handshake(signal: AbortSignal): Promise<Connection> {
    const { socket, ...hello } = this.identity;
    const request = encode("hello", { protocol: 1, ...hello });
    const connection = await Connection.open(socket, signal);
    const { version } = await connection
      .exchange<{ version: string }>(request, signal)
      .catch((error: unknown) => {
        connection.close();
        throw error;
      });
    if (!this.#hasAnswered && version.localeCompare(VERSION, "en", { numeric: true }) < 0) {
      const advice = "run `memoryd stop`, and the next call starts the installed one";
      process.emitWarning(
        `the running daemon is version ${version}, and this client is ${VERSION}; ${advice}`,
      );
    }
    this.#hasAnswered = true;
    return connection;
  }

  /** Opens a connection outside the pool. */
  async open(signal: AbortSignal, mayStart = true): Promise<Connection> {
    for (;;) {
      try {
        return await this.#handshake(signal);
      } catch (error) {
        if (!(error instanceof Lost)) throw error;
        if (error.isAbsent && mayStart && this.mayStart && (await startDaemon(this.identity, signal)))
          continue;
        if (error.isAbsent && !this.#hasAnswered) {
          const advice = "run `memoryd start`, or put `memoryd` on the PATH";
          throw new MemorydError("unavailable", `no daemon answers on ${this.identity.socket}; ${advice}`);
        }
      }
      await sleep(RETRY_MS, undefined, { signal });
    }
  }

  /** Runs `work` on a new connection, for requests that must not be sent twice. An idle one may be dead. */
  async withNewConnection<T>(
    options: CallOptions,
    mayStart: boolean,
    work: (connection: Connection) => Promise<T>,
  ): Promise<T> {
    const connection = await this.withTimeout(options, (signal) => this.open(signal, mayStart));
    try {
      return await work(connection);
    } catch (error) {
      if (!(error instanceof Lost)) throw error;
      throw new MemorydError("unavailable", "the connection was lost, and the request may have been done");
    } finally {
      connection.close();
    }
  }

  async #acquirePermit(signal: AbortSignal): Promise<void> {
    if (this.#permits > 0) {
      this.#permits -= 1;
      return;
    }
    await new Promise<void>((take, giveUp) => {
      this.#waiting.add(take);
      signal.addEventListener("abort", () => {
        if (this.#waiting.delete(take)) giveUp(signal.reason as Error);
      });
    });
  }

  #releasePermit(): void {
    const [next] = this.#waiting;
    if (next && this.#waiting.delete(next)) next();
    else this.#permits += 1;
  }

  async #sendWithRetries<Reply>(request: Uint8Array, signal: AbortSignal): Promise<Reply> {
    let giveUpAt: number | undefined;
    for (;;) {
      const connection = this.#idle.pop() ?? (await this.open(signal));
      try {
        return await connection.exchange<Reply>(request, signal);
      } catch (error) {
        // The idle connections led to the same daemon, so they are lost too.
        if (error instanceof Lost) this.close();
        else if (
          !isUnavailable(error) ||
          performance.now() >= (giveUpAt ??= performance.now() + UNAVAILABLE_MS)
        ) {
          throw error;
        }
      } finally {
        if (connection.isClean) this.#idle.push(connection);
        else connection.close();
      }
      await sleep(RETRY_MS, undefined, { signal });
    }
  }

  async call<Reply>(
    op: string,
    args: object,
    user: string | undefined,
    options: CallOptions,
  ): Promise<Reply> {
    const request_key = (args as Keyed).request_key ?? (KEYED.has(op) ? randomUUID() : undefined);
    const request = encode(op, { ...args, request_key }, user);
    if (UNREPEATABLE.has(op)) {
      return this.withNewConnection(options, op !== "stop", (it) =>
        this.withTimeout(options, (signal) => it.exchange(request, signal)),
      );
    }
    try {
      return await this.withTimeout(options, async (signal) => {
        await this.#acquirePermit(signal);
        try {
          return await this.#sendWithRetries<Reply>(request, signal);
        } finally {
          this.#releasePermit();
        }
      });
    } catch (error) {
      if (isUnavailable(error)) error.request_key = request_key;
      throw error;
    }
  }
}
