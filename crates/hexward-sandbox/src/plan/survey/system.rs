//! The secrets among the system's configuration: whatever is closed to other users but open to this one.
//!
//! Started by root, a command is still root by its user id, and modes alone would let it read `/etc/shadow`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

const FOLDERS: &[&str] = &["/etc", "/usr/local/etc"];
/// Hidden whenever they exist, however recently they came and whatever their mode.
const KNOWN: &[&str] =
    &["/etc/shadow", "/etc/gshadow", "/etc/ssl/private", "/etc/krb5.keytab", "/etc/apt/auth.conf"];
/// The search costs more than the rest of a launch, so its result is kept this long while `/etc` is unchanged.
const KEPT_SECONDS: u64 = 60;

/// `memory` is the file in which the answer is kept.
pub(super) fn secrets(memory: &Path) -> Vec<PathBuf> {
    let period = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |now| now.as_secs() / KEPT_SECONDS);
    let changed = fs::metadata("/etc").map(|found| (found.ctime(), found.ctime_nsec())).ok();
    let heading = format!("hexward system secrets 1 {:?} {period} {changed:?}\0", rustix::process::geteuid());
    let stored =
        fs::read(memory).ok().filter(|stored| stored.starts_with(heading.as_bytes())).unwrap_or_else(|| {
            let found = search().into_iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat());
            let stored: Vec<u8> = heading.bytes().chain(found).collect();
            let _ = hexward_env::files::replace(memory, &stored);
            stored
        });
    let listed =
        stored.split(|byte| *byte == 0).skip(1).filter(|path| !path.is_empty()).map(OsStr::from_bytes);
    listed.map(PathBuf::from).chain(KNOWN.iter().map(PathBuf::from)).collect()
}

fn search() -> Vec<PathBuf> {
    let (mut pending, mut found): (Vec<PathBuf>, _) =
        (FOLDERS.iter().map(PathBuf::from).collect(), Vec::new());
    while let Some(folder) = pending.pop() {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
            let Ok(metadata) = entry.metadata() else { continue };
            let for_others = if metadata.is_dir() { libc::S_IROTH | libc::S_IXOTH } else { libc::S_IROTH };
            if metadata.mode() & for_others == for_others {
                pending.extend(metadata.is_dir().then(|| entry.path()));
            } else if metadata.len() > 0
                && rustix::fs::access(entry.path(), rustix::fs::Access::READ_OK).is_ok()
            {
                found.push(entry.path());
            }
        }
    }
    found
}
