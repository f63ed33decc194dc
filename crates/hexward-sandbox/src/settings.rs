//! The settings under `sandbox`, but for the network's and the credentials'.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use hexward_core::analysis::{Program, Step};
use hexward_core::facts::Facts;
use hexward_core::path::ResolvedPath;
use hexward_core::permission::{Action, PermissionRule, SourceKind};
use hexward_core::sandbox::view::is_pattern;
use hexward_core::sandbox::{Exposure, Profile, ResourceLimits};
use hexward_core::secret_files::Kind;
use hexward_settings::keys::Key;
use hexward_settings::keys::credentials::{FILES, VARIABLES};
use hexward_settings::keys::sandbox::{
    ACCEPT_WEAKER, ALL_SOCKETS, ALLOW_READ, ALLOW_WRITE, BACKEND, CPU_TIME, DENY_READ, DENY_WRITE,
    MANAGED_READS_ONLY, MEMORY, OUTSIDE, PASS, PROCESSES, PROFILE, SET, SOCKETS, TIMEOUT,
};
use hexward_settings::{Section, Settings, SettingsError};
use serde_json::Value;

use crate::Guarantee;

#[derive(Default)]
pub(crate) struct Config {
    pub(crate) backend: Option<String>,
    pub(crate) accepted: Vec<Guarantee>,
    pub(crate) profile: Profile,
    pub(crate) limits: ResourceLimits,
    /// Each with its key.
    pub(crate) granted: Vec<(ResolvedPath, Exposure, &'static str)>,
    /// The plain paths of `denyRead`, inside which `allowRead` can open something again.
    pub(crate) hidden: Vec<ResolvedPath>,
    /// What `allowRead` names, whether it exists yet or not, as rules.
    pub(crate) revealed: Vec<PermissionRule>,
    /// The files in which `sandbox.credentials` says that a credential lies.
    pub(crate) credential_files: Vec<ResolvedPath>,
    /// The patterns of `denyRead` and `credentials.files`, and all of `denyWrite`, as deny rules.
    pub(crate) denies: Vec<PermissionRule>,
    pub(crate) all_sockets: bool,
    pub(crate) passed: Vec<String>,
    pub(crate) set: BTreeMap<String, String>,
    outside: Vec<Vec<String>>,
}

impl Config {
    pub(crate) fn read(
        settings: &Settings,
        home: &ResolvedPath,
        facts: &dyn Facts,
    ) -> Result<Self, SettingsError> {
        let is_on = |key: Key<bool>, counts: fn(SourceKind) -> bool| {
            let switches = settings.sections(key)?;
            Ok::<_, SettingsError>(
                switches.iter().any(|switch| switch.value && counts(switch.source().kind())),
            )
        };
        // The lowest holds, so that no file can lift another's limit.
        let mut limits = ResourceLimits::default();
        limits.timeout_seconds = settings.values(TIMEOUT)?.min();
        limits.cpu_seconds = settings.values(CPU_TIME)?.min();
        limits.memory_mb = settings.values(MEMORY)?.min();
        limits.processes = settings.values(PROCESSES)?.min();
        let outside = settings.values(OUTSIDE)?.filter(|_| !settings.places().is_hosted()).flatten();
        let mut config = Self {
            backend: settings.values(BACKEND)?.next_back(),
            accepted: settings.values(ACCEPT_WEAKER)?.flatten().collect(),
            profile: settings.values(PROFILE)?.max().unwrap_or_default(),
            limits,
            all_sockets: is_on(ALL_SOCKETS, |_| true)?,
            passed: settings.values(PASS)?.flatten().collect(),
            set: settings.values(SET)?.flatten().collect(),
            outside: outside.map(|pattern| first_words(&pattern)).filter(|words| !words.is_empty()).collect(),
            ..Self::default()
        };
        let managed_reads_only = is_on(MANAGED_READS_ONLY, |kind| kind == SourceKind::Managed)?;
        let resolve = |section: &Section<Vec<String>>, path: &str| {
            section.source().anchor().join_with_home(path.trim_end_matches("/**"), home, facts)
        };
        for (key, exposure) in
            [(ALLOW_WRITE, Exposure::Write), (ALLOW_READ, Exposure::Read), (SOCKETS, Exposure::Socket)]
        {
            for section in settings.sections(key)? {
                if key != ALLOW_READ || !managed_reads_only || section.source().kind() == SourceKind::Managed
                {
                    config.granted.extend(
                        section
                            .value
                            .iter()
                            // All that is in a folder is the folder.
                            .map(|path| {
                                path.strip_suffix("/*")
                                    .filter(|it| key == ALLOW_WRITE && !it.is_empty())
                                    .unwrap_or(path)
                            })
                            .map(|path| (resolve(&section, path), exposure.clone(), key.path)),
                    );
                    for path in section.value.iter().filter(|path| key == ALLOW_READ && names_files(path)) {
                        config.revealed.push(path_rule("Read", Action::Allow, path, &section)?);
                        config.revealed.extend(in_every_project("Read", Action::Allow, path, &section)?);
                    }
                }
            }
        }
        for (key, tool) in [(DENY_READ, "Read"), (DENY_WRITE, "Edit")] {
            for section in settings.sections(key)? {
                for path in &section.value {
                    config.denies.extend(in_every_project(tool, Action::Deny, path, &section)?);
                    if key == DENY_READ && !is_pattern(path.trim_end_matches("/**")) {
                        config.hidden.push(resolve(&section, path));
                    } else {
                        config.denies.push(path_rule(tool, Action::Deny, path, &section)?);
                    }
                }
            }
        }
        // Only the paths count here. The rest of an entry is checked when a credential is needed.
        for (key, field) in [(FILES.untyped(), "/path"), (VARIABLES.untyped(), "/source/file")] {
            for section in settings.sections(key.holding::<Vec<Value>>())? {
                for path in section.value.iter().filter_map(|entry| entry.pointer(field)?.as_str()) {
                    config.credential_files.push(section.source().anchor().join_with_home(path, home, facts));
                    if key == FILES && is_pattern(path) {
                        config.denies.push(path_rule("Read", Action::Deny, path, &section)?);
                    }
                }
            }
        }
        Ok(config)
    }

