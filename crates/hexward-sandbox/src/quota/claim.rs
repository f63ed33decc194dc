//! One command's part in its tenant's quota: its admission, and what it is told.

use std::num::NonZeroU64;
use std::sync::{Arc, Mutex};

use hexward_core::analysis::Analysis;
use hexward_core::sandbox::ResourceLimits;
use rustix::process::Signal;

use super::disk::Measurement;
use super::groups::TenantGroups;
use super::{Quota, QuotaLimits, freeing, locked, processes, watch};
use crate::control_group::Controller;
use crate::error::{REFUSED, SandboxError};
use crate::execution::Control;
use crate::report::{QuotaNotice, Reporter};

/// A file may have this size even when the disk is full, since building a sandbox writes some.
const LEAST_FILE_BYTES: u64 = 1 << 20;
const COUNTED: [(Controller, Resource); 2] =
    [(Controller::Memory, Resource::Memory), (Controller::Pids, Resource::Processes)];

/// The command counts as the tenant's for as long as this lives.
pub(crate) struct Claim {
    quota: Arc<Quota>,
    command: Arc<Command>,
    groups: Arc<TenantGroups>,
    disk: Option<Measurement>,
    /// The kernel's refusals, in the order of `COUNTED`, and the calls that undo had forgotten, when it began.
    before: ([u64; 2], u64),
}

/// What the watch knows of a command.
pub(super) struct Command {
    /// It only reads or deletes, and so may go on when the disk is full.
    pub(super) only_frees: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tree: Option<Tree>,
    monitor: Option<u32>,
    control: Option<Arc<dyn Control>>,
    reached: Vec<Resource>,
}

