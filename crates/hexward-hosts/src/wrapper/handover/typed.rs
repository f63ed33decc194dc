//! What the model types into a running command. The host calls no hook for it, and it may be a command for a shell.

use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;

use hexward::audit::Actor;
use hexward::permission::Level;
use hexward::{Action, Answer, Guard, Mode, Places, SessionId, ToolCall};

use crate::asks::{self, Question};
use crate::error::Error;
use crate::wrapper::pending::PendingCall;

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", "ksh", "fish"];
/// At the end of its input, a shell runs an unfinished line too.
const ENTER: [u8; 3] = [b'\n', b'\r', 0x04];
const ERASE_LINE: u8 = 0x15;
const INTERRUPT: u8 = 0x03;
const ERASE: [u8; 2] = [0x08, 0x7f];

pub(super) struct Keyboard {
    host: &'static str,
    project: Places,
    session: SessionId,
    cwd: PathBuf,
    mode: Option<Mode>,
    /// Whether the command names a shell, so that what is typed is most likely for one.
    is_for_shell: bool,
    /// Where a refusal is shown.
    screen: File,
}

impl Keyboard {
    pub fn new(
        host: &'static str,
        project: Places,
        session: SessionId,
        pending: &PendingCall,
        screen: File,
    ) -> Self {
        let mut words = pending.call.field("command").unwrap_or_default().split([' ', '\n', ';', '/']);
        let is_for_shell = words.any(|word| SHELLS.contains(&word));
        Self { host, project, session, cwd: pending.cwd.clone(), mode: pending.mode, is_for_shell, screen }
    }

    /// Passes keys on, except those that would enter a refused line.
    pub fn pass_on(mut self, mut keys: File, mut command: impl Write) -> std::io::Result<()> {
        let (mut buffer, mut line) = (vec![0; 64 << 10], Vec::new());
        while let Some(typed) = keys.read(&mut buffer).map(|length| buffer.get(..length))?
            && !typed.is_empty()
        {
            let was_begun = !line.is_empty();
            let entered = lines_entered(&mut line, typed);
            match self.refusal(entered.trim()).unwrap_or_else(|error| Some(error.to_string())) {
                None => command.write_all(typed)?,
                Some(refusal) => {
                    line.clear();
                    command.write_all(if was_begun { &[ERASE_LINE] } else { &[] })?;
                    write!(self.screen, "hexward: this input was not passed on. {refusal}\r\n")?;
                }
            }
        }
        Ok(())
    }

    fn refusal(&self, text: &str) -> Result<Option<String>, Error> {
        if text.is_empty() {
            return Ok(None);
        }
        let actor = Actor::local().with_agent(self.host);
        let guard = Guard::builder()
            .places(self.project.clone())
            .session(self.session.clone())
            .actor(actor)
            .open()?;
        let mut context = guard.session().clone().with_cwd(&self.cwd);
        if let Some(mode) = self.mode {
            context = context.with_live_mode(mode);
        }
        let decision = guard.decide(&ToolCall::bash(text), &context)?.decision;
        // Python's input and the like need not look like a safe command, or like one at all.
        let meets_rule = decision.level() == Level::Ask && hexward_shell::parse(text).is_ok();
        match decision.action() {
            Action::Deny => Ok(Some(decision.to_string())),
            Action::Ask if self.is_for_shell || meets_rule => {
                let answered =
                    asks::answer(&guard, Question::about(self.host, &decision), &[&decision], &context)?;
                if answered.is_ok() {
                    drop(guard.settle(&decision, Answer::Once, &context)?);
                }
                Ok(answered.err())
            }
            Action::Ask | Action::Allow => Ok(None),
        }
    }
}

/// Adds keys to the unfinished `line` as a terminal would, and returns the lines that they finish.
fn lines_entered(line: &mut Vec<u8>, keys: &[u8]) -> String {
    let mut entered = Vec::new();
    for key in keys {
        match *key {
            b'\n' | b'\r' if line.ends_with(b"\\") => line.push(b'\n'),
            key if ENTER.contains(&key) => entered.extend(line.drain(..).chain([b'\n'])),
            ERASE_LINE | INTERRUPT => line.clear(),
            key if ERASE.contains(&key) => drop(line.pop()),
            key => line.push(key),
        }
    }
    String::from_utf8_lossy(&entered).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_is_what_the_terminal_makes_of_its_keys() {
        let mut line = Vec::new();
        let entered = ["ls\x15git \\\n", "pul\x7fsh\rpw", "d\x04"]
            .map(|keys| super::lines_entered(&mut line, keys.as_bytes()));
        assert_eq!(entered, ["", "git \\\npush\n", "pwd\n"]);
    }
}
