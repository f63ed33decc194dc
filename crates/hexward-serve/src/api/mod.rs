//! The HTTP API: its routes, and the OpenAPI document that is made from them.

mod approvals;
mod audit;
mod body;
mod calls;
mod changes;
mod download;
mod fields;
mod files;
mod input;
mod openapi;
mod operator;
mod output;
mod policy;
mod public;
mod review;
mod route;
mod runs;
mod sessions;
mod sign_in;
mod tokens;
mod upload;

use std::sync::Arc;
use std::time::Instant;

use aide::axum::ApiRouter;
use aide::openapi::OpenApi;
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{ALLOW, CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};

use self::route::{Operation, OperationId};
pub(crate) use self::sign_in::ClientAddress;
use crate::model::Role;
use crate::problem::Problem;
use crate::service::Service;

const ANYONE: &[Role] = &[Role::Agent, Role::Approver, Role::Admin];
const CALLERS: &[Role] = &[Role::Agent, Role::Admin];
const APPROVERS: &[Role] = &[Role::Approver, Role::Admin];
const ADMINS: &[Role] = &[Role::Admin];

#[rustfmt::skip]
fn routes() -> ApiRouter<Arc<Service>> {
    ApiRouter::new()
        .api_route("/v1/check", Operation::new("check", CALLERS, "Decide and record a call; an ask is returned as it is").post(calls::check))
        .api_route("/v1/authorize", Operation::new("authorize", CALLERS, "Decide a call that you run yourself, asking a person if need be").post(calls::authorize))
        .api_route("/v1/results", Operation::new("finish", CALLERS, "Pass such a call's output through hooks, redaction and the log").post(calls::finish))
        .api_route("/v1/events", Operation::new("raise_event", CALLERS, "Raise an event of the agent's life for the hooks").post(calls::raise))
        .api_route("/v1/run", Operation::new("run", CALLERS, "Decide a shell command and run it in the sandbox").post(runs::run))
        .api_route("/v1/runs", Operation::new("list_runs", ANYONE, "List running or ended commands, the newest first").get(runs::list))
        .api_route("/v1/runs", Operation::new("start_run", CALLERS, "Decide a shell command and start it detached from this request").post(runs::start))
        .api_route("/v1/runs/{id}", Operation::new("get_run", ANYONE, "Show a command, and how it ended").by_id().get(runs::show))
        .api_route("/v1/runs/{id}/output", Operation::new("read_output", ANYONE, "Read or follow a detached command's output").by_id().get(output::attach))
        .api_route("/v1/runs/{id}", Operation::new("kill_run", ANYONE, "Kill a command, on whichever replica it runs").by_id().delete(runs::kill))
        .api_route("/v1/files/read", Operation::new("read_file", CALLERS, "Read a text file").post(files::read))
        .api_route("/v1/files/write", Operation::new("write_file", CALLERS, "Create or replace a file").post(files::write))
        .api_route("/v1/files/edit", Operation::new("edit_file", CALLERS, "Replace a text that stands once in a file").post(files::edit))
        .api_route("/v1/files/content", Operation::new("download_file", CALLERS, "Download a file or a range of it, as a Read").download(download::download))
        .api_route("/v1/files/content", Operation::new("upload_file", CALLERS, "Upload a file, whole or in parts, as a Write").upload(upload::upload))
        .api_route("/v1/held", Operation::new("list_held", APPROVERS, "List the held changes to protected files").get(review::list))
        .api_route("/v1/held", Operation::new("review_held", APPROVERS, "Apply or discard held changes").post(review::review))
        .api_route("/v1/changes", Operation::new("list_changes", ANYONE, "List the calls that changed files, the newest first").get(changes::list))
        .api_route("/v1/undo", Operation::new("undo", CALLERS, "Take back what calls changed; for an agent, a person is asked").post(changes::undo))
        .api_route("/v1/sessions", Operation::new("open_session", CALLERS, "Open a session").post(sessions::open))
        .api_route("/v1/sessions", Operation::new("list_sessions", ANYONE, "List sessions, the newest first").get(sessions::list))
        .api_route("/v1/sessions/{id}", Operation::new("get_session", ANYONE, "Show a session").by_id().get(sessions::show))
        .api_route("/v1/sessions/{id}", Operation::new("end_session", CALLERS, "End a session, with its commands and asks").by_id().delete(sessions::end))
        .api_route("/v1/approvals", Operation::new("list_approvals", ANYONE, "List waiting and recent asks, the oldest first").get(approvals::list))
        .api_route("/v1/approvals/{id}", Operation::new("get_approval", ANYONE, "Show an ask").by_id().get(approvals::show))
        .api_route("/v1/approvals/{id}", Operation::new("answer_approval", APPROVERS, "Answer an ask").by_id().post(approvals::answer))
        .api_route("/v1/rules", Operation::new("list_rules", APPROVERS, "List the rules in force").get(policy::rules))
        .api_route("/v1/rules", Operation::new("add_rule", ADMINS, "Add a rule below the operator's").post(policy::add_rule))
        .api_route("/v1/rules/{id}", Operation::new("remove_rule", ADMINS, "Remove a rule that an admin added").by_id().delete(policy::remove_rule))
        .api_route("/v1/hooks", Operation::new("list_hooks", APPROVERS, "List the hooks in force").get(policy::hooks))
        .api_route("/v1/hooks", Operation::new("add_hook", ADMINS, "Add an HTTP hook").post(policy::add_hook))
        .api_route("/v1/hooks/{id}", Operation::new("remove_hook", ADMINS, "Remove a hook that an admin added").by_id().delete(policy::remove_hook))
        .api_route("/v1/audit", Operation::new("read_audit", ANYONE, "Read records, session by session").get(audit::read))
        .api_route("/v1/audit/verify", Operation::new("verify_audit", APPROVERS, "Verify all of the tenant's chains").get(audit::verify))
        .api_route("/v1/alerts", Operation::new("list_alerts", APPROVERS, "List recent alerts, the newest first").get(audit::alerts))
        .api_route("/v1/whoami", Operation::new("whoami", ANYONE, "Show the token in use, and its tenant's worktrees").get(tokens::whoami))
        .api_route("/v1/tokens", Operation::new("list_tokens", ADMINS, "List the tenant's tokens").get(tokens::list))
        .api_route("/v1/tokens", Operation::new("issue_token", ADMINS, "Issue a token").post(tokens::issue))
        .api_route("/v1/tokens/{id}", Operation::new("revoke_token", ADMINS, "Revoke a token").by_id().delete(tokens::revoke))
        .merge(operator::routes())
        .merge(sign_in::routes())
        .merge(public::routes())
}

