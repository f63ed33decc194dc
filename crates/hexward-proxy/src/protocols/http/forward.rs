//! One request on its way out, and its reply on the way back.

use std::io;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::header::{
    ACCEPT_ENCODING, CONNECTION, CONTENT_ENCODING, HeaderMap, HeaderValue, PROXY_AUTHORIZATION,
    SEC_WEBSOCKET_EXTENSIONS, TRANSFER_ENCODING, UPGRADE,
};
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode, Uri, Version};
use hyper_util::rt::TokioIo;

use super::upstream::Upstream;
use super::{Body, Rejection, Target, listed, replies, swap};
use crate::credentials::Scrubber;
use crate::stream;

pub(super) async fn forward(
    upstream: &Upstream,
    target: &Target,
    request: Request<Incoming>,
) -> Result<Response<Body>, Rejection> {
    let caller = &upstream.caller;
    let mut request = request.map(BodyExt::boxed);
    *request.uri_mut() = request.uri().path_and_query().cloned().map_or_else(Uri::default, Uri::from);
    request.headers_mut().remove(PROXY_AUTHORIZATION);
    request.headers_mut().remove("proxy-connection");

    let rule = listed::judge(caller, target, &mut request).await?;
    let client_upgrade = request.headers().contains_key(UPGRADE).then(|| hyper::upgrade::on(&mut request));
    let path = request.uri().path().to_owned();
    swap::report_misdirected(caller, target, &mut request).await?;
    // First the connection, so that no value is fetched for a server that is refused or is not who it claims.
    let mut sender = upstream.take(target).await?;
    let carries_value =
        swap::swap(caller, target, rule.as_ref().and_then(|rule| rule.login), &mut request).await?;
    let scrubber = caller.keyring().and_then(|keyring| keyring.scrubber(&target.endpoint));
    if scrubber.is_some() {
        ask_for_readable_reply(request.headers_mut());
    }

    let mut response = sender.send_request(request).await.map_err(|error| Rejection {
        status: StatusCode::BAD_GATEWAY,
        reason: format!("{} did not answer: {error}", target.endpoint),
    })?;
    upstream.put_back(target, sender);
    if carries_value && is_encoded(response.headers()) {
        let reason = format!(
            "the reply of {} was withheld: it is compressed though hexward asked it not to be, \
             and so cannot be checked for the credential",
            target.endpoint
        );
        return Err(upstream.failed(reason).await);
    }
    if let (StatusCode::SWITCHING_PROTOCOLS, Some(client)) = (response.status(), client_upgrade) {
        caller.call.spawn(join_upgraded(client, hyper::upgrade::on(&mut response), scrubber.clone()));
    }
    // A client learns that an HTTP/1.0 reply has ended only if its own connection closes too.
    if response.version() == Version::HTTP_10 && !response.headers().contains_key(CONNECTION) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    let mut response = response.map(BodyExt::boxed);
    replies::follow_redirect(caller, target, &response);
    if let Some(rule) = &rule {
        replies::follow(caller, target, rule, &path, &mut response).await?;
    }
    let Some(scrubber) = scrubber else { return Ok(response) };
    response.extensions_mut().remove::<ReasonPhrase>();
    scrubber.headers(response.headers_mut());
    Ok(response.map(|body| scrubber.body(body)))
}

/// A value cannot be found in a reply that is compressed, or that has moved on to HTTP/2.
fn ask_for_readable_reply(headers: &mut HeaderMap) {
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    if headers.get(UPGRADE).is_some_and(|protocol| protocol == "h2c") {
        headers.remove(UPGRADE);
    }
}

fn is_encoded(headers: &HeaderMap) -> bool {
    let codings = headers.get_all(CONTENT_ENCODING).iter().chain(headers.get_all(TRANSFER_ENCODING));
    let is_plain = |coding: &[u8]| [&b""[..], b"identity", b"chunked", b"utf-8"].contains(&coding);
    !codings.map(|coding| coding.as_bytes().to_ascii_lowercase()).all(|coding| is_plain(&coding))
}

async fn join_upgraded(client: OnUpgrade, server: OnUpgrade, scrubber: Option<Scrubber>) -> io::Result<()> {
    let (client, server) = tokio::try_join!(client, server).map_err(io::Error::other)?;
    let (client, server) = (TokioIo::new(client), TokioIo::new(server));
    match scrubber {
        Some(scrubber) => scrubber.tunnel(client, server).await,
        None => stream::tunnel(client, server).await,
    }
}
