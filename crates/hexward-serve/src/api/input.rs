//! What a request says: its query or JSON body, and its `Idempotency-Key`.

use axum::extract::Query;
use axum::http::request::Parts;
use axum::http::{HeaderName, Method};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::fields::Fields;
use crate::problem::Problem;
use crate::service::Request;

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// A POST's or PATCH's input is its body, and any other request's is its query. Not by axum's `Json`, which refuses an empty body
/// and the content type that `curl -d` sends.
pub(super) fn parse<In: DeserializeOwned>(head: &Parts, body: &[u8], fields: &Fields) -> Result<In, Problem> {
    let (has_body, none) = (matches!(head.method, Method::POST | Method::PATCH), &Fields::default());
    let (in_query, in_body) = if has_body { (none, fields) } else { (fields, none) };
    in_query.check_query(head.uri.query().unwrap_or_default())?;
    in_body.check_body(body)?;
    let parsed = match body.trim_ascii_start() {
        _ if !has_body => Query::try_from_uri(&head.uri)
            .map(|Query(input)| input)
            .map_err(|error| ("query", error.body_text())),
        [] => serde_json::from_str("{}").map_err(|error| ("empty body", error.to_string())),
        // serde would take a list for the fields in their order.
        [b'[', ..] => Err(("body", "it is a list, not a JSON object".to_owned())),
        _ => serde_json::from_slice(body).map_err(|error| ("JSON body", error.to_string())),
    };
    parsed.map_err(|(part, cause)| {
        let cause = hexward_core::text::shortened(&cause, 500);
        Problem::bad_request(format!("the {part} cannot be used: {cause}; /openapi.json describes it"))
    })
}

/// True if this is a retry, and has been answered. `content` is what it sends besides its address.
pub(super) fn replay(
    request: &Request,
    head: &Parts,
    content: impl FnOnce() -> Value,
) -> Result<bool, Problem> {
    let Some(key) = head.headers.get(IDEMPOTENCY_KEY) else { return Ok(false) };
    let key = key.to_str().ok().filter(|key| (1..=255).contains(&key.len())).ok_or_else(|| {
        Problem::bad_request("an Idempotency-Key has 1 to 255 visible ASCII characters; use a random UUID")
    })?;
    let mut query: Vec<_> =
        url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect();
    query.sort();
    let mut whole = json!([head.method.as_str(), head.uri.path(), query, content()]);
    whole.sort_all_objects();
    request.replay(key, hexward_env::sha256(whole.to_string()))
}
