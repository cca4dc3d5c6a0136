import { Operations } from "./operations.js";
import { save, send, transfer } from "./transfer.js";
import type * as t from "./types.js";

/** The operations on the daemon as a whole. */
export class Administration extends Operations {
  maintain(args: { dry_run?: boolean } = {}, options?: t.CallOptions): Promise<t.Maintained> {
    return this.call("maintain", args, options);
  }

  verify(args: { repair?: boolean } = {}, options?: t.CallOptions): Promise<t.Verified> {
    return this.call("verify", args, options);
  }

  /** Runs a read-only query on a graph backend. */
  cypher(
    args: { query: string; tier?: t.Tier; limit?: number; timeout_ms?: number },
    options?: t.CallOptions,
  ): Promise<t.Rows> {
    const timeout_ms = (args.timeout_ms ?? 0) + this.daemon.timeoutMs;
    return this.call("cypher", args, { timeout_ms, ...options });
  }

  compact(options?: t.CallOptions): Promise<t.Compacted> {
    return this.call("compact", {}, options);
  }

  keyRotate(
    args: { keys?: string } = {},
    options?: t.CallOptions,
  ): Promise<{ key: string; retired: string }> {
    return this.call("key.rotate", args, options);
  }

  /** Writes an encrypted backup to a new file. Only the master key can open it. */
  backup(path: string, args: t.Extent = {}, options: t.CallOptions = {}): Promise<t.BackedUp> {
    return transfer(this.daemon, options, async (call) => {
      const saved = await save(call, path, args);
      // The backup is complete even if the daemon does not get this confirmation.
      await call("backup.confirm", {}).catch(() => undefined);
      return saved;
    });
  }

  /** Writes old memories to a new file, and deletes them once the file has been read back. */
  archive(
    path: string,
    args: t.Extent & { older_than_ms: number },
    options: t.CallOptions = {},
  ): Promise<t.BackedUp & { deleted: number }> {
    return transfer(this.daemon, options, async (call) => ({
      ...(await save(call, path, args)),
      ...(await send<{ deleted: number }>(call, path)),
    }));
  }

  restore(path: string, args: t.Restore = {}, options: t.CallOptions = {}): Promise<t.Restored> {
    return transfer(this.daemon, options, async (call) => {
      await call("restore.begin", args);
      // The first pass only verifies the file.
      await send(call, path);
      return (await send<{ restore: t.Restored }>(call, path)).restore;
    });
  }

  tokenCreate(
    args: { rights: t.Rights; name?: string } & ({ users: readonly string[] } | { all_users: true }),
    options?: t.CallOptions,
  ): Promise<t.Token & { token: string }> {
    return this.call("token.create", args, options);
  }

  tokenList(options?: t.CallOptions): Promise<t.Token[]> {
    return this.field("tokens", "token.list", {}, options);
  }

  tokenRevoke(args: { id: string }, options?: t.CallOptions): Promise<t.Token> {
    return this.call("token.revoke", args, options);
  }

  userList(args: { limit?: number } = {}, options?: t.CallOptions): AsyncGenerator<string> {
    return this.pages("users", "user.list", args, options);
  }

  quotaConfigure(
    args: { max_memories?: number; max_bytes?: number; reset?: boolean } = {},
    options?: t.CallOptions,
  ): Promise<t.Quota> {
    return this.call("quota.configure", args, options);
  }

  /** Asks the daemon to finish its requests and exit, and returns its pid. */
  stop(options?: t.CallOptions): Promise<number> {
    return this.field("pid", "stop", {}, options);
  }
}
