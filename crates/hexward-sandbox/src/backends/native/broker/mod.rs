//! The broker makes every change in the allowed folders, on the command's behalf.
//!
//! Landlock gives the command no right to write there, and the system-call filter hands each attempt to this
//! thread of the supervisor. It copies the path once, finds the place, judges its name and makes the call
//! itself. So a wall holds for names that do not exist yet, and stays when the host replaces a file. Whatever
//! the broker does not make, it passes to the kernel, which is safe because Landlock still applies.

mod busy;
mod cache_links;
mod caller;
mod git;
mod held;
mod modes;
mod names;
mod open;
mod packages;
mod request;
mod resolve;
mod saving;
mod staging;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hexward_core::path::Access;
use hexward_core::sandbox::{FsPolicy, Obstacle};
use hexward_protocol::init::Channel;
use hexward_sys::seccomp::{Listener, Notification};
use rustix::fs::{OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::process::Pid;

use self::caller::{Status, Umasks};
pub(super) use self::held::Holding;
use self::modes::NewFiles;
use self::packages::Packages;
use self::request::{Named, Request};
use self::resolve::Astray;
use self::staging::Staging;
use crate::enforce::write_policy::WritePolicy;
use crate::enforce::write_policy::hard_links::HardLinks;
use crate::enforce::write_policy::modes::Readable;
use crate::execution::Control;
use crate::plan::survey::{Repository, Unsearched};
use crate::recorder::Recorder;
use crate::report::Reporter;
use crate::tree::{Place, Tree, open_plain};

/// The kernel's `ERESTARTSYS`: it runs the signal's handler, and then repeats the call or fails it with `EINTR`.
const INTERRUPTED: Errno = Errno::from_raw_os_error(512);

/// How a call ends, unless the broker made it and it succeeded.
enum Stop {
    /// The kernel makes it, or says why it cannot.
    Pass,
    Fail(Errno),
    Refuse(Box<(PathBuf, Access, Obstacle)>),
    /// It would block, and is tried again shortly.
    Later,
    /// It is tried again when the survey is complete.
    Unsearched,
}

impl From<Errno> for Stop {
    fn from(error: Errno) -> Self {
        Self::Fail(error)
    }
}

fn refuse(path: &Path, access: Access, obstacle: Obstacle) -> Stop {
    Stop::Refuse(Box::new((path.into(), access, obstacle)))
}

type Outcome<T = i64> = Result<T, Stop>;

/// A place in which the broker acts.
struct Site {
    place: Place,
    /// In an allowed folder, where the walls apply, rather than in a private one.
    is_walled: bool,
    /// Walled, and not among installed packages, where no name but git's is guarded.
    may_meet_wall: bool,
}

/// What the broker judges by.
pub(super) struct Rules {
    pub(super) policy: FsPolicy,
    pub(super) anchors: Vec<PathBuf>,
    pub(super) repository: Repository,
    pub(super) unsearched: Option<Unsearched>,
    /// See [`Usage::brokered`](super::rights::Usage::brokered).
    pub(super) private_folders: Vec<PathBuf>,
    pub(super) recorder: Arc<Recorder>,
    pub(super) held: Holding,
    /// To the sandbox's first process.
    pub(super) channel: Arc<Channel>,
    pub(super) control: Arc<dyn Control>,
}

pub(super) struct Broker {
    listener: Listener,
    write_policy: WritePolicy,
    private_folders: Vec<(PathBuf, OwnedFd)>,
    reporter: Arc<Reporter>,
    recorder: Arc<Recorder>,
    channel: Arc<Channel>,
    control: Arc<dyn Control>,
    held: Holding,
    staging: Staging,
    hard_links: HardLinks,
    readable: Readable,
    packages: Packages,
    unsearched: Option<Unsearched>,
    new_files: NewFiles,
    waiting: Vec<Notification>,
    umasks: Umasks,
    has_executed: bool,
    /// The project lies on another mount than its private caches.
    cannot_link_copies: bool,
}

impl Broker {
    pub(super) fn new(listener: OwnedFd, root: OwnedFd, rules: Rules, reporter: Arc<Reporter>) -> Self {
        let tree = Tree { root };
        let open = |path: PathBuf| tree.open(&path, OFlags::PATH).ok().map(|folder| (path, folder));
        let private_folders = rules.private_folders.into_iter().filter_map(open).collect();
        let write_policy =
            WritePolicy { tree, policy: rules.policy, anchors: rules.anchors, repository: rules.repository };
        Self {
            listener: Listener::new(listener),
            private_folders,
            readable: Readable::note(&write_policy, []),
            write_policy,
            reporter,
            recorder: rules.recorder,
            channel: rules.channel,
            control: rules.control,
            held: rules.held,
            staging: Staging::default(),
            hard_links: HardLinks::default(),
            packages: Packages::default(),
            unsearched: rules.unsearched,
            new_files: NewFiles::default(),
            waiting: Vec::new(),
            umasks: Umasks::default(),
            has_executed: false,
            cannot_link_copies: false,
        }
    }

    /// Answers the call that is waiting at the listener.
    pub(super) fn serve(&mut self) {
        if let Ok(call) = self.listener.receive() {
            self.answer(call);
        }
    }

    /// How soon [`retry`](Self::retry) has something to do.
    pub(super) fn max_wait(&self) -> Option<Duration> {
        let until_collection =
            self.held.collect_at().map(|due| due.saturating_duration_since(Instant::now()));
        (!self.waiting.is_empty()).then_some(Duration::from_millis(2)).or(until_collection)
    }

    pub(super) fn retry(&mut self) {
        for call in std::mem::take(&mut self.waiting) {
            self.answer(call);
        }
        self.collect_if_due();
    }

    /// To be called when the command has ended.
    pub(super) fn settle(&mut self) {
        self.settle_drafts();
        self.settle_held();
        self.readable.restore(&self.reporter);
    }

    fn answer(&mut self, call: Notification) {
        let request = Request::of(&call);
        if !self.listener.still_waits(&call) {
            return;
        }

        let ready = if self.held.has_failed() { Err(Stop::Later) } else { self.show_earlier() };
        let outcome = ready.and_then(|()| self.carry_out(&call, request.ok_or(Stop::Pass)?));
        let outcome = self.show_changed_files().and(outcome);

        match outcome {
            Ok(value) => self.listener.answer(&call, Ok(value)),
            Err(Stop::Pass) => self.listener.pass(&call),
            Err(Stop::Fail(error)) => self.listener.answer(&call, Err(error)),
            // The kernel lets no signal end the wait for an answer.
            Err(Stop::Later) if Status::of(call.thread).is_signalled() => {
                self.listener.answer(&call, Err(INTERRUPTED))
            }
            Err(Stop::Later) => self.waiting.push(call),
            Err(Stop::Unsearched) => {
                self.waiting.push(call);
                self.search_packages();
            }
            Err(Stop::Refuse(refusal)) => {
                self.reporter.refuse_file(&refusal.0, refusal.1, &refusal.2);
                self.listener.answer(&call, Err(Errno::ACCESS));
            }
        }
    }

    fn carry_out(&mut self, call: &Notification, request: Request) -> Outcome {
        let thread = call.thread;
        if matches!(request, Request::Link { .. } | Request::Rename { .. } | Request::Remove(..)) {
            self.new_files.forget();
        }
        match request {
            Request::Open(named, flags, mode) => self.open(call, &named, flags, mode),
            Request::Truncate(named, length) => self.truncate(thread, &named, length),
            Request::MakeFolder(named, mode) => self.make_folder(thread, &named, mode),
            Request::MakeNode(named, mode) => self.make_node(thread, &named, mode),
            Request::Symlink { target, link } => self.symlink(thread, &target, &link),
            Request::Link { old, new, follow } => self.link(thread, &old, &new, follow),
            Request::ChangeMode { file, follow, mode } => self.change_mode(thread, &file, follow, mode),
            Request::Rename { old, new, flags } => self.rename(thread, &old, &new, flags),
            Request::Remove(named, flags) => self.remove(thread, &named, flags),
            Request::Bind(named) => self.bind(thread, &named),
            Request::Close(number) => self.close(thread, number),
            Request::Enter(folder) => self.enter(thread, &folder),
            Request::List { number, address, room } => self.list(call, number, address, room),
            Request::Umask => {
                self.umasks.forget();
                Err(Stop::Pass)
            }
            Request::Execute if !std::mem::replace(&mut self.has_executed, true) => Err(Stop::Pass),
            Request::Execute | Request::Fork => {
                self.reporter.refuse_in_strict("starting another process or program");
                Err(Stop::Fail(Errno::PERM))
            }
        }
    }

    /// Finds the place, and stops unless it is one in which the broker acts.
    fn site(&self, thread: Pid, named: &Named, follow: bool, access: Access) -> Outcome<Site> {
        self.site_of(self.write_policy.tree.find(thread, named, follow), access)
    }

    fn site_of(&self, found: Result<Place, Astray>, access: Access) -> Outcome<Site> {
        if let Err(Astray::Broken(path, Errno::NOENT)) = &found
            // Where the host lacks the folder too, "no such folder" is the whole truth.
            && access != Access::Remove
            && path.parent().is_some_and(Path::is_dir)
        {
            self.explain_outside(path, access);
        }
        self.site_at(found.map_err(|astray| self.stop_at(astray))?, access)
    }

    fn stop_at(&self, astray: Astray) -> Stop {
        match astray {
            // By the time the kernel looked, another thread might have made the folder, and Landlock would refuse.
            Astray::Broken(path, error) if self.acts_at(&path) => error.into(),
            _ => Stop::Pass,
        }
    }

    fn acts_at(&self, path: &Path) -> bool {
        self.write_policy.policy.grant_over(path).is_some_and(|(top, grant)| {
            grant.exposure.writes_through() || self.private_folders.iter().any(|(private, _)| private == top)
        })
    }

    fn site_at(&self, mut place: Place, access: Access) -> Outcome<Site> {
        self.require_search(&place.path)?;
        if self.is_among_packages(&place.path) {
            return Ok(Site { place, is_walled: true, may_meet_wall: false });
        }
        let covering = self
            .write_policy
            .policy
            .grant_over(&place.path)
            .filter(|(_, grant)| grant.exposure.is_writable());
        let Some((top, grant)) = covering else {
            let fails_anyway = match access {
                Access::MakeFolder => place.found.is_some(),
                Access::Remove => place.found.is_none(),
                _ => false,
            };
            if !fails_anyway {
                self.explain_outside(&place.path, access);
            }
            return Err(Stop::Pass);
        };
        if grant.exposure.writes_through() {
            return Ok(Site { place, is_walled: true, may_meet_wall: true });
        }
        let (_, private) = self.private_folders.iter().find(|(path, _)| path == top).ok_or(Stop::Pass)?;
        // By the folder's own mount and no other, whatever has been renamed since the path was judged.
        let above = place.path.parent().and_then(|above| above.strip_prefix(top).ok()).ok_or(Stop::Pass)?;
        let within = ResolveFlags::BENEATH | ResolveFlags::NO_XDEV;
        place.folder = open_plain(private.as_fd(), &Path::new(".").join(above), OFlags::PATH, within)?;
        Ok(Site { place, is_walled: false, may_meet_wall: false })
    }

    fn explain_outside(&self, path: &Path, access: Access) {
        let is_kernels = ["/dev", "/proc", "/sys"].iter().any(|folder| path.starts_with(folder));
        if !is_kernels && let Err(obstacle) = self.write_policy.policy.judge(path, access) {
            self.reporter.refuse_file(path, access, &obstacle);
        }
    }

    /// Stops unless the walls allow this access.
    fn require(&self, site: &Site, access: Access) -> Outcome<()> {
        let path = &site.place.path;
        match site.may_meet_wall.then(|| self.write_policy.obstacle(path, access)).flatten() {
            Some(obstacle) => Err(refuse(path, access, obstacle)),
            None => Ok(()),
        }
    }

    /// Runs `make` under the caller's umask, which the kernel then applies as it would have, default ACLs included.
    fn with_umask_of<T>(&mut self, thread: Pid, make: impl FnOnce() -> T) -> T {
        let theirs = self.umasks.of(thread);
        let own = rustix::process::umask(theirs);
        let made = make();
        if own != theirs {
            rustix::process::umask(own);
        }
        made
    }
}

impl AsFd for Broker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}
