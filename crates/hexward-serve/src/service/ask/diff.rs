//! What a Write or an Edit would do to its file. The approver sees no more of the file than the agent could read.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use hexward::{Checker, Decision, ToolCall};
use hexward_core::redact::{REDACTED, Redactor};
use hexward_core::text::shortened;
use serde::Deserialize;
use serde_json::Value;
use similar::TextDiff;

use crate::model::{Diff, DiffBase, DiffLine};
use crate::service::{CallScope, is_secret_file};

/// Of a file that is compared, before and after.
const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_EDITS: usize = 100;
const MAX_LINES: usize = 2000;
const MAX_LINE_CHARS: usize = 2000;
const MAX_SHOWN_BYTES: usize = 256 << 10;
const CONTEXT_LINES: usize = 3;
/// After this, the diff is no longer the shortest, but still right.
const TIMEOUT: Duration = Duration::from_millis(250);

const HIDDEN: &str = "The policy does not let the agent read this file freely, so its content is not shown.";
const UNREADABLE: &str = "The file is over 1 MB, or is no ordinary file, so its content is not shown.";
const BINARY: &str = "The file is not text, so its content is not shown.";
const NO_MATCH: &str =
    "The text to replace does not stand in the file exactly once, so the edit should fail.";
const TOO_LARGE: &str = "The file would be over 1 MB, so it is not compared.";
const BESIDE_SECRET: &str =
    "The edit changes a line that holds a secret, so only the replaced text is shown.";

/// What the call says to do.
enum Rewrite<'a> {
    Whole(&'a str),
    Edits(Vec<Edit>),
}

#[derive(Deserialize)]
struct Edit {
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

/// None for any other call. The base is there if the file was looked at.
pub(super) fn of(scope: &CallScope, decision: &Decision) -> Option<(Diff, Option<DiffBase>)> {
    let rewrite = Rewrite::of(decision.call())?;
    let mut files = decision.analysis().steps.iter().flat_map(|step| &step.files);
    let named = files.find_map(|file| file.named())?;
    let path = named.real();
    let from_call = |note, base| Some((rewrite.alone(path, note), base));
    if !named.spellings().all(|name| scope.may_read(name)) {
        return from_call(HIDDEN, None);
    }
    let Ok(content) = read(path) else { return from_call(UNREADABLE, None) };
    if content.as_ref().is_some_and(|bytes| is_secret_file(path, bytes)) {
        return from_call(HIDDEN, None);
    }
    let base = Some(DiffBase::of(path, content.as_deref()));
    match rewrite.against(path, content.as_deref(), &scope.guard.places().redactor()) {
        Ok(diff) => Some((diff, base)),
        Err(note) => from_call(note, base),
    }
}

/// None if there is no such file.
fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    if path.symlink_metadata().is_ok_and(|found| found.len() > MAX_FILE_BYTES as u64) {
        return Err(ErrorKind::FileTooLarge.into());
    }
    match Checker::read_judged(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        content => content.map(Some),
    }
}

impl DiffBase {
    fn of(path: &Path, content: Option<&[u8]>) -> Self {
        Self { path: path.to_owned(), sha256: content.map(hexward_env::sha256) }
    }

    /// Whether the file is still as it was.
    pub(crate) fn holds(&self) -> bool {
        read(&self.path).is_ok_and(|content| Self::of(&self.path, content.as_deref()) == *self)
    }
}

impl<'a> Rewrite<'a> {
    fn of(call: &'a ToolCall) -> Option<Self> {
        let edits = |edits: &[Value]| {
            let edits = (edits.len() <= MAX_EDITS).then_some(edits)?;
            edits.iter().map(|edit| Edit::deserialize(edit).ok()).collect::<Option<_>>().map(Self::Edits)
        };
        match call.tool_name() {
            // An upload's `content` need not be all that it writes.
            "Write" if call.tool_input().get("upload").is_none() => call.field("content").map(Self::Whole),
            "Edit" => edits(std::slice::from_ref(call.tool_input())),
            "MultiEdit" => edits(call.tool_input().get("edits")?.as_array()?),
            _ => None,
        }
    }

