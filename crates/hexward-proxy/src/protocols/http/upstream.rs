//! The connection to the real server that serves one client's requests.

use std::sync::Mutex;

use hexward_protocol::proxy::Report;
use hyper::StatusCode;
use hyper::client::conn::http1::SendRequest;

use super::{Body, Rejection, Target};
use crate::call::Caller;
use crate::lock;
use crate::stream::Connection;

pub(super) struct Upstream {
    pub caller: Caller,
    /// Made before it was known that the client speaks HTTP.
    connected: Mutex<Option<Connection>>,
    idle: Mutex<Option<(Target, SendRequest<Body>)>>,
}

impl Upstream {
    pub fn new(caller: Caller, connected: Option<Connection>) -> Self {
        Self { caller, connected: Mutex::new(connected), idle: Mutex::new(None) }
    }

    /// The connection that the last request left, or a new one that is judged first.
    pub async fn take(&self, target: &Target) -> Result<SendRequest<Body>, Rejection> {
        let idle = lock(&self.idle).take().filter(|(last, _)| last == target);
        if let Some((_, mut sender)) = idle
            && sender.ready().await.is_ok()
        {
            return Ok(sender);
        }
        let endpoint = &target.endpoint;
        let connected = lock(&self.connected).take();
        let stream = match connected {
            Some(stream) => stream,
            None => {
                self.caller.connect(endpoint, "http").await.map_err(|why| Rejection::of(&why, endpoint))?
            }
        };
        match self.caller.call.client.handshake(target, stream).await {
            Ok(sender) => Ok(sender),
            Err(error) => Err(self
                .failed(format!(
                    "nothing was sent to {endpoint}, because TLS to it failed: {error}. \
                 If its certificate is your own, name the authority in SSL_CERT_FILE when starting hexward."
                ))
                .await),
        }
    }

    pub fn put_back(&self, target: &Target, sender: SendRequest<Body>) {
        *lock(&self.idle) = Some((target.clone(), sender));
    }

    /// Tells the user as well, since few clients show the body of an error.
    pub async fn failed(&self, reason: String) -> Rejection {
        self.caller.call.report(Report::Trouble(reason.clone())).await;
        Rejection { status: StatusCode::BAD_GATEWAY, reason }
    }
}
