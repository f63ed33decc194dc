//! The user's configuration of git, shown without its credentials.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use hexward_core::builtin::git_config;
use hexward_core::facts::Facts;
use hexward_core::path::{Access, ResolvedPath};
use hexward_core::sandbox::git::harmless_lines;
use hexward_core::sandbox::{Exposure, FsPolicy, Origin, Plan, scrub};
use hexward_env::Places;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};

use super::survey::{Survey, settings_in};

const OWN_FOLDER: &str = "/run/hexward/git";
pub(crate) const IGNORE_FILE: &str = "/run/hexward/git/ignore";
/// Git's own bound on includes.
const DEEPEST_INCLUDE: usize = 10;
const LARGEST: u64 = 1 << 20;

/// Adds lines to the ignore file that the plan gives git.
pub(crate) fn also_ignore(plan: &mut Plan, lines: &[u8]) {
    let Some(home) = plan.environment.get(std::ffi::OsStr::new("HOME")).filter(|_| !lines.is_empty()) else {
        return;
    };
    let setting = format!("[core]\n\texcludesFile = {IGNORE_FILE}\n");
    for (file, more) in
        [(PathBuf::from(IGNORE_FILE), lines), (PathBuf::from(home).join(".gitconfig"), setting.as_bytes())]
    {
        let (text, origin) =
            match plan.fs_policy.grant_over(&file).map(|(_, grant)| (&grant.exposure, &grant.origin)) {
                Some((Exposure::Text(text), origin)) => (text.as_slice(), origin.clone()),
                _ => (b"".as_slice(), Origin::Session),
            };
        let text = Exposure::Text([text, more].concat());
        plan.fs_policy.grant(file, text, origin);
    }
}

/// The start of a file, through no link.
pub(super) fn read_plain(file: &Path) -> Option<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let opened = rustix::fs::openat2(CWD, file, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()?;
    let mut content = Vec::new();
    File::from(opened).take(LARGEST).read_to_end(&mut content).ok().map(|_| content)
}

/// Puts copies of configuration files into a policy.
pub(crate) struct Copier<'a> {
    policy: &'a mut FsPolicy,
    facts: &'a dyn Facts,
    home: &'a ResolvedPath,
    ignore_file: Option<ResolvedPath>,
    copies: usize,
}

impl<'a> Copier<'a> {
    pub(crate) fn new(policy: &'a mut FsPolicy, facts: &'a dyn Facts, home: &'a ResolvedPath) -> Self {
        Self { policy, facts, home, ignore_file: None, copies: 0 }
    }

    /// Gives git the user's identity and preferences, and has it ignore the hidden files too.
    ///
    /// Returns a value for `GIT_CONFIG_PARAMETERS` if the repository's own configuration must be overridden for that.
    pub(crate) fn add_git(&mut self, places: &Places, survey: &Survey) -> Option<String> {
        let (folder, own) = (places.config_dir().with_file_name("git"), self.home.real().join(".gitconfig"));
        let files = match places.var("GIT_CONFIG_GLOBAL") {
            Some(file) => vec![PathBuf::from(file)],
            None => vec![folder.join("config"), own.clone()],
        };
        let files: Vec<_> =
            files.iter().filter(|file| file.exists()).map(|file| self.home.join(file, self.facts)).collect();
        let mut text: String = files.iter().map(|file| self.harmless_text(file, 0)).collect();
        let local = survey.repository.common().filter(|_| !survey.ignored.is_empty()).and_then(|common| {
            settings_in(&common.join("config"))
                .into_iter()
                .rfind(|setting| setting.key == "core.excludesfile")
        });
        let ignore_file = match &local {
            Some(setting) => ResolvedPath::already_real(places.worktree()).join_with_home(
                &setting.value,
                self.home,
                self.facts,
            ),
            None => {
                self.ignore_file.take().unwrap_or_else(|| self.home.join(folder.join("ignore"), self.facts))
            }
        };
        let users = self.read(&ignore_file, local.is_some()).unwrap_or_default();
        // Also when it is empty, since the host may bring in a hidden file later.
        let lines = [&users, b"\n".as_slice(), &survey.ignored].concat();
        self.policy.grant(IGNORE_FILE, Exposure::Text(lines), Origin::Session);
        text += &format!("[core]\n\texcludesFile = {IGNORE_FILE}\n");
        self.policy.grant(own, Exposure::Text(text.into()), Origin::Toolchain);
        local.map(|_| format!("'core.excludesfile={IGNORE_FILE}'"))
    }

    fn harmless_text(&mut self, file: &ResolvedPath, depth: usize) -> String {
        let settings = self.read(file, false).and_then(|content| git_config::parse(&content));
        // What a command may have written must not choose which of the host's files are copied in.
        let may_name_files = !self.is_steerable(file);
        let beside = ResolvedPath::already_real(file.real().parent().unwrap_or(file.real()));
        let (home, facts, mut text) = (self.home, self.facts, String::new());
        for mut setting in settings.unwrap_or_default() {
            let named = || beside.join_with_home(&setting.value, home, facts);
            match setting.key.as_str() {
                _ if !may_name_files => {}
                "core.excludesfile" => {
                    self.ignore_file = Some(named());
                    continue;
                }
                "core.attributesfile" | "commit.template" => {
                    setting.value = self.show(self.read(&named(), false).unwrap_or_default());
                }
                key if key.starts_with("include") && key.ends_with(".path") && depth < DEEPEST_INCLUDE => {
                    let included = self.harmless_text(&named(), depth + 1);
                    setting.value = self.show(included.into());
                }
                key if key.starts_with("http.") && key.ends_with(".proxy") => continue,
                key if key.starts_with("http.") && key.ends_with(".sslcainfo") => {
                    let named = Some(named()).filter(|file| !self.is_steerable(file));
                    let bundle = named.and_then(|file| read_plain(file.real())).unwrap_or_default();
                    setting.value = self.show(scrub::certificates(&String::from_utf8_lossy(&bundle)).into());
                }
                // The user's own hooks go on checking commits.
                "core.hookspath" if setting.value.starts_with(['/', '~']) => {
                    let hooks = named();
                    if hooks.real().is_dir()
                        && !self.is_steerable(&hooks)
                        && !home.real().starts_with(hooks.real())
                    {
                        setting.value = hooks.real().to_string_lossy().into();
                        self.policy.grant(hooks.real(), Exposure::Read, Origin::Toolchain);
                    }
                }
                _ => {}
            }
            text.extend(harmless_lines(&setting));
        }
        text
    }

    /// A file's content. If a command could have chosen the file, only one that it can read anyway.
    fn read(&self, file: &ResolvedPath, is_chosen_by_command: bool) -> Option<Vec<u8>> {
        let is_visible = || {
            self.policy.judge(file.real(), Access::Read).is_ok_and(|grant| grant.exposure.writes_through())
        };
        let is_denied = file.spellings().any(|name| self.policy.barrier(name, Access::Read).is_some());
        if is_denied || ((is_chosen_by_command || self.is_steerable(file)) && !is_visible()) {
            return None;
        }
        read_plain(file.real())
    }

    fn is_steerable(&self, file: &ResolvedPath) -> bool {
        file.spellings().any(|name| {
            self.policy.judge(name, Access::Write).is_ok_and(|grant| grant.exposure.writes_through())
        })
    }

    /// Shows a file with this content, and returns its path.
    fn show(&mut self, content: Vec<u8>) -> String {
        self.copies += 1;
        let path = format!("{OWN_FOLDER}/{}", self.copies);
        self.policy.grant(&path, Exposure::Text(content), Origin::Session);
        path
    }
}
