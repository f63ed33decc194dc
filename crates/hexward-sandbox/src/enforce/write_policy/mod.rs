//! Judges a change in the allowed folders, with the allowances that let git work on its own files.
//!
//! The native broker asks it about each system call, and the microVM about each change that comes back.

pub(crate) mod hard_links;
pub(crate) mod modes;
mod moves;
mod new_checkouts;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hexward_core::builtin::BuiltinDeny::{GitConfig, GitHooks, GitPointer};
use hexward_core::builtin::{GUARDED_IN_REPOSITORY, git_config};
use hexward_core::path::Access;
use hexward_core::sandbox::git::{is_sample_hook, pointer_target};
use hexward_core::sandbox::{FsPolicy, Obstacle};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};

use crate::plan::survey::Repository;
use crate::tree;
use crate::tree::{DRAFT, Place, Tree, content_of, mode_of};

pub(crate) const RESERVED: &str = "sandbox:reserved";
pub(crate) const OTHER_WORKTREE: &str = "sandbox:other-worktree";

pub(crate) struct WritePolicy {
    pub(crate) tree: Tree,
    pub(crate) policy: FsPolicy,
    /// The fixed places of the walls.
    pub(crate) anchors: Vec<PathBuf>,
    pub(crate) repository: Repository,
}

impl WritePolicy {
    /// What refuses an access in an allowed folder, before any allowance but the one for sample hooks.
    pub(crate) fn obstacle(&self, path: &Path, access: Access) -> Option<Obstacle> {
        if path.file_name().is_some_and(|name| name.as_bytes().starts_with(DRAFT.as_bytes())) {
            return Some(Obstacle::new(
                RESERVED,
                "the sandbox, which uses that name itself",
                "Choose another.",
            ));
        }
        let as_bare =
            || self.policy.walls().judge(&self.in_bare_repository(path)?, access).map(Obstacle::from);
        let obstacle = self.policy.judge(path, access).err().or_else(as_bare);
        let obstacle = obstacle.or_else(|| self.obstacle_in_new_checkout(path, access))?;
        // Only the samples of the worktree's own hooks are mounted read-only, and git never rewrites those.
        let is_sample =
            obstacle.builtin == Some(GitHooks) && is_sample_hook(path) && !self.repository.owns(path);
        (!is_sample).then_some(obstacle)
    }

    /// Git takes any folder with a `HEAD` for a repository. This is the path as it would be in a `.git`.
    fn in_bare_repository(&self, path: &Path) -> Option<PathBuf> {
        let is_telling = |name: &Path| GUARDED_IN_REPOSITORY.iter().any(|known| name.ends_with(known));
        let telling = path.ancestors().take(2).find(|name| is_telling(name))?;
        let folder = telling.parent().filter(|folder| !is_in_git_folder(folder))?;
        let is_plain_folder = !telling.ends_with("hooks") && telling != path;
        self.tree.at(folder.join("HEAD")).ok()?.kind().filter(|kind| !kind.is_dir() && !is_plain_folder)?;
        Some(Path::new("/.git").join(path.strip_prefix(folder).ok()?))
    }

    /// What refuses a thing of this kind at a place whose name may be written.
    pub(crate) fn obstacle_to_new(&self, place: &Place, kind: FileType) -> Option<Obstacle> {
        self.policy.note_write(&place.path);
        if place.path.ends_with("HEAD") && place.kind().is_none_or(|present| present.is_dir()) {
            return self.obstacle_to_new_repository(&place.path);
        }
        (kind == FileType::Symlink).then(|| self.obstacle_to_symlink(&place.path))?
    }

    /// A link on the way to a guarded place would let that place be filled under another name.
    pub(crate) fn obstacle_to_symlink(&self, path: &Path) -> Option<Obstacle> {
        let holds_git_folders = |folder: &Path| {
            let is_in_git = folder
                .parent()
                .is_some_and(|above| above.ends_with(".git") || Some(above) == self.repository.common());
            is_in_git && (folder.ends_with("modules") || folder.ends_with("worktrees"))
        };
        let guarded = path.ancestors().find(|folder| holds_git_folders(folder));
        let anchored = || self.anchors.iter().map(PathBuf::as_path).find(|anchor| anchor.starts_with(path));
        let by_walls = guarded.or_else(anchored).and_then(|place| self.policy.barrier(place, Access::Write));
        by_walls.or_else(|| self.obstacle_to_symlink_in_new_checkout(path))
    }

