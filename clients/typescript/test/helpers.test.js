import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";

import { Client } from "../dist/index.js";
import { all, eventually, inHome, killDaemon, setClock, useHomes } from "./support.js";

useHomes();

const NOW = Date.UTC(2030, 0, 1);

test("values keep their types, and what cannot be sent is refused", async () => {
  const client = new Client();
  const value = {
    at: new Date(NOW),
    byNumber: new Map([[1, "one"]]),
    vector: { f32: 1 },
    large: randomBytes(15 << 20),
  };
  assert.deepEqual((await client.get((await client.put({ value })).id)).value, value);
  for (const faulty of [() => 1, 2n ** 64n, new Date(NaN)]) {
    await assert.rejects(client.put({ value: faulty }), { code: "invalid_request" });
  }
  await assert.rejects(client.put({ value: Buffer.alloc(65 << 20) }), { code: "too_large" });
  assert.throws(() => client.forUser(undefined), { code: "invalid_request" });
});

test("a list is read only as far as it is used", async () => {
  const client = new Client();
  await client.batch({ ops: Array.from({ length: 450 }, (_, value) => ({ op: "put", args: { value } })) });
  const listed = client.list();
  await listed.next();
  await client.put({ value: 450 });
  assert.equal((await all(listed)).at(-1).value, 450);
  assert.equal((await all(client.list({ limit: 250, newest_first: true }))).at(-1).value, 201);
});

test("backups and archives come back, and replace no file", async () => {
  setClock(NOW);
  const client = new Client();
  await client.put({ value: randomBytes(3 << 20) });
  const before = await all(client.list());
  assert.equal((await client.backup(inHome("backup"))).memories, 1);
  setClock(NOW + 2000);
  await assert.rejects(client.archive(inHome("backup"), { older_than_ms: 1000 }), { code: "EEXIST" });
  assert.equal((await client.archive(inHome("archive"), { older_than_ms: 1000 })).deleted, 1);
  assert.equal((await client.restore(inHome("archive"))).restored, 1);
  assert.deepEqual(await all(client.list()), before);
});

test("an agent gets what it said and did, and its scratch ends with it", async () => {
  const contexts = [];
  const reply = async (context, message) =>
    contexts.push(context) && `It is ${await weather({ city: message })}`;
  const agent = new Client().agent(reply, { messages: true });
  const weather = agent.tool("weather", ({ city }) => (city === "Bergen" ? "grey" : assert.fail("unknown")));
  await agent.working.store("goal", "sail");
  await agent.respond("Bergen");
  await assert.rejects(agent.respond("Oslo"), /unknown/);
  assert.deepEqual(contexts[1], [
    { role: "system", content: "## Working memory\n- goal: sail\n" },
    { role: "user", content: "Bergen" },
    { role: "assistant", content: "weather (tool call): { city: 'Bergen' }" },
    { role: "user", content: "weather (tool result): grey" },
    { role: "assistant", content: "It is grey" },
  ]);
  await agent[Symbol.asyncDispose]();
  assert.deepEqual([await agent.working.get("goal"), await agent.turns.count()], [undefined, 7]);
});

test("validators vet discoveries, and handlers outlive a crash and their own failures", async (t) => {
  setClock(NOW);
  const [client, events] = [new Client(), []];
  t.after(() => client.close());
  const view = client.forUser("u");
  client.discoveries.validator(async ({ description }) => description !== "secret");
  client.discoveries.validator((finding) => ({ ...finding, type: "cause" }));
  const fail = (event) => events.push(event) && assert.fail("a handler's own failure");
  await Promise.all([view.onDiscovery(fail), view.onSessionEnd(fail), view.onDue(fail)]);
  await view.session("s").end();
  await killDaemon();
  await view.session("t").end();
  await assert.rejects(view.discoveries.store({ description: "secret" }), { code: "rejected" });
  await view.discoveries.store({ description: "Found" });
  await view.put({ text: "Call back", due_at: new Date(NOW + 1000) });
  setClock(NOW + 1000);
  await eventually(() => events.length === 4);
  const seen = events.map(({ memory, session }) => session ?? memory.category ?? memory.text);
  assert.deepEqual(seen.sort(), ["Call back", "cause", "s", "t"]);
  assert.equal((await view.discoveries.search("found")).hits.length, 1);
});
