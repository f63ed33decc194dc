//! The guest's root folder, as the archive that its kernel unpacks into memory.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hexward_env::program::HostProgram;
use hexward_protocol::vm::{MODULES, USER};

use super::{number, read};
use crate::SandboxError;

/// The guest has its own of these.
const LEFT_EMPTY: &[&str] = &["/dev", "/proc", "/run", "/sys", "/tmp"];
/// hexward gives every shell command to `bash`.
const BASH_BY_SH: &str = "#!/bin/sh\nexec /bin/sh \"$@\"\n";

enum Content {
    Bytes(Vec<u8>),
    File(PathBuf),
}

/// By absolute path, with type and mode. Everything belongs to root, and nothing is set-user-id.
#[derive(Default)]
pub(super) struct Archive(BTreeMap<PathBuf, (u32, Content)>);

impl Archive {
    pub(super) fn add_file(&mut self, path: &str, mode: u32, content: impl Into<Vec<u8>>) {
        self.add(path.as_ref(), libc::S_IFREG | mode, Content::Bytes(content.into()));
    }

    fn add_folder(&mut self, path: &str, mode: u32) {
        self.add(path.as_ref(), libc::S_IFDIR | mode, Content::Bytes(Vec::new()));
    }

    fn add(&mut self, path: &Path, mode: u32, content: Content) {
        for folder in path.ancestors().skip(1).filter(|folder| folder.parent().is_some()) {
            self.0.entry(folder.into()).or_insert((libc::S_IFDIR | 0o755, Content::Bytes(Vec::new())));
        }
        self.0.insert(path.into(), (mode, content));
    }

    pub(super) fn add_busybox(&mut self, program: &HostProgram) -> Result<(), SandboxError> {
        let content = read_static(program.path(), "install busybox-static, or give --busybox or --root")?;
        let listed = program.command().arg("--list").output().map_err(SandboxError::at("run busybox"))?;
        for applet in String::from_utf8_lossy(&listed.stdout).lines() {
            self.add(
                &Path::new("/bin").join(applet),
                libc::S_IFLNK | 0o777,
                Content::Bytes("busybox".into()),
            );
        }
        self.add("/usr/bin".as_ref(), libc::S_IFLNK | 0o777, Content::Bytes("../bin".into()));
        self.add_file("/bin/busybox", 0o755, content);
        Ok(())
    }

    pub(super) fn add_root(&mut self, root: &Path) -> Result<(), SandboxError> {
        let mut pending = vec![(root.to_owned(), PathBuf::from("/"))];
        while let Some((source, folder)) = pending.pop() {
            let mut add_entries = || {
                for entry in fs::read_dir(&source)? {
                    let entry = entry?;
                    let (found, path) = (entry.metadata()?, folder.join(entry.file_name()));
                    let content = match found.file_type() {
                        _ if LEFT_EMPTY.iter().any(|empty| path == Path::new(empty)) => continue,
                        kind if kind.is_file() => Content::File(entry.path()),
                        kind if kind.is_symlink() => {
                            Content::Bytes(entry.path().read_link()?.into_os_string().into_vec())
                        }
                        kind if kind.is_dir() => {
                            pending.push((entry.path(), path.clone()));
                            Content::Bytes(Vec::new())
                        }
                        _ => continue,
                    };
                    self.0.insert(path, (found.mode() & (libc::S_IFMT | 0o755), content));
                }
                io::Result::Ok(())
            };
            add_entries().map_err(SandboxError::at(&format!("read {}", source.display())))?;
        }
        Ok(())
    }

    /// Adds the agent, and what it and every command need.
    pub(super) fn complete(&mut self, agent: &Path) -> Result<(), SandboxError> {
        let has = |program: &str| {
            ["/bin", "/usr/bin"].iter().any(|folder| self.0.contains_key(&Path::new(folder).join(program)))
        };
        if !has("sh") {
            return Err(SandboxError::failed(
                "the guest would have no /bin/sh; give --root a whole root folder",
            ));
        }
        if !has("bash") {
            self.add_file("/usr/local/bin/bash", 0o755, BASH_BY_SH);
        }
        self.add_file(
            "/init",
            0o700,
            read_static(agent, "install glibc's static libraries, and hexward again")?,
        );
        LEFT_EMPTY
            .iter()
            .chain([&MODULES, &"/run/hexward"])
            .for_each(|folder| self.add_folder(folder, 0o755));
        self.add_folder("/tmp", 0o1777);
        for (file, roots, own) in [
            ("/etc/passwd", "root:x:0:0::/root:/bin/sh\n", format!("agent:x:{USER}:{USER}::/tmp:/bin/sh\n")),
            ("/etc/group", "root:x:0:\n", format!("agent:x:{USER}:\n")),
        ] {
            let given = match self.0.get(Path::new(file)) {
                Some((_, Content::File(source))) => read(source)?,
                _ => roots.into(),
            };
            self.add_file(file, 0o644, [own.into_bytes(), given].concat());
        }
        Ok(())
    }

    pub(super) fn write(&self, to: &File) -> io::Result<()> {
        let mut to = BufWriter::new(to);
        for (inode, (path, (mode, content))) in (1..).zip(&self.0) {
            let unfit = |why: &str| io::Error::other(format!("{} {why}", path.display()));
            let name =
                path.to_str().and_then(|path| path.strip_prefix('/')).ok_or_else(|| unfit("is not UTF-8"))?;
            let (length, mut content): (u64, Box<dyn Read>) = match content {
                Content::Bytes(bytes) => (bytes.len() as u64, Box::new(bytes.as_slice())),
                Content::File(source) => {
                    let file =
                        File::open(source).map_err(|error| unfit(&format!("cannot be read: {error}")))?;
                    (file.metadata()?.len(), Box::new(file))
                }
            };
            let length = u32::try_from(length).map_err(|_| unfit("is larger than 4 GB"))?;
            let mut entry = cpio::NewcBuilder::new(name).ino(inode).mode(*mode).write(&mut to, length);
            if io::copy(&mut content, &mut entry)? != u64::from(length) {
                return Err(unfit("changed while it was read"));
            }
            entry.finish()?;
        }
        cpio::newc::trailer(to)?.flush()
    }
}

/// The guest has none of the host's libraries.
fn read_static(program: &Path, remedy: &str) -> Result<Vec<u8>, SandboxError> {
    const INTERPRETER: usize = 3;
    let content = read(program)?;
    let is_static = || {
        let (table, step) = (number::<4>(&content, 0x20)?, number::<2>(&content, 0x36)?);
        let mut kinds =
            (0..number::<2>(&content, 0x38)?).map(|row| number::<4>(&content, table + row * step));
        Some(content.starts_with(b"\x7fELF\x02") && kinds.all(|kind| kind != Some(INTERPRETER)))
    };
    if is_static() == Some(true) {
        return Ok(content);
    }
    Err(SandboxError::failed(format_args!(
        "{} is not a statically linked program; {remedy}",
        program.display()
    )))
}
