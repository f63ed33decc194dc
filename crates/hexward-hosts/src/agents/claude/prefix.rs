//! `hexward-prefix TEXT`, through which Claude Code starts every shell: those of Bash calls, which run
//! in the sandbox, and those of the user's hooks and MCP servers, which do not.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use hexward::sandbox::{FsPolicy, RunOptions, Stream};
use hexward::{Places, SessionId};
use rustix::fs::{Mode, OFlags};

use super::flags::Flags;
use super::install::{PREFIX_NAME, PREFIX_VARIABLE, is_prefix};
use super::script::Script;
use super::{NAME, PROJECT_VARIABLE, answers, client, environment};
use crate::environment::restart_with;
use crate::error::Error;
use crate::install::leads_to_own_program;
use crate::process::Process;
use crate::session::Asking;
use crate::wrapper::pending::Prompt;
use crate::wrapper::{self, Wanted, Wrapper, tmp};

const SESSION_VARIABLE: &str = "CLAUDE_CODE_SESSION_ID";

/// Whether the client that started this hook sends its Bash calls through hexward. The hook inherits
/// the environment that the client reads the prefix from, after all its settings have had their say. The
/// session's name shows that it is this client's environment, not that of one further up.
pub(super) fn is_in_force(places: &Places, session: &SessionId) -> bool {
    let Some(link) = places.var(PREFIX_VARIABLE).map(Path::new) else { return false };
    cfg!(target_os = "linux")
        && is_prefix(link)
        && places.var(SESSION_VARIABLE).is_some_and(|name| name == session.as_str())
        && leads_to_own_program(link, places)
}

pub(super) fn run(text: &OsStr) -> Result<u8, Error> {
    // The client sets this variable for hooks and servers only. A Bash call may inherit it all the same, so the
    // marks of its script have to be missing too. The agent has a say in neither.
    if std::env::var_os(PROJECT_VARIABLE).is_some() && !Script::may_be(&text.to_string_lossy()) {
        return wrapper::exec_bash(&["--norc".as_ref(), "-c".as_ref(), text]);
    }
    restart_with(environment::corrections()?)?;
    let text =
        text.to_str().ok_or_else(|| Error::input("the command is not UTF-8, so it cannot be checked"))?;
    let script = Script::parse(text);
    let command = script.as_ref().map_or(text, |script| &script.command);

    let id = std::env::var(SESSION_VARIABLE).ok().filter(|id| !id.is_empty());
    let id =
        id.ok_or_else(|| Error::input(format!("{PREFIX_NAME} is for Claude Code; use `hexward run`")))?;
    let id = id.parse().map_err(Error::input)?;
    let mut wrapper = Wrapper::open(NAME, Asking::Prompt, id, Wanted::Command(command))?;
    Flags::of_client(wrapper.guard.places().cwd()).apply(&mut wrapper.guard);
    execute(&wrapper, script.as_ref())
}

fn execute(wrapper: &Wrapper, script: Option<&Script>) -> Result<u8, Error> {
    let (guard, places) = (&wrapper.guard, wrapper.guard.places());
    let tool_results = wrapper.pending.as_ref().and_then(|pending| pending.tool_results.clone());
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
    options = options.fs_policy(shown.fold(after_answer(wrapper)?, FsPolicy::readable));
    let cwd_note =
        session_tmp.join(format!(".hexward-cwd-{:016x}", getrandom::u64().map_err(io::Error::other)?));
    if let Some(script) = script {
        tmp::make_folder(&session_tmp);
        let after = format!(" && pwd -P >| {}", hexward_shell::quote(&cwd_note.to_string_lossy()));
        options = options.frame(&script.before, &after);
    }
    let status = wrapper.run(options)?;
    if let (Some(script), Some(cwd)) = (script, take_note(&cwd_note)) {
        let cwd = tmp::inside(&session_tmp, &cwd)
            .filter(|moved| moved.is_dir() && !cwd.starts_with(places.worktree()))
            .unwrap_or(cwd);
        fs::write(&script.cwd_file, [cwd.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    }
    Ok(status)
}

/// Notes a person's yes to this call, or returns the folders that an earlier "don't ask again" has opened to it.
fn after_answer(Wrapper { guard, pending, call, context, .. }: &Wrapper) -> Result<FsPolicy, Error> {
    let Some(pending) = pending else { return Ok(FsPolicy::new()) };
    let names_paths = pending.needs.as_ref().is_some_and(|needs| !needs.paths.is_empty());
    match pending.prompt {
        Prompt::None if names_paths => answers::accepted_folders(guard, call, context),
        Prompt::Shown => {
            answers::note_yes(guard, call, context, pending.needs.as_ref()).map(|()| FsPolicy::new())
        }
        Prompt::None | Prompt::Requested => Ok(FsPolicy::new()),
    }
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
