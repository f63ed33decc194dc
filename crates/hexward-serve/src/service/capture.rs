//! Reading one of a command's streams into a sink.

use std::fs::File;

pub(super) use hexward::capture::Captured;
use hexward_core::redact::Redactor;

use crate::model::Channel;

/// Takes redacted output.
pub(crate) type Sink<'a> = &'a (dyn Fn(Channel, &str) + Sync);

pub(super) fn read_output(pipe: File, live: Option<(Sink<'_>, Channel, &Redactor)>) -> Captured {
    let live = live.map(|(sink, channel, redactor)| (redactor, move |text: String| sink(channel, &text)));
    Captured::read(pipe, live)
}
