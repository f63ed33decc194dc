//! Turns the table into grants.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::locate::Locator;
use super::table::TOOLS;
use super::{Place, Tool};
use crate::analysis::Step;
use crate::facts::Entry;
use crate::path::skills::{SKILL_FOLDERS, is_skill};
use crate::path::{Access, ResolvedPath};
use crate::sandbox::environment::AUTHORITIES;
use crate::sandbox::files::CREDENTIALS;
use crate::sandbox::scrub::{self, Format};
use crate::sandbox::view::{INSTALLATION_SECRETS, UNAPPROVED, View};
use crate::sandbox::{Exposure, FsPolicy, Grant, Origin, Secret};

/// The keys by which settings name a file of certificate authorities.
const AUTHORITY_KEYS: &[&str] = &[
    "cafile",
    "cert",
    "cainfo",
    "caFilePath",
    "httpsCaFilePath",
    "ssl_ca_cert",
    "ssl_verify",
    "BUNDLE_SSL_CA_CERT",
];
/// File systems take no longer name.
const LONGEST_NAME: usize = 200;

/// Gives the text of a regular file, through no link.
pub type Reader<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// The user's tools, for the commands of one project.
pub struct Toolbox<'a> {
    view: View<'a>,
    worktree: &'a Path,
    /// The folder in which the project's private folders and layers are kept.
    store: PathBuf,
    /// Where a layer cannot be mounted it shows alone, which a cache can bear and a toolchain cannot.
    layers_programs: bool,
}

impl<'a> Toolbox<'a> {
    /// The project's private folders and layers are kept in `store`.
    pub fn new(view: View<'a>, worktree: &'a Path, store: PathBuf) -> Self {
        Self { view, worktree, store, layers_programs: false }
    }

    /// Whether the sandbox is known to have overlays, so that commands can install into toolchains too.
    #[must_use]
    pub fn with_overlays(self, layers_programs: bool) -> Self {
        Self { layers_programs, ..self }
    }

    /// Hides the tools' credentials. Call it last, so that a setting that hides one too is the one named.
    pub fn withhold_credentials(&self, policy: &mut FsPolicy) {
        for file in self.credentials() {
            policy.withhold(file, Secret::unless_named(CREDENTIALS));
        }
    }

    /// Adds what every command gets, in any project: programs, skills, and a cache folder of its own.
    pub fn add_standing(&self, policy: &mut FsPolicy) {
        let shown = |policy: &FsPolicy, folder: Option<PathBuf>| {
            let folder = self.view.resolved(folder?);
            (self.view.entry(&folder) == Entry::Folder && self.may_show(policy, &folder)).then_some(folder)
        };
        for tool in TOOLS {
            for place in tool.places.iter().filter(|place| matches!(place, Place::Installed(_))) {
                if let Some(folder) = shown(policy, self.locator(tool.home, "").find(place.location())) {
                    self.view.grant(policy, &folder, Exposure::Read, Origin::Toolchain);
                    for file in INSTALLATION_SECRETS.iter().map(|name| folder.real().join(name)) {
                        if self.view.facts.entry(&file) != Entry::Missing {
                            policy.withhold(file, Secret::unless_named(CREDENTIALS));
                        }
                    }
                }
            }
        }
        let usual = SKILL_FOLDERS.iter().map(|folder| Some(self.view.home().real().join(folder)));
        let moved =
            ["CLAUDE_CONFIG_DIR", "CODEX_HOME"].map(|name| Some(self.view.path_in(name)?.join("skills")));
        for folder in usual.chain(moved) {
            shown(policy, folder).into_iter().for_each(|folder| self.add_skills(policy, &folder));
        }
        // A folder on the way may be a link.
        for file in self.credentials().map(|file| self.view.resolved(file)) {
            if file.real() != file.written() {
                policy.withhold(file.real(), Secret::unless_named(CREDENTIALS));
            }
        }
        for pattern in self.located(|place| matches!(place, Place::Logins(_))) {
            for path in self.view.paths_matching(&pattern).into_iter().map(|path| self.view.resolved(path)) {
                if self.view.entry(&path) != Entry::Missing {
                    policy.withhold(path.real(), Secret::unless_named(CREDENTIALS));
                }
            }
        }
        for folder in ["$HOME/.cache", "~/.cache"].iter().filter_map(|one| self.locator("", "").expand(one)) {
            self.add_private(policy, &self.view.resolved(folder));
        }
    }

