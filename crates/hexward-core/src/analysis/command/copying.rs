//! Programs that take files from one place to another: cp, mv, ln, install, rsync, scp, zip.

use std::path::Path;
use std::sync::Arc;

use super::paths::last_name;
use super::{Call, network};
use crate::analysis::programs::{Role, Trait};
use crate::analysis::shell::{Origin, Stream, Value, Walker};
use crate::analysis::{Effect, FileUse, Nature, Step, Target};
use crate::facts::{Entry, Facts};
use crate::path::{Access, ResolvedPath};

impl Walker<'_> {
    pub(super) fn copies(&mut self, call: &mut Call<'_>) {
        let read = &call.read;
        let sources: Vec<_> = read
            .uses
            .iter()
            .filter(|each| matches!(each.role, Role::Copy | Role::Move | Role::Link))
            .collect();
        if sources.is_empty() {
            return;
        }
        let step = &mut *call.step;
        let here = Value::literal(".");
        let destination = read
            .values(Role::Into)
            .next()
            .or(sources.iter().any(|each| each.role == Role::Link).then_some(&here));
        let is_remote =
            |file: &Value| read.has(Trait::RemotePaths).then(|| network::remote_path(file, read)).flatten();
        let remote = destination.and_then(is_remote);
        let is_many =
            sources.len() > 1 || read.uses.iter().any(|each| each.role == Role::Into && each.flag.is_some());

        for source in &sources {
            let file = &*source.value;
            let fetched = is_remote(file);
            match (source.role, &fetched) {
                (_, Some(reach)) => step.reaches.push(reach.clone()),
                (Role::Link, _) if read.has(Trait::Symbolic) => {}
                (Role::Move, _) => self.move_away(step, file, destination),
                _ => self.use_files(
                    step,
                    file,
                    Access::Read,
                    read.has(Trait::Recursive).then(Arc::default).as_ref(),
                ),
            }
            let Some(destination) = destination.filter(|_| remote.is_none()) else { continue };
            let first = step.files.len();
            self.arrive(step, file, destination, is_many, read.has(Trait::Onto));
            let arrived: Vec<_> = step.files.iter().skip(first).filter_map(FileUse::named).cloned().collect();
            if source.role == Role::Link {
                arrived.iter().for_each(|link| {
                    self.link(step, link, file, read.has(Trait::Symbolic) && !read.has_flag(&["-r"]))
                });
            } else if fetched.is_some() || matches!(self.content_of(file), Stream::Download) {
                self.disk
                    .written
                    .extend(arrived.iter().map(|path| (path.real().to_path_buf(), Stream::Download)));
            }
            // `cp -r template/. here` and `rsync -a template/ here` bring the folder's own entries.
            let brings_entries = read.has(Trait::Onto)
                || file.text().ends_with("/.")
                || file.text() == "."
                || read.name == "rsync" && file.text().ends_with('/');
            if brings_entries && read.has(Trait::Recursive) {
                self.arrive_entries(step, file, destination);
            }
        }
        if let Some(reach) = remote {
            step.reaches.push(reach);
            step.find(Effect::Publishes, "copies files to another machine");
        }
        if read.has(Trait::RemotePaths)
            && read.uses.iter().any(|each| each.flag.is_none() && each.value.may_be_flag())
        {
            step.nature = Nature::Runs;
            step.caution = Some("copies from or to a place that may be another machine".to_owned());
        }
    }

    fn move_away(&mut self, step: &mut Step, file: &Value, destination: Option<&Value>) {
        // Under its new name, what a rule kept from being read would be open.
        self.use_files(step, file, Access::Read, Some(&Arc::default()));
        step.findings
            .retain(|finding| finding.effect != Effect::ReadsSecrets || file.text().starts_with('/'));
        let first = step.files.len();
        self.use_files(step, file, Access::Remove, Some(&Arc::default()));
        let places = destination.and_then(|place| self.paths(place)).unwrap_or_default();
        // What goes to the session's own /tmp ends with the session.
        let is_lost = places.iter().any(|place| self.is_scratch(place)) && self.exists(file);
        // git can undo its own moves, of a folder or of many files.
        let is_by_git = step.program.base_name() == Some("git");
        if !is_by_git {
            self.count_removal(file);
        }
        let is_folder = |path: &ResolvedPath| self.disk.entry(path.real()) == Entry::Folder;
        let is_tree = !is_by_git && self.paths(file).is_some_and(|paths| paths.iter().any(is_folder));
        if is_lost || is_tree || file.is_hidden() || file.pattern().is_some() || self.removes_many() {
            let moved = step.files.get(first..).unwrap_or_default();
            let mut at_stake = moved.iter().filter(|each| !self.is_expendable(each, file)).peekable();
            step.spares_work |= at_stake.peek().is_some();
            if !at_stake.all(|each| self.is_saved_by_undo(each)) {
                step.find(
                    Effect::DestroysWork,
                    "moves work away in bulk, unseen, or to a place that does not last",
                );
            }
        }
        self.disk.has_moved = true;
    }

    /// Adds the writes by which `source` arrives at or in `destination`.
    fn arrive(&mut self, step: &mut Step, source: &Value, destination: &Value, is_many: bool, onto: bool) {
        let Some(places) = self.paths(destination).filter(|places| !places.is_empty()) else {
            return self.use_file(step, destination, Access::Write);
        };
        if destination.text() == "/dev/null" {
            return self.erase(step, source, false);
        }
        let first = step.files.len();
        for place in places {
            let is_folder = self.disk.entry(place.real()) == Entry::Folder
                || self.disk.folders_made.contains(place.real());
            let goes_inside = !onto && (is_folder || is_many || destination.text().ends_with('/'));
            let names = match (source.known(), source.origin()) {
                _ if !goes_inside => Vec::new(),
                (Some(path), _) => vec![last_name(path.rsplit(':').next().unwrap_or(path))],
                (None, Origin::Literal) => {
                    let matches = self.paths(source).unwrap_or_default();
                    matches.iter().filter_map(|path| path.written().file_name().map(Into::into)).collect()
                }
                (None, _) => {
                    step.files.push(FileUse::new(
                        Access::Write,
                        Target::Hidden(format!("{}/{}", destination.shown(), source.shown())),
                    ));
                    Vec::new()
                }
            };
            let inside = names.iter().map(|name| place.join(name, &self.disk));
            let written: Vec<_> = if names.is_empty() { vec![place.clone()] } else { inside.collect() };
            step.files
                .extend(written.into_iter().map(|path| FileUse::new(Access::Write, Target::Path(path))));
        }
        self.review(step, first);
    }

    fn arrive_entries(&mut self, step: &mut Step, folder: &Value, destination: &Value) {
        let (Some(folders), Some(places)) = (self.paths(folder), self.paths(destination)) else { return };
        let names: Vec<_> = folders.iter().flat_map(|folder| self.disk.list(folder.real())).collect();
        self.spend(64 * names.len() * places.len());
        for place in places {
            let written = names.iter().map(|(name, _)| place.join(name, &self.disk)).collect();
            step.files.push(FileUse::new(Access::Write, Target::Glob(place, written)));
        }
    }

    /// Notes a new link, so that later steps are judged by where it leads.
    fn link(&mut self, step: &mut Step, link: &ResolvedPath, target: &Value, is_relative_to_link: bool) {
        let (Some(text), Some(folder)) = (target.known(), link.written().parent()) else {
            return self.use_file(step, target, Access::Read);
        };
        let target = match is_relative_to_link {
            true => Some(self.scene.cwd.join(folder, &self.disk).join(Path::new(text), &self.disk)),
            false => self.paths(target).and_then(|paths| paths.into_iter().next()),
        };
        if let Some(target) = target {
            self.disk.links.insert(
                self.scene.cwd.join_entry(link.written(), &self.disk).real().to_path_buf(),
                target.written().to_path_buf(),
            );
            step.files.push(FileUse::new(Access::List, Target::Path(target)));
        }
    }
}
