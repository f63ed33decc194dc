//! The bounded queue between a program's threads and one log.
//!
//! Whichever thread gets its turn writes all that is waiting, under one lock and one signature. A thread that
//! finds the queue full takes a turn itself: that is the back-pressure.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::chain::Draft;

const MOST_RECORDS: usize = 1024;
const MOST_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct Queue {
    waiting: Mutex<Waiting>,
    /// The last ticket that was written. Holding this lock is a turn.
    written: Mutex<Ticket>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

#[derive(Default)]
struct Waiting {
    drafts: Vec<(Ticket, Draft)>,
    /// Both counts include the batch that is being written, which comes back if the write fails.
    records: usize,
    bytes: usize,
    issued: Ticket,
}

impl Queue {
    /// Takes all of the drafts under one ticket, or gives them back if there is no room.
    pub(crate) fn offer(&self, drafts: Vec<Draft>) -> Result<Ticket, Vec<Draft>> {
        let mut waiting = locked(&self.waiting);
        if waiting.records >= MOST_RECORDS || waiting.bytes >= MOST_BYTES {
            return Err(drafts);
        }
        waiting.issued.0 += 1;
        waiting.records += drafts.len();
        waiting.bytes += drafts.iter().map(Draft::len).sum::<usize>();
        let ticket = waiting.issued;
        waiting.drafts.extend(drafts.into_iter().map(|draft| (ticket, draft)));
        Ok(ticket)
    }

    /// Writes what is waiting, unless another thread has written `own` meanwhile. After a failure everything
    /// stays queued but `own`, whose caller hears of it.
    pub(crate) fn write<T, E>(
        &self,
        own: Option<Ticket>,
        write: impl FnOnce(&[&Draft]) -> Result<T, E>,
    ) -> Result<Option<T>, E> {
        let mut written = locked(&self.written);
        if own.is_some_and(|own| own <= *written) {
            return Ok(None);
        }
        let mut batch = std::mem::take(&mut locked(&self.waiting).drafts);
        let Some(&(last, _)) = batch.last() else { return Ok(None) };
        let outcome = write(&batch.iter().map(|(_, draft)| draft).collect::<Vec<_>>());
        let mut waiting = locked(&self.waiting);
        for (_, gone) in batch.extract_if(.., |(ticket, _)| outcome.is_ok() || Some(*ticket) == own) {
            waiting.records -= 1;
            waiting.bytes -= gone.len();
        }
        waiting.drafts.splice(..0, batch);
        if outcome.is_ok() {
            *written = last;
        }
        outcome.map(Some)
    }

    pub(crate) fn is_empty(&self) -> bool {
        locked(&self.waiting).records == 0
    }
}

/// No code under these locks panics halfway through a change.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Actor, Event, Layer};

    fn draft() -> Draft {
        Draft::new("s", &Actor::new("u"), &Event::new(Layer::Network, "allow", json!({})))
    }

    #[test]
    fn a_full_queue_refuses_and_a_failed_write_drops_only_the_caller() {
        let queue = Queue::default();
        let tickets: Vec<Ticket> = std::iter::from_fn(|| queue.offer(vec![draft()]).ok()).collect();
        assert_eq!(tickets.len(), MOST_RECORDS);

        assert_eq!(queue.write(Some(tickets[5]), |_| Err::<(), _>("full")), Err("full"));
        assert_eq!(
            queue.write(Some(tickets[0]), |batch| Ok::<_, ()>(batch.len())),
            Ok(Some(MOST_RECORDS - 1))
        );
        assert_eq!(queue.write(Some(tickets[9]), |batch| Ok::<_, ()>(batch.len())), Ok(None));
        assert!(queue.is_empty());
    }
}
