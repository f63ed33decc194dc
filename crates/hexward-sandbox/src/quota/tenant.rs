//! One tenant's quota, and the commands that run under it.

use std::sync::{Arc, Mutex, Weak};

use super::claim::{Command, Tree};
use super::disk::{Disk, Reservation};
use super::groups::{self, TenantGroups};
use super::walk::LEAST_BYTES;
use super::{QuotaLimits, QuotaTerms, locked, processes};
use crate::control_group::{Controller, REMEDY};

/// One tenant's quota. Give it to each of its commands with [`RunOptions::quota`](crate::RunOptions::quota).
pub struct Quota {
    pub(super) name: String,
    pub(super) disk: Disk,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub(super) limits: QuotaLimits,
    pub(super) commands: Vec<Weak<Command>>,
    /// There while it is watched, which is from its first command until a while after the last.
    pub(super) groups: Option<Arc<TenantGroups>>,
    pub(super) has_new_command: bool,
}

impl Quota {
    /// `name` must be fit for a file's.
    pub fn new(name: &str, terms: QuotaTerms) -> Self {
        let state =
            State { limits: terms.limits, commands: Vec::new(), groups: None, has_new_command: false };
        Self { name: name.into(), disk: Disk::new(terms), state: Mutex::new(state) }
    }

    /// What the kernel cannot hold for this process's tenants, as sentences for the operator.
    pub fn weaknesses() -> Vec<String> {
        let lacking = groups::lacking();
        let effect = |controller| match controller {
            Controller::Memory => Some(
                "memory is watched, and the largest process is killed a moment after it passes the quota",
            ),
            Controller::Pids => {
                Some("processes are watched, and a command is killed a moment after they pass the quota")
            }
            Controller::Cpu => {
                Some("--cpu-weight and --cpu-percent have no effect, and commands only run at a low priority")
            }
            Controller::CpuUsage => None,
        };
        let weakness = |(controller, why): &(_, String)| Some(format!("{why}, so {}", effect(*controller)?));
        let mut weaknesses: Vec<_> = lacking.iter().filter_map(weakness).collect();
        if !weaknesses.is_empty() {
            weaknesses.push(format!("the kernel holds quotas more exactly. {REMEDY}"));
        }
        weaknesses
    }

    /// The new terms also hold for the commands that run.
    pub fn set(&self, terms: QuotaTerms) {
        let groups = {
            let mut state = locked(&self.state);
            state.limits = terms.limits;
            state.groups.clone()
        };
        self.disk.set(terms);
        groups.iter().for_each(|groups| groups.apply(self.limits()));
    }

    /// Whether something of the tenant's runs, or has just now.
    pub fn is_busy(&self) -> bool {
        locked(&self.state).groups.is_some()
    }

    /// Room for a write that no command makes. The error is for the tenant.
    pub fn reserve_disk(&self, bytes: u64) -> Result<Reservation, String> {
        self.disk.reserve(bytes, &|| self.unnamed_bytes())
    }

    /// So many files, of so many bytes in all, have been written for one of its commands.
    pub(crate) fn count_written(&self, files: usize, bytes: u64) {
        self.disk.count(LEAST_BYTES.saturating_mul(files as u64).saturating_add(bytes));
    }

    pub(super) fn limits(&self) -> QuotaLimits {
        locked(&self.state).limits
    }

    pub(super) fn commands(&self) -> Vec<Arc<Command>> {
        let mut state = locked(&self.state);
        state.commands.retain(|command| command.strong_count() > 0);
        state.commands.iter().filter_map(Weak::upgrade).collect()
    }

    /// Each once: several commands can share a container.
    pub(super) fn trees(&self) -> Vec<Tree> {
        let mut trees: Vec<Tree> = self.commands().iter().filter_map(|command| command.tree()).collect();
        trees.sort_unstable_by_key(|tree| tree.root);
        trees.dedup();
        trees
    }

    /// What its commands keep on the disk in files that they have deleted.
    pub(super) fn unnamed_bytes(&self) -> u64 {
        let devices = self.disk.devices();
        let members: Vec<u32> =
            self.trees().into_iter().flat_map(|tree| processes::tree(tree.root)).collect();
        let files = processes::unnamed_files(&members);
        files
            .iter()
            .filter(|file| !file.is_in_memory || devices.contains(&file.device))
            .map(|file| file.bytes)
            .sum()
    }
}
