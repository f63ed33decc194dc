//! The system-call filter that closes a pod's other ways to the network. The runtime's profile does the rest.

use libc::{c_long, sock_filter};

use self::Test::{AnyBit, Is, Within};

/// A test of the low half of one argument, named by its position.
#[derive(Clone, Copy)]
enum Test {
    Is(u32, i32),
    Within(u32, i32, i32),
    AnyBit(u32, u32),
}

/// A call, tests that must all hold, and the verdict. The first rule that matches decides.
struct Rule(c_long, &'static [Test], u32);

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;

const fn fail(error: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | error as u32
}

const OWN_NETWORK: &[Rule] = &[
    Rule(libc::SYS_socket, &[Is(0, libc::AF_INET)], ALLOW),
    Rule(libc::SYS_socket, &[Is(0, libc::AF_INET6)], ALLOW),
];

const PODS_NETWORK: &[Rule] = &[
    Rule(libc::SYS_socket, &[Is(0, libc::AF_INET)], libc::SECCOMP_RET_USER_NOTIF),
    // The kernel refuses these for a bound socket too, unless the pod was given a capability.
    Rule(libc::SYS_setsockopt, &[Is(1, libc::SOL_SOCKET), Is(2, libc::SO_BINDTODEVICE)], fail(libc::EPERM)),
    Rule(libc::SYS_setsockopt, &[Is(1, libc::SOL_SOCKET), Is(2, libc::SO_BINDTOIFINDEX)], fail(libc::EPERM)),
    // Each of these names a device. Joining a multicast group is announced on it.
    Rule(
        libc::SYS_setsockopt,
        &[Is(1, libc::IPPROTO_IP), Within(2, libc::IP_MULTICAST_IF, libc::IP_UNICAST_IF)],
        fail(libc::EPERM),
    ),
    // Turns a socket into one of another protocol.
    Rule(libc::SYS_setsockopt, &[Is(1, libc::IPPROTO_TCP), Is(2, libc::TCP_ULP)], fail(libc::ENOENT)),
    // While the agent exits, a command could put a listener of its own in that one's place.
    Rule(
        libc::SYS_seccomp,
        &[
            Is(0, libc::SECCOMP_SET_MODE_FILTER as i32),
            AnyBit(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32),
        ],
        fail(libc::EBUSY),
    ),
];

const EVERY_POD: &[Rule] = &[
    // Other families, such as vsock, reach past a network namespace.
    Rule(libc::SYS_socket, &[Is(0, libc::AF_UNIX)], ALLOW),
    Rule(libc::SYS_socket, &[Is(0, libc::AF_NETLINK)], ALLOW),
    Rule(libc::SYS_socket, &[], fail(libc::EAFNOSUPPORT)),
    Rule(libc::SYS_socketpair, &[Is(0, libc::AF_UNIX)], ALLOW),
    Rule(libc::SYS_socketpair, &[], fail(libc::EAFNOSUPPORT)),
    // Makes sockets that no filter sees.
    Rule(libc::SYS_io_uring_setup, &[], fail(libc::ENOSYS)),
];

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xC000_00B7;
/// On x86-64, numbers from here up are the same calls under another ABI.
const FOREIGN_NUMBERS: u32 = 0x4000_0000;

pub(super) fn for_own_network() -> Vec<sock_filter> {
    compile(OWN_NETWORK)
}

pub(super) fn for_pods_network() -> Vec<sock_filter> {
    compile(PODS_NETWORK)
}

fn compile(rules: &[Rule]) -> Vec<sock_filter> {
    let mut program = vec![
        load(4),
        jump(libc::BPF_JEQ, ARCHITECTURE, 0, 2),
        load(0),
        jump(libc::BPF_JGE, FOREIGN_NUMBERS, 0, 1),
        finish(fail(libc::ENOSYS)),
    ];
    program.extend(rules.iter().chain(EVERY_POD).flat_map(judge));
    program.push(finish(ALLOW));
    program
}

/// Built from its end, so that a test that fails knows how far to jump.
fn judge(Rule(call, tests, verdict): &Rule) -> Vec<sock_filter> {
    let argument = |position: u32| load(16 + 8 * position);
    let body = tests.iter().rfold(vec![finish(*verdict)], |rest, test| {
        let test = match *test {
            Is(position, value) => vec![argument(position), jump(libc::BPF_JEQ, value as u32, 0, rest.len())],
            AnyBit(position, bits) => vec![argument(position), jump(libc::BPF_JSET, bits, 0, rest.len())],
            Within(position, first, last) => vec![
                argument(position),
                jump(libc::BPF_JGE, first as u32, 0, rest.len() + 1),
                jump(libc::BPF_JGT, last as u32, rest.len(), 0),
            ],
        };
        [test, rest].concat()
    });
    [vec![load(0), jump(libc::BPF_JEQ, *call as u32, 0, body.len())], body].concat()
}

/// Loads 32 bits of `struct seccomp_data`.
fn load(offset: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn jump(comparison: u32, value: u32, if_true: usize, if_false: usize) -> sock_filter {
    sock_filter {
        code: (libc::BPF_JMP | comparison | libc::BPF_K) as u16,
        jt: if_true as u8,
        jf: if_false as u8,
        k: value,
    }
}

fn finish(verdict: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: verdict }
}
