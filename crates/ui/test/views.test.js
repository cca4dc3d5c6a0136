/** Each view, in Chromium, against a real daemon. */

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";

import { Client, eventually, inHome, memoryd, PHONE, press, shows, texts, useViewers } from "./support.js";

const { open } = useViewers();

test("an empty store shows how to add the first memory, which then appears", async () => {
  const page = await open();
  await page.sees("memoryd remember");
  await memoryd("remember", "The ferry leaves at six");
  await page.sees("The ferry leaves at six");
});

test("search shows hits as one types, says why, and filters", async () => {
  const [editor, shell] = [new Client({ agent: "editor" }), new Client({ agent: "shell" })];
  await editor.put({ text: "Painting the fence", observed_at: new Date("2024-05-08T23:30Z") });
  await editor.put({ text: "Paint in thin coats", kind: "procedural", observed_at: new Date("2024-05-09") });
  await shell.put({ text: "I painted all day", session: "s", observed_at: new Date("2024-06-01") });
  await shell.put("Rail fares");
  const page = await open();
  await page.keyboard.type("painting");
  await page.sees("3 hits");
  assert.deepEqual((await texts(page, "mark")).sort(), ["Paint", "Painting", "painted"]);
  assert.match((await texts(page, ".why"))[0], /words 0\.\d\d[^]*matched: painting/);

  for (const [name, value, text] of [
    ["Tier", "session", "I painted all day"],
    ["Kind", "procedural", "Paint in thin coats"],
    ["Agent", "shell", "I painted all day"],
  ]) {
    await page.getByLabel(name).selectOption(value);
    await shows(page, ".gist:visible", [text]);
    await page.getByLabel(name).selectOption("");
  }
  await page.getByLabel("From").fill("2024-05-08");
  await page.getByLabel("To", { exact: true }).fill("2024-05-08");
  await shows(page, ".gist:visible", ["Painting the fence"]);

  await page.getByLabel("Search").press("ArrowDown");
  await page.keyboard.press("Enter");
  await page.sees("Fields");
  await page.keyboard.press("/");
  await shows(page, ".gist:visible", ["Painting the fence"]);
  assert.equal((await editor.analytics()).never_recalled, 4);
});

test("100,000 memories scroll, by keyboard too, with few rows drawn", async () => {
  const client = new Client();
  for (let start = 0; start < 100_000; start += 10_000) {
    const put = (_, n) => ({
      op: "put",
      args: { text: `Note ${start + n}.`, embed: false, observed_at: start + n },
    });
    await client.batch({ ops: Array.from({ length: 10_000 }, put) });
  }
  const page = await open();
  await page.sees("Note 99999.");
  await page.locator(".scroller").evaluate((list) => (list.scrollTop = list.scrollHeight / 2));
  await page.sees("Note 49999.");
  assert.ok((await page.locator(".scroller .row").count()) < 30);
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("End");
  await page.keyboard.press("ArrowUp");
  await page.sees("Note 1.");
  await page.keyboard.press("Enter");
  await shows(page, ".memory .card.text", ["Note 1."]);
  await page.goBack();
  await page.sees("Note 0.");
});

test("a memory is read with its links, edited, pinned and forgotten", async () => {
  const client = new Client();
  const parent = await client.put("The harbour plan");
  const { id } = await client.put({
    text: "Dredge\r\nfirst",
    author: "planner",
    value: { n: 2n ** 60n + 1n },
  });
  await client.link({ from: id, type: "child_of", to: parent.id });
  const page = await open();
  await page.go(`#/memory/${parent.id}`);
  await page.locator(".graph a circle").click();
  await page.sees('"n": 1152921504606846977');
  assert.deepEqual(await page.locator(".graph text").allTextContents(), ["child_of", "The harbour plan"]);
  for (const field of Object.keys(await client.get({ id, peek: true }))) {
    assert.ok(field === "text" || (await texts(page, "dt")).includes(field), field);
  }

  await press(page, "Edit");
  await page.getByLabel("Author").fill("");
  await page.getByLabel("Meta").fill('{"big": 9007199254740993');
  await press(page, "Save");
  await page.sees("`meta` is not JSON");
  await page.getByLabel("Meta").fill('{"big": 9007199254740993}');
  await press(page, "Save");
  await press(page, "Pin");
  await page.sees("Unpin");
  const { text, author, meta, pinned } = await client.get(id);
  assert.deepEqual(
    [text, author, meta, pinned],
    ["Dredge\r\nfirst", undefined, { big: 2n ** 53n + 1n }, true],
  );

  await press(page, "Forget");
  await page.sees("Forget this memory?");
  await page.keyboard.press("Escape");
  assert.equal(await client.count(), 2);
  await press(page, "Forget");
  await press(page, "Forget it");
  await page.sees("Forgotten");
  assert.equal(await client.get(id), null);
});