    /// The diff with the file's content, or why there is none.
    fn against(
        &self,
        path: &Path,
        content: Option<&[u8]>,
        redactor: &Redactor,
    ) -> Result<Diff, &'static str> {
        let old = str::from_utf8(content.unwrap_or_default()).ok().filter(|text| !text.contains('\0'));
        let old = old.ok_or(BINARY)?;
        let new = match self {
            Self::Whole(new) if new.len() > MAX_FILE_BYTES => return Err(TOO_LARGE),
            Self::Whole(new) => (*new).to_owned(),
            Self::Edits(edits) => edits.iter().try_fold(old.to_owned(), |text, edit| edit.apply(&text))?,
        };
        // A secret may span lines, so the file is redacted whole. A line that does not survive that held one.
        let redacted = redactor.text(old);
        let harmless: HashSet<&str> = redacted.split_inclusive(['\n', '\r']).collect();
        let is_harmless = |line: &str| line.split_inclusive(['\n', '\r']).all(|part| harmless.contains(part));
        let mut hunks = hunks(old, &new);
        for line in hunks.iter_mut().flatten().filter(|line| line.old.is_some() && !is_harmless(&line.text)) {
            // An edit's new line has the rest of the old one in it, and what the agent writes is never redacted.
            if line.new.is_none() && matches!(self, Self::Edits(_)) {
                return Err(BESIDE_SECRET);
            }
            let alone = redactor.text(&line.text);
            line.text = if is_harmless(&alone) { alone.into_owned() } else { format!("{REDACTED}\n") };
        }
        Ok(Diff { is_new_file: content.is_none(), ..bounded(path, hunks) })
    }

    /// What can be said without the file.
    fn alone(&self, path: &Path, note: &str) -> Diff {
        let pairs = match self {
            Self::Whole(new) => vec![("", *new)],
            Self::Edits(edits) => edits.iter().map(|edit| (&*edit.old_string, &*edit.new_string)).collect(),
        };
        let (mut lines, mut is_whole, room) = (Vec::new(), true, MAX_SHOWN_BYTES / pairs.len().max(1));
        for (old, new) in pairs {
            is_whole &= old.len().max(new.len()) <= room;
            let [old, new] =
                [old, new].map(|text| text.get(..text.floor_char_boundary(room)).unwrap_or_default());
            let removed =
                (1..).zip(old.split_inclusive('\n')).map(|(number, text)| (Some(number), None, text));
            let added = (1..).zip(new.split_inclusive('\n')).map(|(number, text)| (None, Some(number), text));
            lines.push(
                removed
                    .chain(added)
                    .map(|(old, new, text)| DiffLine { old, new, text: text.into() })
                    .collect(),
            );
        }
        let diff = bounded(path, lines);
        let extent = match self {
            Self::Whole(_) => " The lines below would replace all that it holds.",
            Self::Edits(edits) if edits.iter().any(|edit| edit.replace_all) => {
                " The text is replaced wherever it stands."
            }
            Self::Edits(_) => "",
        };
        Diff { note: Some(format!("{note}{extent}")), is_complete: diff.is_complete && is_whole, ..diff }
    }
}

impl Edit {
    fn apply(&self, text: &str) -> Result<String, &'static str> {
        let count = text.matches(&self.old_string).count();
        if count == 0 || (count > 1 && !self.replace_all) {
            Err(NO_MATCH)
        } else if text.len().saturating_add(count.saturating_mul(self.new_string.len())) > MAX_FILE_BYTES {
            Err(TOO_LARGE)
        } else {
            Ok(text.replace(&self.old_string, &self.new_string))
        }
    }
}

fn hunks(old: &str, new: &str) -> Vec<Vec<DiffLine>> {
    let diff = TextDiff::configure().timeout(TIMEOUT).diff_lines(old, new);
    let number = |index: Option<usize>| index.map(|index| index + 1);
    let lines = |operations: Vec<_>| {
        let changes = operations.iter().flat_map(|operation| diff.iter_changes(operation));
        changes
            .map(|change| DiffLine {
                old: number(change.old_index()),
                new: number(change.new_index()),
                text: change.value().to_owned(),
            })
            .collect()
    };
    diff.grouped_ops(CONTEXT_LINES).into_iter().map(lines).collect()
}

/// Counts all lines, and keeps as many as may be stored and shown.
fn bounded(path: &Path, mut hunks: Vec<Vec<DiffLine>>) -> Diff {
    let added = hunks.iter().flatten().filter(|line| line.old.is_none()).count();
    let removed = hunks.iter().flatten().filter(|line| line.new.is_none()).count();
    let (mut lines, mut bytes, mut is_complete) = (0, 0, true);
    for hunk in &mut hunks {
        hunk.retain_mut(|line| {
            let text = shortened(&line.text, MAX_LINE_CHARS).into_owned();
            (lines, bytes) = (lines + 1, bytes + text.len());
            let fits = lines <= MAX_LINES && bytes <= MAX_SHOWN_BYTES;
            is_complete &= fits && text == line.text;
            line.text = text;
            fits
        });
    }
    hunks.retain(|hunk| !hunk.is_empty());
    Diff { path: path.to_owned(), is_new_file: false, note: None, added, removed, hunks, is_complete }
}
