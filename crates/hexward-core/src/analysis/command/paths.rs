//! From a word to the files that it names.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::{Call, secrets};
use crate::analysis::programs::Role;
use crate::analysis::shell::{HOLE, Origin, Stream, Value, Walker};
use crate::analysis::{Effect, FileUse, Filter, Nature, Step, Target};
use crate::builtin::BuiltinDeny;
use crate::facts::{Entry, Facts};
use crate::glob::Case;
use crate::path::{Access, ResolvedPath};

/// The kernel takes no longer path.
const MAX_PATH: usize = 4096;
/// Stands for the name that `mktemp` will choose.
const TEMPORARY: &str = "/tmp/tmp.XXXXXXXXXX";

const FREE_DEVICES: &[&str] =
    &["null", "zero", "full", "random", "urandom", "tty", "stdin", "stdout", "stderr"];
const DISKS: &[&str] =
    &["sd", "hd", "vd", "xvd", "nvme", "mmcblk", "disk", "rdisk", "mapper/", "md", "dm-", "root"];

impl Walker<'_> {
    pub(crate) fn use_file(&mut self, step: &mut Step, file: &Value, access: Access) {
        self.use_files(step, file, access, None);
    }

    /// Adds the uses of what a word names. With a filter, what lies below it is meant too.
    pub(super) fn use_files(
        &mut self,
        step: &mut Step,
        file: &Value,
        access: Access,
        below: Option<&Arc<Filter>>,
    ) {
        if is_free(file) {
            return;
        }
        let first = step.files.len();
        let hidden = || FileUse::new(access, Target::Hidden(file.shown()));
        if file.is_hidden() {
            let uses = self.partly_known(file, access, below.is_some());
            let is_bounded = uses.is_some();
            step.files.extend(uses.unwrap_or_else(|| vec![hidden()]));
            // The known start of the path may already lie outside the allowed folders.
            let start = file
                .text()
                .split(HOLE)
                .next()
                .and_then(|start| start.rsplit_once('/'))
                .filter(|_| !is_bounded);
            let folders = start
                .and_then(|(folder, _)| self.paths(&Value::literal(format!("{folder}/"))))
                .unwrap_or_default();
            step.files.extend(
                folders.into_iter().map(|folder| FileUse::new(access, Target::Glob(folder, Vec::new()))),
            );
        } else if let Some(bases) = self.bases(file.text()) {
            for base in bases.iter() {
                match file.pattern() {
                    Some(pattern) => {
                        // A glob that matches nothing stands for its own text, as in `app/[id]/page.tsx`.
                        let literal = Value::literal(file.text());
                        if !self.use_glob(step, base, pattern, access, below)
                            && (access == Access::Write || self.exists(&literal))
                        {
                            self.use_files(step, &literal, access, below);
                        }
                    }
                    None => {
                        // Removing a link leaves its target alone, unless the name ends in a slash.
                        let path = match access == Access::Remove && !file.text().ends_with('/') {
                            true => base.join_entry(file.text(), &self.disk),
                            false => base.join(file.text(), &self.disk),
                        };
                        let target = if below.is_some() { Target::Tree(path) } else { Target::Path(path) };
                        step.files.push(FileUse { filter: below.cloned(), ..FileUse::new(access, target) });
                    }
                }
            }
        } else {
            step.files.push(hidden());
        }
        self.review(step, first);
    }

    /// Looks at the step's uses from `first` on for secrets and disks.
    pub(super) fn review(&mut self, step: &mut Step, first: usize) {
        let uses = step.files.get(first..).unwrap_or_default();
        let secret = uses
            .iter()
            .filter(|file| file.access == Access::Read)
            .find_map(|file| secrets::secret_in(file, self.scene));
        let written = uses.iter().filter(|file| file.access == Access::Write).flat_map(FileUse::roots);
        let disk = written.into_iter().find(|path| path.spellings().any(is_disk)).map(ToString::to_string);
        self.spend(uses.iter().map(|file| 64 * file.roots().count()).sum());
        if let Some(secret) = secret {
            step.find(Effect::ReadsSecrets, format!("reads {secret}, which may hold secrets"));
        }
        if let Some(disk) = disk {
            step.forbid(BuiltinDeny::Wipe, format!("it overwrites the disk {disk}"));
        }
    }

    /// The folders from which a path may be resolved. `None` if they are not known.
    pub(super) fn bases(&self, path: &str) -> Option<Rc<[ResolvedPath]>> {
        match (path.starts_with('/'), self.state.folders.len()) {
            (_, 1) => Some(Rc::clone(&self.state.folders)),
            (true, _) => Some(Rc::new([self.scene.cwd.clone()])),
            (false, 0) => None,
            (false, _) => Some(Rc::clone(&self.state.folders)),
        }
    }

    /// Every path that a word may name. `None` if they are not known.
    pub(crate) fn paths(&self, file: &Value) -> Option<Vec<ResolvedPath>> {
        let bases = self.bases(file.text()).filter(|_| !file.is_hidden() && file.text().len() <= MAX_PATH)?;
        let mut paths = Vec::new();
        for base in bases.iter() {
            match file.pattern() {
                Some(pattern) => paths.extend(self.glob(base, pattern)?.1),
                None => paths.push(base.join(file.text(), &self.disk)),
            }
        }
        Some(paths)
    }

    /// Whether something may stand at the path when the command gets there.
    pub(super) fn exists(&self, file: &Value) -> bool {
        let is_there = |path: &ResolvedPath| {
            self.disk.entry(path.real()) != Entry::Missing || self.disk.written.contains_key(path.real())
        };
        self.paths(file).is_some_and(|paths| paths.iter().any(is_there))
    }

    /// Adds the uses of a glob, and tells whether it may match anything.
    fn use_glob(
        &mut self,
        step: &mut Step,
        base: &ResolvedPath,
        pattern: &str,
        access: Access,
        below: Option<&Arc<Filter>>,
    ) -> bool {
        let Some((folder, matches)) = self.glob(base, pattern) else {
            step.files.push(FileUse::new(access, Target::Hidden(pattern.to_owned())));
            return true;
        };
        let is_dashed = |path: &ResolvedPath| {
            path.written().file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"-"))
        };
        if !pattern.contains('/') && matches.iter().any(is_dashed) {
            // The program will take that name for a flag.
            step.nature = Nature::Runs;
        }
        let folders =
            matches.iter().filter(|path| below.is_some() && self.disk.entry(path.real()) == Entry::Folder);
        let trees: Vec<_> = folders.map(|path| FileUse::new(access, Target::Found(path.clone()))).collect();
        let has_matches = !matches.is_empty();
        step.files.push(FileUse::new(access, Target::Glob(folder, matches)));
        step.files.extend(trees.into_iter().map(|tree| FileUse { filter: below.cloned(), ..tree }));
        has_matches
    }

    /// The files that a word with a hole may name, if the hole cannot lead anywhere.
    fn partly_known(&self, file: &Value, access: Access, whole_trees: bool) -> Option<Vec<FileUse>> {
        let (start, rest) = file.text().split_once(HOLE).filter(|(_, rest)| !rest.contains(".."))?;
        let (roots, filter) = match file.origin() {
            Origin::Found(found) if start.is_empty() || start == "./" => {
                found
                    .base
                    .as_ref()
                    .is_none_or(|base| self.cwd().is_some_and(|cwd| cwd.real() == base))
                    .then_some(())?;
                // A folder that was found is taken whole, and so is a name with something added.
                let mut filter = Filter {
                    follows_links: access != Access::Remove,
                    is_rough: !rest.is_empty() || found.filter.is_rough,
                    ..Filter::default()
                };
                if rest.is_empty() && !(whole_trees && found.filter.names.is_empty()) {
                    filter = Filter { follows_links: filter.follows_links, ..Filter::clone(&found.filter) };
                } else if let Some(name) = rest.rsplit('/').next().filter(|name| !name.is_empty()) {
                    let pattern = if rest.contains('/') { name.to_owned() } else { format!("*{name}") };
                    filter.names.push((pattern.replace(HOLE, "*"), Case::Exact));
                }
                (found.roots.clone(), filter)
            }
            Origin::Token | Origin::Job if !start.is_empty() => {
                let folder = start
                    .rsplit_once('/')
                    .map_or(".", |(folder, _)| if folder.is_empty() { "/" } else { folder });
                let name = file.text().rsplit('/').next()?.replace(HOLE, "*");
                (
                    self.paths(&Value::literal(folder))?,
                    Filter { names: vec![(name, Case::Exact)], is_rough: true, ..Filter::default() },
                )
            }
            _ => return None,
        };
        let filter = Some(Arc::new(filter));
        let each = |root| FileUse { filter: filter.clone(), ..FileUse::new(access, Target::Found(root)) };
        Some(roots.into_iter().map(each).collect())
    }

    /// What reading the file gives.
    pub(crate) fn content_of(&self, file: &Value) -> Stream {
        if let Origin::Pipe(stream) = file.origin() {
            return stream.clone();
        }
        let paths = if self.disk.written.is_empty() { None } else { self.paths(file) };
        let written = paths.into_iter().flatten().find_map(|path| {
            // What was unpacked from a download lies below the folder that it went to.
            let mut upward =
                path.real().ancestors().filter_map(|place| Some((place, self.disk.written.get(place)?)));
            upward
                .find(|(place, stream)| *place == path.real() || matches!(stream, Stream::Download))
                .map(|(_, stream)| stream.clone())
        });
        match written {
            // The write may not have happened, so the text is never certain.
            Some(Stream::Text(text)) => Stream::Echo(text),
            Some(stream @ (Stream::Echo(_) | Stream::Download)) => stream,
            _ => Stream::File(Rc::new(file.clone())),
        }
    }

    pub(crate) fn note_written(&mut self, file: &Value, content: Stream) {
        for path in self.paths(file).into_iter().flatten().filter(|_| !is_free(file)) {
            let before = self.disk.written.remove(path.real()).filter(|old| matches!(old, Stream::Download));
            self.disk.written.insert(path.real().to_path_buf(), before.unwrap_or_else(|| content.clone()));
        }
    }

    /// Adds the file that `mktemp` makes from a template. One directly in `/tmp` is new, and nobody else's.
    pub(super) fn temporary_file(&mut self, call: &mut Call<'_>) {
        let Some(template) = call.read.values(Role::Template).next() else { return };
        let is_in_tmp = call.read.has_flag(&["-t", "--tmpdir"]).then(|| Value::literal("/tmp"));
        let mut file = Value::default();
        if let Some(folder) = call.read.values(Role::Tree).next().or(is_in_tmp.as_ref()) {
            file.push(folder);
            file.push_text("/");
        }
        file.push(template);
        if file.text().strip_prefix("/tmp/").is_none_or(|name| name.contains('/')) {
            self.use_file(call.step, &file, Access::Write);
        }
    }

    pub(crate) fn is_fresh_temporary(&self, path: &ResolvedPath) -> bool {
        path.written() == Path::new(TEMPORARY)
    }

    /// What `git rev-parse --show-toplevel` prints.
    pub(super) fn top_folder(&self) -> Stream {
        let is_top = |folder: &&Path| self.disk.entry(&folder.join(".git")) != Entry::Missing;
        let top = self.cwd().and_then(|cwd| cwd.real().ancestors().find(is_top)?.to_str());
        top.map_or(Stream::Unknown, |top| Stream::Text(top.into()))
    }
}

