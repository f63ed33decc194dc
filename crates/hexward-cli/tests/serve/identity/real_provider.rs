//! A certified provider, two replicas on PostgreSQL, and Chromium.

use hexward_testkit::{tools_dir, wait_until};
use serde_json::{Value, json};

use super::{CLIENT_SECRET, config, write};
use crate::approvals::raise;
use crate::browser::chromium::Browser;
use crate::database::Database;
use crate::fixture::{Client, Daemon, free_port, repository, text, with};

const ALGORITHMS: [&str; 9] =
    ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];

#[test]
#[ignore = "needs oidc-provider, PostgreSQL and Chromium; run scripts/test-services"]
fn a_person_signs_in_and_answers_the_ask_of_an_agent_with_a_jwt() {
    let (_database, site) = Database::with_site();
    let settings = site.write_json("{H}/acme.json", &json!({ "permissions": { "ask": ["Bash(touch:*)"] } }));
    site.add("acme", &["--settings", settings.to_str().unwrap()]);
    // For the browser, these two names are different sites.
    let (port, address) = (free_port(), format!("127.0.0.1:{}", free_port()));
    let (issuer, page) = (format!("http://localhost:{port}"), format!("http://{address}"));
    let mut node = site.command("node");
    node.arg(repository().join("crates/hexward-cli/tests/serve/identity/provider.mjs"))
        .arg(tools_dir().join("openid"));
    let _provider =
        Daemon::start(node.args([&port.to_string(), &page, CLIENT_SECRET]), &site.root.join("provider.log"));
    let mut config = config(&site, &issuer, &ALGORITHMS);
    config["people"]["pageUrl"] = page.as_str().into();
    let file = write(&site, &config);
    let mut serve = site.hexward();
    let _first = Daemon::start(
        serve.args(["serve", "--listen", &address, "--identity", &file]),
        &site.root.join("first.log"),
    );
    let second = site.serve(&["--identity", &file]);
    for url in [&issuer, &page] {
        wait_until(&format!("{url} answers"), || {
            Client::new(url, "").try_send("GET", "/healthz", &[]).is_ok()
        });
    }

    let agents = ALGORITHMS.map(|algorithm| {
        let resource = format!("urn:alg:{algorithm}");
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", "builder"),
            ("client_secret", "builder"),
            ("resource", &resource),
        ];
        let request = ureq::post(format!("{issuer}/token")).config().proxy(None).build();
        let said = request.send_form(form).unwrap().body_mut().read_to_string().unwrap();
        let agent = second.client(text(&serde_json::from_str::<Value>(&said).unwrap()["access_token"]));
        assert_eq!(agent.get("/v1/whoami").ok()["user"], "ci:builder", "{algorithm}");
        agent
    });
    let call = json!({ "command": "touch made" });
    let ask = raise(&agents[0], "/v1/run", call.clone());

    let browser = Browser::open(&site, &page);
    browser.click("#openid");
    browser.type_in("[name=login]", "ann");
    browser.type_in("[name=password]", "any");
    browser.click("[type=submit]");
    browser.wait_for("Authorize");
    browser.click("[type=submit]");
    browser.wait_for("sso:ann@acme.test");
    browser.wait_for("touch made");
    assert_eq!(browser.evaluate("document.cookie + location.search"), "");
    browser.click("[data-slot=approve]:not([aria-disabled=true])");
    let path = format!("/v1/approvals/{ask}");
    wait_until("the ask is approved", || agents[1].get(&path).ok()["state"] == "approved");
    assert_eq!(agents[1].get(&path).ok()["answered_by"]["user"], "sso:ann@acme.test");

    browser.click("#sign-out");
    wait_until("her token has ended", || site.tenant(&["tokens", "acme"]).contains("expired"));
    assert_eq!(agents[8].post("/v1/run", with(call, "approval", ask)).ok()["exit_code"], 0);
    assert!(site.tenant(&["verify"]).contains("are whole"));
}
