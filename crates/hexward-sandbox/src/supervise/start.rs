//! The steps from a permit to a running command.

use std::fs::File;
use std::io::IsTerminal;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hexward_audit::Permit;
use hexward_core::permission::Approver;
use hexward_env::facts::HostFacts;
use rustix::process::{Pid, PidfdFlags};

use super::foreground::{JobControl, Watcher};
use super::hints::Hints;
use super::lifecycle::Lifecycle;
use super::request::Request;
use super::streams::Streams;
use super::withheld::Withheld;
use super::{RunMode, Supervisor, session};
use crate::backends::{interface, unconfined};
use crate::context::Context;
use crate::enforce::saving::Baselines;
use crate::host_env::HostEnv;
use crate::init_process::{self, IdleInit};
use crate::job::Job;
use crate::network::CallOptions;
use crate::plan::planner;
use crate::plan::planner::Planner;
use crate::plan::survey::Repository;
use crate::quota::Claim;
use crate::recorder::Recorder;
use crate::report::Reporter;
use crate::shims::Offer;
use crate::{RunOptions, SandboxError};

impl Supervisor {
    /// Also returns the caller's ends of the piped streams.
    pub(super) fn start(
        context: &Context,
        permit: &Permit,
        options: RunOptions,
        run_mode: RunMode,
    ) -> Result<(Self, [Option<File>; 3]), SandboxError> {
        let is_listed = permit.analysis().steps.iter().any(|step| context.config.runs_outside(step));
        let host_env = HostEnv { context, is_own_program: !matches!(run_mode, RunMode::Thread) };
        let backend = crate::backends::select(host_env)?;
        let request = Request::of(permit, context)?;
        let may_leave = is_listed || request.is_some();
        let backend = (!may_leave || permit.approver() != Approver::Person).then_some(backend);
        let lifecycle = Lifecycle::new(context, permit, backend.map_or("outside", |backend| backend.name()))?;
        let starter = Starter { host_env, permit, lifecycle: lifecycle.clone(), backend, is_listed, request };
        starter.start(options, run_mode).map_err(|error| lifecycle.record_error(error))
    }
}

struct Starter<'a> {
    host_env: HostEnv<'a>,
    permit: &'a Permit,
    lifecycle: Lifecycle,
    /// None for a command that runs outside.
    backend: Option<&'static dyn interface::Backend>,
    is_listed: bool,
    request: Option<Request>,
}

