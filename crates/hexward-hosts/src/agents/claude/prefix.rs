//! `hexward-prefix TEXT`, through which Claude Code starts every shell: those of Bash calls, which run
//! in the sandbox, and those of the user's hooks and MCP servers, which do not.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use hexward::audit::Actor;
use hexward::permission::Level;
use hexward::sandbox::{FsPolicy, RunOptions, Stream};
use hexward::{Action, Answer, Guard, Permit, Places, SessionContext, SessionId, ToolCall};
use hexward_env::program::HostProgram;
use hexward_settings::Settings;
use rustix::fs::{Mode, OFlags};

use super::flags::Flags;
use super::install::{PREFIX_NAME, PREFIX_VARIABLE, is_prefix};
use super::pending::{PendingCall, PendingCalls, Prompt};
use super::script::Script;
use super::{NAME, PROJECT_VARIABLE, client, environment, tmp};
use crate::environment::restart_with;
use crate::error::{Error, REFUSED, tell};
use crate::process::Process;

const SESSION_VARIABLE: &str = "CLAUDE_CODE_SESSION_ID";

/// Whether the client that started this hook sends its Bash calls through this very program. The hook inherits
/// the environment that the client reads the prefix from, after all its settings have had their say. The
/// session's name shows that it is this client's environment, not that of one further up.
pub(super) fn is_in_force(places: &Places, session: &SessionId) -> bool {
    let Some(link) = places.var(PREFIX_VARIABLE).map(Path::new) else { return false };
    cfg!(target_os = "linux")
        && link.is_absolute()
        && is_prefix(link)
        && places.var(SESSION_VARIABLE).is_some_and(|name| name == session.as_str())
        && link.canonicalize().is_ok_and(|program| std::env::current_exe().is_ok_and(|own| own == program))
}

pub(super) fn run(text: &OsStr) -> Result<u8, Error> {
    // The client sets this variable for hooks and servers only. A Bash call may inherit it all the same, so the
    // marks of its script have to be missing too. The agent has a say in neither.
    if std::env::var_os(PROJECT_VARIABLE).is_some() && !Script::may_be(&text.to_string_lossy()) {
        let here = Places::current()?;
        // Broken settings stop every call, and need not stop the user's own hooks too.
        let places = Settings::load(&here, &[]).map_or(here, |settings| settings.places().clone());
        return Err(HostProgram::find("bash", &places)?
            .command()
            .envs(places.vars())
            .current_dir(".")
            .arg0("bash")
            .args(["--norc", "-c"])
            .arg(text)
            .exec()
            .into());
    }
    restart_with(environment::corrections()?)?;
    let text =
        text.to_str().ok_or_else(|| Error::input("the command is not UTF-8, so it cannot be checked"))?;
    let script = Script::parse(text);
    let command = script.as_ref().map_or(text, |script| &script.command);

    let here = Places::current()?;
    let id = here.var(SESSION_VARIABLE).and_then(OsStr::to_str);
    let id: SessionId = id
        .ok_or_else(|| Error::input(format!("{PREFIX_NAME} is for Claude Code; use `hexward run`")))?
        .parse()
        .map_err(Error::input)?;
    let calls = PendingCalls::of(&here, &id);
    let pending = calls.take(command, here.cwd());
    let project = match calls.project() {
        Some(project) => project,
        // No hook has run, and the first command starts where the session did.
        None => calls.set_project(here.cwd()).map(|()| here.cwd().to_owned())?,
    };
    let actor = Actor::local(&here).with_agent(NAME);
    let mut guard = Guard::builder().places(here.starting_in(project)?).session(id).actor(actor).open()?;
    Flags::of_client(guard.places().cwd()).restrict(&mut guard);
    let mut context = guard.session().clone().with_cwd(here.cwd());
    if let Some(mode) = pending.as_ref().and_then(|pending| pending.mode) {
        context = context.with_live_mode(mode);
    }
    let permit = match permit(&guard, command, pending.as_ref(), &context) {
        Ok(permit) => permit,
        Err(refusal @ hexward::Error::Refused(_)) => {
            tell(refusal);
            return Ok(REFUSED);
        }
        Err(error) => return Err(error.into()),
    };
    execute(&guard, permit, script.as_ref(), pending.and_then(|pending| pending.tool_results))
}

