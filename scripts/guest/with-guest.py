#!/usr/bin/env python3
"""Boots the guest that scripts/setup/guest.sh built, runs a command on the host, and stops the guest.

The command's network holds only the host (192.168.77.1) and the guest (192.168.77.2). The programs in bin/ are on its
PATH. The guest forgets its writes, and is emulated: boot it once for many tests, and measure nothing in it.
"""

import argparse
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HOST, NODE, PODS = "192.168.77.1", "192.168.77.2", "192.168.78.0/24"
TOOLS = Path(os.environ.get("HEXWARD_TOOLS", "/var/tmp/hexward-tools"))
TIMEOUT_SECONDS = 900


class Servers:
    """The programs that run beside the command, each with a log in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, line: str) -> None:
        words = shlex.split(line)
        with (self.folder / f"{words[0]}.log").open("wb") as log:
            self.running[words[0]] = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *words],
                cwd=self.folder,
                env={**os.environ, "TMPDIR": str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def attempt(self, line: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            line, shell=True, cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )

    def run(self, line: str) -> None:
        if (result := self.attempt(line)).returncode:
            sys.exit(f"`{line}` failed: {result.stderr}")

    def wait_for(self, line: str) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while (result := self.attempt(line)).returncode:
            for name, server in self.running.items():
                if server.poll() is not None:
                    sys.exit(f"{name} has ended: {(self.folder / f'{name}.log').read_text(errors='replace')[-2000:]}")
            if time.monotonic() > deadline:
                sys.exit(f"`{line}` never succeeded: {result.stderr}")
            time.sleep(1)

    def stop(self) -> None:
        for server in self.running.values():
            server.kill()
            server.wait()


def boot(servers: Servers, cpus: int) -> None:
    built, folder = TOOLS / "guest", servers.folder
    if not (built / "recipe").exists():
        sys.exit("the guest is not built: run scripts/setup/guest.sh")
    servers.run("ip link set lo up && ip tuntap add node mode tap")
    servers.run(f"ip address add {HOST}/24 dev node && ip link set node up")
    servers.run("truncate --size 2G share.img")

    # An emulated kernel cannot measure its clock on a busy host, and hangs trying.
    megahertz = re.findall(r"cpu MHz\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text())[0]
    clock = f"tsc_early_khz={round(float(megahertz) * 1000)} tsc=reliable no_timer_check"
    speed = "quiet mitigations=off cryptomgr.notests nowatchdog systemd.default_timeout_start_sec=infinity"
    servers.start(
        f"""qemu-system-x86_64 -accel tcg -machine q35 -cpu Nehalem -smp {cpus} -m 2G
        -nodefaults -no-reboot -display none -serial stdio
        -kernel {built}/vmlinuz -append 'console=ttyS0 root=/dev/nvme0n1 rw rootwait panic=-1 {clock} {speed}'
        -drive id=root,if=none,format=raw,snapshot=on,file={built}/disk.img -device nvme,drive=root,serial=root
        -drive id=share,if=none,format=raw,file.locking=off,file=share.img -device virtio-blk-pci,drive=share
        -netdev tap,id=host,ifname=node,script=no,downscript=no -device virtio-net-pci,netdev=host,romfile="""
    )
    options = {
        "HostName": NODE,
        "User": "root",
        "IdentityFile": built / "identity",
        "ControlPath": folder / "ssh.sock",
        "UserKnownHostsFile": folder / "known_hosts",
        "StrictHostKeyChecking": "accept-new",
        "KexAlgorithms": "curve25519-sha256",
        "BatchMode": "yes",
        "LogLevel": "ERROR",
    }
    (folder / "ssh.conf").write_text("".join(f"{key} {value}\n" for key, value in options.items()))
    servers.wait_for("in-guest systemctl is-active multi-user.target")
    servers.start("ssh -F ssh.conf -M -N node")
    servers.wait_for("test -S ssh.sock")


def form_cluster(servers: Servers) -> None:
    """Only the kubelet runs in the guest, since it changes the kernel's settings. The rest runs at the host's speed."""
    new_key = "openssl req -x509 -days 2 -noenc -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    servers.run(f"{new_key} -keyout authority.key -out authority.crt -subj /CN=authority")
    servers.run(
        f"{new_key} -keyout member.key -out member.crt -subj /CN=member/O=system:masters"
        f" -CA authority.crt -CAkey authority.key -addext basicConstraints=critical,CA:false"
        f" -addext subjectAltName=IP:{HOST},IP:{NODE}"
    )
    for setting in (
        f"set-cluster guest --server https://{HOST}:6443 --certificate-authority authority.crt --embed-certs",
        "set-credentials member --client-certificate member.crt --client-key member.key --embed-certs",
        "set-context guest --cluster guest --user member",
        "use-context guest",
    ):
        servers.run(f"kubectl config {setting}")

    servers.start("etcd --data-dir etcd.data")
    servers.start(
        f"""kube-apiserver --bind-address {HOST} --advertise-address {HOST} --etcd-servers http://localhost:2379
        --authorization-mode RBAC --allow-privileged --service-cluster-ip-range 192.168.79.0/24
        --client-ca-file authority.crt --tls-cert-file member.crt --tls-private-key-file member.key
        --kubelet-certificate-authority authority.crt --kubelet-preferred-address-types InternalIP
        --kubelet-client-certificate member.crt --kubelet-client-key member.key
        --service-account-issuer https://{HOST}:6443
        --service-account-signing-key-file member.key --service-account-key-file member.crt"""
    )
    servers.run(f"ip route add {PODS} via {NODE}")
    servers.run("tar -c kubeconfig authority.crt member.* | in-guest tar -x --touch -C /etc/kubernetes")
    servers.run("in-guest systemctl start containerd")
    servers.run("mkdir -p busybox/bin && cp /bin/busybox busybox/bin && chroot busybox /bin/busybox --install -s /bin")
    servers.run("guest-import busybox localhost/busybox:test")

    servers.wait_for("kubectl get --raw /readyz")
    alone = "--kubeconfig kubeconfig --leader-elect=false --secure-port 0"
    servers.start(f"kube-scheduler {alone}")
    # On a busy host the node reports late, which must not count as its death.
    servers.start(
        f"""kube-controller-manager {alone} --root-ca-file authority.crt --flex-volume-plugin-dir volume-plugins
        --node-monitor-grace-period 10m"""
    )
    servers.run("in-guest systemctl start kubelet")
    servers.wait_for("kubectl wait node/node --for condition=Ready --timeout 20s")
    servers.wait_for("kubectl get configmap/kube-root-ca.crt serviceaccount/default")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubernetes", action="store_true", help="make it a cluster's node, and set KUBECONFIG")
    parser.add_argument("--cpus", type=int, default=1, help="the guest's processors")
    parser.add_argument("--folder", type=Path, help="keep the logs here, with a script `enter` that runs more commands")
    parser.add_argument("--in-own-network", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if not arguments.command:
        parser.error("name a command")
    if not arguments.in_own_network:
        os.execvp("unshare", ["unshare", "--net", sys.executable, __file__, "--in-own-network", *sys.argv[1:]])

    folder: Path = (arguments.folder or Path(tempfile.mkdtemp(dir="/var/tmp", prefix="guest-"))).resolve()
    folder.mkdir(exist_ok=True)
    if any(folder.iterdir()):
        parser.error(f"{folder} is not empty")
    programs = f"{Path(__file__).resolve().parent / 'bin'}:{TOOLS / 'kubernetes/bin'}"
    variables = {"HEXWARD_GUEST": str(folder), "PATH": f"{programs}:{os.environ['PATH']}"}
    if arguments.kubernetes:
        variables |= {"KUBECONFIG": str(folder / "kubeconfig"), "KUBECACHEDIR": str(folder / "kubectl.cache")}
    os.environ.update(variables)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    servers = Servers(folder)
    try:
        boot(servers, arguments.cpus)
        if arguments.kubernetes:
            form_cluster(servers)
        enter = ["nsenter", "--net", f"--target={os.getpid()}", "env", *map("=".join, variables.items())]
        (folder / "enter").write_text(f'#!/bin/sh\nexec {shlex.join(enter)} "$@"\n')
        (folder / "enter").chmod(0o755)
        return subprocess.call(["setpriv", "--pdeathsig=TERM", *arguments.command])
    finally:
        servers.stop()
        if not arguments.folder:
            shutil.rmtree(folder)


if __name__ == "__main__":
    sys.exit(main())
