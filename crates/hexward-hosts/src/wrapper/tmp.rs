//! Points the file tools, which run outside the sandbox, at the folder that commands know as `/tmp`.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use hexward::permission::Level;
use hexward::{Action, Decision, Guard, SessionContext, ToolCall};

/// A call whose path was moved.
pub(crate) struct Moved {
    pub call: ToolCall,
    session_tmp: PathBuf,
    /// Whether it would have run unasked where it pointed: by a rule, or in the client's scratchpad.
    was_free: bool,
}

impl Moved {
    /// Claude Code looks for a file before it calls the hook for `Edit`, so that tool needs the real path.
    pub fn explanation(&self) -> String {
        format!(
            "In this session /tmp stands for {}. Give Edit the path below that folder.",
            self.session_tmp.display()
        )
    }

    /// To the client the new path lies outside the project, so it would ask where nobody expects it to.
    pub fn needs_no_prompt(&self, decision: &Decision) -> bool {
        let stays_inside = || {
            let mut named =
                decision.analysis().steps.iter().flat_map(|step| &step.files).flat_map(|file| file.roots());
            self.session_tmp.canonicalize().is_ok_and(|real| named.all(|path| path.real().starts_with(&real)))
        };
        decision.level() == Level::Fallback
            && (decision.action() == Action::Allow || (self.was_free && stays_inside()))
    }
}

/// The call with its path moved, if it names a file in `/tmp`. Left alone are an allowed folder that lies in
/// the real `/tmp`, a file that only the real one has, such as a background task's output or the user's
/// screenshot, and a path that a rule restricts as it is written.
pub(crate) fn redirect(
    call: &ToolCall,
    guard: &Guard,
    context: &SessionContext,
    scratchpad: Option<&str>,
) -> Option<Moved> {
    let field = match call.tool_name() {
        "Read" | "Write" | "Edit" | "MultiEdit" => "file_path",
        "NotebookEdit" => "notebook_path",
        "Grep" | "Glob" => "path",
        _ => return None,
    };
    let written = Path::new(call.field(field)?);
    let session_tmp = guard.places().session_tmp(context.id());
    let moved = guard.checker().permissions().folders().in_session_tmp(written)?;
    if written.symlink_metadata().is_ok()
        && (moved.symlink_metadata().is_err() || crate::pasted::is_shown(guard, written))
    {
        return None;
    }
    let as_written = guard.checker().judge(call, &[], context).ok()?;
    if as_written.level() <= Level::Ask {
        return None;
    }
    make_folder(&session_tmp);
    let mut input = call.tool_input().clone();
    *input.get_mut(field)? = moved.to_str()?.into();
    let was_free =
        as_written.action() == Action::Allow || scratchpad.is_some_and(|folder| written.starts_with(folder));
    Some(Moved { call: ToolCall::new(call.tool_name(), input), session_tmp, was_free })
}

/// Where a path in the sandbox's `/tmp` really is.
pub(crate) fn inside(session_tmp: &Path, path: &Path) -> Option<PathBuf> {
    let below = path.strip_prefix("/tmp").ok()?;
    below.components().all(|part| part != Component::ParentDir).then(|| session_tmp.join(below))
}

/// Gives commands the scratchpad that the client has told the model about. Only in a new `/tmp`, where no
/// command can have left a link on the way to it.
pub(crate) fn make_scratchpad(session_tmp: &Path, scratchpad: &str) {
    if let Some(folder) = inside(session_tmp, Path::new(scratchpad)).filter(|_| !session_tmp.exists()) {
        make_folder(&folder);
    }
}

/// Makes the session's `/tmp`, or a folder in it. If that fails, whatever uses it next says so.
pub(crate) fn make_folder(folder: &Path) {
    let _ = DirBuilder::new().recursive(true).mode(0o700).create(folder);
}
