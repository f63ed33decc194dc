//! Turns the list of mounts into what an engine can do: bind mounts, with their sources and mount points made ready.
//!
//! An engine creates a missing mount point as root, and follows links. So nothing is left for it to create.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use hexward_core::sandbox::Origin;
use hexward_env::files::make_private_folder;
use hexward_protocol::guest::OWN_FOLDER;
use rustix::fs::{AtFlags, FileType, Mode, OFlags};

use super::{AGENT_WORDS, LINK};
use crate::backends::guest::is_carried;
use crate::plan::mounts::{Backing, Content, Mount};
use crate::plan::survey::short_hash;

/// One mount of the container.
pub struct Attachment {
    pub target: PathBuf,
    pub source: Source,
}

pub enum Source {
    Bind {
        path: PathBuf,
        writable: bool,
    },
    Memory,
    /// The host's folder at the target, under a layer.
    Overlay {
        layer: PathBuf,
        work: PathBuf,
    },
}

pub struct Stage {
    /// The instance's.
    pub folder: PathBuf,
    /// Holds the links, the folders and the mount points of a container without an image.
    pub root: PathBuf,
    /// Folders come before what is in them.
    pub attachments: Vec<Attachment>,
    /// Made outside the instance's folder.
    pub leftovers: Vec<PathBuf>,
}

/// The mounts that a container gets.
pub(super) fn shown(mut mounts: Vec<Mount>, has_image: bool) -> Vec<Mount> {
    let (mut links, mut left_out) = (Vec::new(), BTreeSet::new());
    mounts.retain(|mount| {
        let is_below_link = links.iter().any(|link| mount.path.starts_with(link));
        let exists = || mount.path.symlink_metadata().is_ok_and(|found| !found.is_symlink());
        let is_shown = match mount.content {
            _ if is_below_link || is_carried(mount.path) || mount.path.starts_with("/sys") => false,
            Content::Link(_) => {
                links.push(mount.path);
                true
            }
            Content::Host { .. }
                if has_image && matches!(mount.origin, Origin::System | Origin::Toolchain) =>
            {
                false
            }
            Content::Again { .. } | Content::Hidden { .. } | Content::StandIn(_) | Content::Scaffold
                if left_out.contains(mount.base) =>
            {
                false
            }
            // A mount on a link would land on its target. The scan afterwards guards those.
            Content::Host { .. } | Content::Again { .. } | Content::Hidden { .. } | Content::StandIn(_) => {
                exists()
            }
            Content::Borrowed(source) => source.exists(),
            Content::Text { .. } if mount.path.starts_with("/etc") => {
                has_image || mount.path.symlink_metadata().is_ok()
            }
            _ => mount.backing != Backing::Host || left_out.contains(mount.base) || exists(),
        };
        left_out.extend((!is_shown).then_some(mount.path));
        is_shown
    });
    mounts
}

/// Where an instance keeps what is mounted over a hidden file.
pub(super) fn stand_in_for(folder: &Path, hidden: &Path) -> PathBuf {
    folder.join("stand-ins").join(short_hash(hidden))
}

impl Stage {
    pub(super) fn build(folder: &Path, mounts: &[Mount], agent: &Path, has_image: bool) -> io::Result<Self> {
        let (attachments, leftovers) = Default::default();
        let mut stage = Self { folder: folder.into(), root: folder.join("root"), attachments, leftovers };
        let [program, _, socket] = AGENT_WORDS.map(Path::new);
        let (hidden_file, hidden_folder, link) =
            (folder.join("no-file"), folder.join("no-folder"), folder.join(LINK));
        write(&hidden_file, b"", 0)?;
        fs::create_dir(&hidden_folder)
            .and_then(|()| fs::set_permissions(&hidden_folder, fs::Permissions::from_mode(0o555)))?;
        make_private_folder(&link)?;
        let read_only = |path: &Path| Source::Bind { path: path.into(), writable: false };
        stage.attach(program, read_only(agent), false)?;
        stage.attach(socket.parent().unwrap_or(socket), Source::Bind { path: link, writable: true }, true)?;
        stage.attach(Path::new(OWN_FOLDER), Source::Memory, true)?;
        for mount in mounts {
            let (path, own) = (mount.path, stage.in_root(mount.path));
            let is_covered = path.starts_with(OWN_FOLDER) || (has_image && mount.base == Path::new("/"));
            let is_in_root = mount.backing == Backing::Own && !is_covered;
            let source = match mount.content {
                Content::Host { writable } | Content::Again { writable } => {
                    Source::Bind { path: path.into(), writable }
                }
                Content::Borrowed(source) => read_only(source),
                Content::Private(Some(kept)) => Source::Bind { path: kept.into(), writable: true },
                Content::Private(None) => Source::Memory,
                Content::Layered(layer) => stage.overlay(layer)?,
                Content::Hidden { is_folder } => {
                    read_only(if is_folder { &hidden_folder } else { &hidden_file })
                }
                Content::StandIn(content) => {
                    let file = stand_in_for(folder, path);
                    write(&file, content, 0o644).map(|()| read_only(&file))?
                }
                Content::Scaffold => fs::create_dir_all(&own).map(|()| read_only(&own))?,
                Content::Link(target) => {
                    fs::create_dir_all(own.parent().unwrap_or(&own)).and_then(|()| symlink(target, &own))?;
                    continue;
                }
                Content::Text { content, executable } => {
                    write(&own, content, if executable { 0o755 } else { 0o644 })?;
                    if is_in_root {
                        continue;
                    }
                    stage.provide_link_target(mount)?;
                    read_only(&own)
                }
            };
            if let Some(Content::Private(Some(kept))) = base_of(mount, mounts).map(|base| base.content) {
                make_mount_point(kept, path.strip_prefix(mount.base).unwrap_or(path), mount.is_folder())?;
            }
            if mount.backing == Backing::Own {
                stage.attach(path, source, mount.is_folder())?;
            } else {
                stage.attachments.push(Attachment { target: path.into(), source });
            }
        }
        stage.seal_inner_mounts();
        Ok(stage)
    }