    /// Whether any path is taken away.
    pub(crate) fn withholds_files(&self) -> bool {
        !(self.hidden.is_empty() && self.denies.is_empty() && self.credential_files.is_empty())
    }

    /// Whether the step begins with the words of a command that is listed to run outside.
    pub(crate) fn runs_outside(&self, step: &Step) -> bool {
        // As written, so that a project's own `./docker` is not the listed `docker`.
        let Program::Named(program) = &step.program else { return false };
        let words = || std::iter::once(program).chain(step.args.iter().map(|arg| &arg.text));
        self.outside.iter().any(|listed| words().take(listed.len()).eq(listed))
    }
}

/// `docker`, `docker *` and `docker:*` mean the same.
fn first_words(pattern: &str) -> Vec<String> {
    pattern.trim_end_matches(['*', ':']).split_whitespace().map(str::to_owned).collect()
}

/// In a file for all projects, a bare `.env` or `*.pem` is meant for theirs, not for those beside that file.
fn in_every_project<T>(
    tool: &str,
    action: Action,
    path: &str,
    section: &Section<T>,
) -> Result<Option<PermissionRule>, SettingsError> {
    let name = path.trim_start_matches("./");
    let is_general = matches!(section.source().kind(), SourceKind::User | SourceKind::Managed);
    let is_bare = is_general && !name.contains('/') && names_files(name);
    is_bare.then(|| path_rule(tool, action, &format!("**/{name}"), section)).transpose()
}

/// Whether the path's last name is meant for certain files, rather than for a folder or for all in one.
fn names_files(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    Kind::of(Path::new(path)).is_some() || (is_pattern(name) && !name.trim_matches('*').is_empty())
}

/// Under `sandbox` one slash begins an absolute path; in a rule two do, and one begins at the file's anchor.
/// A pattern for any depth is meant for the project, also in a user's file.
fn path_rule<T>(
    tool: &str,
    action: Action,
    path: &str,
    section: &Section<T>,
) -> Result<PermissionRule, SettingsError> {
    let specifier = match path {
        _ if path.starts_with('~') || path.starts_with("**/") => path.to_owned(),
        _ if Path::new(path).is_absolute() => format!("//{}", path.trim_start_matches('/')),
        _ => format!("/{path}"),
    };
    PermissionRule::parse(&format!("{tool}({specifier})"), action, &Arc::new(section.source().clone()))
        .map_err(|error| section.error("", format!("`{path}` cannot be used: {error}")))
}
