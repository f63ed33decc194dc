//! Finding the names that matter in a large tree, without reading all of it every time.
//!
//! A folder's change time moves whenever a name in it does, and no command can set it back. So each folder's
//! listing is remembered with that time, and a later walk costs one `stat` for each folder and none for files.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use hexward_core::permission::FileWalls;
use hexward_core::sandbox::view;
use hexward_core::secret_files::{self, holds_only_packages};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawDir, Stat};
use rustix::io::Errno;

/// Below this many names, reading them is as quick as remembering them.
const WORTH_REMEMBERING: usize = 1000;
/// A folder that changed this recently could change again within the same tick of a coarse clock.
const SETTLING_SECONDS: i64 = 2;
/// Looking at this many folders takes far longer than starting a thread.
const FOLDERS_PER_THREAD: usize = 1000;
const MOST_THREADS: usize = 8;
const FORMAT: &[u8] = b"hexward walk 4\n";

const FOLDER: u8 = b'd';
const NOTABLE: u8 = b'n';
const NOTABLE_FOLDER: u8 = b'D';

/// What a walk looks for.
pub(super) struct Search<'a> {
    pub(super) walls: &'a FileWalls,
    /// Where listings are remembered, and what must be the same for them to be of use.
    pub(super) memory: &'a Path,
    pub(super) fingerprint: &'a [u8],
}

impl Search<'_> {
    /// Git takes any folder with a `HEAD` for a repository.
    fn is_notable(&self, name: &str) -> bool {
        name == "HEAD"
            || holds_only_packages(name)
            || self.walls.may_name(name)
            || secret_files::may_name(name)
            || view::is_manifest(name)
    }
}

/// What a walk meets.
pub(crate) enum WalkEntry {
    /// A notable name, or a socket.
    Notable(PathBuf),
    /// A folder that cannot be listed, though a command might change its mode and look.
    Closed(PathBuf),
}

/// A folder's identity and change time, then for each entry of interest a kind, its name and a slash.
type Record = Vec<u8>;
const STAMP: usize = 24;
/// A folder and its record, as they are remembered.
type Listing<'a> = (&'a [u8], &'a [u8]);

/// Walks the tree below `top`. For a notable folder, `visit` says whether to go into it.
pub(super) fn walk(top: &Path, search: &Search, visit: &mut dyn FnMut(WalkEntry) -> bool) {
    let mut packages = Vec::new();
    walk_from(top, vec![b".".into()], search, &mut |walk_entry| match walk_entry {
        WalkEntry::Notable(path)
            if path.file_name().and_then(OsStr::to_str).is_some_and(holds_only_packages) =>
        {
            packages.extend(visit(WalkEntry::Notable(path.clone())).then_some(path));
            false
        }
        walk_entry => visit(walk_entry),
    });
    walk_packages(top, &packages, search, visit);
}

/// Walks folders of packages below `top`. Their listings are remembered apart, since many walks leave them out.
pub(super) fn walk_packages(
    top: &Path,
    folders: &[PathBuf],
    search: &Search,
    visit: &mut dyn FnMut(WalkEntry) -> bool,
) {
    let Some(first) = folders.iter().min() else { return };
    let memory = &search.memory.with_extension(super::short_hash(first));
    let below = folders.iter().filter_map(|folder| folder.strip_prefix(top).ok());
    let pending = below.map(|below| [b"./", below.as_os_str().as_bytes()].concat()).collect();
    walk_from(top, pending, &Search { memory, ..*search }, visit);
}

/// Each of the `pending` folders is named as `./PATH` from `top`.
fn walk_from(
    top: &Path,
    mut pending: Vec<Vec<u8>>,
    search: &Search,
    visit: &mut dyn FnMut(WalkEntry) -> bool,
) {
    let Ok(root) = rustix::fs::open(top, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
    else {
        return;
    };
    let stored = std::fs::read(search.memory).unwrap_or_default();
    let known = parse(&stored, search.fingerprint).unwrap_or_default();
    let unchanged = unchanged(&root, &known);
    let settled =
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |now| now.as_secs() as i64) - SETTLING_SECONDS;
    let mut remembered = [FORMAT, search.fingerprint].concat();
    let (mut names_read, mut has_news) = (0, false);
    while let Some(folder) = pending.pop() {
        let whole = |below: &[u8]| {
            top.join(OsStr::from_bytes(below.get(2..).unwrap_or_default())).components().collect()
        };
        let fresh;
        let (record, is_settled) = match unchanged.get(folder.as_slice()) {
            Some(record) => (*record, true),
            None => {
                let Some(found) = look(&root, &folder) else { continue };
                fresh = match list(&root, &folder, stamp(&found), search, &mut names_read) {
                    Ok(record) => record,
                    Err(Errno::NOENT | Errno::NOTDIR) => continue,
                    Err(_) => {
                        visit(WalkEntry::Closed(whole(&folder)));
                        continue;
                    }
                };
                has_news |= found.st_ctime < settled;
                (fresh.as_slice(), found.st_ctime < settled)
            }
        };
        if is_settled {
            for field in [folder.as_slice(), record] {
                remembered.extend((field.len() as u32).to_le_bytes().iter().chain(field));
            }
        }
        for entry in record.get(STAMP..).unwrap_or_default().split(|byte| *byte == b'/') {
            let Some((&kind, name)) = entry.split_first() else { continue };
            let path = [&folder, b"/".as_slice(), name].concat();
            if kind == FOLDER || (visit(WalkEntry::Notable(whole(&path))) && kind == NOTABLE_FOLDER) {
                pending.push(path);
            }
        }
    }
    if has_news && (names_read >= WORTH_REMEMBERING || !known.is_empty()) {
        // Without it the next walk is slower, and no less right.
        let _ = hexward_env::files::replace(search.memory, &remembered);
    }
}

