//! Keeps the guest's copy of the granted files in step with the host's, before and after each command.

mod received;
mod sync_state;
#[cfg(test)]
mod tests;
mod view;
mod write_back;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hexward_core::path::Access;
use hexward_core::sandbox::{Exposure, FsPolicy};
use hexward_core::secret_files;
use hexward_core::text::shortened;
use hexward_env::files::make_private_folder;
use hexward_protocol::vm::wire;
use hexward_protocol::vm::wire::{Change, Kind, OVERHEAD, Reply, Request, Scope};
use rustix::time::{ClockId, clock_gettime};

use self::received::ReceivedChanges;
use self::sync_state::StateHash;
pub(crate) use self::sync_state::SyncState;
pub(crate) use self::view::is_copied;
use self::view::{Item, View, kept_tmp};
use self::write_back::{WriteBack, WriteBackError};
use crate::SandboxError;
use crate::enforce::write_policy::WritePolicy;
use crate::job::Job;
use crate::plan::secrets::Secrets;
use crate::plan::survey::{Finding, Survey, short_hash};
use crate::quota::Quota;
use crate::recorder::{Recorder, why_unheld};
use crate::report::Reporter;
use crate::tree::Tree;

const BUFFER: usize = 64 << 10;

/// What a mirror needs besides the plan.
pub(crate) struct MirrorOptions {
    /// Names of folders that do not travel.
    pub(crate) unshared: Vec<String>,
    /// The most that may be in the guest, or come back from it.
    pub(crate) most_bytes: u64,
    /// Where the guest's files are kept that could not be put in their places.
    pub(crate) quarantine: PathBuf,
    /// It is told of each change to the host's files beforehand.
    pub(crate) recorder: Option<Arc<Recorder>>,
    /// For a tenant's command.
    pub(crate) quota: Option<Arc<Quota>>,
    /// Grants that have no place in this guest.
    pub(crate) left_out: Vec<PathBuf>,
    pub(crate) wording: Wording,
}

/// How messages name the guest, and the settings that a person can change.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wording {
    pub(crate) guest: &'static str,
    pub(crate) room: &'static str,
    pub(crate) unshared: &'static str,
}

/// Commands that share a guest see the same files, and the first to end brings back the changes of all.
/// So they must have the same grants and denies.
pub(crate) fn walls(job: &Job) -> String {
    let (policy, context) = (&job.plan.fs_policy, job.host_env.context);
    let rules = context.permissions.rules().chain(&context.config.denies);
    let denies = rules
        .filter(|rule| rule.action() == hexward_core::permission::Action::Deny)
        .map(|rule| rule.pattern());
    let copied = policy.grants().filter(|(_, grant)| is_copied(grant));
    let copied: Vec<_> = copied.map(|(path, grant)| (path, &grant.exposure)).collect();
    // What is guarded elsewhere, as in `/etc`, comes and goes without touching the guest.
    let is_near = |path: &Path| copied.iter().any(|(top, _)| path.starts_with(top) || top.starts_with(path));
    let guarded = policy.marked_paths().chain(job.survey.anchors.iter().map(PathBuf::as_path));
    let guarded = guarded.filter(|path| is_near(path));
    // Nor does a deny for one file there. The service's keys have another real path in each replica's pod.
    let is_elsewhere =
        |path: PathBuf| !is_near(&path) && !path.canonicalize().is_ok_and(|real| is_near(&real));
    let denies = denies.filter(|pattern| !only_path_of(pattern).is_some_and(is_elsewhere));
    format!("{:?}", (Vec::from_iter(denies), BTreeSet::from_iter(guarded), &copied))
}

/// The absolute path of a rule such as `Read(//etc/key)`, unless it has a wildcard.
fn only_path_of(rule: &str) -> Option<PathBuf> {
    let path = rule.strip_prefix("Read(/")?.strip_suffix(')')?;
    (path.starts_with('/') && !path.contains(['*', '?', '[', '{', '\\'])).then(|| path.into())
}

pub(crate) struct Mirror {
    write_policy: WritePolicy,
    /// What git tracks of hidden files, and whether it is executable.
    committed: BTreeMap<PathBuf, (Vec<u8>, bool)>,
    /// The files that read as empty.
    hidden: Vec<PathBuf>,
    secrets: Option<Arc<Secrets>>,
    options: MirrorOptions,
}

impl Mirror {
    pub(crate) fn new(
        policy: FsPolicy,
        survey: &Survey,
        options: MirrorOptions,
    ) -> Result<Self, SandboxError> {
        let root = File::open("/").map_err(SandboxError::at("open the root folder"))?.into();
        let committed = survey.findings.iter().filter_map(|(path, finding)| match finding {
            Finding::Committed { content, executable } => {
                Some((path.clone(), (content.clone(), *executable)))
            }
            Finding::Script(content) => Some((path.clone(), (content.clone(), true))),
            _ => None,
        });
        let (anchors, repository) = (survey.anchors.clone(), survey.repository.clone());
        let write_policy = WritePolicy { tree: Tree { root }, policy, anchors, repository };
        let hidden = survey.findings.iter().filter(|(_, finding)| **finding == Finding::HiddenFile);
        let (hidden, secrets) = (hidden.map(|(path, _)| path.clone()).collect(), survey.secrets.clone());
        Ok(Self { write_policy, committed: committed.collect(), hidden, secrets, options })
    }