    fn in_root(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Adds a mount, and its mount point in the root.
    fn attach(&mut self, target: &Path, source: Source, is_folder: bool) -> io::Result<()> {
        self.attachments.push(Attachment { target: target.into(), source });
        self.make(target, is_folder)
    }

    /// Makes an empty file or folder in the root, unless something is there.
    pub fn make(&self, path: &Path, is_folder: bool) -> io::Result<()> {
        match self.in_root(path) {
            own if own.symlink_metadata().is_ok() => Ok(()),
            own if is_folder => fs::create_dir_all(own),
            own => write(&own, b"", 0o644),
        }
    }

    /// `/etc/resolv.conf` is often a link into `/run`, and the mount lands there.
    fn provide_link_target(&self, mount: &Mount) -> io::Result<()> {
        let mut place = mount.path.to_path_buf();
        // The container has the host's links in `/etc`, and no others.
        for _ in 0..8 {
            let Some(target) = fs::read_link(&place).ok().filter(|_| place.starts_with("/etc")) else {
                break;
            };
            place.pop();
            target.iter().for_each(|step| if step == ".." { _ = place.pop() } else { place.push(step) });
        }
        if place != mount.path && (place.starts_with("/run") || place.starts_with("/mnt")) {
            self.make(&place, false)
        } else {
            Ok(())
        }
    }

    /// An overlay's work folder must be on the file system of its layer.
    fn overlay(&mut self, layer: &Path) -> io::Result<Source> {
        let all = layer.with_file_name("work").join(super::name_of(&self.folder));
        let work = all.join(self.attachments.len().to_string());
        self.leftovers.push(all);
        make_private_folder(&work).map(|()| Source::Overlay { layer: layer.into(), work })
    }

    /// Engines make only the top of a bind mount read-only, and not what the host has mounted inside it.
    fn seal_inner_mounts(&mut self) {
        let table = fs::read("/proc/self/mountinfo").unwrap_or_default();
        let points =
            table.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
        for point in points.map(unescaped).collect::<BTreeSet<_>>() {
            let around =
                self.attachments.iter().enumerate().filter(|(_, other)| point.starts_with(&other.target));
            if let Some((position, innermost)) =
                around.max_by_key(|(_, other)| other.target.as_os_str().len())
                && matches!(&innermost.source, Source::Bind { path, writable: false } if *path == innermost.target)
                && innermost.target != point
                && point.exists()
            {
                let source = Source::Bind { path: point.clone(), writable: false };
                self.attachments.insert(position + 1, Attachment { target: point, source });
            }
        }
    }
}

fn base_of<'a>(mount: &Mount, mounts: &'a [Mount<'a>]) -> Option<&'a Mount<'a>> {
    mounts.iter().filter(|_| mount.backing == Backing::Private).find(|other| other.path == mount.base)
}

fn write(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, content).and_then(|()| fs::set_permissions(path, fs::Permissions::from_mode(mode)))
}

/// Makes a mount point in a private folder, where an earlier command may have left anything at its name.
fn make_mount_point(kept: &Path, below: &Path, is_folder: bool) -> io::Result<()> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folder: OwnedFd = rustix::fs::open(kept, flags, Mode::empty())?;
    let mut steps = below.iter().peekable();
    while let Some(step) = steps.next() {
        let wanted =
            if is_folder || steps.peek().is_some() { FileType::Directory } else { FileType::RegularFile };
        let found = rustix::fs::statat(&folder, step, AtFlags::SYMLINK_NOFOLLOW);
        let found = found.ok().map(|found| FileType::from_raw_mode(found.st_mode));
        if found.is_some_and(|found| found != wanted) {
            let aside = [step.as_bytes(), format!(".moved-{}", std::process::id()).as_bytes()].concat();
            rustix::fs::renameat(&folder, step, &folder, OsStr::from_bytes(&aside))?;
        }
        // If it is there already, so much the better; any other fault shows when it is used.
        if wanted == FileType::Directory {
            let _ = rustix::fs::mkdirat(&folder, step, Mode::RWXU);
            folder = rustix::fs::openat(&folder, step, flags, Mode::empty())?;
        } else {
            let _ = rustix::fs::mknodat(&folder, step, wanted, Mode::RUSR | Mode::WUSR, 0);
        }
    }
    Ok(())
}

/// A path of `mountinfo`, where blanks and backslashes are written in octal.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(<[u8]>::split_first_chunk::<3>) {
        bytes.extend(str::from_utf8(digits).ok().and_then(|digits| u8::from_str_radix(digits, 8).ok()));
        bytes.extend(rest);
    }
    OsStr::from_bytes(&bytes).into()
}
