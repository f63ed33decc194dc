//! What this machine can enforce, and what to tell a user whose sandbox did not start.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroU64;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::OnceLock;
use std::{fs, io};

use hexward_core::sandbox::ResourceLimits;
use hexward_env::program::HostProgram;
use hexward_protocol::init::mounts::{Action, Entry};
use hexward_protocol::init::{Outgoing, Request, Setup, Step};
use hexward_sys as sys;
use hexward_sys::seccomp;
use rustix::io::Errno;

use super::command::Command;
use super::init::{self, Failure};
use super::layout;
use super::limits::Enforcement;
use super::rights::Landlock;
use crate::control_group::REMEDY;
use crate::error::{NOT_FOUND, REFUSED};
use crate::host_env::HostEnv;
use crate::init_process::{self, IdleInit};
use crate::job::Shortfall;
use crate::{Checkup, SandboxError};

/// Whether a command's filter can have a listener.
pub(super) fn can_listen() -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    // A tree of processes has one listener at most. Under a filter, only a trial shows whether that has it.
    *ANSWER.get_or_init(|| seccomp::offers_listener() && (!seccomp::is_filtered() || listener_trial()))
}

/// A filter binds only its own thread, and goes with it.
fn listener_trial() -> bool {
    let allow = libc::sock_filter { code: libc::BPF_RET as u16, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };
    let trial = move || {
        rustix::thread::set_no_new_privs(true).is_ok() && seccomp::install_with_listener(&[allow]).is_ok()
    };
    std::thread::Builder::new().spawn(trial).is_ok_and(|thread| thread.join().unwrap_or(false))
}

pub(crate) fn explain_program(program: &OsStr, cause: Errno) -> SandboxError {
    let name = program.to_string_lossy();
    match cause {
        Errno::NOENT => SandboxError::new(
            NOT_FOUND,
            format_args!(
                "{name}: not found in the sandbox, or its interpreter is not. If it exists outside, put its folder \
                 on PATH or in sandbox.filesystem.allowRead."
            ),
        ),
        _ => {
            SandboxError::new(REFUSED, format_args!("{name}: cannot be executed: {}", io::Error::from(cause)))
        }
    }
}

pub(crate) fn explain(
    failure: &Failure,
    request: &Request,
    arguments: &[OsString],
    cwd: &Path,
) -> SandboxError {
    match failure {
        Failure::Step(fault) if fault.step == Step::Program => {
            explain_program(arguments.first().map_or(OsStr::new(""), OsString::as_os_str), fault.cause())
        }
        Failure::Step(fault) if fault.step == Step::Folder => SandboxError::new(
            REFUSED,
            format_args!(
                "the working folder {} is not in the sandbox. Change to the worktree, or ask a person to add the \
                 folder to permissions.additionalDirectories.",
                cwd.display()
            ),
        ),
        _ => {
            let (problem, advice) = describe(failure, request);
            SandboxError::failed(format_args!("the command did not run: {problem}. {advice}"))
        }
    }
}

/// What went wrong, and how to mend it.
pub(crate) fn describe(failure: &Failure, request: &Request) -> (String, &'static str) {
    const SEE_DOCTOR: &str = "`hexward doctor` says what this machine can enforce.";
    let fault = match failure {
        Failure::Step(fault) => fault,
        Failure::Bwrap(said)
            if ["namespace", "uid map", "RTM_NEWADDR"].iter().any(|sign| said.contains(sign)) =>
        {
            return (format!("bwrap may not make user namespaces ({said})"), FOR_BWRAP);
        }
        Failure::Bwrap(said) => {
            return (
                format!("bwrap failed ({said})"),
                "Install a later version, or choose another back end.",
            );
        }
    };
    let (Request::Native(Setup { mounts, .. })
    | Request::Bubblewrap(Setup { mounts, .. }, _)
    | Request::Cover { mounts, .. }) = request;
    let cause = io::Error::from(fault.cause());
    let entry = mounts.get(fault.entry).filter(|_| fault.step == Step::Mount);
    match (fault.step, fault.cause(), entry) {
        (Step::Init, ..) => (
            format!("the program {} did not start or did not answer ({cause})", init_process::PROGRAM),
            REINSTALL,
        ),
        // `native`'s remedy for the namespaces would mislead.
        (Step::Namespaces, ..) if matches!(request, Request::Bubblewrap(..)) => {
            (format!("the namespaces of bwrap's sandbox cannot be joined ({cause})"), SEE_DOCTOR)
        }
        (step, Errno::NOSYS, _) if step != Step::Namespaces => (
            format!("the kernel lacks a call that the sandbox needs ({cause})"),
            "It needs Linux 5.12 or later.",
        ),
        (Step::Namespaces | Step::Identity | Step::Root, _, _) | (Step::Network, Errno::PERM, _) => (
            format!("the sandbox needs user namespaces, and this process may not use them ({cause})"),
            namespace_advice(),
        ),
        (_, _, Some(Entry { action: Action::Filesystem(filesystem), .. }))
            if *filesystem.kind == *c"proc" =>
        {
            (format!("the sandbox cannot mount its own /proc ({cause})"), IN_CONTAINER)
        }
        (_, _, Some(entry)) => {
            let path =
                Path::new("/").join(&*entry.folder.to_string_lossy()).join(&*entry.name.to_string_lossy());
            (
                format!(
                    "the sandbox cannot set up {} ({cause})",
                    path.components().collect::<std::path::PathBuf>().display()
                ),
                SEE_DOCTOR,
            )
        }
        (step, ..) => (format!("the sandbox failed at the step \"{step:?}\" ({cause})"), SEE_DOCTOR),
    }
}

