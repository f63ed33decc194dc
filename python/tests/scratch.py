"""A scratch home and project for each test. The `hexward` under test is the first on PATH."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import unittest
import uuid
from pathlib import Path
from unittest import mock

PACKAGE_FOLDER = str(Path(__file__).resolve().parent.parent)
sys.path.insert(0, PACKAGE_FOLDER)

SECRET = "ghp_" + "Zx81kQw0Lm3Vt7Yb2Nc9Rd4Hs6Jf5Ga1PeUo"
RULES = {"permissions": {"ask": ["Bash(touch:*)"], "deny": ["Bash(whoami:*)"], "allow": ["lookup"]}}


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not (found := holds()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return found


def processes(part, text):
    """The ids of the processes whose "cmdline" or "environ" holds the text."""
    found = []
    for file in Path("/proc").glob("[0-9]*"):
        try:
            found += [int(file.name)] if text.encode() in (file / part).read_bytes() else []
        except OSError:
            continue
    return found


class Scratch(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="hw-", dir=os.environ.get("SCRATCH_BASE", "/var/tmp"))
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name).resolve()
        self.home, self.work = self.root / "home", self.root / "my-project"
        self.home.mkdir()
        clean = {"HOME": str(self.home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8", "PYTHONPATH": PACKAGE_FOLDER}
        environment = mock.patch.dict(os.environ, clean, clear=True)
        environment.start()
        self.addCleanup(environment.stop)
        subprocess.run(["git", "init", "-qb", "main", self.work], check=True)
        self.marker = f"600.{uuid.uuid4().int % 10**12}"
        # It says when it has started, and `is_sleeping` finds it.
        self.sleeper = f"echo started; sleep {self.marker}"

    def is_sleeping(self):
        return bool(processes("cmdline", self.marker))

    def children(self):
        """This test's `hexward guard` processes."""
        return set(processes("environ", f"HOME={self.home}\0")) & set(processes("cmdline", "guard\0--protocol"))

    def user_settings(self, settings):
        file = self.home / ".config/hexward/settings.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))

    def records(self, kind):
        logs = (self.home / ".local/state/hexward/audit").glob("*.jsonl")
        records = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
        return [record for record in records if record["context"].get("kind") == kind]

    def python(self, script):
        """Starts another Python, beside the project."""
        command = [sys.executable, "-c", script]
        return self.ending_with_test(subprocess.Popen(command, cwd=self.root, stdout=subprocess.PIPE, text=True))

    def ending_with_test(self, process):
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def hexward(self, *arguments):
        return subprocess.run(["hexward", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def serve(self):
        """Starts the service, and returns its process and address."""
        log = self.root / "service.log"
        with log.open("w") as file:
            command = ["hexward", "serve", "--listen", "127.0.0.1:0"]
            service = self.ending_with_test(subprocess.Popen(command, stdout=file, stderr=file))
        return service, wait_until(lambda: re.search(r"listening on (\S+)\n", log.read_text()))[1]
