//! The shipped unit, and plain commands, under systemd with cgroup v2. All share one boot of the test guest.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use hexward_testkit::Ran;
use serde_json::json;

use super::scenarios::{self, Holder, Operator, runs_into, succeeds};
use crate::fixture::{Client, repository};

const URL: &str = "http://127.0.0.1:7439";
const UNIT: &str = "/sys/fs/cgroup/system.slice/hexward.service";

fn try_in_guest(script: &str) -> Ran {
    Ran::of(Command::new("in-guest").arg("bash -e"), script)
}

#[track_caller]
fn in_guest(script: &str) -> String {
    try_in_guest(script).ok().trim().to_owned()
}

struct Unit;

impl Operator for Unit {
    fn add(&self, name: &str, options: &str) -> Client {
        let token = in_guest(&format!(
            "install -d -o hexward /srv/{name}; cd /; runuser -u hexward -- hexward tenant add {name} --worktree /srv/{name} {options}"
        ));
        Client::new(URL, &token)
    }

    fn set(&self, name: &str, options: &str) {
        in_guest(&format!("cd /; runuser -u hexward -- hexward tenant set {name} {options}"));
    }

    fn sh(&self, name: &str, script: &str) -> String {
        in_guest(&format!("cd /srv/{name}; {script}"))
    }
}

#[test]
#[ignore = "needs the test guest; run scripts/test-services"]
fn quotas_and_limits_hold_under_systemd() {
    let Some(guest) = env::var_os("HEXWARD_GUEST") else {
        let mut again = Command::new(repository().join("scripts/guest/with-guest.py"));
        again.arg(env::current_exe().unwrap()).args([
            "--ignored",
            "--exact",
            thread::current().name().unwrap(),
        ]);
        let said = Ran::of(&mut again, "").ok();
        return assert!(said.contains("1 passed"), "{said}");
    };
    install(Path::new(&guest));
    plain_commands();
    the_shipped_unit();
    a_unit_without_delegation();
}

fn install(guest: &Path) {
    let (built, copies) = (Path::new(env!("CARGO_BIN_EXE_hexward")), tempfile::tempdir().unwrap());
    for name in ["hexward", "hexward-init", "hexward-proxy", "hexward-serve"] {
        Ran::of(
            Command::new("strip").arg("-o").arg(copies.path().join(name)).arg(built.with_file_name(name)),
            "",
        )
        .ok();
    }
    let files = fs::read_dir(copies.path()).unwrap().map(|entry| entry.unwrap().path());
    Ran::of(
        Command::new("guest-share").args(files).arg(repository().join("deploy/systemd/hexward.service")),
        "",
    )
    .ok();
    in_guest(&format!(
        "cd /mnt/share
        ln -sf $PWD/hexward $PWD/hexward-* /usr/local/bin
        useradd --system --create-home --home-dir /var/lib/hexward hexward
        mkdir -p /etc/hexward
        echo '{}' >/etc/hexward/settings.json",
        scenarios::settings()
    ));
    let mut forward = Command::new("ssh");
    Ran::of(
        forward.arg("-F").arg(guest.join("ssh.conf")).args([
            "-O",
            "forward",
            "-L",
            "7439:127.0.0.1:7439",
            "node",
        ]),
        "",
    )
    .ok();
}

