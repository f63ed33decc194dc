//! Records in other programs' formats, streamed.

mod csv;
mod ocsf;
mod report;

use std::io::Write;

use super::forward::host_name;
use crate::{AuditError, Filter, Finding, Trail};

/// A format for [`Trail::export`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// The records as they are stored.
    JsonLines,
    /// RFC 4180, with a header, and with no cell that a spreadsheet would run.
    Csv,
    /// One OCSF 1.6.0 event on each line.
    Ocsf,
}

impl Trail {
    /// Writes the records that the filter admits, and returns the files that could not be read in full.
    pub fn export(
        &self,
        format: Format,
        filter: Filter,
        mut out: impl Write,
    ) -> Result<Vec<Finding>, AuditError> {
        let mut reader = self.reader(filter);
        let skipped = match format {
            Format::JsonLines => reader.read(|record| writeln!(out, "{}", record.json()))?,
            Format::Csv => {
                let mut table = csv::Table::new(&mut out).map_err(AuditError::Output)?;
                let skipped = reader.read(|record| table.add(record))?;
                table.finish().map_err(AuditError::Output)?;
                skipped
            }
            Format::Ocsf => {
                let host = host_name();
                reader.read(|record| writeln!(out, "{}", ocsf::line(record, &host)))?
            }
        };
        out.flush().map_err(AuditError::Output)?;
        Ok(skipped)
    }
}
