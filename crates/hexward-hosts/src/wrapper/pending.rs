//! What the hook tells the wrapper about a shell command. It lies in hexward's state, beyond the agent's reach.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use hexward::hooks::HookAnswer;
use hexward::permission::Needs;
use hexward::{Mode, Places, SessionId, ToolCall};
use serde::{Deserialize, Serialize};

use crate::asks::covers;

/// How near a call came to a person, from the furthest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Prompt {
    /// As far as is known, nobody was asked.
    None,
    /// The client was to ask, but a program may have answered.
    #[serde(rename = "asked")]
    Requested,
    /// A person has said yes, or the client put the question to one and runs the command only if they do.
    #[serde(rename = "prompted")]
    Shown,
}

/// The stored names are fixed, since a session can outlast an upgrade.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PendingCall {
    pub call: ToolCall,
    pub cwd: PathBuf,
    pub mode: Option<Mode>,
    /// `None` if this form of the call has not been decided: another of the client's hooks rewrote it.
    pub answers: Option<Vec<HookAnswer>>,
    /// What it needed when it was decided, and so what a person's yes was about.
    pub needs: Option<Needs>,
    #[serde(rename = "attention")]
    pub prompt: Prompt,
    /// The subagent that made the call.
    pub agent: Option<String>,
    /// Where the client keeps outputs that were too long to show.
    pub tool_results: Option<PathBuf>,
}

impl PendingCall {
    /// How near the call came to a person, given what it needs now.
    pub fn prompt_for(&self, now: &Needs) -> Prompt {
        let is_covered = self.needs.as_ref().is_none_or(|then| covers(then, now));
        if is_covered { self.prompt } else { self.prompt.min(Prompt::Requested) }
    }

    fn is_in(&self, cwd: &Path) -> bool {
        self.cwd == cwd || self.cwd.canonicalize().is_ok_and(|real| real == cwd)
    }

    fn command(&self) -> &str {
        self.call.field("command").unwrap_or_default()
    }
}

/// One session's calls that are decided and have not started.
pub(crate) struct PendingCalls {
    folder: PathBuf,
}

impl PendingCalls {
    pub fn of(places: &Places, session: &SessionId) -> Self {
        Self { folder: places.session_dir(session).join("calls") }
    }

    /// Returns the call's ticket.
    pub fn add(&self, pending: &PendingCall) -> io::Result<String> {
        let ticket = format!("{:016x}", getrandom::u64().map_err(io::Error::other)?);
        let name = format!("{}-{ticket}", key(pending.command()));
        self.write(&self.folder.join(name), &serde_json::to_vec(pending)?).map(|()| ticket)
    }

    /// Notes that the client asks about a call. It does not say which, so the input has to.
    pub fn note_prompt(&self, asked: PendingCall) -> io::Result<()> {
        let is_it = |open: &PendingCall| {
            open.prompt < asked.prompt && open.call == asked.call && open.agent == asked.agent
        };
        let mut open = self.open(&key(asked.command()));
        match open.iter().position(|(_, pending)| is_it(pending)).map(|at| open.swap_remove(at)) {
            Some((path, pending)) => {
                self.write(&path, &serde_json::to_vec(&PendingCall { prompt: asked.prompt, ..pending })?)
            }
            None if open.is_empty() => self.add(&asked).map(drop),
            None => Ok(()),
        }
    }

    /// Takes a pending call of this command in this folder; each can be taken once. The wrapper cannot tell two such
    /// calls apart, so it gets the one that came least near to a person: a yes to one call, or a question
    /// that was answered no, never serves another.
    pub fn take(&self, command: &str, cwd: &Path) -> Option<PendingCall> {
        let mut open = self.open(&key(command));
        open.retain(|(_, pending)| pending.is_in(cwd));
        open.sort_by_key(|(_, pending)| pending.prompt);
        open.into_iter().find(|(path, _)| fs::remove_file(path).is_ok()).map(|(_, pending)| pending)
    }

    /// Takes the call with this ticket, if it was decided for this folder.
    pub fn take_ticket(&self, ticket: &str, cwd: &Path) -> Option<PendingCall> {
        let (path, pending) = self.find(ticket)?;
        (pending.is_in(cwd) && fs::remove_file(path).is_ok()).then_some(pending)
    }

    /// The call with this ticket, which stays pending.
    pub fn with_ticket(&self, ticket: &str) -> Option<PendingCall> {
        self.find(ticket).map(|(_, pending)| pending)
    }

    /// Notes that the client puts the call with this ticket to a person.
    pub fn note_shown(&self, ticket: &str) -> io::Result<()> {
        let Some((path, pending)) = self.find(ticket) else { return Ok(()) };
        self.write(&path, &serde_json::to_vec(&PendingCall { prompt: Prompt::Shown, ..pending })?)
    }

    fn find(&self, ticket: &str) -> Option<(PathBuf, PendingCall)> {
        let ending = format!("-{ticket}");
        self.open("").into_iter().find(|(path, _)| path.to_string_lossy().ends_with(&ending))
    }

    /// Drops the calls that never ran, once the agent that made them has ended its turn.
    pub fn expire(&self, agent: Option<&str>) {
        for (path, _) in self.open("").iter().filter(|(_, pending)| pending.agent.as_deref() == agent) {
            let _ = fs::remove_file(path);
        }
    }

    /// The folder in which the session began, which the wrapper is not told.
    pub fn project(&self) -> Option<PathBuf> {
        fs::read_link(self.folder.join("project")).ok()
    }

    pub fn set_project(&self, project: &Path) -> io::Result<()> {
        if self.project().as_deref() == Some(project) {
            return Ok(());
        }
        self.make_folder()?;
        let draft = self.folder.join(format!(".project-{}", std::process::id()));
        std::os::unix::fs::symlink(project, &draft)?;
        fs::rename(draft, self.folder.join("project"))
    }

    pub fn remove_all(&self) {
        let _ = fs::remove_dir_all(&self.folder);
    }

    fn open(&self, key: &str) -> Vec<(PathBuf, PendingCall)> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let named = entries.filter(|entry| {
            entry.file_name().to_str().is_some_and(|name| name.starts_with(key) && !name.starts_with('.'))
        });
        let read = |path: PathBuf| {
            serde_json::from_slice(&fs::read(&path).ok()?).ok().map(|pending| (path, pending))
        };
        named.map(|entry| entry.path()).filter_map(read).collect()
    }

    /// In one step, since a file that is half written would be passed over.
    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let draft = self.folder.join(format!(".draft-{}", std::process::id()));
        match fs::write(&draft, content) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.make_folder().and_then(|()| fs::write(&draft, content))
            }
            written => written,
        }?;
        fs::rename(draft, path)
    }

    fn make_folder(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)
    }
}

fn key(command: &str) -> String {
    hexward_env::sha256(command)
}
