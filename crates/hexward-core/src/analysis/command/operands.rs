//! The files among a program's arguments, by their roles.

use std::sync::Arc;

use super::Call;
use super::paths::is_disk;
use crate::analysis::programs::{Role, Trait};
use crate::analysis::shell::{Stream, Value, Walker};
use crate::analysis::{ArgKind, Effect, FileUse, Filter, Nature, Target};
use crate::builtin::BuiltinDeny;
use crate::facts::{Entry, Facts};
use crate::glob::Case;
use crate::path::Access;

/// File types of ripgrep whose name is not their only ending.
const FILE_TYPES: &[(&str, &[&str])] = &[
    ("rust", &["*.rs"]),
    ("py", &["*.py", "*.pyi"]),
    ("go", &["*.go"]),
    ("java", &["*.java", "*.jsp", "*.jspx", "*.properties"]),
    ("ts", &["*.ts", "*.tsx", "*.cts", "*.mts"]),
    ("js", &["*.js", "*.jsx", "*.vue", "*.cjs", "*.mjs"]),
    ("c", &["*.[chH]", "*.[chH].in", "*.cats"]),
    ("md", &["*.md", "*.markdown", "*.md[a-z]*", "*.mkd*"]),
];

impl Walker<'_> {
    pub(super) fn operands(&mut self, call: &mut Call<'_>) {
        let uses = std::mem::take(&mut call.read.uses);
        let mut names_files = false;
        let filter = search_filter(call, &uses);
        for each in &uses {
            let is_file = self.operand(call, each.role, &each.value, filter.as_ref());
            if is_file && each.flag.is_none() {
                names_files = true;
                call.mark(each.at, ArgKind::File);
            }
        }
        // In a pipe, a search without a file reads its input, unless it is told to recurse.
        let reads_input = call.read.has(Trait::PassesLines)
            && !call.read.has(Trait::Recursive)
            && !call.read.has_flag(&["--files"])
            && !matches!(call.input, Stream::Nothing);
        if call.read.has(Trait::Here) && !names_files && !reads_input {
            self.operand(call, call.read.role_of_files, &Value::literal("."), filter.as_ref());
        }
        call.read.uses = uses;
        if call.read.has(Trait::Unpacks) {
            self.unpack(call);
        }
        if call.read.has(Trait::Patches) {
            self.apply_patch(call.step, call.input);
        }
        self.copies(call);
        self.temporary_file(call);
        let is_unknown_bulk =
            |file: &FileUse| file.access.changes() && matches!(file.target, Target::Hidden(_));
        if self.launcher.is_some() && call.step.files.iter().any(is_unknown_bulk) {
            call.step.caution = Some("changes files that another program picks".to_owned());
        }
        if call.step.nature == Nature::Reads && call.step.files.iter().any(|file| file.access.changes()) {
            call.step.nature = Nature::Edits;
        }
    }

    /// Adds the uses of one argument, and tells whether its role is that of a file.
    fn operand(
        &mut self,
        call: &mut Call<'_>,
        role: Role,
        file: &Value,
        filter: Option<&Arc<Filter>>,
    ) -> bool {
        let below = filter.filter(|_| call.read.has(Trait::Recursive));
        let step = &mut *call.step;
        match role {
            Role::Read | Role::Search | Role::Write | Role::Archive | Role::Patch if file.text() == "-" => {}
            Role::AwkInput if file.assignment().is_some() => return false,
            Role::Read | Role::AwkInput | Role::Edit | Role::SqlFile => {
                self.use_files(step, file, Access::Read, below);
                if role == Role::Edit || call.read.has(Trait::InPlace) {
                    self.use_files(step, file, Access::Write, below);
                }
            }
            Role::Search => self.use_files(step, file, Access::Read, filter),
            Role::List | Role::Walk | Role::Pathspec | Role::Stage => self.use_file(step, file, Access::List),
            Role::Maybe | Role::Source => {
                let leaves = file.text().starts_with('/') || file.text().contains("../");
                if !(leaves && self.exists(file)) {
                    return false;
                }
                self.use_file(step, file, Access::List);
            }
            Role::Write | Role::Append | Role::Tree => self.use_file(step, file, Access::Write),
            Role::Restore => self.overwrite(call, file),
            Role::Touch => {
                // Only metadata changes, so passing a protected file is no certain harm.
                let passing = below.map(|_| Arc::new(Filter { is_rough: true, ..Filter::default() }));
                self.use_files(step, file, Access::Write, passing.as_ref());
                if below.is_some()
                    && self.paths(file).is_some_and(|paths| paths.iter().any(|path| self.holds_home(path)))
                {
                    step.find(Effect::ChangesSystem, "changes every file of the user or the machine");
                }
            }
            Role::Erase | Role::Sweep => self.erase(step, file, role == Role::Sweep),
            Role::Delete => self.remove(step, file, below.is_some()),
            Role::Make => {
                self.use_file(step, file, Access::MakeFolder);
                for path in self.paths(file).into_iter().flatten() {
                    let is_new = |folder: &&std::path::Path| self.disk.entry(folder) == Entry::Missing;
                    let made: Vec<_> = path.real().ancestors().take_while(is_new).map(Into::into).collect();
                    self.disk.folders_made.extend(made);
                }
            }
            Role::Names => {
                self.use_file(step, file, Access::Read);
                let listed =
                    if file.text() == "-" { call.input.item() } else { self.content_of(file).item() };
                self.use_file(step, &listed, Access::Read);
            }
            Role::Archive => self.use_file(
                step,
                file,
                if call.read.has(Trait::Packs) { Access::Write } else { Access::Read },
            ),
            Role::Patch => {
                self.use_file(step, file, Access::Read);
                self.apply_patch(step, &self.content_of(file));
            }
            Role::Device if is_disk(file.text().as_ref()) => {
                step.forbid(BuiltinDeny::Wipe, "it erases a disk")
            }
            Role::Dd => match file.assignment() {
                Some(("if", source)) => self.use_file(step, &source, Access::Read),
                Some(("of", target)) => self.erase(step, &target, false),
                Some(_) => {}
                None => step.files.push(FileUse::new(Access::Write, Target::Hidden(file.shown()))),
            },
            Role::Copy | Role::Move | Role::Link | Role::Into => {}
            _ => return false,
        }
        true
    }

    fn unpack(&mut self, call: &mut Call<'_>) {
        let here = Value::literal(".");
        self.use_file(call.step, &here, Access::Write);
        for member in call.read.values(Role::Member).filter(|member| member.known().is_some()) {
            self.use_file(call.step, member, Access::Write);
        }
        let archive = call
            .read
            .values(Role::Archive)
            .chain(call.read.values(Role::Read))
            .find(|file| file.text() != "-");
        if matches!(
            archive.map_or_else(|| call.input.clone(), |file| self.content_of(file)),
            Stream::Download
        ) {
            self.note_written(&here, Stream::Download);
        }
    }
}

