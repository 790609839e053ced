// An OAuth issuer on loopback: issuer.js PORT AUDIENCE
// It has a client for each algorithm, whose name is that algorithm and whose secret is "secret".
// Other clients register themselves, and every sign-in is that of "alice". Each start has new keys.
import { generateKeyPairSync } from "node:crypto";
import Provider from "oidc-provider";

const [port, audience] = process.argv.slice(2);
const pairs = {
  RSA: generateKeyPairSync("rsa", { modulusLength: 2048 }),
  ES256: generateKeyPairSync("ec", { namedCurve: "P-256" }),
  ES384: generateKeyPairSync("ec", { namedCurve: "P-384" }),
  EdDSA: generateKeyPairSync("ed25519"),
};
const algorithms = /** @type {const} */ (["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"]);

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: Object.values(pairs).map((pair) => pair.privateKey.export({ format: "jwk" })) },
  clients: algorithms.map((name) => ({
    client_id: name,
    client_secret: "secret",
    grant_types: ["client_credentials"],
    redirect_uris: [],
    response_types: [],
  })),
  scopes: ["sql:read"],
  findAccount: (_request, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  ttl: { ClientCredentials: 600 },
  extraTokenClaims: () => ({ groups: ["customers"], customer: 7 }),
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_request, resource, client) => ({
        scope: "sql:read",
        audience: resource === audience ? audience : "another service",
        accessTokenFormat: "jwt",
        jwt: { sign: { alg: algorithms.find((name) => name === client.clientId) ?? "RS256" } },
      }),
    },
  },
});

provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) return next();
  const { params } = await provider.interactionDetails(context.req, context.res);
  const grant = new provider.Grant({ accountId: "alice", clientId: String(params.client_id) });
  grant.addOIDCScope("sql:read");
  grant.addResourceScope(audience, "sql:read");
  const result = { login: { accountId: "alice" }, consent: { grantId: await grant.save() } };
  context.redirect(await provider.interactionResult(context.req, context.res, result));
});
provider.listen(Number(port), "127.0.0.1");
