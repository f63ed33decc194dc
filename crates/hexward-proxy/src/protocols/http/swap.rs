//! Puts the value in the place of its stand-in.
//!
//! Headers and the query are where credentials travel. A body or a path is what a server stores and shows to
//! others, so a stand-in stays as it is there, unless the credential's entry asks for bodies.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hexward_core::net::{Endpoint, HostName, Login};
use hexward_protocol::proxy::{Binding, CredentialOutcome, Source};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, HeaderValue};
use hyper::http::uri::Authority;
use hyper::{Request, StatusCode, Uri};

use super::Rejection;
use crate::call::Caller;
use crate::client::{Body, Target, full_body};
use crate::credentials::{Credential, Keyring, Secret, json_escaped, percent_encoded};

/// A larger body is an upload, and streams through unread.
const MAX_BODY: u64 = 1024 * 1024;
const GIT_PUSH: &str = "/git-receive-pack";
const GIT_REQUESTS: [&str; 3] = ["/info/refs", "/git-upload-pack", GIT_PUSH];

/// Swaps the stand-ins that belong to this target, and says whether there were any.
///
/// `listed_with` is the login that goes with this request, if a rule lists it.
pub(crate) async fn swap(
    caller: &Caller,
    target: &Target,
    listed_with: Option<Login>,
    request: &mut Request<Body>,
) -> Result<bool, Rejection> {
    let Some(keyring) = caller.keyring() else { return Ok(false) };
    let bound: Vec<_> =
        keyring.credentials.iter().filter(|credential| is_its_site(credential, target, request)).collect();
    let reads_body = bound.iter().any(|credential| credential.binding.body);
    let mut text = if reads_body { read_body(request).await? } else { None };
    let mut swapped = false;
    for credential in bound {
        let (name, stand_in) = (&credential.binding.name, &credential.binding.stand_in);
        let body = text.as_mut().filter(|text| credential.binding.body && text.contains(stand_in));
        if body.is_none() && !head_holds(request, stand_in) {
            continue;
        }
        let destination = target.endpoint.to_string();
        if let Some(objection) = objection(credential, target, listed_with, request) {
            caller.call.report_credential(name, destination, objection).await;
            continue;
        }
        if matches!(credential.binding.source, Source::Gitlab(_)) {
            as_bearer(request, stand_in);
        }
        let put =
            keyring.secret(credential, caller.call.source_context()).await.map_err(String::clone).and_then(
                |secret| {
                    swap_in_head(request, stand_in, secret, keyring)
                        .ok_or("its value cannot stand in an HTTP header")?;
                    body.into_iter().for_each(|body| swap_in_body(request, body, stand_in, &secret.value));
                    Ok(())
                },
            );
        let outcome =
            put.map_or_else(|error| CredentialOutcome::Unavailable { error }, |()| CredentialOutcome::Used);
        let failure = outcome.explain(name, &destination);
        caller.call.report_credential(name, destination, outcome).await;
        if let Some(reason) = failure {
            return Err(Rejection { status: StatusCode::BAD_GATEWAY, reason });
        }
        swapped = true;
    }
    Ok(swapped)
}

/// Reports the stand-ins that are anywhere in a request to a host that they are not bound to.
pub(crate) async fn report_misdirected(
    caller: &Caller,
    target: &Target,
    request: &mut Request<Body>,
) -> Result<(), Rejection> {
    let credentials = caller.keyring().into_iter().flat_map(|keyring| &keyring.credentials);
    let foreign: Vec<_> =
        credentials.filter(|credential| !is_its_site(credential, target, request)).collect();
    if foreign.is_empty() {
        return Ok(());
    }
    let body = read_body(request).await?.unwrap_or_default();
    for Binding { name, stand_in, .. } in foreign.into_iter().map(|credential| &credential.binding) {
        if head_holds(request, stand_in) || request.uri().path().contains(stand_in) || body.contains(stand_in)
        {
            caller
                .call
                .report_credential(name, target.endpoint.to_string(), CredentialOutcome::WrongHost)
                .await;
        }
    }
    Ok(())
}

/// A server that carries many sites hands the request to the one that `Host` names, so that must be bound too.
fn is_its_site(credential: &Credential, target: &Target, request: &Request<Body>) -> bool {
    let is_bound = |site: &HeaderValue| {
        let host =
            Authority::try_from(site.as_bytes()).ok().and_then(|site| HostName::parse(site.host()).ok());
        host.is_some_and(|host| credential.is_bound_to(&Endpoint::new(host, target.endpoint.port())))
    };
    credential.is_bound_to(&target.endpoint) && request.headers().get_all(HOST).iter().all(is_bound)
}

