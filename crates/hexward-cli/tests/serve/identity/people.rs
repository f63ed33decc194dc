//! Signing in, with the test in the browser's place.

use std::collections::{BTreeMap, HashMap};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use hexward_testkit::wait_until;
use rustix::net::{AddressFamily, SocketType};
use serde_json::{Value, json};
use ureq::http::Request;
use url::Url;

use super::stand_in::{StandIn, now};
use super::{PAGE, config, site_with_acme, write};
use crate::approvals::raise;
use crate::fixture::{Answer, Client, Server, Site, text, with};

const SESSION: &str = "__Host-hexward-session";
const FROM_PAGE: &[(&str, &str)] = &[("X-Hexward-Page", "1"), ("Sec-Fetch-Site", "same-origin")];

/// Two replicas. Every sign-in begins on one and ends on the other.
struct Setup {
    agent: Client,
    replicas: [Server; 2],
    provider: StandIn,
    site: Site,
}

/// A browser's cookies.
#[derive(Clone, Default)]
struct Visitor(BTreeMap<String, String>);

impl Visitor {
    /// A redirect's body is its address.
    fn send(&mut self, server: &Server, path: &str, headers: &[(&str, &str)], body: Option<Value>) -> Answer {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let (agent, url) = (ureq::Agent::from(config.build()), format!("{}{path}", server.url));
        let cookies: Vec<String> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let request =
            Request::builder().uri(url).header("Cookie", format!("other=1; {}", cookies.join("; ")));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut response = match body {
            Some(body) => agent.run(request.method("POST").body(body.to_string()).unwrap()).unwrap(),
            None => agent.run(request.body(()).unwrap()).unwrap(),
        };
        for line in response.headers().get_all("set-cookie").iter().map(|line| line.to_str().unwrap()) {
            assert!(
                ["; HttpOnly", "; Secure", "; SameSite="].iter().all(|part| line.contains(part)),
                "{line}"
            );
            let (name, value) = line.split(';').next().unwrap().split_once('=').unwrap();
            self.0.insert(name.to_owned(), value.to_owned());
        }
        self.0.retain(|_, value| !value.is_empty());
        let body = match response.headers().get("location") {
            Some(location) => location.to_str().unwrap().into(),
            None => serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap(),
        };
        Answer { status: response.status().as_u16(), body }
    }

    fn get(&mut self, setup: &Setup, path: &str) -> Answer {
        self.send(&setup.replicas[0], path, FROM_PAGE, None)
    }

    fn post(&mut self, setup: &Setup, path: &str, body: Value) -> Answer {
        self.send(&setup.replicas[0], path, FROM_PAGE, Some(body))
    }

    /// Goes as far as the provider, which vouches for these claims. Returns the path that leads back.
    fn begin(&mut self, setup: &Setup, query: &str, claims: Value) -> String {
        let sent_to = self.send(&setup.replicas[0], &format!("/auth/sign-in{query}"), &[], None).body;
        let asked: HashMap<_, _> = Url::parse(text(&sent_to)).unwrap().query_pairs().into_owned().collect();
        assert_eq!([&asked["scope"], &asked["code_challenge_method"]], ["openid email groups", "S256"]);
        assert_eq!(asked["redirect_uri"], format!("{PAGE}auth/callback"));
        let mut all = json!({ "aud": "page", "nonce": asked["nonce"] });
        all.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
        let (code, grant) =
            (format!("code-{}", asked["state"]), (asked["code_challenge"].clone(), setup.provider.jwt(all)));
        setup.provider.state().grants.insert(code.clone(), grant);
        format!("/auth/callback?code={code}&state={}", asked["state"])
    }

    /// Returns the query with which the page is opened.
    fn finish(&mut self, setup: &Setup, callback: &str) -> String {
        text(&self.send(&setup.replicas[1], callback, &[], None).body).strip_prefix(PAGE).unwrap().to_owned()
    }
}

fn person(name: &str, group: &str) -> Value {
    json!({ "sub": format!("id-of-{name}"), "email": format!("{name}@acme.test"), "groups": ["staff", group] })
}

impl Setup {
    fn new() -> Self {
        let ((site, token), provider) = (site_with_acme(), StandIn::start());
        let file = write(&site, &config(&site, &provider.issuer, &["EdDSA"]));
        let replicas = [(); 2].map(|()| site.serve(&["--identity", &file]));
        Self { agent: replicas[0].client(&token), replicas, provider, site }
    }

    fn sign_in(&self, claims: Value) -> Visitor {
        let mut visitor = Visitor::default();
        let callback = visitor.begin(self, "", claims);
        assert_eq!(visitor.finish(self, &callback), "");
        visitor
    }
}