/// The remembered listings that still hold. If a thread cannot be started, its folders are read again.
fn unchanged<'a>(root: &OwnedFd, known: &[Listing<'a>]) -> HashMap<&'a [u8], &'a [u8]> {
    let holds =
        |(folder, record): &Listing| look(root, folder).is_some_and(|now| record.starts_with(&stamp(&now)));
    let check = |part: &[Listing<'a>]| part.iter().copied().filter(holds).collect::<Vec<_>>();
    let threads = match (known.len() / FOLDERS_PER_THREAD).min(MOST_THREADS) {
        0 | 1 => 1,
        useful => thread::available_parallelism().map_or(1, usize::from).min(useful),
    };
    let mut parts = known.chunks(known.len().div_ceil(threads).max(1));
    let (own, mut found) = (parts.next().unwrap_or_default(), HashMap::with_capacity(known.len()));
    thread::scope(|scope| {
        let others: Vec<_> =
            parts.flat_map(|part| thread::Builder::new().spawn_scoped(scope, move || check(part))).collect();
        found.extend(check(own));
        found.extend(others.into_iter().flat_map(|other| other.join()).flatten());
    });
    found
}

fn look(root: &OwnedFd, folder: &[u8]) -> Option<Stat> {
    rustix::fs::statat(root, folder, AtFlags::SYMLINK_NOFOLLOW).ok()
}

fn stamp(found: &Stat) -> [u8; STAMP] {
    let words = [found.st_ino, found.st_ctime as u64, found.st_ctime_nsec].map(u64::to_le_bytes);
    words.as_flattened().try_into().unwrap_or_default()
}

fn list(
    root: &OwnedFd,
    folder: &[u8],
    stamp: [u8; STAMP],
    search: &Search,
    names_read: &mut usize,
) -> Result<Record, Errno> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    // By way of `.`, so that a folder whose entries cannot be reached counts as closed too.
    let opened = rustix::fs::openat(root, [folder, b"/."].concat(), flags, Mode::empty())?;
    let mut buffer = [MaybeUninit::uninit(); 16 * 1024];
    let (mut entries, mut record) = (RawDir::new(&opened, &mut buffer), stamp.to_vec());
    while let Some(entry) = entries.next().transpose()? {
        let name = entry.file_name().to_bytes();
        let kind = match entry.file_type() {
            _ if matches!(name, b"." | b"..") => continue,
            FileType::Unknown => rustix::fs::statat(&opened, name, AtFlags::SYMLINK_NOFOLLOW)
                .map_or(FileType::Unknown, |found| FileType::from_raw_mode(found.st_mode)),
            kind => kind,
        };
        *names_read += 1;
        let is_notable = kind == FileType::Socket || search.is_notable(&String::from_utf8_lossy(name));
        let mark = match (kind.is_dir(), is_notable) {
            (true, true) => NOTABLE_FOLDER,
            (true, false) => FOLDER,
            (false, true) => NOTABLE,
            (false, false) => continue,
        };
        record.extend([mark].iter().chain(name).chain(b"/"));
    }
    Ok(record)
}

fn parse<'a>(stored: &'a [u8], fingerprint: &[u8]) -> Option<Vec<Listing<'a>>> {
    let mut rest = stored.strip_prefix(FORMAT)?.strip_prefix(fingerprint)?;
    let mut fields = std::iter::from_fn(|| {
        let (length, after) = rest.split_first_chunk()?;
        let (field, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        rest = after;
        Some(field)
    });
    Some(std::iter::from_fn(|| fields.next().zip(fields.next())).collect())
}

/// Every entry below `top` for which `matches` holds, given its inode number. It remembers nothing.
pub(crate) fn find_by_inode(top: &Path, matches: &dyn Fn(u64) -> bool) -> Vec<PathBuf> {
    use std::os::unix::fs::DirEntryExt;
    let (mut pending, mut found) = (vec![top.to_path_buf()], Vec::new());
    while let Some(folder) = pending.pop() {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path());
            } else if matches(entry.ino()) {
                found.push(entry.path());
            }
        }
    }
    found
}
