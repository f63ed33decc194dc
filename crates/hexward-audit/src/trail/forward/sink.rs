//! What a destination can say to a batch, and how the rest of a batch gets past the records that it refuses.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Failure, Message};
use crate::chain::LEDGER;
use crate::{Alert, AlertKind};

/// An alert names this many sessions.
const MOST_RANGES: usize = 20;

pub(super) trait Sink {
    /// Any error means that the same batch may pass later.
    fn send(&mut self, batch: &[Message]) -> Result<Receipt, Failure>;
}

pub(super) enum Receipt {
    Taken,
    /// It dropped this many, does not say which, and must not be sent them again.
    TakenInPart(u64, String),
    /// It will never take this batch, but might take a part.
    Refused(String),
}

/// An error that says when to try again.
#[derive(Debug, thiserror::Error)]
#[error("{words}, and asked for a pause until {until:.0}")]
pub(super) struct Busy {
    pub(super) words: String,
    pub(super) until: Timestamp,
}

/// The records of one batch that a destination has refused for good.
#[derive(Default)]
pub(super) struct Losses {
    pub(super) count: u64,
    /// For each chain, the first and the last record that may be among them.
    ranges: BTreeMap<String, (u64, u64)>,
    reason: String,
}

impl Losses {
    /// Sends a batch, in halves if need be. `probe` is a small message that any working destination takes.
    pub(super) fn send(
        &mut self,
        sink: &mut dyn Sink,
        batch: &[Message],
        probe: &[Message],
    ) -> Result<(), Failure> {
        let mut receipt = sink.send(batch)?;
        if let Receipt::Refused(reason) = &receipt {
            if batch.len() > 1 {
                let (first, second) = batch.split_at(batch.len() / 2);
                return [first, second].into_iter().try_for_each(|half| self.send(sink, half, probe));
            }
            // A destination that is set up wrongly refuses everything, and no record is to blame for that.
            if !matches!(sink.send(probe)?, Receipt::Taken) {
                return Err(reason.as_str().into());
            }
            // It may have been mended a moment ago.
            receipt = sink.send(batch)?;
        }
        match receipt {
            Receipt::Taken => {}
            Receipt::TakenInPart(count, reason) => self.add(batch, count, reason),
            Receipt::Refused(reason) => self.add(batch, 1, reason),
        }
        Ok(())
    }

    fn add(&mut self, among: &[Message], count: u64, reason: String) {
        let mut records = 0;
        for message in among {
            let Message::Record(record) = message else { continue };
            records += 1;
            // An alert about a refused alert of this kind would be refused in its turn, without end.
            if record.session_id() != LEDGER || record.text("alert") != Some("not_forwarded") {
                let seq = record.seq();
                self.ranges.entry(record.session_id().to_owned()).or_insert((seq, seq)).1 = seq;
            }
        }
        self.count += count.min(records);
        self.reason = reason;
    }

    pub(super) fn alert(&self, destination: &str) -> Option<Alert> {
        let ranges = self.ranges.iter().take(MOST_RANGES);
        let mut ranges: Vec<_> =
            ranges.map(|(chain, (first, last))| format!("{first} to {last} of {chain}")).collect();
        if self.ranges.len() > MOST_RANGES {
            ranges.push(format!("those of {} more sessions", self.ranges.len() - MOST_RANGES));
        }
        let message = format!(
            "{destination} refused {} of the records {}, and is not sent them again: {}",
            self.count,
            ranges.join(", "),
            self.reason
        );
        (!ranges.is_empty()).then(|| Alert::new(AlertKind::NotForwarded, message))
    }
}
