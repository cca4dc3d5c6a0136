/** Who is let in, and to what. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { test } from "node:test";

import { Client, useViewers } from "./support.js";

const { viewer, visit } = useViewers();

/** Unlike `fetch`, this can set any header. */
const ask = (url, headers, body = "{}") =>
  new Promise((resolve, reject) => {
    const answer = async (it) => resolve({ status: it.statusCode, text: (await it.toArray()).join("") });
    request(url, { method: "POST", headers, agent: false }, answer).on("error", reject).end(body);
  });

test("the link lets in one browser, and only while the command runs", async () => {
  await new Client().put("A private fact");
  const { link, origin, stop } = await viewer();
  const first = await visit(link);
  await first.sees("A private fact");
  assert.ok(!first.url().includes("token"));
  await first.goto("about:blank");
  await first.goto(link);
  await first.sees("A private fact");
  await (await visit(link)).sees("This link has been used");
  await (await visit(origin)).sees("has not been let in");
  await stop();
  await first.sees("The viewer has been closed");
});

test("a request needs the page's Host, its Origin and the key", async () => {
  const { link, origin } = await viewer();
  const withToken = { origin, authorization: `Bearer ${link.split("=")[1]}` };
  const status = async (op, headers) => (await ask(`${origin}/api/${op}`, headers)).status;
  assert.equal(await status("count", withToken), 401);
  assert.equal(await status("open", { ...withToken, origin: "http://site.example" }), 403);
  const { key } = JSON.parse((await ask(`${origin}/api/open`, withToken)).text).ok;
  const good = { origin, authorization: `Bearer ${key}` };
  for (const [headers, expected] of [
    [good, 200],
    [withToken, 401],
    [{ origin }, 401],
    [{ authorization: good.authorization }, 403],
    [{ ...good, origin: "http://127.0.0.1:1" }, 403],
    [{ ...good, host: "site.example", origin: "http://site.example" }, 403],
  ]) {
    assert.equal(await status("count", headers), expected, JSON.stringify(headers));
  }
  const code = async (op, body) => JSON.parse((await ask(`${origin}/api/${op}`, good, body)).text).error.code;
  assert.deepEqual([await code("stop"), await code("get", "[")], ["unsupported", "invalid_request"]);
  assert.equal(await code("update", '{"set": 1}'), "invalid_request");

  const policy = (await fetch(origin)).headers.get("content-security-policy");
  assert.match(policy, /default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);
  assert.doesNotMatch(policy, /unsafe/);
});

test("the viewer has its token's rights, and no more", async () => {
  const owner = new Client();
  const { id } = await owner.put("Read only");
  const grant = await owner.tokenCreate({ rights: "read", users: ["default"] });
  const page = await visit((await viewer({ MEMORYD_TOKEN: grant.token })).link);
  await page.go(`#/memory/${id}`);
  await page.getByRole("button", { name: "Pin" }).click();
  await page.sees("this takes write rights");
  await page.go("#/overview");
  await page.sees("Alerts take an admin's rights");
  await owner.tokenRevoke({ id: grant.id });
  await page.getByRole("alert").getByText("token").waitFor();
});

test("the chart library is the locked package's, unchanged", () => {
  for (const name of ["uPlot.iife.min.js", "uPlot.min.css"]) {
    const read = (folder) => readFileSync(new URL(`../${folder}/${name}`, import.meta.url), "utf8");
    assert.ok(read("page/vendor") === read("node_modules/uplot/dist"), name);
  }
});
