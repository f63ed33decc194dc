//! The routes under `/v1`.

mod asks;
mod calls;
mod files;
mod openapi;
mod policy;
mod records;
mod request;
mod route;
mod runs;
mod sessions;
mod tokens;

use std::sync::LazyLock;

use hyper::{Method, StatusCode};

pub use openapi::openapi;
pub(crate) use request::{Request, Stream};
pub(crate) use route::{Conclusion, Route};

use crate::model::Role;
use crate::problem::Problem;

const ANYONE: &[Role] = &[Role::Agent, Role::Approver, Role::Admin];
const CALLERS: &[Role] = &[Role::Agent, Role::Admin];
const APPROVERS: &[Role] = &[Role::Approver, Role::Admin];
const ADMINS: &[Role] = &[Role::Admin];

#[rustfmt::skip]
static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    let get = |path| (Method::GET, path);
    let post = |path| (Method::POST, path);
    let delete = |path| (Method::DELETE, path);
    vec![
        Route::in_steps(post("/v1/check"), "check", CALLERS, "Decide and record a call; an ask is returned as it is", calls::check),
        Route::new(post("/v1/authorize"), "authorize", CALLERS, "Decide a call that you run yourself, asking a person if need be", calls::authorize),
        Route::new(post("/v1/results"), "finish", CALLERS, "Pass such a call's output through hooks, redaction and the log", calls::finish),
        Route::new(post("/v1/events"), "raise_event", CALLERS, "Raise an event of the agent's life for the hooks", calls::raise),
        Route::new(post("/v1/run"), "run", CALLERS, "Decide a shell command and run it in the sandbox", runs::run),
        Route::new(get("/v1/runs"), "list_runs", ANYONE, "List the commands that are running", runs::list),
        Route::new(delete("/v1/runs/{id}"), "kill_run", ANYONE, "Kill a command, on whichever replica it runs", runs::kill),
        Route::new(post("/v1/files/read"), "read_file", CALLERS, "Read a text file", files::read),
        Route::new(post("/v1/files/write"), "write_file", CALLERS, "Create or replace a file", files::write),
        Route::new(post("/v1/files/edit"), "edit_file", CALLERS, "Replace a text that stands once in a file", files::edit),
        Route::new(post("/v1/sessions"), "open_session", CALLERS, "Open a session", sessions::open),
        Route::new(get("/v1/sessions"), "list_sessions", ANYONE, "List sessions, the newest first", sessions::list),
        Route::new(get("/v1/sessions/{id}"), "get_session", ANYONE, "Show a session", sessions::show),
        Route::new(delete("/v1/sessions/{id}"), "end_session", CALLERS, "End a session, with its commands and asks", sessions::end),
        Route::new(get("/v1/approvals"), "list_approvals", ANYONE, "List waiting and recent asks, the oldest first", asks::list),
        Route::new(get("/v1/approvals/{id}"), "get_approval", ANYONE, "Show an ask", asks::show),
        Route::new(post("/v1/approvals/{id}"), "answer_approval", APPROVERS, "Answer an ask", asks::answer),
        Route::new(get("/v1/rules"), "list_rules", APPROVERS, "List the rules in force", policy::rules),
        Route::new(post("/v1/rules"), "add_rule", ADMINS, "Add a rule below the operator's", policy::add_rule),
        Route::new(delete("/v1/rules/{id}"), "remove_rule", ADMINS, "Remove a rule that an admin added", policy::remove_rule),
        Route::new(get("/v1/hooks"), "list_hooks", APPROVERS, "List the hooks in force", policy::hooks),
        Route::new(post("/v1/hooks"), "add_hook", ADMINS, "Add an HTTP hook", policy::add_hook),
        Route::new(delete("/v1/hooks/{id}"), "remove_hook", ADMINS, "Remove a hook that an admin added", policy::remove_hook),
        Route::new(get("/v1/audit"), "read_audit", ANYONE, "Read records, session by session", records::read),
        Route::new(get("/v1/audit/verify"), "verify_audit", APPROVERS, "Verify all of the tenant's chains", records::verify),
        Route::new(get("/v1/alerts"), "list_alerts", APPROVERS, "List recent alerts, the newest first", records::alerts),
        Route::new(get("/v1/whoami"), "whoami", ANYONE, "Show the token in use, and its tenant's worktrees", tokens::whoami),
        Route::new(get("/v1/tokens"), "list_tokens", ADMINS, "List the tenant's tokens", tokens::list),
        Route::new(post("/v1/tokens"), "issue_token", ADMINS, "Issue a token", tokens::issue),
        Route::new(delete("/v1/tokens/{id}"), "revoke_token", ADMINS, "Revoke a token", tokens::revoke),
    ]
});

/// The route for a request, and the id in its path.
pub(crate) fn find<'a>(method: &Method, path: &'a str) -> Result<(&'static Route, &'a str), Problem> {
    let fitting = || ROUTES.iter().filter_map(|route| Some((route, route.id_in(path)?)));
    fitting().find(|(route, _)| route.method == method).ok_or_else(|| {
        let methods: Vec<&str> = fitting().map(|(route, _)| route.method.as_str()).collect();
        if methods.is_empty() {
            Problem::new(
                StatusCode::NOT_FOUND,
                "not_found",
                "there is no such route; /openapi.json lists them",
            )
        } else {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "wrong_method",
                format!("use {}", methods.join(" or ")),
            )
        }
    })
}
