//! The ways in which a record can have been tampered with.

use std::fmt;

use serde::Serialize;

/// What verification found wrong. Record numbers are `seq` values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "fault", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are record numbers, explained with each variant")]
pub enum Fault {
    /// The bytes of `record` are not those that were written.
    Edited { record: u64 },
    /// A line that is no part of the chain stands where `record` belongs.
    Inserted { record: u64 },
    /// The records from `record` to `last` are missing, and later ones are there.
    Removed { record: u64, last: u64 },
    /// `record` stands later in the log than it should.
    Reordered { record: u64 },
    /// The log stops before `record`, though a signed head reaches `last`.
    CutOff { record: u64, last: u64 },
    /// The hashes were computed anew from `record` on, or from a later one where only the head shows it.
    Rebuilt { record: u64 },
    /// The chain differs at or before `record` from a head that was sent away earlier.
    Rewritten { record: u64 },
    /// The session's head is gone.
    HeadMissing,
    /// The session's head was changed, or made with another key.
    HeadForged,
    /// The session is known to have existed, and is gone without a note of pruning.
    Deleted,
    /// The ledger does not know the session, so the ledger was put back to an earlier state.
    Unlisted,
    /// A file in the audit folder is not a session's log.
    Foreign,
    /// The log cannot be read.
    Unreadable { cause: String },
    /// Nothing here is signed with the key that was expected.
    WrongKey,
    /// A bundle's signature does not cover what the bundle holds, or its end is missing.
    BundleAltered,
    /// A bundle holds something that is dated after the retirement of the key that signed it.
    RetiredKey,
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Edited { record } => write!(out, "record {record} was edited"),
            Self::Inserted { record } => write!(out, "a line was inserted where record {record} belongs"),
            Self::Removed { record, last } if record == last => write!(out, "record {record} was removed"),
            Self::Removed { record, last } => write!(out, "records {record} to {last} were removed"),
            Self::Reordered { record } => write!(out, "record {record} was moved: the records are reordered"),
            Self::CutOff { record, last } => {
                write!(
                    out,
                    "the tail was cut off from record {record} on: a signed head reaches record {last}"
                )
            }
            Self::Rebuilt { record } => write!(out, "the chain was rebuilt from record {record} on"),
            Self::Rewritten { record } => {
                write!(
                    out,
                    "the log was rewritten: at record {record} it differs from a head sent away earlier"
                )
            }
            Self::HeadMissing => out.write_str("the signed head is missing"),
            Self::HeadForged => out.write_str("the signed head was changed, or made with another key"),
            Self::Deleted => out.write_str("the session was deleted, and no note says that it was pruned"),
            Self::Unlisted => out.write_str("the ledger does not list this session"),
            Self::Foreign => out.write_str("this is not a hexward audit log; move it out of the folder"),
            Self::Unreadable { cause } => write!(out, "it cannot be read: {cause}"),
            Self::WrongKey => out.write_str("it was not made with the expected key"),
            Self::BundleAltered => out.write_str("the bundle was altered or cut short"),
            Self::RetiredKey => out.write_str("this is dated after the key that signed it was retired"),
        }
    }
}