test("a session reads in order, live, and goes on after a restart", async () => {
  const [client, session] = [new Client(), "a/b #1 100%"];
  await client.put({ session, text: "second", origin: "intention", observed_at: 2000 });
  await client.put({ session, text: "first", origin: "observation", observed_at: 1000 });
  const page = await open();
  await page.getByRole("link", { name: "Sessions" }).click();
  await page.getByRole("link", { name: session }).click();
  await shows(page, ".turn .text", ["first", "second"]);
  assert.deepEqual(await texts(page, ".turn.intention .text"), ["second"]);
  assert.match((await texts(page, ".turn"))[0], /observation/);
  await client.put({ session, text: "third" });
  await shows(page, ".turn .text", ["first", "second", "third"]);

  await memoryd("stop");
  await page.sees("no daemon is running");
  const ops = Array.from({ length: 200 }, (_, n) => ({ op: "put", args: { session, text: `turn ${n}` } }));
  await client.batch({ ops });
  await page.sees("turn 199");
  await page.getByRole("link", { name: "Earlier" }).click();
  await shows(page, ".turn .text", ["first", "second", "third"]);
  await page.locator("#trouble").waitFor({ state: "hidden" });
});

test("context shows what an agent gets, with the budget by section", async () => {
  const client = new Client();
  await client.put("The ferry leaves at six");
  await client.put({ session: "s", text: "When does the ferry leave?", origin: "observation" });
  const prompt = await client.context({ query: "ferry", session: "s", max_tokens: 100 });
  const page = await open();
  await page.go("#/context");
  await page.getByLabel("Question").fill("ferry");
  await page.getByLabel("In session").selectOption("s");
  await page.getByLabel("Token budget").fill("100");
  await page.sees(`${prompt.tokens} of 100 tokens`);
  assert.equal(await page.locator("pre").textContent(), prompt.text);
  const widths = await page.locator(".budget > *").evaluateAll((parts) => parts.map((it) => it.style.width));
  assert.deepEqual(
    widths,
    Object.values(prompt.section_tokens).map((tokens) => `${tokens}%`),
  );
  assert.ok(prompt.section_tokens.user > 0 && prompt.section_tokens.short_term > 0);
});

test("the overview draws its charts, and shows top memories and alerts", async () => {
  writeFileSync(inHome("config.toml"), "alerts.min_free_mb = 1_000_000_000");
  const client = new Client();
  const { id } = await client.put({ text: "Read often", observed_at: new Date("2024-05-08T12:00Z") });
  await client.put({ text: "Never read", observed_at: new Date("2024-06-08T12:00Z") });
  await Promise.all([client.get(id), client.get(id)]);
  const page = await open();
  await page.go("#/overview");
  await page.sees("low disk");
  await shows(page, ".ranking a", ["Read often\n2×"]);
  const hasData = (canvas) => {
    const pixels = new Uint32Array(
      canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer,
    );
    // The first series' colour, as the canvas holds it.
    return pixels.includes(0xff7a8b3b);
  };
  assert.equal(await page.locator("canvas").count(), 3);
  for (const canvas of await page.locator("canvas").all()) await eventually(() => canvas.evaluate(hasData));
});

test("in the dark and on a phone, markup stays text and no view is too wide", async () => {
  const hostile = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>${"W".repeat(80)}`;
  const client = new Client({ agent: hostile });
  const memory = {
    text: hostile,
    author: hostile,
    session: hostile,
    collection: hostile,
    meta: { [hostile]: hostile },
  };
  const [{ id }, other] = [await client.put(memory), await client.put(memory)];
  await client.link({ from: id, type: hostile, to: other.id });
  await client.get(id);
  await client.put({ text: `${hostile} one`, collection: `project:${hostile}` });
  await client.put({ text: `${hostile} two`, collection: `project:${hostile}` });
  const page = await open({ viewport: PHONE, colorScheme: "dark" });
  for (const view of [
    "search",
    `memory/${id}`,
    "sessions",
    `sessions/${encodeURIComponent(hostile)}`,
    "overview",
    "projects",
    "review",
    "context",
  ]) {
    await page.go(`#/${view}`);
    if (view === "context") await page.getByLabel("Question").fill("script");
    await page.locator("main :is(a, p, pre):visible", { hasText: "<img src=x" }).first().waitFor();
    const facts = await page.locator("main").evaluate((main) => ({
      title: document.title,
      markup: main.querySelectorAll("img, script").length,
      overflow: Math.max(main.scrollWidth, document.body.scrollWidth) - innerWidth,
      background: getComputedStyle(document.body).backgroundColor,
    }));
    assert.deepEqual(
      facts,
      { title: "memoryd", markup: 0, overflow: 0, background: "rgb(22, 24, 27)" },
      view,
    );
  }
});