/// What `mktemp` prints, with a stand-in for the random part.
pub(super) fn temporary_name(call: &Call<'_>) -> Stream {
    let elsewhere = call.read.has_flag(&["-p", "--tmpdir"]);
    match call.operand(0).map(Value::known) {
        Some(Some(template)) if !call.read.has_flag(&["-t"]) && !template.starts_with("/tmp/") => {
            Stream::Unknown
        }
        Some(None) => Stream::Unknown,
        _ if elsewhere || call.args.iter().any(|arg| arg.text().contains("..")) => Stream::Unknown,
        _ => Stream::Text(TEMPORARY.into()),
    }
}

/// Whether a word names no file of the file system, or one that holds nothing.
fn is_free(file: &Value) -> bool {
    let text = file.text();
    let descriptor = text.strip_prefix("/dev/fd/").or_else(|| text.strip_prefix("/proc/self/fd/"));
    text.is_empty()
        || text.len() > MAX_PATH && !file.is_hidden() && file.pattern().is_none()
        || matches!(file.origin(), Origin::Pipe(_)) && text.len() == 1
        || text.strip_prefix("/dev/").is_some_and(|device| FREE_DEVICES.contains(&device))
        || descriptor.is_some_and(|number| matches!(number, "0" | "1" | "2"))
}

pub(super) fn is_disk(path: &Path) -> bool {
    path.to_str()
        .and_then(|path| path.strip_prefix("/dev/"))
        .is_some_and(|name| DISKS.iter().any(|disk| name.starts_with(disk)))
}

/// The last part of a path, as `cp` takes it.
pub(super) fn last_name(path: &str) -> PathBuf {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default().into()
}
