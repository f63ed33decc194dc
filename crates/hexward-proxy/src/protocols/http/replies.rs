//! What the reply of a host that is listed for certain requests lets a command ask for next.

use hexward_core::net::{Login, RequestRule, inner_ids};
use hexward_protocol::proxy::NetworkOutcome;
use http_body_util::{BodyExt, Limited};
use hyper::header::{HeaderMap, HeaderValue, LINK, LOCATION};
use hyper::{Response, StatusCode, Uri};
use serde_json::Value;

use super::{Body, Rejection, Target};
use crate::call::Caller;
use crate::client::full_body;
use crate::lock;

const MAX_REPLY: usize = 32 * 1024 * 1024;
const MAX_IDS: usize = 100_000;
const MAX_ID_LENGTH: usize = 128;

/// Lists the one address that a host redirects to, if a rule of that host's names the other.
pub(super) fn follow_redirect(caller: &Caller, from: &Target, response: &Response<Body>) {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
    let Some(uri) = location.and_then(|location| Uri::try_from(location.as_bytes()).ok()) else { return };
    let (Some(to), Some(target)) = (Target::of(&uri), uri.path_and_query()) else { return };
    let is_named = |rule: &RequestRule| rule.redirects_to.iter().any(|pattern| pattern.lists(&to.endpoint));
    if caller.is_owner
        && (to.tls || !from.tls)
        && caller.policy().request_rules_of(&from.endpoint).any(is_named)
    {
        caller.call.allow_redirect(RequestRule::redirected(to.endpoint, target.as_str()), &from.endpoint);
    }
}

/// Takes from the reply to a listed request what its client will need to go on.
pub(super) async fn follow(
    caller: &Caller,
    target: &Target,
    rule: &RequestRule,
    path: &str,
    response: &mut Response<Body>,
) -> Result<(), Rejection> {
    let has_login = caller.keyring().is_some_and(|keyring| keyring.binds(&target.endpoint));
    let is_project = |name: &String| {
        path.to_lowercase().ends_with(&format!("/projects/{}", name.replace('/', "%2F")).to_lowercase())
    };
    match (rule.login, response.status()) {
        (Some(Login::Git), StatusCode::UNAUTHORIZED) if !has_login => {
            caller.call.report_network("request", &target.endpoint, NetworkOutcome::LoginWanted).await
        }
        (Some(Login::Gh), StatusCode::OK) if has_login && path.ends_with("/graphql") => {
            let reply = read_json(response).await?;
            note_ids(caller, &reply);
        }
        (Some(Login::Gh), _) => name_the_pages(response.headers_mut(), path),
        (Some(Login::Glab), StatusCode::OK)
            if has_login && rule.repository.as_ref().is_some_and(is_project) =>
        {
            let number = read_json(response).await?.get("id").and_then(Value::as_u64);
            lock(&caller.call.known_ids).extend(number.map(|number| number.to_string()));
        }
        _ => {}
    }
    Ok(())
}

/// GitHub links to further pages by the repository's number, which no rule knows. They are at the same path.
fn name_the_pages(headers: &mut HeaderMap, path: &str) {
    let renamed = |link: &str| {
        let (start, rest) = link.split_once("/repositories/")?;
        let (site, (_, query)) = (start.strip_suffix("/api/v3").unwrap_or(start), rest.split_once('?')?);
        Some(format!("{site}{path}?{query}"))
    };
    let Some(links) = headers.get(LINK).and_then(|links| links.to_str().ok()) else { return };
    let links: Vec<_> = links.split('<').map(|link| renamed(link).unwrap_or_else(|| link.into())).collect();
    if let Ok(links) = HeaderValue::try_from(links.join("<")) {
        headers.insert(LINK, links);
    }
}

/// `gh` asks for a pull request's checks and further comments by its id alone.
fn note_ids(caller: &Caller, reply: &Value) {
    let mut known = lock(&caller.call.known_ids);
    let room = MAX_IDS.saturating_sub(known.len());
    known.extend(
        inner_ids(reply).into_iter().filter(|id| id.len() <= MAX_ID_LENGTH).take(room).map(Into::into),
    );
}

/// The reply keeps a copy. It is null if it is no JSON.
async fn read_json(response: &mut Response<Body>) -> Result<Value, Rejection> {
    let whole = Limited::new(std::mem::take(response.body_mut()), MAX_REPLY).collect().await;
    let failed = |error| Rejection {
        status: StatusCode::BAD_GATEWAY,
        reason: format!("the reply cannot be read: {error}"),
    };
    let bytes = whole.map_err(failed)?.to_bytes();
    *response.body_mut() = full_body(bytes.clone());
    Ok(serde_json::from_slice(&bytes).unwrap_or_default())
}
