//! Telling work that a call destroyed from ordinary edits, and from what git can bring back.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::io::{Seek, Write};
use std::path::{Component, Path, PathBuf};

use hexward_env::Places;
use hexward_env::git::git;

use crate::disk::content;
use crate::record::{Change, Kept, Record, saved_file};
use crate::state::{FileState, Identity};

/// Git is not asked about more than this. The rest counts as lost.
const MOST_HASHED: u64 = 128 << 20;
const MOST_REPOSITORIES: usize = 8;
/// A `.git` file holds one path.
const LONGEST_POINTER: u64 = 8 << 10;

/// Where git is asked about a file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Repository {
    top: PathBuf,
    /// The objects of a checkout that has gone, which are looked at in place of those of `top`.
    objects: Option<PathBuf>,
}

struct Suspect<'a> {
    path: &'a Path,
    saved: PathBuf,
    size: u64,
    /// It is lost only if git has put a version of its own there.
    is_edited: bool,
}

impl Record {
    /// The files that the call deleted, all but emptied, or had git reset, and whose content git does not have.
    /// A repository that has lost its history is named by its `.git`.
    pub fn destroyed(&self, places: &Places) -> Vec<PathBuf> {
        let mut lost: Vec<PathBuf> =
            self.changes.iter().filter_map(ruined_repository).map(Path::to_owned).collect();
        lost.dedup();
        lost.retain(|git_folder| self.new_place_of(git_folder).is_none());
        let removed = self.removed_checkouts();
        let mut by_repository: BTreeMap<Option<Repository>, Vec<Suspect>> = BTreeMap::new();
        for suspect in self.suspects() {
            let repository = suspect.path.ancestors().skip(1).find_map(|top| {
                let own = || top.join(".git").exists().then(|| Repository { top: top.into(), objects: None });
                removed.get(top).cloned().or_else(own)
            });
            by_repository.entry(repository).or_default().push(suspect);
        }
        let added: HashSet<String> = self.changes.iter().filter_map(added_object).collect();
        for (rank, (repository, suspects)) in by_repository.iter().enumerate() {
            let mut total = 0;
            let fitting = suspects.iter().filter(|suspect| {
                let fits = total + suspect.size <= MOST_HASHED;
                total += if fits { suspect.size } else { 0 };
                fits
            });
            let files = fitting
                .flat_map(|suspect| [Some(&*suspect.saved), suspect.is_edited.then_some(suspect.path)]);
            let repository = repository.as_ref().filter(|_| rank < MOST_REPOSITORIES);
            let known = repository
                .and_then(|it| known_to_git(it, files.flatten().collect(), places))
                .unwrap_or_default();
            let is_lost = |suspect: &&Suspect| {
                let is_reset = || known.get(suspect.path).is_some_and(|object| !added.contains(object));
                !known.contains_key(&*suspect.saved) && (!suspect.is_edited || is_reset())
            };
            lost.extend(suspects.iter().filter(is_lost).map(|suspect| suspect.path.to_owned()));
        }
        lost
    }

    /// The folder in which a git folder's `HEAD` now stands, if it has moved.
    fn new_place_of(&self, git_folder: &Path) -> Option<&Path> {
        let heads = || self.changes.iter().filter(|change| change.path.ends_with("HEAD"));
        let own = heads().find(|change| change.path.parent() == Some(git_folder));
        let before = own.filter(|own| own.after.is_absent())?.before.file()?;
        heads()
            .find(|head| head.after.file().is_some_and(|after| after.identity == before.identity))?
            .path
            .parent()
    }

    /// The linked worktrees and submodules that have gone, by their tops. Their objects lie elsewhere, and stay.
    fn removed_checkouts(&self) -> HashMap<&Path, Repository> {
        let gone =
            self.changes.iter().filter(|change| change.path.ends_with(".git") && change.after.is_absent());
        let checkouts = gone.filter_map(|change| {
            let checkout = change.path.parent()?;
            let git_folder = match (&change.kept, change.before.file()) {
                (Some(Kept::Saved(number)), Some(pointer)) if pointer.size <= LONGEST_POINTER => {
                    pointed_at(checkout, &fs::read_to_string(saved_file(&self.folder, *number)).ok()?)?
                }
                _ => self.new_place_of(&change.path)?.to_owned(),
            };
            let objects =
                git_folder.ancestors().map(|folder| folder.join("objects")).find(|it| it.is_dir())?;
            // Git starts in the project, so that it reads no configuration that the pointer chose.
            Some((checkout, Repository { top: self.summary.call.project.clone(), objects: Some(objects) }))
        });
        checkouts.collect()
    }

