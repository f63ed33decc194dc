//! What git's tables cannot say: configuration, aliases, and words that may be revisions or paths.

use std::path::Path;
use std::sync::Arc;

use super::Call;
use crate::analysis::programs::{Role, Trait};
use crate::analysis::shell::{HOLE, Origin, Value, Walker, is_quiet_program};
use crate::analysis::{Effect, FileUse, Filter, Launcher, Nature, Step, Target};
use crate::builtin::BuiltinDeny;
use crate::builtin::git_keys::{is_harmless, may_be_removed, takes_no_command};
use crate::facts::{Arrival, Entry, Facts};
use crate::glob::Case;
use crate::path::{Access, ResolvedPath};

/// With these, `git log` or `git diff` shows or searches the content of the files that it is given.
const CONTENT_FLAGS: &str = "-p -u -U -c -m -W -L -S -G -I --patch --unified --cc --patch-with-stat --binary --check \
    --word-diff --word-diff-regex --color-words --function-context --diff-merges --remerge-diff --ignore-matching-lines";
/// With these alone, `git diff` and `git show` give names and counts.
const SUMMARY_FLAGS: &str = "-s --no-patch --stat --numstat --shortstat --dirstat --summary --compact-summary --name-only --name-status --raw --quiet";

impl Walker<'_> {
    pub(super) fn git(&mut self, call: &mut Call<'_>) {
        self.repository(call.step);
        self.disk.has_run_git |= call.step.nature == Nature::Runs;
        if call.read.has(Trait::GitCheckout) {
            self.checkout(call);
        } else if call.read.has(Trait::GitReset) {
            self.reset(call);
        } else if call.read.has(Trait::GitConfig) {
            self.configure(call);
        } else if call.read.has(Trait::GitPull) {
            // Only what has been fetched already can be looked at.
            let upstream = call
                .operand(0)
                .zip(call.operand(1))
                .map(|(remote, branch)| format!("{}/{}", remote.text(), branch.text()));
            self.arrival(
                call.step,
                &Value::literal(upstream.as_deref().unwrap_or("@{upstream}")),
                Arrival::Merge,
            );
        }
        let access = if gives_only_names(call) { Access::List } else { Access::Read };
        let mut uses = std::mem::take(&mut call.read.uses);
        for each in &mut uses {
            let is_path = call.read.dashes.is_some_and(|dashes| each.at > dashes);
            match each.role {
                Role::GitConfig => self.setting_for_one_call(call, each.at, &each.value, each.flag),
                Role::Revision => self.revision(call.step, &each.value, is_path, access),
                Role::LineRange => self.revision(
                    call.step,
                    &each.value.after(each.value.text().rfind(':').map_or(0, |at| at + 1)),
                    false,
                    Access::Read,
                ),
                Role::GitSearch => {
                    each.role = if is_path || self.exists(&each.value) { Role::Search } else { Role::Text }
                }
                Role::Checkout => drop(self.arrival(call.step, &each.value, Arrival::Checkout)),
                Role::Merge => drop(self.arrival(call.step, &each.value, Arrival::Merge)),
                Role::Pick => drop(self.arrival(call.step, &each.value, Arrival::Pick)),
                _ => {}
            }
        }
        call.read.uses = uses;
        // `--staged` takes the consequences back, but with `--worktree` these still discard unnamed changes.
        if call.read.has_flag(&["-W", "--worktree"])
            && call.read.has_flag(&["-p", "--patch", "--pathspec-from-file"])
        {
            call.step.find(Effect::DestroysWork, "overwrites uncommitted changes to files");
        }
        // Git expands a quoted wildcard itself, at any depth.
        if call
            .read
            .values(Role::Delete)
            .any(|file| file.pattern().is_none() && file.text().contains(['*', '?']))
        {
            call.step.find(Effect::DestroysWork, "deletes files in bulk");
        }
        if let Some(source) = call.read.values(Role::RestoreSource).next() {
            self.restore_from(call.step, source, &call.read.values(Role::Restore).collect::<Vec<_>>());
        }
    }

    /// git reads the repository around the working folder, and runs what that repository's configuration names.
    fn repository(&mut self, step: &mut Step) {
        if self.state.folders.is_empty() {
            step.files.push(FileUse::new(Access::List, Target::Hidden("the working folder".to_owned())));
        }
        let worktree = self.scene.folders.worktree().real();
        for folder in self.state.folders.iter().filter(|folder| folder.real() != worktree) {
            step.files.push(FileUse::new(Access::List, Target::Path(folder.clone())));
            // A bare repository among the project's files has a configuration that nothing protects.
            let is_bare = |inner: &Path| {
                !inner.ends_with(".git") && self.disk.entry(&inner.join("HEAD")) != Entry::Missing
            };
            if folder
                .real()
                .ancestors()
                .take_while(|inner| inner.starts_with(worktree) && *inner != worktree)
                .any(is_bare)
            {
                step.steer("a repository inside the project");
            }
        }
    }

    /// A word that names a revision, a file, or a file in a revision.
    fn revision(&mut self, step: &mut Step, word: &Value, is_path: bool, access: Access) {
        let text = word.text();
        match text.split_once(':').filter(|(revision, _)| !is_path && !revision.contains('{')) {
            _ if text.starts_with(":(") || text.starts_with(":!") || text.starts_with(":^") => {}
            Some((_, path)) => {
                let path = path
                    .strip_prefix(|c: char| c.is_ascii_digit())
                    .and_then(|rest| rest.strip_prefix(':'))
                    .unwrap_or(path);
                let top = self.scene.folders.worktree().real();
                let path = if path.starts_with("./") || path.starts_with("../") {
                    path.to_owned()
                } else {
                    format!("{}/{path}", top.display())
                };
                self.use_file(step, &word.with_text(&path), Access::Read);
            }
            None if matches!(word.origin(), Origin::Token) => {}
            None if is_path && word.pattern().is_none() && text.contains('*') => {
                let names = vec![(text.rsplit('/').next().unwrap_or(text).to_owned(), Case::Exact)];
                self.use_files(
                    step,
                    &Value::literal("."),
                    access,
                    Some(&Arc::new(Filter { names, skips_ignored: true, ..Filter::default() })),
                );
            }
            None if is_path || word.is_hidden() || self.exists(word) => self.use_file(step, word, access),
            None => {}
        }
    }

    fn checkout(&mut self, call: &mut Call<'_>) {
        let operands: Vec<_> =
            call.read.operands.iter().filter_map(|at| Some((*at, call.args.get(*at)?))).collect();
        let makes_branch = call.read.has_flag(&["-b", "-B", "--orphan"]);
        let (revision, paths) = match operands.split_first() {
            None => return,
            Some(((at, _), _)) if call.read.dashes.is_some_and(|dashes| dashes < *at) => {
                (None, operands.as_slice())
            }
            Some(((_, only), [])) if makes_branch || call.read.dashes.is_some() => (Some(*only), &[][..]),
            Some(((_, first), rest)) => {
                let is_revision = !self.exists(first) && !looks_like_file(first)
                    || self.changes(first, Arrival::Checkout).is_some();
                if is_revision { (Some(*first), rest) } else { (None, operands.as_slice()) }
            }
        };
        let paths: Vec<_> = paths.iter().map(|(_, path)| *path).collect();
        match revision {
            Some(revision) if paths.is_empty() => drop(self.arrival(call.step, revision, Arrival::Checkout)),
            Some(revision) => self.restore_from(call.step, revision, &paths),
            None => {}
        }
        paths.into_iter().for_each(|path| self.overwrite(call, path));
    }

    fn reset(&mut self, call: &mut Call<'_>) {
        let names_paths = call.read.operands.len() > 1
            || call.read.dashes.is_some_and(|dashes| call.read.operands.iter().any(|at| *at > dashes));
        let Some(target) =
            call.operand(0).filter(|target| !names_paths && !matches!(target.text(), "HEAD" | "@")).cloned()
        else {
            return;
        };
        let is_file = self.exists(&target)
            || !target.is_hidden()
                && looks_like_file(&target)
                && self.changes(&target, Arrival::Checkout).is_none();
        if !is_file {
            call.step
                .find(Effect::DestroysWork, "moves the branch to another commit, which rewrites its history");
        }
        if call.read.has(Trait::DestroysWork) {
            self.arrival(call.step, &target, Arrival::Checkout);
        }
    }

    fn changes(&self, revision: &Value, arrival: Arrival) -> Option<Vec<std::path::PathBuf>> {
        let (cwd, revision) = self.cwd().zip(revision.known()).filter(|_| self.may_ask_git())?;
        self.disk.facts.git_changes(cwd.real(), if revision == "-" { "@{-1}" } else { revision }, arrival)
    }

    /// Adds the files that bringing in a revision changes, and returns where that use stands.
    fn arrival<'s>(
        &mut self,
        step: &'s mut Step,
        revision: &Value,
        arrival: Arrival,
    ) -> Option<&'s mut FileUse> {
        let changed = self.changes(revision, arrival)?.into_iter().map(ResolvedPath::already_real).collect();
        let target = Target::Glob(self.cwd()?.clone(), changed);
        step.files.push(FileUse { by_checkout: true, ..FileUse::new(Access::Write, target) });
        step.files.last_mut()
    }

    fn restore_from(&mut self, step: &mut Step, revision: &Value, paths: &[&Value]) {
        let places: Vec<_> = paths.iter().filter_map(|path| self.paths(path)).flatten().collect();
        if let Some(FileUse { target: Target::Glob(_, changed), .. }) =
            self.arrival(step, revision, Arrival::Checkout)
        {
            changed.retain(|file| places.iter().any(|place| file.real().starts_with(place.real())));
        }
    }

    /// `git -c key=value`.
    fn setting_for_one_call(&mut self, call: &mut Call<'_>, at: usize, setting: &Value, flag: Option<&str>) {
        let (key, value) = setting.text().split_once('=').unwrap_or((setting.text(), "true"));
        let value = Some(value).filter(|_| !setting.is_hidden() && flag != Some("--config-env"));
        let is_quiet =
            (key.ends_with("pager") || key.ends_with("editor")) && value.is_some_and(is_quiet_program);
        if is_quiet || !key.contains(HOLE) && is_harmless(key, value) {
            return;
        }
        call.steer_by(at);
        if call.read.name == "git clone"
            && call.read.kinds.iter().take(at).any(|kind| *kind == crate::analysis::ArgKind::Subcommand)
        {
            call.step.forbid(
                BuiltinDeny::GitConfig,
                format!("it stores {key}, which is not known to be harmless"),
            );
        }
        let is_data = value.is_some() && takes_no_command(key);
        if !is_data && !key.to_ascii_lowercase().starts_with("alias.") {
            self.new_shell(
                call,
                &value.map_or_else(Value::unknown, |text| Value::literal(text.trim_start_matches('!'))),
                None,
            );
        }
    }

    /// `git config`, in its old form with flags and its new one with verbs.
    fn configure(&mut self, call: &mut Call<'_>) {
        let read = &call.read;
        let words: Vec<_> = read.operands.iter().filter_map(|at| call.args.get(*at)).collect();
        let (verb, words) = match words.split_first() {
            Some((verb, rest))
                if !verb.text().contains(['.', HOLE])
                    && !read.has_flag(&["--rename-section", "--remove-section"]) =>
            {
                (verb.text(), rest)
            }
            _ => ("", words.as_slice()),
        };
        let removes = matches!(verb, "unset" | "remove-section")
            || read.has_flag(&["--unset", "--unset-all", "--remove-section"]);
        let is_blind =
            matches!(verb, "edit" | "rename-section") || read.has_flag(&["-e", "--edit", "--rename-section"]);
        let gets = matches!(verb, "get" | "list")
            || read.has_flag(&["-l", "--list", "--get", "--get-all", "--get-regexp", "--get-urlmatch"]);
        let sets = !gets && !removes && (words.len() > 1 || words.iter().any(|word| word.splits()));
        let file = read.values(Role::GitConfigFile).next();
        if !sets && !removes && !is_blind {
            call.step.nature = if read.has_unknown_flag { Nature::Runs } else { Nature::Reads };
            file.inspect(|file| self.use_file(call.step, file, Access::Read));
            return;
        }
        if read.has_flag(&["--global", "--system"]) {
            call.step
                .forbid(BuiltinDeny::GitUserConfig, "it changes git's configuration for every repository");
        } else if let Some(file) = file {
            self.use_file(call.step, file, Access::Write);
        } else if is_blind {
            call.step.forbid(
                BuiltinDeny::GitConfig,
                "it changes git's configuration in a way that cannot be vetted",
            );
        } else if let Some(key) = words.first() {
            let value = words.get(1).and_then(|value| value.known());
            if key.is_hidden() {
                self.hidden(&call.step.text);
            } else if !(if sets { is_harmless(key.text(), value) } else { may_be_removed(key.text()) }) {
                call.step.forbid(
                    BuiltinDeny::GitConfig,
                    format!("it changes {}, which is not known to be harmless", key.text()),
                );
            }
        }
    }

    /// Follows a subcommand that is none of git's own, if it is an alias.
    pub(super) fn git_alias(&mut self, call: &mut Call<'_>) {
        let Some((at, name)) = call
            .read
            .operands
            .first()
            .filter(|_| call.read.name == "git")
            .and_then(|at| Some((*at, call.args.get(*at)?.known()?)))
        else {
            return;
        };
        let given = call.read.values(Role::GitConfig).filter_map(|setting| {
            let (key, value) = setting.text().split_once('=')?;
            key.eq_ignore_ascii_case(&format!("alias.{name}")).then(|| value.to_owned())
        });
        let stored = || {
            self.cwd()
                .filter(|_| self.may_ask_git())
                .and_then(|cwd| self.disk.facts.git_alias(cwd.real(), name))
        };
        let Some(alias) = given.last().or_else(stored) else {
            if self.state.steering.iter().any(|word| word.starts_with("GIT_CONFIG"))
                || call.read.has_flag(&["--config-env"])
            {
                self.hidden(&call.step.text);
            }
            return;
        };
        // The settings go along, since one alias may name another.
        let settings = call
            .read
            .values(Role::GitConfig)
            .filter(|setting| !setting.text().starts_with(&format!("alias.{name}=")));
        let settings: String = settings
            .filter_map(Value::known)
            .map(|setting| format!(" -c {}", hexward_shell::quote(setting)))
            .collect();
        let text = alias
            .strip_prefix('!')
            .map_or_else(|| format!("git{settings} {alias} \"$@\""), |shell| format!("{shell} \"$@\""));
        let outer = self.launcher.replace(Launcher { step: call.index, word: None, is_runner: true });
        self.apart(|walker| {
            walker.set_positional(call.args.get(at..).unwrap_or_default());
            walker.shell_text(call.step, &Value::literal(text), call.input)
        });
        self.launcher = outer;
        if call.step.uncertain.is_none() && !call.args.iter().take(at).any(Value::may_be_flag) {
            call.step.nature = Nature::Reads;
        }
    }
}

