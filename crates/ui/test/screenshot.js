/** Makes the README's picture from sample memories: `MEMORYD_BINARY=... npm run screenshot`. */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

import { BINARY, ROOT } from "../../../clients/typescript/test/support.js";
import { Client, launch, memoryd, startViewer } from "./support.js";

const SAMPLES = [
  [
    "claude-code",
    { text: "Deploys go out on Tuesdays, after the database migration has run on staging", pinned: true },
  ],
  [
    "claude-code",
    {
      text: "To roll back a deploy, promote the last green image and leave the schema alone",
      kind: "procedural",
    },
  ],
  [
    "codex",
    { text: "Can we ship the billing fix before the weekend?", session: "billing-fix", author: "user" },
  ],
  [
    "codex",
    {
      text: "It needs a migration, so I have put it in Tuesday's deploy.",
      session: "billing-fix",
      author: "assistant",
    },
  ],
  [
    "gemini",
    { text: "Releases that skipped staging caused both of last quarter's outages", tier: "discovery" },
  ],
  ["claude-code", { text: "Prefers short commit messages, in the imperative" }],
  ["codex", { text: "Invoices go to 12 Harbour Road" }],
];

process.env.MEMORYD_HOME = mkdtempSync(join(tmpdir(), "memoryd-"));
process.env.PATH = `${dirname(BINARY)}:${process.env.PATH}`;
for (const [position, [agent, memory]] of SAMPLES.entries()) {
  await new Client({ agent }).put({
    collection: "project:shop",
    ...memory,
    observed_at: new Date(Date.now() - (9 - position) * 81_234_567),
  });
}
await new Client().settle({ timeout_ms: 120_000 });

const [browser, viewer] = [await launch(), await startViewer()];
const page = await browser.newPage({
  viewport: { width: 1100, height: 660 },
  deviceScaleFactor: 1.5,
  locale: "en-GB",
});
await page.goto(viewer.link);
await page.getByLabel("Project or collection").selectOption("project:shop");
await page.getByLabel("With global memories").waitFor();
await page.getByLabel("Search").fill("when do we deploy migrations?");
await page.locator("mark").first().waitFor();
await page.getByText(/^\d+ hits$/).waitFor();
await page.screenshot({ path: join(ROOT, "docs/viewer.png") });
await Promise.all([browser.close(), viewer.stop(), memoryd("stop")]);
rmSync(process.env.MEMORYD_HOME, { recursive: true });
