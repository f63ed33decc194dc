//! Runs one of a host's shell commands in the sandbox.
//!
//! The hook decides a call and stores it as pending. If the host then runs the command, the wrapper takes the pending
//! call, which tells it what the hooks said and whether a person agreed. Whoever starts the wrapper in any other way
//! gets a fresh decision, so there is nothing to forge.

pub(crate) mod handover;
pub(crate) mod pending;
pub(crate) mod probe;
pub(crate) mod rewrite;
pub(crate) mod tmp;

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use hexward::audit::Actor;
use hexward::permission::{Approver, Level};
use hexward::sandbox::{RunOptions, Stream};
use hexward::{Action, Answer, Guard, Permit, Places, SessionContext, SessionId, ToolCall};
use hexward_env::program::HostProgram;
use hexward_settings::Settings;

use self::pending::{PendingCall, PendingCalls, Prompt};
use crate::asks::{self, Question};
use crate::error::{Error, REFUSED, tell};
use crate::pasted;
use crate::process::Process;
use crate::session::Asking;

/// How the wrapper is told what to run.
#[derive(Clone, Copy)]
pub(crate) enum Wanted<'a> {
    /// The command's text.
    Command(&'a str),
    /// The name that the hook gave to a call.
    Ticket(&'a str),
}

impl<'a> Wanted<'a> {
    /// A command as a shell is given it.
    pub fn text(command: &'a OsStr) -> Result<Self, Error> {
        let text = command.to_str().map(Self::Command);
        text.ok_or_else(|| Error::input("the command is not UTF-8, so it cannot be checked"))
    }
}

/// A command that is about to run, in this process's folder.
pub(crate) struct Wrapper {
    pub guard: Guard,
    /// `None` if the user typed the command, another hook rewrote it, or hexward's hook is switched off.
    pub pending: Option<PendingCall>,
    pub call: ToolCall,
    pub context: SessionContext,
    /// What it gets of the machine's `/tmp`.
    pasted: Vec<PathBuf>,
    host: &'static str,
    asking: Asking,
}

impl Wrapper {
    /// Takes the pending call, and opens the session's guard in the project where the session began.
    pub fn open(
        host: &'static str,
        asking: Asking,
        id: SessionId,
        wanted: Wanted<'_>,
    ) -> Result<Self, Error> {
        let here = Places::current()?;
        let calls = PendingCalls::of(&here, &id);
        let (call, pending) = match wanted {
            Wanted::Command(command) => {
                let pending = calls.take(command, here.cwd());
                (
                    pending.as_ref().map_or_else(|| ToolCall::bash(command), |found| found.call.clone()),
                    pending,
                )
            }
            Wanted::Ticket(ticket) => {
                let pending = calls.take_ticket(ticket, here.cwd()).ok_or_else(|| {
                    Error::input(
                        "no decided call waits under this ticket here; issue the command itself again",
                    )
                })?;
                (pending.call.clone(), Some(pending))
            }
        };
        let project = match calls.project() {
            Some(project) => project,
            // No hook has run, and the first command starts where the session did.
            None => calls.set_project(here.cwd()).map(|()| here.cwd().to_owned())?,
        };
        let actor = Actor::local().with_agent(host);
        let guard = Guard::builder().places(here.starting_in(project)?).session(id).actor(actor).open()?;
        let mut context = guard.session().clone().with_cwd(here.cwd());
        if let Some(mode) = pending.as_ref().and_then(|pending| pending.mode) {
            context = context.with_live_mode(mode);
        }
        let pasted = pasted::shown(&guard);
        let context = pasted::watched(context, &pasted);
        Ok(Self { guard, pending, call, context, pasted, host, asking })
    }

    /// Runs the command unless it is refused, and returns the exit status.
    pub fn run(&self, options: RunOptions) -> Result<u8, Error> {
        let permit = match self.permit()? {
            Ok(permit) => permit,
            Err(refusal) => {
                tell(refusal);
                return Ok(REFUSED);
            }
        };
        if permit.approver() == Approver::Person {
            let read = permit.needs().paths.iter().filter(|(_, access)| !access.changes());
            pasted::show(&self.guard, read.map(|(path, _)| path.as_path()))?;
        }
        let options = options.also_readable(self.pasted.clone());
        Ok(match self.guard.sandbox()?.run_in_foreground(permit, options) {
            Ok(exit) => exit.code(),
            Err(error) => {
                tell(&error);
                error.exit_code()
            }
        })
    }

    /// The permit, or why there is none. The call is judged again, since files may have changed while the host waited
    /// for an answer.
    fn permit(&self) -> Result<Result<Permit, String>, Error> {
        let Self { guard, call, context, .. } = self;
        let answers = self.pending.as_ref().and_then(|pending| pending.answers.as_deref());
        let decision =
            match answers.map(|answers| guard.checker().judge(call, answers, context)).transpose()? {
                Some(decision) if decision.action() != Action::Deny => {
                    guard.audit().record_recheck(&decision, context.sandboxed())?;
                    decision
                }
                _ => guard.decide(call, context)?.decision,
            };
        let prompt =
            self.pending.as_ref().map_or(Prompt::None, |pending| pending.prompt_for(decision.needs()));
        let needs_person = decision.action() == Action::Ask
            && (decision.level() == Level::Ask || self.asking == Asking::Never);
        let answer = match prompt {
            Prompt::Shown => Answer::Once,
            _ if needs_person && self.asking != Asking::Prompt => {
                match asks::answer(guard, Question::about(self.host, &decision), &[&decision], context)? {
                    Ok(()) => Answer::Once,
                    Err(refusal) => return Ok(Err(refusal)),
                }
            }
            Prompt::None if needs_person => Answer::Nobody,
            Prompt::None | Prompt::Requested => Answer::Host,
        };
        match guard.settle(&decision, answer, context) {
            Err(refusal @ hexward::Error::Refused(_)) => Ok(Err(refusal.to_string())),
            settled => Ok(Ok(settled?)),
        }
    }
}

/// For a command whose output a model reads, even from a terminal. Its background jobs last as long as the session
/// and the host's process do.
pub(crate) fn options() -> RunOptions {
    let options = RunOptions::new().stdout(Stream::Redacted).stderr(Stream::Redacted).own_terminal();
    options.keep_background(Process::caller().beyond_shells().0)
}

/// Becomes the real bash, outside the sandbox: for the user's own hooks and servers, which a host starts through the
/// same wrapper. Returns only with an error.
pub(crate) fn exec_bash(arguments: &[&OsStr]) -> Result<u8, Error> {
    let here = Places::current()?;
    // Broken settings stop every call, and need not stop the user's own hooks too.
    let places = Settings::load(&here, &[]).map_or(here, |settings| settings.places().clone());
    let mut bash = HostProgram::find("bash", &places)?.command();
    Err(bash.envs(places.vars()).current_dir(".").arg0("bash").args(arguments).exec().into())
}
