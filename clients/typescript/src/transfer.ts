/** Moves a backup between the daemon and a file, on a connection of its own. */

import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { link, open, rm } from "node:fs/promises";
import { dirname, join } from "node:path";

import type { Link } from "./link.js";
import type { BackedUp, CallOptions } from "./types.js";
import { encode } from "./wire.js";

const PART_BYTES = 1 << 20;

export type Call = <Reply>(op: string, args: object) => Promise<Reply>;

export function transfer<T>(
  daemon: Link,
  options: CallOptions,
  work: (call: Call) => Promise<T>,
): Promise<T> {
  return daemon.withNewConnection(options, true, (connection) =>
    work((op, args) =>
      daemon.withTimeout(options, (signal) => connection.exchange(encode(op, args), signal)),
    ),
  );
}

export async function save(call: Call, path: string, args: object): Promise<BackedUp> {
  const { key } = await call<BackedUp>("backup.begin", args);
  const temporaryPath = join(dirname(path), `.${randomUUID()}`);
  const temporary = await open(temporaryPath, "wx", 0o600);
  try {
    let part;
    do {
      part = await call<Omit<BackedUp, "key"> & { bytes: Uint8Array; end: boolean }>("backup.read", {});
      await temporary.appendFile(part.bytes);
    } while (!part.end);
    await temporary.sync();
    // Unlike a rename, this never replaces a file, which might be the only copy of an archive.
    await link(temporaryPath, path);
    const folder = await open(dirname(path));
    await folder.sync().finally(() => folder.close());
    const { memories, users, damaged } = part;
    return damaged === undefined ? { key, memories, users } : { key, memories, users, damaged };
  } finally {
    await temporary.close();
    await rm(temporaryPath);
  }
}

export async function send<Reply>(call: Call, path: string): Promise<Reply> {
  for await (const bytes of createReadStream(path, { highWaterMark: PART_BYTES })) {
    await call("backup.write", { bytes: bytes as Buffer });
  }
  return call("backup.write", { end: true });
}
