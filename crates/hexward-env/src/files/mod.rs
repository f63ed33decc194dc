//! Reading and replacing small files with care.

mod draft;

use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

pub use self::draft::Draft;

/// No settings file, pin or pointer comes near this.
const LARGEST: u64 = 32 << 20;

/// The content of a regular file, or `None` if there is none. A pipe or device in its place cannot stall the caller.
pub fn read_if_present(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let file =
        match rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) {
            Ok(file) => File::from(file),
            Err(rustix::io::Errno::NOENT | rustix::io::Errno::NOTDIR) => return Ok(None),
            Err(error) => return Err(error.into()),
        };
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > LARGEST {
        return Err(io::Error::other("it is larger than 32 MB"));
    }
    let mut content = Vec::with_capacity(usize::try_from(metadata.len()).unwrap_or_default() + 1);
    file.take(LARGEST).read_to_end(&mut content)?;
    Ok(Some(content))
}

/// The text of a file whose absence or fault only means "not known".
pub fn read_text(path: &Path) -> Option<String> {
    String::from_utf8(read_if_present(path).ok()??).ok()
}

/// Makes a folder, and those above it, for the user alone.
pub fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces a file in one step, keeping its permissions. A new file is the user's alone.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    make_private_folder(folder)?;
    Draft::of_own(path)?.commit_with(content)
}

/// Removes a folder that a command has used, in which it may have left folders read-only.
pub fn remove_tree(top: &Path) -> io::Result<()> {
    match std::fs::remove_dir_all(top).map_err(|error| (error.kind(), error)) {
        Ok(()) | Err((io::ErrorKind::NotFound, _)) => return Ok(()),
        Err((io::ErrorKind::PermissionDenied, _)) => {}
        Err((_, error)) => return Err(error),
    }
    let mut pending = vec![top.to_path_buf()];
    while let Some(folder) = pending.pop() {
        std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        let entries = std::fs::read_dir(folder)?.flatten();
        pending.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
    std::fs::remove_dir_all(top)
}