/// The host's processes that do a command's work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Tree {
    pub(super) root: u32,
    pub(super) kind: TreeKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TreeKind {
    /// The command's own, in the tenant's groups.
    Sandbox,
    /// Those that emulate its machine. Its guest counts the command's own.
    Engine,
    /// The command's own, in groups of a container engine's.
    Container,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Resource {
    Memory,
    Processes,
    Disk,
}

impl Command {
    pub(super) fn tree(&self) -> Option<Tree> {
        locked(&self.state).tree
    }

    /// Its supervisor tells it later. The watch must never wait for a client to read.
    pub(super) fn note(&self, resource: Resource) {
        let reached = &mut locked(&self.state).reached;
        if !reached.contains(&resource) {
            reached.push(resource);
        }
    }

    pub(super) fn signal_all(&self, signal: Signal) {
        let control = locked(&self.state).control.clone();
        control.iter().for_each(|control| control.signal_all(signal));
    }

    pub(super) fn end_for(&self, resource: Resource) {
        self.note(resource);
        self.signal_all(Signal::KILL);
    }
}

impl Claim {
    pub(crate) fn admit(quota: &Arc<Quota>, analysis: &Analysis) -> Result<Self, SandboxError> {
        let (only_frees, forgotten) = (freeing::only_frees(analysis), quota.disk.forgotten_calls());
        let disk = quota.disk.check_for_command(&|| quota.unnamed_bytes());
        if let Some(full) = disk.filter(|disk| disk.room() == 0 && !only_frees) {
            return Err(SandboxError::new(
                REFUSED,
                format_args!("the command did not run: {}", disk_notice(full)),
            ));
        }
        let command = Arc::new(Command { only_frees, state: Mutex::default() });
        let mut state = locked(&quota.state);
        let groups = match &state.groups {
            Some(groups) => groups.clone(),
            None => {
                let groups = TenantGroups::make(&quota.name, state.limits)
                    .map_err(SandboxError::at("make the tenant's cgroups"))?;
                watch::start(Arc::downgrade(quota)).map_err(SandboxError::at("start a thread"))?;
                state.groups.insert(Arc::new(groups)).clone()
            }
        };
        state.commands.push(Arc::downgrade(&command));
        state.has_new_command = true;
        drop(state);
        let before = (COUNTED.map(|(controller, _)| groups.refusals(controller)), forgotten);
        Ok(Self { quota: quota.clone(), command, groups, disk, before })
    }

    pub(crate) fn quota(&self) -> Arc<Quota> {
        self.quota.clone()
    }

    pub(crate) fn limits(&self) -> QuotaLimits {
        self.quota.limits()
    }

    /// The command's own limits, and the tenant's where those are lower.
    pub(crate) fn tighten(&self, own: ResourceLimits) -> ResourceLimits {
        let (limits, mut whole) = (self.limits(), ResourceLimits::default());
        (whole.memory_mb, whole.processes) = (limits.memory_mb, limits.processes);
        own.tightened(whole)
    }

    pub(crate) fn groups(&self) -> &TenantGroups {
        &self.groups
    }

    /// The quota on processes, if no control group holds it.
    pub(crate) fn unheld_processes(&self) -> Option<NonZeroU64> {
        self.limits().processes.filter(|_| !self.groups.holds(Controller::Pids))
    }

    /// Whether it deletes to get back under the quota, which no limit of undo's may prevent.
    pub(crate) fn makes_room(&self) -> bool {
        self.disk.is_some_and(|disk| disk.room() == 0)
    }

    /// The most that a file can grow to without passing the quota. The kernel stops a single writer there, however
    /// late the watch comes.
    pub(crate) fn largest_file(&self) -> Option<u64> {
        let largest = |disk: Measurement| {
            if disk.room() == 0 { 0 } else { disk.room().saturating_add(disk.largest_file).min(disk.limit) }
        };
        self.disk.map(|disk| largest(disk).max(LEAST_FILE_BYTES))
    }

    /// Puts the limits on a process that the command will inherit from it.
    pub(crate) fn restrict(&self, process: u32) {
        self.largest_file().into_iter().for_each(|bytes| processes::limit_file_size(process, bytes));
        if !self.groups.holds(Controller::Cpu) {
            processes::lower_priority(process);
        }
    }

    /// The command has started. `ancestor` is 0 for one in a guest.
    pub(crate) fn follow(&self, ancestor: u32, control: Arc<dyn Control>, is_in_groups: bool) {
        if ancestor != 0 && !is_in_groups {
            self.restrict(ancestor);
            // It may have ended already.
            let _ = self.groups.commands.admit(ancestor);
        }
        let mut state = locked(&self.command.state);
        state.tree =
            state.tree.or((ancestor != 0).then_some(Tree { root: ancestor, kind: TreeKind::Sandbox }));
        state.control = Some(control);
    }

    /// Has the tenant pay for a new monitor and all that it starts. With it, the tenant has so many `machines`.
    pub(crate) fn adopt_machine(&self, monitor: u32, machines: usize) -> std::io::Result<()> {
        self.groups.make_room_for_engines(machines as u64, self.limits());
        self.use_machine(monitor);
        self.groups.commands.admit(monitor)
    }

    pub(crate) fn use_machine(&self, monitor: u32) {
        let mut state = locked(&self.command.state);
        (state.monitor, state.tree) = (Some(monitor), Some(Tree { root: monitor, kind: TreeKind::Engine }));
    }

    /// `agent` is the container's first process, which a daemon has started.
    pub(crate) fn use_container(&self, agent: u32) {
        locked(&self.command.state).tree = Some(Tree { root: agent, kind: TreeKind::Container });
    }

    /// Whether another of the tenant's commands is in this monitor's machine.
    pub(crate) fn is_machine_busy(&self, monitor: u32) -> bool {
        let is_in_it = |other: &Arc<Command>| {
            !Arc::ptr_eq(other, &self.command) && locked(&other.state).monitor == Some(monitor)
        };
        self.quota.commands().iter().any(is_in_it)
    }

    pub(crate) fn refuse_machine(&self) -> SandboxError {
        let most = self.limits().machines.map_or(0, u64::from);
        SandboxError::new(
            REFUSED,
            format_args!(
                "the command did not run: the tenant's quota of machines is {most}, and all are in use. Wait for a \
                 command to end, use its session, or ask the operator to raise --machines."
            ),
        )
    }

    /// Where the quota is lower than the command's `own` limit, it is the quota that the command runs into.
    pub(crate) fn take_blame(&self, own: ResourceLimits, reporter: &Reporter) {
        let lowest = self.tighten(own);
        let limits = [
            ("memoryMB", Resource::Memory, lowest.memory_mb != own.memory_mb),
            ("processes", Resource::Processes, lowest.processes != own.processes),
        ];
        for (key, resource, _) in limits.into_iter().filter(|(.., is_lower)| *is_lower) {
            reporter.replace_limit(key, self.notice(resource));
        }
    }

    /// Says what the tenant has run into while the command ran. `status` is the command's.
    pub(crate) fn report(&self, status: i32, reporter: &Reporter) {
        for ((controller, resource), before) in COUNTED.into_iter().zip(self.before.0) {
            if self.groups.refusals(controller) > before {
                self.command.note(resource);
            }
        }
        let disk = self.quota.disk.check(0, &|| self.quota.unnamed_bytes());
        let is_file_too_large =
            [-libc::SIGXFSZ, 128 + libc::SIGXFSZ].contains(&status) && self.disk.is_some();
        let reached = std::mem::take(&mut locked(&self.command.state).reached);
        match disk.map(|disk| disk.measured).filter(|disk| disk.room() == 0) {
            Some(full) => reporter.reach_quota(("disk_mb", disk_notice(full))),
            None if is_file_too_large || reached.contains(&Resource::Disk) => {
                reporter.reach_quota(self.notice(Resource::Disk))
            }
            None => {}
        }
        reached
            .into_iter()
            .filter(|resource| *resource != Resource::Disk)
            .for_each(|resource| reporter.reach_quota(self.notice(resource)));
        if let forgotten @ 1.. = self.quota.disk.forgotten_calls() - self.before.1 {
            reporter.insist(format!(
                "to stay within the tenant's disk quota, undo has forgotten its largest calls ({forgotten})"
            ));
        }
    }

    fn notice(&self, resource: Resource) -> QuotaNotice {
        let limits = self.limits();
        let (name, what, limit, unit) = match resource {
            Resource::Memory => ("memory_mb", "memory quota", limits.memory_mb, "MB"),
            Resource::Processes => ("processes", "quota", limits.processes, "processes and threads"),
            Resource::Disk => ("disk_mb", "disk quota", limits.disk_mb, "MB"),
        };
        let (limit, option) = (limit.map_or(0, u64::from), name.replace('_', "-"));
        let remedy = format!("Make them need less, or ask the operator to raise --{option}.");
        (name, format!("the tenant's commands together ran into its {what} of {limit} {unit}. {remedy}"))
    }
}

fn disk_notice(full: Measurement) -> String {
    format!(
        "{}. Until there is room, only commands that read or delete can run, such as `du`, `rm` and `git clean`. \
         Delete files, or ask the operator to raise --disk-mb.",
        full.describe()
    )
}
