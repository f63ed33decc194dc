//! JSON-RPC messages, accepted only where every parser would read them alike.

mod events;
mod json;
mod lines;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

pub use events::{Events, Position};
pub(crate) use lines::FrameBuffer;
pub use lines::{Frame, Outline, read_line};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

pub(crate) const PARSE_ERROR: i64 = -32700;
pub(crate) const INVALID_REQUEST: i64 = -32600;
pub(crate) const INVALID_PARAMS: i64 = -32602;
pub(crate) const INTERNAL_ERROR: i64 = -32603;

pub(crate) const CALL: &str = "tools/call";
pub(crate) const CANCELLED: &str = "notifications/cancelled";

const LONGEST_BATCH: usize = 1024;
const ENVELOPE: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];

/// A request's id: a string or a number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id(Value);

impl Id {
    /// `1.0` is `1`, since that is how most peers would write it back.
    pub(crate) fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Number(number) if number.is_f64() => {
                let whole = number.as_f64()?.to_string().parse::<i64>();
                Some(Self(whole.map_or_else(|_| value.clone(), Value::from)))
            }
            Value::Number(_) | Value::String(_) => Some(Self(value.clone())),
            _ => None,
        }
    }

    pub(crate) fn named(name: &str) -> Self {
        Self(name.into())
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        self.0.as_str()
    }

    pub fn value(&self) -> &Value {
        &self.0
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Which end wrote a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    /// The agent.
    Client,
    /// The server that the gateway guards.
    Server,
}

/// One request, notification or response. Its text is one line, and says the same as its value.
#[derive(Clone, Debug)]
pub struct Message {
    text: String,
    value: Value,
}

/// Something that cannot be passed on.
#[derive(Debug)]
pub struct Malformed {
    pub(crate) code: i64,
    /// Completes "The message ...".
    pub(crate) problem: String,
    pub(crate) outline: Box<Outline>,
}

/// What one line or event holds.
pub enum Packet {
    /// A single message.
    One(Result<Message, Malformed>),
    /// Several, each sound or not by itself.
    Batch(Vec<Result<Message, Malformed>>),
}

/// The fields of an object, each as it was written, so that a large number survives an edit beside it.
type RawFields = BTreeMap<String, Box<RawValue>>;

impl Packet {
    /// Reads a frame. A client's is held to stricter rules, since its calls are judged.
    pub fn read(frame: Frame, from: Peer) -> Self {
        let bytes = match frame {
            Frame::Whole(bytes) => bytes,
            Frame::TooLarge(outline) => {
                let problem = "is larger than 64 MB".to_owned();
                return Self::One(Err(Malformed { code: INVALID_REQUEST, problem, outline: outline.into() }));
            }
        };
        let fault = |code, problem: String| {
            Self::One(Err(Malformed { code, problem, outline: Outline::of(&bytes).into() }))
        };
        let text = match String::from_utf8_lossy(&bytes) {
            Cow::Owned(_) if from == Peer::Client => return fault(PARSE_ERROR, "is not UTF-8".to_owned()),
            text => text,
        };
        if !text.trim_start().starts_with('[') {
            return Self::One(Message::read(&text, from));
        }
        match serde_json::from_str::<Vec<&RawValue>>(&text) {
            Ok(items) if (1..=LONGEST_BATCH).contains(&items.len()) => {
                Self::Batch(items.iter().map(|item| Message::read(item.get(), from)).collect())
            }
            Ok(_) => {
                fault(INVALID_REQUEST, format!("is a batch, which must hold 1 to {LONGEST_BATCH} messages"))
            }
            Err(error) => fault(PARSE_ERROR, format!("is not JSON ({error})")),
        }
    }

    /// Its messages, in order.
    pub fn into_parts(self) -> Vec<Result<Message, Malformed>> {
        match self {
            Self::One(part) => vec![part],
            Self::Batch(parts) => parts,
        }
    }
}

impl Message {
    pub(crate) fn new(value: Value) -> Self {
        Self { text: value.to_string(), value }
    }

    pub(crate) fn request(id: &Id, method: &str, params: Value) -> Self {
        Self::new(json!({ "jsonrpc": "2.0", "id": id.0, "method": method, "params": params }))
    }

    pub(crate) fn notification(method: &str, params: Value) -> Self {
        Self::new(json!({ "jsonrpc": "2.0", "method": method, "params": params }))
    }

    pub(crate) fn result(id: &Id, result: Value) -> Self {
        Self::new(json!({ "jsonrpc": "2.0", "id": id.0, "result": result }))
    }

    /// An error of the gateway's own.
    pub(crate) fn error(id: Option<&Id>, code: i64, message: impl fmt::Display) -> Self {
        let error = json!({ "code": code, "message": format!("hexward: {message}") });
        Self::new(json!({ "jsonrpc": "2.0", "id": id.map(Id::value), "error": error }))
    }

