//! A tunnel through the proxy that the user's own network requires.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hexward_core::net::Endpoint;
use hexward_protocol::proxy::ParentProxy;
use hyper::Request;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::{Client, Target, full_body};
use crate::stream::Connection;

impl Client {
    pub async fn tunnel_through(&self, proxy: &ParentProxy, endpoint: &Endpoint) -> io::Result<Connection> {
        let failed = |what: String| io::Error::other(format!("the upstream proxy {} {what}", proxy.endpoint));
        let stream = TcpStream::connect(proxy.endpoint.to_string()).await;
        let stream = stream.map_err(|error| failed(format!("cannot be reached: {error}")))?;
        stream.set_nodelay(true)?;
        let mut request = Request::connect(endpoint.to_string()).header(HOST, endpoint.to_string());
        if let Some(login) = &proxy.login {
            request = request.header(PROXY_AUTHORIZATION, format!("Basic {}", STANDARD.encode(login)));
        }
        let request = request.body(full_body("")).map_err(io::Error::other)?;
        let target = Target { endpoint: proxy.endpoint.clone(), tls: false };
        let response = self.handshake(&target, Box::new(stream)).await?.send_request(request).await;
        let response = response.map_err(|error| failed(format!("did not answer: {error}")))?;
        if !response.status().is_success() {
            return Err(failed(format!("answered {}", response.status())));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(io::Error::other)?)))
    }
}
