//! The name of a finished call's folder. It holds all that choosing and removing calls needs, so that the folder's
//! listing is the index.

use std::ffi::OsStr;

use hexward_env::Sha256;

use crate::record::Summary;
use crate::state::Time;

/// `TIME-ID-PROJECT-SESSION-BYTES-SORT`
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) ended: Time,
    pub(crate) size: u64,
}

/// A short name for a project or a session.
pub(crate) fn key(name: impl AsRef<OsStr>) -> String {
    hex::encode(Sha256::digest(name.as_ref().as_encoded_bytes()).first_chunk::<8>().unwrap_or(&[0; 8]))
}

impl Entry {
    pub(crate) fn name_for(summary: &Summary, size: u64, is_incidental: bool) -> String {
        let (call, sort) = match (summary.was_interrupted, is_incidental) {
            (true, _) => (&summary.call, "interrupted"),
            _ if !summary.call.undoes.is_empty() => (&summary.call, "undo"),
            (false, true) => (&summary.call, "incidental"),
            (false, false) => (&summary.call, "whole"),
        };
        format!(
            "{:020}-{}-{}-{}-{size}-{sort}",
            summary.ended,
            call.id,
            key(&call.project),
            key(&call.session)
        )
    }

    pub(super) fn parse(name: String) -> Option<Self> {
        let mut fields = name.split('-');
        let (ended, size) = (fields.next()?.parse().ok()?, fields.nth(3)?.parse().ok()?);
        Some(Self { name, ended, size })
    }

    pub(crate) fn id(&self) -> &str {
        self.field(1)
    }

    pub(crate) fn project(&self) -> &str {
        self.field(2)
    }

    pub(crate) fn session(&self) -> &str {
        self.field(3)
    }

    /// It has changed only rebuildable folders, or what git notes about unchanged files.
    pub(crate) fn is_incidental(&self) -> bool {
        self.field(5) == "incidental"
    }

    pub(crate) fn may_be_undo(&self) -> bool {
        matches!(self.field(5), "undo" | "interrupted")
    }

    fn field(&self, position: usize) -> &str {
        self.name.split('-').nth(position).unwrap_or_default()
    }
}
