/** Adding, editing and forgetting memories, and deciding which facts hold. */

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";

import { Client, follow, host, inHome, press, shows, texts, useViewers } from "./support.js";

const { open } = useViewers();

const BACKENDS = {
  sled: "",
  sqlite: 'backend = "sqlite"',
  "two backends": 'backend = "sqlite"\ntiers.discovery = "file"',
};

for (const [backend, settings] of Object.entries(BACKENDS)) {
  test(`on ${backend}, a memory is added, and forget names all that goes`, async () => {
    writeFileSync(inHome("config.toml"), settings);
    const client = new Client();
    const turn = await client.put({ session: "s", text: "The cause was DNS" });
    for (const text of ["Plain finding", "Pinned finding", "Chosen finding"]) {
      const { id } = await client.put({ tier: "discovery", text, pinned: text.startsWith("Pinned") });
      await client.link({ from: id, type: "detected_in", to: turn.id });
    }
    assert.equal((await client.info()).tiers[0].backend, settings ? "sqlite" : "sled");
    const page = await open();
    await follow(page, "Add");
    await page.getByLabel("Text").fill("Typed by hand");
    await page.getByRole("button", { name: "Save" }).dblclick();
    await page.sees("Added.");
    await follow(page, "Search");
    await page.getByLabel("Select: The cause").check();
    await page.getByLabel("Select: Chosen").check();
    await press(page, "Forget selected");
    await page.sees("erased from the store within 24 hours");
    const question = await page.locator("dialog").innerText();
    assert.match(question, /DNS[^]*forgotten too:\s+Plain finding[^]*stay[^]*Pinned finding[^]*Backups/);
    await press(page, "Forget them");
    await page.sees("Forgot 2 memories and 1 linked finding.");
    await shows(page, ".gist:visible", ["Typed by hand", "Pinned finding"]);
  });
}

test("a forget of what has changed since the question does nothing", async () => {
  const client = new Client();
  const { id } = await client.put("At six");
  const page = await open();
  await page.go(`#/memory/${id}`);
  await press(page, "Forget");
  await page.sees("Forget this memory?");
  await client.update({ id, set: { text: "At nine" } });
  await press(page, "Forget it");
  await page.sees("Nothing was done");
  assert.equal((await client.get(id)).text, "At nine");
});

test("a pair is decided once, and a superseded fact has a history and a way back", async () => {
  const client = new Client();
  const put = (text, date) => client.put({ text, observed_at: new Date(date) });
  const old = await put("The office is in Leeds", "2024-01-10");
  await put("Ann likes green tea", "2024-02-10");
  const moved = await put("The office is in York", "2024-03-10");
  await put("Ann likes black tea", "2024-04-10");
  const page = await open();
  const decide = (text, name) => press(page.locator(".pair", { hasText: text }), name);
  await follow(page, "Review");
  await decide("tea", "Both hold");
  await decide("office", "Earlier replaces later");
  await page.sees("Nothing to review");
  await press(page, "Undo");
  await decide("office", "Later replaces earlier");
  await page.sees("Nothing to review");
  await page.reload();
  await page.sees("Nothing to review");

  await follow(page, "Search");
  await page.getByLabel("As of").fill("2024-01-10");
  await page.sees("1 memory, newest first");
  await page.getByLabel("Search").fill("office");
  await page.sees("1 hit");
  await page.locator(".gist:visible", { hasText: "Leeds" }).click();
  await shows(page, ".history .gist", ["The office is in York", "The office is in Leeds"]);
  await press(page, "Make current again");
  await press(page, "Replace the newer");
  await page.sees("current again.");
  assert.deepEqual(
    (await client.recall("office")).hits.map(({ memory }) => memory.id),
    [old.id],
  );

  await page.go(`#/memory/${moved.id}`);
  await page.locator(".card.text", { hasText: "York" }).waitFor();
  await press(page, "Make current again");
  await press(page, "Both hold");
  await page.sees("current again.");
  assert.equal((await client.recall("office")).hits.length, 2);
  assert.deepEqual((await client.conflicts()).pairs, []);
});

