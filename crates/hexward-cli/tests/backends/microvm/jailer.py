#!/usr/bin/env python3
"""Stands in for Firecracker's jailer: refuses what that or Firecracker would, and boots the guest with QEMU.

The options are those of Firecracker's docs/jailer.md, and the fields those of FullVmConfiguration in its API.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

# For each section, its required fields and its optional ones.
FIELDS = {
    "boot-source": ({"kernel_image_path": str}, {"initrd_path": str, "boot_args": str}),
    "machine-config": ({"vcpu_count": int, "mem_size_mib": int}, {"smt": bool}),
    "vsock": ({"guest_cid": int, "uds_path": str}, {}),
}

split = sys.argv.index("--")
parser = argparse.ArgumentParser(allow_abbrev=False)
for option, kind in [("id", str), ("exec-file", Path), ("uid", int), ("gid", int), ("chroot-base-dir", Path)]:
    parser.add_argument(f"--{option}", type=kind, required=True)
jailer = parser.parse_args(sys.argv[1:split])
parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--no-api", action="store_true", required=True)
parser.add_argument("--level", choices=["Error"], required=True)
parser.add_argument("--config-file", required=True)
firecracker = parser.parse_args(sys.argv[split + 1 :])

assert re.fullmatch("[A-Za-z0-9-]{1,64}", jailer.id)
assert jailer.exec_file.is_file() and "firecracker" in jailer.exec_file.name
assert 0 < jailer.uid < 2**31 and 0 < jailer.gid < 2**31
jail = jailer.chroot_base_dir / jailer.exec_file.resolve().name / jailer.id / "root"


def jailed(name):
    file = jail / name.lstrip("/")
    assert not file.is_symlink() and file.stat().st_mode & 0o006 == 0o004, f"{name} is not just readable"
    return file


config = json.loads(jailed(firecracker.config_file).read_text())
assert config.pop("drives") == [] and config.pop("network-interfaces") == []
assert config.keys() == FIELDS.keys()
for section, (required, optional) in FIELDS.items():
    assert required.keys() <= config[section].keys()
    assert all(type(value) is (required | optional)[name] for name, value in config[section].items())
boot, machine, vsock = (config[section] for section in FIELDS)
assert 1 <= machine["vcpu_count"] <= 32 and vsock["guest_cid"] >= 3
assert "reboot=k" in boot["boot_args"].split() and len(boot["boot_args"]) < 2048
assert jailed(boot["kernel_image_path"]).read_bytes().startswith(b"\x7fELF")

os.chdir(jail)
device = f"guest-cid={vsock['guest_cid']},socket=device.sock,uds-path={vsock['uds_path']}"
subprocess.Popen([Path(__file__).with_name("vhost-device-vsock"), "--vm", device])
while not os.path.exists("device.sock"):
    os.sched_yield()
mhz = re.search(r"cpu MHz\s*: (\d+)", Path("/proc/cpuinfo").read_text())[1]
size = machine["mem_size_mib"]
qemu = f"""qemu-system-x86_64 -M microvm,rtc=on,memory-backend=m -accel tcg -smp {machine["vcpu_count"]} -m {size}
    -object memory-backend-memfd,id=m,size={size}M,share=on -nodefaults -display none -no-reboot -serial stdio
    -global virtio-mmio.force-legacy=false -chardev socket,id=v,path=device.sock
    -device vhost-user-vsock-device,chardev=v""".split()
qemu += ["-kernel", jailed(boot["kernel_image_path"]), "-initrd", jailed(boot["initrd_path"])]
qemu += ["-append", f"{boot['boot_args']} tsc_early_khz={mhz}000 tsc=reliable no_timer_check"]
os.execvp(qemu[0], qemu)
