//! HTTP from the sandbox: proxy requests, `CONNECT`, and requests inside an opened connection.

mod forward;
mod listed;
mod replies;
mod ssh_fetch;
pub(crate) mod swap;
mod upstream;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use hexward_core::net::Endpoint;
use hexward_protocol::proxy::{NetworkOutcome, SSH_FETCH};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use upstream::Upstream;

use crate::call::Caller;
use crate::client::{Body, Target, full_body};
use crate::stream::{Connection, Stream};

/// An answer of the proxy's own.
pub(crate) struct Rejection {
    pub status: StatusCode,
    pub reason: String,
}

impl Rejection {
    fn of(outcome: &NetworkOutcome, endpoint: &Endpoint) -> Self {
        let status = if outcome.is_refusal() { StatusCode::FORBIDDEN } else { StatusCode::BAD_GATEWAY };
        Self { status, reason: outcome.explain(&endpoint.to_string()).unwrap_or_default() }
    }

    fn bad_request(reason: &str) -> Self {
        Self { status: StatusCode::BAD_REQUEST, reason: reason.into() }
    }

    fn into_response(self) -> Response<Body> {
        let mut response = Response::new(full_body(format!("hexward: {}\n", self.reason)));
        *response.status_mut() = self.status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        response
    }
}

/// Serves a client that knows it is talking to a proxy.
pub(crate) async fn serve_proxy(caller: Caller, client: impl Stream) -> io::Result<()> {
    let upstream = Arc::new(Upstream::new(caller, None));
    serve(client, move |request| {
        let upstream = upstream.clone();
        async move {
            match *request.method() {
                Method::CONNECT if request.uri().authority().is_some_and(|asked| asked == SSH_FETCH) => {
                    ssh_fetch::serve(upstream.caller.clone(), request).await
                }
                Method::CONNECT => connect(upstream.caller.clone(), request).await,
                _ => forward_absolute(&upstream, request).await,
            }
        }
    })
    .await
}

/// Serves a client that believes it is talking to the target, which `connected` already reaches.
pub(crate) async fn serve_target(
    caller: Caller,
    client: impl Stream,
    target: Target,
    connected: Connection,
) -> io::Result<()> {
    let upstream = Arc::new(Upstream::new(caller, Some(connected)));
    serve(client, move |request| {
        let (upstream, target) = (upstream.clone(), target.clone());
        async move { forward::forward(&upstream, &target, request).await }
    })
    .await
}

async fn serve<F>(client: impl Stream, answer: impl Fn(Request<Incoming>) -> F + Send) -> io::Result<()>
where
    F: Future<Output = Result<Response<Body>, Rejection>> + Send,
{
    let service = service_fn(move |request| {
        let answering = answer(request);
        async { Ok::<_, Infallible>(answering.await.unwrap_or_else(Rejection::into_response)) }
    });
    http1::Builder::new()
        .preserve_header_case(true)
        .auto_date_header(false)
        .half_close(true)
        .serve_connection(TokioIo::new(client), service)
        .with_upgrades()
        .await
        .map_err(io::Error::other)
}

async fn connect(caller: Caller, request: Request<Incoming>) -> Result<Response<Body>, Rejection> {
    let asked = request.uri().authority().and_then(|authority| Endpoint::parse(authority.as_str()).ok());
    let asked = asked.ok_or_else(|| Rejection::bad_request("CONNECT needs a host and a port"))?;
    let endpoint = caller.call.names.name_at(asked.host()).map(|name| Endpoint::new(name, asked.port()));
    let endpoint = endpoint.unwrap_or(asked);
    let upstream =
        caller.connect(&endpoint, "connect").await.map_err(|why| Rejection::of(&why, &endpoint))?;
    caller.call.clone().spawn(async move {
        let client = hyper::upgrade::on(request).await.map_err(io::Error::other)?;
        super::carry(caller, endpoint, Box::new(TokioIo::new(client)), upstream).await
    });
    Ok(Response::new(full_body("")))
}

async fn forward_absolute(
    upstream: &Upstream,
    mut request: Request<Incoming>,
) -> Result<Response<Body>, Rejection> {
    let target = address_request(&mut request)
        .ok_or_else(|| Rejection::bad_request("this is a proxy, and needs a whole http or https URL"))?;
    forward::forward(upstream, &target, request).await
}

/// Where a request with a whole URL goes. Its `Host` is made to say the same, since a server that carries many
/// sites must be asked for the one that was judged.
pub fn address_request<B>(request: &mut Request<B>) -> Option<Target> {
    let target = Target::of(request.uri())?;
    let site = HeaderValue::from_str(request.uri().authority()?.as_str().rsplit('@').next()?).ok()?;
    request.headers_mut().insert(HOST, site);
    Some(target)
}
