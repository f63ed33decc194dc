//! Carries the connections to this process's socket over the stream to the pod.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use hexward_protocol::guest::Channel;
use hexward_protocol::guest::mux::{Multiplexer, Port};
use hexward_protocol::pod::{Order, PING_EVERY, Report, SILENCE, SOCKET, VERSION};
use kube::api::AttachedProcess;

use crate::Fault;

/// How long the last bytes of a stream that has ended have to arrive.
const DRAIN_TIME: Duration = Duration::from_secs(1);
/// How long the gateway has to answer [`Order::Leave`].
const LEAVE_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) enum Outcome {
    Left {
        was_last: bool,
    },
    /// No command may run in this pod.
    Refused(Fault),
    /// The stream ended before the pod was ready.
    Unanswered(io::Error),
    Broken(io::Error),
}

pub(crate) async fn run(stream: AttachedProcess) -> Outcome {
    let begin = || {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let ours = tokio::net::UnixStream::from_std(ours)?;
        io::Result::Ok((ours, Multiplexer::new(theirs.into())?))
    };
    let (socket, mux) = match begin() {
        Ok(ends) => ends,
        Err(error) => return Outcome::Unanswered(error),
    };
    let copying = tokio::spawn(copy(stream, socket));
    let outcome = tokio::task::spawn_blocking(move || {
        let mut relay = Relay { mux, listener: None, last_channel: 0 };
        relay.carry().unwrap_or_else(|error| match relay.listener {
            Some(_) => Outcome::Broken(error),
            None => Outcome::Unanswered(error),
        })
    });
    let outcome = outcome.await.unwrap_or_else(|error| Outcome::Broken(error.into()));
    copying.abort();
    outcome
}

async fn copy(mut stream: AttachedProcess, socket: tokio::net::UnixStream) {
    let Some((mut input, mut output)) = stream.stdin().zip(stream.stdout()) else { return };
    let (mut from, mut to) = socket.into_split();
    // The output of a stream that fails is never closed.
    let ended = async {
        let _ = stream.join().await;
        tokio::time::sleep(DRAIN_TIME).await;
    };
    tokio::select! {
        _ = tokio::io::copy(&mut from, &mut input) => {}
        _ = tokio::io::copy(&mut output, &mut to) => {}
        () = ended => {}
    }
}

struct Relay {
    mux: Multiplexer,
    /// Once the pod is ready.
    listener: Option<UnixListener>,
    last_channel: Channel,
}

impl Relay {
    fn carry(&mut self) -> io::Result<Outcome> {
        let (input, mut heard, mut pinged) = (io::stdin(), Instant::now(), Instant::now());
        let mut leaving: Option<Instant> = None;
        loop {
            let listener = self.listener.as_ref().map(AsFd::as_fd);
            let awaited = if leaving.is_some() {
                Vec::new()
            } else {
                [input.as_fd()].into_iter().chain(listener).collect()
            };
            let ready = self.mux.wait(&awaited, Some(PING_EVERY))?;
            if let Some(listener) = self.listener.as_ref().filter(|_| ready.get(1) == Some(&true)) {
                self.last_channel = self.last_channel.wrapping_add(1);
                self.mux.join(self.last_channel, Port::socket(listener.accept()?.0.into())?);
                self.mux.send(&Order::Open(self.last_channel))?;
            }
            self.mux.transfer()?;
            if ready.first() == Some(&true) {
                leaving = Some(Instant::now());
                self.mux.send(&Order::Leave)?;
            }
            while let Some(report) = self.mux.take()? {
                heard = Instant::now();
                if let Some(outcome) = self.hear(report)? {
                    return Ok(outcome);
                }
            }
            if self.mux.is_closed() {
                return Err(io::Error::other("it was closed"));
            }
            if heard.elapsed() > SILENCE || leaving.is_some_and(|since| since.elapsed() > LEAVE_TIMEOUT) {
                return Err(io::Error::other("the pod is silent"));
            }
            if pinged.elapsed() >= PING_EVERY {
                pinged = Instant::now();
                self.mux.send(&Order::Ping)?;
            }
        }
    }

    fn hear(&mut self, report: Report) -> io::Result<Option<Outcome>> {
        Ok(match report {
            Report::Ready(VERSION) => {
                // The name appears only when connections are taken.
                let draft = format!("{SOCKET}.new");
                self.listener = Some(UnixListener::bind(&draft)?);
                std::fs::rename(draft, SOCKET).map(|()| None)?
            }
            Report::Ready(_) => Some(Outcome::Refused(
                "the pod's hexward-guest is of another version; set sandbox.kubernetes.agentImage to this version's image"
                    .into(),
            )),
            Report::Refused(why) => Some(Outcome::Refused(why)),
            Report::Pong => None,
            Report::Left { .. } if self.listener.is_none() => return Err(io::Error::other("it is ending")),
            Report::Left { was_last } => Some(Outcome::Left { was_last }),
        })
    }
}
