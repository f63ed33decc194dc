//! The thread that holds what no control group does, for one tenant while it has commands.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::process::Signal;

use super::claim::{Command, Resource, Tree, TreeKind};
use super::disk::Estimate;
use super::groups::TenantGroups;
use super::{Quota, locked, processes};
use crate::control_group::Controller;

const SHORTEST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// No command writes more in a millisecond.
const FASTEST_WRITE: u64 = 4 << 20;
/// So much growth beyond the quota is put down to the tenant even if it has not written, as with `fallocate`.
const UNEXPLAINED_GROWTH: u64 = 1 << 30;
/// Less growth than this waits for the next routine walk.
const SLACK: u64 = 1 << 20;
const CENSUS_INTERVAL: Duration = Duration::from_millis(20);
/// Counting processes takes one part in so many of the time.
const CENSUS_PART: u32 = 10;
/// The groups are kept this long for the next command.
const LINGERING: Duration = Duration::from_secs(5);

struct Watch {
    last_command: Instant,
    next_census: Instant,
    /// What the commands had written when the last walk of this thread began.
    written_before: HashMap<u32, u64>,
    least_while_full: Option<u64>,
    /// Stopped until the walk under way has ended.
    stopped: Vec<Arc<Command>>,
}

pub(super) fn start(quota: Weak<Quota>) -> io::Result<()> {
    let watch = move || {
        let now = Instant::now();
        let mut watch = Watch {
            last_command: now,
            next_census: now,
            written_before: HashMap::new(),
            least_while_full: None,
            stopped: Vec::new(),
        };
        while let Some(pause) = quota.upgrade().and_then(|quota| watch.round(&quota)) {
            thread::sleep(pause);
        }
    };
    thread::Builder::new().name("quota".into()).spawn(watch).map(drop)
}

impl Watch {
    /// Returns how long to pause, or `None` if the watch has ended.
    fn round(&mut self, quota: &Quota) -> Option<Duration> {
        let is_idle = quota.commands().is_empty();
        let mut state = locked(&quota.state);
        if std::mem::take(&mut state.has_new_command) || !is_idle {
            self.last_command = Instant::now();
        } else if self.last_command.elapsed() > LINGERING && !state.groups.as_ref()?.commands.has_members() {
            state.groups = None;
            return None;
        }
        let (groups, limits) = (state.groups.clone()?, state.limits);
        drop(state);
        groups.apply(limits);
        groups.give_way_while_busy();
        let until_census = self.take_census_if_due(quota, &groups);
        self.attend_to_disk(quota, &groups);
        let until_full =
            quota.disk.estimate().map(|estimate| Duration::from_millis(estimate.room() / FASTEST_WRITE));
        let pause = until_census.into_iter().chain(until_full).min().unwrap_or(LONGEST_PAUSE);
        Some(pause.clamp(if is_idle { CENSUS_INTERVAL } else { SHORTEST_PAUSE }, LONGEST_PAUSE))
    }

    fn attend_to_disk(&mut self, quota: &Quota, groups: &TenantGroups) {
        let is_due = quota.disk.estimate().is_none_or(|estimate| {
            let measured = estimate.measured;
            let is_rested = measured.began.elapsed() > measured.took * 4;
            (measured.is_old() && measured.began < self.last_command)
                || (excess(estimate) > 0
                    && !quota.commands().is_empty()
                    && (is_rested || self.is_to_blame(quota, estimate)))
        });
        if !is_due || quota.limits().disk_mb.is_none() {
            return;
        }
        let written = written(quota);
        let measured = quota.disk.measure(&|| quota.unnamed_bytes(), &mut || {
            self.take_census_if_due(quota, groups);
            self.stop_if_to_blame(quota);
        });
        self.written_before = written;
        let full = measured.filter(|measured| measured.room() == 0);
        self.least_while_full =
            full.and_then(|full| end_writers(quota, full.own_bytes, self.least_while_full));
        self.stopped.drain(..).for_each(|command| command.signal_all(Signal::CONT));
    }

    /// A walk over many files takes long enough for a fast writer to fill the disk.
    fn stop_if_to_blame(&mut self, quota: &Quota) {
        if self.stopped.is_empty()
            && quota.disk.estimate().is_some_and(|estimate| self.is_to_blame(quota, estimate))
        {
            self.stopped = quota.commands();
            self.stopped.iter().for_each(|command| command.signal_all(Signal::STOP));
        }
    }

    /// Whether the tenant's own doing can have filled its quota. It must not wait because of a neighbour's writes.
    fn is_to_blame(&self, quota: &Quota, estimate: Estimate) -> bool {
        let since_walk = |(root, bytes): (u32, u64)| {
            bytes.saturating_sub(self.written_before.get(&root).copied().unwrap_or(0))
        };
        let by_writing = || Estimate { growth: written(quota).into_iter().map(since_walk).sum(), ..estimate };
        excess(estimate) > UNEXPLAINED_GROWTH || (excess(estimate) > 0 && excess(by_writing()) > 0)
    }

