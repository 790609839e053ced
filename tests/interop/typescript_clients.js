// Drives a server with both official TypeScript clients. The arguments are a binary, or a URL and a token.
// They check each result against the tool's output schema.
import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OlderTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { StreamableHTTPClientTransport as OlderHttpTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [command, token] = process.argv.slice(2);
const http = { requestInit: { headers: { Authorization: `Bearer ${token}` } } };
const identity = { name: "interop", version: "1" };
const sql = "SELECT count(*), NULL, x'00', 1.5, 'ж' FROM orders";

/** @param {Client | OlderClient} client */
async function exercise(client) {
  const { tools } = await client.listTools();
  assert.equal(tools.length, 8);
  for (const { name } of tools) {
    const result = await client.callTool({ name, arguments: { sql, table: "customers", text: "a" } });
    assert.ok(!result.isError && result.structuredContent, name);
  }
  const page = await client.callTool({ name: "query_database", arguments: { sql } });
  assert.match(JSON.stringify(page.structuredContent), /\[\[750,null,/);
  const refused = await client.callTool({ name: "query_database", arguments: { sql: "DROP TABLE orders" } });
  assert.ok(refused.isError);
  await client.close();
}

for (const mode of /** @type {const} */ (["legacy", "auto"])) {
  const client = new Client(identity, { versionNegotiation: { mode } });
  await client.connect(token ? new StreamableHTTPClientTransport(new URL(command), http) : new StdioClientTransport({ command }));
  assert.equal(client.getNegotiatedProtocolVersion() === "2026-07-28", mode === "auto");
  await exercise(client);
}
const older = new OlderClient(identity);
await older.connect(token ? new OlderHttpTransport(new URL(command), http) : new OlderTransport({ command }));
await exercise(older);
console.log("TypeScript clients: ok");
