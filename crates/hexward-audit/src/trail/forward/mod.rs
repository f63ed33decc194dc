//! Sending records and heads away, at least once. The logs are the queue, and a cursor says how far each
//! destination has taken them, so no call waits and an outage loses nothing.

mod cursor;
mod external;
mod http;
mod reply;
mod sink;
mod syslog;
mod tls;

use std::error::Error;
use std::thread;

pub(crate) use cursor::Cursors;
use cursor::Mark;
use hexward_env::tls::Authorities;
use jiff::Timestamp;
use serde::Serialize;
use sink::{Busy, Losses, Sink};
use url::Url;

use super::Meter;
use crate::alert::broken_chain;
use crate::chain::{Head, LEDGER, Line, SecretKey, StoredHead};
use crate::config::{Destination, Protocol};
use crate::store::Snapshot;
use crate::{Event, External, Record, Trail};

/// Well under the megabyte that a Splunk collector takes by default.
const BATCH_BYTES: usize = 256 << 10;
const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

type Failure = Box<dyn Error>;
/// One round to one destination, which counts the records that were taken.
type Deliver<'a> = dyn Fn(&Destination, &mut Delivery) -> Result<(), Failure> + Sync + 'a;

/// How one round of forwarding to one destination went.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Delivery {
    /// Its scheme, host and port. The rest of an address may be a secret.
    pub destination: String,
    /// How many records it has taken in this round.
    pub sent: u64,
    /// How many it has refused for good in this round. An alert says which.
    pub refused: u64,
    /// Why it did not take the rest. The next round goes on from there.
    pub error: Option<String>,
}

/// A record or a head on its way out.
enum Message {
    Record(Box<Record>),
    Head(Box<Head>, String),
}

impl Message {
    fn json(&self) -> &str {
        match self {
            Self::Record(record) => record.json(),
            Self::Head(_, json) => json,
        }
    }

    fn time(&self) -> Timestamp {
        match self {
            Self::Record(record) => record.time,
            Self::Head(head, _) => head.time().unwrap_or_default(),
        }
    }

    /// The session and the number in it.
    fn place(&self) -> (&str, u64) {
        match self {
            Self::Record(record) => (record.session_id(), record.seq()),
            Self::Head(head, _) => (&head.session_id, head.seq),
        }
    }

    /// The record's layer, or `head`.
    fn topic(&self) -> &str {
        match self {
            Self::Record(record) => record.layer(),
            Self::Head(..) => "head",
        }
    }

    fn severity(&self) -> Severity {
        match self {
            Self::Record(record) if record.is_alert() => Severity::Error,
            Self::Record(record) if record.decision() == "deny" => Severity::Warning,
            _ => Severity::Info,
        }
    }
}

enum Severity {
    Info,
    Warning,
    Error,
}

impl Trail {
    /// Sends what is new to every destination in the settings, side by side. Before the first record there is none.
    pub fn forward(&self) -> Vec<Delivery> {
        let Ok(Some(key)) = self.store.existing_key() else { return Vec::new() };
        // A trail that was moved away meanwhile must not come back as a folder of cursors.
        if !self.store.state_path("key").exists() {
            return Vec::new();
        }
        self.to_each_destination(&|destination, delivery| {
            let _held = self.store.lock_state_file(&format!("{}.lock", Cursors::name(destination)))?;
            let mut round = Round::new(self, destination, &key, Cursors::load(self, destination), delivery);
            let outcome = round.run();
            outcome.and(round.cursors.save().map_err(Failure::from))
        })
    }

    /// The destinations that get more than alerts.
    pub(crate) fn receivers_of_every_record(&self) -> impl Iterator<Item = &Destination> {
        self.config.destinations.iter().filter(|to| to.protocol != Protocol::Webhook)
    }

    fn to_each_destination(&self, deliver: &Deliver) -> Vec<Delivery> {
        thread::scope(|scope| {
            let start = |to| scope.spawn(move || Delivery::of(to, deliver));
            let rounds: Vec<_> = self.config.destinations.iter().map(start).collect();
            rounds.into_iter().filter_map(|round| round.join().ok()).collect()
        })
    }

    /// Whether the settings name any destination.
    pub fn has_destinations(&self) -> bool {
        !self.config.destinations.is_empty()
    }
}

