//! What needs no token: health, metrics, the OpenAPI document, and the page, which holds no data of its own.

use std::sync::{Arc, LazyLock};

use aide::axum::ApiRouter;
use aide::axum::routing::get_with;
use axum::Extension;
use axum::extract::State;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use tokio::task::spawn_blocking;

use super::body::JSON;
use super::route::{OperationId, Route};
use crate::metrics;
use crate::problem::Problem;
use crate::service::Service;

/// The page runs only its own script, turns no text into markup, and cannot be framed.
const PAGE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                           base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const SCRIPTS: [(&str, &str); 8] = [
    ("/ask.js", include_str!("../../page/ask.js")),
    ("/call.js", include_str!("../../page/call.js")),
    ("/client.js", include_str!("../../page/client.js")),
    ("/dom.js", include_str!("../../page/dom.js")),
    ("/list.js", include_str!("../../page/list.js")),
    ("/page.js", include_str!("../../page/page.js")),
    ("/queue.js", include_str!("../../page/queue.js")),
    ("/views.js", include_str!("../../page/views.js")),
];

pub(super) fn routes() -> ApiRouter<Arc<Service>> {
    let script = |router: ApiRouter<_>, (path, content)| {
        router.route(path, page("text/javascript; charset=utf-8", content))
    };
    SCRIPTS
        .into_iter()
        .fold(ApiRouter::new(), script)
        .api_route("/healthz", documented("health", "Whether the process serves", |_| async { healthy() }))
        .api_route("/readyz", documented("readiness", "Whether its storage answers too", readiness))
        .api_route(
            "/metrics",
            documented("metrics", "Counters for Prometheus, as OpenMetrics text", counters),
        )
        .api_route("/openapi.json", documented("openapi", "This document", document))
        .route("/", page("text/html; charset=utf-8", include_str!("../../page/index.html")))
        .route("/page.css", page("text/css; charset=utf-8", include_str!("../../page/page.css")))
}

fn documented<F>(id: &'static str, summary: &str, handler: fn(Arc<Service>) -> F) -> Route
where
    F: Future<Output = Response> + Send + 'static,
{
    let serve = move |State(service): State<Arc<Service>>| async move {
        (Extension(OperationId(id)), handler(service).await).into_response()
    };
    get_with(serve, |docs| {
        docs.id(id)
            .summary(summary)
            .response_with::<200, (), _>(|response| response.description("Done"))
            .default_response_with::<(), _>(|response| response.description("Not ready"))
    })
}

fn healthy() -> Response {
    ([(CONTENT_TYPE, JSON)], "{\"status\":\"ok\"}\n").into_response()
}

async fn readiness(service: Arc<Service>) -> Response {
    match spawn_blocking(move || service.registry.store.0.ping()).await {
        Ok(Ok(())) => healthy(),
        Ok(Err(error)) => Problem::from(error).into_response(),
        Err(_) => Problem::fault().into_response(),
    }
}

async fn counters(service: Arc<Service>) -> Response {
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], service.metrics.text()).into_response()
}

async fn document(_: Arc<Service>) -> Response {
    static TEXT: LazyLock<String> = LazyLock::new(|| super::openapi().to_string());
    ([(CONTENT_TYPE, JSON)], TEXT.as_str()).into_response()
}

fn page(content_type: &'static str, content: &'static str) -> MethodRouter<Arc<Service>> {
    let headers = [(CONTENT_TYPE, content_type), (CONTENT_SECURITY_POLICY, PAGE_POLICY)];
    get((Extension(OperationId("page")), headers, content))
}