    /// Returns how long it is until the next, if the commands need any.
    fn take_census_if_due(&mut self, quota: &Quota, groups: &TenantGroups) -> Option<Duration> {
        let (began, limits, mut trees) = (Instant::now(), quota.limits(), quota.trees());
        let is_held = |tree: &Tree, controller| tree.kind == TreeKind::Sandbox && groups.holds(controller);
        let memory = limits.memory_mb.filter(|_| trees.iter().any(|tree| !is_held(tree, Controller::Memory)));
        if let Some(megabytes) = memory.filter(|_| began >= self.next_census) {
            hold_memory(quota, &trees, megabytes.get().saturating_mul(1 << 20));
        }
        trees.retain(|tree| tree.kind != TreeKind::Engine && !is_held(tree, Controller::Pids));
        let processes = limits.processes.filter(|_| !trees.is_empty());
        if began >= self.next_census {
            processes.into_iter().for_each(|most| hold_processes(quota, &trees, most.get()));
            self.next_census = began + CENSUS_INTERVAL.max(began.elapsed() * CENSUS_PART);
        }
        memory.or(processes).map(|_| self.next_census.saturating_duration_since(Instant::now()))
    }
}

fn excess(Estimate { measured, growth }: Estimate) -> u64 {
    growth.saturating_sub(measured.room().max(SLACK))
}

/// The disk is full with `bytes`. Commands that only read and delete go on, unless it grows all the same, as `sort`
/// can make it. Returns the least that it has held under those.
fn end_writers(quota: &Quota, bytes: u64, least: Option<u64>) -> Option<u64> {
    let least = least.map_or(bytes, |least| least.min(bytes));
    let mut writers = quota.commands();
    if writers.iter().any(|command| !command.only_frees) || bytes <= least + SLACK {
        writers.retain(|command| !command.only_frees);
    }
    writers.iter().for_each(|command| command.end_for(Resource::Disk));
    writers.is_empty().then_some(least)
}

/// Ends the commands of the largest tree if all together have too many.
fn hold_processes(quota: &Quota, trees: &[Tree], most: u64) {
    // A root is hexward's own.
    let count =
        |tree: &Tree| processes::tree(tree.root).into_iter().skip(1).map(processes::threads).sum::<u64>();
    let counts: Vec<_> = trees.iter().map(|tree| (count(tree), *tree)).collect();
    let total: u64 = counts.iter().map(|(count, _)| count).sum();
    let Some((_, largest)) = counts.into_iter().max_by_key(|(count, _)| *count).filter(|_| total >= most)
    else {
        return;
    };
    for command in commands_in(quota, largest) {
        command.note(Resource::Processes);
        if total > most {
            command.signal_all(Signal::KILL);
        }
    }
}

/// Kills the largest process, as the kernel would. Files in `/dev/shm` go only with their sandbox.
fn hold_memory(quota: &Quota, trees: &[Tree], most: u64) {
    let devices = quota.disk.devices();
    let uses = |measure: fn(u32) -> processes::Memory| -> Vec<(u64, Tree, Option<u32>)> {
        let mut uses = Vec::new();
        for &tree in trees {
            let members = processes::tree(tree.root);
            let mut files = processes::unnamed_files(&members);
            files.retain(|file| file.is_in_memory && !devices.contains(&file.device));
            let mut mapped = 0;
            for &member in &members {
                let (memory, held) = (measure(member), files.iter().filter(|file| file.holder == member));
                uses.push((
                    memory.private + memory.shared.max(held.map(|file| file.bytes).sum()),
                    tree,
                    Some(member),
                ));
                mapped += memory.shared;
            }
            let named = members.last().map_or(0, |member| processes::shared_memory_files(*member));
            uses.push((named.saturating_sub(mapped), tree, None));
        }
        uses
    };
    let is_too_much =
        |uses: &Vec<(u64, Tree, Option<u32>)>| uses.iter().map(|(bytes, ..)| bytes).sum::<u64>() > most;
    let confirmed =
        is_too_much(&uses(processes::resident_memory)).then(|| uses(processes::proportional_memory));
    let Some((_, tree, process)) =
        confirmed.filter(is_too_much).into_iter().flatten().max_by_key(|(bytes, ..)| *bytes)
    else {
        return;
    };
    commands_in(quota, tree).for_each(|command| command.note(Resource::Memory));
    match process.filter(|process| *process != tree.root).and_then(processes::pid) {
        Some(process) => drop(rustix::process::kill_process(process, Signal::KILL)),
        None => commands_in(quota, tree).for_each(|command| command.signal_all(Signal::KILL)),
    }
}

fn commands_in(quota: &Quota, tree: Tree) -> impl Iterator<Item = Arc<Command>> {
    quota.commands().into_iter().filter(move |command| command.tree() == Some(tree))
}

/// By the root of each tree, since a count goes when its tree does.
fn written(quota: &Quota) -> HashMap<u32, u64> {
    let of = |root| processes::tree(root).into_iter().map(processes::written).sum();
    quota.trees().into_iter().map(|tree| (tree.root, of(tree.root))).collect()
}
