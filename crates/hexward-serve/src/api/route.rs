//! Joins a handler to axum and to the OpenAPI document. Sockets are served asynchronously, so a slow client costs no
//! thread. Handlers may block, so each runs on a thread of tokio's blocking pool.

use std::pin::Pin;
use std::sync::Arc;

use aide::OperationInput;
use aide::axum::routing::{self, ApiMethodRouter};
use aide::transform::TransformOperation;
use axum::body::{Bytes, HttpBody};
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

use super::body::Transfer;
use super::fields::Fields;
use super::{body, input, openapi, sign_in};
use crate::model::Role;
use crate::problem::Problem;
use crate::service::{Reply, Request, Service, Slot};

/// A body up to this size is read before its token is checked, which saves a change of threads.
const SMALL_BODY: u64 = 64 << 10;

pub(super) type Route = ApiMethodRouter<Arc<Service>>;
type Handler<In, Out> = fn(&Request, In) -> Result<Out, Problem>;
/// One that deals with the headers and the body itself.
type TransferHandler<In, Out> = fn(&Request, In, Transfer) -> Result<Out, Problem>;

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
        routing::get_with(self.serving(move |request, input, _| handler(request, input)), |docs| {
            openapi::describe_query::<In>(self.describe::<Query<In>, Out>(docs))
        })
    }

    /// `In` is the JSON body.
    pub(super) fn post<In: Input, Out: Output>(self, handler: Handler<In, Out>) -> Route {
        routing::post_with(self.serving(move |request, input, _| handler(request, input)), |docs| {
            openapi::describe_body::<In>(self.describe::<Json<In>, Out>(docs))
        })
    }

    pub(super) fn delete<Out: Output>(self, handler: Handler<NoInput, Out>) -> Route {
        routing::delete_with(self.serving(move |request, input, _| handler(request, input)), |docs| {
            self.describe::<(), Out>(docs)
        })
    }

    /// `In` is the query, and the handler sends the answer.
    pub(super) fn download<In: Input>(self, handler: TransferHandler<In, ()>) -> Route {
        routing::get_with(self.serving(handler), |docs| {
            openapi::describe_download(self.describe::<Query<In>, ()>(docs))
        })
    }

    /// `In` is the query, and the handler reads the body as it comes.
    pub(super) fn upload<In: Input, Out: Output>(self, handler: TransferHandler<In, Out>) -> Route {
        routing::put_with(self.serving(handler), |docs| {
            openapi::describe_upload(self.describe::<Query<In>, Out>(docs))
        })
    }

    fn describe<In: OperationInput, Out: Output>(
        self,
        docs: TransformOperation<'_>,
    ) -> TransformOperation<'_> {
        let docs = if self.has_object_id { docs.input::<Path<ObjectId>>() } else { docs };
        let docs = docs.input::<In>().response_with::<200, Json<Out>, _>(|done| done.description("Done"));
        openapi::describe_operation(docs.id(self.id).summary(self.summary), self.roles)
    }

    fn serving<In: Input, Out: Output>(
        self,
        handler: impl Fn(&Request, In, Transfer) -> Result<Out, Problem> + Copy + Send + Sync + 'static,
    ) -> impl Fn(State<Arc<Service>>, Result<Incoming, Problem>) -> Answering + Clone + Send + Sync + 'static
    {
        let fields = Arc::new(Fields::of::<In>());
        move |State(service), incoming| {
            let fields = Arc::clone(&fields);
            let handle = move |request: Request, Incoming { transfer, body, _upload, .. }: Incoming| {
                if let Some(input) = self.accept(&request, &transfer.head, &body, &fields).transpose() {
                    let outcome = input.and_then(|input| handler(&request, input, transfer));
                    drop(_upload);
                    request.finish(outcome);
                }
            };
            self.answer(service, incoming, Box::new(handle))
        }
    }

    fn answer(self, service: Arc<Service>, incoming: Result<Incoming, Problem>, job: Job) -> Answering {
        Box::pin(async move {
            (Extension(OperationId(self.id)), run_blocking(service, incoming, job).await).into_response()
        })
    }

    /// `None` for a retry, which has been given the first answer.
    fn accept<In: Input>(
        self,
        request: &Request,
        head: &Parts,
        body: &[u8],
        fields: &Fields,
    ) -> Result<Option<In>, Problem> {
        self.admit(request.caller.token.role, head)?;
        let input = input::parse(head, body, fields)?;
        let content = || serde_json::from_slice(body).unwrap_or_else(|_| serde_json::json!({}));
        Ok((head.method != Method::POST || !input::replay(request, head, content)?).then_some(input))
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

type Job = Box<dyn FnOnce(Request, Incoming) + Send>;
type Answering = Pin<Box<dyn Future<Output = Response> + Send>>;

/// Dropping this future, as hyper does when the client hangs up, tells the handler so.
async fn run_blocking(
    service: Arc<Service>,
    incoming: Result<Incoming, Problem>,
    job: Job,
) -> Result<Reply, Problem> {
    let (incoming, (respond, reply)) = (incoming?, oneshot::channel());
    // Checked only now, since the token may have been revoked while the body was on its way.
    spawn_blocking(move || match service.authenticate(&incoming.bearer) {
        Ok(caller) => job(Request::new(service, caller, incoming.id.clone(), respond), incoming),
        Err(problem) => drop(respond.send(Err(problem))),
    });
    // A handler that panics never answers.
    reply.await.map_err(|_| Problem::fault())?
}

/// A request that has arrived whole, but for the body of a PUT.
struct Incoming {
    transfer: Transfer,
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
        let (head, unread) = request.into_parts();
        let mut transfer = Transfer { head, unread };
        let Transfer { head, unread: content } = &mut transfer;
        let bearer = bearer(head).or_else(|| sign_in::token_of_page(service, &head.headers));
        let bearer = bearer.ok_or_else(Problem::unauthorized)?.to_owned();
        // An id that is missing or no text finds no object.
        let id = head.extract().await.map(|Path(ObjectId { id })| id).unwrap_or_default();
        let mut upload = None;
        if head.method == Method::PUT || content.size_hint().upper().is_none_or(|size| size > SMALL_BODY) {
            let (service, bearer) = (Arc::clone(service), bearer.clone());
            upload = Some(
                spawn_blocking(move || service.admit_upload(&bearer))
                    .await
                    .map_err(|_| Problem::fault())??,
            );
        }
        let body = if head.method == Method::PUT { Bytes::new() } else { body::read(content).await? };
        Ok(Self { transfer, bearer, id, body, _upload: upload })
    }
}

pub(super) fn bearer(head: &Parts) -> Option<&str> {
    let (scheme, token) = head.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