    /// Sends what the guest does not have yet. `folder` is the guest's own.
    pub(crate) fn bring_in<C: Read + Write>(
        &self,
        folder: &Path,
        dial: impl FnOnce() -> io::Result<C>,
        reporter: &Reporter,
    ) -> Result<(), SandboxError> {
        let guest = self.options.wording.guest;
        let step = format!("bring the files into the {guest}");
        let failure = || SandboxError::at::<io::Error>(&step);
        // The lock comes first, so that no other command's changes land between the look and the sending.
        let sync_state = SyncState::open(folder).map_err(failure())?;
        let view = self.view();
        self.require_room(&view)?;
        self.report_stand_ins(folder, reporter);
        let reply = dial().and_then(|line| send(&view, sync_state, line)).map_err(failure())?;
        for path in reply.displaced.iter().take(20) {
            reporter.warn(format!(
                "the host's version of {} has replaced one that another command was writing in the {guest}",
                shortened(path, 300)
            ));
        }
        Ok(())
    }

    /// What the guest reads cannot be seen from here, so each guest's secret files are named once.
    fn report_stand_ins(&self, folder: &Path, reporter: &Reporter) {
        for path in &self.hidden {
            if let Some(obstacle) = self.write_policy.policy.barrier(path, Access::Read)
                && obstacle.rule == secret_files::RULE
                && File::create_new(folder.join(format!("told-{}", short_hash(path)))).is_ok()
            {
                reporter.note_stand_in(path, &obstacle);
            }
        }
    }

    fn require_room(&self, view: &View) -> Result<(), SandboxError> {
        let size = |path: &Path| -> u64 {
            let within = view.range(path.to_owned()..).take_while(|(inner, _)| inner.starts_with(path));
            within.map(|(_, item)| item.length().saturating_add(OVERHEAD)).fold(0, u64::saturating_add)
        };
        let total = size(Path::new("/"));
        if total <= self.options.most_bytes {
            return Ok(());
        }
        let is_top =
            |folder: &Path| self.write_policy.policy.grant_over(folder).is_some_and(|(top, _)| top == folder);
        let largest = view
            .keys()
            .filter(|path| path.parent().is_some_and(is_top))
            .filter(|path| !self.write_policy.policy.has_grant_within(path));
        let Wording { guest, room, unshared } = self.options.wording;
        Err(SandboxError::failed(format_args!(
            "the granted files take {} MB, and the {guest} has room for {}; the largest part is {}. Raise \
             {room}, or name folders of build output in {unshared}.",
            total.div_ceil(1 << 20),
            self.options.most_bytes >> 20,
            largest.max_by_key(|path| size(path)).map_or(Path::new("one file"), PathBuf::as_path).display()
        )))
    }

