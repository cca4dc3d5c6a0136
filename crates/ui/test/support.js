import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { after, afterEach, before } from "node:test";

import { chromium } from "playwright-core";

import { BINARY, eventually, useHomes } from "../../../clients/typescript/test/support.js";

export { Client } from "../../../clients/typescript/dist/index.js";
export { BINARY, eventually, host, inHome, memoryd, run } from "../../../clients/typescript/test/support.js";

export const LAPTOP = { width: 1280, height: 800 };
export const PHONE = { width: 360, height: 720 };

export const CHROMIUM = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
export const launch = () => chromium.launch({ executablePath: CHROMIUM });

export const texts = (page, selector) => page.locator(selector).allInnerTexts();
export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
export const follow = (page, name) => page.getByRole("link", { name, exact: true }).first().click();

export async function shows(page, selector, expected) {
  const isShown = async () => JSON.stringify(await texts(page, selector)) === JSON.stringify(expected);
  await eventually(isShown).catch(async () => assert.deepEqual(await texts(page, selector), expected));
}

/** Runs `memoryd ui`. */
export async function startViewer(env = {}, flags = ["--no-open"]) {
  const command = spawn(BINARY, ["ui", ...flags], { env: { ...process.env, ...env }, stdio: "pipe" });
  const ended = once(command, "exit");
  const [link] = await Promise.race([once(createInterface(command.stdout), "line"), ended]);
  assert.match(String(link), /^http:\/\/127\.0\.0\.1:/);
  return { link, notes: command.stderr, origin: new URL(link).origin, stop: () => (command.kill(), ended) };
}

/** Each test gets a daemon of its own, and fails if its page has an error or asks another site for anything. */
export function useViewers() {
  let browser;
  const [cleanUps, faults] = [[], []];
  before(async () => (browser = await launch()));
  after(() => browser.close());
  afterEach(async () => {
    for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
  });
  useHomes();
  afterEach(() => assert.deepEqual(faults.splice(0), []));

  async function viewer(env, flags) {
    const started = await startViewer(env, flags);
    cleanUps.push(started.stop);
    return started;
  }

  async function visit(link, options) {
    const context = await browser.newContext({
      viewport: LAPTOP,
      locale: "en-GB",
      timezoneId: "UTC",
      ...options,
    });
    cleanUps.push(() => context.close());
    const page = await context.newPage();
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (it) => /Content Security|Trusted/.test(it.text()) && faults.push(it.text()));
    page.on("request", (it) => it.url().startsWith(new URL(link).origin) || faults.push(it.url()));
    page.on("dialog", (it) => it.accept());
    page.go = (address) => page.evaluate((hash) => (location.hash = hash), address);
    page.sees = (text) => page.getByText(text).first().waitFor();
    await page.goto(link);
    await page.locator("main > *:not(noscript)").waitFor();
    return page;
  }

  return { viewer, visit, open: async (options) => visit((await viewer()).link, options) };
}
