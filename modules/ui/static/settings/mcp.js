// MCP servers.

import { showSheet } from "../dialog.js";
import { make } from "../dom.js";
import { action, hint, more, row } from "../models/rows.js";
import { post } from "../server.js";
import { ServerList } from "./servers.js";

export class McpServers extends ServerList {
  constructor(onChanged) {
    super("mcp", "mcp", onChanged);
  }

  row({ name, target, trusted }) {
    const line = (tool) => make("p", {}, make("strong", {}, tool.name), " ", hint(tool.description));
    const showTools = () => post("mcp/tools", { name }).then((tools) => showSheet(`Tools of ${name}`, ...tools.map(line)));
    const trust = () => this.attempt(post("mcp/trust", { name, trusted: !trusted }));
    return row(
      [make("strong", {}, name), hint(target, trusted ? "runs without asking" : "asks before each call")],
      action(trusted ? "Ask first" : "Trust", name, trust),
      more(name, [["Show its tools", () => this.attempt(showTools())], ["Remove…", () => this.askToRemove(name)]]),
    );
  }
}
