/** The protocol's types, as they are in JSON. */

import type * as t from "../../../../clients/typescript/src/types.js";

type Json<T> = T extends Date ? number : T extends object ? { [Name in keyof T]: Json<T[Name]> } : T;

export type Memory = Json<t.Memory>;
export type Hit = Json<t.Hit>;
export type Relative = Json<t.Relatives>["related"][number];
export type Prompt = Json<t.Prompt>;
export type Figures = Json<t.Figures>;
export type Analysis = Json<t.Analysis>;
export type Info = Json<t.Info>;
export type Chain = Json<t.Chain>;
export type Pair = Json<t.Conflicts>["pairs"][number];
export type Findings = Json<t.ForgetPreview>["kept_findings"];
export type Project = Json<t.Projects>["projects"][number];
export type Session = Json<t.SessionInfo> & { opening: string | null; collection: string | null };
export type Section = t.Section;

/** How `memoryd ui` was run. All but `user` are quoted for a shell. */
export interface Invocation {
  user: string;
  variable: string | null;
  daemon_flags: string[];
  user_flag: string | null;
}

/** An entry of the record that the hooks keep for a session. */
export interface Injection {
  at: number;
  event: "start" | "prompt" | "compact";
  ids?: string[];
}

export interface Position {
  top: number;
  selected: number;
  /** The length of the list when it was last shown. */
  total?: number;
  /** The link by which the user left the page. */
  link?: string;
}

/** The changed fields of a form, each with what it showed before. */
export type Draft = Partial<Record<string, { before: string; value: string }>>;

export interface Replies {
  invocation: Invocation;
  "hook.failures": string[];
  open: { key: string };
  changes: { position: string; changed: boolean };
  get: { memory: Memory | null };
  put: Json<t.Stored>;
  update: Json<t.Stored>;
  batch: unknown;
  link: unknown;
  unlink: unknown;
  "forget.preview": Json<t.ForgetPreview>;
  "project.list": { projects: Project[] };
  history: Chain;
  conflicts: Json<t.Conflicts>;
  list: { memories: Memory[]; cursor: string | null };
  count: { count: number };
  recall: Json<t.Recalled>;
  related: Json<t.Relatives>;
  context: Prompt;
  preview: { start: string; prompt: string; tool: string };
  "session.list": { sessions: Session[]; cursor: string | null };
  info: Info;
  stats: Figures;
  analytics: Analysis;
}

export interface View {
  element: HTMLElement;
  /** Loads the view's data. It is called once at first, and again whenever the memories change. */
  refresh(): Promise<void>;
}

/** `subject` is what follows the view's name in the address. `signal` aborts when the view is left. */
export type ViewFactory = (subject: string, signal: AbortSignal) => View;
