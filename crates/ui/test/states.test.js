/** The page says what is so: about the daemon, the hits, and whose memories it shows. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { test } from "node:test";

import { chromium } from "playwright-core";

import {
  CHROMIUM,
  Client,
  eventually,
  follow,
  inHome,
  memoryd,
  press,
  run,
  shows,
  texts,
  useViewers,
} from "./support.js";

const { open, viewer, visit } = useViewers();

/** Lets the daemon use this machine's cache of models. */
async function withModel() {
  delete process.env.HF_HUB_OFFLINE;
  delete process.env.HF_HUB_CACHE;
  const client = new Client();
  await client.put("Invoices go to 12 Harbour Road");
  await eventually(async () => (await client.settle()) === 0);
  return client;
}

/** Returns the variables with which `memoryd ui` runs `script` to open a link. */
function withLauncher(script) {
  mkdirSync(inHome("bin"));
  writeFileSync(inHome("bin", "xdg-open"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return { PATH: inHome("bin") };
}

test("the overview says that all is well only while it is", async () => {
  writeFileSync(inHome("config.toml"), "alerts.min_free_mb = 0");
  const { pid } = await (await withModel()).info();
  const page = await open();
  const isWell = () => page.getByText("all is well").isVisible();
  await follow(page, "Overview");
  await page.sees("all is well");
  await page.sees("The whole daemon");
  process.kill(pid, "SIGSTOP");
  try {
    await page.sees("The daemon is not answering");
    assert.ok(!(await isWell()));
  } finally {
    process.kill(pid, "SIGCONT");
  }
  await page.sees("all is well");
  execFileSync("memoryd", ["hook", "claude-code"], { input: "{" });
  await page.sees("a hook of claude-code failed");
  assert.ok(!(await isWell()));
  await memoryd("stop");
  await page.sees("no daemon is running");
  await page.sees("state unknown");
  assert.ok(!(await isWell()));

  Object.assign(process.env, { HF_HUB_OFFLINE: "1", HF_HUB_CACHE: inHome("models") });
  await memoryd("start");
  await page.sees("The embedding model is unavailable");
  assert.ok(!(await isWell()));
});

test("nonsense matches nothing, and a weak match has a short bar", async () => {
  const client = await withModel();
  for (const text of ["The ferry leaves at six", "Tea is better without milk"]) await client.put(text);
  await client.settle();
  const page = await open();
  await page.getByLabel("Search").fill("xqzv wlpk");
  await page.sees("Nothing matches");
  await press(page, "Show 3 weak matches");
  await page.sees("which an agent would not get");
  const widths = await page.locator(".why .bar > *").evaluateAll((all) => all.map((it) => it.style.width));
  assert.ok(widths.length > 0 && widths.every((width) => parseFloat(width) < 20), String(widths));
  await page.getByLabel("Search").fill("where do we send bills?");
  await shows(page, ".panel:visible > .item:first-child .gist", ["Invoices go to 12 Harbour Road"]);
});

test("a double click pins once", async () => {
  const client = new Client();
  const { id } = await client.put("Pin me");
  const page = await open();
  await page.go(`#/memory/${id}`);
  await page.getByRole("button", { name: "Pin" }).dblclick({ delay: 80 });
  await page.sees("Unpin");
  assert.deepEqual(await texts(page, ".problem:visible"), []);
  assert.equal((await client.get(id)).version, 2);
});

test("a suggested command writes to the user whom the page shows", async () => {
  const page = await visit((await viewer({}, ["--no-open", "--user", "Ann's work"])).link);
  await page.sees("User Ann's work");
  await page.sees("memoryd remember");
  const [command] = await texts(page, "pre");
  await run("sh", ["-c", command]);
  await page.sees("1 memory");
  assert.equal(await new Client().count(), 0);
});

test(
  "`memoryd ui` opens the browser itself",
  { skip: process.platform !== "linux" && "it needs xdg-open" },
  async () => {
    await new Client().put("Opened for me");
    const flags = `--headless --no-sandbox --remote-debugging-port=0 --user-data-dir=${inHome("profile")}`;
    const script = `PATH='${process.env.PATH}'; ${CHROMIUM} ${flags} "$1"; touch ${inHome("closed")}`;
    await viewer(withLauncher(script), []);
    const portFile = inHome("profile", "DevToolsActivePort");
    await eventually(() => existsSync(portFile) && readFileSync(portFile, "utf8").includes("\n"));
    const browser = await chromium.connectOverCDP(
      `http://127.0.0.1:${parseInt(readFileSync(portFile, "utf8"))}`,
    );
    try {
      await eventually(() => browser.contexts()[0].pages().length > 0);
      await browser.contexts()[0].pages()[0].getByText("Opened for me").waitFor();
    } finally {
      (await browser.newBrowserCDPSession()).send("Browser.close").catch(() => {});
      await eventually(() => existsSync(inHome("closed")));
    }
  },
);

test(
  "if no browser starts, the command says so",
  { skip: process.platform !== "linux" && "it needs xdg-open" },
  async () => {
    await memoryd("start");
    const { notes } = await viewer(withLauncher("exit 3"), []);
    const lines = createInterface(notes)[Symbol.asyncIterator]();
    await lines.next();
    assert.match((await lines.next()).value, /no browser could be started/);
  },
);