#[test]
fn a_person_signs_in_answers_on_record_and_signs_out() {
    let setup = Setup::new();
    let call = json!({ "command": "touch made" });
    let ask = raise(&setup.agent, "/v1/run", call.clone());
    let mut ann = setup.sign_in(person("ann", "on-call"));
    assert_eq!(Vec::from_iter(ann.0.keys()), [SESSION]);
    let me = ann.get(&setup, "/v1/whoami").ok();
    assert_eq!([&me["tenant"], &me["user"], &me["role"]], ["acme", "sso:ann@acme.test", "approver"]);
    ann.post(&setup, &format!("/v1/approvals/{ask}"), json!({ "approve": true })).ok();

    let mut copy = ann.clone();
    ann.post(&setup, "/auth/sign-out", json!({})).ok();
    assert!(ann.0.is_empty());
    copy.send(&setup.replicas[1], "/v1/whoami", FROM_PAGE, None).fails(401, "Bearer");
    ann.post(&setup, "/auth/sign-out", json!({})).ok();
    assert_eq!(
        setup.agent.post("/v1/run", with(call, "approval", ask)).ok()["exit_code"],
        0,
        "her yes stands"
    );

    let records = setup.replicas[0].client(&setup.site.token("acme", "approver")).records();
    let hers = records
        .iter()
        .filter(|record| record["actor"]["user"] == me["user"] && record["actor"]["token"] == me["id"]);
    assert_eq!(
        Vec::from_iter(hers.map(|record| text(&record["decision"]))),
        ["issued", "signed_out", "approved"]
    );
}

#[test]
fn the_first_rule_that_fits_gives_the_tenant_and_the_role() {
    let setup = Setup::new();
    setup.site.add("globex", &[]);
    let place = |query: &str, claims: Value| {
        let mut visitor = Visitor::default();
        let callback = visitor.begin(&setup, query, claims);
        let outcome = visitor.finish(&setup, &callback);
        let me = visitor.get(&setup, "/v1/whoami").body;
        if outcome.is_empty() { format!("{} {}", text(&me["tenant"]), text(&me["role"])) } else { outcome }
    };
    assert_eq!(place("", with(person("ann", ""), "groups", json!(["on-call", "leads"]))), "acme admin");
    assert_eq!(place("?tenant=globex", person("ann", "on-call")), "globex approver");
    assert_eq!(place("?tenant=globex", person("ann", "leads")), "?sign-in=no-role");
    assert_eq!(place("", person("ann", "on-call-2")), "?sign-in=no-role");
    setup.provider.state().userinfo = person("bob", "on-call");
    assert_eq!(place("", json!({ "sub": "id-of-bob" })), "acme approver");
    assert_eq!(place("", json!({ "sub": "id-of-eve" })), "?sign-in=failed");
    setup.site.tenant(&["remove", "globex"]);
    assert_eq!(place("?tenant=globex", person("ann", "on-call")), "?sign-in=no-role");
}

#[test]
fn a_sign_in_holds_only_for_the_browser_that_began_it_and_only_once() {
    let (setup, ann) = (Setup::new(), person("ann", "on-call"));
    let (mut own, mut other) = (Visitor::default(), Visitor::default());
    let callback = own.begin(&setup, "", ann.clone());
    assert_eq!(other.finish(&setup, &callback), "?sign-in=expired");
    let others = other.begin(&setup, "", ann.clone());
    assert_eq!(other.finish(&setup, &callback), "?sign-in=expired");
    assert_eq!(other.finish(&setup, "/auth/callback?code=a"), "?sign-in=expired");
    assert_eq!(other.finish(&setup, &format!("{others}&error=access_denied")), "?sign-in=refused");
    assert_eq!(other.finish(&setup, &format!("{others}&iss=https://other.test")), "?sign-in=failed");
    let mut again = own.clone();
    assert_eq!(own.finish(&setup, &callback), "");
    assert_eq!(again.finish(&setup, &callback), "?sign-in=failed");

    let stolen = Visitor::default().begin(&setup, "", ann.clone());
    let with_own_state =
        format!("{}&{}", stolen.split_once('&').unwrap().0, others.split_once('&').unwrap().1);
    assert_eq!(other.finish(&setup, &with_own_state), "?sign-in=failed");

    setup.provider.state().userinfo = json!({ "sub": ann["sub"] });
    for (claim, value, words) in [
        ("nonce", json!("another"), "another sign-in"),
        ("aud", json!("hexward"), "another audience"),
        ("azp", json!("other"), "another client"),
        ("iss", json!("https://other.test"), "another issuer"),
        ("exp", json!(now() - 1), "expired"),
        ("email_verified", json!(false), "unverified"),
    ] {
        let callback = other.begin(&setup, "", with(ann.clone(), claim, value));
        assert_eq!(other.finish(&setup, &callback), "?sign-in=failed", "{claim}");
        assert!(setup.replicas[1].log().contains(words), "{claim}");
    }
    assert!(!other.0.contains_key(SESSION) && !again.0.contains_key(SESSION));
}

