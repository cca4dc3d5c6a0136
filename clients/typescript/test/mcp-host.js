/** `node mcp-host.js TOOL JSON` calls one tool through the official SDK, with its default environment. */

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "typescript-host", version: "1" });
await client.connect(new StdioClientTransport({ command: "memoryd", args: ["mcp"] }));
const { content, isError } = await client.callTool({
  name: process.argv[2],
  arguments: JSON.parse(process.argv[3]),
});
await client.close();
process.stdout.write(`${content[0].text}\n`);
process.exitCode = isError ? 1 : 0;