    /// Adds the caches and settings for one command. `manifests` are those that its project has.
    pub fn add_for_command(
        &self,
        policy: &mut FsPolicy,
        steps: &[Step],
        manifests: &BTreeSet<String>,
        read: Reader,
    ) {
        let mut authorities: Vec<PathBuf> =
            AUTHORITIES.iter().filter_map(|name| self.view.path_in(name)).collect();
        for tool in TOOLS {
            let is_in_use = tool.is_in_use(steps, manifests);
            let mut files = self.settings_of(tool, policy, read, &|_| true);
            // What a command may have written must not choose which of the host's files are shown.
            let own = files.iter().filter(|(file, _)| !self.view.is_steerable(policy, file));
            let settings: String = own.flat_map(|(_, text)| [text, "\n"]).collect();
            let locator = self.locator(tool.home, &settings);
            let is_installed = self.add_folders(policy, tool, &locator, is_in_use);
            if is_installed {
                self.tell_home(tool, &locator, &mut files);
            }
            authorities.extend(AUTHORITY_KEYS.iter().filter_map(|key| locator.expand(&format!("@{key}"))));
            files.into_iter().for_each(|(file, text)| self.add_copy(policy, &file, text, read));
        }
        for path in authorities {
            self.add_authority(policy, &self.view.resolved(path), read);
        }
    }

    /// For a command that gets no tools: takes the credentials out of the settings that it can see anyway.
    pub fn cover_settings(&self, policy: &mut FsPolicy, read: Reader) {
        for tool in TOOLS {
            let is_shown =
                |path: &Path| policy.grant_over(path).is_some_and(|(_, it)| it.exposure.is_hosts());
            for (file, text) in self.settings_of(tool, policy, read, &is_shown) {
                self.add_copy(policy, &file, text, read);
            }
        }
    }

    /// Shows the certificates in a file that a variable or setting names, and no key that lies among them.
    fn add_authority(&self, policy: &mut FsPolicy, named: &ResolvedPath, read: Reader) {
        let shown_by = policy.grant_over(named.real()).filter(|(_, grant)| grant.exposure.is_hosts());
        if shown_by.is_some_and(|(_, grant)| grant.origin == Origin::System) || !self.may_show(policy, named)
        {
            return;
        }
        let files = self.files_at(named).into_iter().filter(|file| !self.view.is_steerable(policy, file));
        for file in files.collect::<Vec<_>>() {
            let certificates = scrub::certificates(&read(file.real()).unwrap_or_default());
            if !certificates.is_empty() {
                self.add_copy(policy, &file, certificates, read);
            }
        }
    }

    fn add_skills(&self, policy: &mut FsPolicy, folder: &ResolvedPath) {
        // Unlike a toolchain's folders, those of this origin are searched for secret files.
        self.view.grant(policy, folder, Exposure::Read, Origin::Session);
        for (name, _) in
            self.view.list(folder).into_iter().filter(|(_, entry)| matches!(entry, Entry::Link(_)))
        {
            let skill = self.view.resolved(folder.real().join(name));
            if is_skill(&skill, self.view.facts)
                && self.may_show(policy, &skill)
                && !is_hidden(policy, &skill)
            {
                self.view.grant(policy, &skill, Exposure::Read, Origin::Session);
            }
        }
    }