impl Starter<'_> {
    fn start(
        self,
        mut options: RunOptions,
        run_mode: RunMode,
    ) -> Result<(Supervisor, [Option<File>; 3]), SandboxError> {
        let Self { host_env, permit, lifecycle, .. } = self;
        let context = host_env.context;
        let (places, config) = (context.places(), &context.config);
        let arguments = match &self.request {
            Some(request) => request.arguments.clone(),
            None => planner::arguments(permit, &options, config.profile)?,
        };
        let quota = options.quota.as_ref().map(|quota| Claim::admit(quota, permit.analysis())).transpose()?;
        lifecycle.ask_hooks()?;
        // It loads while the sandbox is planned. If it cannot start, the back end tries again and says why.
        let init = self.backend.filter(|backend| backend.uses_init());
        let init = init.map(|_| host_env.sibling(init_process::PROGRAM)).transpose()?;
        let init = init.and_then(|program| IdleInit::spawn(&program).ok());
        let mut network = context.network()?;
        options.network_policy.iter().for_each(|policy| network.add_policy(policy));
        let streams = Streams::connect(std::mem::take(&mut options.streams), &|| network.redactor());
        let streams = streams.map_err(SandboxError::at("connect the command's streams"))?;
        let errors = streams.errors.try_clone().map_err(SandboxError::at("connect the command's streams"))?;
        let session = (!options.is_only_command).then(|| places.session_dir(context.session.id()));
        let reporter = Arc::new(Reporter::new(context.log()?.clone(), errors, session.as_deref()));
        let in_foreground = matches!(run_mode, RunMode::Foreground);
        let has_job_control = in_foreground || (options.has_own_terminal && streams.has_terminal());
        let take_job_control =
            || has_job_control.then(|| JobControl::begin(streams.has_terminal())).transpose();
        let kill_triggers = kill_triggers(context, &options, run_mode)?;
        let (mut withheld, mut recorder) = (Withheld::default(), None);
        let (mut package_caches, mut shims) = (None, None);
        let (running, job_control, live) = if let Some(backend) = self.backend {
            if self.is_listed {
                reporter.warn(format!(
                    "{} lists this command, but only a person's yes lets it out; it runs in the sandbox",
                    hexward_settings::keys::sandbox::OUTSIDE
                ));
            }
            let planner = Planner::new(context).relying_on(backend.abilities());
            let call = network.prepare(
                permit,
                CallOptions {
                    transport: backend.transport(),
                    shared: !options.is_only_command,
                    credentials: std::mem::take(&mut options.credentials),
                    can_ask: in_foreground && streams.inner[0].is_terminal() && streams.errors.is_terminal(),
                },
            )?;
            let (mut plan, mut survey) = planner.plan(permit, &options, &network, &call)?;
            let has_siblings = call.namespaces().is_some() && !places.is_hosted();
            let offer = backend
                .uses_init()
                .then(|| Offer::make(host_env, permit, has_siblings, &mut plan, &mut survey));
            let offer = offer.transpose()?.flatten();
            package_caches = Some(planner.lease_package_caches(&survey.repository)?);
            host_env.register_writable(&options)?;
            withheld =
                Withheld::of(places, &plan, permit.call().field("command").unwrap_or_default(), session);
            lifecycle.record_start(Some(&plan), &withheld.names)?;
            if !streams.relays.is_empty() {
                let (policy, facts, cwd) =
                    (plan.fs_policy.clone(), HostFacts::new(places), permit.cwd().into());
                let hints = Arc::new(Hints {
                    policy,
                    facts,
                    cwd,
                    tenant_home: places.is_hosted().then(|| places.home().into()),
                    reporter: reporter.clone(),
                    lines_read: 0.into(),
                    tail: withheld.output.clone(),
                });
                streams.relays.iter().for_each(|relay| relay.inform(hints.clone()));
            }
            quota.iter().for_each(|quota| quota.take_blame(plan.resource_limits, &reporter));
            let makes_room = quota.as_ref().is_some_and(Claim::makes_room);
            let begun =
                Recorder::begin(context, permit, &plan.fs_policy, &streams.inner, &reporter, makes_room)?;
            let job_control = take_job_control()?;
            let announce = |substitute, why: &str| {
                reporter.warn(format!("{why}, so the back end `{substitute}` is used; name it in sandbox.backend to hear no more of this"));
                lifecycle.record_substitution(substitute)
            };
            let job = Job {
                host_env,
                plan,
                survey,
                init: init.into(),
                arguments: &arguments,
                steps: &permit.analysis().steps,
                cwd: permit.cwd(),
                places,
                streams: &streams.inner,
                network: &call,
                reporter: reporter.clone(),
                quota: quota.as_ref(),
                recorder: recorder.insert(begun).clone(),
                shares_terminal: job_control.as_ref().is_some_and(JobControl::shares_terminal),
                keeps_background: options.background_owner.is_some(),
                all_sockets: config.all_sockets,
                is_only_command: options.is_only_command,
                accepted: [config.accepted.as_slice(), &options.accepted].concat(),
                on_substitution: config.backend.is_none().then_some(&announce),
            };
            let running = backend.start(job)?;
            shims = offer.map(|offer| offer.serve(reporter.clone(), running.control())).transpose()?;
            let watcher = Watcher { reporter: reporter.clone(), control: running.control() };
            let live = call.start(running.ancestor(), Arc::new(watcher))?;
            (running, job_control, Some(live))
        } else {
            lifecycle.record_start(None, &[])?;
            let mut baselines = None;
            // An undo makes its own record, and the other requests change no file.
            if self.request.is_none() {
                let policy = Planner::new(context).base_policy(&Repository::of(places), &[], false);
                let begun = recorder.insert(Recorder::begin(
                    context,
                    permit,
                    &policy,
                    &streams.inner,
                    &reporter,
                    false,
                )?);
                baselines = Some((policy, begun.clone()));
            }
            let job_control = take_job_control()?;
            let baselines =
                baselines.map(|(policy, begun)| Baselines::take(&policy, &begun, &reporter, host_env, false));
            (
                unconfined::start(
                    &arguments,
                    self.request.as_ref().map_or(permit.cwd(), |request| &request.cwd),
                    host_env,
                    &streams.inner,
                    job_control.is_some(),
                    job_control.as_ref().is_some_and(JobControl::shares_terminal),
                    baselines.transpose()?,
                )?,
                job_control,
                None,
            )
        };
        // `hexward-init` has put its command in the tenant's groups before it started.
        let is_confined = self.backend.is_some_and(|backend| backend.uses_init());
        quota.iter().for_each(|quota| quota.follow(running.ancestor(), running.control(), is_confined));
        let supervisor = Supervisor {
            control: running.control(),
            running,
            quota,
            network: live,
            _shims: shims,
            relays: streams.relays,
            reporter,
            recorder,
            _package_caches: package_caches,
            lifecycle,
            withheld,
            job_control,
            kill_triggers,
            fired_triggers: Vec::new(),
            deadline: time_limit(context, &options).and_then(|limit| Instant::now().checked_add(limit)),
            timed_out: false,
            keeps_background: options.background_owner.is_some(),
        };
        Ok((supervisor, streams.outer))
    }
}

fn time_limit(context: &Context, options: &RunOptions) -> Option<Duration> {
    let configured = context.config.limits.timeout_seconds.filter(|_| !options.is_long_lived);
    let seconds = configured.into_iter().chain(options.resource_limits.timeout_seconds);
    seconds.map(|seconds| Duration::from_secs(seconds.get())).chain(options.timeout).min()
}

fn kill_triggers(
    context: &Context,
    options: &RunOptions,
    run_mode: RunMode,
) -> Result<[Option<OwnedFd>; 3], SandboxError> {
    let caller = if let RunMode::Detached(caller) = run_mode { Some(caller) } else { None };
    let session =
        (!options.is_only_command).then(|| session::listen_for_end(context.places(), context.session.id()));
    let owner = options.background_owner.and_then(|owner| Pid::from_raw(i32::try_from(owner).ok()?));
    let owner = owner.map(|owner| rustix::process::pidfd_open(owner, PidfdFlags::empty()));
    Ok([
        caller,
        session.transpose().map_err(SandboxError::at("join the session"))?,
        owner.transpose().map_err(SandboxError::at("watch the session's owner"))?,
    ])
}
