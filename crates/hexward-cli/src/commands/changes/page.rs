//! Calls and paths for a person to read. All text passes through `printable`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use hexward::Places;
use hexward_core::text::{printable, shortened};
use hexward_undo::{ChangeKind, ChangedFile, FileKind, Summary};

pub const BOLD: &str = "1";
pub const FAINT: &str = "2";
pub const RED: &str = "31";
pub const GREEN: &str = "32";
pub const YELLOW: &str = "33";
pub const CYAN: &str = "36";

pub struct Page<W> {
    out: W,
    has_colour: bool,
    project: PathBuf,
}

impl<W: Write> Page<W> {
    /// `out` leads to standard output, perhaps through a pager.
    pub fn new(out: W, places: &Places) -> Self {
        let is_plain =
            places.var("NO_COLOR").is_some() || places.var("TERM").is_some_and(|name| name == "dumb");
        Self { out, has_colour: io::stdout().is_terminal() && !is_plain, project: places.worktree().into() }
    }

    /// From the top of the worktree, if it lies there.
    pub fn name(&self, path: &Path) -> String {
        let below = path.strip_prefix(&self.project).ok().filter(|below| !below.as_os_str().is_empty());
        below.unwrap_or(path).to_string_lossy().into_owned()
    }

    /// Tabs stay, since they move only the cursor.
    pub fn line(&mut self, style: &str, text: &str) -> io::Result<()> {
        let text = text.split('\t').map(printable).collect::<Vec<_>>().join("\t");
        if self.has_colour && !style.is_empty() {
            writeln!(self.out, "\x1b[{style}m{text}\x1b[0m")
        } else {
            writeln!(self.out, "{text}")
        }
    }

    pub fn heading(&mut self, summary: &Summary) -> io::Result<()> {
        let call = &summary.call;
        self.line(BOLD, &format!("{}  {}", call.id, shortened(&call.command, 100)))?;
        let mut facts = vec![age(summary), summary.counts(), format!("session {}", call.session)];
        facts.extend(call.in_background.then(|| "by its background jobs".into()));
        facts.extend(summary.was_interrupted.then(|| "interrupted".into()));
        facts.extend((call.project != self.project).then(|| format!("in {}", call.project.display())));
        self.line(FAINT, &format!("  {}", facts.join(" · ")))
    }

    pub fn file(&mut self, file: &ChangedFile) -> io::Result<()> {
        let style = match file.change {
            ChangeKind::Created => GREEN,
            ChangeKind::Modified => YELLOW,
            ChangeKind::Deleted => RED,
            ChangeKind::Held => CYAN,
            _ => FAINT,
        };
        self.entry(style, file.change.as_str(), &file.path, file.kind, file.inside)
    }

    /// A word and a path. A folder may stand for what is `inside`.
    pub fn entry(
        &mut self,
        style: &str,
        word: &str,
        path: &Path,
        kind: FileKind,
        inside: usize,
    ) -> io::Result<()> {
        let slash = if kind == FileKind::Folder { "/" } else { "" };
        let count = if inside > 0 { format!(" ({inside} inside)") } else { String::new() };
        self.line(style, &format!("  {word:11} {}{slash}{count}", self.name(path)))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn age(summary: &Summary) -> String {
    let seconds = summary.time().elapsed().map_or(0, |age| age.as_secs());
    let (count, unit) = match seconds {
        0..60 => return "just now".into(),
        60..3600 => (seconds / 60, "minute"),
        3600..86_400 => (seconds / 3600, "hour"),
        _ => (seconds / 86_400, "day"),
    };
    format!("{count} {unit}{} ago", if count == 1 { "" } else { "s" })
}
