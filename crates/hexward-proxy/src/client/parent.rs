//! Connections through the proxy that the user's own network requires.

use std::io;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hexward_core::net::{Endpoint, HostName, Traffic, UpstreamProxies, UpstreamProxy};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper::header::{HOST, HeaderMap, PROXY_AUTHORIZATION};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::{Body, Client, Target, full_body};
use crate::stream::Connection;

const RELAY_BUFFER: usize = 64 << 10;

impl Client {
    /// A connection for one of hexward's own requests. As a command's, it goes directly to a host that is near.
    pub async fn connect(&self, target: &Target, proxies: &UpstreamProxies) -> io::Result<Connection> {
        let (endpoint, traffic) = (&target.endpoint, if target.tls { Traffic::Https } else { Traffic::Http });
        if let Some(proxy) = proxies.choose(endpoint, traffic) {
            let addresses = tokio::net::lookup_host(endpoint.to_string()).await;
            if !addresses.is_ok_and(|mut found| found.any(|at| HostName::from(at.ip()).is_inward())) {
                return self.tunnel_through(proxy, endpoint, traffic).await;
            }
        }
        Ok(Box::new(TcpStream::connect(endpoint.to_string()).await?))
    }

    pub async fn tunnel_through(
        &self,
        proxy: &UpstreamProxy,
        endpoint: &Endpoint,
        traffic: Traffic,
    ) -> io::Result<Connection> {
        let request = Request::connect(endpoint.to_string()).header(HOST, endpoint.to_string());
        let mut request = request.body(full_body("")).map_err(io::Error::other)?;
        request.headers_mut().extend(login_to(proxy)?);
        let response = self.reach(proxy).await?.send_request(request).await;
        let response = response.map_err(|error| failed(proxy, format!("did not answer: {error}")))?;
        match response.status() {
            status if status.is_success() => {
                Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(io::Error::other)?)))
            }
            // Most proxies make tunnels only to the ports of TLS.
            status if traffic == Traffic::Http && status != StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                self.relay_requests(proxy, endpoint).await
            }
            status => Err(failed(proxy, format!("answered {status}"))),
        }
    }

    /// A connection on which each request goes to the proxy, addressed to `endpoint` whatever it says itself.
    async fn relay_requests(&self, proxy: &UpstreamProxy, endpoint: &Endpoint) -> io::Result<Connection> {
        let sender = Arc::new(tokio::sync::Mutex::new(self.reach(proxy).await?));
        let (origin, login) = (format!("http://{endpoint}"), login_to(proxy)?);
        let relay = hyper::service::service_fn(move |request: Request<Incoming>| {
            let path =
                request.uri().path_and_query().map(|path| path.as_str()).filter(|path| path.starts_with('/'));
            let (uri, sender) = (format!("{origin}{}", path.unwrap_or("/")), sender.clone());
            let mut request = request.map(BodyExt::boxed);
            request.headers_mut().extend(login.clone());
            // The reply to TRACE would hold the login, and CONNECT takes no such address.
            let is_plain = !matches!(request.method().as_str(), "TRACE" | "CONNECT");
            async move {
                *request.uri_mut() =
                    uri.parse().ok().filter(|_| is_plain).ok_or(io::ErrorKind::InvalidInput)?;
                let mut sender = sender.lock().await;
                sender.ready().await.map_err(io::Error::other)?;
                sender.send_request(request).await.map_err(io::Error::other)
            }
        });
        let (ours, theirs) = tokio::io::duplex(RELAY_BUFFER);
        self.tasks
            .spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(theirs), relay));
        Ok(Box::new(ours))
    }

    async fn reach(&self, proxy: &UpstreamProxy) -> io::Result<SendRequest<Body>> {
        let stream = TcpStream::connect(proxy.endpoint.to_string()).await;
        let stream = stream.map_err(|error| failed(proxy, format!("cannot be reached: {error}")))?;
        stream.set_nodelay(true)?;
        self.handshake(&Target { endpoint: proxy.endpoint.clone(), tls: proxy.tls }, Box::new(stream)).await
    }
}

fn login_to(proxy: &UpstreamProxy) -> io::Result<HeaderMap> {
    let header = |(user, password): &(String, String)| {
        let value = format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
        Ok((PROXY_AUTHORIZATION, value.parse().map_err(io::Error::other)?))
    };
    proxy.login.iter().map(header).collect()
}

fn failed(proxy: &UpstreamProxy, what: String) -> io::Error {
    io::Error::other(format!("the upstream proxy {} {what}", proxy.endpoint))
}
