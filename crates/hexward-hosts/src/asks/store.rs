//! The asks that wait for a person, and the answers that wait for their call. Each is a file in hexward's state,
//! beyond the agent's reach.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hexward::permission::Needs;
use hexward::{Decision, Guard, Places, SessionId};
use hexward_env::files;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Question, covers};

const VERSION: u32 = 1;
/// The oldest go first, so that an agent cannot fill the disk with asks.
const MOST_WAITING: usize = 100;

#[derive(Clone, Copy)]
enum Stage {
    Waiting,
    Approved,
}

impl Stage {
    fn extension(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Approved => "approved",
        }
    }

    fn lifetime(self) -> Duration {
        Duration::from_secs(match self {
            Self::Waiting => 24 * 60 * 60,
            Self::Approved => 60 * 60,
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    /// Random, so that no call can be made to get the id of another.
    pub id: String,
    pub session: SessionId,
    /// The folder in which the session began.
    pub project: PathBuf,
    pub question: Question,
    /// The digest of the project and the whole question.
    key: String,
    pub reasons: Vec<String>,
    pub needs: Needs,
    pub suggested_rules: Vec<String>,
    pub approved_by: Option<String>,
}

impl Record {
    pub fn new(guard: &Guard, question: Question, decisions: &[&Decision]) -> io::Result<Self> {
        let places = guard.places();
        let (mut needs, mut reasons, mut suggested_rules) = (Needs::default(), Vec::new(), Vec::new());
        for decision in decisions {
            needs.paths.extend(decision.needs().paths.iter().cloned());
            needs.reaches.extend(decision.needs().reaches.iter().cloned());
            reasons.push(decision.to_string());
            suggested_rules.extend(decision.suggested_rules().iter().cloned());
        }
        reasons.dedup();
        suggested_rules.dedup();
        Ok(Self {
            version: VERSION,
            id: format!("{:08x}", getrandom::u32().map_err(io::Error::other)?),
            session: guard.session().id().clone(),
            project: places.cwd().to_owned(),
            key: hexward_env::sha256(
                json!([places.worktree().to_string_lossy(), serde_json::to_string(&question)?]).to_string(),
            ),
            question,
            reasons,
            needs,
            suggested_rules,
            approved_by: None,
        })
    }
}

pub(super) struct Store {
    folder: PathBuf,
}

impl Store {
    pub fn of(places: &Places) -> Self {
        Self { folder: places.state_dir().join("asks") }
    }

    /// Stores an ask. One that waits already keeps its id, unless the call needs more by now.
    pub fn add(&self, mut record: Record) -> io::Result<Record> {
        let file = self.file(&record, Stage::Waiting);
        if let Some(earlier) = read(&file, Stage::Waiting).filter(|earlier| earlier.needs == record.needs) {
            record.id = earlier.id;
        }
        files::replace(&file, &serde_json::to_vec(&record)?)?;
        for old in self.files(Stage::Waiting).iter().rev().skip(MOST_WAITING) {
            let _ = fs::remove_file(old);
        }
        for stage in [Stage::Waiting, Stage::Approved] {
            for expired in self.files(stage).iter().filter(|file| has_expired(file, stage)) {
                let _ = fs::remove_file(expired);
            }
        }
        Ok(record)
    }

    /// Oldest first.
    pub fn waiting(&self) -> Vec<Record> {
        self.files(Stage::Waiting).iter().filter_map(|file| read(file, Stage::Waiting)).collect()
    }

    /// Stores the yes with the record that the person saw, whatever has been asked since.
    pub fn approve(&self, record: &Record) -> io::Result<()> {
        files::replace(&self.file(record, Stage::Approved), &serde_json::to_vec(record)?)
    }

    pub fn stop_waiting(&self, record: &Record) {
        let _ = fs::remove_file(self.file(record, Stage::Waiting));
    }

    /// The yes to this ask. Of several calls at once, only the one that removes the file gets it.
    pub fn take_approved(&self, record: &Record) -> Option<Record> {
        let file = self.file(record, Stage::Approved);
        read(&file, Stage::Approved)
            .filter(|approved| covers(&approved.needs, &record.needs) && fs::remove_file(&file).is_ok())
    }

    fn file(&self, record: &Record, stage: Stage) -> PathBuf {
        self.folder.join(&record.key).with_extension(stage.extension())
    }

    /// Oldest first.
    fn files(&self, stage: Stage) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut files: Vec<PathBuf> = entries
            .filter(|file| file.extension().is_some_and(|ending| ending == stage.extension()))
            .collect();
        files.sort_by_cached_key(|file| written_at(file));
        files
    }
}

fn read(file: &Path, stage: Stage) -> Option<Record> {
    let record: Record = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    (record.version == VERSION && !has_expired(file, stage)).then_some(record)
}

fn has_expired(file: &Path, stage: Stage) -> bool {
    written_at(file).and_then(|time| time.elapsed().ok()).is_some_and(|age| age > stage.lifetime())
}

fn written_at(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|found| found.modified()).ok()
}
