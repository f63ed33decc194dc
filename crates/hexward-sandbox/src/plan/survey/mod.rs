//! What exists, just before a command starts, of all that the policy hides or protects.
//!
//! A mount can only cover what is there, and drops off when the host replaces it, so this is done afresh for
//! every command.

mod again;
mod committed;
mod packages;
mod repository;
mod system;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hexward_core::builtin::BuiltinDeny::{AgentFolder, GitConfig, GitHooks, GitPointer};
use hexward_core::facts::Facts;
use hexward_core::path::{Access, ResolvedPath};
use hexward_core::sandbox::git::{ignore_line, is_sample_hook};
use hexward_core::sandbox::{Exposure, FsPolicy, Origin, Secret, view};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

pub(crate) use self::again::SearchRecord;
pub(crate) use self::packages::Unsearched;
pub(crate) use self::repository::{Repository, settings_in};
use self::walk::Search;
pub(crate) use self::walk::{WalkEntry, find_by_inode};
use super::secrets::Secrets;

/// A protected folder is searched for links up to this many entries.
const MOST_IN_PROTECTED_FOLDER: usize = 5000;

/// What a back end must do about an existing path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    HiddenFile,
    HiddenFolder,
    /// Hidden, with what git tracks in its place.
    Committed {
        content: Vec<u8>,
        executable: bool,
    },
    /// A program of hexward's own.
    Script(Vec<u8>),
    /// A socket of the host's.
    Socket,
    ReadOnly,
    /// Read-only, unless something can vet what git writes there.
    GitsOwn,
}

impl Finding {
    pub(crate) fn hides(&self) -> bool {
        matches!(self, Self::HiddenFile | Self::HiddenFolder | Self::Committed { .. })
    }
}

#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) findings: BTreeMap<PathBuf, Finding>,
    pub(crate) repository: Repository,
    /// The fixed places of the walls.
    pub(crate) anchors: Vec<PathBuf>,
    /// The names of the package manifests that were seen.
    pub(crate) manifests: BTreeSet<String>,
    /// Lines for git's ignore file, so that it never tries to add a hidden file.
    pub(crate) ignored: Vec<u8>,
    /// The hidden things that git does not track, each with the top of its checkout.
    pub(crate) untracked: Vec<(PathBuf, PathBuf)>,
    /// What git tracks of hidden and secret files, also of those that are open because they hold just that.
    pub(crate) committed: BTreeMap<PathBuf, Finding>,
    pub(crate) secrets: Option<Arc<Secrets>>,
    pub(crate) search_record: SearchRecord,
    pub(crate) unsearched: Option<Unsearched>,
}

/// What a survey needs besides the policy.
pub(crate) struct SurveyContext<'a> {
    pub(crate) facts: &'a dyn Facts,
    /// A folder out of every command's reach, in which results are kept.
    pub(crate) memory: PathBuf,
    /// Changes whenever the path rules do.
    pub(crate) fingerprint: Vec<u8>,
    pub(crate) places: &'a hexward_env::Places,
    pub(crate) hides_sockets: bool,
    /// Folders of installed packages are left [`Unsearched`].
    pub(crate) defers_packages: bool,
}

impl SurveyContext<'_> {
    fn memory_for(&self, kind: &str, folder: &Path) -> PathBuf {
        self.memory.join(format!("{kind}-{}", short_hash(folder)))
    }
}

/// A name for a path that is safe as a file name.
pub(crate) fn short_hash(path: &Path) -> String {
    hexward_env::sha256(path.as_os_str().as_bytes()).chars().take(24).collect()
}

impl Survey {
    /// Also teaches `policy` the other names that it finds for guarded things.
    pub(crate) fn take(policy: &mut FsPolicy, mut repository: Repository, around: &SurveyContext) -> Self {
        repository.find_unseen_worktrees(policy);
        for path in system::secrets(&around.memory.join("system-secrets")) {
            policy.withhold(path, Secret::unless_named("sandbox:system-secrets"));
        }
        let (anchors, secrets) = (policy.walls().anchors(), Arc::new(Secrets::of(around.places)));
        policy.hide_secret_files(secrets.clone());
        let mut survey = Self {
            repository,
            secrets: Some(secrets),
            anchors: anchors.iter().map(|(path, _)| path.clone()).collect(),
            ..Self::default()
        };
        let mut surveyor = Surveyor { policy, around, survey: &mut survey, multiply_linked: Vec::new() };
        let trees = surveyor.trees(&anchors);
        for tree in &trees {
            surveyor.walk(tree);
        }
        surveyor.guard_nested_repositories();
        let marked = surveyor.policy.marked_paths().map(Path::to_path_buf).collect::<Vec<_>>();
        for path in anchors.iter().map(|(path, _)| path).chain(&marked) {
            surveyor.examine_named(path);
        }
        surveyor.follow_hard_links(&trees);
        surveyor.consult_git();
        survey
    }
}

