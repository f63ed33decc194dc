//! One command's lease on a pod, and its connections to it.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use hexward_env::Sha256;
use hexward_protocol::guest::monitor::{END, GRANTED, LEAVE, RETIRE, SHARE, TAKE};
use hexward_protocol::pod::{self, DIGEST, FILES, LEDGER, NO_ROOM, PodSpec, SILENCE, SOCKET};
use hexward_protocol::unix::{self, short_path};

use super::client::Client;
use super::{NAME, spec};
use crate::SandboxError;
use crate::backends::guest::mirror::SyncState;
use crate::backends::guest::{Exchange, Instance, Lease};
use crate::job::Job;

/// The pod ends first, so that this replica is there to delete it.
const LINGER: Duration = Duration::from_secs(30);
/// How long `hexward-kubernetes` has to find out why a pod has ended.
const INQUEST: Duration = Duration::from_secs(25);
const PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Pod {
    /// The lease that the pod itself gave, which counts for all replicas.
    line: UnixStream,
    /// That on this replica's stream to it.
    stream: Lease,
}

impl Pod {
    /// The session's pod. If that is ending, or in use by a command with other rights, one for this command alone.
    pub fn lease(job: &Job, client: &Client, spec: PodSpec, walls: &str) -> Result<Self, SandboxError> {
        let is_shared = !job.is_only_command && !spec.keep_warm.is_zero();
        if is_shared && let Some(pod) = Self::attach(job, client, &spec::shared(spec.clone(), walls))? {
            return Ok(pod);
        }
        Self::attach(job, client, &spec::private(spec)?)?.ok_or_else(|| {
            SandboxError::failed("the pod ended as soon as it had started; run the command again")
        })
    }

    fn attach(job: &Job, client: &Client, spec: &PodSpec) -> Result<Option<Self>, SandboxError> {
        let keep_warm =
            if spec.keep_warm.is_zero() { Duration::ZERO } else { spec.keep_warm.saturating_add(LINGER) };
        let stream =
            Instance::of(job, NAME, spec.name.as_bytes(), keep_warm).lease(|_| client.attached_to(spec))?;
        // The program gives up by itself when the pod is late.
        while stream.is_fresh() && !stream.folder().join(SOCKET).exists() {
            if stream.ends_within(PAUSE) {
                let said = stream.destroy();
                let full = job.quota.filter(|_| said == NO_ROOM);
                return Err(full.map_or_else(|| SandboxError::failed(said), |quota| quota.refuse_machine()));
            }
        }
        stream.ready();
        let is_privileged = job.network.guest().is_some_and(|gateway| gateway.is_privileged);
        let ask = || {
            let (mut line, mut answer) = (dial(&stream, if is_privileged { TAKE } else { SHARE })?, [0]);
            line.set_read_timeout(Some(SILENCE))?;
            line.read_exact(&mut answer).map(|()| (answer == [GRANTED]).then_some(line))
        };
        Ok(ask().ok().flatten().map(|line| Self { line, stream }))
    }

    pub fn dial(&self, purpose: u8) -> io::Result<UnixStream> {
        dial(&self.stream, purpose)
    }

    pub fn files(&self) -> io::Result<Exchange> {
        Exchange::on(self.dial(FILES)?)
    }

    /// Has the mirror work in a folder with the pod's ledger, while no other command of any replica does.
    pub fn exchange(&self, work: impl FnOnce(&Path) -> Result<(), SandboxError>) -> Result<(), SandboxError> {
        let (folder, failure) =
            (self.stream.folder(), || SandboxError::at::<io::Error>("exchange files with the pod"));
        let borrow = || {
            let mut line = Exchange::on(self.dial(LEDGER)?)?;
            let own = with_digest(SyncState::export(folder)?);
            pod::send_ledger(digest_of(&own), &mut line)?;
            let lent = pod::receive_ledger(&mut line)?;
            // Another command of this replica may have had its turn meanwhile.
            let whole = if lent == digest_of(&own) { &own } else { &lent };
            SyncState::import(folder, whole.get(DIGEST..))?;
            Ok((line, digest_of(&lent).to_vec()))
        };
        let (mut line, lent_digest) = borrow().map_err(failure())?;
        let worked = work(folder);
        let mut give_back = || {
            let own = with_digest(SyncState::export(folder)?);
            pod::send_ledger(if digest_of(&own) == lent_digest { &lent_digest } else { &own }, &mut line)?;
            line.read(&mut [0]).map(drop)
        };
        worked.and(give_back().map_err(failure()))
    }

    /// No further command gets the pod.
    pub fn retire(&self) {
        self.say(RETIRE);
    }

    /// Ends the pod for all its users, and says what is known of why it broke down.
    pub fn destroy(&self) -> String {
        self.say(END);
        self.stream.ends_within(INQUEST);
        self.stream.destroy()
    }

    fn say(&self, word: u8) {
        let _ = send(&self.line, word);
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.say(LEAVE);
        // Until the pod hangs up, the session's next command could find it taken.
        let _ = self.line.read(&mut [0]);
    }
}

fn dial(stream: &Lease, purpose: u8) -> io::Result<UnixStream> {
    let (_folder, socket) = short_path(&stream.folder().join(SOCKET))?;
    let line = UnixStream::connect(socket)?;
    send(&line, purpose).map(|()| line)
}

/// Raises no SIGPIPE in the program that embeds hexward.
fn send(line: &UnixStream, word: u8) -> io::Result<()> {
    unix::send(line.as_fd(), &[word], &[])
}

/// A ledger as it travels.
fn with_digest(ledger: Option<Vec<u8>>) -> Vec<u8> {
    ledger.map(|ledger| [&Sha256::digest(&ledger)[..], &ledger].concat()).unwrap_or_default()
}

fn digest_of(with_digest: &[u8]) -> &[u8] {
    with_digest.get(..DIGEST).unwrap_or_default()
}
