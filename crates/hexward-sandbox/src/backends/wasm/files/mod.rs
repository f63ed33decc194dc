//! A module's files. hexward finds each name that the runner sends, judges it, and makes the call itself.
//!
//! The path that is judged has no link in it, and the call goes through a descriptor of its folder that was
//! opened by that same path. So nothing that changes in between can lead the call elsewhere.

mod look;
mod names;
mod open;
mod resolve;
mod temporary;

use std::cell::OnceCell;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hexward_core::path::Access;
use hexward_core::sandbox::{FsPolicy, Obstacle, Origin};
use hexward_env::Places;
use hexward_protocol::wasm::{Call, Name, Reply, Text};
use hexward_undo::Intent;
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::thread::{CapabilitySet, CapabilitySets};

use self::resolve::{Node, Resolved};
use self::temporary::Temporary;
use crate::enforce::saving::save_and;
use crate::enforce::write_policy::WritePolicy;
use crate::enforce::write_policy::hard_links::HardLinks;
use crate::plan::survey::Survey;
use crate::recorder::Recorder;
use crate::tree::{Place, Tree};

/// Why a call was not made.
enum Stop {
    Fail(Errno),
    /// With the error that the module gets.
    Refuse(Errno, Box<(PathBuf, Access, Obstacle)>),
}

type Outcome<T> = Result<T, Stop>;

impl From<Errno> for Stop {
    fn from(error: Errno) -> Self {
        Self::Fail(error)
    }
}

fn refuse(path: &Path, access: Access, obstacle: Obstacle) -> Stop {
    Stop::Refuse(Errno::ACCESS, Box::new((path.into(), access, obstacle)))
}

/// Something that an error number cannot say.
pub(super) enum Note {
    Refused(PathBuf, Access, Obstacle),
    /// The module got a stand-in for this file.
    Hidden(PathBuf, Obstacle),
    /// A file that had other names was changed under this one only.
    Parted(PathBuf),
}

pub(super) struct Files {
    write_policy: WritePolicy,
    cwd: PathBuf,
    places: Places,
    /// The private folder that is kept nowhere, once it has been used.
    temporary: OnceCell<Temporary>,
    hard_links: HardLinks,
    parted: Option<PathBuf>,
    /// None for a hook, which is no call.
    recorder: Option<Arc<Recorder>>,
    /// This process's, if it has any. No call is made with them.
    capabilities: Option<CapabilitySets>,
}

