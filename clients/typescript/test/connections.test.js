import assert from "node:assert/strict";
import { once } from "node:events";
import { chownSync, existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { test } from "node:test";

import { Client, TimedOut, VERSION } from "../dist/index.js";
import { all, eventually, inHome, killDaemon, memoryd, useHomes } from "./support.js";

useHomes();

/** A socket that leads to the daemon. `change(isPut, reply)` gives what to send back, or nothing to hang up. */
async function relay(change) {
  await memoryd("start");
  const server = createServer((client) => {
    const daemon = connect(inHome("memoryd.sock")).unref();
    let isPut;
    client.unref();
    for (const end of ["close", "error"]) client.on(end, () => daemon.destroy());
    client.on("data", (request) => (isPut = request.includes("\xa3put", "latin1"))).pipe(daemon);
    daemon.on("data", (reply) => {
      const changed = change(isPut, reply);
      if (changed) client.write(changed);
      else client.destroy();
    });
  });
  await once(server.listen(inHome("relay.sock")).unref(), "listening");
  return inHome("relay.sock");
}

test("a write whose reply is lost applies once", async () => {
  let puts = 0;
  const client = new Client({ socket: await relay((isPut, reply) => (isPut && ++puts <= 2 ? null : reply)) });
  const { id } = await client.put({ session: "s", text: "yes" });
  assert.deepEqual([puts, (await all(client.list())).map((turn) => turn.id)], [3, [id]]);
});

test("a call times out with the key to retry under, or is aborted", async () => {
  const client = new Client({
    socket: await relay((isPut, reply) => (isPut ? reply.subarray(0, 6) : reply)),
  });
  await client.count();
  const failure = await client
    .put({ session: "s", text: "yes" }, { timeout_ms: 300 })
    .catch((error) => error);
  assert.ok(failure instanceof TimedOut);
  await new Client().put({ session: "s", text: "yes", request_key: failure.request_key });
  assert.equal(await client.count(), 1);

  // More than there are connections, so that some are waiting for a turn.
  const aborts = Array.from({ length: 40 }, () => new AbortController());
  const calls = aborts.map(({ signal }) =>
    assert.rejects(client.put("stuck", { signal }), { message: "enough" }),
  );
  await eventually(async () => (await new Client().count()) === 2);
  for (const abort of aborts.reverse()) abort.abort(new Error("enough"));
  await Promise.all(calls);
  assert.equal(await client.count(), 2);
});

test("an older daemon is named", async () => {
  const socket = await relay((_, reply) =>
    Buffer.from(reply.toString("latin1").replace(VERSION, "0.0.9"), "latin1"),
  );
  const [[warning]] = await Promise.all([once(process, "warning"), new Client({ socket }).count()]);
  assert.match(warning.message, /0\.0\.9.*memoryd stop/);
  assert.equal(await memoryd("--version"), `memoryd ${VERSION}\n`);
});

test("calls at once lose no write to a crash", async () => {
  const client = new Client();
  const write = async (number) => {
    const { id } = await client.put({ session: "s", value: number });
    if (number % 100 === 50) await killDaemon();
    return [id, number];
  };
  const written = await Promise.all(Array.from({ length: 300 }, (_, number) => write(number)));
  assert.deepEqual(
    new Map((await all(client.list())).map((turn) => [turn.id, turn.value])),
    new Map(written),
  );
});

test("a daemon that cannot be started gives the reason", async () => {
  writeFileSync(inHome("config.toml"), "bakend = 1");
  await assert.rejects(new Client().count(), { code: "unavailable", message: /did you mean `backend`/ });
  rmSync(inHome("config.toml"));
  process.env.PATH = inHome();
  await assert.rejects(new Client().count(), { code: "unavailable", message: /memoryd start/ });
});

test(
  "as root, nothing is sent to another OS user",
  { skip: process.geteuid() !== 0 && "needs root" },
  async () => {
    const server = createServer(() => assert.fail("it connected")).listen(inHome("foreign.sock"));
    await once(server.unref(), "listening");
    chownSync(inHome("foreign.sock"), 65534, 65534);
    await assert.rejects(new Client({ socket: inHome("foreign.sock") }).put("secret"), {
      code: "unauthorized",
    });
  },
);

for (const [config, variables] of [
  ["", {}],
  ["", { XDG_RUNTIME_DIR: "/run/elsewhere" }],
  [`\ufeff# user = "no"\r\nUser = "é \\"q\\"" # me\r\nsocket = 's/a.sock'\r\n`, {}],
  [Buffer.from('\ufeffsocket = "~/a.sock"\n[retention]\nuser = "7d"', "utf16le"), {}],
  ['socket = "/a.sock"\nuser = "u"', { MEMORYD_SOCKET: "b.sock", MEMORYD_USER: "v" }],
]) {
  test("the socket and user are those of the binary", async () => {
    for (const folder of [".config/memoryd", "Library/Preferences/memoryd"]) {
      mkdirSync(inHome(folder), { recursive: true });
      writeFileSync(inHome(folder, "config.toml"), config);
    }
    process.env.HOME = inHome();
    for (const name of ["MEMORYD_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR"])
      delete process.env[name];
    Object.assign(process.env, variables);
    const [client, { settings }] = [new Client(), JSON.parse(await memoryd("config", "--json"))];
    assert.equal(client.user, settings.find(({ name }) => name === "user").value);
    await assert.rejects(memoryd("status"), {
      stderr: `memoryd: no daemon is running on ${client.socket}\n`,
    });
  });
}

test("a watch goes on after a restart, and ends at an abort or when its token is revoked", async () => {
  const [client, abort] = [new Client(), new AbortController()];
  const events = (await client.watch({ events: ["put"] }, { signal: abort.signal }))[Symbol.asyncIterator]();
  await client.stop();
  await eventually(() => !existsSync(client.socket));
  await client.put("after");
  assert.equal((await events.next()).value.memory.text, "after");
  const waiting = assert.rejects(events.next(), { name: "AbortError" });
  abort.abort();
  await waiting;

  const { id, token } = await client.tokenCreate({ rights: "read", users: ["default"] });
  const revoked = assert.rejects(all(await new Client({ token }).watch()), { code: "unauthorized" });
  await client.tokenRevoke({ id });
  await revoked;
});
