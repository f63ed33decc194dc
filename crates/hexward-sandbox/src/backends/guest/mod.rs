//! The host's side of the agent that runs commands in a container, pod or VM.
//!
//! [`Instance`] finds or starts the guest, and [`run`] runs a command in it. A command may have taken the agent
//! over, so what the guest sends is bounded and judged like the command's own doing, and a guest that does not
//! obey a kill is destroyed.

pub(crate) mod container;
mod exchange;
mod forwarder;
mod instance;
pub(crate) mod mirror;
mod request;
mod streams;
mod traffic;

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

pub(crate) use hexward_protocol::guest::monitor::{InstanceSpec, Program};
use hexward_protocol::guest::mux::Multiplexer;
use hexward_protocol::guest::{Failure, Limit, Order};
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::process::Signal;

pub(crate) use self::exchange::Exchange;
use self::forwarder::{Forwarder, SignalRequest, Update};
pub(crate) use self::instance::{Instance, Lease, end_session};
pub(crate) use self::request::{Setup, is_carried};
use self::streams::Streams;
use self::traffic::Traffic;
use super::interface::{Progress, Readiness, Running};
use super::native::explain_program;
use crate::SandboxError;
use crate::execution::Control;
use crate::job::Job;
use crate::report::Reporter;

/// The agent's program, beside `hexward`.
pub(crate) const AGENT: &str = "hexward-guest";

/// What a back end does around a command in its guest. It is dropped last.
pub(crate) trait Host: Send + 'static {
    /// Called when the command has ended, and again after background jobs, before either is reported.
    fn settle(&mut self) -> Result<(), SandboxError>;

    /// The guest has broken down or ignored a kill. Destroys it, and says what is known of the cause.
    fn abandon(&mut self) -> String;
}

/// Starts the job's command through the agent at the other end of `connection`.
pub(crate) fn run(
    connection: UnixStream,
    job: &Job,
    setup: Setup,
    host: impl Host,
) -> Result<Box<dyn Running>, SandboxError> {
    let gateway =
        job.network.guest().ok_or_else(|| SandboxError::failed("this back end's wiring is not a guest's"))?;
    let (mut start, sockets) = request::describe(job, gateway, setup)?;
    let begin = || {
        let mut mux = Multiplexer::new(connection.into())?;
        let streams = Streams::join(job.streams, setup.keeps_signal_keys, &mut start, &mut mux)?;
        mux.send(&Order::Start(Box::new(start)))?;
        mux.flush();
        let ((wisher, signal_requests), (updates_sender, update)) = (mailbox()?, mailbox()?);
        let forwarder = Forwarder::new(
            mux,
            streams,
            Traffic::new(gateway.clone(), sockets),
            signal_requests,
            updates_sender,
        );
        let thread = std::thread::Builder::new().name("guest".into()).spawn(move || forwarder.run())?;
        std::io::Result::Ok(Sandbox {
            remote: Arc::new(Remote(wisher)),
            update,
            thread: Some(thread),
            host: Box::new(host),
            reporter: job.reporter.clone(),
            program: job.arguments.first().cloned().unwrap_or_default(),
            has_cpu_limit: job.plan.resource_limits.cpu_seconds.is_some(),
            keeps_background: job.keeps_background,
            stage: Stage::Running,
        })
    };
    Ok(Box::new(begin().map_err(SandboxError::at("send the command to its guest"))?))
}

struct Sandbox {
    remote: Arc<Remote>,
    update: Receiver<Update>,
    thread: Option<JoinHandle<()>>,
    host: Box<dyn Host>,
    reporter: Arc<Reporter>,
    program: OsString,
    has_cpu_limit: bool,
    keeps_background: bool,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Running,
    Ended,
    Gone,
}

impl Sandbox {
    fn outcome(&self, ended: Result<(i32, Vec<Limit>), Failure>) -> Result<i32, SandboxError> {
        let (status, reached) = ended.map_err(|failure| match failure {
            Failure::Program(cause) => {
                explain_program(&self.program, Errno::from_raw_os_error(cause.clamp(1, 4095)))
            }
            Failure::Preparation(step) => {
                SandboxError::failed(format_args!("the guest cannot {}", quoted(&step)))
            }
        })?;
        let tests = [
            ("cpuSeconds", self.has_cpu_limit && [-libc::SIGXCPU, 128 + libc::SIGXCPU].contains(&status)),
            ("memoryMB", reached.contains(&Limit::Memory)),
            ("processes", reached.contains(&Limit::Processes)),
        ];
        tests
            .into_iter()
            .filter(|(_, is_reached)| *is_reached)
            .for_each(|(key, _)| self.reporter.reach_limit(key));
        Ok(status.clamp(-64, 255))
    }

