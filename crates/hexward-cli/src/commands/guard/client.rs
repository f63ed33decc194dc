//! The way to the program that started this one: answers, notices, and callbacks that wait for its reply.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use hexward_core::text::printable;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::lock;

const POLL: Duration = Duration::from_millis(50);

/// The client's reply to a callback, or why there is none.
pub type Reply = Result<Box<RawValue>, String>;

pub struct Client {
    output: Mutex<File>,
    is_gone: AtomicBool,
    next_callback: AtomicU64,
    waiting: Mutex<HashMap<u64, Sender<Reply>>>,
}

#[derive(Serialize)]
struct Callback {
    callback: u64,
    #[serde(flatten)]
    fields: Value,
}

impl Client {
    pub fn new(output: File) -> Self {
        Self {
            output: output.into(),
            is_gone: false.into(),
            next_callback: 0.into(),
            waiting: Mutex::default(),
        }
    }

    /// To a client that has gone, nothing more is owed.
    pub fn send(&self, message: &impl Serialize) {
        if let (false, Ok(mut line)) = (self.is_gone.load(Ordering::SeqCst), serde_json::to_vec(message)) {
            line.push(b'\n');
            if lock(&self.output).write_all(&line).is_err() {
                self.disconnect();
            }
        }
    }

    /// A line for the user.
    pub fn notify(&self, notice: &str) {
        self.send(&json!({ "notice": printable(notice) }));
    }

    /// Waits for the reply, unless `give_up` has a reason not to.
    pub fn call_back(&self, fields: Value, give_up: impl Fn() -> Option<String>) -> Reply {
        let (callback, (sender, replies)) =
            (self.next_callback.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        lock(&self.waiting).insert(callback, sender);
        self.send(&Callback { callback, fields });
        let reply = loop {
            if self.is_gone.load(Ordering::SeqCst) {
                break Err("its program has ended".into());
            }
            match replies.recv_timeout(POLL) {
                Ok(reply) => break reply,
                Err(RecvTimeoutError::Disconnected) => break Err("the guard was closed meanwhile".into()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Some(why) = give_up() {
                break Err(why);
            }
        };
        lock(&self.waiting).remove(&callback);
        reply
    }

    /// A reply that comes too late is dropped.
    pub fn deliver(&self, callback: u64, reply: Reply) {
        if let Some(sender) = lock(&self.waiting).remove(&callback) {
            let _ = sender.send(reply);
        }
    }

    /// Fails the callbacks that wait now.
    pub fn abandon_callbacks(&self) {
        lock(&self.waiting).clear();
    }

    pub fn disconnect(&self) {
        self.is_gone.store(true, Ordering::SeqCst);
        self.abandon_callbacks();
    }
}
