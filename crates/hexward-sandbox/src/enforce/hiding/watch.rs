//! Noticing what the host puts at a hidden name while a command runs.
//!
//! A mount covers only what was there, and the kernel drops it when the host replaces that. So the granted folders
//! are watched, and the back end is told of each hidden thing that may lie open.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{fs, io};

use hexward_core::path::Access;
use hexward_core::sandbox::{Exposure, FsPolicy, Obstacle, Origin};
use hexward_core::secret_files;
use hexward_core::secret_files::DEPENDENCY_FOLDERS;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::plan::secrets::{Secrets, read};
use crate::plan::survey::{Finding, SearchRecord, Survey, WalkEntry};

/// A user's watches are limited, and the command may need its own. Further folders are searched now and then.
const MOST_WATCHED: usize = 4096;
const PERIOD: Duration = Duration::from_millis(500);
/// A search of all folders takes at most one part in this many of the time.
const SEARCH_SHARE: u32 = 100;
const CHANGES: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::MOVED_TO)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::ONLYDIR)
    .union(WatchFlags::DONT_FOLLOW);

/// Something hidden that exists on the host, and may have no cover.
pub(crate) struct Exposed<'a> {
    pub(crate) path: &'a Path,
    pub(crate) is_folder: bool,
    pub(crate) obstacle: Obstacle,
    /// What the command is to read instead, for a file that is shown without its credentials.
    pub(crate) mask: Option<&'a [u8]>,
}

/// What a back end does about that.
pub(crate) trait Guard: Send + 'static {
    fn keep_hidden(&mut self, exposed: &Exposed);

    /// Called a few times a second.
    fn tick(&mut self) {}
}

/// The watch on one command's folders. Dropping it ends the watch.
pub(crate) struct Watch {
    waiting: Option<Watcher>,
    running: Option<(Arc<OwnedFd>, JoinHandle<()>)>,
}

impl Watch {
    /// Costs no system call until it is started.
    pub(crate) fn new(policy: &FsPolicy, survey: &Survey) -> Self {
        let hidden = survey.findings.iter().filter(|(_, finding)| finding.hides());
        let watcher = Watcher {
            policy: policy.clone(),
            secrets: survey.secrets.clone(),
            search_record: survey.search_record.clone(),
            named: hidden.map(|(path, _)| path.clone()).collect(),
            committed: survey.committed.clone(),
            events: None,
            folders: HashMap::new(),
        };
        Self { waiting: Some(watcher), running: None }
    }

    /// It begins with a search, so nothing that has changed since the survey is missed.
    pub(crate) fn start(&mut self, guard: impl Guard) -> io::Result<()> {
        let Some(watcher) = self.waiting.take() else { return Ok(()) };
        let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC)?);
        let end = bell.clone();
        let builder = std::thread::Builder::new().name("hexward-watch".into());
        self.running = Some((bell, builder.spawn(move || watcher.run(&end, guard))?));
        Ok(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some((bell, thread)) = self.running.take() {
            let _ = (rustix::io::write(&bell, &1_u64.to_ne_bytes()), thread.join());
        }
    }
}

struct Watcher {
    policy: FsPolicy,
    secrets: Option<Arc<Secrets>>,
    search_record: SearchRecord,
    /// What was hidden when the command started.
    named: Vec<PathBuf>,
    committed: BTreeMap<PathBuf, Finding>,
    /// None if the user has no instance left. Then there are only the searches.
    events: Option<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
}

impl Watcher {
    fn run(mut self, end: &OwnedFd, mut guard: impl Guard) {
        self.events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let anchors = self.policy.walls().anchors().into_iter().map(|(path, _)| path);
        let fixed: Vec<PathBuf> = anchors.chain(self.policy.marked_paths().map(Into::into)).collect();
        self.named.extend(fixed.into_iter().filter(|path| is_shown(&self.policy, path)));
        let masked = self.policy.grants().map(|(path, _)| path).filter(|path| self.mask_at(path).is_some());
        let masked: Vec<PathBuf> = masked.map(Into::into).collect();
        self.named.extend(masked);
        for path in self.named.clone() {
            for folder in path.ancestors().skip(1) {
                if is_shown(&self.policy, folder) {
                    self.watch(folder);
                }
            }
            self.examine(&path, &mut guard);
        }
        let mut unread: VecDeque<PathBuf> = self.search_record.tops().map(Into::into).collect();
        let (mut next_tick, mut next_search) = (Instant::now(), Instant::now() + PERIOD);
        loop {
            let max_wait = if unread.is_empty() { PERIOD } else { Duration::ZERO };
            let awaited = [end].into_iter().chain(&self.events);
            let mut awaited: Vec<PollFd> = awaited.map(|line| PollFd::new(line, PollFlags::IN)).collect();
            let _ = rustix::event::poll(&mut awaited, Timespec::try_from(max_wait).ok().as_ref());
            if awaited.first().is_some_and(|end| !end.revents().is_empty()) {
                // Closing the instance waits some milliseconds for the kernel, which the command's end need not.
                let events = self.events.take();
                return drop(std::thread::Builder::new().spawn(move || drop(events)));
            }
            self.secrets.iter().for_each(|secrets| secrets.settle_closed());
            if !self.read_events(&mut unread, &mut guard) {
                next_search = Instant::now();
            }
            // One folder at a time, so that an event never waits for a large tree.
            if let Some(folder) = unread.pop_front() {
                self.read_folder(&folder, &mut unread, &mut guard);
            }
            let now = Instant::now();
            if now >= next_search {
                self.search(&mut guard);
                next_search = now + PERIOD.max(now.elapsed() * SEARCH_SHARE);
            }
            if now >= next_tick {
                guard.tick();
                next_tick = now + PERIOD;
            }
        }
    }

