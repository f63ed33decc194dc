//! What a session has refused, shared by all its processes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use hexward_core::call::SessionId;
use hexward_core::classifier::Likeness;
use hexward_core::redact::Redactor;
use hexward_env::{Places, files};

use crate::Error;

/// The latest ones count, so that a long session stays quick.
const TAIL_BYTES: u64 = 8 << 10;

pub(super) struct Refusals(PathBuf);

impl Refusals {
    pub(super) fn of(places: &Places, session: &SessionId) -> Self {
        Self(places.session_dir(session).join("refused.jsonl"))
    }

    pub(super) fn read(&self) -> Result<Vec<Likeness>, Error> {
        let lines = self.tail().map_err(Error::file(&self.0))?;
        Ok(lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    pub(super) fn add(&self, likenesses: &[Likeness]) -> Result<(), Error> {
        self.append(likenesses).map_err(Error::file(&self.0))
    }

    fn tail(&self) -> io::Result<Vec<u8>> {
        let mut file = match File::open(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            opened => opened?,
        };
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        let mut tail = Vec::new();
        file.read_to_end(&mut tail)?;
        Ok(tail)
    }

    fn append(&self, likenesses: &[Likeness]) -> io::Result<()> {
        let mut lines = self.tail()?;
        let known = lines.len();
        for likeness in likenesses.iter().take(16) {
            let mut value = serde_json::to_value(likeness)?;
            Redactor::new().value(&mut value);
            let line = format!("\n{value}");
            if memchr::memmem::find(&lines, line.as_bytes()).is_none() {
                lines.extend(line.bytes());
            }
        }
        let Some(new) = lines.get(known..).filter(|new| !new.is_empty()) else { return Ok(()) };
        self.0.parent().map_or(Ok(()), files::make_private_folder)?;
        File::options().append(true).create(true).open(&self.0)?.write_all(new)
    }
}
