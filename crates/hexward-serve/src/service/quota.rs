//! How much each tenant may ask of one replica, so that none can crowd out the others.
//!
//! Each role has its own share. An agent's flood must not shut out the people who can stop it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::http::StatusCode;

use super::{Caller, Service};
use crate::model::{Role, Tenant};
use crate::problem::Problem;
use crate::{Error, locked};

/// Each request under way has a thread. These are allowed beside the commands and asks of `concurrency`.
const MAX_SHORT_REQUESTS: u32 = 256;
/// Each may take 16 MB.
const MAX_UPLOADS: u32 = 16;
/// Counting sessions takes one part in so many of the time.
const COUNTING_PART: u32 = 10;
/// Of answers that their clients have not taken, and of files that are being read whole.
const MAX_BUFFERED_BYTES: u64 = 256 << 20;
/// What a stored object, such as a session, counts as in the log's quota. Its files take far more than its records.
const OBJECT_BYTES: u64 = 16 << 10;
const DAY_SECONDS: f64 = 86_400.0;

#[derive(Default)]
pub(crate) struct RequestQuotas(Mutex<HashMap<(String, u8), Usage>>);

struct Usage {
    rate: Bucket,
    requests: Arc<AtomicU64>,
    uploads: Arc<AtomicU64>,
    concurrency: Arc<AtomicU64>,
    buffered: Buffered,
    log: Bucket,
    /// The bytes that were recorded since `log` was last looked at.
    logged: Arc<AtomicU64>,
    sessions: Arc<Mutex<Option<SessionCount>>>,
}

/// How many sessions were open at a moment, and have been opened here since.
struct SessionCount {
    open: usize,
    holds_until: Instant,
}

/// Given back when it is dropped.
#[must_use]
pub(crate) struct Slot(Arc<AtomicU64>, u64);

/// Counts the bytes that the service holds in its own memory for a tenant.
#[derive(Clone, Default)]
pub(super) struct Buffered(Arc<AtomicU64>);

impl RequestQuotas {
    pub(crate) fn request(&self, tenant: &Tenant, role: Role) -> Result<Slot, Problem> {
        let rate = tenant.profile.rate;
        self.with(tenant, role, |usage| {
            if rate > 0 && !usage.rate.take(rate.into(), Instant::now()) {
                let error = format!(
                    "the tenant's quota is {rate} requests a second; slow down, or ask the operator for more"
                );
                return Err(Problem::too_many(error));
            }
            if usage.buffered.0.load(Ordering::Relaxed) > MAX_BUFFERED_BYTES {
                return Err(Problem::too_many(format!(
                    "over {} MB of answers wait for the tenant's clients; read them, or hang up",
                    MAX_BUFFERED_BYTES >> 20
                )));
            }
            Slot::take(
                &usage.requests,
                MAX_SHORT_REQUESTS.saturating_add(tenant.profile.concurrency),
                "requests",
            )
        })
    }

    pub(crate) fn upload(&self, tenant: &Tenant, role: Role) -> Result<Slot, Problem> {
        self.with(tenant, role, |usage| Slot::take(&usage.uploads, MAX_UPLOADS, "large requests"))
    }

    /// For a command that runs, or an ask that waits.
    pub(crate) fn concurrency(&self, tenant: &Tenant, role: Role) -> Result<Slot, Problem> {
        self.with(tenant, role, |usage| {
            Slot::take(&usage.concurrency, tenant.profile.concurrency, "commands and asks")
        })
    }

    pub(super) fn buffered(&self, tenant: &Tenant, role: Role) -> Buffered {
        self.with(tenant, role, |usage| usage.buffered.clone())
    }

    /// Where a log is to count the bytes that it takes.
    pub(super) fn log_counter(&self, tenant: &Tenant, role: Role) -> Arc<AtomicU64> {
        self.with(tenant, role, |usage| usage.logged.clone())
    }

    pub(super) fn count_objects(&self, tenant: &Tenant, role: Role, count: usize) {
        self.log_counter(tenant, role).fetch_add(count as u64 * OBJECT_BYTES, Ordering::Relaxed);
    }

