//! Reading the client's lines, and carrying out its requests side by side.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::parent_id;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::client::Client;
use super::fault::Fault;
use super::session::Session;
use super::{calls, changes, decisions, hooks, lock};

/// A copy of the parent, made by `fork`, can keep the input open after the parent's end.
const PARENT_POLL: Duration = Duration::from_millis(200);
/// How long cancelled calls get to record their end.
const GRACE: Duration = Duration::from_secs(10);
/// Deciding recurses within bounds that assume a main thread's stack.
const STACK: usize = 8 << 20;

thread_local! {
    /// The id of the request that this thread is carrying out.
    pub static CURRENT: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Any line of the client's. Its payload stays text until it is needed, so that a fault there fails one request only.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    id: Option<u64>,
    method: Option<String>,
    params: Option<Box<RawValue>>,
    cancel: Option<u64>,
    callback: Option<u64>,
    result: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
}

pub struct Request {
    pub id: u64,
    method: String,
    params: Box<RawValue>,
    cancelled: Arc<AtomicBool>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Response {
    Done { id: u64, result: Box<RawValue> },
    Failed { id: u64, error: Fault },
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Close {
    end_session: Option<bool>,
}

struct Server {
    input: Mutex<BufReader<File>>,
    client: Arc<Client>,
    session: Mutex<Option<Arc<Session>>>,
    /// The flags that cancel the requests under way.
    under_way: Mutex<HashMap<u64, Arc<AtomicBool>>>,
    request_ended: Condvar,
    /// Held while the session is being closed, which the process must not cut short.
    closing: Mutex<()>,
    idle_threads: AtomicUsize,
    ended: Sender<io::Result<()>>,
}

/// Returns when the client has closed the guard, or has gone.
pub fn serve(input: File, output: File) -> io::Result<()> {
    let (parent, (ended, ending)) = (parent_id(), mpsc::channel());
    let server = Arc::new(Server {
        input: BufReader::with_capacity(1 << 16, input).into(),
        client: Client::new(output).into(),
        session: Mutex::default(),
        under_way: Mutex::default(),
        request_ended: Condvar::new(),
        closing: Mutex::default(),
        idle_threads: 0.into(),
        ended,
    });
    server.add_thread()?;
    let ending = loop {
        match ending.recv_timeout(PARENT_POLL) {
            Err(RecvTimeoutError::Timeout) if parent_id() == parent => {}
            ending => break ending.unwrap_or(Ok(())),
        }
    };
    server.client.disconnect();
    let closed = server.close(None, &Close::default());
    drop(lock(&server.closing));
    ending.and(closed.map_err(io::Error::other))
}

impl Request {
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::SeqCst)
    }

    fn params<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        let fault = |error| Fault::bad_request(format_args!("`{}` cannot take this: {error}", self.method));
        serde_json::from_str(self.params.get()).map_err(fault)
    }
}

impl Server {
    fn add_thread(self: &Arc<Self>) -> io::Result<()> {
        let server = Arc::clone(self);
        self.idle_threads.fetch_add(1, Ordering::SeqCst);
        thread::Builder::new().stack_size(STACK).spawn(move || server.work()).map(drop).inspect_err(|_| {
            self.idle_threads.fetch_sub(1, Ordering::SeqCst);
        })
    }

    /// The thread that has read a request carries it out, which saves a hand-over. Another is always left to read.
    fn work(self: &Arc<Self>) {
        while let Some(request) = self.next_request() {
            let is_last = self.idle_threads.fetch_sub(1, Ordering::SeqCst) == 1;
            let outcome = match is_last.then(|| self.add_thread()) {
                Some(Err(error)) => Err(Fault::new("failed", format_args!("cannot start a thread: {error}"))),
                _ => self.carry_out(&request),
            };
            self.idle_threads.fetch_add(1, Ordering::SeqCst);
            self.client.send(&match outcome {
                Ok(result) => Response::Done { id: request.id, result },
                Err(error) => Response::Failed { id: request.id, error },
            });
            lock(&self.under_way).remove(&request.id);
            self.request_ended.notify_all();
            if request.method == "close" {
                let _ = self.ended.send(Ok(()));
            }
        }
    }

    fn next_request(&self) -> Option<Request> {
        // Held until the request is listed, so that its cancellation cannot overtake it.
        let mut input = lock(&self.input);
        let ending = loop {
            let mut line = Vec::new();
            let read = input.read_until(b'\n', &mut line).and_then(|_| match line.ends_with(b"\n") {
                true => self.take(&line).map(Some),
                false => Ok(None),
            });
            match read {
                Ok(Some(Some(request))) => return Some(request),
                Ok(Some(None)) => {}
                Ok(None) => break Ok(()),
                Err(error) => break Err(error),
            }
        };
        let _ = self.ended.send(ending);
        None
    }

