//! Reads one field of a secret from Vault's KV v2 engine, and looks after the token that it takes.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use hexward_protocol::proxy::{VaultAuth, VaultMethod, VaultSecret};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{HOST, HeaderValue, LOCATION};
use hyper::{Method, Request, Response, StatusCode, Uri};
use serde_json::{Value, json};
use tokio::net::UnixStream;

use super::percent_encoded;
use super::source::{self, MAX_VALUE, SourceContext};
use crate::client::{Target, full_body};
use crate::stream::Connection;

type Failure = Box<dyn Error + Send + Sync>;

/// The command waits for its token to be renewed or revoked, but does not depend on that.
const UPKEEP_TIMEOUT: Duration = Duration::from_secs(5);
const NOT_A_URL: &str = "its address is not an http, https or unix URL";

pub(super) async fn read(context: SourceContext<'_>, secret: &VaultSecret) -> Result<String, Failure> {
    let mut vault = Vault::at(context, secret.address.as_deref())?;
    let is_own_token = vault.authenticate(secret.auth.as_ref()).await?;
    let place = format!("{}/data/{}", secret.mount.as_deref().unwrap_or("secret"), secret.path);
    let (status, answer) = vault.call(Method::GET, &place, None).await?;
    let upkeep = async { if is_own_token { vault.revoke().await } else { vault.renew().await } };
    let _ = tokio::time::timeout(UPKEEP_TIMEOUT, upkeep).await;
    match status {
        StatusCode::OK => {}
        StatusCode::NOT_FOUND => return Err(format!("there is no secret at {place}").into()),
        StatusCode::FORBIDDEN if vault.token.is_none() => {
            return Err(
                "there is no token; set VAULT_TOKEN, run `vault login`, or give the entry an `auth`".into()
            );
        }
        StatusCode::FORBIDDEN => return Err(format!("the token may not read {place}, or has expired").into()),
        status => return Err(format!("it answered {status}").into()),
    }
    let fields = answer.pointer("/data/data").ok_or("its answer is not that of a KV v2 engine")?;
    let field = fields.get(&secret.field).and_then(Value::as_str);
    Ok(field.ok_or_else(|| format!("{place} has no text field {:?}", secret.field))?.to_owned())
}

struct Vault<'a> {
    context: SourceContext<'a>,
    address: &'a str,
    /// Vault Agent and Vault Proxy can add their own.
    token: Option<String>,
}

impl<'a> Vault<'a> {
    fn at(context: SourceContext<'a>, address: Option<&'a str>) -> Result<Self, Failure> {
        let address = address.or(variable(context, "VAULT_AGENT_ADDR")).or(variable(context, "VAULT_ADDR"));
        Ok(Self { context, address: address.ok_or("set VAULT_ADDR, or the entry's address")?, token: None })
    }

    /// Finds or gets a token. True if it was made for this one read.
    async fn authenticate(&mut self, auth: Option<&VaultAuth>) -> Result<bool, Failure> {
        let Some(VaultAuth { file, method }) = auth else {
            self.token = users_token(self.context).await;
            return Ok(false);
        };
        let proof = source::read(file).await?.trim().to_owned();
        let (mount, login) = match method {
            VaultMethod::Token => {
                self.token = Some(proof);
                return Ok(false);
            }
            VaultMethod::AppRole { mount, role_id } => {
                (mount, json!({"role_id": role_id, "secret_id": proof}))
            }
            VaultMethod::Kubernetes { mount, role } => (mount, json!({"role": role, "jwt": proof})),
        };
        let place = format!("auth/{mount}/login");
        let (status, answer) = self.call(Method::POST, &place, Some(login)).await?;
        let refused = || format!("{place} answered {status}; check the role, and {}", file.display());
        self.token =
            Some(answer.pointer("/auth/client_token").and_then(Value::as_str).ok_or_else(refused)?.into());
        Ok(true)
    }

    async fn revoke(&self) -> Result<(), Failure> {
        self.call(Method::POST, "auth/token/revoke-self", Some(json!({}))).await.map(drop)
    }