/// `hexward run` with both limits, from a script, so that it is not alone in its group.
fn plain_commands() {
    let limits = json!({ "sandbox": { "limits": { "memoryMB": 32, "processes": 12 } } });
    let probe = "cat /proc/self/cgroup; dd if=/dev/zero of=/dev/null bs=64M count=1; for i in $(seq 20); do sleep 9 & done";
    in_guest(&format!(
        "install -d -o tester /home/tester/work /root/work; chown root /root/work
        echo '{limits}' >/etc/limits.json
        echo '{probe}' | tee /home/tester/work/probe >/root/work/probe
        printf '#!/bin/sh\\ncd ~/work; hexward run --settings /etc/limits.json -- sh probe; exit $?\\n' >/usr/local/bin/limited
        chmod +x /usr/local/bin/limited"
    ));
    let run = |unit: &str, options: &str| {
        try_in_guest(&format!("systemd-run -q --wait --pipe -u {unit} {options} limited </dev/null"))
    };
    for (unit, options) in
        [("as-user", "-p User=tester -p Delegate=yes"), ("as-root", "-p User=root -p Delegate=yes")]
    {
        let ran = run(unit, options);
        assert!(ran.stdout.contains(&format!("/{unit}.service/hexward-")), "{ran:#?}");
        assert!(
            ran.stderr.contains("limits.memoryMB") && ran.stderr.contains("limits.processes"),
            "{ran:#?}"
        );
    }
    let refused = run("undelegated", "-p User=root");
    let is_explained = refused.stderr.contains("is not delegated") && refused.stderr.contains("Delegate=yes");
    assert!(refused.status == 126 && is_explained, "{refused:#?}");
    // As in a container: the top of its own cgroup namespace, with no systemd in sight.
    let contained = |mode: &str| {
        let mounts = format!(
            "mount -t tmpfs none /run; umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; mount -o remount,bind,{mode} /sys/fs/cgroup"
        );
        run(
            &format!("container-{mode}"),
            &format!("-p User=root -p OOMPolicy=continue unshare --mount --cgroup sh -ec '{mounts}; $0'"),
        )
    };
    let (writable, read_only) = (contained("rw"), contained("ro"));
    assert!(
        writable.stderr.contains("limits.memoryMB") && writable.stderr.contains("limits.processes"),
        "{writable:#?}"
    );
    assert!(read_only.status == 126 && read_only.stderr.contains("read-only"), "{read_only:#?}");
}

/// Starts a copy of the shipped unit with one more line. Returns what the service has said by the time that it answers.
fn start(unit: &str, line: &str) -> String {
    in_guest(&format!(
        "printf '[Service]\\n{line}\\nStandardError=truncate:/run/hexward.log\\n' |
          cat /mnt/share/hexward.service - >/etc/systemd/system/{unit}.service
        systemctl start {unit}"
    ));
    // An emulated machine on a busy host takes longer than `wait_until` waits.
    let began = Instant::now();
    while Client::new(URL, "").try_send("GET", "/healthz", &[]).is_err() {
        assert!(began.elapsed() < Duration::from_secs(300), "{}", in_guest("cat /run/hexward.log"));
        thread::sleep(Duration::from_millis(500));
    }
    in_guest("cat /run/hexward.log")
}

fn the_shipped_unit() {
    let said = start("hexward", "MemoryMax=400M");
    assert!(!said.contains("quotas:"), "{said}");
    let neighbour = Unit.add("neighbour", "--cpu-weight 300 --cpu-percent 90");
    scenarios::processes_count_across_commands(&Unit, &neighbour);
    scenarios::memory_counts_across_commands(&Unit, &neighbour);
    scenarios::files_without_a_name_or_a_mode_count(&Unit);

    let holder = Holder::start(&neighbour, "echo here; sleep 300");
    let limits = in_guest(&format!(
        "cd {UNIT}/hexward-*/tenant-neighbour; cat memory.max pids.max cpu.weight cpu.max; wc -l <../../cgroup.procs"
    ));
    assert_eq!(limits, "4294967296\n1024\n300\n90000 100000\n0");
    drop(holder);
    // The unit's own cap is the lower one, and the service outlives it.
    assert_eq!(neighbour.run("dd if=/dev/zero of=/dev/null bs=500M count=1")["exit_code"], 137);
    succeeds(&neighbour, "git init -q && git commit -qm first --allow-empty");
    assert_eq!(
        in_guest("systemctl stop hexward; systemctl show --value -p Result -p NRestarts hexward | sort"),
        "0\nsuccess"
    );
}

fn a_unit_without_delegation() {
    let said = start("watching", "Delegate=no");
    assert!(said.contains("is not delegated, so memory is watched"), "{said}");
    let tenant = Unit.add("watched", "--memory-mb 32 --processes 12");
    runs_into(&tenant, "dd if=/dev/zero of=/dev/null bs=48M count=2000", "memory quota of 32 MB");
    let forked = tenant.run("sh -c 'for i in $(seq 20); do sleep 9 & done; wait'");
    assert_ne!(forked["exit_code"], 0, "{forked:#}");
}
