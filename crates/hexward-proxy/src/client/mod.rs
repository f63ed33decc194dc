//! The proxy's own side of HTTP: towards servers, Vault and a parent proxy.

mod parent;

use std::io;

use bytes::Bytes;
use hexward_core::net::{Endpoint, HostName};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::Uri;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;

use crate::stream::Connection;
use crate::tasks::TaskGroup;
use crate::tls::Trust;

pub(crate) type Body = BoxBody<Bytes, hyper::Error>;

/// Where requests go.
#[derive(Clone, PartialEq, Eq)]
pub struct Target {
    /// The host and port.
    pub endpoint: Endpoint,
    /// Whether they go inside TLS.
    pub tls: bool,
}

impl Target {
    /// The target of an absolute `http` or `https` URL.
    pub fn of(uri: &Uri) -> Option<Self> {
        let (tls, usual_port) = match uri.scheme_str()? {
            "http" => (false, 80),
            "https" => (true, 443),
            _ => return None,
        };
        let host = HostName::parse(uri.host()?).ok()?;
        Some(Self { endpoint: Endpoint::new(host, uri.port_u16().unwrap_or(usual_port)), tls })
    }
}

pub(crate) fn full_body(content: impl Into<Bytes>) -> Body {
    Full::new(content.into()).map_err(|never| match never {}).boxed()
}

/// Its connections end with its tasks.
pub(crate) struct Client {
    trust: Trust,
    tasks: TaskGroup,
}

impl Client {
    pub fn new(trust: Trust, tasks: TaskGroup) -> Self {
        Self { trust, tasks }
    }

    /// Starts HTTP on a connection, over verified TLS if the target has that.
    pub async fn handshake(&self, target: &Target, stream: Connection) -> io::Result<SendRequest<Body>> {
        let stream: Connection = match target.tls {
            true => Box::new(self.trust.connect(target.endpoint.host(), stream).await?),
            false => stream,
        };
        let started = Builder::new().preserve_header_case(true).handshake(TokioIo::new(stream)).await;
        let (sender, connection) = started.map_err(io::Error::other)?;
        self.tasks.spawn(connection.with_upgrades());
        Ok(sender)
    }
}
