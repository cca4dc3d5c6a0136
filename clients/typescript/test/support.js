import { execFile } from "node:child_process";
import { mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { afterEach, beforeEach } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { Client as McpClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { Client } from "../dist/index.js";

export const ROOT = resolve(import.meta.dirname, "../../..");
export const BINARY = resolve(process.env.MEMORYD_BINARY ?? join(ROOT, "target/debug/memoryd"));

export const run = async (program, args, options) =>
  (await promisify(execFile)(program, args, options)).stdout;
export const memoryd = (...args) => run(BINARY, args);
export const inHome = (...names) => join(process.env.MEMORYD_HOME, ...names);

export async function all(items) {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

export async function eventually(isSo) {
  const deadline = Date.now() + 120_000;
  while (!(await isSo())) {
    if (Date.now() > deadline) throw new Error("it never happened");
    await sleep(10);
  }
}

export async function killDaemon() {
  process.kill((await new Client().info()).pid, "SIGKILL");
}

export function setClock(ms) {
  process.env.MEMORYD_TEST_CLOCK = inHome("clock");
  writeFileSync(inHome("clock.new"), String(ms));
  renameSync(inHome("clock.new"), inHome("clock"));
}

const hosts = [];

/** The official SDK's client. What is not protocol on standard output lands in `faults`. */
export async function host(args, { command = "memoryd", cwd = inHome(), env } = {}) {
  const client = new McpClient({ name: "test", version: "1" });
  const faults = [];
  client.onerror = (error) => faults.push(error);
  hosts.push(client);
  // The SDK passes these, as a host's configuration would name them, and a few such as HOME and PATH.
  const { MEMORYD_HOME, HF_HUB_CACHE, HF_HUB_OFFLINE } = process.env;
  const configured = { MEMORYD_HOME, HF_HUB_CACHE, HF_HUB_OFFLINE, ...env };
  await client.connect(new StdioClientTransport({ command, args, cwd, env: configured, stderr: "ignore" }));
  // From here on the SDK checks replies against their schemas.
  const { tools } = await client.listTools();
  const call = (name, given) => client.callTool({ name, arguments: given });
  const text = async (name, given) => {
    const { content, isError } = await call(name, given);
    if (isError) throw new Error(content[0].text);
    return content[0].text;
  };
  return { tools, call, text, faults };
}

/** Each test gets a MEMORYD_HOME with the binary on the PATH, and no model. */
export function useHomes() {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("MEMORYD_"));
  let home;
  const enter = () => {
    for (const name of Object.keys(process.env)) delete process.env[name];
    Object.assign(process.env, Object.fromEntries(inherited));
    process.env.PATH = dirname(BINARY) + delimiter + process.env.PATH;
    Object.assign(process.env, {
      MEMORYD_HOME: home,
      HF_HUB_CACHE: join(home, "models"),
      HF_HUB_OFFLINE: "1",
    });
  };
  beforeEach(() => {
    home = mkdtempSync(join(tmpdir(), "memoryd-"));
    enter();
  });
  afterEach(async () => {
    await Promise.all(hosts.splice(0).map((client) => client.close()));
    enter();
    await memoryd("stop");
    rmSync(home, { recursive: true });
  });
}