impl Files {
    pub(super) fn new(
        policy: FsPolicy,
        survey: Survey,
        cwd: &Path,
        places: &Places,
    ) -> rustix::io::Result<Self> {
        let tree = Tree { root: rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())? };
        Ok(Self {
            write_policy: WritePolicy {
                tree,
                policy,
                anchors: survey.anchors,
                repository: survey.repository,
            },
            cwd: cwd.into(),
            places: places.clone(),
            temporary: OnceCell::new(),
            hard_links: HardLinks::default(),
            parted: None,
            recorder: None,
            capabilities: Some(rustix::thread::capabilities(None)?).filter(|held| !held.effective.is_empty()),
        })
    }

    /// Has each change to the host's files saved for undo first.
    pub(super) fn recorded_by(self, recorder: Arc<Recorder>) -> Self {
        Self { recorder: Some(recorder), ..self }
    }

    /// `/`, and each folder that somebody granted by name.
    ///
    /// A C library would take a relative path for one that lies in a preopened folder at the top, such as
    /// `/tmp`, so those are reached through `/` alone.
    pub(super) fn preopened(&self) -> impl Iterator<Item = Text> {
        let named = self.policy().grants().filter(|(path, grant)| {
            let is_chosen_for_all =
                matches!(grant.origin, Origin::System | Origin::Toolchain | Origin::Session);
            !is_chosen_for_all && path.components().count() > 2 && path.is_dir()
        });
        [Path::new("/")].into_iter().chain(named.map(|(path, _)| path)).map(Into::into)
    }

    pub(super) fn answer(&mut self, call: Call, tell: &mut dyn FnMut(Note)) -> (Reply, Option<OwnedFd>) {
        let outcome = self.unprivileged(|files| files.carry_out(call));
        self.parted.take().map(Note::Parted).into_iter().for_each(&mut *tell);
        let error = match outcome {
            Ok(answer) => {
                if let Reply::File(path) = &answer.0
                    && let Some(obstacle) = self.hider_of(path.as_ref())
                {
                    tell(Note::Hidden(PathBuf::from(AsRef::<Path>::as_ref(path)), obstacle));
                }
                return answer;
            }
            Err(Stop::Fail(error)) => error,
            Err(Stop::Refuse(error, refusal)) => {
                tell(Note::Refused(refusal.0, refusal.1, refusal.2));
                error
            }
        };
        (Reply::Failed(error.raw_os_error()), None)
    }

    /// Opens a file for reading, as the module itself could.
    pub(super) fn read(&mut self, path: &Path, tell: &mut dyn FnMut(Note)) -> rustix::io::Result<OwnedFd> {
        let name = Name { from: Some((&self.cwd).into()), path: path.into() };
        match self.answer(Call::Open { name, flags: OFlags::RDONLY.bits() }, tell) {
            (Reply::Failed(number), _) => Err(Errno::from_raw_os_error(number)),
            (_, file) => file.ok_or(Errno::ISDIR),
        }
    }

    fn carry_out(&mut self, call: Call) -> Outcome<(Reply, Option<OwnedFd>)> {
        let done = |()| Reply::Done;
        let reply = match call {
            Call::Open { name, flags } => return self.open(&name, OFlags::from_bits_retain(flags)),
            Call::Status { name, follow } => self.status(&name, follow).map(Reply::Status),
            Call::SetTimes { name, follow, times } => self.set_times(&name, follow, times).map(done),
            Call::List(name) => self.list(&name).map(Reply::Listing),
            Call::ReadLink(name) => self.read_link(&name).map(|target| Reply::Target(target.into())),
            Call::MakeFolder(name) => self.make_folder(&name).map(done),
            Call::Remove { name, is_folder } => self.remove(&name, is_folder).map(done),
            Call::Symlink { target, name } => self.symlink(target.as_ref(), &name).map(done),
            Call::Link { old, new, follow } => self.link(&old, &new, follow).map(done),
            Call::Rename { old, new } => self.rename(&old, &new),
        };
        Ok((reply?, None))
    }

    /// Root's module gets what a file's mode gives to root's user id, and no more.
    fn unprivileged<T>(&mut self, act: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let Some(held) = self.capabilities else { return act(self) };
        rustix::thread::set_capabilities(None, CapabilitySets { effective: CapabilitySet::empty(), ..held })?;
        let outcome = act(self);
        rustix::thread::set_capabilities(None, held)?;
        outcome
    }

    /// Makes a change, unless what it would lose cannot be saved.
    fn change<T>(&self, intent: Intent, make: impl FnOnce() -> rustix::io::Result<T>) -> Outcome<T> {
        let recorder = self.recorder.as_deref().filter(|_| self.write_policy.is_allowed(intent.path()));
        let access = if matches!(intent, Intent::Remove(_)) { Access::Remove } else { Access::Write };
        Ok(save_and(recorder, intent, make).map_err(|obstacle| refuse(intent.path(), access, obstacle))??)
    }

    fn policy(&self) -> &FsPolicy {
        &self.write_policy.policy
    }

    /// The grant's own path, and whether the walls apply there, as they do in all but private folders.
    fn backing(&self, path: &Path) -> Option<(&Path, bool)> {
        self.policy().grant_over(path).map(|(top, grant)| (top, !grant.exposure.is_private()))
    }

    fn is_walled(&self, path: &Path) -> bool {
        self.backing(path).is_none_or(|(_, is_walled)| is_walled)
    }

    fn require_readable(&self, path: &Path) -> Outcome<()> {
        self.policy()
            .judge(path, Access::Read)
            .map(drop)
            .map_err(|obstacle| refuse(path, Access::Read, obstacle))
    }

    /// The host's place for a spot in a writable folder, before the walls are asked.
    fn changeable<'a>(&self, resolved: &'a Resolved, access: Access) -> Outcome<&'a Place> {
        let exposure = self.policy().grant_over(&resolved.path).map(|(_, grant)| &grant.exposure);
        match &resolved.node {
            Node::Host(place)
                if exposure.is_some_and(|shown| shown.writes_through() || shown.is_private()) =>
            {
                Ok(place)
            }
            _ => Err(match self.policy().judge(&resolved.path, access) {
                Err(obstacle) => refuse(&resolved.path, access, obstacle),
                // Such as a package cache's downloads, over which other back ends lay a private layer.
                Ok(_) => Errno::ROFS.into(),
            }),
        }
    }

    /// The host's place for a spot, if the policy allows this change there.
    fn require<'a>(&self, resolved: &'a Resolved, access: Access) -> Outcome<&'a Place> {
        let place = self.changeable(resolved, access)?;
        match self
            .is_walled(&resolved.path)
            .then(|| self.write_policy.obstacle(&resolved.path, access))
            .flatten()
        {
            Some(obstacle) => Err(refuse(&resolved.path, access, obstacle)),
            None => Ok(place),
        }
    }

    /// The host's place for a spot, if a thing of this kind may be put there.
    fn require_new<'a>(&self, resolved: &'a Resolved, kind: FileType) -> Outcome<&'a Place> {
        let place = self.require(resolved, Access::Write)?;
        match self.is_walled(&resolved.path).then(|| self.write_policy.obstacle_to_new(place, kind)).flatten()
        {
            Some(obstacle) => Err(refuse(&resolved.path, Access::Write, obstacle)),
            None => Ok(place),
        }
    }
}
