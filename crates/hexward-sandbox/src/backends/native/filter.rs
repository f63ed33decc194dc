//! The system-call filter: a table with a reason beside each entry, and its translation to BPF.

use std::ops::Range;
use std::os::fd::RawFd;

use hexward_protocol::init::Filter;
use libc::{c_long, sock_filter};

use self::Test::{AnyBit, Equals, NoBit, NoneOf, Within};
use self::Verdict::{Absent, Broker, Refuse};

/// Descriptors with these numbers hold content that the broker vets when they are closed.
pub(super) const STAGING_DESCRIPTORS: Range<RawFd> = 1008..1024;

#[derive(Clone, Copy)]
enum Verdict {
    /// Fails with `EPERM`.
    Refuse,
    /// Fails with `ENOSYS`, so that libraries fall back on an older call.
    Absent,
    /// Waits for the broker.
    Broker,
}

/// A test of the low half of one argument, named by its position.
#[derive(Clone, Copy)]
enum Test {
    AnyBit(u32, i32),
    NoBit(u32, i32),
    Equals(u32, u32),
    NoneOf(u32, &'static [i32]),
    /// At least the first bound, and below the second.
    Within(u32, i32, i32),
}

#[derive(Clone, Copy)]
struct Rule(c_long, Option<Test>, Verdict);

const fn always(call: c_long, verdict: Verdict) -> Rule {
    Rule(call, None, verdict)
}

const fn when(call: c_long, test: Test, verdict: Verdict) -> Rule {
    Rule(call, Some(test), verdict)
}

const NEW_NAMESPACE: i32 = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWCGROUP;
const SOCKET_FAMILIES: &[i32] = &[libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
const WRITES: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
const WRITES_OR_PLACE: i32 = WRITES | libc::O_PATH;
const SYS_OPEN_TREE_ATTR: c_long = 467;
pub(super) const SYS_FCHMODAT2: c_long = 452;

const EVERY_COMMAND: &[Rule] = &[
    // A new user namespace gives capabilities back, and opens most of the kernel to attack.
    when(libc::SYS_clone, AnyBit(0, NEW_NAMESPACE), Refuse),
    when(libc::SYS_unshare, AnyBit(0, NEW_NAMESPACE), Refuse),
    always(libc::SYS_setns, Refuse),
    // Its flags lie in memory, where a filter cannot see them.
    always(libc::SYS_clone3, Absent),
    // The mounts are the walls.
    always(libc::SYS_mount, Refuse),
    always(libc::SYS_umount2, Refuse),
    always(libc::SYS_pivot_root, Refuse),
    always(libc::SYS_chroot, Refuse),
    always(libc::SYS_open_tree, Refuse),
    always(SYS_OPEN_TREE_ATTR, Refuse),
    always(libc::SYS_move_mount, Refuse),
    always(libc::SYS_fsopen, Refuse),
    always(libc::SYS_fspick, Refuse),
    always(libc::SYS_mount_setattr, Refuse),
    // Opens a file without walking a path, and so past what is mounted over it.
    always(libc::SYS_open_by_handle_at, Refuse),
    // Makes system calls that no filter sees.
    always(libc::SYS_io_uring_setup, Absent),
    // The user's key rings are not in a namespace.
    always(libc::SYS_keyctl, Absent),
    always(libc::SYS_add_key, Absent),
    always(libc::SYS_request_key, Absent),
    // Common first steps of kernel exploits, which builds do not need.
    always(libc::SYS_bpf, Refuse),
    always(libc::SYS_perf_event_open, Refuse),
    always(libc::SYS_userfaultfd, Refuse),
    // The kernel's log tells of the host.
    always(libc::SYS_syslog, Refuse),
    // Capabilities are lacking anyway; this is the second lock on the running kernel.
    always(libc::SYS_init_module, Refuse),
    always(libc::SYS_finit_module, Refuse),
    always(libc::SYS_kexec_load, Refuse),
    // Types into the terminal, where the user's shell would read it after the command.
    when(libc::SYS_ioctl, Equals(1, libc::TIOCSTI as u32), Refuse),
    when(libc::SYS_ioctl, Equals(1, libc::TIOCLINUX as u32), Refuse),
    // Other families, such as vsock, reach past the network namespace.
    when(libc::SYS_socket, NoneOf(0, SOCKET_FAMILIES), Refuse),
];

/// On a terminal the command is in the caller's process group, and old Landlock cannot scope signals.
const SHARED_GROUP: &[Rule] = &[when(libc::SYS_kill, Equals(0, 0), Refuse)];

const BROKERED: &[Rule] = &[
    // Every way to change a file's content or a folder's names.
    when(libc::SYS_openat, AnyBit(2, WRITES_OR_PLACE), Broker),
    always(libc::SYS_truncate, Broker),
    always(libc::SYS_mkdirat, Broker),
    always(libc::SYS_mknodat, Broker),
    always(libc::SYS_symlinkat, Broker),
    always(libc::SYS_linkat, Broker),
    always(libc::SYS_renameat, Broker),
    always(libc::SYS_renameat2, Broker),
    always(libc::SYS_unlinkat, Broker),
    always(libc::SYS_bind, Broker),
    // A protected folder gets its layer before anybody is in it. So `O_PATH` is handed over too.
    always(libc::SYS_chdir, Broker),
    // A closed folder would keep hexward from its settings.
    always(libc::SYS_fchmod, Broker),
    always(libc::SYS_fchmodat, Broker),
    always(SYS_FCHMODAT2, Broker),
    // Its flags lie in memory. Callers fall back on `openat`.
    always(libc::SYS_openat2, Absent),
    // The broker makes files with the caller's umask, and remembers it.
    always(libc::SYS_umask, Broker),
    when(libc::SYS_close, Within(0, STAGING_DESCRIPTORS.start, STAGING_DESCRIPTORS.end), Broker),
];

/// The same calls in their older forms, which newer architectures never had.
#[cfg(target_arch = "x86_64")]
const BROKERED_OLD: &[Rule] = &[
    when(libc::SYS_open, AnyBit(1, WRITES_OR_PLACE), Broker),
    always(libc::SYS_creat, Broker),
    always(libc::SYS_mkdir, Broker),
    always(libc::SYS_mknod, Broker),
    always(libc::SYS_symlink, Broker),
    always(libc::SYS_link, Broker),
    always(libc::SYS_rename, Broker),
    always(libc::SYS_unlink, Broker),
    always(libc::SYS_rmdir, Broker),
    always(libc::SYS_chmod, Broker),
];
#[cfg(not(target_arch = "x86_64"))]
const BROKERED_OLD: &[Rule] = &[];

/// The broker puts right how held files are listed.
const LISTINGS: &[Rule] = &[always(libc::SYS_getdents64, Broker)];

const STRICT: &[Rule] = &[
    // The broker lets the command itself start, refuses every other process or program, and says why.
    when(libc::SYS_clone, NoBit(0, libc::CLONE_THREAD), Broker),
    #[cfg(target_arch = "x86_64")]
    always(libc::SYS_fork, Broker),
    #[cfg(target_arch = "x86_64")]
    always(libc::SYS_vfork, Broker),
    always(libc::SYS_execve, Broker),
    always(libc::SYS_execveat, Broker),
];

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xC000_00B7;
/// On x86-64, numbers from here up are the same calls under another ABI.
const FOREIGN_NUMBERS: u32 = 0x4000_0000;

/// Which parts of the table apply.
#[derive(Clone, Copy, Default)]
pub(super) struct Parts {
    pub(super) broker: bool,
    pub(super) listings: bool,
    pub(super) strict: bool,
    pub(super) unscoped_group: bool,
}

pub(super) fn compile(parts: Parts) -> Filter {
    let tables = [
        (true, EVERY_COMMAND),
        (parts.unscoped_group, SHARED_GROUP),
        (parts.broker, BROKERED),
        (parts.broker, BROKERED_OLD),
        (parts.listings, LISTINGS),
        (parts.strict, STRICT),
    ];
    let applying = tables.into_iter().filter(|(applies, _)| *applies);
    let mut rules: Vec<Rule> = applying.flat_map(|(_, table)| table).copied().collect();
    rules.sort_by_key(|rule| rule.0);
    let calls: Vec<&[Rule]> = rules.chunk_by(|one, other| one.0 == other.0).collect();
    let mut program = vec![
        load(4),
        jump(libc::BPF_JEQ, ARCHITECTURE, 0, 2),
        load(0),
        jump(libc::BPF_JGE, FOREIGN_NUMBERS, 0, 1),
        finish(Some(Absent)),
    ];
    program.extend(search(&calls));
    let program = program.into_iter().map(|sock_filter { code, jt, jf, k }| (code, jt, jf, k)).collect();
    Filter { program, has_listener: parts.broker || parts.strict }
}

/// A binary search by call number. The kernel runs the filter for every number as it loads it, so depth is cost.
fn search(calls: &[&[Rule]]) -> Vec<sock_filter> {
    let (low, high) = calls.split_at(calls.len() / 2);
    if let ([_, _, ..], [[Rule(middle, ..), ..], ..]) = (low, high) {
        let low = search(low);
        return [vec![jump(libc::BPF_JGE, *middle as u32, low.len(), 0)], low, search(high)].concat();
    }
    let mut program = Vec::new();
    for rules in calls {
        let mut body: Vec<sock_filter> = rules.iter().flat_map(judge).collect();
        let Some(Rule(number, test, _)) = rules.last() else { continue };
        body.extend(test.map(|_| finish(None)));
        program.push(jump(libc::BPF_JEQ, *number as u32, 0, body.len()));
        program.extend(body);
    }
    program.push(finish(None));
    program
}

/// Gives the rule's verdict if its test holds, and otherwise goes on.
fn judge(Rule(_, test, verdict): &Rule) -> Vec<sock_filter> {
    let argument = |position: u32| load(16 + 8 * position);
    let mut program = match *test {
        None => Vec::new(),
        Some(AnyBit(position, bits)) => vec![argument(position), jump(libc::BPF_JSET, bits as u32, 0, 1)],
        Some(NoBit(position, bits)) => vec![argument(position), jump(libc::BPF_JSET, bits as u32, 1, 0)],
        Some(Equals(position, value)) => vec![argument(position), jump(libc::BPF_JEQ, value, 0, 1)],
        Some(Within(position, low, high)) => {
            vec![
                argument(position),
                jump(libc::BPF_JGE, low as u32, 0, 2),
                jump(libc::BPF_JGE, high as u32, 1, 0),
            ]
        }
        Some(NoneOf(position, values)) => {
            let leave =
                |(done, value): (usize, &i32)| jump(libc::BPF_JEQ, *value as u32, values.len() - done, 0);
            [argument(position)].into_iter().chain(values.iter().enumerate().map(leave)).collect()
        }
    };
    program.push(finish(Some(*verdict)));
    program
}

/// Loads 32 bits of `struct seccomp_data`.
fn load(offset: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn jump(comparison: u32, value: u32, if_true: usize, if_false: usize) -> sock_filter {
    let code = (libc::BPF_JMP | comparison | libc::BPF_K) as u16;
    sock_filter { code, jt: if_true as u8, jf: if_false as u8, k: value }
}

fn finish(verdict: Option<Verdict>) -> sock_filter {
    let k = match verdict {
        None => libc::SECCOMP_RET_ALLOW,
        Some(Refuse) => libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
        Some(Absent) => libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
        Some(Broker) => libc::SECCOMP_RET_USER_NOTIF,
    };
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_filter_is_within_reach_of_a_bpf_jump() {
        let filter = compile(Parts { broker: true, listings: true, strict: true, unscoped_group: true });
        assert!(filter.program.len() <= usize::from(u8::MAX));
    }
}
