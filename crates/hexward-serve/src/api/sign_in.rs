//! Signing in to the page by OpenID Connect, and the cookie that comes of it.
//!
//! A browser also sends a cookie with what another site makes it request. So this one counts only beside a header of
//! the page's, which a browser lets no other site add.

use std::net::IpAddr;
use std::sync::Arc;

use aide::axum::ApiRouter;
use axum::extract::{Query, State};
use axum::http::header::{COOKIE, LOCATION, REFERRER_POLICY, SET_COOKIE};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, get, on};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::route::OperationId;
use crate::Error;
use crate::identity::{Attempt, Callback, Refusal, SignIn};
use crate::problem::Problem;
use crate::service::Service;

const PAGE_HEADER: &str = "x-hexward-page";
/// How long a person may take at the provider.
const ATTEMPT_SECONDS: u64 = 900;

const SESSION: Cookie = Cookie { name: "hexward-session", same_site: "Strict" };
/// It must come along when the provider sends the browser back.
const ATTEMPT: Cookie = Cookie { name: "hexward-sign-in", same_site: "Lax" };

struct Cookie {
    name: &'static str,
    same_site: &'static str,
}

/// Where a request's connection comes from.
#[derive(Clone, Copy)]
pub(crate) struct ClientAddress(pub(crate) IpAddr);

/// A request to one of these routes.
struct Visit<'a> {
    service: &'a Service,
    sign_in: &'a SignIn,
    uri: &'a Uri,
    headers: &'a HeaderMap,
}

/// Why a sign-in came to nothing. The page has words for each.
enum Failure {
    Refused,
    NoRole,
    Expired,
    Failed,
}

#[derive(Default, Deserialize)]
struct Wanted {
    tenant: Option<String>,
}

pub(super) fn routes() -> ApiRouter<Arc<Service>> {
    let methods = async |State(service): State<Arc<Service>>| {
        (Extension(OperationId("page")), Json(json!({ "openid": service.providers.sign_in.is_some() })))
    };
    ApiRouter::new()
        .route("/auth/methods", get(methods))
        .route(
            "/auth/sign-in",
            route("sign_in", MethodFilter::GET, |visit| Ok(visit.or_back_to_page(visit.begin()))),
        )
        .route("/auth/callback", get(callback))
        .route("/auth/sign-out", route("sign_out", MethodFilter::POST, |visit| visit.sign_out()))
}

/// The token in the cookie of a request that the page itself has made.
pub(super) fn token_of_page<'a>(service: &Service, headers: &'a HeaderMap) -> Option<&'a str> {
    SESSION.read(service.providers.sign_in.as_ref()?, headers).filter(|_| is_from_page(headers))
}

fn is_from_page(headers: &HeaderMap) -> bool {
    headers.contains_key(PAGE_HEADER)
        && headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin")
}

