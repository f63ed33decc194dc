//! What git's index holds for hidden files.
//!
//! A tracked file that turned unreadable would make `git status` list it and `git add -A` fail. Its content can
//! be read from history anyway, so the sandbox shows that instead. Git is asked only when the index has changed.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use hexward_env::files::replace;
use hexward_env::git::git;
use hexward_env::{GitFolders, Places, Sha256};

use super::Finding;

const FORMAT: &[u8] = b"hexward committed 1\n";
/// All of it is copied into each sandbox. What is beyond stays hidden.
const MOST_BYTES: usize = 32 << 20;

/// How to ask git.
pub(super) struct GitQuery<'a> {
    pub(super) places: &'a Places,
    pub(super) memory: PathBuf,
}

/// The tracked files at or below `hidden`, which are relative to the checkout at `top`.
pub(super) fn tracked_files(top: &Path, hidden: &[&Path], git_query: &GitQuery) -> Vec<(PathBuf, Finding)> {
    let Some(folder) = GitFolders::of(top).map(|folders| folders.own) else { return Vec::new() };
    // A linked index could be another repository's, with its secrets.
    let Some(index) = fs::symlink_metadata(folder.join("index")).ok().filter(fs::Metadata::is_file) else {
        return Vec::new();
    };
    let question =
        format!("{hidden:?} {} {} {} {}", index.ino(), index.len(), index.ctime(), index.ctime_nsec());
    let heading = [FORMAT, &Sha256::digest(question)].concat();
    let answer =
        fs::read(&git_query.memory).ok().filter(|stored| stored.starts_with(&heading)).or_else(|| {
            let answer = [heading.as_slice(), &ask_git(git_query.places, top, &folder, hidden)?].concat();
            let _ = replace(&git_query.memory, &answer);
            Some(answer)
        });
    let mut rest = answer.as_ref().and_then(|answer| answer.get(heading.len()..)).unwrap_or_default();
    std::iter::from_fn(|| {
        let (entry, after) = rest.split_at(memchr::memchr(0, rest)?);
        let (length, after) = after.get(1..)?.split_first_chunk()?;
        let (content, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        rest = after;
        let (executable, name) = entry.split_first()?;
        let finding = Finding::Committed { content: content.into(), executable: *executable == b'x' };
        Some((top.join(OsStr::from_bytes(name)), finding))
    })
    .collect()
}

/// For each file: `x` or `-`, its name, a NUL, its length and its content.
fn ask_git(places: &Places, top: &Path, folder: &Path, hidden: &[&Path]) -> Option<Vec<u8>> {
    let command = |arguments: &[&str]| {
        let mut command = git(top, places).ok()?;
        // The repository may not swap one object for another.
        command.args(["--no-replace-objects", "--literal-pathspecs"]).args(arguments);
        command.env("GIT_DIR", folder).env("GIT_WORK_TREE", top);
        Some(command)
    };
    let listing = command(&["ls-files", "--stage", "-z", "--"])?
        .args(hidden)
        .output()
        .ok()
        .filter(|ran| ran.status.success())?;
    let files: Vec<(u8, &[u8], &[u8])> =
        listing.stdout.split(|byte| *byte == 0).filter_map(index_entry).collect();
    if files.is_empty() {
        return Some(Vec::new());
    }
    let wanted = tempfile::tempfile().ok()?;
    let names: Vec<u8> =
        files.iter().flat_map(|(_, object, _)| object.iter().chain(b"\n")).copied().collect();
    std::os::unix::fs::FileExt::write_all_at(&wanted, &names, 0).ok()?;
    let mut reader =
        command(&["cat-file", "--batch=%(objectsize)"])?.stdin(wanted).stdout(Stdio::piped()).spawn().ok()?;
    // The index is the command's to write, and can name an object of any size. What is cut off stays hidden.
    let mut objects = Vec::new();
    let read = reader.stdout.take()?.take(4 * MOST_BYTES as u64).read_to_end(&mut objects);
    reader.wait().and(read).ok()?;
    let (mut rest, mut answer) = (objects.as_slice(), Vec::new());
    for (mark, _, name) in files {
        let (line, after) = match memchr::memchr(b'\n', rest) {
            Some(end) => rest.split_at(end + 1),
            None => break,
        };
        rest = after;
        let Some(length) = str::from_utf8(line).ok().and_then(|line| line.trim().parse::<usize>().ok())
        else {
            continue;
        };
        let Some((content, [_, after @ ..])) = rest.split_at_checked(length) else { break };
        rest = after;
        if answer.len() + length <= MOST_BYTES {
            answer.extend([&[mark], name, b"\0", &(length as u32).to_le_bytes(), content].concat());
        }
    }
    Some(answer)
}

/// Reads `MODE OBJECT STAGE\tNAME`, if it is a regular file with a name that stays inside the checkout.
fn index_entry(line: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let (fields, name) = line.split_at(memchr::memchr(b'\t', line)?);
    let name = name
        .get(1..)
        .filter(|name| name.split(|byte| *byte == b'/').all(|part| !matches!(part, b"" | b"." | b"..")))?;
    let mut fields = fields.split(|byte| *byte == b' ');
    match (fields.next()?, fields.next()?, fields.next()?) {
        (b"100644", object, b"0" | b"2") => Some((b'-', object, name)),
        (b"100755", object, b"0" | b"2") => Some((b'x', object, name)),
        _ => None,
    }
}
