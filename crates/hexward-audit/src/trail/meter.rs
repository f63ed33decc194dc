//! Progress, at no cost to an operation that is over quickly.

use std::time::{Duration, Instant};

use super::{Progress, Trail};

const INTERVAL: Duration = Duration::from_millis(250);
/// The clock is read once in so many steps.
const STRIDE: u32 = 128;

pub(crate) struct Meter<'a> {
    progress: Option<&'a Progress>,
    /// Asked only when there is something to report, since it may mean a look at every log.
    measure: Box<dyn Fn() -> u64 + 'a>,
    total: Option<u64>,
    done: u64,
    steps: u32,
    reported: Instant,
}

impl Trail {
    pub(crate) fn meter<'a>(&'a self, measure: impl Fn() -> u64 + 'a) -> Meter<'a> {
        let (progress, measure) = (self.progress.as_ref(), Box::new(measure));
        Meter { progress, measure, total: None, done: 0, steps: 0, reported: Instant::now() }
    }

    pub(crate) fn meter_over<'a>(&'a self, chains: &'a [String]) -> Meter<'a> {
        self.meter(|| chains.iter().map(|chain| self.store.length(chain)).sum())
    }
}

impl Meter<'_> {
    pub(crate) fn advance(&mut self, bytes: usize) {
        self.done += bytes as u64;
        self.steps = self.steps.wrapping_add(1);
        if let Some(progress) = self.progress
            && self.steps.is_multiple_of(STRIDE)
            && self.reported.elapsed() >= INTERVAL
        {
            let total = *self.total.get_or_insert_with(&self.measure);
            progress(self.done.min(total), total);
            self.reported = Instant::now();
        }
    }
}

/// Whoever has heard of the operation hears that it is over.
impl Drop for Meter<'_> {
    fn drop(&mut self) {
        if let Some((progress, total)) = self.progress.zip(self.total) {
            progress(total, total);
        }
    }
}
