//! Turns the mount list into the steps by which the sandbox's first process builds its root.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsStr};
use std::num::NonZeroU64;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hexward_protocol::init::mounts::{Action, Entry, Filesystem, INERT, READ_ONLY};
use rustix::fs::Mode;
use rustix::mount::MountAttrFlags;

use super::sandbox::SandboxSpec;
use crate::plan::mounts::{Backing, Content, Mount};
use crate::plan::overlay_work::OverlayWork;

/// Where the files lie that are mounted over others.
const STAND_INS: &str = "/.sandbox";
/// The same for what the host brings in while the command runs.
const LATE_STAND_INS: &str = "/.sandbox/late";
const DEVICE: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_RDONLY);
const DEVICES: &[&str] = &["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: &[(&str, &str)] = &[
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];
/// What `/proc` tells root about the host's kernel, with no capability needed.
const ROOTS_PROC_FILES: &[&str] =
    &["keys", "timer_list", "slabinfo", "vmallocinfo", "kpageflags", "kpagecount"];

/// The steps that build a root from nothing.
pub(super) fn whole(spec: &SandboxSpec) -> Vec<Entry> {
    let mut layout = Layout::new();
    layout.add_kernel_folders(spec.sharing.is_some());
    if let Some(terminal) = &spec.terminal {
        // Programs find their terminal's name by searching /dev.
        layout.mount(Path::new("/dev/console"), bind(text(terminal), DEVICE), false);
    }
    layout.mount(Path::new("/dev/shm"), in_memory(spec.job.plan.resource_limits.memory_mb), true);
    spec.mounts.iter().for_each(|mount| layout.add(mount, spec));
    for scaffold in spec.mounts.iter().filter(|mount| mount.content == Content::Scaffold) {
        layout.push(scaffold.path, Action::Seal, true);
    }
    layout.mounts
}

/// The steps that lay `covers` over a root which another program has built.
pub(crate) fn covering(covers: &[Mount], spec: Option<&SandboxSpec>) -> Vec<Entry> {
    let mut layout = Layout::new();
    layout.add_stand_ins();
    layout.hide_roots_proc_files();
    spec.iter().for_each(|spec| covers.iter().for_each(|mount| layout.add(mount, spec)));
    layout.mounts
}

/// The steps that cover one path of a sandbox whose command is running.
pub(super) fn late_cover(path: &Path, content: Content, has_broker: bool) -> Vec<Entry> {
    let mut layout = Layout { backing: Backing::Host, stand_ins: Path::new(LATE_STAND_INS), ..Layout::new() };
    // The root is read-only by now.
    layout.push(layout.stand_ins, filesystem(c"tmpfs", &[(c"mode", c"755")], INERT), false);
    match content {
        Content::Text { content, executable } => layout.add_text(path, content, executable),
        Content::StandIn(content) => layout.add_stand_in(path, content, has_broker),
        _ => layout.mount(path, hidden(true), false),
    }
    layout.push(layout.stand_ins, Action::Seal, false);
    layout.mounts
}

/// Only the kernel's own folders, and an empty program to find.
pub(super) fn bare(program: &str) -> Vec<Entry> {
    let mut layout = Layout::new();
    layout.add_kernel_folders(false);
    layout.add_text(Path::new(program), b"", true);
    layout.mounts
}

struct Layout<'a> {
    mounts: Vec<Entry>,
    folders: BTreeSet<PathBuf>,
    /// The mount around the path at hand, and the ground that it gives.
    base: &'a Path,
    backing: Backing,
    stand_ins: &'static Path,
}

impl<'a> Layout<'a> {
    fn new() -> Self {
        let (base, stand_ins) = (Path::new("/"), Path::new(STAND_INS));
        Self { mounts: Vec::new(), folders: BTreeSet::new(), base, backing: Backing::Own, stand_ins }
    }

    fn add_stand_ins(&mut self) {
        let stand_ins = Path::new(STAND_INS);
        self.make_folders(Path::new(LATE_STAND_INS));
        self.push(&stand_ins.join("file"), Action::File(Vec::new(), Mode::empty()), false);
        self.push(&stand_ins.join("folder"), Action::Folder(Mode::from_raw_mode(0o555)), false);
    }

    fn hide_roots_proc_files(&mut self) {
        let blank = relative(&Path::new(STAND_INS).join("file"));
        for name in ROOTS_PROC_FILES.iter().filter(|_| rustix::process::geteuid().is_root()) {
            self.push(&Path::new("/proc").join(name), bind(blank.clone(), READ_ONLY), true);
        }
    }

    fn add_kernel_folders(&mut self, shares_processes: bool) {
        let dev = Path::new("/dev");
        self.add_stand_ins();
        // Read-only, because root may write /proc/sys by its mode alone.
        let shown = if shares_processes { c"off" } else { c"ptraceable" };
        self.mount(Path::new("/proc"), filesystem(c"proc", &[(c"hidepid", shown)], READ_ONLY), true);
        if shares_processes {
            // The namespace's keeper has the host's mounts and network, which its folder would list.
            self.push(Path::new("/proc/1"), hidden(true), false);
        }
        self.hide_roots_proc_files();
        for name in DEVICES {
            self.mount(&dev.join(name), bind(text(dev.join(name)), DEVICE), false);
        }
        for (name, target) in DEVICE_LINKS {
            self.push(&dev.join(name), Action::Link(text(target)), false);
        }
        let terminals = filesystem(c"devpts", &[(c"ptmxmode", c"666")], MountAttrFlags::MOUNT_ATTR_NOSUID);
        self.mount(&dev.join("pts"), terminals, true);
    }

