//! The mount list as bwrap's options.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::num::NonZeroU64;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use hexward_env::program::HostProgram;
use hexward_protocol::init::{Bwrap, Outgoing, PATH_IN_BWRAP, Word};
use hexward_sys::mount::make_folder;
use rustix::fs::{CWD, MemfdFlags, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::program::Program;
use crate::SandboxError;
use crate::backends::native::layout::text;
use crate::backends::native::sandbox::SandboxSpec;
use crate::plan::mounts::{Backing, Content, Mount};
use crate::tree::open_plain;

/// Beyond this many, sources are named by path, so as to stay within the limit on open files.
const MOST_DESCRIPTORS: usize = 256;

pub(super) struct Arguments<'a> {
    program: &'a Program,
    words: Vec<Argument>,
}

enum Argument {
    Text(OsString),
    /// bwrap inherits it, and is told its number.
    Descriptor(OwnedFd),
}

impl<'a> Arguments<'a> {
    pub(super) fn new(program: &'a Program, init: &HostProgram, joins_network: bool) -> Self {
        let mut arguments = Self { program, words: Vec::new() };
        // Named, because in a session's namespace bwrap may find itself to be root.
        let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
        let identity = format!("--unshare-user --uid {} --gid {}", user.as_raw(), group.as_raw());
        arguments.add(&identity, &[]);
        arguments.add("--unshare-pid --unshare-ipc --unshare-uts --as-pid-1 --cap-drop ALL --chdir /", &[]);
        if !joins_network {
            arguments.add("--unshare-net", &[]);
        }
        arguments.add("--ro-bind", &[init.path(), PATH_IN_BWRAP.as_ref()]);
        arguments.add("--dev /dev --proc /proc", &[]);
        arguments
    }

    /// What a dynamically linked `hexward-init` needs.
    pub(super) fn with_system_only(mut self) -> Self {
        for folder in ["/usr", "/lib", "/lib64", "/nix/store"].map(Path::new) {
            self.add("--ro-bind-try", &[folder, folder]);
        }
        self
    }

    /// `mounts` are those of the spec that are no covers.
    pub(super) fn with_mounts(mut self, mounts: &[Mount], spec: &SandboxSpec) -> Result<Self, SandboxError> {
        self.add_memory(Path::new("/dev/shm"), spec.job.plan.resource_limits.memory_mb);
        if let Some(terminal) = &spec.terminal {
            self.add("--dev-bind", &[terminal, Path::new("/dev/console")]);
        }
        for mount in mounts {
            self.add_mount(mount, spec).map_err(|cause| {
                SandboxError::failed(format_args!(
                    "the sandbox cannot set up {}: {cause}",
                    mount.path.display()
                ))
            })?;
        }
        for mount in mounts.iter().filter(|mount| mount.content == Content::Scaffold && !has_vanished(mount))
        {
            self.add("--remount-ro", &[mount.path]);
        }
        Ok(self)
    }

    fn add_mount(&mut self, mount: &Mount, spec: &SandboxSpec) -> io::Result<()> {
        let (path, plan) = (mount.path, &spec.job.plan);
        if has_vanished(mount) {
            return Ok(());
        }
        if let Some(Content::Private(Some(kept))) = base_of(mount, &spec.mounts) {
            clear_the_way(kept, mount)?;
        }
        match mount.content {
            Content::Host { writable } | Content::Again { writable } => self.bind(path, mount, writable)?,
            Content::Borrowed(source) => self.bind(source, mount, false)?,
            Content::Private(Some(kept)) => self.bind(kept, mount, true)?,
            Content::Private(None) => self.add_memory(path, plan.resource_limits.memory_mb),
            Content::Layered(layer) => match spec.overlay_work.filter(|_| self.program.offers("--overlay")) {
                Some(overlay_work) => {
                    self.add("--overlay-src", &[path]);
                    self.add("--overlay", &[layer, &overlay_work.folder_for(layer), path]);
                }
                None => self.bind(layer, mount, true)?,
            },
            Content::Text { content, executable } => {
                let mode = if executable { 755 } else { 644 };
                let how = if mount.backing == Backing::Own { "file" } else { "ro-bind-data" };
                self.add_with_descriptor(
                    &format!("--perms 0{mode} --{how}"),
                    in_memory(content)?.into(),
                    path,
                );
            }
            Content::Link(target) => self.add("--symlink", &[target, path]),
            Content::Hidden { .. } | Content::StandIn(_) => {
                return Err(io::Error::other("nothing can be shown inside what is hidden"));
            }
            Content::Scaffold => self.add("--tmpfs", &[path]),
        }
        Ok(())
    }

