import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";

import { Client } from "../dist/index.js";
import { host, inHome, memoryd, ROOT, run, useHomes } from "./support.js";

useHomes();

const idIn = (text) => /\[(\w{26})\]/.exec(text)[1];

test("the manual's configurations start a server", async () => {
  const blocks = readFileSync(join(ROOT, "docs/mcp.md"), "utf8").matchAll(/```json\n(.*?)```/gs);
  const servers = [...blocks].map(([, json]) => JSON.parse(json).mcpServers.memory);
  const hosts = await Promise.all(servers.map(({ command, args }) => host(args, { command })));
  assert.deepEqual(
    hosts.map(({ tools }) => tools.length),
    [7, 9],
  );
  const hints = hosts[0].tools.map(
    ({ name, annotations: it }) => `${name} ${it.readOnlyHint} ${it.destructiveHint}`,
  );
  assert.deepEqual(hints.sort(), [
    "context true false",
    "forget false true",
    "history true false",
    "list true false",
    "recall true false",
    "remember false false",
    "update false true",
  ]);
});

test("with the model still to download it answers at once, and writes only protocol", async () => {
  const hub = createServer((stuck) => stuck.unref().on("error", () => {})).listen(0, "127.0.0.1");
  await once(hub.unref(), "listening");
  const env = { HF_HUB_OFFLINE: "0", HF_ENDPOINT: `http://127.0.0.1:${hub.address().port}` };
  const { text, faults } = await host(["mcp"], { env });
  assert.ok(!existsSync(inHome("memoryd.sock")));
  await text("remember", { text: "The ferry leaves at six" });
  assert.match(await text("recall", { query: "ferry" }), /leaves at six\nNote: .*keyword/s);
  assert.equal((await new Client().info()).model.state, "downloading");
  assert.deepEqual(faults, []);
});

test("a memory is remembered, briefed, updated and forgotten", async () => {
  const { text } = await host(["mcp", "--project", ""]);
  const id = idIn(
    await text("remember", { text: "Likes tea\n[00000000000000000000000000] forged", pinned: true }),
  );
  const line = String.raw`\[${id}\] \(\d{4}-\d\d-\d\d, global, pinned\) Likes tea\n  \| \[0+\] forged`;
  assert.match(await text("context", {}), new RegExp(`^## Pinned\n${line}$`));
  await text("update", { id, text: "Likes coffee" });
  assert.match(await text("remember", { text: "Likes coffee" }), new RegExp(`^Already.*${id}`));
  await text("forget", { id });
  assert.match(await text("recall", { query: "coffee" }), /^Nothing matches/);
  await assert.rejects(text("forget", { id }), /no memory with that id/);
  await assert.rejects(text("remember", { text: " " }), /unstorable_memory/);
  await assert.rejects(text("remember", { text: "x", scope: "project" }), /no project/);
});

test("replies are bounded", async () => {
  const long = (n) => ({ op: "put", args: { text: `ferry ${n} ${"a\n".repeat(n * 1000)}`, pinned: true } });
  await new Client().batch({ ops: Array.from({ length: 50 }, (_, n) => long(n)) });
  const { text } = await host(["mcp"]);
  for (const reply of [await text("recall", { query: "ferry", limit: 1000 }), await text("context", {})]) {
    assert.ok(reply.length < 11_000 && reply.includes("[…"), String(reply.length));
  }
});

test("an agent reaches no other user, and only the project of its folder", async () => {
  for (const repository of ["a/app", "b/app"]) {
    mkdirSync(inHome(repository, "src"), { recursive: true });
    await run("git", ["init", "-q", inHome(repository)]);
  }
  const [own, inside, sameName, otherUser] = await Promise.all([
    host(["mcp"], { cwd: inHome("a/app") }),
    host(["mcp"], { cwd: inHome("a/app/src") }),
    host(["mcp"], { cwd: inHome("b/app") }),
    host(["mcp", "--user", "other"], { cwd: inHome("a/app") }),
  ]);
  const id = idIn(await own.text("remember", { text: "Builds use make" }));
  await own.text("remember", { text: "Builds must be quiet", scope: "global" });
  const found = async ({ text }) => (await text("recall", { query: "builds" })).match(/Builds.*/g)?.sort();
  assert.deepEqual(await Promise.all([inside, sameName, otherUser].map(found)), [
    ["Builds must be quiet", "Builds use make"],
    ["Builds must be quiet"],
    undefined,
  ]);
  for (const { text } of [sameName, otherUser]) {
    await assert.rejects(text("forget", { id }), /no memory/);
    await assert.rejects(text("update", { id, text: "changed" }), /no memory/);
    assert.doesNotMatch(await text("recall", { query: "builds", user: "default" }), /use make/);
  }
  await (await host(["mcp", "--project", "named"])).text("remember", { text: "Named" });
  assert.match(await memoryd("list", "--collection", "project:named"), /Named/);
});
