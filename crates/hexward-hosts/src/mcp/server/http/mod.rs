//! A Streamable HTTP server: a POST for each message, and a thread for each response that is awaited.

mod connection;
mod exchange;
mod headers;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use hexward::Places;
use serde_json::Value;
use ureq::Agent;
use ureq::http::{HeaderName, HeaderValue};
use url::Url;

use self::connection::Connection;
use super::{Inbox, Server, ServerEvent};
use crate::error::{Error, tell};
use crate::mcp::lock;
use crate::mcp::wire::{CANCELLED, Id, Message};

/// For connecting, and for anything that is not a client's request. Those take as long as the client waits.
const SHORT_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_IDLE: usize = 4;

/// What the handshake revisions repeat on every request.
#[derive(Clone, Default)]
struct Session {
    id: Option<String>,
    revision: Option<String>,
    /// The client's `initialize`, with which an expired session is replaced.
    opening: Option<Message>,
}

/// A request that is under way.
struct OpenRequest {
    agent: Agent,
    stateless: bool,
}

struct Link {
    places: Places,
    url: Url,
    headers: Vec<(HeaderName, HeaderValue)>,
    inbox: Inbox,
    agent: Agent,
    idle: Mutex<Vec<Agent>>,
    in_flight: Mutex<HashMap<Id, OpenRequest>>,
    session: Mutex<Session>,
    /// Held while a session is replaced, so that requests which fail together start only one.
    renewing: Mutex<()>,
}

pub struct HttpServer(Arc<Link>);

impl HttpServer {
    /// Nothing is sent until the client speaks.
    pub fn new(url: &str, headers: &[String], places: &Places, inbox: Inbox) -> Result<Self, Error> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or_else(|| Error::input("--url takes an address that starts with https:// or http://"))?;
        Ok(Self(Arc::new(Link {
            headers: headers.iter().map(|header| headers::given(header, places)).collect::<Result<_, _>>()?,
            inbox,
            agent: hexward_env::http::agent(url.as_str(), places, None),
            url,
            places: places.clone(),
            idle: Mutex::default(),
            in_flight: Mutex::default(),
            session: Mutex::default(),
            renewing: Mutex::default(),
        })))
    }

    fn request(&self, id: Id, message: &Message, mirrored: Option<Vec<(String, String)>>) {
        let idle = lock(&self.0.idle).pop();
        let agent =
            idle.unwrap_or_else(|| hexward_env::http::agent(self.0.url.as_str(), &self.0.places, None));
        lock(&self.0.in_flight)
            .insert(id.clone(), OpenRequest { agent: agent.clone(), stateless: mirrored.is_some() });
        let (link, request, own_id) = (Arc::clone(&self.0), message.clone(), id.clone());
        let (ended, end) = mpsc::channel::<()>();
        let started = thread::Builder::new().spawn(move || {
            let connection = Connection::new(agent);
            let finished = link.finish(&own_id, link.request(&connection, &request, mirrored.as_deref()));
            drop(ended);
            if finished && let Some(agent) = connection.recycle() {
                let mut idle = lock(&link.idle);
                idle.push(agent);
                idle.truncate(MOST_IDLE);
            }
        });
        if let Err(error) = started {
            self.0.finish(&id, Err(format!("cannot be asked: {error}. Wait for other requests to end.")));
        }
        // What follows the handshake needs the session that it opens.
        if message.method() == Some("initialize") {
            let _ = end.recv_timeout(SHORT_TIMEOUT);
        }
    }

    fn cancel(&self, notice: &Message) {
        let open =
            notice.param("requestId").and_then(Id::of).and_then(|id| lock(&self.0.in_flight).remove(&id));
        // The stateless revision cancels by closing the response's stream alone.
        let has_session = lock(&self.0.session).opening.is_some();
        if open.as_ref().map_or(has_session, |open| !open.stateless) {
            self.0.notify(notice, None);
        }
        if let Some(open) = open {
            open.agent.shutdown();
        }
    }
}

impl Server for HttpServer {
    fn send(&self, message: &Message, definition: Option<&Value>) {
        let mirrored =
            message.stateless_revision().map(|revision| headers::mirrored(message, revision, definition));
        match (message.method(), message.id()) {
            (Some(_), Some(id)) => self.request(id, message, mirrored),
            (Some(CANCELLED), None) => self.cancel(message),
            _ => self.0.notify(message, mirrored.as_deref()),
        }
    }

    fn cannot_call(&self, definition: &Value) -> Option<String> {
        headers::annotations(definition).err()
    }

    fn stop(&self, _: Duration) {
        self.0.end_session();
    }
}

impl Link {
    /// Ends a request. False if it was cancelled, which has ended it already.
    fn finish(&self, id: &Id, outcome: Result<Message, String>) -> bool {
        if lock(&self.in_flight).remove(id).is_none() {
            return false;
        }
        self.report(match outcome {
            Ok(response) => ServerEvent::Message(Ok(response)),
            Err(problem) => ServerEvent::Lost(id.clone(), self.explained(&problem)),
        });
        true
    }

    fn complain(&self, problem: &str) {
        tell(self.explained(problem));
    }

    /// The rest of the address may hold a token.
    fn explained(&self, problem: &str) -> String {
        format!("The server at {} {problem}", self.url.origin().ascii_serialization())
    }

    /// Nobody listens only when the gateway is ending.
    fn report(&self, event: ServerEvent) {
        let _ = self.inbox.send(event);
    }
}
