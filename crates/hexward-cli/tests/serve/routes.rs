//! Every route that the OpenAPI document lists, tried with every role and from another tenant.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::approvals::raise;
use crate::fixture::{Answer, Site, World, bash, text, with};
use crate::runs;

const CALLERS: &[&str] = &["agent", "admin"];
const ANYONE: &[&str] = &["agent", "approver", "admin"];
const APPROVERS: &[&str] = &["approver", "admin"];
const ADMINS: &[&str] = &["admin"];
/// Stands in everything that acme owns.
const MARK: &str = "marmalade";
const HOOK_ORIGIN: &str = "https://hooks.test";

/// A request that succeeds for the roles named, and for nobody else.
pub struct Visit {
    pub method: &'static str,
    pub route: &'static str,
    pub body: Value,
    id: String,
    query: String,
    roles: &'static [&'static str],
}

impl Visit {
    fn path(&self) -> String {
        self.route.replace("{id}", &self.id) + &self.query
    }
}

/// Gives acme one object of each kind. What destroys comes last.
fn furnish(world: &World) -> (Vec<Visit>, impl Sized + use<>) {
    let World { agent, admin, .. } = world;
    let id = |answer: Answer| text(&answer.ok()["id"]).to_owned();
    fs::write(world.file("notes"), MARK).unwrap();
    let session = id(admin.post("/v1/sessions", json!({ "mode": "accept_edits", "user": "agent" })));
    let inside = |body| with(body, "session", session.as_str());
    let ask = raise(agent, "/v1/run", json!({ "command": format!("touch {MARK}") }));
    agent.action(&format!("echo {MARK} >.git/hooks/{MARK}"));
    agent.post("/v1/files/write", inside(json!({ "file_path": format!("{MARK}.txt"), "content": "" }))).ok();
    let undo = json!({ "call": agent.list("changes")[0]["call"] });
    let yes = raise(agent, "/v1/undo", inside(undo.clone()));
    world.approver.approve(&format!("/v1/approvals/{yes}"));
    let (run, running) = runs::start(agent);
    let detached = id(agent.post("/v1/runs", json!({ "command": "true" })));
    let new_rule = json!({ "action": "deny", "pattern": format!("Bash({MARK})") });
    // The event is never raised here, so the address is never called.
    let new_hook = json!({ "event": "Extension3", "url": format!("{HOOK_ORIGIN}/{MARK}") });
    let new_token = json!({ "user": MARK, "role": "agent" });
    let [rule, hook, token] = [("rules", &new_rule), ("hooks", &new_hook), ("tokens", &new_token)]
        .map(|(kind, new)| id(admin.post(&format!("/v1/{kind}"), new.clone())));

    let visit = |method, route, id: &str, body, roles| Visit {
        method,
        route,
        id: id.to_owned(),
        query: String::new(),
        body,
        roles,
    };
    let post = |route, body, roles| visit("POST", route, "", body, roles);
    let get = |route, id: &str, roles| visit("GET", route, id, Value::Null, roles);
    let delete = |route, id: &str, roles| visit("DELETE", route, id, Value::Null, roles);
    let transfer = |method, body| Visit {
        query: format!("?file_path=notes&session={session}"),
        ..visit(method, "/v1/files/content", "", body, CALLERS)
    };
    let visits = vec![
        post("/v1/check", inside(bash("ls")), CALLERS),
        post("/v1/authorize", inside(bash("ls")), CALLERS),
        post("/v1/results", inside(with(bash("ls"), "output", "notes")), CALLERS),
        post("/v1/events", inside(json!({ "event": "Idle" })), CALLERS),
        post("/v1/run", inside(json!({ "command": "cat notes" })), CALLERS),
        post("/v1/runs", inside(json!({ "command": "true" })), CALLERS),
        transfer("GET", Value::Null),
        transfer("PUT", json!(MARK)),
        post("/v1/held", json!({}), APPROVERS),
        post("/v1/files/read", inside(json!({ "file_path": "notes" })), CALLERS),
        post("/v1/files/write", inside(json!({ "file_path": "new", "content": "a" })), CALLERS),
        post(
            "/v1/files/edit",
            inside(json!({ "file_path": "new", "old_string": "a", "new_string": "b" })),
            CALLERS,
        ),
        post("/v1/undo", inside(with(undo, "approval", yes)), CALLERS),
        post("/v1/sessions", json!({}), CALLERS),
        post("/v1/rules", new_rule, ADMINS),
        post("/v1/hooks", new_hook, ADMINS),
        post("/v1/tokens", new_token, ADMINS),
        get("/v1/runs", "", ANYONE),
        get("/v1/runs/{id}", &detached, ANYONE),
        get("/v1/runs/{id}/output", &detached, ANYONE),
        get("/v1/held", "", APPROVERS),
        get("/v1/changes", "", ANYONE),
        get("/v1/sessions", "", ANYONE),
        get("/v1/sessions/{id}", &session, ANYONE),
        get("/v1/approvals", "", ANYONE),
        get("/v1/approvals/{id}", &ask, ANYONE),
        get("/v1/rules", "", APPROVERS),
        get("/v1/hooks", "", APPROVERS),
        get("/v1/audit", "", ANYONE),
        get("/v1/audit/verify", "", APPROVERS),
        get("/v1/alerts", "", APPROVERS),
        get("/v1/whoami", "", ANYONE),
        get("/v1/tokens", "", ADMINS),
        visit("POST", "/v1/approvals/{id}", &ask, json!({ "approve": false }), APPROVERS),
        delete("/v1/runs/{id}", run.rsplit('/').next().unwrap(), ANYONE),
        delete("/v1/rules/{id}", &rule, ADMINS),
        delete("/v1/hooks/{id}", &hook, ADMINS),
        delete("/v1/tokens/{id}", &token, ADMINS),
        delete("/v1/sessions/{id}", &session, CALLERS),
    ];
    (visits, running)
}

