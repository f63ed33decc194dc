//! Writing to the client.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::lock;
use super::wire::Message;
use crate::error::tell;

static HAS_LOST_OUTPUT: AtomicBool = AtomicBool::new(false);

/// Whether a message could not be written, though the client had not gone.
pub fn has_lost_output() -> bool {
    HAS_LOST_OUTPUT.load(Ordering::Relaxed)
}

pub fn send(message: &Message) {
    write_line(message.text());
}

/// A client that has stopped reading closes its other pipe too, and that ends the gateway.
fn write_line(line: &str) {
    let mut output = io::stdout().lock();
    if let Err(error) = writeln!(output, "{line}").and_then(|()| output.flush())
        && !matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
        && !HAS_LOST_OUTPUT.swap(true, Ordering::Relaxed)
    {
        tell(format_args!("cannot write to the client: {error}"));
    }
}

/// The way back for the response to one request.
#[derive(Clone)]
pub struct Reply(Option<Arc<Batch>>);

impl Reply {
    pub fn alone() -> Self {
        Self(None)
    }

    /// Its clones gather their responses, which go out together when the last has been used or dropped.
    pub fn batch() -> Self {
        Self(Some(Arc::default()))
    }

    pub fn send(self, response: &Message) {
        match self.0 {
            Some(batch) => lock(&batch.0).push(response.text().to_owned()),
            None => send(response),
        }
    }
}

#[derive(Default)]
struct Batch(Mutex<Vec<String>>);

impl Drop for Batch {
    fn drop(&mut self) {
        let responses = lock(&self.0);
        if !responses.is_empty() {
            write_line(&format!("[{}]", responses.join(",")));
        }
    }
}
