//! The first process of the gateway's container. It serves every replica that is attached to the pod.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use hexward_protocol::guest::monitor::{SHARE, TAKE};
use hexward_protocol::guest::mux::{Multiplexer, Port};
use hexward_protocol::pod::{
    self, AGENT, DIGEST, FILES, GATEWAY_SOCKET, LEDGER, Order, Report, SILENCE, VERSION,
};
use hexward_protocol::unix;

use super::leases::Leases;
use crate::files::{self, Files, Server};

/// How long those who are attached have to hear that the pod ends.
const FAREWELL: Duration = Duration::from_secs(5);

struct Gateway {
    /// The line to the agent, or why that runs no command.
    agent: OnceLock<Result<UnixStream, String>>,
    files: Mutex<Files>,
    /// Empty while it is void.
    ledger: Mutex<Vec<u8>>,
    leases: Leases,
    attached: AtomicUsize,
    /// Readable once the pod is to end.
    ending: PipeReader,
}

pub(crate) fn gateway(start_timeout: &OsStr, keep_warm: &OsStr) -> io::Result<()> {
    super::require_first_process()?;
    let (ending, going_on) = io::pipe()?;
    let gateway = Arc::new(Gateway {
        agent: OnceLock::new(),
        files: Files::new(Server::User(rustix::process::geteuid().as_raw())).into(),
        ledger: Mutex::default(),
        leases: Leases::new(super::seconds(start_timeout)?, super::seconds(keep_warm)?),
        attached: AtomicUsize::new(0),
        ending,
    });
    let (meeting, bridges) =
        (UnixListener::bind_addr(&super::meeting_place()?)?, UnixListener::bind(GATEWAY_SOCKET)?);
    gateway.spawn(move |gateway| {
        let _ = gateway.follow_agent(meeting);
        // Without a farewell, so that hexward asks the kubelet what became of the agent.
        std::process::exit(0)
    })?;
    gateway.spawn(move |gateway| {
        for bridge in bridges.incoming() {
            let _ = bridge.and_then(|bridge| gateway.spawn(|gateway| gateway.attend(bridge)));
        }
        Ok(())
    })?;
    gateway.leases.await_end();
    drop(going_on);
    let has_left =
        || (gateway.attached.load(Ordering::SeqCst) == 0).then_some(()).ok_or(io::ErrorKind::TimedOut.into());
    let _ = super::patiently(FAREWELL, has_left);
    Ok(())
}

impl Gateway {
    fn spawn(
        self: &Arc<Self>,
        work: impl FnOnce(&Arc<Self>) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let gateway = Arc::clone(self);
        thread::Builder::new().spawn(move || work(&gateway)).map(drop)
    }

    /// Returns when the agent has gone.
    fn follow_agent(&self, meeting: UnixListener) -> io::Result<()> {
        let (line, _) = meeting.accept()?;
        drop(meeting);
        let mut said = String::new();
        BufReader::new(&line).read_line(&mut said)?;
        let refusal: Option<String> = serde_json::from_str(&said)?;
        let _ = self.agent.set(refusal.map_or(Ok(line.try_clone()?), Err));
        (&line).read(&mut [0]).map(drop)
    }

    fn attend(self: &Arc<Self>, bridge: UnixStream) -> io::Result<()> {
        let mut mux = Multiplexer::new(bridge.into())?;
        mux.send(
            &self
                .agent
                .wait()
                .as_ref()
                .map_or_else(|why| Report::Refused(why.clone()), |_| Report::Ready(VERSION)),
        )?;
        self.attached.fetch_add(1, Ordering::SeqCst);
        let carried = self.carry(&mut mux);
        self.attached.fetch_sub(1, Ordering::SeqCst);
        carried
    }

    /// Returns when the other side has hung up or fallen silent. Its connections end then.
    fn carry(self: &Arc<Self>, mux: &mut Multiplexer) -> io::Result<()> {
        let (mut heard, mut has_left) = (Instant::now(), false);
        while !mux.is_closed() && heard.elapsed() < SILENCE {
            let ending = (!has_left).then(|| self.ending.as_fd());
            if mux.wait(ending.as_slice(), Some(SILENCE))? == [true] {
                has_left = true;
                mux.send(&Report::Left { was_last: true })?;
            }
            mux.transfer()?;
            while let Some(order) = mux.take()? {
                heard = Instant::now();
                match order {
                    Order::Open(channel) => match self.connect() {
                        Ok(port) => mux.join(channel, port),
                        Err(_) => mux.reset(channel),
                    },
                    Order::Ping => mux.send(&Report::Pong)?,
                    Order::Leave if self.attached.load(Ordering::SeqCst) == 1 => self.leases.end(),
                    Order::Leave => mux.send(&Report::Left { was_last: false })?,
                }
            }
        }
        Ok(())
    }

    fn connect(self: &Arc<Self>) -> io::Result<Port> {
        let (outer, inner) = UnixStream::pair()?;
        self.spawn(move |gateway| gateway.serve(&inner))?;
        Port::socket(outer.into())
    }

    fn serve(&self, mut connection: &UnixStream) -> io::Result<()> {
        let mut purpose = [0];
        connection.read_exact(&mut purpose)?;
        match (purpose, self.agent.wait()) {
            ([AGENT], Ok(agent)) => unix::send(agent.as_fd(), &purpose, &[connection.as_fd()]),
            ([FILES], Ok(_)) => files::serve(&self.files, connection, connection),
            ([LEDGER], Ok(_)) => self.lend_ledger(connection),
            ([SHARE | TAKE], Ok(_)) => self.leases.serve(connection, purpose == [TAKE]),
            _ => Ok(()),
        }
    }

    fn lend_ledger(&self, mut host: &UnixStream) -> io::Result<()> {
        let hosts_digest = pod::receive_ledger(&mut host)?;
        let mut kept = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        let lent = std::mem::take(&mut *kept);
        let is_digest = |said: &[u8]| lent.get(..DIGEST) == Some(said);
        pod::send_ledger(if is_digest(&hosts_digest) { &hosts_digest } else { &lent }, &mut host)?;
        let returned = pod::receive_ledger(&mut host)?;
        *kept = if is_digest(&returned) { lent } else { returned };
        Ok(())
    }
}
