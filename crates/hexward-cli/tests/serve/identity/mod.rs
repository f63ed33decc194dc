//! People who sign in by OpenID Connect, and agents that bring a JWT.

mod agents;
mod people;
mod real_provider;
mod stand_in;

use serde_json::{Value, json};

use self::stand_in::StandIn;
use crate::fixture::{Site, with};
use crate::operator::assert_fails;

const PAGE: &str = "https://hexward.test/";
const CLIENT_SECRET: &str = "s3cret: +/&";

/// Gives acme's on-call people the role approver and its leads the role admin, and lets its agents in.
fn config(site: &Site, issuer: &str, algorithms: &[&str]) -> Value {
    site.write("{H}/client-secret", format!("{CLIENT_SECRET}\n"));
    json!({
        "people": {
            "name": "sso", "issuer": issuer, "algorithms": algorithms, "pageUrl": PAGE,
            "clientId": "page", "clientSecretFile": "client-secret", "scopes": ["email", "groups"],
            "roles": [
                { "claims": { "groups": "leads" }, "tenant": "acme", "role": "admin" },
                { "claims": { "groups": "on-call" }, "tenant": "acme", "role": "approver" },
                { "claims": { "groups": "on-call" }, "tenant": "globex", "role": "approver" },
            ],
        },
        "agents": [{
            "name": "ci", "issuer": issuer, "algorithms": algorithms, "audience": "hexward",
            "tenants": [{ "claims": { "team": "acme" }, "tenant": "acme" }, { "claims": { "team": "gone" }, "tenant": "gone" }],
        }],
    })
}

fn write(site: &Site, config: &Value) -> String {
    site.write_json("{H}/identity.json", config).display().to_string()
}

/// A site whose tenant acme asks before `touch`, and has no approver's token. Returns its agent's token too.
fn site_with_acme() -> (Site, String) {
    let site = Site::new();
    let settings = site.write_json("{H}/acme.json", &json!({ "permissions": { "ask": ["Bash(touch:*)"] } }));
    let token = site.add("acme", &["--settings", settings.to_str().unwrap()]);
    (site, token)
}

#[test]
fn a_file_that_would_let_the_wrong_ones_in_is_refused_at_the_start() {
    let site = Site::new();
    let sound = config(&site, "https://id.test", &["RS256"]);
    for (pointer, value, words) in [
        ("/people/issuer", json!("http://id.test"), "https://"),
        ("/people/pageUrl", json!("http://hexward.test"), "https://"),
        ("/people/roles/0/claims", json!({}), "everyone"),
        ("/people/roles/0/claims", json!({ "groups": null }), "one value"),
        ("/people/roles/0/role", json!("agent"), "approver or admin"),
        ("/people/clientSecretFile", json!("missing"), "missing"),
        ("/agents/0/algorithms", json!(["HS256"]), "public keys"),
        ("/agents/0/algorithms", json!(["none"]), "none"),
        ("/agents/0/audience", json!("page"), "ID token"),
        ("/agents/0/name", json!("sso"), "another entry"),
        ("/agents/0", with(sound["agents"][0].clone(), "audiance", "x"), "audiance"),
    ] {
        let mut config = sound.clone();
        *config.pointer_mut(pointer).unwrap() = value;
        assert_fails(
            site.run(&["serve", "--listen", "127.0.0.1:0", "--identity", &write(&site, &config)]),
            words,
        );
    }
}

#[test]
fn without_that_file_nothing_of_it_is_served() {
    let (site, provider) = (Site::new(), StandIn::start());
    let server = site.serve(&[]);
    assert_eq!(server.client("").get("/auth/methods").ok(), json!({ "openid": false }));
    server.client("").get("/auth/sign-in").fails(404, "not set up");
    server.client(&provider.jwt(json!({}))).get("/v1/whoami").fails(401, "Bearer");
}
