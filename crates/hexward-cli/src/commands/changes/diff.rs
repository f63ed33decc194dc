//! One path's change as a unified diff.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use hexward::Checker;
use hexward::sandbox::Access;
use hexward_core::secret_files::Kind;
use hexward_undo::{Content, Difference};
use similar::{ChangeTag, TextDiff};

use super::page::{BOLD, CYAN, FAINT, GREEN, Page, RED};

/// After this, the diff of one file is no longer the shortest, but still right.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

/// With `secrecy` the reader may be an agent, and is shown only what a command could read, less its secrets.
pub fn write(
    page: &mut Page<impl Write>,
    difference: &Difference,
    secrecy: Option<&Checker>,
) -> io::Result<()> {
    let (path, name) = (&difference.path, page.name(&difference.path));
    let [old, new] = difference.contents();
    page.line("", "")?;
    let slash = if [&old, &new].iter().all(|side| matches!(side, Content::Folder | Content::Absent)) {
        "/"
    } else {
        ""
    };
    if let (Some(to), Content::Absent) = (&difference.moved_to, &new) {
        return page.line(BOLD, &format!("moved {name} to {}", page.name(to)));
    }
    page.line(BOLD, &format!("{} {name}{slash}", difference.change.as_str()))?;
    if let [Some(before), Some(after)] = difference.modes
        && before != after
    {
        page.line(CYAN, &format!("mode {before:o} became {after:o}"))?;
    }
    let names = || [path].into_iter().chain(&difference.moved_from);
    if let Some(from) = &difference.moved_from {
        page.line(CYAN, &format!("moved from {}", page.name(from)))?;
    }
    if old == new || !slash.is_empty() || (difference.moved_from.is_some() && old == Content::Absent) {
        return Ok(());
    } else if secrecy.is_some_and(|checker| names().any(|name| is_secret(checker, name, [&old, &new]))) {
        return page.line(FAINT, "its content is shown only on a terminal");
    }
    write_lines(page, &[old, new], secrecy)
}

/// The lines in which two versions differ.
pub fn write_lines(
    page: &mut Page<impl Write>,
    [old, new]: &[Content; 2],
    secrecy: Option<&Checker>,
) -> io::Result<()> {
    let (old, new) = match (text(old), text(new)) {
        (Ok(old), Ok(new)) => (old, new),
        (Err(what), _) | (_, Err(what)) => return page.line(FAINT, &what),
    };
    let redactor = secrecy.map(|checker| checker.places().redactor());
    let [old, new] =
        [old, new].map(|text| redactor.as_ref().map_or(text.clone(), |redactor| redactor.text(&text).into()));
    for hunk in TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&old, &new).unified_diff().iter_hunks()
    {
        page.line(CYAN, &hunk.header().to_string())?;
        for change in hunk.iter_changes() {
            let (style, sign) = match change.tag() {
                ChangeTag::Delete => (RED, '-'),
                ChangeTag::Insert => (GREEN, '+'),
                ChangeTag::Equal => ("", ' '),
            };
            page.line(style, &format!("{sign}{}", change.value().trim_end_matches('\n')))?;
            if change.missing_newline() {
                page.line(FAINT, "\\ No newline at end of file")?;
            }
        }
    }
    Ok(())
}

fn is_secret(checker: &Checker, path: &Path, sides: [&Content; 2]) -> bool {
    let holds_secret =
        |kind: Kind| sides.iter().any(|side| matches!(side, Content::Bytes(bytes) if kind.is_secret(bytes)));
    Kind::of(path).is_some_and(holds_secret)
        || !checker.sandbox().is_ok_and(|sandbox| sandbox.validate_path(path, Access::Read).allowed)
}

/// The lines to compare, or why there are none.
fn text(content: &Content) -> Result<String, String> {
    match content {
        Content::Absent => Ok(String::new()),
        Content::Bytes(bytes) if bytes.contains(&0) => Err("a binary file".into()),
        Content::Bytes(bytes) => Ok(String::from_utf8_lossy(bytes).into_owned()),
        Content::Link(target) => Ok(format!("(a link to {})\n", target.display())),
        Content::Folder => Ok("(a folder)\n".into()),
        Content::Large(size) => Err(format!("{} MB, too large to show", size >> 20)),
        Content::Special => Ok("(a pipe or a socket)\n".into()),
        _ => Err("it has been edited since, so what the call left cannot be shown".into()),
    }
}
