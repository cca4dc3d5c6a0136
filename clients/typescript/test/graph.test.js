/** `mcp --graph`, side by side with the reference server. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { host, inHome, killDaemon, memoryd, useHomes } from "./support.js";

useHomes();

const REFERENCE = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-memory/dist/index.js"));
const reference = () =>
  host([REFERENCE], { command: process.execPath, env: { MEMORY_FILE_PATH: inHome("memory.jsonl") } });

const NAMES = ["Office", "office", "a/b", "Café 发票", "", 'q"\n', "long ".repeat(400)];
const FACTS = ["Opens at nine", "opens late", "É", " ", "x\u2028y"];

function randomCalls(count) {
  let state = 7;
  const below = (bound) => (state = (state * 48271) % 2147483647) % bound;
  const one = (items) => items[below(items.length)];
  const some = (make) => Array.from({ length: below(4) }, make);
  const facts = () => some(() => one(FACTS));
  const relation = () => ({ from: one(NAMES), to: one(NAMES), relationType: one(["knows", "works_at"]) });
  // The reference keeps two entities of one name if they come in one call, and so two equal relations.
  const distinct = (items) => [...new Map(items.map((it) => [JSON.stringify(it), it])).values()];
  const names = () => distinct(some(() => one(NAMES)));
  const tools = {
    create_entities: () => ({
      entities: names().map((name) => ({ name, entityType: one(NAMES), observations: facts() })),
    }),
    create_relations: () => ({ relations: distinct(some(relation)) }),
    add_observations: () => ({ observations: some(() => ({ entityName: one(NAMES), contents: facts() })) }),
    delete_entities: () => ({ entityNames: names().slice(1) }),
    delete_observations: () => ({
      deletions: some(() => ({ entityName: one(NAMES), observations: facts() })),
    }),
    delete_relations: () => ({ relations: some(relation) }),
    read_graph: () => ({}),
    search_nodes: () => ({ query: one(["OFF", "é", "opens", "", "none"]) }),
    open_nodes: () => ({ names: names() }),
  };
  return Array.from({ length: count }, () => one(Object.keys(tools))).map((name) => [name, tools[name]()]);
}

const shape = ({ type, properties = {}, required = [], items }) => ({
  type,
  required: required.toSorted(),
  items: items && shape(items),
  properties: Object.fromEntries(Object.entries(properties).map(([name, it]) => [name, shape(it)])),
});

test("it has the reference's tools, and random calls get the reference's replies", async () => {
  const hosts = await Promise.all([host(["mcp", "--graph"]), reference()]);
  const described = ({ name, inputSchema, outputSchema, annotations }) => [
    name,
    [shape(inputSchema), shape(outputSchema), annotations],
  ];
  assert.deepEqual(...hosts.map(({ tools }) => new Map(tools.map(described))));
  let refusals = 0;
  for (const [name, given] of randomCalls(600)) {
    const [ours, theirs] = await Promise.all(hosts.map(({ call }) => call(name, given)));
    // The reference reports every deletion as a success. The later reads show that both deleted the same.
    const isMiss = name.startsWith("delete_") && ours.content[0].text.includes("Nothing matched");
    if (!isMiss) assert.deepEqual(ours, theirs);
    refusals += ours.isError ? 1 : 0;
  }
  assert.ok(refusals > 0 && refusals < 100);

  await memoryd("import", inHome("memory.jsonl"), "--user", "mover");
  const moved = await host(["mcp", "--graph", "--user", "mover"]);
  assert.deepEqual(await moved.call("read_graph", {}), await hosts[1].call("read_graph", {}));
});

test("hosts that add to one entity at once lose nothing, even to a crash", async () => {
  const hosts = await Promise.all([1, 2, 3, 4].map(() => host(["mcp", "--graph"])));
  const entity = (...observations) => ({ name: "n", entityType: "t", observations });
  await hosts[0].text("create_entities", { entities: [entity("a"), entity("b")] });
  const add = async ({ text }, fact) => {
    await text("add_observations", { observations: [{ entityName: "n", contents: [fact] }] });
    if (fact === "0 5") await killDaemon();
  };
  await Promise.all(
    hosts.flatMap((it, number) => Array.from({ length: 20 }, (_, n) => add(it, `${number} ${n}`))),
  );
  const { entities } = (await hosts[1].call("read_graph", {})).structuredContent;
  assert.deepEqual(
    entities.map(({ observations }) => observations.length),
    [82],
  );
});
