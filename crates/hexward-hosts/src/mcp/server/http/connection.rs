//! A connection that serves one request at a time, so that a cancelled one can be cut off alone.

use std::cell::Cell;
use std::io::{self, Read};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use ureq::Agent;

/// How long a stream has to end after its response.
const LINGER: Duration = Duration::from_secs(2);

pub struct Connection {
    pub agent: Agent,
    rest: Cell<Option<Box<dyn Read + Send>>>,
}

impl Connection {
    pub fn new(agent: Agent) -> Self {
        Self { agent, rest: Cell::new(None) }
    }

    /// Keeps what follows the response in its stream.
    pub fn leave(&self, rest: impl Read + Send + 'static) {
        self.rest.set(Some(Box::new(rest)));
    }

    /// Reads the stream to its end, since only then can the next request skip the TCP and TLS handshakes.
    /// `None` if it has no end.
    pub fn recycle(self) -> Option<Agent> {
        let Some(mut rest) = self.rest.take() else { return Some(self.agent) };
        let (ended, end) = mpsc::channel();
        thread::Builder::new()
            .spawn(move || ended.send(io::copy(&mut rest, &mut io::sink()).is_ok()))
            .ok()?;
        if end.recv_timeout(LINGER) == Ok(true) {
            return Some(self.agent);
        }
        self.agent.shutdown();
        None
    }
}