const REINSTALL: &str = "Install hexward again, so that all its programs are of one version.";

const FOR_BWRAP: &str = "Ubuntu 24.04 restricts it as it does hexward. `hexward doctor --backend native` has the \
    remedy, after which bwrap is not needed.";

const IN_CONTAINER: &str = "In a container, start it with `--security-opt seccomp=unconfined --security-opt \
    apparmor=unconfined --security-opt systempaths=unconfined`; with Podman, `--security-opt unmask=ALL`.";

fn namespace_advice() -> &'static str {
    let switch = |name: &str| {
        fs::read_to_string(Path::new("/proc/sys").join(name)).unwrap_or_default().trim().to_owned()
    };
    let has = |path: &str| Path::new(path).exists();
    advice_for(
        &switch,
        has("/.sandbox"),
        has("/.dockerenv") || has("/run/.containerenv") || has("/var/run/secrets/kubernetes.io"),
    )
}

fn advice_for(switch: &dyn Fn(&str) -> String, in_hexward: bool, in_container: bool) -> &'static str {
    if in_hexward {
        "This process is in hexward's sandbox already, and one cannot be started inside another."
    } else if switch("user/max_user_namespaces") == "0" {
        "An administrator can allow them with `sysctl -w user.max_user_namespaces=15000`."
    } else if switch("kernel/unprivileged_userns_clone") == "0" {
        "An administrator can allow them with `sysctl -w kernel.unprivileged_userns_clone=1`."
    } else if in_container {
        IN_CONTAINER
    } else if switch("kernel/apparmor_restrict_unprivileged_userns") == "1" {
        "AppArmor restricts them here, as on Ubuntu 24.04. As root, copy deploy/apparmor/hexward from hexward's source \
         to /etc/apparmor.d/hexward, and run `apparmor_parser --replace /etc/apparmor.d/hexward`. A release file has \
         it in share/apparmor/extra-profiles. The list at its top must have the folder of this hexward."
    } else if is_wsl_1(&switch("kernel/osrelease")) {
        "WSL 1 has none. In Windows, run `wsl --set-version DISTRIBUTION 2`."
    } else {
        "The kernel needs CONFIG_USER_NS, and no chroot or seccomp filter around hexward may forbid them."
    }
}

/// WSL 2 spells it in small letters.
fn is_wsl_1(release: &str) -> bool {
    release.ends_with("-Microsoft")
}

/// How to come by the broker, which needs Landlock, on the kernel of this release.
fn broker_advice(release: &str, has_landlock: bool) -> &'static str {
    match release {
        _ if release.contains("microsoft") && has_landlock => {
            "In WSL 2, mirrored networking takes the only seccomp listener. Set `networkingMode=nat` under `[wsl2]` in \
             %UserProfile%\\.wslconfig, and run `wsl --shutdown`."
        }
        _ if release.contains("microsoft") => "In Windows, run `wsl --update` and then `wsl --shutdown`.",
        _ if release.contains(".el9") && !has_landlock => {
            "RHEL 9 has Landlock from 9.6 on. Run `sudo dnf upgrade kernel`, and restart."
        }
        _ if release.starts_with("5.15.") => {
            "It needs Linux 5.19. On Ubuntu 22.04, run `sudo apt install linux-generic-hwe-22.04`, and restart."
        }
        _ if has_landlock => "It needs Linux 5.19, and no other seccomp listener around hexward.",
        _ => "Use Linux 5.19 or later, with `landlock` in its `lsm=` list.",
    }
}