fn gives_only_names(call: &Call<'_>) -> bool {
    let has = |flags: &str| flags.split(' ').any(|flag| call.read.flags.contains(&flag));
    let by_itself = match call.read.name.as_str() {
        "git log" | "git whatchanged" | "git shortlog" | "git rev-list" => true,
        "git diff" | "git show" | "git diff-tree" | "git diff-index" | "git diff-files" => false,
        _ => return false,
    };
    (by_itself || has(SUMMARY_FLAGS)) && !has(CONTENT_FLAGS) && !call.read.has_unknown_flag
}

/// Whether a word that names no file now would rather name a file than a branch.
fn looks_like_file(word: &Value) -> bool {
    let text = word.text();
    let ending = text.rsplit('/').next().and_then(|name| name.rsplit_once('.')).map(|(_, ending)| ending);
    word.is_hidden() && !matches!(word.origin(), Origin::Token)
        || word.pattern().is_some()
        || text.contains('*')
        || text.ends_with('/')
        // No part of a branch's name starts with a dot.
        || text.split('/').any(|part| part.starts_with('.') && !part.starts_with("..."))
        || ending.is_some_and(|ending| {
            ending != "x"
                && ending.starts_with(char::is_alphabetic)
                && ending.chars().all(char::is_alphanumeric)
        })
}
