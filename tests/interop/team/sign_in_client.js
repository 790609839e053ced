// Signs a person in with no token and no scope, and finds both through the service: sign_in_client.js URL
import assert from "node:assert/strict";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const CALLBACK = "http://127.0.0.1/callback";

/** Follows the issuer's redirects as a browser would, and returns the code. @param {URL} start */
async function browse(start) {
  const cookies = new Map();
  let url = start;
  while (!url.href.startsWith(CALLBACK)) {
    const reply = await fetch(url, { redirect: "manual", headers: { cookie: [...cookies.values()].join("; ") } });
    for (const cookie of reply.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    url = new URL(reply.headers.get("location") ?? assert.fail(await reply.text()), url);
  }
  return url.searchParams.get("code") ?? assert.fail(url.href);
}

const saved = new Map();
/** @type {import("@modelcontextprotocol/sdk/client/auth.js").OAuthClientProvider} */
const authProvider = {
  redirectUrl: CALLBACK,
  clientMetadata: { redirect_uris: [CALLBACK], token_endpoint_auth_method: "none" },
  clientInformation: () => saved.get("client"),
  saveClientInformation: (client) => void saved.set("client", client),
  tokens: () => saved.get("tokens"),
  saveTokens: (tokens) => void saved.set("tokens", tokens),
  codeVerifier: () => saved.get("verifier"),
  saveCodeVerifier: (verifier) => void saved.set("verifier", verifier),
  redirectToAuthorization: async (url) => void saved.set("code", await browse(url)),
};
const newTransport = () => new StreamableHTTPClientTransport(new URL(process.argv[2]), { authProvider });

const first = newTransport();
await assert.rejects(new Client({ name: "interop", version: "1" }).connect(first), UnauthorizedError);
await first.finishAuth(saved.get("code"));
const client = new Client({ name: "interop", version: "1" });
await client.connect(newTransport());
const page = await client.callTool({ name: "query_database", arguments: { sql: "SELECT id FROM customers" } });
assert.match(JSON.stringify(page.structuredContent), /"rows":\[\[7\]\]/);
await client.close();