pub(super) fn namespaces(host_env: HostEnv) -> Checkup {
    let program = match host_env.sibling(init_process::PROGRAM) {
        Ok(program) => program,
        Err(error) => {
            return Checkup::fatal(init_process::PROGRAM, error.message, "No command runs without it.");
        }
    };
    let works = "user, mount, process, network and IPC namespaces and the system-call filter work";
    match trial(&program) {
        Ok(()) => Checkup::sound("namespaces", works),
        Err((problem, advice)) => Checkup::fatal("namespaces", problem, advice),
    }
}

/// What the kernel offers inside the namespaces, whoever makes those.
pub(crate) fn walls() -> Vec<Checkup> {
    let landlock = Landlock(sys::landlock::version());
    let advice = broker_advice(&rustix::system::uname().release().to_string_lossy(), landlock.is_usable());
    let either = |holds: bool, subject, sound: &str, weak: &str, advice: &str| {
        if holds { Checkup::sound(subject, sound) } else { Checkup::weak(subject, weak, advice) }
    };
    let mut checkups = vec![
        either(
            landlock.is_usable(),
            "Landlock",
            &format!("version {}", landlock.0),
            "missing or too old, so mounts alone guard files",
            advice,
        ),
        either(
            landlock.is_usable() && can_listen(),
            "broker",
            "protected names hold before they exist, and git can change its own harmless configuration",
            "cannot run, so new protected files are moved aside after a command instead of refused",
            advice,
        ),
        either(
            landlock.guards_sockets(),
            "Unix sockets",
            "only granted ones can be connected to",
            "one that the host makes in an allowed folder while a command runs can be connected to",
            "Landlock version 9 closes this.",
        ),
    ];
    let mut limits = ResourceLimits::default();
    (limits.memory_mb, limits.processes) = (NonZeroU64::new(1024), NonZeroU64::new(1024));
    let describe = |Shortfall(name, why)| {
        format!("`{name}` must be accepted: {}", why.trim_end_matches(REMEDY).trim_end_matches(". "))
    };
    let shortfalls: Vec<_> = match Enforcement::new(limits, None) {
        Ok(enforcement) => enforcement.shortfalls.into_iter().map(describe).collect(),
        Err(error) => vec![format!("a command cannot join its cgroup: {error}")],
    };
    checkups.push(either(
        shortfalls.is_empty(),
        "limits",
        "memory and processes can be limited",
        &shortfalls.join("; "),
        REMEDY,
    ));
    checkups
}

/// Builds a sandbox with nothing in it.
fn trial(program: &HostProgram) -> Result<(), (String, &'static str)> {
    let null = fs::File::open("/dev/null").map_err(|error| (format!("/dev/null: {error}"), "Mount /dev."))?;
    let empty = "/.sandbox/program";
    let request = Request::Native(Setup { mounts: layout::bare(empty), ..Setup::default() });
    let launched = init::launch(
        IdleInit::spawn(program),
        &request,
        &Outgoing::default(),
        &Command::trial(empty, null.as_fd()),
    );
    launched.map(drop).map_err(|failure| describe(&failure, &request))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_names_what_restricts_user_namespaces() {
        let with = |set: &str, value: &str, in_container| {
            advice_for(
                &|name| if name.ends_with(set) { value.into() } else { String::new() },
                false,
                in_container,
            )
        };
        assert!(
            with("apparmor_restrict_unprivileged_userns", "1", false).contains("/etc/apparmor.d/hexward")
        );
        assert!(with("apparmor_restrict_unprivileged_userns", "1", true).contains("--security-opt"));
        assert!(with("max_user_namespaces", "0", true).contains("user.max_user_namespaces"));
        assert!(with("unprivileged_userns_clone", "0", false).contains("unprivileged_userns_clone=1"));
    }

    #[test]
    fn the_advice_for_the_broker_fits_the_distribution() {
        for (release, has_landlock, remedy) in [
            ("5.15.0-130-generic", false, "linux-generic-hwe-22.04"),
            ("5.14.0-427.13.1.el9_4.x86_64", false, "dnf upgrade"),
            ("5.15.167.4-microsoft-standard-WSL2", false, "wsl --update"),
            ("6.6.87.2-microsoft-standard-WSL2", true, "networkingMode=nat"),
            ("6.8.0-50-generic", false, "lsm="),
        ] {
            assert!(broker_advice(release, has_landlock).contains(remedy), "{release}");
        }
    }
}
