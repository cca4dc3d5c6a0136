/** The project filter, and addresses that hold the state. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdirSync } from "node:fs";
import { test } from "node:test";

import { Client, eventually, follow, host, inHome, press, shows, texts, useViewers } from "./support.js";

const { open } = useViewers();

test("a project filters every view, and its preview is what its agent gets", async () => {
  const client = new Client();
  for (const [name, database] of [
    ["shop", "PostgreSQL"],
    ["blog", "SQLite"],
  ]) {
    const collection = `project:${name}`;
    await client.put({ collection, text: `The database is ${database}` });
    await client.put({ collection, session: `${name} chat`, text: "Hello" });
  }
  await client.put("Always back up a database first");
  await client.put({ collection: "recipes", text: "A database of soups" });
  const tool = await host(["mcp", "--project", "shop"]);
  const page = await open();
  await follow(page, "Projects");
  await shows(page, ".place b", ["blog", "shop", "default", "recipes"]);
  await page.locator(".place b", { hasText: "shop" }).click();
  await page.getByLabel("Search").fill("database");
  await shows(page, ".gist:visible", ["The database is PostgreSQL"]);
  await page.getByLabel("With global memories").check();
  await page.sees("2 hits");

  await follow(page, "Sessions");
  await shows(page, ".row > :first-child", ["shop chat"]);
  await follow(page, "Overview");
  await page.sees("User default · project shop");
  await shows(page, ".tiles .card:has-text('Memories') b", ["2"]);
  await follow(page, "Context");
  await page.getByLabel("Question").fill("database");
  await shows(page, ".card:has-text('MCP tool') pre", [await tool.text("context", { query: "database" })]);
  await page.getByLabel("Project or collection").selectOption({ label: "blog" });
  await page.sees("SQLite");
  assert.doesNotMatch(await page.locator("main").innerText(), /PostgreSQL|soups/);

  await follow(page, "Add");
  await page.getByLabel("Text").fill("Posts are in Markdown");
  await press(page, "Save");
  await page.sees("Added.");
  assert.equal(await client.count({ collections: ["project:blog"] }), 3);
});

test("a session shows what the hooks injected, and their record is no memory to the user", async () => {
  const client = new Client();
  const [session_id, cwd] = [randomUUID(), inHome("shop")];
  mkdirSync(cwd);
  const hook = (hook_event_name, more) => {
    const input = JSON.stringify({ session_id, cwd, hook_event_name, ...more });
    const answer = execFileSync("memoryd", ["hook", "claude-code"], { input, encoding: "utf8" });
    return answer && JSON.parse(answer).hookSpecificOutput.additionalContext;
  };
  const gone = await client.put({ collection: "project:shop", text: "Soon forgotten" });
  const page = await open();
  await page.go("#/context?project=shop");
  await page.sees("Soon forgotten");
  const [previewed] = await texts(page, "pre");
  const injected = hook("SessionStart", { source: "startup" });
  assert.equal(injected.split("\n").slice(1, -1).join("\n"), previewed);
  await client.put("Deploy on Tuesdays");
  hook("UserPromptSubmit", { prompt: "When do we deploy?" });
  hook("SessionStart", { source: "compact" });
  await client.delete(gone.id);
  await client.put({ collection: "hooks", text: "My notes on React" });

  await page.go("#/search");
  await page.sees("3 memories");
  await follow(page, "Sessions");
  await page.getByRole("link", { name: /When do we deploy.*project shop/ }).click();
  await page.sees("compacted");
  const [start, question, prompt, compaction] = await texts(page, ".turn");
  assert.match(start, /as the briefing[^]*since been forgotten/);
  assert.match(question, /When do we deploy/);
  assert.match(prompt, /with the prompt[^]*Tuesdays/);
  assert.match(compaction, /compacted/);
});

test("a reload keeps the search and its filters, and Back returns to the same place", async () => {
  const client = new Client({ agent: "shell" });
  const put = (_, n) => ({ op: "put", args: { text: `Ferry & bus ${n}.`, observed_at: n + 1 } });
  await client.batch({ ops: Array.from({ length: 300 }, put) });
  const page = await open();
  const list = page.locator(".panel:visible");
  const top = () => list.evaluate((it) => it.scrollTop);
  for (const query of ["", "ferry & bus"]) {
    await page.getByLabel("Search").fill(query);
    await page.getByLabel("Agent").selectOption("shell");
    await page.getByLabel("To", { exact: true }).fill("2001-01-01");
    await page.sees(query ? "The best 50 hits" : "300 memories");
    await list.evaluate((it) => new Promise((done) => ((it.onscroll = done), (it.scrollTop = 1500))));
    await list.click();
    await page.sees("Fields");
    await page.goBack();
    await eventually(async () => (await top()) === 1500);
    await page.reload();
    await eventually(async () => (await top()) === 1500);
    const values = ["Search", "Agent"].map((name) => page.getByLabel(name).inputValue());
    assert.deepEqual(await Promise.all(values), [query, "shell"]);
  }
});

test("an address that leads nowhere says so", async () => {
  const client = new Client();
  await client.put({ session: "100%", text: "All of it" });
  const page = await open();
  for (const [address, text] of [
    ["#/sessions/100%", "All of it"],
    ["#/memory/%E0%A4", "There is no such memory"],
    ["#/nowhere", "There is no such page"],
    ["#/search?project=none", "There is no project named none"],
    ["#/search?tier=x&since=y&hits=z&q=%", "Nothing matches"],
  ]) {
    await page.go(address);
    await page.sees(text);
  }
});