    /// A new `HEAD` turns its folder into a repository, so what git would read there is vetted now.
    fn obstacle_to_new_repository(&self, head: &Path) -> Option<Obstacle> {
        match head.parent()? {
            folder if folder.ends_with(".git") => self.obstacle_to_new_checkout(folder.parent()?, folder),
            folder if is_in_git_folder(folder) => None,
            folder => self.obstacle_to_repository(folder),
        }
    }

    /// By the host's files, since the command may see held ones.
    pub(crate) fn obstacle_to_repository(&self, folder: &Path) -> Option<Obstacle> {
        let is_harmless = |name: &str| {
            let Ok(place) = Place::on_host(folder.join(name)) else { return false };
            match (name, place.kind()) {
                ("hooks", Some(FileType::Directory)) => {
                    let hooks = tree::open_plain(CWD, &place.path, OFlags::DIRECTORY, ResolveFlags::empty())
                        .and_then(tree::entries);
                    hooks.is_ok_and(|hooks| hooks.iter().all(|(hook, _)| is_sample_hook(hook.as_ref())))
                }
                (_, None | Some(FileType::Directory)) | ("hooks", Some(FileType::RegularFile)) => true,
                // Written anew, since the command may still have the old file open.
                _ => self.install_vetted(&place, content_of(&place).as_deref(), b"", mode_of(&place)).is_ok(),
            }
        };
        let offender = GUARDED_IN_REPOSITORY.into_iter().find(|name| !is_harmless(name))?;
        let obstacle =
            Obstacle::from(self.policy.walls().judge(&Path::new("/.git").join(offender), Access::Write)?);
        Some(
            obstacle
                .because(&format!("git would take the folder for a repository, and use its `{offender}`")),
        )
    }

    /// A nested repository may go, as long as nothing goes with it that a person set up to run.
    pub(crate) fn obstacle_to_removing(
        &self,
        path: &Path,
        kind: FileType,
        is_move: bool,
    ) -> Option<Obstacle> {
        if !is_move && self.repository.belongs_to_unseen_worktree(path) {
            let grounds = "the sandbox: it belongs to a worktree that exists outside";
            return Some(Obstacle::new(
                OTHER_WORKTREE,
                grounds,
                "Ask a person to prune or remove that worktree.",
            ));
        }
        let obstacle = self.obstacle(path, Access::Remove)?;
        let may_go = match (obstacle.builtin, kind) {
            _ if self.repository.owns(path) => false,
            (Some(GitPointer | GitHooks), FileType::Directory)
            | (Some(GitPointer), FileType::RegularFile) => true,
            (Some(GitConfig), FileType::RegularFile) => {
                let content = Place::on_host(path.into()).ok().and_then(|place| content_of(&place));
                content.is_some_and(|content| git_config::vet(&content, b"").is_ok())
            }
            // An empty folder holds nothing to protect, if the command could have made it.
            (Some(_), FileType::Directory) => !is_move && self.obstacle(path, Access::MakeFolder).is_none(),
            _ => false,
        };
        (!may_go).then_some(obstacle)
    }

    /// Writes one of git's own files if its content is harmless, and otherwise says what is wrong with it.
    pub(crate) fn install_vetted(
        &self,
        place: &Place,
        content: Option<&[u8]>,
        old: &[u8],
        mode: Mode,
    ) -> Result<(), String> {
        let mut content = content.ok_or("its content cannot be read")?;
        if place.path.ends_with(".git") || place.path.ends_with("commondir") {
            self.vet_pointer(&place.path, content, old)?;
            let top = place.path.parent().filter(|_| place.path.ends_with(".git") && content != old);
            let checkout = top.zip(pointer_target(&place.path, content));
            if let Some(obstacle) = checkout.and_then(|(top, own)| self.obstacle_to_new_checkout(top, &own)) {
                return Err(format!("it would make a checkout, against {}", obstacle.grounds));
            }
        } else {
            self.vet_config(&place.path, content, old)?;
        }
        tree::replace(place, &mut content, (mode | Mode::RUSR) - Mode::WOTH)
            .map_err(|error| format!("it cannot be written: {error}"))
    }

