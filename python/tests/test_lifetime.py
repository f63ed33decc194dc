"""The child's life: how it is found, and that it neither hangs its parent nor outlives it."""

import gc
import os
import signal
from concurrent.futures import ThreadPoolExecutor

from scratch import Scratch, wait_until

from hexward import Guard, HexwardError, Unavailable


class Lifetime(Scratch):
    def test_three_lines_guard_a_project_without_settings(self):
        pytest = self.work / ".venv/bin/pytest"
        pytest.parent.mkdir(parents=True)
        pytest.write_text("#!/bin/sh\necho 1 passed\n")
        pytest.chmod(0o755)
        os.environ["PATH"] = f"{pytest.parent}:{os.environ['PATH']}"
        script = """
from hexward import Guard, Refused
with Guard(cwd="my-project") as guard:
    print(guard.bash("pytest -q").stdout)
"""
        self.assertEqual(self.python(script).communicate()[0], "1 passed\n\n")
        self.assertFalse(self.children())
        self.hexward("audit", "verify")

    def test_a_program_in_the_project_is_not_started(self):
        stand_in = self.work / "bin/hexward"
        stand_in.parent.mkdir()
        stand_in.write_text("#!/bin/sh\nexit 7\n")
        stand_in.chmod(0o755)
        self.assertRaisesRegex(Unavailable, "status 7", Guard, self.work, program=stand_in)
        os.environ["PATH"] = f"{stand_in.parent}:{os.environ['PATH']}"
        Guard(stand_in.parent).close()
        os.environ["PATH"] = str(stand_in.parent)
        self.assertRaisesRegex(HexwardError, "nor on PATH", Guard, self.work)

    def test_a_child_that_dies_refuses_every_call(self):
        with Guard(self.work) as guard:
            [child] = self.children()
            with self.assertRaisesRegex(Unavailable, "signal 9") as caught:
                guard.bash(self.sleeper, on_output=lambda *_: os.kill(child, signal.SIGKILL))
            self.assertEqual(caught.exception.decision.action, "deny")
            self.assertRaises(Unavailable, guard.check, "Bash", {"command": "ls"})
        wait_until(lambda: not self.is_sleeping())

    def test_short_and_long_requests_stay_whole_while_the_pipe_is_full(self):
        with Guard(self.work) as guard, ThreadPoolExecutor(64) as threads:
            [child] = self.children()
            for sizes in ([3000] * 64, [10, 3000, 200_000, 5000] * 16):
                inputs = [{"text": "x" * size, "number": number} for number, size in enumerate(sizes)]
                os.kill(child, signal.SIGSTOP)
                try:
                    decisions = threads.map(lambda each: guard.check("lookup", each), inputs)
                    wait_until(lambda: len(guard._session.transport._under_way) == 64)
                finally:
                    os.kill(child, signal.SIGCONT)
                self.assertEqual([decision.tool_input for decision in decisions], inputs)

    def test_a_forgotten_guard_ends(self):
        guard = Guard(self.work)
        self.assertTrue(self.children())
        del guard
        gc.collect()
        wait_until(lambda: not self.children())
        self.assertEqual(self.python("import hexward; guard = hexward.Guard('my-project')").wait(), 0)
        wait_until(lambda: not self.children())

    def test_nothing_outlives_a_parent_whose_fork_holds_the_pipes(self):
        os.environ["COMMAND"] = self.sleeper
        parent = self.python("""
import hexward, os, time, warnings
warnings.simplefilter("ignore")
guard = hexward.Guard("my-project")
if not os.fork():
    try:
        guard.bash("true")
    except hexward.HexwardError as error:
        guard.close()
        os.write(1, f"{os.getpid()} {error}\\n".encode())
        time.sleep(120)
    os._exit(0)
guard.bash(os.environ["COMMAND"], on_output=lambda _, text: os.write(1, text.encode()))
""")
        forked, started = sorted(parent.stdout.readline() for _ in range(2))
        self.addCleanup(os.kill, int(forked.split()[0]), signal.SIGKILL)
        self.assertTrue("does not survive a fork" in forked and started == "started\n" and self.is_sleeping())
        parent.kill()
        wait_until(lambda: not self.children() and not self.is_sleeping())

    def test_an_interrupt_kills_the_command_and_leaves_the_guard(self):
        os.environ["COMMAND"] = self.sleeper
        parent = self.python("""
import hexward, os, signal
os.setpgid(0, 0)
signal.signal(signal.SIGINT, signal.default_int_handler)
with hexward.Guard("my-project") as guard:
    try:
        guard.bash(os.environ["COMMAND"], on_output=lambda _, text: os.write(1, text.encode()))
    except KeyboardInterrupt:
        print(guard.bash("echo on").stdout, end="")
""")
        self.assertEqual(parent.stdout.readline(), "started\n")
        os.killpg(parent.pid, signal.SIGINT)
        self.assertEqual((parent.communicate()[0], len(self.records("kill"))), ("on\n", 1))
        self.assertFalse(self.is_sleeping())
