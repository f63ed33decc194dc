//! The HTTP requests behind one message. Every error here completes "The server at ORIGIN ...".

use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use ureq::http::{Response, StatusCode};
use ureq::{Body, RequestBuilder};

use super::connection::Connection;
use super::{Link, SHORT_TIMEOUT, Session, headers};
use crate::mcp::server::ServerEvent;
use crate::mcp::wire::{Events, Frame, FrameBuffer, Id, Malformed, Message, Packet, Peer, Position};
use crate::mcp::{lock, tool_list};

const SESSION: &str = "mcp-session-id";
const EVENT_STREAM: &str = "text/event-stream";
const INITIALIZED: &str = "notifications/initialized";
const OUTCOME_UNKNOWN: &str = "The request may have taken effect; check before you repeat it.";

const DEFAULT_RETRY: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// Failed attempts in a row to take up a response's stream again.
const MOST_ATTEMPTS: u32 = 3;

/// The mirrored headers of a stateless request; `None` within a session.
type Mirrored<'a> = Option<&'a [(String, String)]>;
type Outcome = Result<Message, String>;

impl Link {
    /// Returns the response. Whatever the server sends before it goes to the inbox.
    pub(super) fn request(
        self: &Arc<Self>,
        connection: &Connection,
        request: &Message,
        mirrored: Mirrored<'_>,
    ) -> Outcome {
        if request.method() == Some("initialize") {
            return self.open_session(connection, request);
        }
        let mut session = if mirrored.is_some() { Session::default() } else { lock(&self.session).clone() };
        let mut response = self.post(connection, request, &session, mirrored, None)?;
        // The server has forgotten the session, so it has not acted on the request.
        if response.status() == StatusCode::NOT_FOUND && session.id.is_some() {
            session = self.renew(connection, &session)?;
            response = self.post(connection, request, &session, mirrored, None)?;
        }
        self.await_response(connection, request, response, mirrored.is_none().then_some(&session))
    }

    /// Sends a notification or a response.
    pub(super) fn notify(self: &Arc<Self>, message: &Message, mirrored: Mirrored<'_>) {
        let session = if mirrored.is_some() { Session::default() } else { lock(&self.session).clone() };
        let connection = Connection::new(self.agent.clone());
        match self
            .post(&connection, message, &session, mirrored, Some(SHORT_TIMEOUT))
            .map(|response| response.status())
        {
            Ok(status) if !status.is_success() => self.complain(&unwelcome(status)),
            Ok(_) if message.method() == Some(INITIALIZED) => {
                let link = Arc::clone(self);
                thread::spawn(move || link.listen(&session));
            }
            Ok(_) => {}
            Err(problem) => self.complain(&problem),
        }
    }

    pub(super) fn end_session(&self) {
        let session = std::mem::take(&mut *lock(&self.session));
        if session.id.is_some() {
            let request = self.agent.delete(self.url.as_str());
            // A server need not support this, and forgets the session in time.
            let _ = self.prepared(request, &session, Some(Duration::from_secs(2))).call();
        }
    }

    fn open_session(&self, connection: &Connection, opening: &Message) -> Outcome {
        let mut session = Session::default();
        let response = self.post(connection, opening, &session, None, Some(SHORT_TIMEOUT))?;
        session.id = response.headers().get(SESSION).and_then(|id| id.to_str().ok()).map(str::to_owned);
        let response = self.await_response(connection, opening, response, Some(&session))?;
        if let Some(result) = response.value().get("result") {
            let revision = result.get("protocolVersion").and_then(Value::as_str).map(str::to_owned);
            *lock(&self.session) = Session { revision, opening: Some(opening.clone()), ..session };
        }
        Ok(response)
    }

    /// The client is on standard streams and knows of no session, so the gateway repeats its handshake.
    fn renew(self: &Arc<Self>, connection: &Connection, expired: &Session) -> Result<Session, String> {
        let _renewing = lock(&self.renewing);
        let is_first = lock(&self.session).id == expired.id;
        if let Some(opening) = expired.opening.as_ref().filter(|_| is_first) {
            if self.open_session(connection, opening)?.value().get("result").is_none() {
                return Err("has ended the session and refuses a new one. Restart the client.".to_owned());
            }
            self.notify(&Message::notification(INITIALIZED, json!({})), None);
            self.report(ServerEvent::Message(Ok(Message::notification(tool_list::CHANGED, json!({})))));
        }
        Ok(lock(&self.session).clone())
    }

    fn await_response(
        &self,
        connection: &Connection,
        request: &Message,
        response: Response<Body>,
        session: Option<&Session>,
    ) -> Outcome {
        let id = request.id();
        if !is_event_stream(&response) {
            return self.read_plain(response, id.as_ref());
        }
        let (mut position, mut stream, mut failures) = (Position::default(), Some(response), 0);
        loop {
            failures = if stream.is_some() { 0 } else { failures + 1 };
            if let Some(outcome) =
                stream.and_then(|stream| self.read_events(connection, stream, id.as_ref(), &mut position))
            {
                return outcome;
            }
            // Within a session, a server may close a stream whose events have ids and expect the client back.
            let Some(session) = session.filter(|_| position.last_id.is_some() && failures < MOST_ATTEMPTS)
            else {
                return Err(format!("closed the connection before it answered. {OUTCOME_UNKNOWN}"));
            };
            thread::sleep(position.retry.unwrap_or(DEFAULT_RETRY));
            stream = self.get(connection, session, &position).ok().filter(is_event_stream);
        }
    }