#[test]
fn the_cookie_counts_only_in_the_pages_own_requests() {
    let setup = Setup::new();
    let (mut ann, server) = (setup.sign_in(person("ann", "on-call")), &setup.replicas[0]);
    let ask = format!("/v1/approvals/{}", raise(&setup.agent, "/v1/run", json!({ "command": "touch made" })));
    for headers in [
        &[][..],
        &[("Sec-Fetch-Site", "same-origin")],
        &[("X-Hexward-Page", "1"), ("Sec-Fetch-Site", "same-site")],
    ] {
        ann.send(server, &ask, headers, Some(json!({ "approve": true }))).fails(401, "Bearer");
        ann.send(server, "/v1/approvals", headers, None).fails(401, "Bearer");
        ann.send(server, "/auth/sign-out", headers, Some(json!({}))).fails(403, "only the page");
    }
    let preflight = server.client("").open("OPTIONS", &ask, &[]).unwrap();
    assert!(preflight.headers().keys().all(|name| !name.as_str().starts_with("access-control")));
    assert_eq!(ann.get(&setup, &ask).ok()["state"], "waiting");
}

#[test]
fn nobody_answers_their_own_ask_by_signing_in_again() {
    let (setup, call) = (Setup::new(), json!({ "command": "touch made" }));
    let mut first = setup.sign_in(person("ann", "leads"));
    let issued = first.post(&setup, "/v1/tokens", json!({ "user": "helper", "role": "agent" })).ok();
    let own = first.post(&setup, "/v1/run", with(call.clone(), "wait", false)).fails(202, "being asked");
    let askers = [
        text(&issued["token"]).to_owned(),
        setup.provider.jwt(json!({ "sub": "id-of-ann" })),
        setup.provider.jwt(json!({ "sub": "Ann@acme.test" })),
    ];
    let mut asks =
        askers.map(|token| raise(&setup.replicas[0].client(&token), "/v1/run", call.clone())).to_vec();
    asks.push(text(&own["approval"]["id"]).to_owned());

    let [mut again, mut bob] =
        [person("ann", "leads"), person("bob", "on-call")].map(|claims| setup.sign_in(claims));
    for ask in asks.iter().map(|id| format!("/v1/approvals/{id}")) {
        again.post(&setup, &ask, json!({ "approve": true })).fails(403, "own ask");
        bob.post(&setup, &ask, json!({ "approve": true })).ok();
    }
    first.post(&setup, "/auth/sign-out", json!({})).ok();
    setup.replicas[0].client(text(&issued["token"])).get("/v1/whoami").fails(401, "Bearer");
}

#[test]
fn made_up_callbacks_from_one_address_take_only_its_share_and_wait_in_line() {
    const MORE_THAN_ALL_SLOTS: usize = 270;
    let (setup, mut stranger) = (Setup::new(), Visitor::default());
    let path = stranger.begin(&setup, "", person("eve", "none")).replace("code=", "code=made-up-");
    let (name, value) = stranger.0.first_key_value().unwrap();
    let request =
        format!("GET {path} HTTP/1.1\r\nHost: x\r\nCookie: {name}={value}\r\nConnection: close\r\n\r\n");
    let [from, to] =
        ["127.0.0.2:0", setup.replicas[1].address()].map(|address| address.parse::<SocketAddr>().unwrap());
    let send = |_| {
        let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC).unwrap();
        rustix::net::bind(&socket, &from).and_then(|()| rustix::net::connect(&socket, &to)).unwrap();
        let mut stream = TcpStream::from(socket);
        stream.write_all(request.as_bytes()).unwrap();
        stream
    };
    setup.provider.state().stalled = Some(Vec::new());
    let waiting: Vec<TcpStream> = (0..MORE_THAN_ALL_SLOTS).map(send).collect();
    let stalled = || setup.provider.state().stalled.as_ref().unwrap().len();
    wait_until("the address has used its share", || stalled() >= 32);

    setup.sign_in(person("ann", "on-call"));
    assert!(stalled() < MORE_THAN_ALL_SLOTS / 2, "{}", stalled());

    setup.provider.state().stalled = None;
    for mut stream in waiting {
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.contains("?sign-in=failed"), "{answer}");
    }
    assert!(!setup.replicas[1].log().contains("too many requests"));
}
