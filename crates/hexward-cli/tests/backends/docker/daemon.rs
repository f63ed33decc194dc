//! A Docker daemon and a Podman store of the tests' own. Neither touches the machine's.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use hexward_testkit::{Ran, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

pub struct Daemon {
    folder: TempDir,
    /// Podman has none.
    process: Option<Child>,
}

impl Daemon {
    /// Tests that run at the same time share one.
    pub fn docker() -> Arc<Self> {
        static SHARED: Mutex<Weak<Daemon>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let daemon = shared.upgrade().unwrap_or_else(|| Arc::new(Self::start_docker()));
        *shared = Arc::downgrade(&daemon);
        daemon
    }

    fn start_docker() -> Self {
        let mut daemon = Self::unstarted();
        let (folder, group) = (daemon.folder.path().display(), daemon.control_group());
        fs::write(daemon.folder.path().join("daemon.json"), "{}").unwrap();
        let script = format!(
            "for folder in /run /etc/docker /opt; do mount -t tmpfs none $folder; done; ip link set lo up
            exec dockerd --config-file {folder}/daemon.json -H {} --group 65534 --data-root {folder}/data \
              --exec-root {folder}/exec --pidfile {folder}/pid --iptables=false --ip-forward=false \
              --ip-masq=false --bridge=none --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent=/{group}",
            daemon.address()
        );
        let log = daemon.folder.path().join("log");
        let mut command = Command::new("unshare");
        command.args(["--net", "--mount", "sh", "-c", &script]).stdin(Stdio::null());
        daemon.process =
            Some(command.stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap()).spawn().unwrap());
        daemon.write_client("docker", &format!("exec docker -H {} \"$@\"", daemon.address()));
        wait_until("the daemon answers", || {
            let has_ended = daemon.process.as_mut().unwrap().try_wait().unwrap().is_some();
            assert!(
                !has_ended,
                "dockerd needs root and the package docker.io: {}",
                fs::read_to_string(&log).unwrap()
            );
            daemon.ask(&["version"]).status == 0
        });
        daemon
    }

    pub fn podman() -> Self {
        let store = Self::unstarted();
        let (folder, group) = (store.folder.path().display(), store.control_group());
        // A machine that is itself a container may refuse crun, and Podman's default limits.
        let script = format!(
            "verb=$1; shift
            [ $verb = run ] && set -- --ulimit nofile=4096:4096 --ulimit nproc=4096:4096 --cgroup-parent /{group} \"$@\"
            exec podman --root {folder}/root --runroot {folder}/run --tmpdir {folder}/tmp \
              --network-config-dir {folder}/net --cgroup-manager cgroupfs --events-backend none --runtime runc \
              $verb \"$@\""
        );
        store.write_client("podman", &script);
        store
    }

    fn unstarted() -> Self {
        let folder = tempfile::Builder::new().prefix("hw-engine-").tempdir_in("/var/tmp").unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o711)).unwrap();
        Self { folder, process: None }
    }

    fn write_client(&self, name: &str, script: &str) {
        // Written by another process, since a fork of this one could still have it open when it is run.
        let write =
            format!("cd {}; cat >{name}; chmod +x {name}; ln -s {name} client", self.folder.path().display());
        Ran::of(Command::new("sh").args(["-c", &write]), format!("#!/bin/sh\n{script}\n")).ok();
    }

    pub fn address(&self) -> String {
        format!("unix://{}/socket", self.folder.path().display())
    }

    /// The engine's program, aimed at this daemon or store.
    pub fn client(&self) -> PathBuf {
        self.folder.path().join("client")
    }

    pub fn ask(&self, words: &[&str]) -> Ran {
        Ran::of(Command::new(self.client()).args(words).env_remove("DOCKER_CONTEXT"), "")
    }

    /// The containers, running or not, that mount something below this folder.
    pub fn containers_of(&self, root: &Path) -> Vec<String> {
        let is_its = |id: &&str| self.ask(&["inspect", id]).stdout.contains(root.to_str().unwrap());
        self.ask(&["ps", "--all", "--quiet"]).ok().lines().filter(is_its).map(Into::into).collect()
    }

    fn control_group(&self) -> String {
        self.folder.path().file_name().unwrap().to_str().unwrap().into()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        match &mut self.process {
            Some(process) => {
                if matches!(process.try_wait(), Ok(None)) {
                    let _ = (kill_process(Pid::from_child(process), Signal::TERM), process.wait());
                }
            }
            None => drop(self.ask(&["rm", "--all", "--force", "--time", "0"])),
        }
        let (folder, group) = (self.folder.path().display(), self.control_group());
        let script = format!(
            "umount {folder}/root/overlay; find /sys/fs/cgroup/{group} /sys/fs/cgroup/*/{group} -depth -type d -delete"
        );
        let _ = Command::new("sh").args(["-c", &script]).output();
    }
}
