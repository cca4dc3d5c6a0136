/** The client and the official MCP SDK reach the shell's store, whatever variables each has. */

import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";

import { BINARY, run } from "./support.js";

const HOST = join(import.meta.dirname, "mcp-host.js");
const REMEMBER = `import(${JSON.stringify(import.meta.resolve("../dist/index.js"))})
  .then(({ Client }) => new Client().put({ text: process.argv[1] }))`;

for (const [first, homeName] of [
  ["shell", "home"],
  ["host", "home"],
  ["shell", "long".repeat(30)],
]) {
  test(`with a ${first} first and a home of ${homeName.length} letters, all share one store`, async (t) => {
    const root = mkdtempSync(join(tmpdir(), "memoryd-"));
    const cwd = join(root, homeName);
    mkdirSync(join(cwd, ".config/memoryd"), { recursive: true });
    writeFileSync(join(cwd, ".config/memoryd/config.toml"), "embedding.model = 'none'");
    const bare = { HOME: cwd, PATH: `${dirname(BINARY)}:/usr/bin:/bin` };
    const shell = { ...bare, XDG_RUNTIME_DIR: join(root, "run"), XDG_DATA_HOME: join(root, "share") };
    const node = (env, ...args) => run(process.execPath, args, { env, cwd });
    t.after(async () => {
      // The socket of a long home has a folder of its own in /tmp.
      const socket = realpathSync(join(cwd, ".local/share/memoryd/memoryd.sock"));
      await run(BINARY, ["stop"], { env: bare });
      for (const folder of [dirname(socket), root]) rmSync(folder, { recursive: true });
    });

    const writers = [
      [shell, "-e", REMEMBER, "ferry, from a shell"],
      [bare, "-e", REMEMBER, "ferry, from cron"],
      [shell, HOST, "remember", '{"text": "ferry, from a host"}'],
    ];
    for (const writer of first === "shell" ? writers : writers.toReversed()) await node(...writer);
    const listed = await run(BINARY, ["list"], { env: shell });
    const recalled = await node(shell, HOST, "recall", '{"query": "ferry"}');
    for (const text of [listed, recalled]) assert.equal(text.match(/ferry, from/g).length, 3);
  });
}