test("a pair that the daemon does not suggest can be chosen, and the new fact takes the pin", async () => {
  const client = new Client();
  await client.put({ text: "Is a vegetarian", pinned: true });
  const { id } = await client.put("Eats fish again");
  const page = await open();
  await page.sees("Eats fish");
  await press(page, "Select all");
  await follow(page, "Review this pair");
  await press(page, "Later replaces earlier");
  await page.sees("nothing to decide");
  assert.deepEqual((await client.recall("vegetarian")).hits, []);
  assert.ok((await client.get(id)).pinned);
});

test("the newest thousand memories can be forgotten at once", async () => {
  const client = new Client();
  const put = (_, n) => ({ op: "put", args: { text: `Note ${n}.`, observed_at: n + 1, pinned: n === 5 } });
  await client.batch({ ops: Array.from({ length: 1001 }, put) });
  const page = await open();
  await press(page, "Select the first 1,000");
  await press(page, "Forget selected");
  await page.sees("This includes 1 pinned one");
  await press(page, "Forget them");
  await shows(page, ".gist:visible", ["Note 0."]);
});

test("a draft outlives leaving, a reload, a conflict and its memory", async () => {
  const client = new Client();
  const { id } = await client.put("At six");
  const page = await open();
  await page.go(`#/memory/${id}`);
  await press(page, "Edit");
  await page.getByLabel("Text").fill("At seven");
  await follow(page, "Overview");
  await page.reload();
  await client.update({ id, set: { text: "At eight", author: "agent" } });
  await follow(page, "At seven");
  await press(page, "Save");
  await page.sees("It now says: At eight");
  await client.update({ id, set: { pinned: true } });
  await press(page, "Save");
  await page.sees("Unpin");
  const { text, author } = await client.get(id);
  assert.deepEqual([text, author], ["At seven", "agent"]);

  await press(page, "Edit");
  await page.getByLabel("Text").fill("At ten");
  await client.delete(id);
  await press(page, "Save");
  await page.sees("has been forgotten since");
  await press(page, "Save");
  await shows(page, ".card.text", ["At ten"]);
  await follow(page, "Search");
  assert.deepEqual(await texts(page, "#drafts a"), []);
});

test("a correction of a text whose value stays as it was is saved only after a warning", async () => {
  const client = new Client();
  const { id } = await client.put({ text: "Lives in Leeds", value: { city: "Leeds" } });
  const page = await open();
  await page.go(`#/memory/${id}`);
  await press(page, "Edit");
  await page.getByLabel("Text").fill("Lives in York");
  await press(page, "Save");
  await page.sees("also has a value");
  assert.equal((await client.get(id)).version, 1);
  await press(page, "Save");
  await shows(page, ".card.text", ["Lives in York"]);
});

test("a correction of a graph's entity is what read_graph returns, also after the next write", async () => {
  const graph = await host(["mcp", "--graph"]);
  const entity = (...observations) => ({ name: "Ann", entityType: "person", observations });
  await graph.text("create_entities", { entities: [entity("Lives in Leeds")] });
  const page = await open();
  await page.getByText("Lives in Leeds").click();
  await press(page, "Edit");
  await page.getByLabel("Text").fill("");
  await press(page, "Save");
  await page.sees("needs its text");
  await page.getByLabel("Text").fill("Ann (person)\nLives in York");
  await press(page, "Save");
  await press(page, "Pin");
  await page.sees("Unpin");
  await graph.text("add_observations", { observations: [{ entityName: "Ann", contents: ["Sings"] }] });
  const { entities } = (await graph.call("read_graph", {})).structuredContent;
  assert.deepEqual(entities, [entity("Lives in York", "Sings")]);
  assert.equal(await new Client().count({ where: { pinned: true } }), 1);
});
