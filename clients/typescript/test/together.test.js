import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { Client } from "../dist/index.js";
import { all, eventually, host, killDaemon, memoryd, ROOT, run, useHomes } from "./support.js";

useHomes();

const ROUNDS = 40;
const VALUE = { bytes: Buffer.from([0, 255]), wide: [2n ** 64n - 1n, -(2n ** 63n), 2 ** 40] };

// Each agent writes its word for a round, and goes on only when it has read the other two's.
const PYTHON_AGENT = `
import time, memoryd
memory = memoryd.Client()
for round in range(${ROUNDS}):
    memory.put(f"python{round}", session="s")
    while len(hits := memory.recall(f"node{round} mcp{round}", where={"text": [f"node{round}", f"mcp{round}"]})) < 2:
        time.sleep(0.005)
    (value,) = (hit.memory.value for hit in hits if hit.memory.value)
    assert repr(value) == repr({"bytes": b"\\0\\xff", "wide": [2**64 - 1, -(2**63), 2**40]}), value
memory.put(key="echo", value=value)
`;

test("Python, Node and an MCP host read each other while the daemon is restarted", async () => {
  const [memory, mcp] = [new Client(), await host(["mcp"])];
  const env = { ...process.env, PYTHONPATH: join(ROOT, "clients/python/src") };
  const rounds = [...Array(ROUNDS).keys()];

  const nodeAgent = async () => {
    for (const round of rounds) {
      await memory.put({ text: `node${round}`, session: "s", value: VALUE });
      await eventually(
        async () => (await memory.count({ where: { text: [`python${round}`, `mcp${round}`] } })) === 2,
      );
    }
  };
  const mcpAgent = async () => {
    for (const round of rounds) {
      await mcp.text("remember", { text: `mcp${round}` });
      for (const query of [`python${round}`, `node${round}`]) {
        await eventually(async () =>
          new RegExp(`\\) ${query}$`, "m").test(await mcp.text("recall", { query })),
        );
      }
    }
  };
  const pids = new Set();
  const restarts = async () => {
    for (const step of [1, 2, 3, 4]) {
      await eventually(async () => (await memory.count()) >= 20 * step);
      pids.add((await memory.info()).pid);
      await (step % 2 ? killDaemon() : memoryd("stop"));
    }
  };
  await Promise.all([
    run("python3", ["-c", PYTHON_AGENT], { env, timeout: 120_000 }),
    nodeAgent(),
    mcpAgent(),
    restarts(),
  ]);

  assert.equal(pids.size, 4);
  const written = rounds.flatMap((round) => ["python", "node", "mcp"].map((agent) => agent + round));
  assert.deepEqual((await all(memory.list())).flatMap(({ text }) => text ?? []).sort(), written.sort());
  assert.deepEqual((await memory.get({ key: "echo" })).value, VALUE);
  const { value } = JSON.parse(await memoryd("get", "--key", "echo", "--json")).memory;
  await memoryd("remember", "--key", "rust", "--value", JSON.stringify(value));
  assert.deepEqual((await memory.get({ key: "rust" })).value, VALUE);
});
