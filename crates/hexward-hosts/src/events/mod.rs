//! What hexward does at a host's events, unless the host's adapter has a better way.

mod after_tool;
mod before_tool;
mod lifecycle;

use serde_json::Value;

pub(crate) use self::before_tool::{opens_secret, refuse};
use crate::answer::Answer;
use crate::error::Error;
use crate::payload::{HostEvent, Payload};
use crate::session::Session;
use crate::tools::Translation;

/// Turns the name and input of a host's tool into calls.
type Translate<'a> = &'a dyn Fn(&str, Value, &Payload) -> Result<Translation, String>;

pub(crate) fn respond(
    session: &Session,
    payload: Payload,
    translate: Translate<'_>,
) -> Result<Answer, Error> {
    match payload.event {
        HostEvent::BeforeTool => before_tool::respond(session, payload, translate),
        HostEvent::AfterTool | HostEvent::AfterFailedTool => after_tool::respond(session, payload, translate),
        _ => lifecycle::respond(session, payload),
    }
}