/// The API as an OpenAPI 3.1 document.
pub fn openapi() -> serde_json::Value {
    let mut document = OpenApi::default();
    drop(routes().finish_api_with(&mut document, openapi::describe_api));
    serde_json::json!(document)
}

pub(crate) fn router(service: Arc<Service>) -> Router {
    let routes = Router::from(routes()).fallback(no_route).method_not_allowed_fallback(wrong_method);
    // Around the whole router, since axum adds `Allow` only outside a route's own layers.
    Router::new()
        .fallback_service(routes.with_state(Arc::clone(&service)))
        .layer(middleware::from_fn_with_state(service, finish_response))
}

async fn no_route(content: Body) -> Problem {
    body::discard(content);
    Problem::new(StatusCode::NOT_FOUND, "not_found", "there is no such route; /openapi.json lists them")
}

async fn wrong_method(content: Body) -> StatusCode {
    body::discard(content);
    StatusCode::METHOD_NOT_ALLOWED
}

/// Counts every response, and gives it the headers that all have.
async fn finish_response(State(service): State<Arc<Service>>, request: Request, next: Next) -> Response {
    let started = Instant::now();
    let mut response = next.run(request).await;
    if let Some(allowed) = response.headers().get(ALLOW).cloned() {
        let advice = format!("use {}", allowed.to_str().unwrap_or_default().replace(',', " or "));
        response =
            ([(ALLOW, allowed)], Problem::new(response.status(), "wrong_method", advice)).into_response();
    }
    let operation = response.extensions().get().map_or("unknown", |OperationId(id)| id);
    service.metrics.answered(operation, response.status().as_u16(), started.elapsed());
    ([(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], response).into_response()
}
