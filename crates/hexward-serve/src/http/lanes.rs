//! A queue for requests that need a processor for a moment and seldom wait.
//!
//! With a thread each, waking and switching cost more than deciding does. So as many threads as there are
//! processors work through the queue, and more come only while it stands still.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::task::spawn_blocking;

use crate::locked;

/// A queue from which nothing was taken for this long stands still.
const STANDSTILL: Duration = Duration::from_millis(1);
/// How often a waiting request looks whether it does.
const PATIENCE: Duration = Duration::from_millis(5);

type Job = Box<dyn FnOnce() + Send>;

pub(crate) struct Lanes(Arc<Mutex<Queue>>);

struct Queue {
    jobs: VecDeque<Job>,
    free_lanes: usize,
    /// How many jobs have ever been taken, and when the last one was.
    taken: usize,
    moved: Instant,
}

impl Default for Lanes {
    fn default() -> Self {
        Self::new(std::thread::available_parallelism().map_or(1, usize::from))
    }
}

impl Lanes {
    fn new(free_lanes: usize) -> Self {
        Self(Arc::new(Queue { jobs: VecDeque::new(), free_lanes, taken: 0, moved: Instant::now() }.into()))
    }

    /// Has the job run, and waits for the `outcome` that it brings about.
    pub(super) async fn run<T>(
        &self,
        job: impl FnOnce() + Send + 'static,
        outcome: impl Future<Output = T>,
    ) -> T {
        let (number, mut outcome) = (self.submit(Box::new(job)), std::pin::pin!(outcome));
        while locked(&self.0).taken < number {
            if let Ok(outcome) = tokio::time::timeout(PATIENCE, &mut outcome).await {
                return outcome;
            }
            let mut queue = locked(&self.0);
            // The lanes are held up, by a hook perhaps. These jobs do not count as the queue moving.
            if queue.moved.elapsed() > STANDSTILL {
                queue.taken += queue.jobs.len();
                queue.jobs.drain(..).for_each(|job| drop(spawn_blocking(job)));
            }
        }
        outcome.await
    }

    /// Returns the job's number, from 1.
    fn submit(&self, job: Job) -> usize {
        let mut queue = locked(&self.0);
        queue.jobs.push_back(job);
        if let Some(left) = queue.free_lanes.checked_sub(1) {
            queue.free_lanes = left;
            let shared = Arc::clone(&self.0);
            spawn_blocking(move || {
                while let Some(job) = take(&shared) {
                    let _ = catch_unwind(AssertUnwindSafe(job));
                }
            });
        }
        queue.taken + queue.jobs.len()
    }
}

/// The next job. Without one, the caller's lane is free again.
fn take(queue: &Mutex<Queue>) -> Option<Job> {
    let mut queue = locked(queue);
    let job = queue.jobs.pop_front();
    match job {
        Some(_) => (queue.taken, queue.moved) = (queue.taken + 1, Instant::now()),
        None => queue.free_lanes += 1,
    }
    job
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_job_that_waits_or_panics_holds_up_no_other() {
        let lanes = Lanes::new(1);
        let ((release, released), (finish, finished)) = (oneshot::channel(), oneshot::channel());
        let waiting = lanes.run(move || finish.send(released.blocking_recv()).unwrap(), finished);
        let releasing = lanes.run(move || release.send(7).unwrap(), std::future::pending::<()>());
        tokio::select! {
            biased;
            outcome = waiting => assert_eq!(outcome, Ok(Ok(7))),
            () = releasing => {}
        }

        let (unused, dropped) = oneshot::channel::<()>();
        assert!(lanes.run(move || panic!("{unused:?}"), dropped).await.is_err());
        let (answer, answered) = oneshot::channel();
        assert_eq!(lanes.run(move || answer.send(1).unwrap(), answered).await, Ok(1));
    }
}