struct Surveyor<'a> {
    policy: &'a mut FsPolicy,
    around: &'a SurveyContext<'a>,
    survey: &'a mut Survey,
    /// Hidden files that have further names, with their device and inode.
    multiply_linked: Vec<(PathBuf, (u64, u64))>,
}

impl Surveyor<'_> {
    /// The folders that somebody granted by name, and those in which a rule's wildcards begin.
    fn trees(&self, anchors: &[(PathBuf, bool)]) -> Vec<PathBuf> {
        let mut trees = BTreeSet::new();
        for (path, grant) in self.policy.grants() {
            match (&grant.exposure, &grant.origin) {
                (Exposure::WriteOnly(names), _) => trees.extend(names.iter().map(|name| path.join(name))),
                (Exposure::Read | Exposure::Write, Origin::System | Origin::Toolchain) => {}
                (Exposure::Read | Exposure::Write, _) => drop(trees.insert(path.to_path_buf())),
                _ => {}
            }
        }
        trees.extend(
            anchors
                .iter()
                .filter(|(path, has_wildcards)| *has_wildcards && self.is_shown(path))
                .map(|(path, _)| path.clone()),
        );
        let mut outermost: Vec<PathBuf> = trees.into_iter().collect();
        // A walk stops at a hidden folder, so a tree inside one needs a walk of its own.
        let is_open =
            |folder: &Path| self.is_shown(folder) && self.policy.barrier(folder, Access::Read).is_none();
        outermost.dedup_by(|inner, outer| {
            inner.starts_with(&*outer) && inner.ancestors().take_while(|folder| folder != outer).all(is_open)
        });
        outermost
    }

    fn is_shown(&self, path: &Path) -> bool {
        self.policy.grant_over(path).is_some_and(|(_, grant)| grant.exposure.is_hosts())
    }

    fn walk(&mut self, tree: &Path) {
        if !self.examine_named(tree) {
            return;
        }
        let (walls, memory) = (self.policy.walls().clone(), self.around.memory_for("walk", tree));
        let search = Search { walls: &walls, memory: &memory, fingerprint: &self.around.fingerprint };
        self.survey.search_record.trees.push((tree.into(), memory.clone()));
        self.survey.search_record.fingerprint.clone_from(&self.around.fingerprint);
        walk::walk(tree, &search, &mut |walk_entry| match walk_entry {
            WalkEntry::Notable(path) if self.around.defers_packages && self.policy.spares(&path) => {
                self.survey.unsearched.get_or_insert_with(|| Unsearched::new(self.around)).add(tree, path);
                false
            }
            walk_entry => self.meet(walk_entry),
        });
    }

    /// True for a folder in which more may be found.
    fn meet(&mut self, walk_entry: WalkEntry) -> bool {
        match walk_entry {
            WalkEntry::Closed(path) => self.survey.findings.insert(path, Finding::HiddenFolder).is_some(),
            WalkEntry::Notable(path) => {
                let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
                if view::is_manifest(name) {
                    self.survey.manifests.insert(name.to_owned());
                } else if name == ".git" {
                    path.parent().into_iter().for_each(|top| self.survey.repository.add_checkout(top));
                }
                self.survey.search_record.notable.push(path.clone());
                self.examine(&path)
            }
        }
    }

    /// Adds to the walls what the configuration of each repository that the walks have met names.
    fn guard_nested_repositories(&mut self) {
        let SurveyContext { facts, places, .. } = *self.around;
        let notable = self.survey.search_record.notable.iter();
        let telling = notable.filter(|path| path.ends_with(".git") || path.ends_with("HEAD"));
        let tops: Vec<PathBuf> = telling
            .filter_map(|path| {
                path.parent().filter(|top| *top != places.worktree() && !top.ends_with(".git"))
            })
            .map(Into::into)
            .collect();
        let setups = facts.git_setups(&tops);
        let named: Vec<_> = setups.iter().flat_map(|setup| self.policy.add_git_setup(setup, facts)).collect();
        named.iter().for_each(|path| _ = self.examine_named(path));
        self.survey.anchors.extend(named);
    }

    /// As [`examine`](Self::examine), for a path from the policy, which may have a link on its way.
    fn examine_named(&mut self, path: &Path) -> bool {
        let open = || {
            rustix::fs::openat2(
                CWD,
                path,
                OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                Mode::empty(),
                ResolveFlags::NO_SYMLINKS,
            )
        };
        match self.is_shown(path).then(open) {
            Some(Ok(_)) => self.examine(path),
            Some(Err(Errno::LOOP)) if self.policy.barrier(path, Access::Write).is_some() => {
                self.follow_link(path)
            }
            _ => false,
        }
    }

    /// Notes what must be done about a path. True if it is a folder in which more may be found.
    fn examine(&mut self, path: &Path) -> bool {
        let Some((_, grant)) = self.policy.grant_over(path).filter(|(_, grant)| grant.exposure.is_hosts())
        else {
            return false;
        };
        let (is_writable, is_for_sockets) =
            (grant.exposure.writes_through(), grant.exposure == Exposure::Socket);
        let Ok(found) = fs::symlink_metadata(path) else { return false };
        let is_hidden = self.policy.barrier(path, Access::Read).is_some();
        let obstacle =
            if is_writable && !is_hidden { self.policy.barrier(path, Access::Write) } else { None };
        let finding = match &obstacle {
            _ if found.is_symlink() && (is_hidden || obstacle.is_some()) => return self.follow_link(path),
            _ if is_hidden && found.is_dir() => Finding::HiddenFolder,
            _ if is_hidden => Finding::HiddenFile,
            _ if found.file_type().is_socket() && self.around.hides_sockets && !is_for_sockets => {
                Finding::Socket
            }
            None => return found.is_dir(),
            Some(obstacle) if found.is_dir() => {
                return self.examine_protected_folder(path, obstacle.builtin.is_some());
            }
            Some(obstacle) => match obstacle.builtin {
                Some(GitHooks) if is_sample_hook(path) => return false,
                Some(GitConfig | GitPointer) => Finding::GitsOwn,
                _ => Finding::ReadOnly,
            },
        };
        if finding == Finding::HiddenFile && found.nlink() > 1 {
            self.multiply_linked.push((path.into(), (found.dev(), found.ino())));
        }
        self.note(path, finding);
        false
    }

    fn examine_protected_folder(&mut self, path: &Path, is_builtin: bool) -> bool {
        let is_own_hooks = path.ends_with("hooks") && self.survey.repository.owns(path);
        // A folder that may be made, such as `.claude` or `.git`, holds writable things too.
        if is_own_hooks || self.policy.barrier(path, Access::MakeFolder).is_some() {
            self.note(path, Finding::ReadOnly);
            let mut pending: Vec<PathBuf> =
                (is_builtin && self.guards_links_in(path)).then(|| path.to_path_buf()).into_iter().collect();
            let mut allowance = 0..MOST_IN_PROTECTED_FOLDER;
            while let Some(folder) = pending.pop() {
                for (entry, _) in fs::read_dir(folder).into_iter().flatten().flatten().zip(&mut allowance) {
                    match entry.file_type() {
                        Ok(kind) if kind.is_symlink() => drop(self.follow_link(&entry.path())),
                        Ok(kind) if kind.is_dir() && self.guards_links_in(&entry.path()) => {
                            pending.push(entry.path())
                        }
                        _ => {}
                    }
                }
            }
            return !is_own_hooks;
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            if self.policy.barrier(&entry.path(), Access::Write).is_some() {
                self.examine(&entry.path());
            }
        }
        !path.iter().any(|name| name == ".git") && Some(path) != self.survey.repository.common()
    }

    /// A linked skill is a skill. What a link inside a skill leads to, such as the project's docs, is not.
    fn guards_links_in(&self, folder: &Path) -> bool {
        let name = self.policy.guarded_name(folder);
        let depth =
            name.ancestors().position(|above| above.ends_with(".claude") || above.ends_with(".hexward"));
        let deny = || self.policy.barrier(folder, Access::Write).and_then(|obstacle| obstacle.builtin);
        depth.is_none_or(|depth| depth < 2 || deny() != Some(AgentFolder))
    }

    /// A guarded name that is a link guards what it leads to.
    fn follow_link(&mut self, link: &Path) -> bool {
        let resolved = ResolvedPath::new(link, self.around.facts);
        // Never a folder that holds the link itself, nor the system's own files such as /dev/null.
        let is_apart = |name: &&Path| !link.starts_with(name) && !name.starts_with("/dev");
        let (original, mut is_new) = (self.policy.guarded_name(link), false);
        for name in resolved.spellings().filter(is_apart) {
            is_new |= self.policy.add_alias(name, &original);
        }
        if is_new {
            self.examine(resolved.real());
        }
        false
    }

    fn note(&mut self, path: &Path, finding: Finding) {
        let findings = &mut self.survey.findings;
        let is_covered =
            path.ancestors().skip(1).filter_map(|above| findings.get(above)).any(|above| *above == finding);
        if !is_covered || finding != Finding::ReadOnly {
            findings.insert(path.into(), finding);
        }
    }

    fn follow_hard_links(&mut self, trees: &[PathBuf]) {
        let outside = self
            .survey
            .anchors
            .iter()
            .filter(|path| !self.is_shown(path) && self.policy.barrier(path, Access::Read).is_some());
        let linked = outside.filter_map(|path| {
            Some((
                path.clone(),
                fs::metadata(path).ok().filter(|found| found.is_file() && found.nlink() > 1)?,
            ))
        });
        let mut originals: Vec<_> = linked.map(|(path, found)| (path, (found.dev(), found.ino()))).collect();
        originals.append(&mut self.multiply_linked);
        for tree in trees.iter().filter(|_| !originals.is_empty()) {
            for path in
                walk::find_by_inode(tree, &|inode| originals.iter().any(|(_, (_, own))| *own == inode))
            {
                let identity = fs::symlink_metadata(&path).map(|found| (found.dev(), found.ino())).ok();
                if let Some((original, _)) = originals.iter().find(|(_, own)| Some(*own) == identity) {
                    self.policy.add_alias(&path, original);
                    self.examine(&path);
                }
            }
        }
    }

    /// Makes each hidden file, to git, either unchanged or ignored.
    fn consult_git(&mut self) {
        let hidden = self
            .survey
            .findings
            .iter()
            .filter(|(_, finding)| matches!(finding, Finding::HiddenFile | Finding::HiddenFolder));
        let mut by_checkout: BTreeMap<&Path, Vec<&Path>> = BTreeMap::new();
        for (path, _) in hidden {
            // A linked worktree that can only be read still has its index in a git folder that can be written.
            let Some((granted, _)) = self.policy.grant_over(path).filter(|(_, grant)| {
                grant.exposure == Exposure::Write
                    || grant.exposure == Exposure::Read && grant.origin.is_named()
            }) else {
                continue;
            };
            let mut above = path.ancestors().skip(1).take_while(|folder| folder.starts_with(granted));
            if let Some(top) = above.find(|folder| folder.join(".git").exists()) {
                by_checkout.entry(top).or_default().extend(path.strip_prefix(top));
            }
        }
        let mut tracked = Vec::new();
        for (top, paths) in by_checkout {
            self.survey.ignored.extend(paths.iter().flat_map(|path| ignore_line(path)));
            self.survey.untracked.extend(paths.iter().map(|path| (top.join(path), top.to_path_buf())));
            let git_query = committed::GitQuery {
                places: self.around.places,
                memory: self.around.memory_for("committed", top),
            };
            tracked.extend(committed::tracked_files(top, &paths, &git_query));
        }
        self.survey.untracked.retain(|(path, _)| !tracked.iter().any(|(other, _)| other.starts_with(path)));
        let mut has_opened = false;
        for (path, finding) in tracked {
            // The index is the command's to write, so it may name things that are no plain file on disk.
            if fs::symlink_metadata(&path).is_ok_and(|found| found.is_file()) {
                if let (Finding::Committed { content, .. }, Some(secrets)) = (&finding, &self.survey.secrets)
                {
                    has_opened |=
                        self.policy.may_be_secret_file(&path) && secrets.open_if_committed(&path, content);
                }
                self.survey.committed.insert(path.clone(), finding.clone());
                self.survey.findings.insert(path, finding);
            }
        }
        if has_opened {
            let is_open = |path: &Path| self.policy.barrier(path, Access::Write).is_none();
            self.survey.findings.retain(|path, finding| {
                !(matches!(finding, Finding::HiddenFile | Finding::Committed { .. }) && is_open(path))
            });
        }
    }
}