/// The call is judged again, since files may have changed while the client waited for an answer.
fn permit(
    guard: &Guard,
    command: &str,
    pending: Option<&PendingCall>,
    context: &SessionContext,
) -> Result<Permit, hexward::Error> {
    let decision = match pending {
        Some(PendingCall { call, answers: Some(answers), .. }) => {
            let decision = guard.checker().judge(call, answers, context)?;
            if decision.action() == Action::Deny {
                guard.decide(call, context)?.decision
            } else {
                guard.audit().record_recheck(&decision, context.sandboxed())?;
                decision
            }
        }
        Some(PendingCall { call, .. }) => guard.decide(call, context)?.decision,
        // Typed by the user after `!`, rewritten by another hook, or hexward's hook is switched off.
        None => guard.decide(&ToolCall::bash(command), context)?.decision,
    };
    let prompt = pending.map(|pending| pending.prompt_for(decision.needs()));
    let answer = match prompt.unwrap_or(Prompt::None) {
        Prompt::Shown => Answer::Once,
        Prompt::None if decision.level() == Level::Ask && decision.action() == Action::Ask => Answer::Nobody,
        Prompt::None | Prompt::Requested => Answer::Host,
    };
    guard.settle(&decision, answer, context)
}

fn execute(
    guard: &Guard,
    permit: Permit,
    script: Option<&Script>,
    tool_results: Option<PathBuf>,
) -> Result<u8, Error> {
    let places = guard.places();
    let session_tmp = places.session_tmp(guard.session().id());
    // The output is redacted here, because the client lets no hook change that of a command that fails.
    let mut options = RunOptions::new()
        .stdin(Stream::Null)
        .stdout(Stream::Redacted)
        .stderr(Stream::Redacted)
        .keep_background(client().unwrap_or_else(Process::caller).0);
    // Commands run in bash, which is what was judged, and bash cannot read another shell's snapshot.
    let is_bash = |file: &PathBuf| {
        file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"snapshot-bash"))
    };
    let snapshot = script.and_then(|script| script.snapshot.clone()).filter(is_bash);
    // The snapshot's `rg` is a function that calls the client's own program.
    let program = places.var("CLAUDE_CODE_EXECPATH").map(PathBuf::from).filter(|program| program.is_file());
    let shown = [snapshot, program, tool_results, task_outputs()].into_iter().flatten();
    options = options.fs_policy(shown.fold(FsPolicy::new(), FsPolicy::readable));
    let cwd_note =
        session_tmp.join(format!(".hexward-cwd-{:016x}", getrandom::u64().map_err(io::Error::other)?));
    if let Some(script) = script {
        tmp::make_folder(&session_tmp);
        let after = format!(" && pwd -P >| {}", hexward_shell::quote(&cwd_note.to_string_lossy()));
        options = options.frame(&script.before, &after);
    }
    let status = match guard.sandbox()?.run_in_foreground(permit, options) {
        Ok(exit) => exit.code(),
        Err(error) => {
            tell(&error);
            error.exit_code()
        }
    };
    if let (Some(script), Some(cwd)) = (script, take_note(&cwd_note)) {
        let cwd = tmp::inside(&session_tmp, &cwd)
            .filter(|moved| moved.is_dir() && !cwd.starts_with(places.worktree()))
            .unwrap_or(cwd);
        fs::write(&script.cwd_file, [cwd.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    }
    Ok(status)
}

/// The folder of the file that the client collects this command's output in, with that of background tasks.
fn task_outputs() -> Option<PathBuf> {
    let output = fs::read_link("/proc/self/fd/1").ok()?;
    let folder = output.parent().filter(|folder| folder.ends_with("tasks"))?;
    output.extension().is_some_and(|ending| ending == "output").then(|| folder.to_owned())
}

/// The folder in which the command ended. The command could have put anything in the note's place.
fn take_note(note: &Path) -> Option<PathBuf> {
    const LONGEST_PATH: u64 = 4096;
    let file = rustix::fs::open(
        note,
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    );
    let _ = fs::remove_file(note);
    let mut text = String::new();
    File::from(file.ok()?).take(LONGEST_PATH).read_to_string(&mut text).ok()?;
    Some(PathBuf::from(text.strip_suffix('\n')?)).filter(|folder| folder.is_absolute())
}