impl Delivery {
    fn of(destination: &Destination, deliver: &Deliver) -> Self {
        let shown = Url::parse(&destination.url).map(|url| {
            let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
            format!("{}://{}{port}", url.scheme(), url.host_str().unwrap_or_default())
        });
        let mut delivery = Self { destination: shown.unwrap_or_default(), sent: 0, refused: 0, error: None };
        delivery.error = deliver(destination, &mut delivery).err().map(|error| error.to_string());
        delivery
    }
}

#[derive(Default)]
struct Batch {
    messages: Vec<Message>,
    bytes: usize,
    /// Where the cursors go once the batch is taken.
    marks: Vec<(String, Mark)>,
}

struct Round<'a> {
    trail: &'a Trail,
    destination: &'a Destination,
    key: &'a SecretKey,
    cursors: Cursors<'a>,
    /// Made when there is something to send, since that loads the system's certificates.
    sink: Option<Box<dyn Sink>>,
    batch: Batch,
    /// The head of the chain that is being sent.
    head: Option<Head>,
    /// Where the chains are, if not in the trail's files.
    external: Option<&'a External>,
    delivery: &'a mut Delivery,
}

impl<'a> Round<'a> {
    fn new(
        trail: &'a Trail,
        destination: &'a Destination,
        key: &'a SecretKey,
        cursors: Cursors<'a>,
        delivery: &'a mut Delivery,
    ) -> Self {
        Self {
            trail,
            destination,
            key,
            cursors,
            sink: None,
            batch: Batch::default(),
            head: None,
            external: None,
            delivery,
        }
    }

    fn run(&mut self) -> Result<(), Failure> {
        let (trail, mut chains) = (self.trail, self.trail.store.list_logs()?.sessions);
        chains.insert(LEDGER.to_owned());
        self.cursors.keep_only(&chains);
        let mut backlog = 0;
        chains.retain(|chain| {
            let (length, done) =
                (trail.store.length(chain), self.cursors.get(chain).map_or(0, |mark| mark.bytes));
            backlog += length.saturating_sub(done);
            length != done
        });
        let mut meter = trail.meter(move || backlog);
        for chain in &chains {
            // What cannot be read or has no authentic head is for `verify` to name. The rest goes out.
            if let Ok(snapshot) = trail.store.snapshot(chain)
                && let Some(stored) = snapshot.found.authentic()
            {
                self.forward_chain(&snapshot, stored, &mut meter)?;
            }
        }
        self.send()
    }

    fn forward_chain(
        &mut self,
        snapshot: &Snapshot,
        stored: &StoredHead,
        meter: &mut Meter<'_>,
    ) -> Result<(), Failure> {
        let (head, chain) = (&stored.head, stored.head.session_id.as_str());
        let mut mark = self.mark_of(head);
        if mark.link() == head.link() {
            return Ok(());
        }
        self.head = Some(head.clone());
        if mark.seq > 0 && !continues(snapshot, mark)? {
            self.note_in_ledger(&discontinued(chain, mark))?;
            mark = Mark::start(head);
            self.cursors.set(chain.to_owned(), mark);
        }
        let end = stored.bytes.min(snapshot.length);
        let mut lines = snapshot.lines(mark.bytes, end)?;
        while let Some(line) = lines.next()? {
            meter.advance(line.len());
            if self.offer(chain, &mut mark, line)? {
                mark.bytes = end - lines.remaining();
            }
        }
        self.close_chain(head, Mark { bytes: end, ..mark })
    }

    fn mark_of(&self, head: &Head) -> Mark {
        self.cursors
            .get(&head.session_id)
            .filter(|mark| mark.origin == head.origin)
            .unwrap_or(Mark::start(head))
    }

    /// Takes the line after `mark`, and moves that on. False if the line is no record.
    fn offer(&mut self, chain: &str, mark: &mut Mark, line: &[u8]) -> Result<bool, Failure> {
        // Sending before the next record, not after this one, keeps a head in the batch of its last record.
        if self.is_batch_full() {
            self.batch.marks.push((chain.to_owned(), *mark));
            self.send()?;
        }
        let Some(link) = Line::parse(line).map(|line| line.link) else { return Ok(false) };
        if let Some(record) = self.wanted(line) {
            self.push(Message::Record(Box::new(record)));
        }
        (mark.seq, mark.hash) = (link.seq, link.hash);
        Ok(true)
    }

