// Starts with no token, as a host does, and finds the issuer through the service's metadata: oauth_client.js URL ISSUER
import assert from "node:assert/strict";
import { ClientCredentialsProvider } from "@modelcontextprotocol/sdk/client/auth-extensions.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const ENDLESS = "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";

for (const clientId of ["RS256", "ES256", "EdDSA"]) {
  const authProvider = new ClientCredentialsProvider({ clientId, clientSecret: "secret", expectedIssuer: process.argv[3] });
  const client = new Client({ name: "interop", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL(process.argv[2]), { authProvider }));
  const page = await client.callTool({ name: "query_database", arguments: { sql: "SELECT id FROM customers" } });
  assert.match(JSON.stringify(page.structuredContent), /"rows":\[\[7\]\]/);

  // The first report of progress closes the connection, which must cancel the query.
  const onprogress = () => void client.close();
  const slow = client.callTool({ name: "query_database", arguments: { sql: ENDLESS } }, undefined, { onprogress });
  await assert.rejects(slow, /Connection closed/);
}
console.log("OAuth client: ok");
