//! Brings the machine up, serves files, and runs the agent until that ends.

use std::convert::Infallible;
use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hexward_protocol::vm::{AGENT_PORT, FILES_PORT, LISTENING, MODULES};
use rustix::mount::MountFlags;
use rustix::system::RebootCommand;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::files::{self, Files, Server};

const INERT: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);
const MOUNTS: &[(&str, &str, MountFlags, &CStr)] = &[
    ("proc", "/proc", INERT, c"hidepid=invisible"),
    ("sysfs", "/sys", INERT, c""),
    ("cgroup2", "/sys/fs/cgroup", INERT, c""),
    ("devtmpfs", "/dev", MountFlags::NOSUID, c""),
    ("devpts", "/dev/pts", MountFlags::NOSUID, c"ptmxmode=666"),
    ("tmpfs", "/dev/shm", INERT, c"mode=1777,size=10%"),
];
const DEVICE_LINKS: &[(&str, &str)] = &[("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2")];

/// A kernel that lacks one of these lacks what it governs.
const SWITCHES: &[(&str, &str)] = &[
    ("/sys/fs/cgroup/cgroup.subtree_control", "+memory"),
    ("/sys/fs/cgroup/cgroup.subtree_control", "+pids"),
    ("/proc/sys/kernel/hostname", "sandbox"),
    // The usual ways from a command to the guest's root.
    ("/proc/sys/kernel/modules_disabled", "1"),
    ("/proc/sys/user/max_user_namespaces", "0"),
    ("/proc/sys/kernel/unprivileged_bpf_disabled", "1"),
    ("/proc/sys/kernel/io_uring_disabled", "2"),
    ("/proc/sys/kernel/perf_event_paranoid", "3"),
    ("/proc/sys/kernel/dmesg_restrict", "1"),
    ("/proc/sys/fs/protected_hardlinks", "1"),
    ("/proc/sys/fs/protected_symlinks", "1"),
    // The console is a file of the host's, which commands must not fill by way of the kernel's complaints.
    ("/proc/sys/kernel/printk", "1"),
];

/// So that a host that has stalled in one exchange does not hold up the others for ever.
const TIMEOUT: Duration = Duration::from_secs(300);

/// Never returns in a virtual machine: the machine ends instead.
pub(crate) fn init() -> io::Result<()> {
    if !rustix::process::getpid().is_init() || !fs::exists(MODULES).unwrap_or_default() {
        return Err(io::Error::other("`vm` is only for the first process of a microVM"));
    }
    let Err(error) = run();
    let _ = writeln!(io::stderr(), "hexward-guest: {error}");
    // Both launchers end when their guest restarts.
    Ok(rustix::system::reboot(RebootCommand::Restart)?)
}

fn run() -> io::Result<Infallible> {
    for (kind, place, flags, options) in MOUNTS {
        fs::create_dir_all(place)
            .and_then(|()| Ok(rustix::mount::mount(*kind, *place, *kind, *flags, *options)?))
            .map_err(at(&format!("mount {place}")))?;
    }
    // By default the files could take only half of the memory.
    rustix::mount::mount_remount("/", INERT, "size=80%").map_err(at("size the root folder"))?;
    rustix::fs::chmod("/", rustix::fs::Mode::from_raw_mode(0o755))?;
    for (name, below) in DEVICE_LINKS {
        std::os::unix::fs::symlink(format!("/proc/self/fd{below}"), format!("/dev/{name}"))?;
    }
    load_modules()?;
    for (switch, value) in SWITCHES {
        let _ = fs::write(switch, value);
    }
    let (files, commands) = (listen(FILES_PORT)?, listen(AGENT_PORT)?);
    writeln!(io::stdout(), "{LISTENING}")?;
    // As the first process, the agent would take the kernel's threads for a command's.
    let mut agent = Command::new("/init").arg("vm-agent").stdin(OwnedFd::from(commands)).spawn()?;
    std::thread::Builder::new().spawn(move || serve_files(&files))?;
    Err(io::Error::other(format!("the agent has ended ({})", agent.wait()?)))
}

/// The agent, whose standard input is its listening socket.
pub(crate) fn agent() -> io::Result<()> {
    let listener = Socket::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.local_addr()?.as_vsock_address().ok_or(io::ErrorKind::InvalidInput)?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    crate::agent::serve(|| accept_host(&listener).map(OwnedFd::from)).map(drop)
}

fn load_modules() -> io::Result<()> {
    let mut modules =
        fs::read_dir(MODULES)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    modules.sort();
    modules.iter().try_for_each(|module| {
        rustix::system::finit_module(File::open(module)?, c"", 0)
            .map_err(at(&format!("load {}, which must belong to this very kernel", module.display())))
    })
}

fn listen(port: u32) -> io::Result<Socket> {
    let socket = Socket::new(Domain::VSOCK, Type::STREAM, None).map_err(at("open a vsock socket"))?;
    socket.bind(&SockAddr::vsock(libc::VMADDR_CID_ANY, port))?;
    socket.listen(128).map(|()| socket)
}

/// A command could dial these ports too.
fn accept_host(listener: &Socket) -> io::Result<Socket> {
    loop {
        let (connection, peer) = listener.accept()?;
        if peer.as_vsock_address().is_some_and(|(machine, _)| machine == libc::VMADDR_CID_HOST) {
            return Ok(connection);
        }
    }
}

/// A thread for each connection, since the host may have given up on one before it said anything.
fn serve_files(listener: &Socket) {
    let files = Arc::new(Mutex::new(Files::new(Server::Root)));
    loop {
        let files = Arc::clone(&files);
        // The host learns of a failure from the closed connection, and starts afresh.
        let _ = accept_host(listener).and_then(|host| {
            host.set_read_timeout(Some(TIMEOUT))?;
            host.set_write_timeout(Some(TIMEOUT))?;
            std::thread::Builder::new().spawn(move || files::serve(&files, &host, &host))
        });
    }
}

fn at<E: Into<io::Error>>(step: &str) -> impl FnOnce(E) -> io::Error {
    move |cause| io::Error::other(format!("cannot {step}: {}", cause.into()))
}