    /// True if the tool is in use, or was found to be installed.
    fn add_folders(&self, policy: &mut FsPolicy, tool: &Tool, locator: &Locator, is_in_use: bool) -> bool {
        let mut on_path = None;
        let mut is_installed = || {
            is_in_use
                || *on_path
                    .get_or_insert_with(|| !tool.program.is_empty() && self.view.is_on_path(tool.program))
        };
        for place in tool.places {
            let location = match *place {
                Place::Cache(location) | Place::Private(location) => location,
                Place::Installed(location) if is_in_use && self.layers_programs => location,
                _ => continue,
            };
            let is_moved = locator.is_moved(location);
            if tool.program.is_empty() && !is_in_use && !is_moved {
                continue;
            }
            let Some(folder) = locator.find(location).map(|folder| self.view.resolved(folder)) else {
                continue;
            };
            let around = policy.grant_over(folder.real()).map(|(_, grant)| &grant.exposure);
            let is_writable =
                around.is_some_and(|it| matches!(it, Exposure::Private(_) | Exposure::Layered(_)));
            let (is_shown, is_layered) =
                (around.is_some_and(Exposure::is_hosts), matches!(around, Some(Exposure::Layered(_))));
            let exists = || self.view.entry(&folder) == Entry::Folder;
            let is_named =
                || is_shown && policy.grant_over(folder.real()).is_some_and(|(_, it)| it.origin.is_named());
            // A private folder would put what is shown there out of sight.
            let takes_layer = !matches!(place, Place::Private(_)) && (is_in_use || is_shown) && exists();
            match place {
                _ if is_layered => {}
                _ if takes_layer && is_installed() && self.may_show(policy, &folder) => {
                    self.add_layer(policy, &folder)
                }
                _ if takes_layer => {}
                Place::Installed(_) => {}
                Place::Private(_)
                    if self.layers_programs && is_named() && exists() && self.may_show(policy, &folder) =>
                {
                    self.add_layer(policy, &folder);
                }
                Place::Cache(_) if is_writable => {}
                // Nothing can be mounted on what a folder of the host's lacks.
                _ if is_shown && !exists() => {}
                _ if is_moved || is_installed() => self.add_private(policy, &folder),
                _ => {}
            }
        }
        is_in_use || on_path == Some(true)
    }

    fn add_layer(&self, policy: &mut FsPolicy, folder: &ResolvedPath) {
        let holds_programs = policy
            .grant_over(folder.real())
            .is_some_and(|(granted, grant)| granted == folder.real() && grant.exposure == Exposure::Read);
        if is_granted_for_call(policy, folder)
            || is_hidden(policy, folder)
            || (holds_programs && !self.layers_programs)
        {
            return;
        }
        if self.layers_programs {
            policy.withdraw_toolchains_in(folder.real());
        }
        self.view.grant(policy, folder, Exposure::Layered(self.kept(folder)), Origin::Toolchain);
    }

    fn add_private(&self, policy: &mut FsPolicy, folder: &ResolvedPath) {
        if !self.view.is_trusted(policy, folder) || is_granted_for_call(policy, folder) {
            return;
        }
        let was_shown = policy.grant_over(folder.real()).is_some_and(|(_, grant)| grant.exposure.is_hosts());
        self.view.add_link(policy, folder, Origin::Toolchain);
        policy.grant(folder.real(), Exposure::Private(Some(self.kept(folder))), Origin::Toolchain);
        // As `/usr/local/cargo/bin` is, which needed no grant of its own before.
        let programs =
            self.view.search_path().into_iter().filter(|_| was_shown).map(|it| self.view.resolved(it));
        for programs in programs.filter(|programs| programs.real().starts_with(folder.real())) {
            self.view.grant(policy, &programs, Exposure::Read, Origin::Toolchain);
        }
    }

    /// The tool's settings files, each with its text less the credentials.
    fn settings_of(
        &self,
        tool: &Tool,
        policy: &FsPolicy,
        read: Reader,
        is_wanted: &dyn Fn(&Path) -> bool,
    ) -> Vec<(ResolvedPath, String)> {
        let clean = |file: ResolvedPath, format: Format| {
            let is_chosen = self.view.is_steerable(policy, &file)
                && !policy.grant_over(file.real()).is_some_and(|(_, grant)| grant.exposure.writes_through());
            // A copy of a credentials file is the very thing wanted, but any other rule holds.
            let is_denied =
                file.spellings().any(|name| policy.hides_beyond(&[CREDENTIALS, UNAPPROVED], name));
            let text = (!is_chosen && !is_denied).then(|| read(file.real()))??;
            Some((file, format.without_credentials(&text)?))
        };
        let mut found = Vec::new();
        for place in tool.places {
            let Place::Settings(location, format) = *place else { continue };
            let Some(path) = self.locator(tool.home, "").find(location).filter(|path| is_wanted(path)) else {
                continue;
            };
            found.extend(
                self.files_at(&self.view.resolved(path)).into_iter().filter_map(|file| clean(file, format)),
            );
        }
        found
    }

