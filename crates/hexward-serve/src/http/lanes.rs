//! A queue for requests that need a processor for a moment and seldom wait.
//!
//! With a thread each, waking and switching cost more than deciding does. So about as many threads as there are
//! processors work through the queue, and more come only while it stands still. Jobs have two steps, and
//! a group takes the first before any takes the second, so that their records share one write.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::task::spawn_blocking;

use crate::api::Conclusion;
use crate::locked;

/// A queue from which nothing was taken for this long stands still. A busy machine's scheduler keeps a lane
/// waiting for less.
const STANDSTILL: Duration = Duration::from_millis(4);
/// How often a waiting request looks whether it does.
const PATIENCE: Duration = Duration::from_millis(5);
/// How many jobs take their first step before the second steps begin.
const GROUP: usize = 16;

enum Step {
    First(Box<dyn FnOnce() -> Conclusion + Send>),
    Second(Conclusion),
}

pub(crate) struct Lanes(Arc<Mutex<Queue>>);

struct Queue {
    first_steps: VecDeque<Step>,
    second_steps: VecDeque<Step>,
    is_concluding: bool,
    free_lanes: usize,
    moved: Instant,
}

impl Default for Lanes {
    fn default() -> Self {
        // The spare one decides while another waits for the log.
        Self::new(std::thread::available_parallelism().map_or(1, usize::from) + 1)
    }
}

impl Lanes {
    fn new(free_lanes: usize) -> Self {
        let (first_steps, second_steps, is_concluding) = Default::default();
        let queue = Queue { first_steps, second_steps, is_concluding, free_lanes, moved: Instant::now() };
        Self(Arc::new(queue.into()))
    }

    /// Has both steps of the job run, and waits for the `outcome` that it brings about.
    pub(super) async fn run<T>(
        &self,
        job: impl FnOnce() -> Conclusion + Send + 'static,
        outcome: impl Future<Output = T>,
    ) -> T {
        self.submit(Step::First(Box::new(job)));
        let mut outcome = std::pin::pin!(outcome);
        loop {
            match tokio::time::timeout(PATIENCE, &mut outcome).await {
                Ok(outcome) => return outcome,
                Err(_) => locked(&self.0).scatter_if_still(),
            }
        }
    }

    fn submit(&self, step: Step) {
        let mut queue = locked(&self.0);
        queue.first_steps.push_back(step);
        let Some(left) = queue.free_lanes.checked_sub(1) else { return };
        queue.free_lanes = left;
        let shared = Arc::clone(&self.0);
        spawn_blocking(move || {
            let mut rest = None;
            while let Some(step) = Queue::next(&shared, rest) {
                rest = catch_unwind(AssertUnwindSafe(|| step.take())).ok().flatten();
            }
        });
    }
}

impl Step {
    /// Returns the step that follows.
    fn take(self) -> Option<Self> {
        match self {
            Self::First(job) => Some(Self::Second(job())),
            Self::Second(conclusion) => {
                conclusion();
                None
            }
        }
    }
}

impl Queue {
    /// Keeps what is left of a lane's last job, and gives it another step. Without one, the lane is free again.
    fn next(queue: &Mutex<Self>, rest: Option<Step>) -> Option<Step> {
        let queue = &mut *locked(queue);
        queue.second_steps.extend(rest);
        queue.is_concluding = !queue.second_steps.is_empty()
            && (queue.is_concluding || queue.second_steps.len() >= GROUP || queue.first_steps.is_empty());
        let step =
            if queue.is_concluding { &mut queue.second_steps } else { &mut queue.first_steps }.pop_front();
        queue.free_lanes += usize::from(step.is_none());
        queue.moved = Instant::now();
        step
    }

    /// Gives each waiting job a thread if the lanes are held up, by a hook perhaps.
    fn scatter_if_still(&mut self) {
        if self.moved.elapsed() > STANDSTILL {
            for step in self.second_steps.drain(..).chain(self.first_steps.drain(..)) {
                spawn_blocking(|| step.take().and_then(Step::take));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    fn job(work: impl FnOnce() + Send + 'static) -> impl FnOnce() -> Conclusion + Send {
        || Box::new(work)
    }

    #[tokio::test]
    async fn a_job_that_waits_or_panics_holds_up_no_other() {
        let lanes = Lanes::new(1);
        let ((release, released), (finish, finished)) = (oneshot::channel(), oneshot::channel());
        let waiting = lanes.run(job(move || finish.send(released.blocking_recv()).unwrap()), finished);
        let releasing = lanes.run(job(move || release.send(7).unwrap()), std::future::pending::<()>());
        tokio::select! {
            biased;
            outcome = waiting => assert_eq!(outcome, Ok(Ok(7))),
            () = releasing => {}
        }

        let (unused, dropped) = oneshot::channel::<()>();
        assert!(lanes.run(job(move || panic!("{unused:?}")), dropped).await.is_err());
        let (answer, answered) = oneshot::channel();
        assert_eq!(lanes.run(job(move || answer.send(1).unwrap()), answered).await, Ok(1));
    }
}
