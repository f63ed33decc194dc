//! How much of the disk a tenant has, without a file system's own quotas, which need root and a mount option.
//!
//! A walk gives the true figure, but is slow. In between, all that its file systems lose is put down to the tenant,
//! whoever wrote it. That estimate refuses nothing: it only says when to walk again.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, TryLockError};
use std::time::{Duration, Instant};

use hexward_undo::{Config, Store};

use super::walk::{LEAST_BYTES, Walk};
use super::{QuotaTerms, locked};

/// Undo's finished calls give way to the tenant's files, down to one part in so many of the quota.
const UNDO_PART: u64 = 10;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);
/// Routine walks take one part in so many of the time.
const WALKING_PART: u32 = 20;
/// A walk that takes less is made whenever it might matter.
const CHEAP_WALK: Duration = Duration::from_millis(50);

pub(super) struct Disk {
    ledger: Mutex<Ledger>,
    walking: Mutex<()>,
    reserved: Arc<AtomicU64>,
    /// How many calls undo has forgotten to make room.
    forgotten: AtomicU64,
}

struct Ledger {
    terms: QuotaTerms,
    file_systems: Vec<FileSystem>,
    /// All that they have ever lost. What is freed is not taken off, since it may be a neighbour's.
    consumed: u64,
    last: Option<Measurement>,
}

struct FileSystem {
    device: u64,
    folder: PathBuf,
    /// Bytes and inodes.
    free: Option<(u64, u64)>,
}

#[derive(Clone, Copy)]
pub(super) struct Measurement {
    pub(super) limit: u64,
    /// Without the log and undo's finished calls.
    pub(super) bytes: u64,
    /// The same without the rest of undo's store, which grows when files are deleted.
    pub(super) own_bytes: u64,
    pub(super) largest_file: u64,
    pub(super) began: Instant,
    pub(super) took: Duration,
    is_too_deep: bool,
    consumed_before: u64,
}

/// The last measurement, and what has been written to its file systems since it began.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub(super) measured: Measurement,
    pub(super) growth: u64,
}

/// Room on the disk for a write that is under way.
pub struct Reservation(Arc<AtomicU64>, u64);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

impl Measurement {
    pub(super) fn room(&self) -> u64 {
        if self.is_too_deep { 0 } else { self.limit.saturating_sub(self.bytes) }
    }

    pub(super) fn is_old(&self) -> bool {
        self.began.elapsed() > SHORTEST_INTERVAL.max(self.took * WALKING_PART)
    }

    pub(super) fn describe(&self) -> String {
        let limit = self.limit >> 20;
        match self.is_too_deep {
            true => format!(
                "the tenant's folders are nested too deeply to be measured for its disk quota of {limit} MB"
            ),
            false => {
                format!("the tenant's files take {} MB of its disk quota of {limit} MB", self.bytes >> 20)
            }
        }
    }
}

impl Estimate {
    pub(super) fn room(&self) -> u64 {
        self.measured.room().saturating_sub(self.growth)
    }
}

impl Disk {
    pub(super) fn new(terms: QuotaTerms) -> Self {
        let ledger = Mutex::new(Ledger { terms, file_systems: Vec::new(), consumed: 0, last: None });
        Self { ledger, walking: Mutex::default(), reserved: Arc::default(), forgotten: AtomicU64::new(0) }
    }

    pub(super) fn set(&self, terms: QuotaTerms) {
        let mut ledger = locked(&self.ledger);
        if (&terms.folders, terms.limits.disk_mb) != (&ledger.terms.folders, ledger.terms.limits.disk_mb) {
            (ledger.last, ledger.file_systems) = (None, Vec::new());
        }
        ledger.terms = terms;
    }

    pub(super) fn devices(&self) -> Vec<u64> {
        locked(&self.ledger).file_systems.iter().map(|file_system| file_system.device).collect()
    }

    pub(super) fn forgotten_calls(&self) -> u64 {
        self.forgotten.load(Ordering::Relaxed)
    }

    /// `None` before the first walk, and without a limit.
    pub(super) fn estimate(&self) -> Option<Estimate> {
        let mut ledger = locked(&self.ledger);
        let measured = ledger.last?;
        Some(Estimate { measured, growth: ledger.poll().saturating_sub(measured.consumed_before) })
    }

    /// A measurement that can be trusted as to whether there is room for `wanted` bytes. `None` without a limit.
    pub(super) fn check(&self, wanted: u64, unnamed: &dyn Fn() -> u64) -> Option<Estimate> {
        let walk = || self.measure(unnamed, &mut || {}).map(|measured| Estimate { measured, growth: 0 });
        self.estimate().filter(|estimate| estimate.room() > wanted).or_else(walk)
    }

    /// The same for a command, whose files may grow by the room that is left. So what was deleted lately matters.
    pub(super) fn check_for_command(&self, unnamed: &dyn Fn() -> u64) -> Option<Measurement> {
        let cheap =
            self.estimate().map(|estimate| estimate.measured).filter(|measured| measured.took < CHEAP_WALK);
        self.check(cheap.map_or(0, |measured| measured.limit / 4 * 3), unnamed)
            .map(|estimate| estimate.measured)
    }

