//! Replacing a file whole or not at all.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

/// The next content of a file. Until it is committed, and if it is dropped, the file stays as it was.
#[derive(Debug)]
pub struct Draft(Route);

#[derive(Debug)]
enum Route {
    /// The draft takes the name.
    Rename { draft: NamedTempFile, path: PathBuf, is_durable: bool },
    /// The draft is copied into the file, which has other names, or an owner or a folder that allows nothing else.
    Overwrite { draft: File, file: File },
    /// A device, a pipe or one of this process's descriptors, which has no content to keep.
    Stream(File),
}

impl Draft {
    /// For a file that a person named. It keeps its links, mode and owner. A new one gets `mode`.
    pub fn of(path: &Path, mode: u32) -> io::Result<Self> {
        let Some(path) = followed(path)? else {
            return File::options().append(true).open(path).map(|stream| Self(Route::Stream(stream)));
        };
        let old = match fs::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let draft = beside(&path, 0o600)?;
                draft.as_file().set_permissions(Permissions::from_mode(mode))?;
                return Ok(Self(Route::Rename { draft, path, is_durable: true }));
            }
            old => old?,
        };
        // This also refuses a file that is read-only, which a rename would pass over.
        let file = File::options().write(true).open(&path)?;
        if !old.is_file() {
            return Ok(Self(Route::Stream(file)));
        }
        match (old.nlink() == 1).then(|| successor(&path, &old)).transpose() {
            Ok(Some(draft)) => Ok(Self(Route::Rename { draft, path, is_durable: true })),
            Err(error)
                if !matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) =>
            {
                Err(error)
            }
            _ => Ok(Self(Route::Overwrite { draft: tempfile::tempfile()?, file })),
        }
    }

    /// For a file of hexward's own. A link in its place is replaced and not followed, and nothing waits for the disk.
    /// It keeps its mode, and a new one is the user's alone.
    pub fn of_own(path: &Path) -> io::Result<Self> {
        let draft = beside(path, 0o600)?;
        if let Ok(old) = fs::metadata(path) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self(Route::Rename { draft, path: path.into(), is_durable: false }))
    }

    /// The same, but the content is on the disk before it takes the name.
    #[must_use]
    pub fn durable(mut self) -> Self {
        if let Route::Rename { is_durable, .. } = &mut self.0 {
            *is_durable = true;
        }
        self
    }

    /// Makes a file with this content and `mode` less the umask, or none. Fails if anything has its name.
    pub fn create_new(path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
        // On a full disk, too, this is the fault to report.
        if path.symlink_metadata().is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let mut draft = beside(path, mode)?;
        draft.as_file_mut().write_all(content)?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(path).map(drop).map_err(|failure| failure.error)
    }

    /// Writes this, and commits.
    pub fn commit_with(mut self, content: &[u8]) -> io::Result<()> {
        self.write_all(content).and_then(|()| self.commit())
    }

    /// Makes what was written the file's content.
    pub fn commit(self) -> io::Result<()> {
        match self.0 {
            Route::Rename { draft, path, is_durable } => {
                if is_durable {
                    draft.as_file().sync_all()?;
                }
                match draft.persist(&path) {
                    // The file is a mount point, as one that was handed to a container is.
                    Err(failure) if is_durable && failure.error.kind() == ErrorKind::ResourceBusy => {
                        overwrite(failure.file.as_file(), &File::options().write(true).open(path)?)
                    }
                    renamed => renamed.map(drop).map_err(|failure| failure.error),
                }
            }
            Route::Overwrite { draft, file } => overwrite(&draft, &file),
            Route::Stream(_) => Ok(()),
        }
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.0 {
            Route::Rename { draft, .. } => draft.as_file_mut().write(bytes),
            Route::Overwrite { draft: file, .. } | Route::Stream(file) => file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Where the links lead, also if nothing is there yet. `None` if that is an open descriptor, as for `/dev/stdout`.
fn followed(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let folder = folder_of(&path).canonicalize()?;
        if folder.ends_with("fd") && (folder.starts_with("/proc") || folder.starts_with("/dev")) {
            return Ok(None);
        }
        match path.read_link() {
            Ok(target) => path = folder.join(target),
            Err(_) => return Ok(Some(path)),
        }
    }
    Err(rustix::io::Errno::LOOP.into())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn beside(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder_of(path))
}

/// A draft with the old file's owner and mode.
fn successor(path: &Path, old: &Metadata) -> io::Result<NamedTempFile> {
    let draft = beside(path, 0o600)?;
    fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))?;
    draft.as_file().set_permissions(old.permissions())?;
    Ok(draft)
}

/// What lies beyond the old end is written first, so that a full disk shows before any old byte is lost.
fn overwrite(mut draft: &File, mut file: &File) -> io::Result<()> {
    let (old_length, new_length) = (file.metadata()?.len(), draft.metadata()?.len());
    let mut copy = |start, length| {
        draft.seek(SeekFrom::Start(start))?;
        file.seek(SeekFrom::Start(start))?;
        io::copy(&mut draft.take(length), &mut file)
    };
    match copy(old_length, new_length.saturating_sub(old_length)) {
        Ok(_) => copy(0, old_length).and_then(|_| file.set_len(new_length)).and_then(|()| file.sync_all()),
        Err(error) => file.set_len(old_length).and(Err(error)),
    }
}
