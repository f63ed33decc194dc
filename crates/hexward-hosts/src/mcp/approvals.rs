//! The tool definitions that have been approved, kept in hexward's state folder: one file for each tool.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use hexward::Places;
use hexward_env::files::Draft;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::catalog::Listing;
use super::name::ServerName;
use crate::error::Error;
use crate::tools::mcp_spelling;

const VERSION: u64 = 1;
/// Several are kept, since projects may run different releases of a server under one name.
const MOST_KEPT: usize = 16;
/// The model never sees these, and they may differ from one list to the next.
const IGNORED_FIELDS: [&str; 2] = ["_meta", "icons"];

/// A digest of each field of a definition. A tool that is not listed has no fields.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint(BTreeMap<String, String>);

impl Fingerprint {
    pub fn of(definition: Option<&Value>) -> Self {
        let fields = definition.and_then(Value::as_object).into_iter().flatten();
        let digests =
            fields.filter(|(name, _)| !IGNORED_FIELDS.contains(&name.as_str())).map(|(name, field)| {
                let mut field = field.clone();
                field.sort_all_objects();
                (name.clone(), hexward_env::sha256(field.to_string()))
            });
        Self(digests.collect())
    }

    fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a String> {
        self.0.keys().chain(other.0.keys()).filter(|name| self.0.get(*name) != other.0.get(*name))
    }
}

/// How a tool's definition stands to what was approved.
#[derive(Clone, PartialEq)]
pub enum Standing {
    New,
    Approved,
    /// The names of the fields that differ.
    Changed(BTreeSet<String>),
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}. It holds a tool's approved definitions; a person can mend or remove it.", .file.display())]
pub struct StoreError {
    file: PathBuf,
    problem: String,
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::input(error)
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    version: u64,
    /// Oldest first.
    approved: Vec<Fingerprint>,
    /// What waits for `--accept`: a definition, or null for a tool that is no longer listed.
    #[serde(default)]
    waiting: Vec<Value>,
}

/// The approvals of one tool.
pub struct Approvals {
    folder: PathBuf,
    file: PathBuf,
}

impl Approvals {
    pub fn of(places: &Places, server: &ServerName, tool: &str) -> Self {
        let folder = places.state_dir().join("mcp").join(server.to_string());
        // The digest keeps apart names that are long, or differ only in case.
        let name = mcp_spelling(tool);
        Self { file: folder.join(format!("{name:.64}-{:.16}.json", hexward_env::sha256(&name))), folder }
    }

    pub fn standing(&self, listing: &Listing) -> Result<Standing, StoreError> {
        let record = self.read()?;
        let Some(last) = record.approved.last() else { return Ok(Standing::New) };
        let latest = Fingerprint::of(listing.latest.as_deref());
        let unknown = listing.versions.iter().chain([&latest]).filter(|seen| !record.approved.contains(seen));
        let fields: BTreeSet<String> = unknown.flat_map(|seen| seen.differences(last)).cloned().collect();
        Ok(if fields.is_empty() { Standing::Approved } else { Standing::Changed(fields) })
    }

    pub fn cover(&self, definition: Option<&Value>) -> Result<bool, StoreError> {
        Ok(self.read()?.approved.contains(&Fingerprint::of(definition)))
    }

    pub fn approve(&self, definition: Option<&Value>) -> Result<(), StoreError> {
        let (mut record, fingerprint) = (self.read()?, Fingerprint::of(definition));
        record.approved.retain(|approved| *approved != fingerprint);
        record.approved.push(fingerprint);
        record.approved.drain(..record.approved.len().saturating_sub(MOST_KEPT));
        record.waiting.clear();
        self.write(record)
    }

    /// Keeps the unapproved definition that a call was refused for.
    pub fn hold(&self, definition: Option<&Value>) -> Result<(), StoreError> {
        self.write(Record { waiting: vec![definition.cloned().unwrap_or_default()], ..self.read()? })
    }

    pub fn held(&self) -> Result<Option<Value>, StoreError> {
        Ok(self.read()?.waiting.pop())
    }

    fn read(&self) -> Result<Record, StoreError> {
        let bytes = match fs::read(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Record::default()),
            other => other.map_err(|error| self.fault(error))?,
        };
        let record: Value = serde_json::from_slice(&bytes).map_err(|error| self.fault(error))?;
        if record.get("version") != Some(&VERSION.into()) {
            return Err(self.fault("another version of hexward wrote this file"));
        }
        serde_json::from_value(record).map_err(|error| self.fault(error))
    }

    /// Of two gateways that write at once one wins whole, and the other's approval is asked for again.
    fn write(&self, record: Record) -> Result<(), StoreError> {
        let replace = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            Draft::of_own(&self.file)?
                .commit_with(&serde_json::to_vec(&Record { version: VERSION, ..record })?)
        };
        replace().map_err(|error| self.fault(error))
    }

    fn fault(&self, problem: impl ToString) -> StoreError {
        StoreError { file: self.file.clone(), problem: problem.to_string() }
    }
}