    /// Gives the token its first lifetime again, unless it has more than that left.
    async fn renew(&self) -> Result<(), Failure> {
        if self.token.is_none() {
            return Ok(());
        }
        let (_, answer) = self.call(Method::GET, "auth/token/lookup-self", None).await?;
        let seconds = |name| answer.pointer(name).and_then(Value::as_u64);
        let lifetime = seconds("/data/creation_ttl");
        if answer.pointer("/data/renewable") == Some(&Value::Bool(true)) && seconds("/data/ttl") < lifetime {
            self.call(Method::POST, "auth/token/renew-self", Some(json!({"increment": lifetime}))).await?;
        }
        Ok(())
    }

    /// Follows one redirect, by which a standby names the active server.
    async fn call(
        &self,
        method: Method,
        place: &str,
        body: Option<Value>,
    ) -> Result<(StatusCode, Value), Failure> {
        let parts: Vec<_> = place.split('/').filter(|part| !part.is_empty()).map(percent_encoded).collect();
        let socket = self.address.strip_prefix("unix://");
        let base = if socket.is_some() { "http://localhost" } else { self.address.trim_end_matches('/') };
        let url: Uri = format!("{base}/v1/{}", parts.join("/")).parse().map_err(|_| NOT_A_URL)?;
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let mut response = self.send(&method, &url, socket, &body).await?;
        if matches!(response.status().as_u16(), 301 | 302 | 307) {
            let active = redirected(&url, response.headers().get(LOCATION))?;
            response = self.send(&method, &active, None, &body).await?;
        }
        let status = response.status();
        let answer = Limited::new(response.into_body(), MAX_VALUE).collect().await?.to_bytes();
        Ok((status, serde_json::from_slice(&answer).unwrap_or_default()))
    }

    async fn send(
        &self,
        method: &Method,
        url: &Uri,
        socket: Option<&str>,
        body: &str,
    ) -> Result<Response<Incoming>, Failure> {
        let (SourceContext { terms, client }, target) = (self.context, Target::of(url).ok_or(NOT_A_URL)?);
        let mut request = Request::builder()
            .method(method)
            .uri(url.path_and_query().map_or("/", |path| path.as_str()))
            .header(HOST, url.authority().map_or("", |authority| authority.as_str()))
            .header("X-Vault-Request", "true");
        if let Some(token) = &self.token {
            request = request.header("X-Vault-Token", token);
        }
        if let Some(namespace) = variable(self.context, "VAULT_NAMESPACE") {
            request = request.header("X-Vault-Namespace", namespace);
        }
        let (stream, name) = match socket {
            Some(path) => {
                (UnixStream::connect(path).await.map(|it| Box::new(it) as Connection), path.to_owned())
            }
            None => (client.connect(&target, &terms.parent).await, target.endpoint.to_string()),
        };
        let stream = stream.map_err(|error| format!("{name} cannot be reached: {error}"))?;
        let request = request.body(full_body(body.to_owned()))?;
        Ok(client.handshake(&target, stream).await?.send_request(request).await?)
    }
}

fn variable<'a>(context: SourceContext<'a>, name: &str) -> Option<&'a str> {
    context.terms.environment.get(name).map(String::as_str).filter(|value| !value.is_empty())
}

async fn users_token(context: SourceContext<'_>) -> Option<String> {
    let token = match variable(context, "VAULT_TOKEN") {
        Some(token) => token.to_owned(),
        None => source::read(&Path::new(variable(context, "HOME")?).join(".vault-token")).await.ok()?,
    };
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// Where a redirect leads, if the token may go there.
fn redirected(from: &Uri, location: Option<&HeaderValue>) -> Result<Uri, &'static str> {
    let to = location.and_then(|location| Uri::try_from(location.as_bytes()).ok());
    let to = to.filter(|to| Target::of(to).is_some()).ok_or("it redirected to no usable address")?;
    if from.scheme_str() == Some("https") && to.scheme_str() != Some("https") {
        return Err("it redirected from HTTPS to plain HTTP; correct the `api_addr` of the active server");
    }
    Ok(to)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_never_takes_the_token_out_of_tls() {
        let follows =
            |from, to| redirected(&Uri::from_static(from), Some(&HeaderValue::from_static(to))).is_ok();
        assert!(follows("https://a.test/v1/x", "https://b.test:8200/v1/x"));
        assert!(follows("http://a.test/v1/x", "http://b.test/v1/x"));
        assert!(!follows("https://a.test/v1/x", "http://a.test/v1/x"));
        assert!(!follows("https://a.test/v1/x", "/ui/"));
    }
}