    pub(super) fn reserve(&self, bytes: u64, unnamed: &dyn Fn() -> u64) -> Result<Reservation, String> {
        // No more than this is ever asked for in earnest, and the sum cannot overflow.
        let bytes = bytes.clamp(LEAST_BYTES, 1 << 50);
        let wanted = self.reserved.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let reservation = Reservation(self.reserved.clone(), bytes);
        // With no command running, nothing else would notice a change from outside, or trim undo's store.
        if self.estimate().is_some_and(|estimate| estimate.measured.is_old()) {
            self.measure(unnamed, &mut || {});
        }
        match self.check(wanted, unnamed) {
            Some(Estimate { measured, .. }) if measured.room() < wanted => Err(format!(
                "{}, which leaves no room for {bytes} more bytes; delete files, or ask the operator to raise --disk-mb",
                measured.describe()
            )),
            _ => {
                self.count(bytes);
                Ok(reservation)
            }
        }
    }

    /// Adds known growth to the estimate. The free space does not show it if as much is freed at the same time.
    pub(super) fn count(&self, bytes: u64) {
        let mut ledger = locked(&self.ledger);
        ledger.consumed = ledger.consumed.saturating_add(bytes);
    }

    /// Walks, unless a walk that began later than this call has ended meanwhile. `None` without a limit.
    pub(super) fn measure(
        &self,
        unnamed: &dyn Fn() -> u64,
        meanwhile: &mut dyn FnMut(),
    ) -> Option<Measurement> {
        let asked = Instant::now();
        let _walking = loop {
            match self.walking.try_lock() {
                Ok(walking) => break walking,
                Err(TryLockError::Poisoned(walking)) => break walking.into_inner(),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            }
            meanwhile();
        };
        let mut ledger = locked(&self.ledger);
        if let Some(last) = ledger.last.filter(|last| last.began >= asked) {
            return Some(last);
        }
        let limit = ledger.terms.limits.disk_mb?.get().saturating_mul(1 << 20);
        ledger.find_file_systems();
        let (terms, began, consumed_before) = (ledger.terms.clone(), Instant::now(), ledger.poll());
        let was_full = ledger.last.is_some_and(|last| last.room() == 0);
        drop(ledger);

        let undo = Store::of(&terms.places, Config::default());
        // The log has a quota of its own, and a machine's folder holds only what hexward puts there.
        let apart = [
            undo.folder().into(),
            undo.finished_calls(),
            terms.places.audit_dir(),
            terms.places.state_dir().join("guests"),
        ];
        let mut walk = Walk::without(&apart, meanwhile);
        walk.leaves_folders_open = was_full;
        let own_bytes = unnamed() + terms.folders.iter().map(|folder| walk.bytes_in(folder)).sum::<u64>();
        let bytes = own_bytes + walk.bytes_in(undo.folder());
        let Walk { largest_file, is_too_deep, .. } = walk;
        let excess = walk
            .bytes_in(&undo.finished_calls())
            .saturating_sub(limit.saturating_sub(bytes).max(limit / UNDO_PART));
        let took = began.elapsed();
        if excess > 0 {
            // What cannot be removed now is tried again after the next walk.
            self.forgotten.fetch_add(undo.forget_largest(excess).unwrap_or(0), Ordering::Relaxed);
        }

        let measurement =
            Measurement { limit, bytes, own_bytes, largest_file, began, took, is_too_deep, consumed_before };
        let mut ledger = locked(&self.ledger);
        let is_current =
            (&terms.folders, terms.limits.disk_mb) == (&ledger.terms.folders, ledger.terms.limits.disk_mb);
        ledger.last = is_current.then_some(measurement);
        Some(measurement)
    }
}

impl Ledger {
    fn find_file_systems(&mut self) {
        for folder in &self.terms.folders {
            if let Ok(found) = rustix::fs::stat(folder)
                && self.file_systems.iter().all(|known| known.device != found.st_dev)
            {
                self.file_systems.push(FileSystem {
                    device: found.st_dev,
                    folder: folder.clone(),
                    free: None,
                });
            }
        }
    }

    /// Returns all that has been consumed by now.
    fn poll(&mut self) -> u64 {
        for file_system in &mut self.file_systems {
            let Ok(found) = rustix::fs::statvfs(&file_system.folder) else { continue };
            let (bytes, inodes) = (found.f_bfree.saturating_mul(found.f_frsize), found.f_ffree);
            if let Some(before) = file_system.free.replace((bytes, inodes)) {
                let for_names = before.1.saturating_sub(inodes).saturating_mul(LEAST_BYTES);
                self.consumed =
                    self.consumed.saturating_add(before.0.saturating_sub(bytes)).saturating_add(for_names);
            }
        }
        self.consumed
    }
}