    fn close_chain(&mut self, head: &Head, mark: Mark) -> Result<(), Failure> {
        if self.destination.protocol != Protocol::Webhook {
            self.push(self.signed(head)?);
        }
        self.batch.marks.push((head.session_id.clone(), Mark { seq: head.seq, hash: head.hash, ..mark }));
        Ok(())
    }

    fn signed(&self, head: &Head) -> Result<Message, Failure> {
        let mut head = head.clone();
        head.sign(self.key);
        let json = serde_json::to_string(&head)?;
        Ok(Message::Head(Box::new(head), json))
    }

    fn note_in_ledger(&self, event: &Event) -> Result<(), Failure> {
        Ok(match self.external {
            Some(external) => external.note_in_ledger(self.trail.store.actor(), event),
            None => self.trail.store.note_in_ledger(event).map(drop),
        }?)
    }

    fn wanted(&self, line: &[u8]) -> Option<Record> {
        if self.destination.protocol != Protocol::Webhook {
            return Record::parse(line);
        }
        memchr::memmem::find(line, br#""decision":"alert""#)?;
        Record::parse(line).filter(|record| record.is_alert() && self.cursors.is_news(record.time))
    }

    fn push(&mut self, message: Message) {
        self.batch.bytes += message.json().len();
        self.batch.messages.push(message);
    }

    /// A webhook gets one alert in each request.
    fn is_batch_full(&self) -> bool {
        self.batch.bytes >= if self.destination.protocol == Protocol::Webhook { 1 } else { BATCH_BYTES }
    }

    fn send(&mut self) -> Result<(), Failure> {
        let Batch { messages, marks, .. } = std::mem::take(&mut self.batch);
        if !messages.is_empty() {
            let losses = self.deliver(&messages)?;
            // Before the cursors move, so that no record is left out unnoticed.
            if let Some(alert) = losses.alert(&self.delivery.destination) {
                self.note_in_ledger(&alert.event())?;
            }
            let records = messages.iter().filter(|message| matches!(message, Message::Record(_))).count();
            self.delivery.sent += records as u64 - losses.count;
            self.delivery.refused += losses.count;
        }
        marks.into_iter().for_each(|(chain, mark)| self.cursors.set(chain, mark));
        Ok(self.cursors.save_now_and_then()?)
    }

    fn deliver(&mut self, messages: &[Message]) -> Result<Losses, Failure> {
        if let Some(until) = self.cursors.paused_until() {
            return Err(format!("it has asked for a pause until {until}").into());
        }
        let mut sink: Box<dyn Sink> = match (self.sink.take(), self.destination.protocol) {
            (Some(sink), _) => sink,
            (None, Protocol::Syslog) => Box::new(syslog::Syslog::new(self.destination)?),
            (None, _) => Box::new(http::Collector::new(self.destination, &self.trail.places)?),
        };
        let probe = self.head.as_ref().map(|head| self.signed(head)).transpose()?;
        let mut losses = Losses::default();
        let outcome = losses.send(&mut *sink, messages, probe.as_slice());
        if let Some(busy) = outcome.as_ref().err().and_then(|error| error.downcast_ref::<Busy>()) {
            self.cursors.pause_until(busy.until);
        }
        self.sink = Some(sink);
        outcome.map(|()| losses)
    }
}

fn discontinued(chain: &str, mark: Mark) -> Event {
    let what =
        format!("it no longer continues from record {}, which was forwarded; it is sent again", mark.seq);
    broken_chain(chain, what).event()
}

/// Whether the first record after the mark follows the last one that was sent.
fn continues(snapshot: &Snapshot, mark: Mark) -> std::io::Result<bool> {
    let mut lines = snapshot.lines(mark.bytes, u64::MAX)?;
    while let Some(line) = lines.next()? {
        if let Some(line) = Line::parse(line) {
            return Ok(line.follows(mark.link()));
        }
    }
    Ok(false)
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The authorities of `caFile`, which take the place of the system's.
fn own_authorities(destination: &Destination) -> Result<Option<Authorities>, Failure> {
    let found = destination.ca_file.as_deref().map(Authorities::of_file).transpose();
    Ok(found.map_err(|error| format!("`caFile` {error}"))?)
}
