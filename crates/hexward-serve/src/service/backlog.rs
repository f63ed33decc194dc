//! What could not be stored after a call had acted. The call is answered all the same, and the write is tried again.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::Service;
use crate::store::Store;
use crate::{Error, locked};

/// No call starts while the store fails, so the backlog seldom outgrows the calls that were under way.
const MAX_WRITES: usize = 4096;

type Write = Box<dyn Fn(&Store) -> Result<(), Error> + Send>;

#[derive(Default)]
pub(super) struct Backlog(Mutex<VecDeque<Write>>);

impl Service {
    /// False if it has to wait. It may be called again after it has partly succeeded.
    pub(super) fn save(&self, write: impl Fn(&Store) -> Result<(), Error> + Send + 'static) -> bool {
        let Err(error) = write(&self.registry.store) else { return true };
        crate::log(error);
        let mut waiting = locked(&self.backlog.0);
        if waiting.len() < MAX_WRITES {
            waiting.push_back(Box::new(write));
        }
        false
    }

    /// Stops at a failure, since each may take long. That write goes last, so that it cannot hold up the others for ever.
    pub(crate) fn work_off_backlog(&self) {
        let next = || locked(&self.backlog.0).pop_front();
        while let Some(write) = next() {
            if write(&self.registry.store).is_err() {
                return locked(&self.backlog.0).push_back(write);
            }
        }
    }
}
