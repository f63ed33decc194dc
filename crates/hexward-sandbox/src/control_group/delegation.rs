//! Finding the group below which this process may make its own. It is never one above or beside the process's,
//! since that would lie outside the limits of its unit or container.

use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::Access;
use rustix::io::Errno;

use super::{Controller, write};

pub(crate) const REMEDY: &str = "Start hexward in a delegated cgroup: with Delegate=yes in its unit, under `systemd-run \
    --scope -p Delegate=yes` (with `--user` unless you are root), or in a container whose /sys/fs/cgroup is writable.";

const TOP: &str = "/sys/fs/cgroup";
/// Takes the processes of a delegated group, which in version 2 cannot both hold some and hand controllers down.
const LEAF: &str = "hexward-main";
/// A process may fork while it is being moved.
const MOST_ROUNDS: usize = 20;

impl Controller {
    fn name(self, is_unified: bool) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Pids => "pids",
            Self::CpuUsage if !is_unified => "cpuacct",
            Self::Cpu | Self::CpuUsage => "cpu",
        }
    }
}

/// The folder in which a new group gets the controller, and whether it is of version 2. Or else why there is none.
pub(super) fn parent_for(controller: Controller) -> Result<(PathBuf, bool), String> {
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own_in = |wanted: &str| {
        memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|name| name == wanted).then(|| path.trim_start_matches('/'))
        })
    };
    if let Some(own) = own_in(controller.name(false)) {
        // Two controllers that share a hierarchy are links to one folder.
        let own = Path::new(TOP).join(controller.name(false)).join(own);
        return own
            .canonicalize()
            .map(|own| (own, false))
            .map_err(|_| format!("the cgroup {} is not mounted", own.display()));
    }
    let mut own = Path::new(TOP).join(own_in("").ok_or("this kernel has no cgroups")?);
    if own.ends_with(LEAF) {
        own.pop();
    }
    take_over(&own, controller).map_err(|why| format!("the cgroup {} {why}", own.display()))?;
    Ok((own, true))
}

fn take_over(group: &Path, controller: Controller) -> Result<(), String> {
    match rustix::fs::access(group.join("cgroup.subtree_control"), Access::WRITE_OK) {
        Ok(()) if is_left_to_us(group) => {}
        Err(Errno::ROFS) => return Err("is mounted read-only".into()),
        Err(Errno::NOENT) => return Err("is not mounted".into()),
        _ => return Err("is not delegated".into()),
    }
    if !lists(&group.join("cgroup.controllers"), controller) {
        return Err(format!("lacks the controller `{}`", controller.name(true)));
    }
    if lists(&group.join("cgroup.subtree_control"), controller) {
        return Ok(());
    }
    vacate(group)
        .and_then(|()| hand_down(group, controller))
        .map_err(|error| format!("cannot be divided: {error}"))
}

/// Root may write every group, also those that systemd manages and would put back as they were.
fn is_left_to_us(group: &Path) -> bool {
    let is_marked = |group: &Path| {
        let mut value = [0];
        let mut marks = ["trusted.delegate", "user.delegate"].into_iter();
        marks.any(|mark| rustix::fs::getxattr(group, mark, &mut value).is_ok() && value == *b"1")
    };
    !rustix::process::geteuid().is_root()
        || !Path::new("/run/systemd/system").exists()
        || group.ancestors().any(is_marked)
}

fn vacate(group: &Path) -> io::Result<()> {
    // Only the machine's top group has no type, and it may keep its processes.
    if !group.join("cgroup.type").exists() {
        return Ok(());
    }
    fs::create_dir_all(group.join(LEAF))?;
    for _ in 0..MOST_ROUNDS {
        let members = fs::read_to_string(group.join("cgroup.procs"))?;
        if members.is_empty() {
            return Ok(());
        }
        // One that has ended needs no moving, and one that cannot be moved is still there in the next round.
        members.lines().for_each(|member| drop(write(&group.join(LEAF).join("cgroup.procs"), member)));
    }
    Err(Errno::BUSY.into())
}

pub(super) fn hand_down(group: &Path, controller: Controller) -> io::Result<()> {
    write(&group.join("cgroup.subtree_control"), format_args!("+{}", controller.name(true)))
}

fn lists(file: &Path, controller: Controller) -> bool {
    fs::read_to_string(file)
        .is_ok_and(|names| names.split_whitespace().any(|name| name == controller.name(true)))
}