    fn tell_home(&self, tool: &Tool, locator: &Locator, files: &mut Vec<(ResolvedPath, String)>) {
        for place in tool.places {
            let Place::Told(location, start) = *place else { continue };
            let Some((file, home)) = locator.find(location).zip(locator.find(".")) else { continue };
            let file = self.view.resolved(file);
            let mut text =
                files.extract_if(.., |(other, _)| *other == file).map(|(_, text)| text).collect::<String>();
            if !text.lines().any(|line| line.starts_with(start.trim_end_matches(['=', ':', ' ']))) {
                text += &format!("{start}{}\n", serde_json::Value::from(home.to_string_lossy()));
            }
            files.push((file, text));
        }
    }

    /// Shows a file with this text, unless the real one is there and meant to be.
    fn add_copy(&self, policy: &mut FsPolicy, file: &ResolvedPath, text: String, read: Reader) {
        let path = match policy.grant_over(file.written()) {
            // Where the host's links show, the copy must stand at their end.
            Some((_, grant)) if grant.exposure.is_hosts() => file.real().to_path_buf(),
            Some((link, Grant { exposure: Exposure::Link(target), .. })) => {
                target.iter().chain(file.written().iter().skip(link.iter().count())).collect()
            }
            _ => file.written().to_path_buf(),
        };
        let path = path.as_path();
        let is_open = policy.barrier(path, Access::Read).is_none();
        let is_there = policy.grant_over(path).is_some_and(|(granted, grant)| {
            grant.exposure.is_hosts()
                && is_open
                && (grant.exposure == Exposure::Write
                    || granted == path && grant.origin.is_named()
                    || read(path).is_none_or(|real| real == text))
        });
        if !is_there {
            policy.grant(path, Exposure::Text(text.into()), Origin::Toolchain);
        }
    }

    /// The file at a path, or the files of the folder there.
    fn files_at(&self, path: &ResolvedPath) -> Vec<ResolvedPath> {
        let files = match self.view.entry(path) {
            Entry::Missing => return Vec::new(),
            Entry::Folder => self
                .view
                .list(path)
                .into_iter()
                .map(|(name, _)| self.view.resolved(path.written().join(name)))
                .collect(),
            _ => vec![path.clone()],
        };
        files.into_iter().filter(|file| self.view.entry(file) == Entry::File).collect()
    }

    fn credentials(&self) -> impl Iterator<Item = PathBuf> {
        self.located(|place| matches!(place, Place::Credentials(_)))
    }

    /// Every alternative of the places of one kind.
    fn located(&self, is_of_kind: fn(&Place) -> bool) -> impl Iterator<Item = PathBuf> {
        let places = TOOLS.iter().flat_map(|tool| tool.places);
        let locations = places.filter(move |place| is_of_kind(place)).map(|place| place.location());
        locations.flat_map(str::split_whitespace).filter_map(|one| self.locator("", "").expand(one))
    }

    /// False for a folder that a command could have chosen, or that holds far more than one tool's files.
    fn may_show(&self, policy: &FsPolicy, folder: &ResolvedPath) -> bool {
        self.view.is_trusted(policy, folder)
            && !self.store.starts_with(folder.real())
            && !self.view.holds_shared_folder(folder.real())
    }

    /// Where the private content of a folder is kept: `~/.cargo/registry` in `cargo.registry`.
    fn kept(&self, folder: &ResolvedPath) -> PathBuf {
        let path =
            folder.real().strip_prefix(self.view.home().real()).unwrap_or(folder.real()).to_string_lossy();
        let name = path.trim_start_matches('.').replacen('/', ".", 1).replace('/', "-");
        let name =
            name.get(name.ceil_char_boundary(name.len().saturating_sub(LONGEST_NAME))..).unwrap_or_default();
        // The overlays have their work folders under that name.
        self.store.join(if ["work", "", ".", ".."].contains(&name) { "work.folder" } else { name })
    }

    fn locator<'b>(&'b self, home: &'b str, settings: &'b str) -> Locator<'b> {
        Locator { view: self.view, worktree: self.worktree, home, settings }
    }
}

/// Whether a person or the embedding program has asked for the host's own folder.
fn is_granted_for_call(policy: &FsPolicy, folder: &ResolvedPath) -> bool {
    policy.grant_over(folder.real()).is_some_and(|(granted, grant)| {
        granted == folder.real() && matches!(grant.origin, Origin::Approval | Origin::Caller)
    })
}

fn is_hidden(policy: &FsPolicy, folder: &ResolvedPath) -> bool {
    folder.spellings().any(|name| policy.hides_beyond(&[UNAPPROVED], name))
}