    /// A record is never left out, so it is the next call that is refused.
    pub(super) fn require_room_in_log(&self, tenant: &Tenant, role: Role) -> Result<(), Problem> {
        let megabytes = tenant.profile.quotas.daily_log_mb;
        let daily = f64::from(megabytes) * f64::from(1 << 20);
        let is_spent = self.with(tenant, role, |usage| {
            usage.log.drain(daily / DAY_SECONDS, Instant::now());
            let logged = usage.logged.swap(0, Ordering::Relaxed) as f64;
            usage.log.spent = if megabytes == 0 { 0.0 } else { usage.log.spent + logged };
            usage.log.spent > daily
        });
        if is_spent {
            return Err(exceeded(format!(
                "the tenant's calls have used up its quota of {megabytes} MB of audit log a day; slow down, or ask the operator to raise --daily-log-mb"
            )));
        }
        Ok(())
    }

    /// Has `add` store a session if there is room for one. `count` reads every session that is still kept, so while
    /// there is room it is called only as often as takes a small part of the time.
    pub(super) fn add_session(
        &self,
        tenant: &Tenant,
        count: impl FnOnce() -> Result<usize, Error>,
        add: impl FnOnce() -> Result<bool, Error>,
    ) -> Result<bool, Problem> {
        let most = tenant.profile.quotas.sessions as usize;
        let sessions = self.with(tenant, Role::Agent, |usage| usage.sessions.clone());
        let (mut sessions, now) = (locked(&sessions), Instant::now());
        let known = match sessions.take().filter(|known| known.open < most && known.holds_until > now) {
            Some(known) => known,
            None => SessionCount { open: count()?, holds_until: now + now.elapsed() * COUNTING_PART },
        };
        if known.open >= most {
            return Err(exceeded(format!(
                "the tenant's quota of open sessions is {most}; end one with DELETE /v1/sessions/ID, or ask the operator to raise --sessions"
            )));
        }
        *sessions = Some(SessionCount { open: known.open + 1, ..known });
        Ok(add()?)
    }

    fn with<T>(&self, tenant: &Tenant, role: Role, act: impl FnOnce(&mut Usage) -> T) -> T {
        act(locked(&self.0).entry((tenant.name.clone(), role as u8)).or_insert_with(|| Usage {
            rate: Bucket { spent: 0.0, at: Instant::now() },
            requests: Arc::default(),
            uploads: Arc::default(),
            concurrency: Arc::default(),
            buffered: Buffered::default(),
            log: Bucket { spent: 0.0, at: Instant::now() },
            logged: Arc::default(),
            sessions: Arc::default(),
        }))
    }
}

impl Service {
    /// Counts objects that the caller is about to have stored, with the records of their coming and going.
    pub(crate) fn charge_for_objects(&self, caller: &Caller, count: usize) -> Result<(), Problem> {
        let (tenant, role) = (&*caller.tenant, caller.token.role);
        self.quotas.require_room_in_log(tenant, role)?;
        self.quotas.count_objects(tenant, role, count);
        Ok(())
    }
}

impl Buffered {
    /// For what is in memory already, and cannot be refused any more.
    pub(super) fn add(&self, bytes: u64) -> Slot {
        self.0.fetch_add(bytes, Ordering::Relaxed);
        Slot(Arc::clone(&self.0), bytes)
    }

    /// Leaves most of the room for the answers, which can be several times as large.
    pub(super) fn try_add(&self, bytes: u64) -> Option<Slot> {
        let slot = Slot(Arc::clone(&self.0), bytes);
        (self.0.fetch_add(bytes, Ordering::Relaxed) < MAX_BUFFERED_BYTES / 4).then_some(slot)
    }
}

/// For a quota that a moment's wait does not restore.
fn exceeded(error: String) -> Problem {
    Problem::new(StatusCode::TOO_MANY_REQUESTS, "quota_exceeded", error)
}

impl Slot {
    fn take(count: &Arc<AtomicU64>, most: u32, what: &str) -> Result<Self, Problem> {
        let slot = Self(Arc::clone(count), 1);
        if count.fetch_add(1, Ordering::Relaxed) >= u64::from(most) {
            return Err(Problem::too_many(format!(
                "the tenant may have {most} {what} under way at once; wait for one to end"
            )));
        }
        Ok(slot)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

/// What has been spent, which drains away with time.
struct Bucket {
    spent: f64,
    at: Instant,
}

impl Bucket {
    fn drain(&mut self, per_second: f64, now: Instant) {
        self.spent = (self.spent - now.duration_since(self.at).as_secs_f64() * per_second).max(0.0);
        self.at = now;
    }

    /// Takes one of a second's worth of requests.
    fn take(&mut self, rate: f64, now: Instant) -> bool {
        self.drain(rate, now);
        self.spent = self.spent.min(rate);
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