    /// Makes the guest's changes on the host, as far as the policy allows, and tells of the others.
    pub(crate) fn bring_back<C: Read + Write>(
        &mut self,
        folder: &Path,
        dial: impl FnOnce() -> io::Result<C>,
        reporter: &Reporter,
    ) -> Result<(), SandboxError> {
        let (most, Wording { guest: name, room, unshared }) =
            (self.options.most_bytes >> 20, self.options.wording);
        let exchange = move || {
            let mut sync_state = SyncState::open(folder)?;
            if sync_state.is_void {
                return Err(io::Error::other("another command of the session broke off while it sent files"));
            }
            let mut guest = dial()?;
            sync_state.begin()?;
            let mut request = Vec::new();
            wire::send_note(&Request::Give(self.scope()), &mut request)?;
            guest.write_all(&request)?;
            let mut guest = BufReader::with_capacity(BUFFER, guest);
            let received = ReceivedChanges::receive(
                &mut guest,
                tempfile::tempfile_in(folder)?,
                self.options.most_bytes,
            )?;
            let reply: Reply = wire::receive_note(&mut guest)?;
            drop(guest);
            if reply.is_too_large {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            if let Some(error) = reply.error {
                reporter.warn(format!("not all files came back from the {name}: {}", shortened(&error, 300)));
            }
            let setbacks = WriteBack::new(self, &received, &mut sync_state.hashes).run();
            self.tell(setbacks, &received, reporter);
            // The spool is about to free as much of the disk as its copies have taken.
            if let Some(quota) = &self.options.quota {
                quota.count_written(received.by_path.len(), received.total_bytes());
            }
            sync_state.commit(!received.by_path.is_empty())
        };
        exchange().map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => SandboxError::failed(format_args!(
                "the command ran, but its changes are lost, since they take more than {most} MB. Make it write \
                 less, or ask a person to raise {room} or to name its output's folder in {unshared}."
            )),
            _ => SandboxError::failed(format_args!(
                "the command ran, but its changes did not come back from the {name}: {error}. Run it again."
            )),
        })
    }

    fn scope(&self) -> Scope {
        let mut scope = Scope {
            unshared: self.options.unshared.clone(),
            most_bytes: self.options.most_bytes,
            ..Scope::default()
        };
        for (path, grant) in self.write_policy.policy.grants() {
            if (is_copied(grant) && grant.exposure.writes_through()) || kept_tmp(grant).is_some() {
                scope.roots.push(path.into());
            } else if matches!(grant.exposure, Exposure::Private(_)) {
                scope.skipped.push(path.into());
            }
        }
        scope
    }

    fn tell(
        &self,
        setbacks: BTreeMap<PathBuf, WriteBackError>,
        received: &ReceivedChanges,
        reporter: &Reporter,
    ) {
        let (mut folder, mut count) = (None, 0);
        for (path, error) in setbacks {
            let named = shortened(&path.to_string_lossy(), 300).into_owned();
            match error {
                WriteBackError::Needless => continue,
                WriteBackError::Refused(access, obstacle) => {
                    reporter.refuse_file(&path, access, &obstacle);
                    let is_protected = obstacle.builtin.is_some() && self.write_policy.is_allowed(&path);
                    let recorder = self.options.recorder.iter().filter(|_| is_protected);
                    recorder.for_each(|recorder| recorder.refuse_whole(why_unheld(&path)));
                }
                WriteBackError::Conflict => reporter.warn(format!(
                    "{named} changed on the host while the command ran, so the host's version stands. Look at it, \
                     and make the change again."
                )),
                WriteBackError::Failed(error) => reporter.warn(format!("{named} could not be changed on the host: {error}")),
            }
            // It may be the only copy, as after a move to a protected name.
            let file =
                received.by_path.get(&path).filter(|file| file.change.kind == Kind::File && file.length > 0);
            if let Some(mut content) = file.and_then(|file| received.content(file).ok())
                && let Some(folder) = folder.get_or_insert_with(|| self.new_quarantine_folder().ok())
            {
                // Numbered, so that no program takes the folder for a project or a repository.
                let name = format!(
                    "{count}-{}",
                    shortened(&path.file_name().unwrap_or_default().to_string_lossy(), 50)
                );
                let kept = File::create_new(folder.join(name))
                    .and_then(|mut kept| io::copy(&mut content, &mut kept));
                match kept {
                    Ok(_) => count += 1,
                    Err(error) => {
                        reporter.warn(format!("the command's version of {named} could not be kept: {error}"))
                    }
                }
            }
        }
        if let Some(folder) = folder.flatten().as_deref().and_then(Path::file_name) {
            let folder = folder.display();
            reporter.insist(format!(
                "what the command wrote there is kept in quarantine/{folder} of hexward's state"
            ));
        }
    }

    fn new_quarantine_folder(&self) -> io::Result<PathBuf> {
        make_private_folder(&self.options.quarantine)?;
        Ok(tempfile::Builder::new().prefix("vm-").tempdir_in(&self.options.quarantine)?.keep())
    }
}

fn send(view: &View, mut sync_state: SyncState, mut guest: impl Read + Write) -> io::Result<Reply> {
    sync_state.begin()?;
    let (mut to, now) = (BufWriter::with_capacity(BUFFER, &mut guest), clock_gettime(ClockId::Realtime));
    wire::send_note(&Request::Take { now: (now.tv_sec, now.tv_nsec), afresh: sync_state.is_void }, &mut to)?;
    let gone: Vec<_> = sync_state.hashes.extract_if(.., |path, _| !view.contains_key(path)).collect();
    let mut has_changed = !gone.is_empty();
    for (path, _) in gone.into_iter().rev().filter(|(_, hash)| *hash != StateHash::WAY) {
        Change::plain(path, Kind::Gone).send(&mut io::empty(), &mut to)?;
    }
    for (path, item) in view {
        let hash = item.hash();
        if sync_state.hashes.get(path) != Some(&hash) {
            // To git a missing file would be a deleted one. Its stand-in must not pass for the host's file.
            let ((change, mut content), hash) = item
                .open(path)
                .map_or_else(|_| (Item::unreadable(path), StateHash::STALE), |opened| (opened, hash));
            change.send(&mut content, &mut to)?;
            sync_state.hashes.insert(path.clone(), hash);
            has_changed = true;
        }
    }
    Change::send_end(&mut to)?;
    to.flush()?;
    drop(to);
    let reply: Reply = wire::receive_note(&mut guest)?;
    match &reply.error {
        Some(error) => Err(io::Error::other(shortened(error, 300).into_owned())),
        None => sync_state.commit(has_changed).map(|()| reply),
    }
}
