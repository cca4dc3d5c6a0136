import type { Link } from "./link.js";
import type * as t from "./types.js";

const FIRST_PAGE = 100;
const LARGEST_PAGE = 1000;

const address = (given: string | object): object => (typeof given === "string" ? { id: given } : given);

/**
 * A method for each operation on a user's memories.
 * A reply with one field is returned as that field, and a reply in pages as a lazy iterator.
 */
export class Operations {
  constructor(
    protected readonly daemon: Link,
    /** The user to act for, if that is not the user that the connections were opened with. */
    protected readonly otherUser?: string,
  ) {}

  /** Calls any operation by its name, and returns the whole reply. */
  call<Reply = Record<string, unknown>>(
    op: string,
    args: object = {},
    options: t.CallOptions = {},
  ): Promise<Reply> {
    return this.daemon.call(op, args, this.otherUser, options);
  }

  protected async field<T>(name: string, op: string, args: object, options?: t.CallOptions): Promise<T> {
    return (await this.call(op, args, options))[name] as T;
  }

  protected async *pages<T>(
    name: string,
    op: string,
    args: { limit?: number; offset?: number },
    options?: t.CallOptions,
  ): AsyncGenerator<T> {
    let left = args.limit ?? Infinity;
    let size = FIRST_PAGE;
    let cursor: unknown;
    while (left !== 0 && cursor !== null) {
      const offset = cursor === undefined ? args.offset : undefined;
      const page = await this.call(op, { ...args, cursor, offset, limit: Math.min(size, left) }, options);
      const items = page[name] as T[];
      yield* items;
      left -= items.length;
      size = Math.min(2 * size, LARGEST_PAGE);
      cursor = page.cursor ?? null;
    }
  }

  /** Stores a text or a memory, or replaces the one with its key. */
  put(memory: string | t.Put, options?: t.CallOptions): Promise<t.Stored> {
    return this.call("put", typeof memory === "string" ? { text: memory } : memory, options);
  }

  /** Reads one memory, by its id or its address. */
  get(
    id: string | (t.Address & t.Consistent & t.Peeking & { with_vector?: boolean }),
    options?: t.CallOptions,
  ): Promise<t.Memory | null> {
    return this.field("memory", "get", address(id), options);
  }

  /** Changes the fields in `set`, and clears those in `unset`. */
  update(args: t.Update, options?: t.CallOptions): Promise<t.Stored> {
    return this.call("update", args, options);
  }

  /** Deletes one memory. Returns 1, or 0 if there was no such memory. */
  delete(id: string | t.Delete, options?: t.CallOptions): Promise<number> {
    return this.field("deleted", "delete", address(id), options);
  }

  /** Applies the writes atomically. */
  batch(
    args: t.Keyed & { ops: readonly t.Write[] },
    options?: t.CallOptions,
  ): Promise<(t.Stored | { deleted: number })[]> {
    return this.field("results", "batch", args, options);
  }

  /** Imports memories atomically, and skips those that were stored before. */
  import(args: t.Import, options?: t.CallOptions): Promise<t.Imported> {
    return this.call("import", args, options);
  }

  /** Brings the memories of some files into step with the notes that those files now hold. */
  notesSync(args: t.SyncNotes, options?: t.CallOptions): Promise<t.NotesSynced> {
    return this.call("notes.sync", args, options);
  }

  /** Returns a page of the files that the user has notes from. */
  notesList(args: t.ListNoteFiles = {}, options?: t.CallOptions): Promise<t.SyncedFiles> {
    return this.call("notes.list", args, options);
  }

  /** Yields the selection in time order, up to `limit` memories if that is given. */
  list(args: t.List & t.Selection = {}, options?: t.CallOptions): AsyncGenerator<t.Memory> {
    return this.pages("memories", "list", args, options);
  }

  count(args: t.Selection & t.Consistent & { as_of?: Date } = {}, options?: t.CallOptions): Promise<number> {
    return this.field("count", "count", args, options);
  }

  /** Deletes a selection, or with `all: true` erases the user. Backups keep their copies. */
  forget(args: t.Selection & t.Keyed & { all?: boolean }, options?: t.CallOptions): Promise<number> {
    return this.field("deleted", "forget", args, options);
  }

  /** Tells which findings would be deleted with a selection, and which would stay. */
  forgetPreview(args: t.Selection, options?: t.CallOptions): Promise<t.ForgetPreview> {
    return this.call("forget.preview", args, options);
  }

  /** Finds the memories that best match a query, a vector or both. */
  recall(
    query: string | (t.Search & t.Selection & { query?: string }),
    options?: t.CallOptions,
  ): Promise<t.Recalled> {
    return this.call("recall", typeof query === "string" ? { query } : query, options);
  }

  similar(
    args: t.Selection & t.Reading & t.Peeking & { id: string; min_score?: number },
    options?: t.CallOptions,
  ): Promise<t.Recalled> {
    return this.call("similar", args, options);
  }

