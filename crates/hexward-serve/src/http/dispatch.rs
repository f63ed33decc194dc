//! From a request to its handler. Sockets are served asynchronously, so a slow client costs no thread; handlers
//! may block, so they run on other threads.

use std::sync::Arc;
use std::time::Instant;

use hyper::Method;
use hyper::body::{Body, Incoming};
use hyper::header::AUTHORIZATION;
use hyper::http::request::Parts;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::body::{self, Response};
use super::public;
use crate::api::{self, Request, Route};
use crate::problem::Problem;
use crate::service::Service;

/// A body up to this size is read before its token is checked, which saves a change of threads.
const SMALL: u64 = 64 << 10;

pub(super) async fn answer(service: &Arc<Service>, request: hyper::Request<Incoming>) -> Response {
    let (started, (head, mut content)) = (Instant::now(), request.into_parts());
    let path = head.uri.path();
    let is_read = head.method == Method::GET || head.method == Method::HEAD;
    let (operation, response) = if is_read && let Some(answered) = public::answer(service, path).await {
        answered
    } else {
        match api::find(&head.method, path) {
            Ok((route, id)) => (
                route.operation,
                call(service, route, id, &head, &mut content).await.unwrap_or_else(Response::from),
            ),
            Err(problem) => ("unknown", problem.into()),
        }
    };
    body::discard(content);
    service.metrics.answered(operation, response.status().as_u16(), started.elapsed());
    response
}

async fn call(
    service: &Arc<Service>,
    route: &'static Route,
    id: &str,
    head: &Parts,
    content: &mut Incoming,
) -> Result<Response, Problem> {
    let bearer = bearer(head).ok_or_else(Problem::unauthorized)?.to_owned();
    let mut admitted = None;
    if content.size_hint().upper().is_none_or(|size| size > SMALL) {
        let (service, bearer) = (Arc::clone(service), bearer.clone());
        let admit = move || service.quotas.upload(&service.identify(&bearer)?.0);
        admitted = Some(spawn_blocking(admit).await.map_err(|_| Problem::fault())??);
    }
    let mut input = body::read(content).await?;
    if !route.has_body() {
        input = head.uri.query().unwrap_or_default().into();
    }
    // With a database, every request waits.
    let is_brief = route.operation == "check" && admitted.is_none() && service.registry.is_embedded();
    let (shared, id, (respond, response)) = (Arc::clone(service), id.to_owned(), oneshot::channel());
    let handle = move || {
        let _upload = admitted;
        // The token may have been revoked while its body was on the way.
        match shared.authenticate(&bearer) {
            Ok(caller) => route.serve(Request::new(shared, caller, id, respond), &input),
            Err(problem) => Box::new(|| drop(respond.send(problem.into()))),
        }
    };
    let answered = if is_brief {
        service.lanes.run(handle, response).await
    } else {
        spawn_blocking(|| handle()());
        response.await
    };
    // A handler that panics never answers.
    answered.map_err(|_| Problem::fault())
}

fn bearer(head: &Parts) -> Option<&str> {
    let (scheme, token) = head.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
