//! Agents that bring a JWT.

use std::time::Instant;

use hexward_testkit::wait_until;
use serde_json::{Value, json};

use super::stand_in::{StandIn, encoded, now};
use super::{config, site_with_acme, write};
use crate::approvals::raise;
use crate::fixture::{Server, Site, bash, text, with};
use crate::runs;

fn start(grace_seconds: u64) -> (Site, StandIn, Server) {
    let ((site, _), provider) = (site_with_acme(), StandIn::start());
    let mut config = config(&site, &provider.issuer, &["EdDSA"]);
    config["agents"][0]["graceSeconds"] = grace_seconds.into();
    let server = site.serve(&["--identity", &write(&site, &config)]);
    (site, provider, server)
}

#[test]
fn only_a_jwt_that_is_signed_live_and_meant_for_the_service_is_taken() {
    let (_site, provider, server) = start(3600);
    let whoami = |jwt: &str| server.client(jwt).get("/v1/whoami");
    let sound = provider.jwt(json!({ "aud": ["other", "hexward"], "role": "admin" }));
    let me = whoami(&sound).ok();
    assert_eq!([&me["tenant"], &me["user"], &me["role"]], ["acme", "ci:builder", "agent"]);

    for (claims, status, words) in [
        (json!({ "exp": now() - 1 }), 401, "expired"),
        (json!({ "exp": now() - 3600 }), 401, "expired"),
        (json!({ "exp": null }), 401, "`exp` is missing"),
        (json!({ "nbf": now() + 600 }), 401, "not valid yet"),
        (json!({ "aud": "page" }), 401, "another audience"),
        (json!({ "aud": null }), 401, "`aud` is missing"),
        (json!({ "iss": format!("{}/", provider.issuer) }), 401, "issuer"),
        (json!({ "sub": null }), 401, "`sub` is missing"),
        (json!({ "sub": "a\nb" }), 401, "no name"),
        (json!({ "team": "acme2" }), 403, "no rule gives ci:builder"),
        (json!({ "team": "gone" }), 403, "no rule gives ci:builder"),
    ] {
        whoami(&provider.jwt(claims)).fails(status, words);
    }
    let [header, claims, signature] = Vec::from_iter(sound.split('.'))[..] else { panic!() };
    let other_claims = provider.jwt(json!({ "sub": "deployer" })).split('.').nth(1).unwrap().to_owned();
    whoami(&[header, &other_claims, signature].join(".")).fails(401, "keys");
    whoami(&[header, claims, ""].join(".")).fails(401, "keys");
    whoami(&StandIn::start().jwt(json!({ "iss": provider.issuer }))).fails(401, "keys");
    whoami(&[&encoded(r#"{"alg":"HS256"}"#), claims, signature].join(".")).fails(401, "algorithm");
    whoami(&[&encoded(r#"{"alg":"none"}"#), claims, ""].join(".")).fails(401, "Bearer");
    whoami(&format!("hxw_acme_{}_", text(&me["id"]))).fails(401, "Bearer");
}

#[test]
fn an_agent_that_refreshes_its_jwt_keeps_its_sessions_commands_and_asks() {
    let (site, provider, server) = start(3600);
    let approver = server.client(&site.token("acme", "approver"));
    let long = server.client(&provider.jwt(json!({ "sub": "deployer" })));
    long.run("true");
    let first = server.client(&provider.jwt(json!({ "exp": now() + 6 })));
    let session = first.post("/v1/sessions", json!({})).ok()["id"].take();
    let call = json!({ "command": "touch made", "session": session });
    let ask = raise(&first, "/v1/run", call.clone());
    let (run, _running) = runs::start(&first);
    wait_until("the first JWT has expired", || first.get("/v1/whoami").status == 401);

    approver.approve(&format!("/v1/approvals/{ask}"));
    let second = server.client(&provider.jwt(json!({})));
    assert_eq!(second.post("/v1/run", with(call, "approval", ask)).ok()["exit_code"], 0);
    assert_eq!(second.next_run(), run);
    second.action("ls");
    assert_eq!(second.list("sessions").len(), 2, "the one that it opened, and one standing session");
    long.post("/v1/check", with(bash("ls"), "session", session)).fails(404, "no such");

    let id = second.get("/v1/whoami").ok()["id"].take();
    let records = approver.records();
    let own: Vec<&Value> = records.iter().filter(|record| record["actor"]["user"] == "ci:builder").collect();
    assert!(own.len() > 5 && own.iter().all(|record| record["actor"]["token"] == id));
    let issued: Vec<_> = own.iter().filter(|record| record["decision"] == "issued").collect();
    assert_eq!(issued.len(), 1);
    assert_eq!(issued[0]["context"]["subject"]["issuer"], provider.issuer);
}

#[test]
fn past_the_grace_its_commands_and_asks_end_and_its_session_waits() {
    let (site, provider, server) = start(0);
    let approver = server.client(&site.token("acme", "approver"));
    server.client(&provider.jwt(json!({ "sub": "deployer" }))).run("true");
    let agent = server.client(&provider.jwt(json!({ "exp": now() + 6 })));
    let session = agent.post("/v1/sessions", json!({})).ok()["id"].take();
    let ask = raise(&agent, "/v1/run", json!({ "command": "touch made" }));
    let (_, running) = runs::start(&agent);
    assert_eq!(running.last().unwrap()["exit_code"], 137);
    assert_eq!(approver.get(&format!("/v1/approvals/{ask}")).ok()["state"], "withdrawn");

    // A replica looks for sessions to end soon after its start, and this one's user has no token at all.
    let admin = server.client(&site.token("acme", "admin"));
    let orphan = admin.post("/v1/sessions", json!({ "user": "nobody" })).ok()["id"].take();
    site.tenant(&["revoke", "acme", admin.id()]);
    let _second = site.serve(&[]);
    wait_until("it has looked", || {
        !approver.get(&format!("/v1/sessions/{}", text(&orphan))).ok()["ended_at"].is_null()
    });
    server.client(&provider.jwt(json!({}))).post("/v1/check", with(bash("ls"), "session", session)).ok();
}

#[test]
fn a_revoked_agent_stays_out_with_any_jwt_until_it_is_readmitted() {
    let (site, provider, server) = start(3600);
    let agent = server.client(&provider.jwt(json!({})));
    let id = agent.get("/v1/whoami").ok()["id"].take();
    assert!(
        site.tenant(&["tokens", "acme"]).contains(&format!("ci:builder  (issued by {})", provider.issuer))
    );
    let (_, running) = runs::start(&agent);
    site.tenant(&["revoke", "acme", text(&id)]);
    assert_eq!(running.last().unwrap()["exit_code"], 137);
    let refreshed = server.client(&provider.jwt(json!({ "exp": now() + 7200 })));
    refreshed.get("/v1/whoami").fails(401, "readmit");
    site.tenant(&["readmit", "acme", text(&id)]);
    assert_eq!(refreshed.action("ls"), "allow");

    let issued = server.client(&site.token("acme", "agent"));
    crate::operator::assert_fails(
        site.run(&["tenant", "readmit", "acme", issued.id()]),
        "only an agent that brings",
    );
}

#[test]
fn a_new_key_is_fetched_but_unknown_keys_cannot_flood_the_provider() {
    let (_site, provider, server) = start(3600);
    let status = |jwt: &str| server.client(jwt).get("/v1/whoami").status;
    let (began, old) = (Instant::now(), provider.jwt(json!({})));
    assert_eq!(status(&old), 200);
    let stranger = StandIn::start();
    for _ in 0..30 {
        stranger.replace_key();
        assert_eq!(status(&stranger.jwt(json!({ "iss": provider.issuer }))), 401);
    }
    assert!(provider.state().key_fetches as u64 <= 1 + began.elapsed().as_secs() / 5);

    provider.replace_key();
    let new = provider.jwt(json!({}));
    wait_until("the new key is known", || status(&new) == 200);
    assert_eq!(status(&old), 401, "the provider has withdrawn its key");
    provider.state().is_down = true;
    assert_eq!(status(&new), 200);
}

#[test]
fn a_provider_that_is_down_refuses_its_own_agents_only() {
    let (site, provider, server) = start(3600);
    provider.state().is_down = true;
    server.client(&provider.jwt(json!({}))).get("/v1/whoami").fails(503, "identity provider");
    assert!(server.log().contains("cannot be fetched"));
    assert_eq!(server.client(&site.token("acme", "agent")).action("ls"), "allow");
}
