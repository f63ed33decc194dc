// The certified oidc-provider, with its own login form. Arguments: its folder, its port, the page's address, the client's secret.
import { generateKeyPairSync } from "node:crypto";
import { createRequire } from "node:module";

const [tools, port, page, secret] = process.argv.slice(2);
const { default: Provider } = await import(createRequire(`${tools}/`).resolve("oidc-provider"));

const keys = [
  ["rsa", { modulusLength: 2048 }],
  ["ec", { namedCurve: "P-256" }],
  ["ec", { namedCurve: "P-384" }],
  ["ed25519", {}],
].map(([type, options]) => generateKeyPairSync(type, options).privateKey.export({ format: "jwk" }));

new Provider(`http://localhost:${port}`, {
  jwks: { keys },
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  clients: [
    { client_id: "page", client_secret: secret, redirect_uris: [`${page}/auth/callback`] },
    { client_id: "builder", client_secret: "builder", grant_types: ["client_credentials"], response_types: [], token_endpoint_auth_method: "client_secret_post" },
  ],
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@acme.test`, email_verified: true, groups: ["on-call"] }),
  }),
  extraTokenClaims: () => ({ team: "acme" }),
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: {
      // The resource names the algorithm, as in urn:alg:ES256.
      getResourceServerInfo: (_, resource) => ({
        scope: "",
        audience: "hexward",
        accessTokenFormat: "jwt",
        jwt: { sign: { alg: resource.split(":").at(-1) } },
      }),
    },
  },
}).listen(port, "127.0.0.1");
