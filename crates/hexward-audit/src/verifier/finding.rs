//! What verifying or reading found.

use std::fmt;
use std::path::{Path, PathBuf};

use hexward_core::text::printable;
use serde::{Serialize, Serializer};

use crate::Fault;
use crate::chain::{Checked, LEDGER};

/// A fault and its place. It displays as one line that is safe for a terminal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The session; `@ledger` for the ledger; none for a file that is neither.
    pub session: Option<String>,
    /// The file.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// The line of that file, from 1.
    pub line: Option<u64>,
    /// What is wrong.
    #[serde(flatten)]
    pub fault: Fault,
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl Finding {
    pub(crate) fn of_file(path: impl Into<PathBuf>, fault: Fault) -> Self {
        Self { session: None, path: path.into(), line: None, fault }
    }

    pub(crate) fn of_chain(chain: &str, path: impl Into<PathBuf>, line: Option<u64>, fault: Fault) -> Self {
        Self { session: Some(chain.to_owned()), path: path.into(), line, fault }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let whose = match self.session.as_deref() {
            Some(LEDGER) => "the ledger of sessions: ".to_owned(),
            Some(session) => format!("session {session}: "),
            None => String::new(),
        };
        out.write_str(&printable(&format!("{}{line}: {whose}{}", self.path.display(), self.fault)))
    }
}

/// The outcome of verifying a trail or a bundle.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
#[must_use]
pub struct Verification {
    /// How many sessions were checked.
    pub sessions: u64,
    /// How many of their records are sound, up to each one's first fault.
    pub records: u64,
    /// How many heads from outside they were compared with.
    pub heads: u64,
    /// The first fault of each log that has one.
    pub findings: Vec<Finding>,
    /// The sessions in which a killed writer left a torn line. That is not tampering, and no record is lost.
    pub torn: Vec<String>,
    /// Files in the audit folder that do not even claim to be logs. They are not counted as faults.
    pub strangers: Vec<Finding>,
}

impl Verification {
    /// Whether nothing was tampered with.
    pub fn is_whole(&self) -> bool {
        self.findings.is_empty()
    }

    /// Adds a chain's numbers, and hands back its fault.
    pub(crate) fn count(&mut self, chain: &str, checked: Checked) -> Option<(u64, Fault)> {
        if chain != LEDGER {
            self.sessions += 1;
            self.records += checked.reached.seq;
        }
        if checked.torn_lines > 0 && checked.fault.is_none() {
            self.torn.push(chain.to_owned());
        }
        checked.fault
    }
}
