/** The protocol's types, as they are in JSON. */

import type * as t from "../../../../clients/typescript/src/types.js";

type Json<T> = T extends Date ? number : T extends object ? { [Name in keyof T]: Json<T[Name]> } : T;

export type Memory = Json<t.Memory>;
export type Hit = Json<t.Hit>;
export type Relative = Json<t.Relatives>["related"][number];
export type Prompt = Json<t.Prompt>;
export type Figures = Json<t.Figures>;
export type Analysis = Json<t.Analysis>;
export type Section = t.Section;

export interface Replies {
  open: { key: string };
  changes: { position: string; changed: boolean };
  get: { memory: Memory | null };
  update: t.Stored;
  delete: { deleted: number };
  list: { memories: Memory[]; cursor: string | null };
  count: { count: number };
  recall: Json<t.Recalled>;
  related: Json<t.Relatives>;
  context: Prompt;
  "session.list": { sessions: Json<t.SessionInfo>[]; cursor: string | null };
  info: Json<t.Info>;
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
