//! Where there is no sandbox, there is no quota on what it uses.

use super::QuotaTerms;

/// One tenant's quota.
pub struct Quota;

/// Room on the disk for a write that is under way.
pub struct Reservation;

#[expect(missing_docs, reason = "as on Linux")]
impl Quota {
    pub fn new(_: &str, _: QuotaTerms) -> Self {
        Self
    }

    pub fn weaknesses() -> Vec<String> {
        vec!["the quota on disk holds only on Linux".into()]
    }

    pub fn set(&self, _: QuotaTerms) {}

    pub fn is_busy(&self) -> bool {
        false
    }

    pub fn reserve_disk(&self, _: u64) -> Result<Reservation, String> {
        Ok(Reservation)
    }
}