    /// bwrap follows links, and a command may have planted one. So the source is opened here, without.
    fn bind(&mut self, source: &Path, mount: &Mount, writable: bool) -> io::Result<()> {
        let opened = match open_plain(CWD, source, OFlags::PATH, ResolveFlags::empty()) {
            Err(Errno::NOENT) => return Ok(()),
            opened => opened?,
        };
        let option = if writable { "--bind" } else { "--ro-bind" };
        let descriptors = self.words.iter().filter(|word| matches!(word, Argument::Descriptor(_)));
        if self.program.offers("--bind-fd") && descriptors.count() < MOST_DESCRIPTORS {
            self.add_with_descriptor(&format!("{option}-fd"), opened, mount.path);
        } else {
            self.add(option, &[source, mount.path]);
        }
        Ok(())
    }

    fn add_memory(&mut self, path: &Path, size_mb: Option<NonZeroU64>) {
        if let Some(size) = size_mb.filter(|_| self.program.offers("--size")) {
            self.add(&format!("--size {}", size.get().min(1 << 40) << 20), &[]);
        }
        self.add("--perms 1777 --tmpfs", &[path]);
    }

    fn add_with_descriptor(&mut self, options: &str, descriptor: OwnedFd, path: &Path) {
        self.add(options, &[]);
        self.words.extend([Argument::Descriptor(descriptor), Argument::Text(path.into())]);
    }

    fn add(&mut self, options: &str, paths: &[&Path]) {
        let words = options.split(' ').map(OsStr::new).chain(paths.iter().map(|path| path.as_os_str()));
        self.words.extend(words.map(|word| Argument::Text(word.into())));
    }

    /// How `hexward-init` is to start bwrap. Adds the descriptors that go with that.
    pub(super) fn to_message<'b>(&'b self, shares_terminal: bool, descriptors: &mut Outgoing<'b>) -> Bwrap {
        let options = self.words.iter().map(|word| match word {
            Argument::Text(text) => Word::Text(text.clone()),
            Argument::Descriptor(descriptor) => Word::Descriptor(descriptors.add(descriptor.as_fd())),
        });
        Bwrap { program: self.program.path.clone().into(), options: options.collect(), shares_terminal }
    }
}

/// bwrap would make the mount point, in a folder of the host's.
fn has_vanished(mount: &Mount) -> bool {
    mount.backing == Backing::Host && mount.path.symlink_metadata().is_err()
}

fn base_of<'a>(mount: &Mount, mounts: &[Mount<'a>]) -> Option<Content<'a>> {
    let is_base = |other: &&Mount| other.path == mount.base;
    (mount.backing == Backing::Private).then(|| mounts.iter().find(is_base))?.map(|base| base.content)
}

/// Replaces whatever an earlier command has left on the way to a mount point in a private folder.
fn clear_the_way(kept: &Path, mount: &Mount) -> io::Result<()> {
    let below = mount.path.strip_prefix(mount.base).map_err(io::Error::other)?;
    let folders = if mount.is_folder() { below } else { below.parent().unwrap_or(below) };
    let open =
        |from: &dyn AsFd, path: &Path| open_plain(from.as_fd(), path, OFlags::PATH, ResolveFlags::empty());
    let mut folder = open(&CWD, kept)?;
    for name in folders {
        make_folder(folder.as_fd(), &text(name), 0o755.into())?;
        folder = open(&folder, name.as_ref())?;
    }
    match kept.join(below) {
        link if link.is_symlink() => fs::remove_file(link),
        _ => Ok(()),
    }
}

/// A file with this content, to be read from its start.
fn in_memory(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(rustix::fs::memfd_create(c"hexward", MemfdFlags::CLOEXEC)?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}