fn route(
    id: &'static str,
    method: MethodFilter,
    handler: fn(&Visit<'_>) -> Result<Response, Problem>,
) -> MethodRouter<Arc<Service>> {
    on(method, move |State(service), uri, headers| serve(id, service, uri, headers, handler))
}

async fn callback(
    State(service): State<Arc<Service>>,
    Extension(ClientAddress(client)): Extension<ClientAddress>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let turn = match &service.providers.sign_in {
        Some(sign_in) => sign_in.turns.wait(client).await,
        None => None,
    };
    // The thread keeps the turn, since it goes on when the client hangs up.
    serve("signed_in", service, uri, headers, move |visit| {
        let _turn = turn.ok_or_else(Problem::fault)?;
        Ok(visit.or_back_to_page(visit.finish()))
    })
    .await
}

async fn serve(
    id: &'static str,
    service: Arc<Service>,
    uri: Uri,
    headers: HeaderMap,
    handler: impl FnOnce(&Visit<'_>) -> Result<Response, Problem> + Send + 'static,
) -> Response {
    let handle = move || {
        let off =
            || Problem::new(StatusCode::NOT_FOUND, "not_found", "signing in is not set up; use a token");
        let sign_in = service.providers.sign_in.as_ref().ok_or_else(off)?;
        handler(&Visit { service: &service, sign_in, uri: &uri, headers: &headers })
    };
    let answer = spawn_blocking(handle).await.unwrap_or_else(|_| Err(Problem::fault()));
    (Extension(OperationId(id)), answer).into_response()
}

impl Visit<'_> {
    fn begin(&self) -> Result<Response, Failure> {
        let Query(Wanted { tenant }) = Query::try_from_uri(self.uri).unwrap_or_default();
        let attempt = Attempt::new(tenant)?;
        let cookie = ATTEMPT.set(self.sign_in, &attempt.to_string(), ATTEMPT_SECONDS);
        Ok(redirect(self.sign_in.begin(&attempt)?.as_str(), [cookie]))
    }

    fn finish(&self) -> Result<Response, Failure> {
        let (Self { service, sign_in, .. }, Query(callback)) =
            (self, Query::<Callback>::try_from_uri(self.uri).unwrap_or_default());
        let attempt = ATTEMPT.read(sign_in, self.headers).and_then(Attempt::parse);
        let attempt = attempt.filter(|attempt| attempt.has_led_to(&callback)).ok_or(Failure::Expired)?;
        if let Some(error) = &callback.error {
            crate::log(format_args!(
                "the provider refused a sign-in: {}",
                hexward_core::text::shortened(error, 100)
            ));
            return Err(Failure::Refused);
        }
        let person = sign_in.finish(&attempt, &callback)?;
        let (tenant, _) =
            service.present_tenant(&person.tenant)?.ok_or_else(|| Refusal::NoRole(person.user.clone()))?;
        let session =
            SESSION.set(sign_in, &service.registry.sign_in(&tenant, &person)?, sign_in.session_seconds());
        Ok(redirect(sign_in.page_url.as_str(), [session, ATTEMPT.set(sign_in, "", 0)]))
    }

    fn or_back_to_page(&self, outcome: Result<Response, Failure>) -> Response {
        outcome.unwrap_or_else(|failure| {
            let code = match failure {
                Failure::Refused => "refused",
                Failure::NoRole => "no-role",
                Failure::Expired => "expired",
                Failure::Failed => "failed",
            };
            redirect(&format!("{}?sign-in={code}", self.sign_in.page_url), [])
        })
    }

    fn sign_out(&self) -> Result<Response, Problem> {
        if !is_from_page(self.headers) {
            return Err(Problem::forbidden("only the page signs out; use its button"));
        }
        SESSION.read(self.sign_in, self.headers).map_or(Ok(()), |token| self.service.sign_out(token))?;
        Ok(([(SET_COOKIE, SESSION.set(self.sign_in, "", 0))], Json(json!({}))).into_response())
    }
}

fn redirect<const N: usize>(location: &str, cookies: [String; N]) -> Response {
    let cookies = AppendHeaders(cookies.map(|cookie| (SET_COOKIE, cookie)));
    (StatusCode::SEE_OTHER, [(LOCATION, location), (REFERRER_POLICY, "no-referrer")], cookies, ())
        .into_response()
}

impl Cookie {
    /// Over TLS, the prefix keeps a neighbouring host from setting it.
    fn name(&self, sign_in: &SignIn) -> String {
        format!("{}{}", if sign_in.page_url.scheme() == "https" { "__Host-" } else { "" }, self.name)
    }

    fn set(&self, sign_in: &SignIn, value: &str, seconds: u64) -> String {
        let secure = if sign_in.page_url.scheme() == "https" { "; Secure" } else { "" };
        let (name, same_site) = (self.name(sign_in), self.same_site);
        format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite={same_site}{secure}")
    }

    fn read<'a>(&self, sign_in: &SignIn, headers: &'a HeaderMap) -> Option<&'a str> {
        let start = self.name(sign_in) + "=";
        let pairs =
            headers.get_all(COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        pairs.filter_map(|pair| str::from_utf8(pair).ok()).find_map(|pair| pair.trim().strip_prefix(&start))
    }
}

/// The person is told only the kind of failure, and the operator its cause.
impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let (failure, why) = match refusal {
            Refusal::NoRole(user) => {
                (Self::NoRole, format!("no rule gives {user} a role in a tenant that exists"))
            }
            Refusal::Unproven(why) => (Self::Failed, format!("the ID token is refused, since {why}")),
            Refusal::Unavailable(why) => (Self::Failed, why),
        };
        crate::log(format_args!("a sign-in failed: {why}"));
        failure
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        crate::log(format_args!("a sign-in failed: {error}"));
        Self::Failed
    }
}