    fn add(&mut self, mount: &Mount<'a>, spec: &SandboxSpec) {
        (self.base, self.backing) = (mount.base, mount.backing);
        let (path, attributes) = (mount.path, |writable| if writable { INERT } else { READ_ONLY });
        let action = match mount.content {
            Content::Text { content, executable } => return self.add_text(path, content, executable),
            Content::StandIn(content) => return self.add_stand_in(path, content, spec.has_broker),
            Content::Link(target) => {
                self.make_parents(path);
                return self.push(path, Action::Link(text(target)), false);
            }
            Content::Host { writable } => bind(text(path), attributes(writable)),
            Content::Again { writable } => bind(relative(path), attributes(writable)),
            Content::Borrowed(source) => bind(text(source), READ_ONLY),
            Content::Private(Some(kept)) => bind(text(kept), INERT),
            Content::Private(None) => in_memory(spec.job.plan.resource_limits.memory_mb),
            Content::Layered(layer) => overlay(path, layer, spec.overlay_work),
            Content::Hidden { is_folder } => hidden(is_folder),
            Content::Scaffold => filesystem(c"tmpfs", &[(c"mode", c"755")], INERT),
        };
        self.mount(path, action, self.backing != Backing::Host && mount.is_folder());
    }

    fn add_text(&mut self, path: &Path, content: &[u8], executable: bool) {
        let file = Action::File(content.into(), Mode::from_raw_mode(if executable { 0o755 } else { 0o644 }));
        if self.backing == Backing::Own {
            self.make_parents(path);
            return self.push(path, file, false);
        }
        let stand_in = self.stand_ins.join(self.mounts.len().to_string());
        self.push(&stand_in, file, false);
        self.mount(path, bind(relative(&stand_in), READ_ONLY), false);
    }

    /// A read-only mount keeps no access time, so the broker, where there is one, is what refuses a write.
    fn add_stand_in(&mut self, path: &Path, content: &[u8], has_broker: bool) {
        let stand_in = self.stand_ins.join(self.mounts.len().to_string());
        self.push(&stand_in, Action::UnreadFile(content.into()), false);
        self.mount(path, bind(relative(&stand_in), if has_broker { INERT } else { READ_ONLY }), false);
    }

    fn mount(&mut self, path: &Path, action: Action, is_folder: bool) {
        if self.backing != Backing::Host && is_folder {
            self.make_folders(path);
        } else if self.backing != Backing::Host {
            self.make_parents(path);
            self.push(path, Action::MountPoint, false);
        }
        // What is missing is simply not there, which is safe; only a new file system has nothing to miss.
        let may_vanish = self.backing == Backing::Host || matches!(action, Action::Bind { .. });
        self.push(path, action, may_vanish);
    }

    fn make_parents(&mut self, path: &Path) {
        self.make_folders(path.parent().unwrap_or(path));
    }

    fn make_folders(&mut self, path: &Path) {
        let missing =
            path.ancestors().take_while(|folder| *folder != self.base && !self.folders.contains(*folder));
        for folder in missing.collect::<Vec<_>>().into_iter().rev() {
            self.push(folder, Action::Folder(Mode::from_raw_mode(0o755)), false);
            self.folders.insert(folder.into());
        }
    }

    fn push(&mut self, path: &Path, action: Action, may_vanish: bool) {
        let (folder, name) =
            (relative(path.parent().unwrap_or(path)), text(path.file_name().unwrap_or_default()));
        self.mounts.push(Entry { folder, name, action, may_vanish });
    }
}

fn hidden(is_folder: bool) -> Action {
    bind(relative(&Path::new(STAND_INS).join(if is_folder { "folder" } else { "file" })), READ_ONLY)
}

fn bind(source: CString, attributes: MountAttrFlags) -> Action {
    Action::Bind { source, attributes }
}

fn filesystem(kind: &CStr, options: &[(&CStr, &CStr)], attributes: MountAttrFlags) -> Action {
    let options = options.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
    Action::Filesystem(Filesystem { kind: kind.into(), options, attributes })
}

fn in_memory(size_mb: Option<NonZeroU64>) -> Action {
    let size = text(size_mb.map_or_else(|| "50%".into(), |size| format!("{size}m")));
    filesystem(c"tmpfs", &[(c"mode", c"1777"), (c"size", &size)], INERT)
}

fn overlay(hosts: &Path, layer: &Path, overlay_work: Option<&OverlayWork>) -> Action {
    let work = overlay_work.map(|overlay_work| overlay_work.folder_for(layer)).unwrap_or_default();
    let options = [
        (c"lowerdir", text(hosts)),
        (c"upperdir", text(layer)),
        (c"workdir", text(work)),
        (c"userxattr", CString::default()),
        // Otherwise unmounting waits until the whole disk is flushed.
        (c"volatile", CString::default()),
    ];
    Action::Overlay {
        overlay: Filesystem {
            kind: c"overlay".into(),
            options: options.map(|(key, value)| (key.into(), value)).into(),
            attributes: INERT,
        },
        private_layer: text(layer),
    }
}

/// A path that came from the file system has no NUL; one from a settings file that does names nothing.
pub(crate) fn text(path: impl AsRef<OsStr>) -> CString {
    CString::new(path.as_ref().as_bytes()).unwrap_or_default()
}

pub(super) fn relative(path: &Path) -> CString {
    text(Path::new(".").join(path.strip_prefix("/").unwrap_or(path)))
}
