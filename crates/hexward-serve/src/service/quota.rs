//! What each tenant may use of one replica, so that none can crowd out the others.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::locked;
use crate::model::Tenant;
use crate::problem::Problem;

/// Each request under way has a thread. These are allowed beside the commands and asks of `concurrency`.
const MAX_SHORT_REQUESTS: u32 = 256;
/// Each may take 16 MB.
const MAX_UPLOADS: u32 = 16;

#[derive(Default)]
pub(crate) struct Quotas(Mutex<HashMap<String, Usage>>);

struct Usage {
    bucket: Bucket,
    requests: Arc<AtomicU32>,
    uploads: Arc<AtomicU32>,
    concurrency: Arc<AtomicU32>,
}

/// Given back when it is dropped.
#[must_use]
pub(crate) struct Slot(Arc<AtomicU32>);

impl Quotas {
    pub(crate) fn request(&self, tenant: &Tenant) -> Result<Slot, Problem> {
        let rate = tenant.profile.rate;
        self.with(tenant, |usage| {
            if rate > 0 && !usage.bucket.take(rate.into(), Instant::now()) {
                let error = format!(
                    "the tenant's quota is {rate} requests a second; slow down, or ask the operator for more"
                );
                return Err(Problem::too_many(error));
            }
            Slot::take(
                &usage.requests,
                MAX_SHORT_REQUESTS.saturating_add(tenant.profile.concurrency),
                "requests",
            )
        })
    }

    pub(crate) fn upload(&self, tenant: &Tenant) -> Result<Slot, Problem> {
        self.with(tenant, |usage| Slot::take(&usage.uploads, MAX_UPLOADS, "large requests"))
    }

    /// For a command that runs, or an ask that waits.
    pub(crate) fn concurrency(&self, tenant: &Tenant) -> Result<Slot, Problem> {
        self.with(tenant, |usage| {
            Slot::take(&usage.concurrency, tenant.profile.concurrency, "commands and asks")
        })
    }

    fn with<T>(&self, tenant: &Tenant, act: impl FnOnce(&mut Usage) -> T) -> T {
        act(locked(&self.0).entry(tenant.name.clone()).or_insert_with(|| Usage {
            bucket: Bucket { spent: 0.0, at: Instant::now() },
            requests: Arc::default(),
            uploads: Arc::default(),
            concurrency: Arc::default(),
        }))
    }
}

impl Slot {
    fn take(count: &Arc<AtomicU32>, most: u32, what: &str) -> Result<Self, Problem> {
        let slot = Self(Arc::clone(count));
        if count.fetch_add(1, Ordering::Relaxed) >= most {
            return Err(Problem::too_many(format!(
                "the tenant may have {most} {what} under way at once; wait for one to end"
            )));
        }
        Ok(slot)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Holds one second's worth of requests.
struct Bucket {
    spent: f64,
    at: Instant,
}

impl Bucket {
    fn take(&mut self, rate: f64, now: Instant) -> bool {
        self.spent = (self.spent - now.duration_since(self.at).as_secs_f64() * rate).clamp(0.0, rate);
        self.at = now;
        let has_room = self.spent + 1.0 <= rate;
        self.spent += f64::from(u8::from(has_room));
        has_room
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_bucket_refills_at_its_rate_and_saves_up_one_second() {
        let start = Instant::now();
        let mut bucket = Bucket { spent: 0.0, at: start };
        let mut taken_at =
            |millis| (0..100).filter(|_| bucket.take(8.0, start + Duration::from_millis(millis))).count();
        assert_eq!([taken_at(0), taken_at(250), taken_at(60_000)], [8, 2, 8]);
    }
}