  /** Waits until the user's texts are embedded, and returns the number that still are not. */
  settle({ timeout_ms = 30_000 }: { timeout_ms?: number } = {}, options?: t.CallOptions): Promise<number> {
    return this.field(
      "unembedded",
      "settle",
      { timeout_ms },
      { timeout_ms: timeout_ms + this.daemon.timeoutMs, ...options },
    );
  }

  /** Builds an agent's next prompt, within a token budget. */
  context(args: t.Context = {}, options?: t.CallOptions): Promise<t.Prompt> {
    return this.call("context", args, options);
  }

  contextConfigure(args: t.Configure<t.Budget> = {}, options?: t.CallOptions): Promise<t.ContextDefaults> {
    return this.call("context.configure", args, options);
  }

  /** Yields the sessions, most recently active first. */
  sessionList(
    args: t.Selection & t.Consistent & { limit?: number } = {},
    options?: t.CallOptions,
  ): AsyncGenerator<t.SessionInfo> {
    return this.pages("sessions", "session.list", args, options);
  }

  sessionInfo(args: t.Consistent & { session: string }, options?: t.CallOptions): Promise<t.SessionInfo> {
    return this.call("session.info", args, options);
  }

  sessionPrune(
    args: t.Keyed & { session: string; keep_last: number },
    options?: t.CallOptions,
  ): Promise<number> {
    return this.field("deleted", "session.prune", args, options);
  }

  /** Clears the session's working memory, and keeps its history. */
  sessionEnd(args: t.Keyed & { session: string }, options?: t.CallOptions): Promise<number> {
    return this.field("cleared", "session.end", args, options);
  }

  collectionConfigure(
    args: t.Configure<t.CollectionSettings> = {},
    options?: t.CallOptions,
  ): Promise<t.CollectionSettings> {
    return this.call("collection.configure", args, options);
  }

  discoveryConfigure(
    args: t.Configure<t.DiscoveryRules> = {},
    options?: t.CallOptions,
  ): Promise<t.DiscoveryRules> {
    return this.call("discovery.configure", args, options);
  }

  /** Links two memories. Returns false if the link already existed. */
  link(
    args: t.Keyed & { from: string; type: string; to: string },
    options?: t.CallOptions,
  ): Promise<boolean> {
    return this.field("created", "link", args, options);
  }

  unlink(
    args: t.Keyed & { from: string; type?: string; to: string },
    options?: t.CallOptions,
  ): Promise<number> {
    return this.field("deleted", "unlink", args, options);
  }

  related(id: string | t.Related, options?: t.CallOptions): Promise<t.Relatives> {
    return this.call("related", address(id), options);
  }

  /** Lists what a memory has superseded and what has superseded it, oldest first. */
  history(id: string | t.History, options?: t.CallOptions): Promise<t.Chain> {
    return this.call("history", address(id), options);
  }

  /** Finds pairs of current facts that are so alike that one may outdate the other. */
  conflicts(
    args: t.Selection & { limit?: number; cursor?: string } = {},
    options?: t.CallOptions,
  ): Promise<t.Conflicts> {
    return this.call("conflicts", args, options);
  }

  indexCreate(
    args: t.Keyed & { path: string; type?: t.IndexType },
    options?: t.CallOptions,
  ): Promise<t.Index[]> {
    return this.field("indexes", "index.create", args, options);
  }

  projectList(options?: t.CallOptions): Promise<t.Projects> {
    return this.call("project.list", {}, options);
  }

  /** Replaces the whole list of projects. */
  projectConfigure(
    args: t.Keyed & { projects: t.Project[]; if_version?: string },
    options?: t.CallOptions,
  ): Promise<t.Projects> {
    return this.call("project.configure", args, options);
  }

  indexList(options?: t.CallOptions): Promise<t.Index[]> {
    return this.field("indexes", "index.list", {}, options);
  }

  indexDrop(
    args: t.Keyed & { path: string; type?: t.IndexType },
    options?: t.CallOptions,
  ): Promise<t.Index[]> {
    return this.field("indexes", "index.drop", args, options);
  }

  /** Returns the settings and indexes that the user has saved. */
  settingsGet(options?: t.CallOptions): Promise<t.SavedSettings> {
    return this.call("settings.get", {}, options);
  }

  info(options?: t.CallOptions): Promise<t.Info> {
    return this.call("info", {}, options);
  }

  /** Returns the user's metrics, or with `all_users` the whole daemon's metrics and alerts. */
  stats(args: { all_users?: boolean } = {}, options?: t.CallOptions): Promise<t.Figures> {
    return this.call("stats", args, options);
  }

  /** Reports what the memories are about, and when and how they are used. */
  analytics(args: t.Analytics = {}, options?: t.CallOptions): Promise<t.Analysis> {
    return this.call("analytics", args, options);
  }
}
