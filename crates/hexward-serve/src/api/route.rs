//! Joins a handler to axum and to the OpenAPI document. Sockets are served asynchronously, so a slow client costs no
//! thread. Handlers may block, so each runs on a thread of tokio's blocking pool.

use std::sync::Arc;

use aide::OperationInput;
use aide::axum::routing::{self, ApiMethodRouter};
use aide::transform::TransformOperation;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{self, FromRequest, Path, Query, State};
use axum::http::Method;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, RequestPartsExt};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::{body, openapi};
use crate::model::Role;
use crate::problem::Problem;
use crate::service::{Reply, Request, Service, Slot};

/// A body up to this size is read before its token is checked, which saves a change of threads.
const SMALL_BODY: u64 = 64 << 10;

pub(super) type Route = ApiMethodRouter<Arc<Service>>;
type Handler<In, Out> = fn(&Request, In) -> Result<Out, Problem>;

/// The input of a route that takes none.
#[derive(Deserialize, JsonSchema)]
pub(super) struct NoInput {}

/// The name under which the metrics count a response.
#[derive(Clone, Copy)]
pub(super) struct OperationId(pub(super) &'static str);

/// What a route is called, and who may call it.
#[derive(Clone, Copy)]
pub(super) struct Operation {
    id: &'static str,
    roles: &'static [Role],
    summary: &'static str,
    has_object_id: bool,
}

/// The `{id}` in a route's path.
#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
struct ObjectId {
    id: String,
}

pub(super) trait Input: DeserializeOwned + JsonSchema + 'static {}
impl<T: DeserializeOwned + JsonSchema + 'static> Input for T {}

pub(super) trait Output: Serialize + JsonSchema + 'static {}
impl<T: Serialize + JsonSchema + 'static> Output for T {}

impl Operation {
    pub(super) fn new(id: &'static str, roles: &'static [Role], summary: &'static str) -> Self {
        Self { id, roles, summary, has_object_id: false }
    }

    /// For a path that ends in `{id}`.
    pub(super) fn by_id(self) -> Self {
        Self { has_object_id: true, ..self }
    }

    /// `In` is the query.
    pub(super) fn get<In: Input, Out: Output>(self, handler: Handler<In, Out>) -> Route {
        routing::get_with(
            move |state, incoming| self.serve(state, incoming, handler),
            |docs| self.describe::<Query<In>, Out>(docs),
        )
    }

    /// `In` is the JSON body.
    pub(super) fn post<In: Input, Out: Output>(self, handler: Handler<In, Out>) -> Route {
        routing::post_with(
            move |state, incoming| self.serve(state, incoming, handler),
            |docs| openapi::describe_body::<In>(self.describe::<Json<In>, Out>(docs)),
        )
    }

    pub(super) fn delete<Out: Output>(self, handler: Handler<NoInput, Out>) -> Route {
        routing::delete_with(
            move |state, incoming| self.serve(state, incoming, handler),
            |docs| self.describe::<(), Out>(docs),
        )
    }

    fn describe<In: OperationInput, Out: Output>(
        self,
        docs: TransformOperation<'_>,
    ) -> TransformOperation<'_> {
        let docs = if self.has_object_id { docs.input::<Path<ObjectId>>() } else { docs };
        let docs = docs.input::<In>().response_with::<200, Json<Out>, _>(|done| done.description("Done"));
        openapi::describe_operation(docs.id(self.id).summary(self.summary), self.roles)
    }

    async fn serve<In: Input, Out: Output>(
        self,
        State(service): State<Arc<Service>>,
        incoming: Result<Incoming, Problem>,
        handler: Handler<In, Out>,
    ) -> Response {
        let handle = move |request: Request, incoming: &Incoming| {
            let input = self.admit(request.caller.token.role, &incoming.head).and_then(|()| incoming.parse());
            let outcome = input.and_then(|input| handler(&request, input));
            request.finish(outcome);
        };
        (Extension(OperationId(self.id)), run_blocking(service, incoming, Box::new(handle)).await)
            .into_response()
    }

    fn admit(self, role: Role, head: &Parts) -> Result<(), Problem> {
        if self.roles.contains(&role) {
            return Ok(());
        }
        let roles: Vec<String> = self.roles.iter().map(Role::to_string).collect();
        let (method, path, roles) = (&head.method, head.uri.path(), roles.join(" or "));
        Err(Problem::forbidden(format!(
            "an {role}'s token cannot {method} {path}; use one with the role {roles}"
        )))
    }
}

