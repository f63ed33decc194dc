"""Compiles the programs of a release, and checks that they are fit for one."""

import json
import os
import platform
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# That of RHEL 9.
GLIBC = (2, 34)

ALWAYS = ["hexward", "hexward-guest", "hexward-init", "hexward-proxy", "hexward-serve"]
EXTRAS = ["hexward-kubernetes", "hexward-wasm"]


@dataclass(frozen=True)
class Machine:
    """A processor, by the name that each format has for it."""

    linux: str
    debian: str
    npm: str


MACHINES = {"x86_64": Machine("x86_64", "amd64", "x64"), "aarch64": Machine("aarch64", "arm64", "arm64")}
MACHINE = MACHINES[platform.machine()]
TARGET = f"{MACHINE.linux}-unknown-linux-gnu"


def printed_by(*command: str | Path, **variables: str) -> str:
    environment = {**os.environ, "LC_ALL": "C", **variables}
    return subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def build(profile: str, with_extras: bool) -> Path:
    """Returns the folder of the programs."""
    tools = os.environ.get("HEXWARD_TOOLS", "/var/tmp/hexward-tools")
    printed_by("bash", "scripts/setup/sysroot.sh")
    linker = f"CARGO_TARGET_{TARGET.upper().replace('-', '_')}_LINKER"
    printed = printed_by(
        *["cargo", "build", f"--profile={profile}", "--locked", "--package=hexward-cli"],
        *["--message-format=json-render-diagnostics", *["--all-features"] * with_extras],
        **{linker: str(ROOT / "packaging/link-old-glibc"), "HEXWARD_TOOLS": tools},
    )
    built = (json.loads(line).get("executable") for line in printed.splitlines())
    return Path(next(filter(None, built))).parent


def checked(folder: Path, with_extras: bool) -> list[Path]:
    programs = [folder / name for name in ALWAYS + EXTRAS * with_extras]
    for program in programs:
        if fault := fault_of(program):
            raise SystemExit(f"{program} {fault}")
    return programs


def fault_of(program: Path) -> str | None:
    if not program.is_file():
        return "is missing"
    headers = printed_by("readelf", "--wide", "--file-header", "--segments", "--dynamic", "--version-info", program)
    needed = max((tuple(map(int, found)) for found in re.findall(r"GLIBC_(\d+)\.(\d+)", headers)), default=GLIBC)
    libraries = set(re.findall(r"\(NEEDED\).*\[(.+)\]", headers)) - {"libc.so.6", "libm.so.6", "libgcc_s.so.1"}
    faults = {
        "has no randomised addresses": "DYN (" not in headers,
        "lacks full RELRO": "GNU_RELRO" not in headers or "BIND_NOW" not in headers,
        "names a folder of libraries": "RPATH" in headers or "RUNPATH" in headers,
        # Only the guest runs in foreign images.
        "is linked the wrong way": ("INTERP" in headers) == (program.name == "hexward-guest"),
        f"needs glibc {needed[0]}.{needed[1]}": needed > GLIBC,
        f"needs {', '.join(libraries)}": any(not name.startswith("ld-linux") for name in libraries),
    }
    return next((fault for fault, is_found in faults.items() if is_found), None)