    /// False if events were lost.
    fn read_events(&self, unread: &mut VecDeque<PathBuf>, guard: &mut impl Guard) -> bool {
        let Some(events) = &self.events else { return true };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut reader, mut is_complete) = (inotify::Reader::new(events, &mut buffer), true);
        while let Ok(event) = reader.next() {
            is_complete &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            if let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) {
                let path = folder.join(OsStr::from_bytes(name.to_bytes()));
                let is_folder = event.events().contains(ReadFlags::ISDIR);
                if self.meet(&path, is_folder, guard) {
                    unread.push_front(path);
                }
            }
            if reader.is_buffer_empty() {
                break;
            }
        }
        is_complete
    }

    fn read_folder(&mut self, folder: &Path, unread: &mut VecDeque<PathBuf>, guard: &mut impl Guard) {
        // Build output changes all the time, and would use up the watches.
        let is_ordinary = is_shown(&self.policy, folder) && !folder.join("CACHEDIR.TAG").exists();
        if !is_ordinary || !self.watch(folder) {
            return;
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if self.meet(&entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()), guard) {
                unread.push_back(entry.path());
            }
        }
    }

    /// True for a folder that is to be watched.
    fn meet(&self, path: &Path, is_folder: bool, guard: &mut impl Guard) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_notable = secret_files::may_name(&name)
            || self.policy.walls().may_name(&name)
            || self.named.iter().any(|named| named.as_os_str() == path.as_os_str());
        let is_hidden = is_notable && self.examine(path, guard);
        is_folder && !is_hidden && name != ".git" && !DEPENDENCY_FOLDERS.contains(&&*name)
    }

    fn search(&self, guard: &mut impl Guard) {
        self.named.iter().for_each(|path| _ = self.examine(path, guard));
        self.search_record.walk(self.policy.walls(), &|_| true, &mut |walk_entry| match walk_entry {
            WalkEntry::Notable(path) => {
                !self.examine(&path, guard) && !path.ends_with(".git") && !self.policy.spares(&path)
            }
            WalkEntry::Closed(_) => false,
        });
    }

    /// True if the path is hidden.
    fn examine(&self, path: &Path, guard: &mut impl Guard) -> bool {
        if let mask @ Some(_) = self.mask_at(path).filter(|_| !path.is_symlink() && path.is_file()) {
            let obstacle = Obstacle::new("sandbox:masked", "the sandbox, which masks it", "");
            guard.keep_hidden(&Exposed { path, is_folder: false, obstacle, mask });
            return true;
        }
        let obstacle =
            is_shown(&self.policy, path).then(|| self.policy.barrier(path, Access::Read)).flatten();
        let Some(obstacle) = obstacle else { return false };
        // A hidden name that is a link hides the file that it leads to.
        let real = fs::canonicalize(path).ok().filter(|real| real == path || real.is_file());
        if let Some(real) = real.filter(|real| is_shown(&self.policy, real) && !self.is_checked_out(real)) {
            guard.keep_hidden(&Exposed { path: &real, is_folder: real.is_dir(), obstacle, mask: None });
        }
        true
    }

    /// The text that the plan lays over a file in one of the user's own folders.
    fn mask_at(&self, path: &Path) -> Option<&[u8]> {
        let ((top, own), (_, around)) =
            self.policy.grant_over(path).zip(self.policy.grant_over(path.parent()?))?;
        let is_users = around.exposure.is_hosts() && around.origin != Origin::System;
        match &own.exposure {
            Exposure::Text(text) if top == path && is_users => Some(text),
            _ => None,
        }
    }

    /// Whether git has put a tracked thing into a new checkout. It would take a cover there for a change.
    fn is_checked_out(&self, path: &Path) -> bool {
        let Some(top) = checkout_around(path) else { return false };
        let below = path.strip_prefix(top).unwrap_or(path);
        let is_original = |(original, finding): (&PathBuf, &Finding)| match finding {
            Finding::Committed { content, .. } if original.ends_with(below) => {
                read(path).is_some_and(|(_, found)| content.starts_with(&found))
            }
            _ => original.ancestors().skip(1).any(|folder| folder.ends_with(below)) && path.is_dir(),
        };
        let is_new = !self.named.iter().chain(self.committed.keys()).any(|known| known.starts_with(top));
        is_new && self.committed.iter().any(is_original)
    }

    fn watch(&mut self, folder: &Path) -> bool {
        let events = self.events.as_ref().filter(|_| self.folders.len() < MOST_WATCHED);
        let added = events.and_then(|events| inotify::add_watch(events, folder, CHANGES).ok());
        added.map(|number| self.folders.insert(number, folder.into())).is_some()
    }
}

/// The top folder of the git checkout in which a path lies.
pub(crate) fn checkout_around(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).find(|folder| folder.join(".git").exists())
}

fn is_shown(policy: &FsPolicy, path: &Path) -> bool {
    policy.grant_over(path).is_some_and(|(_, grant)| grant.exposure.is_hosts())
}
