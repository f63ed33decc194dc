//! The public keys that a trail has had.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;

use super::PublicKey;
use crate::AuditError;

/// A key that was replaced. It vouches for nothing that is dated later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetiredKey {
    /// Its public half.
    pub key: PublicKey,
    /// When the rotation that replaced it was complete.
    pub retired_at: Timestamp,
}

/// As text, the present key is the first line, and each further line is `KEY retired TIME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyHistory {
    /// The key that signs now.
    pub current: PublicKey,
    /// The oldest first.
    pub retired: Vec<RetiredKey>,
}

impl KeyHistory {
    /// The latest time that this key can vouch for, if it is one of these.
    pub(crate) fn valid_until(&self, key: &PublicKey) -> Option<Timestamp> {
        let retired = || self.retired.iter().filter(|old| old.key == *key).map(|old| old.retired_at).min();
        if self.current == *key { Some(Timestamp::MAX) } else { retired() }
    }
}

impl From<PublicKey> for KeyHistory {
    fn from(current: PublicKey) -> Self {
        Self { current, retired: Vec::new() }
    }
}

impl fmt::Display for RetiredKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} retired {:.6}", self.key, self.retired_at)
    }
}

impl FromStr for RetiredKey {
    type Err = AuditError;

    fn from_str(line: &str) -> Result<Self, AuditError> {
        let (key, time) = line.trim().split_once(" retired ").ok_or(AuditError::NotAPublicKey)?;
        Ok(Self { key: key.parse()?, retired_at: time.parse().map_err(|_| AuditError::NotAPublicKey)? })
    }
}

impl fmt::Display for KeyHistory {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.current.fmt(out)?;
        self.retired.iter().try_for_each(|old| write!(out, "\n{old}"))
    }
}

impl FromStr for KeyHistory {
    type Err = AuditError;

    fn from_str(text: &str) -> Result<Self, AuditError> {
        let mut lines = text.trim().lines();
        let current = lines.next().unwrap_or_default().parse()?;
        Ok(Self { current, retired: lines.map(str::parse).collect::<Result<_, _>>()? })
    }
}