fn objection(
    credential: &Credential,
    target: &Target,
    listed_with: Option<Login>,
    request: &Request<Body>,
) -> Option<CredentialOutcome> {
    if !target.tls && !credential.binding.plaintext {
        return Some(CredentialOutcome::Plaintext);
    }
    if credential.binding.for_reads.is_some_and(|login| listed_with != Some(login)) {
        return Some(CredentialOutcome::NotARead);
    }
    match &credential.binding.source {
        Source::Git { may_push: false, .. } if request.uri().path().ends_with(GIT_PUSH) => {
            Some(CredentialOutcome::OutOfScope)
        }
        Source::Git { url, .. } if !is_git_request(url, request.uri().path()) => {
            Some(CredentialOutcome::OutOfScope)
        }
        _ => None,
    }
}

/// `glab` takes a token from a variable for a personal one. The user's may be OAuth's, and GitLab takes both this way.
fn as_bearer(request: &mut Request<Body>, stand_in: &str) {
    if let Ok(bearer) = format!("Bearer {stand_in}").try_into()
        && request.headers_mut().remove("private-token").is_some()
    {
        request.headers_mut().insert(AUTHORIZATION, bearer);
    }
}

/// A password for git often opens the host's whole API as well.
fn is_git_request(remote: &str, path: &str) -> bool {
    let Ok(remote) = remote.parse::<Uri>() else { return false };
    let repository = remote.path().trim_end_matches('/');
    let Some(rest) = path.strip_prefix(repository.strip_suffix(".git").unwrap_or(repository)) else {
        return false;
    };
    let rest = rest.strip_prefix(".git").unwrap_or(rest);
    let is_plain = |part: &str| part.bytes().all(|byte| byte.is_ascii_alphanumeric());
    GIT_REQUESTS.contains(&rest)
        || rest.strip_prefix("/info/lfs/").is_some_and(|rest| rest.split('/').all(is_plain))
}

fn head_holds(request: &Request<Body>, stand_in: &str) -> bool {
    let in_header = |value: &HeaderValue| {
        String::from_utf8_lossy(value.as_bytes()).contains(stand_in)
            || basic_login(value).is_some_and(|login| login.contains(stand_in))
    };
    request.uri().query().is_some_and(|query| query.contains(stand_in))
        || request.headers().values().any(in_header)
}

/// The `user:password` of a `Basic` header.
fn basic_login(value: &HeaderValue) -> Option<String> {
    let (_, encoded) =
        value.to_str().ok()?.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()
}

/// Swaps the stand-in in the headers and the query, and tells the keyring of new spellings. `None` if the value
/// cannot stand there.
pub fn swap_in_head<B>(
    request: &mut Request<B>,
    stand_in: &str,
    secret: &Secret,
    keyring: &Keyring,
) -> Option<()> {
    for value in request.headers_mut().values_mut() {
        if let Some(login) = basic_login(value).filter(|login| login.contains(stand_in)) {
            let encoded = STANDARD.encode(match &secret.user {
                Some(user) => format!("{user}:{}", secret.value),
                None => login.replace(stand_in, &secret.value),
            });
            keyring.remember(encoded.trim_end_matches('='));
            *value = format!("Basic {encoded}").try_into().ok()?;
        } else if let Some(text) = value.to_str().ok().filter(|text| text.contains(stand_in)) {
            *value = text.replace(stand_in, &secret.value).try_into().ok()?;
        }
    }
    if let Some(query) = request.uri().query().filter(|query| query.contains(stand_in)) {
        let query = query.replace(stand_in, &percent_encoded(&secret.value));
        *request.uri_mut() = format!("{}?{query}", request.uri().path()).parse().ok()?;
    }
    Some(())
}

/// The body, if it is small text. The request keeps a copy.
async fn read_body(request: &mut Request<Body>) -> Result<Option<String>, Rejection> {
    if request.body().size_hint().exact().is_none_or(|size| size == 0 || size > MAX_BODY) {
        return Ok(None);
    }
    let bytes = request.body_mut().collect().await.map_err(|error| Rejection {
        status: StatusCode::BAD_REQUEST,
        reason: format!("the request's body broke off: {error}"),
    })?;
    let bytes = bytes.to_bytes();
    *request.body_mut() = full_body(bytes.clone());
    Ok(String::from_utf8(bytes.into()).ok())
}

fn swap_in_body(request: &mut Request<Body>, body: &mut String, stand_in: &str, value: &str) {
    let kind = request.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let spelled = match kind {
        _ if kind.contains("json") => json_escaped(value),
        _ if kind.contains("urlencoded") => percent_encoded(value),
        _ => value.into(),
    };
    *body = body.replace(stand_in, &spelled);
    request.headers_mut().insert(CONTENT_LENGTH, body.len().into());
    *request.body_mut() = full_body(body.clone());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_password_serves_only_its_repository() {
        let serves = |path| is_git_request("https://me@git.test/a/b.git", path);
        assert!(
            ["/a/b.git/info/refs", "/a/b/git-receive-pack", "/a/b.git/info/lfs/objects/batch"].map(serves)
                == [true; 3]
        );
        for path in
            ["/api/user", "/a/bc.git/info/refs", "/a/b/settings", "/a/b.git/info/lfs/../../../c/info/refs"]
        {
            assert!(!serves(path), "{path}");
        }
    }
}
