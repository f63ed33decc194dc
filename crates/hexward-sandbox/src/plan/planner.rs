//! Gathers what the plan for one command is made from.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hexward_audit::Permit;
use hexward_core::analysis::{Nature, Step};
use hexward_core::path::{Access, ResolvedPath};
use hexward_core::permission::Approver;
use hexward_core::sandbox::view::View;
use hexward_core::sandbox::view::tools::{self, Toolbox};
use hexward_core::sandbox::{Exposure, FsPolicy, Origin, Plan, Profile, Secret, environment, strict_words};
use hexward_env::Sha256;
use hexward_env::facts::HostFacts;

use super::secrets::Secrets;
use super::survey::{Repository, Survey, SurveyContext, short_hash};
use super::tool_files::{Copier, read_plain};
use super::{account, git_wrapper, private_folders, writable};
use crate::context::Context;
use crate::error::REFUSED;
use crate::network::{CallNetwork, Content, Network};
use crate::package_caches::{self, Lease};
use crate::{RunOptions, SandboxError};

type Variables = BTreeMap<OsString, OsString>;

/// The files that every command of the session gets.
pub(crate) fn standing_policy(context: &Context) -> FsPolicy {
    let planner = Planner::new(context);
    let hidden = context.network().map(|network| network.hidden_files()).unwrap_or_default();
    let mut policy = planner.base_policy(&Repository::of(context.places()), &hidden, true);
    writable::foresee(&mut policy, planner.view(), context);
    policy.hide_secret_files(Arc::new(Secrets::of(context.places())));
    policy
}

/// Adds the package caches that every command gets for the manifests at the top of the worktree.
pub(crate) fn add_project_caches(context: &Context, policy: &mut FsPolicy) {
    let entries = std::fs::read_dir(context.places().worktree()).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let manifests = names.filter(|name| tools::is_manifest(name)).collect();
    let planner = Planner::new(context);
    planner.toolbox(&Repository::of(context.places())).add_for_command(policy, &[], &manifests, &|_| None);
}

/// The program and arguments that carry out the permitted call.
pub(crate) fn arguments(
    permit: &Permit,
    options: &RunOptions,
    profile: Profile,
) -> Result<Vec<OsString>, SandboxError> {
    let call = permit.call();
    let command = call.field("command").filter(|_| matches!(call.tool_name(), "Bash" | "Monitor"));
    let command =
        command.ok_or_else(|| SandboxError::failed("only a permit for a shell command can be executed"))?;
    let in_bash = |script: String| Ok(vec!["bash".into(), "-c".into(), "--".into(), script.into()]);
    match (call.argv(), &options.frame) {
        (Some(words), None)
            if profile != Profile::Strict || !words.iter().all(|word| word.to_str().is_some()) =>
        {
            Ok(words.to_vec())
        }
        _ if profile == Profile::Strict => match strict_words(command) {
            Ok(words) => Ok(words.into_iter().map(Into::into).collect()),
            Err(obstacle) => Err(SandboxError::new(REFUSED, crate::report::strict_refusal(obstacle))),
        },
        (_, Some((before, after))) => {
            in_bash(format!("{before}eval {}{after}", hexward_shell::quote(command)))
        }
        (_, None) => in_bash(command.into()),
    }
}

/// What a back end does by itself, so that the plan need not provide for it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Abilities {
    /// It judges each change as it is made, and links files from package caches.
    pub(crate) has_broker: bool,
    /// It keeps commands from the host's sockets without being told where they are.
    pub(crate) closes_sockets: bool,
}