    pub(crate) fn vet_config(&self, file: &Path, content: &[u8], old: &[u8]) -> Result<(), String> {
        git_config::vet(content, old)?;
        let before = git_config::parse(old).unwrap_or_default();
        let mut settings = git_config::parse(content).unwrap_or_default();
        settings.retain(|setting| setting.key == "core.worktree" && !before.contains(setting));
        if settings.iter().all(|setting| self.may_be_worktree(file, setting.value.as_ref())) {
            return Ok(());
        }
        Err("it sets core.worktree to a place where git must not check files out".into())
    }

    /// The person's git would write there, so it must be a submodule's folder that the command can write too.
    fn may_be_worktree(&self, config: &Path, relative: &Path) -> bool {
        let mut folder = config.parent().unwrap_or(config).to_path_buf();
        for name in relative {
            if name == ".." {
                folder.pop();
            } else {
                folder.push(name);
            }
            if folder.is_symlink() {
                return false;
            }
        }
        config.iter().any(|name| name == "modules")
            && !is_in_git_folder(&folder)
            && self.is_allowed(&folder)
            && self.obstacle(&folder, Access::Write).is_none()
    }

    /// Whether changes at the path reach the host's own files.
    pub(crate) fn is_allowed(&self, path: &Path) -> bool {
        self.policy.grant_over(path).is_some_and(|(_, grant)| grant.exposure.writes_through())
    }

    pub(crate) fn vet_pointer(&self, file: &Path, content: &[u8], old: &[u8]) -> Result<(), String> {
        let is_sound = self.guarded_target(file, content).is_some_and(|target| self.is_allowed(&target));
        if (content == old && !old.is_empty()) || (is_sound && !self.repository.owns(file)) {
            return Ok(());
        }
        Err("it would not lead to this repository's own, protected git folder".into())
    }

    /// Where a pointer leads, if that is a git folder of the worktree's repository or of one around the
    /// pointer. The way there is then one that no command can turn elsewhere.
    pub(crate) fn guarded_target(&self, file: &Path, content: &[u8]) -> Option<PathBuf> {
        let target = pointer_target(file, content)?;
        let is_common = |folder: &Path| self.repository.common() == Some(folder);
        let repository = target.ancestors().find(|folder| folder.ends_with(".git") || is_common(folder))?;
        let is_near = is_common(repository) || file.starts_with(repository.parent()?);
        let is_guarded = |name| self.policy.barrier(&target.join(name), Access::Write).is_some();
        (is_near && ["config", "commondir", "hooks/update"].into_iter().all(is_guarded)).then_some(target)
    }

    /// The worktree's own protected file of which `path`, in a nested checkout, is the counterpart.
    pub(crate) fn original_of(&self, path: &Path) -> Option<PathBuf> {
        let original = self.repository.counterpart_in_worktree(path)?;
        self.obstacle(&original, Access::Write).map(|_| original)
    }
}

/// Whether a path with this name in it may be guarded for git's sake, wherever it lies.
pub(crate) fn may_be_gits(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b".git") || GUARDED_IN_REPOSITORY.iter().any(|known| known.as_bytes() == name)
}

fn is_in_git_folder(path: &Path) -> bool {
    // A branch may be called `config`, beside the `HEAD` of its remote or its log.
    let is_refs_of_bare = |folder: &Path| {
        (folder.ends_with("refs") || folder.ends_with("logs")) && folder.with_file_name("HEAD").is_file()
    };
    path.ancestors().any(|folder| folder.ends_with(".git") || is_refs_of_bare(folder))
}