    fn read(text: &str, from: Peer) -> Result<Self, Malformed> {
        let fault = |code, problem| Malformed { code, problem, outline: Outline::of(text.as_bytes()).into() };
        let text = hexward_core::text::with_whole_characters(text.trim_ascii());
        let parsed =
            json::parse(&text).map_err(|error| fault(PARSE_ERROR, format!("is not JSON ({error})")))?;
        let message = match parsed.repeated_key {
            Some(key) if from == Peer::Client => {
                let problem = format!("has the key {key:?} twice, which parsers read differently");
                return Err(fault(INVALID_REQUEST, problem));
            }
            Some(_) => Self::new(parsed.value),
            // To JSON a line break is a space. To a line reader it would start a second, unjudged message.
            None => Self { text: text.replace(['\r', '\n'], " "), value: parsed.value },
        };
        match message.flaw() {
            Some(problem) => Err(fault(INVALID_REQUEST, problem)),
            None => Ok(message),
        }
    }

    fn flaw(&self) -> Option<String> {
        let Some(fields) = self.value.as_object() else { return Some("is not a JSON object".to_owned()) };
        if let Some((key, meant)) = look_alike(fields.keys(), &ENVELOPE) {
            return Some(format!("has the key {key:?}, which some parsers would read as {meant:?}"));
        }
        let answers = fields.contains_key("result") || fields.contains_key("error");
        let problem = match fields.get("method") {
            None if answers => return None,
            None => "has no method, result or error",
            Some(_) if answers => "is both a request and a response",
            Some(_) if fields.contains_key("id") && self.id().is_none() => {
                "has an id that is neither a string nor a number"
            }
            Some(Value::String(method)) if method != CALL && skeleton(method) == skeleton(CALL) => {
                "has a method that some servers would read as tools/call"
            }
            Some(Value::String(_)) => return None,
            Some(_) => "has a method that is not a string",
        };
        Some(problem.to_owned())
    }

    /// What is passed on.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// What is judged.
    pub fn value(&self) -> &Value {
        &self.value
    }

    pub(crate) fn id(&self) -> Option<Id> {
        Id::of(self.value.get("id")?)
    }

    /// `None` for a response.
    pub fn method(&self) -> Option<&str> {
        self.value.get("method")?.as_str()
    }

    pub(crate) fn param(&self, name: &str) -> Option<&Value> {
        self.value.get("params")?.get(name)
    }

    /// A field of the `_meta` in which the stateless revision carries what the handshake used to.
    pub(crate) fn meta(&self, name: &str) -> Option<&Value> {
        self.param("_meta")?.get(format!("io.modelcontextprotocol/{name}"))
    }

    /// The revision that a stateless request names.
    pub(crate) fn stateless_revision(&self) -> Option<&str> {
        self.meta("protocolVersion")?.as_str()
    }

    /// The same message with one parameter set, or taken out.
    pub(crate) fn with_param(self, name: &str, value: Option<&Value>) -> serde_json::Result<Self> {
        if self.param(name) == value {
            return Ok(self);
        }
        let mut envelope: RawFields = serde_json::from_str(&self.text)?;
        let mut params: RawFields =
            serde_json::from_str(envelope.get("params").map_or("{}", |raw| raw.get()))?;
        match value {
            Some(value) => params.insert(name.to_owned(), to_raw_value(value)?),
            None => params.remove(name),
        };
        envelope.insert("params".to_owned(), to_raw_value(&params)?);
        let text = serde_json::to_string(&envelope)?;
        Ok(Self { value: json::parse(&text)?.value, text })
    }

    /// The message as `edit` leaves it. If that changes nothing, it keeps its very bytes.
    pub(crate) fn edited<E>(self, edit: impl FnOnce(&mut Value) -> Result<(), E>) -> Result<Self, E> {
        let mut value = self.value.clone();
        edit(&mut value)?;
        Ok(if value == self.value { self } else { Self::new(value) })
    }
}

/// What is left of a name for a lenient reader: one that ignores case and punctuation, and stops at a NUL.
pub(crate) fn skeleton(name: &str) -> String {
    let letters = name.chars().take_while(|c| *c != '\0').filter(|c| c.is_alphanumeric());
    letters.flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

/// The first name that is none of the `known` ones but could be taken for one, and that one.
pub(crate) fn look_alike<'a, 'b>(
    names: impl IntoIterator<Item = &'a String>,
    known: &[&'b str],
) -> Option<(&'a str, &'b str)> {
    let mut unknown = names.into_iter().filter(|name| !known.contains(&name.as_str())).peekable();
    unknown.peek()?;
    let skeletons: BTreeMap<String, &str> = known.iter().map(|name| (skeleton(name), *name)).collect();
    unknown.find_map(|name| Some((name.as_str(), *skeletons.get(&skeleton(name))?)))
}