pub(crate) struct Planner<'a> {
    context: &'a Context,
    facts: HostFacts,
    variables: Variables,
    abilities: Abilities,
    /// Of the first survey, whose remembered listings serve a second although it has added to the walls.
    fingerprint: OnceCell<Vec<u8>>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(context: &'a Context) -> Self {
        let variables = environment::allowed(context.places().vars(), &context.config.passed);
        Self {
            context,
            facts: HostFacts::at_a_glance(context.places()),
            variables,
            abilities: Abilities::default(),
            fingerprint: OnceCell::new(),
        }
    }

    pub(crate) fn relying_on(self, abilities: Abilities) -> Self {
        Self { abilities, ..self }
    }

    /// The plan for a permitted command, with what exists of the things that it guards.
    pub(crate) fn plan(
        &self,
        permit: &Permit,
        options: &RunOptions,
        network: &Network,
        call: &CallNetwork,
    ) -> Result<(Plan, Survey), SandboxError> {
        let (places, config, view) = (self.context.places(), &self.context.config, self.view());
        if self.home().real().starts_with(places.worktree()) && !places.worktree().join(".git").exists() {
            return Err(SandboxError::failed(format_args!(
                "{} would be the worktree, and all of the home folder writable; start in a project's folder",
                places.worktree().display()
            )));
        }
        let repository = Repository::of(places);
        let (steps, toolbox) = (&permit.analysis().steps, self.toolbox(&repository));
        let needs_tools = !self.is_self_contained(permit);
        let mut policy =
            self.bare_policy(&repository, &network.hidden_files(), !options.is_only_command, &toolbox);
        if needs_tools {
            toolbox.add_standing(&mut policy);
            writable::provide(&mut policy, view, self.context)?;
        }
        let (given, cwd) = (&options.fs_policy, ResolvedPath::already_real(permit.cwd()));
        for (paths, exposure) in [(&given.writable, Exposure::Write), (&given.readable, Exposure::Read)] {
            for path in paths.iter().map(|path| cwd.join(path, &self.facts)) {
                view.grant(&mut policy, &path, exposure.clone(), Origin::Caller);
            }
        }
        if permit.approver() == Approver::Person {
            policy.approve_entry_points(&permit.needs().paths);
        }
        let approved = network.granted(permit).paths;
        if !places.is_hosted() && !approved.is_empty() {
            view.add_approved(&mut policy, &approved);
        }
        if permit.approver() == Approver::Person {
            reveal_named(&mut policy, permit);
        }
        let mut survey = self.survey(&mut policy, repository);
        let read =
            |file: &Path| read_plain(file).map(|content| String::from_utf8_lossy(&content).into_owned());
        if needs_tools {
            let before = policy.clone();
            let is_native = config.backend.as_deref().is_none_or(|name| name == "native");
            // An earlier command may have left a `git` of its own in a toolchain's layer on `PATH`.
            let needs_real_programs = call.has_login && !steps.iter().any(runs_projects_code);
            let toolbox = toolbox.with_overlays(
                is_native && !needs_real_programs && private_folders::can_hold_layers(places.cache_dir()),
            );
            toolbox.add_for_command(&mut policy, steps, &survey.manifests, &read);
            if shows_more_to_guard(&before, &policy, &survey) {
                survey = self.survey(&mut policy, Repository::of(places));
            }
        } else {
            toolbox.cover_settings(&mut policy, &read);
        }
        account::provide(&mut policy, places, self.home().real());
        let mut copier = Copier::new(&mut policy, &self.facts, self.home());
        let git_override = copier.add_git(places, &survey);
        for file in call.files() {
            let exposure = match &file.content {
                Content::Bytes(bytes) => Exposure::Text(bytes.clone()),
                Content::Host(path) => {
                    Exposure::Borrowed(path.canonicalize().unwrap_or_else(|_| path.clone()))
                }
            };
            policy.grant(&file.path, exposure, Origin::Session);
        }
        self.add_links(&mut policy);
        private_folders::prepare(&policy)?;
        let mut environment = self.environment(&policy, permit.cwd(), options, call);
        environment.extend(git_override.map(|value| ("GIT_CONFIG_PARAMETERS".into(), value.into())));
        git_wrapper::provide(&mut survey, steps, &mut environment);
        let mut plan = Plan::new(policy, network.policy()?, config.limits.tightened(options.resource_limits));
        (plan.profile, plan.environment) = (config.profile, environment);
        Ok((plan, survey))
    }

    fn fingerprint_of(&self, policy: &FsPolicy) -> Vec<u8> {
        let rules = self.context.permissions.rules().chain(&self.context.config.denies);
        let mut hasher = Sha256::starting_with(env!("CARGO_PKG_VERSION"));
        rules
            .filter(|rule| rule.action() == hexward_core::permission::Action::Deny)
            .for_each(|rule| hasher.update(rule.pattern()));
        hasher.update(tools::manifests().collect::<String>());
        policy
            .walls()
            .anchors()
            .iter()
            .for_each(|(path, _)| hasher.update(path.as_os_str().as_encoded_bytes()));
        hasher.finish().to_vec()
    }

    pub(crate) fn survey(&self, policy: &mut FsPolicy, repository: Repository) -> Survey {
        let around = SurveyContext {
            facts: &self.facts,
            memory: self.context.places().state_dir().join("sandbox"),
            fingerprint: self.fingerprint.get_or_init(|| self.fingerprint_of(policy)).clone(),
            places: self.context.places(),
            hides_sockets: !self.context.config.all_sockets,
            defers_packages: self.abilities.has_broker
                && (self.abilities.closes_sockets || self.context.config.all_sockets),
        };
        Survey::take(policy, repository, &around)
    }

    pub(crate) fn base_policy(
        &self,
        repository: &Repository,
        credentials: &[PathBuf],
        keeps_tmp: bool,
    ) -> FsPolicy {
        let toolbox = self.toolbox(repository);
        let mut policy = self.bare_policy(repository, credentials, keeps_tmp, &toolbox);
        toolbox.add_standing(&mut policy);
        self.add_links(&mut policy);
        policy
    }

    /// The same for a command that has no use for any tool.
    fn bare_policy(
        &self,
        repository: &Repository,
        credentials: &[PathBuf],
        keeps_tmp: bool,
        toolbox: &Toolbox,
    ) -> FsPolicy {
        let (context, view) = (self.context, self.view());
        let (places, config, folders) = (context.places(), &context.config, context.permissions.folders());
        let mut policy = FsPolicy::new(context.walls());
        config.revealed.iter().for_each(|pattern| policy.reveal_matching(pattern.clone()));
        view.add_system(&mut policy);
        let cache = ResolvedPath::new(places.cache_dir(), &self.facts);
        policy.withhold(cache.real(), Secret::unless_granted("sandbox:other-sessions"));
        for path in &config.hidden {
            policy.withhold(path.real(), Secret::unless_named("sandbox.filesystem.denyRead"));
        }
        // A folder has no mask to stand in its place.
        for folder in config.credential_files.iter().map(ResolvedPath::real).filter(|path| path.is_dir()) {
            policy.withhold(folder, Secret::always("sandbox.credentials"));
        }
        for file in credentials {
            policy
                .withhold(ResolvedPath::new(file, &self.facts).real(), Secret::always("sandbox.credentials"));
        }
        toolbox.withhold_credentials(&mut policy);
        let session_tmp = places.session_tmp(context.session.id());
        let kept_tmp = keeps_tmp.then(|| ResolvedPath::new(&session_tmp, &self.facts).real().to_path_buf());
        policy.grant("/tmp", Exposure::Private(kept_tmp), Origin::Session);
        for folder in [folders.worktree()].into_iter().chain(folders.further()) {
            view.grant(&mut policy, folder, Exposure::Write, Origin::AllowedFolder);
        }
        // A tenant's `.git` could name a neighbour's repository.
        if !places.is_hosted() {
            repository.grant(&mut policy);
        }
        for (path, exposure, key) in &config.granted {
            view.grant(&mut policy, path, exposure.clone(), Origin::Setting((*key).into()));
        }
        view.add_toolchains(&mut policy);
        policy
    }

    /// Lets the other names of the home folder and of `/tmp` lead there. It comes last, since they give way to grants.
    fn add_links(&self, policy: &mut FsPolicy) {
        let (home, tmp) = (self.home(), Path::new("/tmp"));
        let kept_tmp = match policy.grant_over(tmp).map(|(_, grant)| &grant.exposure) {
            Some(Exposure::Private(kept)) => kept.clone(),
            _ => None,
        };
        let links = [
            (home.written() != home.real()).then(|| (home.written(), home.real())),
            kept_tmp.as_deref().map(|kept| (kept, tmp)),
            Some((Path::new("/var/tmp"), tmp)),
        ];
        for (path, target) in links.into_iter().flatten() {
            if !policy.has_grant_within(path) {
                policy.grant(path, Exposure::Link(target.into()), Origin::Session);
            }
        }
    }

    /// Keeps the project's package caches from the upkeep, which it runs first if that is due.
    pub(crate) fn lease_package_caches(&self, repository: &Repository) -> Result<Lease, SandboxError> {
        let limits = || hexward_undo::Config::from_settings(&self.context.settings).ok();
        // The command needs no upkeep, and the next day's tries again.
        let _ = package_caches::prune_if_due(self.context.places(), limits);
        Lease::take(&self.package_caches(repository)).map_err(SandboxError::at("open the package caches"))
    }

    fn package_caches(&self, repository: &Repository) -> PathBuf {
        let places = self.context.places();
        let all = ResolvedPath::new(&package_caches::folder(places), &self.facts);
        all.real().join(short_hash(repository.common().unwrap_or(places.worktree())))
    }

    fn environment(
        &self,
        policy: &FsPolicy,
        cwd: &Path,
        options: &RunOptions,
        call: &CallNetwork,
    ) -> Variables {
        let mut variables = self.variables.clone();
        // Cargo would fail on a target folder that it cannot write.
        let target = OsStr::new("CARGO_TARGET_DIR");
        if variables.get(target).is_some_and(|folder| {
            policy.judge(ResolvedPath::new(&cwd.join(folder), &self.facts).real(), Access::Write).is_err()
        }) {
            variables.remove(target);
        }
        if !(self.abilities.has_broker && package_caches::share_mount_with_worktree(self.context.places())) {
            // uv would try to link from its cache, which is another mount, and warn.
            variables.entry("UV_LINK_MODE".into()).or_insert_with(|| "copy".into());
        }
        if self.abilities.has_broker {
            // The overlay on a protected folder is another file system, where git would stop looking for `.git`.
            variables.insert("GIT_DISCOVERY_ACROSS_FILESYSTEM".into(), "1".into());
        }
        variables.entry("PATH".into()).or_insert_with(|| "/usr/local/bin:/usr/bin:/bin".into());
        let fixed = [
            ("HOME", self.home().real()),
            ("PWD", cwd),
            ("TMPDIR", Path::new("/tmp")),
            ("HEXWARD_SANDBOX", Path::new("1")),
        ];
        variables.extend(fixed.map(|(name, value)| (name.into(), value.into())));
        variables.retain(|name, _| !call.withheld().iter().any(|withheld| name == withheld.as_str()));
        variables.extend(self.context.config.set.iter().map(|(name, value)| (name.into(), value.into())));
        variables.extend(options.variables.iter().cloned());
        variables.extend(call.env().iter().map(|(name, value)| (name.into(), value.into())));
        variables
    }

    /// A version manager's shim can stand for any program, and needs the manager's files.
    fn is_self_contained(&self, permit: &Permit) -> bool {
        let steps = &permit.analysis().steps;
        let has_shim = |folder: &PathBuf| {
            folder.ends_with("shims")
                && steps
                    .iter()
                    .filter_map(|step| step.program.base_name())
                    .any(|name| folder.join(name).exists())
        };
        tools::is_self_contained(steps, self.context.places().worktree())
            && permit.cwd().starts_with(self.context.places().worktree())
            && !self.view().search_path().iter().any(has_shim)
    }

    fn toolbox(&self, repository: &Repository) -> Toolbox<'_> {
        Toolbox::new(self.view(), self.context.places().worktree(), self.package_caches(repository))
    }

    fn home(&self) -> &ResolvedPath {
        self.context.permissions.folders().home()
    }

    fn view(&self) -> View<'_> {
        View::new(self.home(), &self.variables, &self.facts)
    }
}

/// A person's yes gives the call the secret files that it names.
fn reveal_named(policy: &mut FsPolicy, permit: &Permit) {
    let files = permit.analysis().steps.iter().flat_map(|step| &step.files);
    let named = files.filter(|file| file.access != Access::List).flat_map(|file| file.roots());
    for path in named.flat_map(ResolvedPath::spellings).filter(|path| !path.is_dir()) {
        policy.reveal(path);
    }
}

/// Whether something guarded has come into sight since the survey, which was taken with the policy `before`.
fn shows_more_to_guard(before: &FsPolicy, now: &FsPolicy, survey: &Survey) -> bool {
    let is_shown =
        |policy: &FsPolicy, path| policy.grant_over(path).is_some_and(|(_, it)| it.exposure.is_hosts());
    let mut guarded = survey.anchors.iter().map(PathBuf::as_path).chain(now.marked_paths());
    guarded.any(|path| is_shown(now, path) && !is_shown(before, path) && path.symlink_metadata().is_ok())
}

fn runs_projects_code(step: &Step) -> bool {
    step.nature == Nature::Runs && !matches!(step.program.base_name(), Some("git" | "gh" | "glab"))
}
