//! Holds each request against those that its host is listed for.

use hexward_core::net::{self, Endpoint, HostName, HostPattern, Mismatch, NetworkVerdict, RequestRule};
use hexward_core::text::shortened;
use hexward_protocol::proxy::NetworkOutcome;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Bytes};
use hyper::header::{
    CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, HeaderMap, TRANSFER_ENCODING, UPGRADE,
};
use hyper::http::uri::Authority;
use hyper::{Method, Request};

use super::{Body, Rejection, Target};
use crate::call::Caller;
use crate::client::full_body;
use crate::lock;

const MAX_BODY: usize = 1024 * 1024;
/// Parts of the names of headers by which a server may be told another method, path, site or protocol.
const DIVERTING_HEADERS: [&str; 10] = [
    "method",
    "override",
    "original-ur",
    "original-host",
    "rewrite-url",
    "forwarded",
    "x-host",
    "x-envoy",
    "upgrade",
    "trailer",
];

/// The rule that lists the request. With none, it passes only to a host that is listed whole.
pub(super) async fn judge(
    caller: &Caller,
    target: &Target,
    request: &mut Request<Body>,
) -> Result<Option<RequestRule>, Rejection> {
    let (policy, endpoint) = (caller.policy(), &target.endpoint);
    let verdict = policy.judge(endpoint);
    let lends_for_reads = caller.keyring().is_some_and(|keyring| keyring.lends_for_reads(endpoint));
    if !verdict.is_limited() && !lends_for_reads {
        return Ok(None);
    }
    // Clients offer this unasked on plain HTTP, and go on as well without it.
    if request.headers().get(UPGRADE).is_some_and(|protocol| protocol == "h2c") {
        for name in ["upgrade", "http2-settings", "connection"] {
            request.headers_mut().remove(name);
        }
    }
    let body = read_fields(request).await?;
    let content_type = content_type(request.headers());
    let seen = net::Request {
        method: request.method().as_str(),
        target: request.uri().path_and_query().map_or("", |target| target.as_str()),
        content_type: &content_type,
        body: body.as_deref(),
    };
    let listed: Result<_, Mismatch> = match diversion(request.headers(), endpoint) {
        Some(why) => Err(Some(why)),
        None => {
            policy.judge_request(endpoint, &seen, &lock(&caller.call.known_ids)).map(|(_, rule)| rule.clone())
        }
    };
    match (listed, verdict) {
        (Err(why), NetworkVerdict::Limited(rule)) => {
            // A query may hold a secret.
            let service = Some(seen.target).filter(|target| target.ends_with("?service=git-receive-pack"));
            let request =
                shortened(&format!("{} {}", seen.method, service.unwrap_or(seen.path())), 200).to_string();
            let outcome = NetworkOutcome::UnlistedRequest { request, why, matched_rule: rule.to_string() };
            let rejection = Rejection::of(&outcome, endpoint);
            caller.call.report_network("request", endpoint, outcome).await;
            Err(rejection)
        }
        (listed, _) => Ok(listed.ok()),
    }
}

/// What in the headers could take the request elsewhere than where its first line says.
fn diversion(headers: &HeaderMap, endpoint: &Endpoint) -> Option<String> {
    let only = |name| {
        let mut values = headers.get_all(name).iter();
        values.next().filter(|_| values.next().is_none())?.to_str().ok()
    };
    let is_one_of = |name, allowed: &[&str]| {
        let is_allowed = |word: &str| allowed.iter().any(|it| it.eq_ignore_ascii_case(word.trim()));
        !headers.contains_key(&name) || only(name).is_some_and(|value| value.split(',').all(is_allowed))
    };
    let site = only(HOST).and_then(|site| site.parse::<Authority>().ok().filter(|_| !site.contains('@')));
    let site = site.and_then(|site| {
        Some(Endpoint::new(HostName::parse(site.host()).ok()?, site.port_u16().unwrap_or(endpoint.port())))
    });
    if !site.is_some_and(|site| HostPattern::from(endpoint.clone()).covers(&site)) {
        return Some("its Host header does not name this host".into());
    }
    let is_framed = is_one_of(TRANSFER_ENCODING, &["chunked"])
        && !(headers.contains_key(TRANSFER_ENCODING) && headers.contains_key(CONTENT_LENGTH))
        && headers.get_all(CONTENT_TYPE).iter().count() < 2;
    // CGI and its heirs take an underscore for a hyphen.
    let mut names = headers.keys().map(|name| name.as_str().replace(['_', '.'], "-"));
    names
        .find(|name| {
            name != "upgrade-insecure-requests" && DIVERTING_HEADERS.iter().any(|part| name.contains(part))
        })
        .map(|name| format!("its header {} could change what it means", shortened(&name, 60)))
        .or_else(|| {
            let is_plain = is_framed && is_one_of(CONNECTION, &["keep-alive", "close", "te"]);
            (!is_plain).then(|| "its headers leave open what its body is".into())
        })
}

fn content_type(headers: &HeaderMap) -> String {
    let value = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    value.split([';', ',']).next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// The body, if there is none or rules look into it. The request keeps a copy.
async fn read_fields(request: &mut Request<Body>) -> Result<Option<Bytes>, Rejection> {
    if request.body().is_end_stream() {
        return Ok(Some(Bytes::new()));
    }
    let is_readable = request.method() == Method::POST
        && net::Request::has_fields(&content_type(request.headers()))
        && !request.headers().contains_key(CONTENT_ENCODING)
        && request.body().size_hint().lower() <= MAX_BODY as u64;
    if !is_readable {
        return Ok(None);
    }
    let whole = Limited::new(std::mem::take(request.body_mut()), MAX_BODY).collect().await;
    let bytes = whole
        .map_err(|_| Rejection::bad_request("the request's body broke off, or is too long to be checked"))?
        .to_bytes();
    request.headers_mut().remove(TRANSFER_ENCODING);
    request.headers_mut().insert(CONTENT_LENGTH, bytes.len().into());
    *request.body_mut() = full_body(bytes.clone());
    Ok(Some(bytes))
}