/// What the program's flags leave out of a walk. `None` if it walks no folders.
fn search_filter(call: &Call<'_>, uses: &[crate::analysis::programs::Use<'_>]) -> Option<Arc<Filter>> {
    let read = &call.read;
    if !read.has(Trait::Recursive)
        && !read.has(Trait::Here)
        && !uses.iter().any(|each| each.role == Role::Search)
    {
        return None;
    }
    let mut filter = Filter {
        skips_hidden: read.has(Trait::SkipsHidden) && !read.has(Trait::SeesHidden),
        skips_ignored: read.has(Trait::SkipsIgnored) && !read.has(Trait::SeesIgnored),
        follows_links: read.has(Trait::FollowsLinks),
        ..Filter::default()
    };
    let mut names_all = false;
    for each in uses {
        let text = each.value.text();
        // Only the last part of a pattern is looked at, which can only widen the search.
        let name = text.rsplit('/').next().unwrap_or(text);
        let is_simple = !each.value.is_hidden() && !text.contains('{');
        match (each.role, text.strip_prefix('!')) {
            (Role::Glob, Some(excluded)) if is_simple => {
                let excluded =
                    excluded.trim_start_matches("**/").trim_end_matches("/**").trim_end_matches('/');
                filter.excluded.push(excluded.to_owned());
                filter.excluded_folders.push(excluded.to_owned());
            }
            (Role::Glob, Some(_)) => {}
            (Role::Include | Role::Glob, _) if is_simple && !name.is_empty() => {
                filter.names.push((name.to_owned(), Case::Ignored));
                // A later pattern overrides an earlier one.
                filter.excluded.clear();
            }
            (Role::Include | Role::Glob, _) => match alternatives(name).filter(|_| !each.value.is_hidden()) {
                Some(names) => filter.names.extend(names.into_iter().map(|name| (name, Case::Ignored))),
                None => names_all = true,
            },
            (Role::Exclude, _) if is_simple => filter.excluded.push(text.to_owned()),
            (Role::ExcludeFolder, _) if is_simple => filter.excluded_folders.push(text.to_owned()),
            (Role::FileType, _) => match FILE_TYPES.iter().find(|(name, _)| *name == text) {
                Some((_, names)) if !read.has_flag(&["--type-add"]) => {
                    filter.names.extend(names.iter().map(|name| ((*name).to_owned(), Case::Exact)));
                }
                _ => names_all = true,
            },
            _ => {}
        }
    }
    // If grep's first such flag excludes, files that match none are searched.
    let first = uses.iter().find(|each| matches!(each.role, Role::Include | Role::Exclude));
    if names_all || first.is_some_and(|each| each.role == Role::Exclude) {
        filter.skips_hidden &= !names_all;
        filter.names.clear();
    }
    Some(Arc::new(filter))
}

/// The patterns that `*.{a,b}` stands for.
fn alternatives(pattern: &str) -> Option<Vec<String>> {
    let (start, rest) = pattern.split_once('{')?;
    let (choices, end) = rest.split_once('}').filter(|_| !rest.contains('{'))?;
    Some(choices.split(',').map(|choice| format!("{start}{choice}{end}")).collect())
}