/// Returns the OpenAPI document, and what the rightful callers were answered.
pub fn try_every_route(site: Site) -> (Value, Vec<(Visit, Value)>) {
    let world = World::on(site, &["--hook-origin", HOOK_ORIGIN], &[]);
    let (visits, _running) = furnish(&world);
    let World { site, server, .. } = &world;
    let document = server.client("").get("/openapi.json").ok();
    let mut documented = BTreeSet::new();
    for (path, methods) in
        document["paths"].as_object().unwrap().iter().filter(|(path, _)| path.starts_with("/v1"))
    {
        let methods = methods.as_object().unwrap().iter();
        documented.extend(
            methods.map(|(method, about)| format!("{} {path} {}", method.to_uppercase(), about["x-roles"])),
        );
    }
    let visited =
        visits.iter().map(|visit| format!("{} {} {}", visit.method, visit.route, json!(visit.roles)));
    assert_eq!(visited.collect::<BTreeSet<_>>(), documented, "every route has a visit");

    // The neighbour's users have the same names, so that only the tenant tells them apart.
    let neighbours =
        [site.add("globex", &[]), site.token("globex", "admin")].map(|token| server.client(&token));
    let colleague = server.client(&site.tenant(&["token", "acme", "--user", "colleague"]));
    let own = [("agent", &world.agent), ("approver", &world.approver), ("admin", &world.admin)];
    for visit in &visits {
        let Visit { method, route, body, id, query, roles } = visit;
        let (path, names_an_object) =
            (visit.path(), !id.is_empty() || body.get("session").is_some() || !query.is_empty());
        for token in
            ["", "wrong", &world.admin.token.replace("acme", "globex"), &format!("{}0", world.admin.token)]
        {
            server.client(token).send(method, &path, body).fails(401, "Bearer");
        }
        for (_, client) in own.iter().filter(|(role, _)| !roles.contains(role)) {
            client.send(method, &path, body).fails(403, "token cannot");
        }
        let strangers = [("agent", &neighbours[0]), ("admin", &neighbours[1]), ("agent", &colleague)];
        for (_, stranger) in strangers.iter().filter(|(role, _)| roles.contains(role)) {
            if names_an_object {
                stranger.send(method, &path, body).fails(404, "no such");
            } else if *method == "GET" {
                let seen = stranger.get(&path).ok().to_string();
                let ids = visits.iter().map(|visit| visit.id.as_str()).filter(|id| !id.is_empty());
                assert_eq!(
                    ids.chain([MARK, world.agent.id()]).find(|owned| seen.contains(owned)),
                    None,
                    "{route}: {seen}"
                );
            }
        }
    }
    for stranger in neighbours.iter().chain([&colleague]) {
        let id_of = |route| &visits.iter().find(|visit| visit.route == route).unwrap().id;
        stranger.get(&format!("/v1/audit?session={}", id_of("/v1/sessions/{id}"))).fails(404, "no such");
        let borrowed = json!({ "command": "git push --force", "approval": id_of("/v1/approvals/{id}") });
        stranger.post("/v1/run", borrowed).fails(404, "no such");
    }
    assert!(!text(&server.client("").get("/metrics").ok()).contains("acme"));

    let answered = visits.into_iter().map(|visit| {
        let (_, client) = own.iter().find(|(role, _)| visit.roles.contains(role)).unwrap();
        let misspelt = format!("{}{}mood=plan", visit.path(), if visit.query.is_empty() { "?" } else { "&" });
        assert_eq!(client.send(visit.method, &misspelt, &visit.body).fails(400, "`mood`")["field"], "mood");
        if visit.method == "POST" {
            client.post(&visit.path(), with(visit.body.clone(), "mood", "plan")).fails(400, "`mood`");
        }
        let answer = client.send(visit.method, &visit.path(), &visit.body).ok();
        (visit, answer)
    });
    (document, answered.collect())
}

#[test]
fn no_route_leaks_across_tenants_users_or_roles() {
    let (_, answered) = try_every_route(Site::new());
    let marked =
        answered.iter().filter(|(visit, answer)| visit.method == "GET" && answer.to_string().contains(MARK));
    assert_eq!(marked.count(), 9, "the rightful callers do see what the others must not");
}