    fn suspects(&self) -> Vec<Suspect<'_>> {
        let has_used_git =
            self.changes.iter().any(|change| is_gits(&change.path) && change.path.ends_with("index"));
        let left = || self.changes.iter().filter_map(|change| change.after.file());
        let sizes: HashSet<u64> = left().map(|file| file.size).collect();
        let digests: HashSet<&String> = left().filter_map(|file| file.digest.as_ref()).collect();
        // A new file may have the inode of a deleted one. That one is then not named, but is saved all the same.
        let moved: HashMap<Identity, &FileState> = left().map(|file| (file.identity, file)).collect();
        let mut touched: HashMap<Identity, u64> = HashMap::new();
        self.changes
            .iter()
            .filter_map(|change| change.before.file())
            .for_each(|file| *touched.entry(file.identity).or_default() += 1);
        let suspects = self.changes.iter().filter_map(|change| {
            let (Some(Kept::Saved(number)), Some(before)) = (&change.kept, change.before.file()) else {
                return None;
            };
            let successor = change.after.file().or_else(|| moved.get(&before.identity).copied());
            let has_other_name = change.after.is_absent()
                && touched.get(&before.identity).is_some_and(|names| *names < before.names);
            let is_edited = successor.is_some_and(|after| after.size.saturating_mul(10) >= before.size);
            let is_cache = change.path.iter().any(|name| name == "__pycache__");
            let is_ordinary = is_edited && (!has_used_git || change.after.is_absent());
            if before.size == 0 || is_gits(&change.path) || is_cache || has_other_name || is_ordinary {
                return None;
            }
            let saved = saved_file(&self.folder, *number);
            let was_copied = sizes.contains(&before.size)
                && content::digest(&saved).is_some_and(|digest| digests.contains(&digest));
            (!was_copied).then_some(Suspect { path: &change.path, saved, size: before.size, is_edited })
        });
        suspects.collect()
    }
}

/// Where a `.git` file led. The checkout has gone, so the kernel cannot follow a `..` out of it.
fn pointed_at(checkout: &Path, pointer: &str) -> Option<PathBuf> {
    let mut folder = checkout.to_owned();
    for part in Path::new(pointer.strip_prefix("gitdir: ")?.trim_end()).components() {
        match part {
            Component::ParentDir => drop(folder.pop()),
            _ => folder.push(part),
        }
    }
    Some(folder)
}

fn is_gits(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}

/// The name of an object that the call has given to git, as `git add` does.
fn added_object(change: &Change) -> Option<String> {
    let folder = change.path.parent()?;
    let is_new = change.before.is_absent() && folder.parent()?.ends_with("objects");
    is_new.then(|| Some([folder.file_name()?.to_str()?, change.path.file_name()?.to_str()?].concat()))?
}

/// Git itself deletes many of its files, but never these.
fn ruined_repository(change: &Change) -> Option<&Path> {
    let is_vital =
        [".git/objects", ".git/objects/pack", ".git/refs"].iter().any(|name| change.path.ends_with(name));
    let folder = change.path.ancestors().find(|folder| folder.ends_with(".git"));
    folder.filter(|_| is_vital && change.before.is_folder() && change.after.is_absent())
}

/// Those of the files whose content is an object of the repository, each with that object's name.
fn known_to_git<'a>(
    Repository { top, objects }: &Repository,
    mut files: Vec<&'a Path>,
    places: &Places,
) -> Option<HashMap<&'a Path, String>> {
    let ask = |arguments: &[&str], input: &[u8]| {
        let mut file = tempfile::tempfile().ok()?;
        file.write_all(input).and_then(|()| file.rewind()).ok()?;
        let elsewhere = objects.iter().map(|folder| ("GIT_OBJECT_DIRECTORY", folder));
        let output = git(top, places).ok()?.envs(elsewhere).args(arguments).stdin(file).output().ok()?;
        Some(output.stdout)
    };
    files.retain(|file| !file.as_os_str().as_encoded_bytes().contains(&b'\n') && file.is_file());
    let names: Vec<u8> =
        files.iter().flat_map(|file| [file.as_os_str().as_encoded_bytes(), b"\n"].concat()).collect();
    let objects = ask(&["hash-object", "--no-filters", "--stdin-paths"], &names)?;
    let answers = ask(&["cat-file", "--batch-check=%(objecttype) %(objectname)"], &objects)?;
    let answers = String::from_utf8(answers).ok()?;
    let answered = files.into_iter().zip(answers.lines());
    Some(
        answered
            .filter_map(|(file, answer)| Some((file, answer.strip_prefix("blob ")?.to_owned())))
            .collect(),
    )
}