    /// Acts on a line that is no request. After one that is not understood, nothing more can be relied on.
    fn take(&self, line: &[u8]) -> io::Result<Option<Request>> {
        let breach = |why: &dyn std::fmt::Display| {
            io::Error::other(format!("a line is no message of the guard's protocol: {why}"))
        };
        match serde_json::from_slice(line).map_err(|error| breach(&error))? {
            Line { id: Some(id), method: Some(method), params: Some(params), .. } => {
                let cancelled = Arc::new(AtomicBool::new(false));
                lock(&self.under_way).insert(id, Arc::clone(&cancelled));
                return Ok(Some(Request { id, method, params, cancelled }));
            }
            Line { cancel: Some(id), .. } => {
                lock(&self.under_way)
                    .get(&id)
                    .into_iter()
                    .for_each(|flag| flag.store(true, Ordering::SeqCst));
            }
            Line { callback: Some(callback), error: Some(error), .. } => {
                let why = serde_json::from_str(error.get()).unwrap_or_else(|_| error.to_string());
                self.client.deliver(callback, Err(why));
            }
            Line { callback: Some(callback), result: Some(result), .. } => {
                self.client.deliver(callback, Ok(result));
            }
            _ => return Err(breach(&"it is no request, cancellation or reply")),
        }
        Ok(None)
    }

    fn carry_out(&self, request: &Request) -> Result<Box<RawValue>, Fault> {
        CURRENT.set(Some(request.id));
        catch_unwind(AssertUnwindSafe(|| self.dispatch(request))).unwrap_or_else(|_| {
            Err(Fault::new(
                "failed",
                "this is a fault in hexward, and the call was stopped; please report it",
            ))
        })
    }

    fn dispatch(&self, request: &Request) -> Result<Box<RawValue>, Fault> {
        let session = || {
            lock(&self.session)
                .clone()
                .ok_or_else(|| Fault::new("closed", "the guard is not open; open a new one"))
        };
        match request.method.as_str() {
            "open" => {
                let mut slot = lock(&self.session);
                if slot.is_some() {
                    return Err(Fault::bad_request("the guard is open already"));
                }
                let (session, opened) = Session::open(Arc::clone(&self.client), request.params()?)?;
                *slot = Some(session.into());
                raw(opened)
            }
            "close" => {
                let options = request.params()?;
                raw(self.close(Some(request.id), &options)?)
            }
            "reload" => raw(session()?.reload()?),
            "check" => raw(decisions::check(&*session()?, request.params()?)?),
            "decide" => raw(decisions::decide(&*session()?, request.params()?)?),
            "run" => raw(calls::run(&*session()?, request, request.params()?)?),
            "authorize" => raw(calls::authorize(&*session()?, request.params()?)?),
            "finish" => raw(calls::finish(&*session()?, request.params()?)?),
            "add_hook" => raw(hooks::add(&*session()?, request.params()?)?),
            "remove_hook" => raw(hooks::remove(&*session()?, request.params()?)),
            "raise_event" => raw(hooks::raise(&*session()?, request.params()?)?),
            "changes" => raw(changes::list(&*session()?)?),
            "undo" => raw(changes::undo(&*session()?, request.params()?)?),
            other => Err(Fault::bad_request(format_args!("there is no method {other:?}"))),
        }
    }

    /// Cancels every request but `own`, and waits for them.
    fn close(&self, own: Option<u64>, options: &Close) -> Result<(), hexward::Error> {
        let taken = lock(&self.session).take().map(|session| (session, lock(&self.closing)));
        let Some((session, _closing)) = taken else { return Ok(()) };
        let under_way = lock(&self.under_way);
        under_way.values().for_each(|flag| flag.store(true, Ordering::SeqCst));
        // One of them may be what has called for the close.
        self.client.abandon_callbacks();
        let has_others = |requests: &mut HashMap<u64, _>| requests.keys().any(|id| Some(*id) != own);
        drop(self.request_ended.wait_timeout_while(under_way, GRACE, has_others));
        session.close(options.end_session)
    }
}

fn raw(result: impl Serialize) -> Result<Box<RawValue>, Fault> {
    to_raw_value(&result).map_err(|error| Fault::new("failed", error))
}