    /// The stream on which a server speaks unasked, for as long as the session lasts.
    fn listen(&self, session: &Session) {
        let (mut position, mut backoff) = (Position::default(), DEFAULT_RETRY);
        let connection = Connection::new(self.agent.clone());
        while lock(&self.session).id == session.id {
            match self.get(&connection, session, &position) {
                Ok(stream) if is_event_stream(&stream) => {
                    self.read_events(&connection, stream, None, &mut position);
                    backoff = position.retry.unwrap_or(DEFAULT_RETRY).max(Duration::from_millis(100));
                }
                // It offers none. A conflict only means that it has not yet noticed the last one close.
                Ok(other) if !other.status().is_server_error() && other.status() != StatusCode::CONFLICT => {
                    return;
                }
                _ => backoff = backoff.saturating_mul(2).min(LONGEST_BACKOFF),
            }
            thread::sleep(backoff);
        }
    }

    fn read_plain(&self, response: Response<Body>, id: Option<&Id>) -> Outcome {
        let status = response.status();
        let (mut input, mut body) =
            (BufReader::new(response.into_body().into_reader()), FrameBuffer::default());
        loop {
            let piece = input
                .fill_buf()
                .map_err(|error| format!("broke off its answer ({error}). {OUTCOME_UNKNOWN}"))?;
            let length = piece.len();
            if length == 0 {
                break;
            }
            body.push(piece);
            input.consume(length);
        }
        let Some(frame) = body.finish() else { return Err(unwelcome(status)) };
        if status.is_success() {
            return match Packet::read(frame, Peer::Server) {
                Packet::One(Err(malformed)) => Err(unusable(&malformed)),
                packet => self.sort(packet, id).unwrap_or_else(|| Err(unwelcome(status))),
            };
        }
        // A refusal often names no request. Its code tells a client which revision to fall back to.
        let error = refusal_in(frame).ok_or_else(|| unwelcome(status))?;
        Ok(Message::new(json!({ "jsonrpc": "2.0", "id": id.map(Id::value), "error": error })))
    }

    /// `None` if the stream ends without the response.
    fn read_events(
        &self,
        connection: &Connection,
        stream: Response<Body>,
        id: Option<&Id>,
        position: &mut Position,
    ) -> Option<Outcome> {
        let mut events = Events::new(BufReader::new(stream.into_body().into_reader()), position);
        loop {
            let frame = events.next_message().ok()??;
            if let Some(outcome) = self.sort(Packet::read(frame, Peer::Server), id) {
                connection.leave(events.into_rest());
                return Some(outcome);
            }
        }
    }

    /// Picks out the response to `id`, and reports the rest.
    fn sort(&self, packet: Packet, id: Option<&Id>) -> Option<Outcome> {
        let mut outcome = None;
        for part in packet.into_parts() {
            match part {
                Ok(message) if id.is_some() && message.method().is_none() && message.id().as_ref() == id => {
                    outcome = Some(Ok(message));
                }
                Err(malformed) if id.is_some() && malformed.outline.method.is_none() => {
                    outcome = Some(Err(unusable(&malformed)));
                }
                other => self.report(ServerEvent::Message(other)),
            }
        }
        outcome
    }

    fn post(
        &self,
        connection: &Connection,
        message: &Message,
        session: &Session,
        mirrored: Mirrored<'_>,
        limit: Option<Duration>,
    ) -> Result<Response<Body>, String> {
        let request = self.prepared(connection.agent.post(self.url.as_str()), session, limit);
        let request =
            request.header("accept", "application/json, text/event-stream").content_type("application/json");
        let request = mirrored
            .into_iter()
            .flatten()
            .fold(request, |request, (name, value)| request.header(name, value));
        request.send(message.text()).map_err(|error| format!("gave no answer ({error}). {OUTCOME_UNKNOWN}"))
    }

    fn get(
        &self,
        connection: &Connection,
        session: &Session,
        position: &Position,
    ) -> Result<Response<Body>, ureq::Error> {
        let request = self
            .prepared(connection.agent.get(self.url.as_str()), session, None)
            .header("accept", EVENT_STREAM);
        position.last_id.iter().fold(request, |request, id| request.header("last-event-id", id)).call()
    }

    fn prepared<B>(
        &self,
        request: RequestBuilder<B>,
        session: &Session,
        limit: Option<Duration>,
    ) -> RequestBuilder<B> {
        let mut request = request.config().timeout_connect(Some(SHORT_TIMEOUT)).timeout_global(limit).build();
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        for (name, value) in [(SESSION, &session.id), (headers::REVISION, &session.revision)] {
            request = value.iter().fold(request, |request, value| request.header(name, value));
        }
        request
    }
}

fn is_event_stream(response: &Response<Body>) -> bool {
    let kind = response.body().mime_type().unwrap_or_default();
    response.status().is_success() && kind.eq_ignore_ascii_case(EVENT_STREAM)
}

/// The JSON-RPC error in the body of an HTTP error.
fn refusal_in(frame: Frame) -> Option<Value> {
    let Packet::One(Ok(message)) = Packet::read(frame, Peer::Server) else { return None };
    message.value().get("error").filter(|error| error.get("code").is_some_and(Value::is_i64)).cloned()
}

fn unusable(malformed: &Malformed) -> String {
    format!("sent a response that {}. {OUTCOME_UNKNOWN}", malformed.problem)
}

fn unwelcome(status: StatusCode) -> String {
    let advice = match status.as_u16() {
        401 | 403 => "Give it a valid token, as in --header 'Authorization: Bearer ${TOKEN}'.",
        300..=399 => "Redirects are not followed, since requests carry tokens. Give --url the final address.",
        500.. => OUTCOME_UNKNOWN,
        _ => "Check that --url names a Streamable HTTP endpoint.",
    };
    format!("answered with HTTP {status} and no JSON-RPC response. {advice}")
}
