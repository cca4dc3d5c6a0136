import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { inHome, ROOT, run, useHomes } from "./support.js";

useHomes();

test("the installed tarball runs its README, and has its types", async () => {
  const [source, cwd] = [join(ROOT, "clients/typescript"), inHome()];
  await run("npm", ["pack", "--pack-destination", cwd], { cwd: source });
  writeFileSync(inHome("package.json"), '{"type": "module"}');
  await run(
    "npm",
    ["install", "--prefer-offline", "--no-audit", ...readdirSync(cwd).filter((it) => it.endsWith(".tgz"))],
    { cwd },
  );

  const blocks = readFileSync(inHome("node_modules/memoryd/README.md"), "utf8").matchAll(/```js\n(.*?)```/gs);
  const code = [...blocks].map(([, block]) => block).join("\n");
  writeFileSync(inHome("example.js"), code);
  // Each `console.log` is followed by a comment with what it prints.
  const expected = [...code.matchAll(/console\.log\(.*\); \/\/ (.*)/g)].map(([, line]) => `${line}\n`);
  assert.equal(
    await run(process.execPath, ["example.js"], { cwd, env: { ...process.env, FORCE_COLOR: "0" } }),
    expected.join(""),
  );

  writeFileSync(
    inHome("use.ts"),
    'import { Client } from "memoryd";\nawait new Client().put({ tier: "attic" });',
  );
  const check = run(
    join(source, "node_modules/.bin/tsc"),
    ["--noEmit", "--strict", "--module", "nodenext", "use.ts"],
    { cwd },
  );
  await assert.rejects(check, { stdout: /^use\.ts\(2,.*"attic".*\n$/ });
});
