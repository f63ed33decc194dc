"""Puts hexward's programs into the wheel as its scripts, so that no Python starts before them.

They are compiled with cargo, which is also given the flags in HEXWARD_CARGO_FLAGS. For a release,
HEXWARD_RELEASE_TREE and HEXWARD_RELEASE_PLATFORM name files that are ready.
"""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def compile_programs(root: str) -> list[Path]:
    if not shutil.which("cargo"):
        raise SystemExit("Building hexward from source needs Rust and a C compiler: see https://rustup.rs")
    flags = shlex.split(os.environ.get("HEXWARD_CARGO_FLAGS", ""))
    if not any(flag.startswith("--profile") for flag in flags):
        flags.append("--release")
    build = ["cargo", "build", "--locked", "--package=hexward-cli", "--message-format=json-render-diagnostics"]
    printed = subprocess.run([*build, *flags], cwd=root, stdout=subprocess.PIPE, check=True).stdout
    messages = [json.loads(line) for line in printed.splitlines()]
    return [Path(message["executable"]) for message in messages if message.get("executable")]


class ProgramsHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if tree := os.environ.get("HEXWARD_RELEASE_TREE"):
            programs = sorted(Path(tree, "bin").iterdir())
            platform = os.environ["HEXWARD_RELEASE_PLATFORM"]
            build_data["extra_metadata"][f"{tree}/share/doc/hexward/THIRD-PARTY"] = "THIRD-PARTY"
        else:
            programs = compile_programs(self.root)
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        profile = Path(self.root, "deploy/apparmor/hexward")
        build_data["shared_data"][str(profile)] = "share/apparmor/extra-profiles/hexward"
        build_data["shared_scripts"].update({str(program): program.name for program in programs})
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
