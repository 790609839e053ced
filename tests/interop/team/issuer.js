// An OAuth issuer on loopback: issuer.js PORT AUDIENCE
// It has a client for each algorithm, whose name is that algorithm and whose secret is "secret".
import { generateKeyPairSync } from "node:crypto";
import Provider from "oidc-provider";

const [port, audience] = process.argv.slice(2);
const pairs = {
  RS256: generateKeyPairSync("rsa", { modulusLength: 2048 }),
  ES256: generateKeyPairSync("ec", { namedCurve: "P-256" }),
  EdDSA: generateKeyPairSync("ed25519"),
};
const algorithms = /** @type {(keyof typeof pairs)[]} */ (Object.keys(pairs));

new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: Object.values(pairs).map((pair) => pair.privateKey.export({ format: "jwk" })) },
  clients: algorithms.map((name) => ({
    client_id: name,
    client_secret: "secret",
    grant_types: ["client_credentials"],
    redirect_uris: [],
    response_types: [],
  })),
  ttl: { ClientCredentials: 600 },
  extraTokenClaims: () => ({ groups: ["customers"], customer: 7 }),
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_request, resource, client) => ({
        scope: "",
        audience: resource === audience ? audience : "another service",
        accessTokenFormat: "jwt",
        jwt: { sign: { alg: algorithms.find((name) => name === client.clientId) } },
      }),
    },
  },
}).listen(Number(port), "127.0.0.1");