type Job = Box<dyn FnOnce(Request, &Incoming) + Send>;

/// Dropping this future, as hyper does when the client hangs up, tells the handler so.
async fn run_blocking(
    service: Arc<Service>,
    incoming: Result<Incoming, Problem>,
    job: Job,
) -> Result<Reply, Problem> {
    let (incoming, (respond, reply)) = (incoming?, oneshot::channel());
    // Checked only now, since the token may have been revoked while the body was on its way.
    spawn_blocking(move || match service.authenticate(&incoming.bearer) {
        Ok(caller) => job(Request::new(service, caller, incoming.id.clone(), respond), &incoming),
        Err(problem) => drop(respond.send(Err(problem))),
    });
    // A handler that panics never answers.
    reply.await.map_err(|_| Problem::fault())?
}

/// A request that has arrived whole.
struct Incoming {
    head: Parts,
    bearer: String,
    /// The `{id}` of its path.
    id: String,
    body: Bytes,
    _upload: Option<Slot>,
}

impl OperationInput for Incoming {}

impl FromRequest<Arc<Service>> for Incoming {
    type Rejection = Problem;

    async fn from_request(request: extract::Request, service: &Arc<Service>) -> Result<Self, Problem> {
        let (head, mut content) = request.into_parts();
        let incoming = Self::receive(head, &mut content, service).await;
        body::discard(content);
        incoming
    }
}

impl Incoming {
    async fn receive(mut head: Parts, content: &mut Body, service: &Arc<Service>) -> Result<Self, Problem> {
        let bearer = bearer(&head).ok_or_else(Problem::unauthorized)?.to_owned();
        // An id that is missing or no text finds no object.
        let id = head.extract().await.map(|Path(ObjectId { id })| id).unwrap_or_default();
        let mut upload = None;
        if content.size_hint().upper().is_none_or(|size| size > SMALL_BODY) {
            let (service, bearer) = (Arc::clone(service), bearer.clone());
            upload = Some(
                spawn_blocking(move || service.admit_upload(&bearer))
                    .await
                    .map_err(|_| Problem::fault())??,
            );
        }
        Ok(Self { head, bearer, id, body: body::read(content).await?, _upload: upload })
    }

    /// Not by axum's `Json`, which refuses an empty body and the content type that `curl -d` sends.
    fn parse<In: DeserializeOwned>(&self) -> Result<In, Problem> {
        let parsed = match self.body.trim_ascii_start() {
            _ if self.head.method != Method::POST => Query::try_from_uri(&self.head.uri)
                .map(|Query(input)| input)
                .map_err(|error| ("query", error.body_text())),
            [] => serde_json::from_str("{}").map_err(|error| ("empty body", error.to_string())),
            // serde would take a list for the fields in their order.
            [b'[', ..] => Err(("body", "it is a list, not a JSON object".to_owned())),
            _ => serde_json::from_slice(&self.body).map_err(|error| ("JSON body", error.to_string())),
        };
        parsed.map_err(|(part, cause)| {
            let cause = hexward_core::text::shortened(&cause, 500);
            Problem::bad_request(format!("the {part} cannot be used: {cause}; /openapi.json describes it"))
        })
    }
}

fn bearer(head: &Parts) -> Option<&str> {
    let (scheme, token) = head.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