    fn settle_finally(&mut self) {
        if let Err(error) = self.host.settle() {
            self.reporter.warn(error.message);
        }
    }
}

impl Running for Sandbox {
    fn ancestor(&self) -> u32 {
        0
    }

    fn control(&self) -> Arc<dyn Control> {
        self.remote.clone()
    }

    fn awaited(&self) -> ([Option<BorrowedFd<'_>>; 2], Option<Duration>) {
        ([Some(self.update.wakeup.as_fd()), None], (self.stage == Stage::Gone).then_some(Duration::ZERO))
    }

    fn advance(&mut self, _: [Readiness; 2]) -> Progress {
        match (self.update.take(), self.stage) {
            (_, Stage::Gone) => return Progress::Gone,
            (None, _) => {}
            (Some(Update::Unroutable), _) => self.reporter.warn(
                "a connection to an address outside had no route: the sandbox reaches only what \
                 sandbox.network.allowedDomains lists. A person can run `hexward allow ADDRESS:PORT`",
            ),
            (Some(Update::Ended(ended)), _) => {
                self.stage = Stage::Ended;
                return Progress::Ended(self.host.settle().and_then(|()| self.outcome(ended)));
            }
            (Some(Update::Gone), _) => {
                self.stage = Stage::Gone;
                if self.keeps_background {
                    self.settle_finally();
                }
            }
            (Some(Update::Lost { how, was_killed }), stage) => {
                let cause = self.host.abandon();
                self.stage = Stage::Gone;
                self.settle_finally();
                let message = format!("the sandbox's guest ended, and the command with it: {how}. {cause}");
                if !was_killed {
                    self.reporter.warn(message.trim_end());
                }
                if stage == Stage::Running {
                    return Progress::Ended(Ok(-libc::SIGKILL));
                }
            }
        }
        Progress::Going
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.remote.signal_all(Signal::KILL);
        let _ = self.thread.take().map(JoinHandle::join);
        if std::iter::from_fn(|| self.update.take()).any(|update| matches!(update, Update::Lost { .. })) {
            self.host.abandon();
        }
    }
}

struct Remote(Sender<SignalRequest>);

impl Control for Remote {
    fn signal(&self, signal: Signal) {
        self.0.send(SignalRequest::Signal(signal));
    }

    fn signal_all(&self, signal: Signal) {
        let (done, is_done) = mpsc::channel();
        self.0.send(SignalRequest::SignalAll(signal, done));
        // The caller is about to use the terminal, or to stop this whole process.
        if signal == Signal::STOP {
            let _ = is_done.recv_timeout(Duration::from_secs(2));
        }
    }

    fn hears_terminal(&self) -> bool {
        false
    }
}

/// Text from a guest or an engine, fit for one line of a message.
pub(crate) fn quoted(text: &str) -> String {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    hexward_core::text::printable(&hexward_core::text::shortened(&words, 600)).to_string()
}

struct Sender<T>(mpsc::Sender<T>, Arc<OwnedFd>);

/// A channel's end that can be waited on along with descriptors.
struct Receiver<T> {
    queue: mpsc::Receiver<T>,
    wakeup: Arc<OwnedFd>,
}

fn mailbox<T>() -> std::io::Result<(Sender<T>, Receiver<T>)> {
    let wakeup =
        Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK | EventfdFlags::SEMAPHORE)?);
    let (sender, queue) = mpsc::channel();
    Ok((Sender(sender, wakeup.clone()), Receiver { queue, wakeup }))
}

impl<T> Sender<T> {
    fn send(&self, item: T) {
        let _ = (self.0.send(item), rustix::io::write(&self.1, &1_u64.to_ne_bytes()));
    }
}

impl<T> Receiver<T> {
    fn take(&self) -> Option<T> {
        rustix::io::read(&self.wakeup, &mut [0; 8]).ok().and_then(|_| self.queue.try_recv().ok())
    }
}
