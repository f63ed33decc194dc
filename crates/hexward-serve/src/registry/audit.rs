//! A tenant's audit log, wherever it is kept. Writing and verifying it are the library's business.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::sync::{Arc, Mutex};

use hexward::{Places, SessionId};
use hexward_audit::{External, KeyRing, Storage};
use serde::Deserialize;

use crate::store::{Chains, Postgres};
use crate::{Error, locked};

/// The logs of all tenants in one database, under one key.
pub(crate) struct DatabaseAudit {
    pub(super) database: Arc<Postgres>,
    pub(super) ring: Arc<KeyRing>,
    by_tenant: Mutex<HashMap<String, External>>,
}

impl DatabaseAudit {
    /// Fails unless the file holds the key that the database's records are signed with.
    pub(crate) fn open(database: Arc<Postgres>, key_file: &Path) -> Result<Self, Error> {
        let ring = KeyRing::open(key_file).map_err(Error::guard)?;
        database.propose_key(ring.newest().map_err(Error::guard)?)?;
        let audit = Self { database, ring: ring.into(), by_tenant: Mutex::default() };
        audit.with_present_keys("")?;
        Ok(audit)
    }

    /// For writing.
    pub(crate) fn storage(&self, tenant: &str) -> Result<External, Error> {
        if let Some(storage) = locked(&self.by_tenant).get(tenant) {
            return Ok(storage.clone());
        }
        let storage = self.with_present_keys(tenant)?;
        locked(&self.by_tenant).insert(tenant.to_owned(), storage.clone());
        Ok(storage)
    }

    /// For whatever reads heads.
    pub(crate) fn with_present_keys(&self, tenant: &str) -> Result<External, Error> {
        External::new(Arc::new(self.chains(tenant)), Arc::clone(&self.ring)).map_err(Error::guard)
    }

    pub(crate) fn chains(&self, tenant: &str) -> Chains {
        Chains { database: Arc::clone(&self.database), tenant: tenant.to_owned() }
    }
}

pub(crate) enum AuditReader {
    Files(Places),
    Database(Chains),
}

impl AuditReader {
    /// In the order of their names.
    pub(crate) fn sessions(&self) -> Result<Vec<SessionId>, Error> {
        let names = match self {
            Self::Files(places) => {
                let files = fs::read_dir(places.audit_dir()).into_iter().flatten().flatten();
                files
                    .filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned()))
                    .collect()
            }
            Self::Database(chains) => chains.chains().map_err(unreachable_database)?,
        };
        let mut sessions: Vec<SessionId> =
            names.into_iter().filter_map(|name| name.try_into().ok()).collect();
        sessions.sort();
        Ok(sessions)
    }

    /// Shows a session's records from the one after `seq` on, for as long as `visit` wants more.
    pub(crate) fn read(
        &self,
        session: &SessionId,
        mut seq: u64,
        visit: &mut dyn FnMut(u64, String) -> bool,
    ) -> Result<(), Error> {
        match self {
            Self::Files(places) => {
                let path = places.audit_dir().join(format!("{session}.jsonl"));
                read_file(&path, seq, visit).map_err(Error::file(&path))
            }
            Self::Database(chains) => loop {
                let lines = chains.lines(session.as_str(), seq, 100).map_err(unreachable_database)?;
                let Some(&(last, _)) = lines.last() else { return Ok(()) };
                if !lines.into_iter().all(|(seq, line)| visit(seq, line)) {
                    return Ok(());
                }
                seq = last;
            },
        }
    }
}

/// A torn line is passed over. Whether all is in order is for verification to say.
fn read_file(path: &Path, after: u64, visit: &mut dyn FnMut(u64, String) -> bool) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Numbered {
        seq: u64,
    }
    let mut log = BufReader::new(File::open(path)?);
    // Record n never stands before line n.
    for _ in 0..after {
        if log.skip_until(b'\n')? == 0 {
            return Ok(());
        }
    }
    for line in log.split(b'\n') {
        if let Ok(line) = String::from_utf8(line?)
            && let Ok(Numbered { seq }) = serde_json::from_str(&line)
            && seq > after
            && !visit(seq, line)
        {
            break;
        }
    }
    Ok(())
}

fn unreachable_database(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| Error::Database(error.to_string()))
}
