/** What an empty store shows. */

import { address } from "../address.js";
import { userCommand } from "../commands.js";
import { empty, h } from "../dom.js";

export const firstMemory = () =>
  empty(
    "Nothing is remembered yet",
    h("p", {}, h("a", { href: address("add") }, "Add the first memory"), " here, or in a terminal:"),
    h("pre", {}, userCommand("remember", '"Invoices go to 12 Harbour Road"')),
    h("p", {}, "To let your coding agents remember by themselves, run:"),
    h("pre", {}, userCommand("setup")),
    h("p", {}, "Or give an agent this as its MCP server:"),
    h("pre", {}, userCommand("mcp")),
  );
