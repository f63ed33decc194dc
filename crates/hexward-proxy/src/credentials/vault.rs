//! Reads one field of a secret from Vault's KV v2 engine.

use std::error::Error;
use std::path::Path;

use hexward_protocol::proxy::VaultSecret;
use http_body_util::{BodyExt, Limited};
use hyper::header::HOST;
use hyper::{Request, StatusCode, Uri};
use serde_json::Value;

use super::percent_encoded;
use super::source::{self, MAX_VALUE, SourceContext};
use crate::client::{Target, full_body};

pub(super) async fn read(
    context: SourceContext<'_>,
    secret: &VaultSecret,
) -> Result<String, Box<dyn Error + Send + Sync>> {
    let variable = |name: &str| context.terms.environment.get(name).filter(|value| !value.is_empty());
    let address = secret.address.as_ref().or(variable("VAULT_ADDR"));
    let address: Uri = address.ok_or("set VAULT_ADDR, or the entry's address")?.parse()?;
    let target = Target::of(&address).ok_or("its address is not an http or https URL")?;
    let token = match (variable("VAULT_TOKEN"), variable("HOME")) {
        (Some(token), _) => Some(token.clone()),
        (None, Some(home)) => source::read(&Path::new(home).join(".vault-token")).await.ok(),
        (None, None) => None,
    };
    let token = token.ok_or("there is no token; set VAULT_TOKEN or run `vault login`")?;

    let place = format!("{}/data/{}", secret.mount.as_deref().unwrap_or("secret"), secret.path);
    let parts: Vec<_> = place.split('/').filter(|part| !part.is_empty()).map(percent_encoded).collect();
    let mut request =
        Request::get(format!("{}/v1/{}", address.path().trim_end_matches('/'), parts.join("/")))
            .header(HOST, address.authority().map_or("", |authority| authority.as_str()))
            .header("X-Vault-Token", token.trim());
    if let Some(namespace) = variable("VAULT_NAMESPACE") {
        request = request.header("X-Vault-Namespace", namespace);
    }

    let stream = context.client.connect(&target, &context.terms.parent).await;
    let stream = stream.map_err(|error| format!("{} cannot be reached: {error}", target.endpoint))?;
    let response =
        context.client.handshake(&target, stream).await?.send_request(request.body(full_body(""))?).await?;
    match response.status() {
        StatusCode::OK => {}
        StatusCode::NOT_FOUND => return Err(format!("there is no secret at {place}").into()),
        StatusCode::FORBIDDEN => return Err(format!("the token may not read {place}").into()),
        status => return Err(format!("it answered {status}").into()),
    }
    let body = Limited::new(response.into_body(), MAX_VALUE).collect().await?.to_bytes();
    let answer: Value = serde_json::from_slice(&body).map_err(|_| "its answer is not JSON")?;
    let field = answer.pointer("/data/data").and_then(|fields| fields.get(&secret.field)?.as_str());
    Ok(field.ok_or_else(|| format!("{place} has no text field {:?}", secret.field))?.to_owned())
}
