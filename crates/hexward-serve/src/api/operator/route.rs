//! Joins a handler of the operator's to axum and to the OpenAPI document.

use std::sync::Arc;

use aide::OperationInput;
use aide::axum::routing;
use aide::transform::TransformOperation;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, RequestPartsExt};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use crate::api::fields::Fields;
use crate::api::route::{Input, NoInput, OperationId, Output, Route, bearer};
use crate::api::{body, input, openapi};
use crate::problem::Problem;
use crate::registry::Registry;
use crate::service::Service;

type Handler<At, Out> = fn(&Registry, At) -> Result<Out, Problem>;
type HandlerWithBody<At, In, Out> = fn(&Registry, At, In) -> Result<Out, Problem>;

/// Its operation's id and summary.
#[derive(Clone, Copy)]
pub(super) struct OperatorRoute(pub(super) &'static str, pub(super) &'static str);

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
pub(super) struct NoPath {}

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
pub(super) struct Named {
    /// The tenant's name.
    pub(super) name: String,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
pub(super) struct OfToken {
    /// The tenant's name.
    pub(super) name: String,
    /// The token's id.
    pub(super) id: String,
}

impl OperatorRoute {
    pub(super) fn get<At: Input + Send, Out: Output + Send>(self, handler: Handler<At, Out>) -> Route {
        routing::get_with(
            move |state, request| {
                self.serve(state, request, move |registry, at, NoInput {}| handler(registry, at))
            },
            |docs| self.describe::<At, (), Out>(docs),
        )
    }

    pub(super) fn delete<At: Input + Send, Out: Output + Send>(self, handler: Handler<At, Out>) -> Route {
        routing::delete_with(
            move |state, request| {
                self.serve(state, request, move |registry, at, NoInput {}| handler(registry, at))
            },
            |docs| self.describe::<At, (), Out>(docs),
        )
    }

    pub(super) fn post<At: Input + Send, In: Input, Out: Output + Send>(
        self,
        handler: HandlerWithBody<At, In, Out>,
    ) -> Route {
        routing::post_with(
            move |state, request| self.serve(state, request, handler),
            |docs| self.describe::<At, Json<In>, Out>(docs),
        )
    }

    pub(super) fn patch<At: Input + Send, In: Input, Out: Output + Send>(
        self,
        handler: HandlerWithBody<At, In, Out>,
    ) -> Route {
        routing::patch_with(
            move |state, request| self.serve(state, request, handler),
            |docs| self.describe::<At, Json<In>, Out>(docs),
        )
    }

    fn describe<At: Input, In: OperationInput, Out: Output>(
        self,
        docs: TransformOperation<'_>,
    ) -> TransformOperation<'_> {
        let docs = docs.id(self.0).summary(self.1).input::<Path<At>>().input::<In>();
        openapi::describe_operator_operation(
            docs.response_with::<200, Json<Out>, _>(|done| done.description("Done")),
        )
    }

    async fn serve<At: Input + Send, In: Input, Out: Output + Send>(
        self,
        State(service): State<Arc<Service>>,
        request: Request,
        handler: impl FnOnce(&Registry, At, In) -> Result<Out, Problem> + Send + 'static,
    ) -> Response {
        let (head, mut content) = request.into_parts();
        let answer = answer(service, head, &mut content, handler).await;
        body::discard(content);
        (Extension(OperationId(self.0)), answer.map(Json)).into_response()
    }
}

async fn answer<At: Input + Send, In: Input, Out: Send + 'static>(
    service: Arc<Service>,
    mut head: Parts,
    content: &mut Body,
    handler: impl FnOnce(&Registry, At, In) -> Result<Out, Problem> + Send + 'static,
) -> Result<Out, Problem> {
    if !service.has_operator_api {
        let error = "the operator's API is off; start the service with --operator-api";
        return Err(Problem::new(StatusCode::NOT_FOUND, "not_found", error));
    }
    let token = bearer(&head).unwrap_or_default().to_owned();
    let authenticate = move || {
        let error = "send `Authorization: Bearer TOKEN` with a live token from `hexward serve operator add`";
        service
            .registry
            .operated_by(&token)?
            .ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", error))
    };
    // Before the body, so that a stranger cannot send one, and after it, since the token may have been revoked by then.
    spawn_blocking(authenticate.clone()).await.map_err(|_| Problem::fault())??;
    let Path(at) = head.extract::<Path<At>>().await.map_err(|_| Problem::not_found("tenant or token"))?;
    let body = body::read(content).await?;
    let handle = move || handler(&authenticate()?, at, input::parse(&head, &body, &Fields::of::<In>())?);
    spawn_blocking(handle).await.map_err(|_| Problem::fault())?
}
