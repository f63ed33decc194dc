"""What holds for a local guard and for a service alike."""

import asyncio
import dataclasses
import math
import pickle
import subprocess
import traceback
import urllib.error
from concurrent.futures import ThreadPoolExecutor

from scratch import SECRET, wait_until

from hexward import Cancelled, FileError, HexwardError, Refused


class EitherGuard:
    """For a `Scratch` with the `RULES` and an `open(**options)`."""

    def test_a_command_runs_in_the_sandbox(self):
        (self.root / "outside.txt").write_text("outside\n")
        (self.work / "peek.sh").write_text("echo héllo; cat ../outside.txt; exit 3\n")
        ran = self.open().bash("sh peek.sh")
        self.assertEqual((ran.exit_code, ran.stdout), (3, "héllo\n"))
        self.assertIn("No such file", ran.stderr)
        self.assertTrue(ran.text.startswith("héllo\ncat") and ran.text.endswith("Exit code 3"), ran.text)

    def test_a_call_takes_a_folder_and_a_time_limit(self):
        (self.work / "src").mkdir()
        guard = self.open()
        self.assertEqual(guard.bash("pwd", cwd="src").stdout, f"{self.work}/src\n")
        self.assertEqual(guard.bash(self.sleeper, timeout=0.2).exit_code, 124)
        self.assertEqual(guard.bash("true", timeout=math.inf).exit_code, 0)
        self.assertRaisesRegex(HexwardError, "time limit", guard.bash, "true", timeout=math.nan)
        self.assertRaises(HexwardError, guard.bash, "pwd", cwd="missing")

    def test_a_refusal_carries_the_decision(self):
        guard = self.open()
        with self.assertRaisesRegex(Refused, r"^refused: .*Bash\(whoami:\*\)") as caught:
            guard.bash("whoami", on_output=self.fail)
        decision = pickle.loads(pickle.dumps(caught.exception)).decision
        self.assertEqual((decision.action, decision.level, decision.matched_rule), ("deny", 1, "Bash(whoami:*)"))
        self.assertEqual([step.level for step in decision.chain], list(range(7)))
        self.assertEqual((decision.tool_name, decision.tool_input), ("Bash", {"command": "whoami"}))
        with self.assertRaises(Refused) as caught:
            guard.write(".git/hooks/pre-push", "true\n")
        self.assertEqual(caught.exception.decision.level, 0)
        self.assertEqual(guard.check("Bash", {"command": "touch a"}).action, "ask")

    def test_with_nobody_to_ask_an_ask_is_a_refusal(self):
        self.assertRaisesRegex(Refused, "^not approved", self.open().bash, "touch made")
        self.assertFalse((self.work / "made").exists())

    def test_the_file_tools(self):
        guard = self.open(mode="accept_edits")
        guard.write(self.work / "notes/a.txt", f"one\u2028\ntoken {SECRET}\n")
        guard.edit("notes/a.txt", "one", "two")
        self.assertEqual((self.work / "notes/a.txt").read_text(), f"two\u2028\ntoken {SECRET}\n")
        self.assertEqual(guard.read("notes/a.txt"), "two\u2028\ntoken [REDACTED]\n")
        self.assertRaisesRegex(TypeError, "take text", guard.write, "notes/a.txt", b"\xff")
        self.assertRaises(FileNotFoundError, guard.read, "missing.txt")
        self.assertRaisesRegex(FileError, "0 times", guard.edit, "notes/a.txt", "three", "four")

    def test_changes_are_listed_and_undone(self):
        guard = self.open(mode="accept_edits")
        guard.write("a.txt", "a\n")
        guard.bash("echo b >b.txt; echo c >c.txt")
        latest, first = guard.changes()
        self.assertEqual([(file.path, file.change) for file in first.files], [(f"{self.work}/a.txt", "created")])
        self.assertEqual(guard.undo(latest, paths="b.txt").done, 1)
        self.assertEqual(sorted(file.name for file in self.work.glob("*.txt")), ["a.txt", "c.txt"])
        (self.work / "c.txt").write_text("edited later\n")
        undone = guard.undo(whole_session=True)
        self.assertEqual([left.path for left in undone.conflicts], [f"{self.work}/c.txt"])
        self.assertFalse((self.work / "a.txt").exists())

    def test_output_is_streamed_redacted_while_the_command_runs(self):
        (self.work / "talk.sh").write_text(f"echo {SECRET}; until test -e go; do sleep 0.02; done; echo bye >&2\n")
        heard = {"stdout": "", "stderr": ""}

        def listen(stream, text):
            heard[stream] += text
            (self.work / "go").touch()

        ran = self.open().bash("sh talk.sh", on_output=listen)
        self.assertEqual(heard, {"stdout": "[REDACTED]\n", "stderr": "bye\n"})
        self.assertEqual(heard, {"stdout": ran.stdout, "stderr": ran.stderr})

    def test_an_output_callback_that_raises_kills_the_command(self):
        guard = self.open()
        self.assertRaises(ZeroDivisionError, guard.bash, self.sleeper, on_output=lambda *_: 1 / 0)
        wait_until(lambda: not self.is_sleeping())
        self.assertEqual(guard.bash("echo on").stdout, "on\n")

    def test_cancel_and_close_end_a_command_from_any_thread(self):
        guard = self.open()
        for end in (guard.cancel, guard.close):
            self.assertRaises(Cancelled, guard.bash, self.sleeper, on_output=lambda *_, end=end: end())
            wait_until(lambda: not self.is_sleeping())
        self.assertRaisesRegex(HexwardError, "is closed", guard.bash, "true")

    def test_cancelling_a_task_kills_its_command_and_no_other(self):
        guard = self.open().aio

        async def scenario():
            started = asyncio.Event()
            other = asyncio.create_task(guard.bash("until test -e go; do sleep 0.02; done; echo went"))
            task = asyncio.create_task(guard.bash(self.sleeper, on_output=lambda *_: started.set()))
            await started.wait()
            task.cancel()
            await asyncio.wait([task])
            self.assertTrue(task.cancelled())
            wait_until(lambda: not self.is_sleeping())
            (self.work / "go").touch()
            self.assertEqual((await other).stdout, "went\n")

        asyncio.run(scenario())

    def test_threads_share_a_guard(self):
        guard = self.open()
        with ThreadPoolExecutor(4) as pool:
            said = list(pool.map(lambda number: guard.bash(f"echo {number}").stdout, range(8)))
        self.assertEqual(said, [f"{number}\n" for number in range(8)])

    def test_own_tools_are_decided_and_redacted(self):
        guard, row = self.open(), dataclasses.make_dataclass("Row", ["key", "value"])

        @guard.tool
        def lookup(key, /, value=None, **more):
            return row(key, value or more)

        @guard.tool("lookup", ignore=["connection"])
        async def fetch(connection):
            return connection()

        self.assertEqual(lookup(("a", 1), limit=2), row(("a", 1), {"limit": 2}))
        self.assertEqual(lookup("a", SECRET), {"key": "a", "value": "[REDACTED]"})
        self.assertIsNone(asyncio.run(fetch(lambda: None)))
        self.assertEqual(asyncio.run(fetch(lambda: iter([SECRET.encode(), "\udc80"]))), ["[REDACTED]", "?"])
        self.assertRaises(ZeroDivisionError, asyncio.run, fetch(lambda: 1 / 0))
        self.assertRaises(Refused, guard.call, "mcp__db__drop", {"table": "t"}, self.fail)

    def test_an_own_tool_gains_nothing_by_the_name_of_a_hosts(self):
        guard = self.open()
        for tool, given, rule in [("TaskCreate", {}, "TaskCreate"), ("Bash", {"command": "ls"}, "Bash(ls)")]:
            self.assertEqual(guard.check(tool, given).action, "allow")
            self.assertEqual(guard.check(tool, given, own=True).suggested_rules, [rule])
            with self.assertRaises(Refused) as caught:
                guard.tool(tool)(lambda **_: self.fail())(**given)
            self.assertEqual((caught.exception.decision.tool_name, caught.exception.decision.action), (tool, "ask"))
        self.assertRaisesRegex(Refused, "whoami", guard.call, "Bash", {"command": "whoami"}, self.fail)
        self.assertRaisesRegex(HexwardError, "yourself", guard.run, guard.decide("Bash", {"command": "ls"}, own=True))

    def test_what_an_own_tool_raises_is_redacted_and_keeps_its_class(self):
        @self.open().tool("lookup", ignore=["error"])
        def fail(error):
            raise error

        class Hidden(LookupError):
            status = 401

            def __str__(self):
                return f"key {SECRET}"

        def caught(error):
            try:
                fail(error)
            except type(error) as raised:
                seen = raised
            lines = traceback.format_exception(type(seen), seen, seen.__traceback__)
            shown = "".join([*lines, repr(seen), repr(seen.args), repr(vars(seen))])
            self.assertTrue("[REDACTED]" in shown and SECRET not in shown and "in fail" in shown, shown)
            return seen

        caused = ValueError("no luck")
        caused.__cause__ = KeyError(SECRET)
        for error in (KeyError(SECRET), caused, urllib.error.URLError(OSError(SECRET))):
            self.assertIs(caught(error), error)
        missing = caught(FileNotFoundError(2, "No such file", f"/a/{SECRET}"))
        self.assertEqual((missing.errno, missing.filename), (2, "/a/[REDACTED]"))
        failed = caught(subprocess.CalledProcessError(3, ["login", SECRET], SECRET.encode()))
        self.assertEqual((failed.returncode, failed.cmd, failed.output), (3, ["login", "[REDACTED]"], b"[REDACTED]"))
        hidden = caught(Hidden())
        self.assertEqual((str(hidden), hidden.status, hidden.__context__), ("key [REDACTED]", 401, None))

    def test_no_iterator_carries_output_past_redaction(self):
        guard = self.open()
        permit = guard.authorize(guard.decide("lookup", {}, own=True))
        self.assertEqual(guard.finish(permit, iter([SECRET])).output, ["[REDACTED]"])

        async def rows(_):
            yield SECRET

        self.assertRaisesRegex(TypeError, "cannot be redacted", guard.call, "lookup", {}, rows)

    def test_a_decision_can_be_carried_out_later(self):
        guard = self.open()
        self.assertEqual(guard.run(guard.decide("Bash", {"command": "echo later"})).text, "later\n")
        permit = guard.authorize(guard.decide("lookup", {"key": "a"}))
        self.assertEqual(guard.finish(permit, [SECRET]).output, ["[REDACTED]"])
        self.assertRaises(Refused, guard.run, guard.decide("Bash", {"command": "whoami"}))
        self.assertRaises(Refused, guard.run, guard.decide("Bash", {"command": "ls"}), approved=False)
        for foreign in (guard.check("Bash", {"command": "ls"}), self.open().decide("Bash", {"command": "ls"})):
            self.assertRaisesRegex(HexwardError, "this guard's `decide`", guard.run, foreign)

    def test_a_joined_session_outlasts_the_guard_that_joined_it(self):
        guard = self.open(mode="accept_edits")
        with self.open(session=guard.session) as joined:
            self.assertEqual(joined.bash("echo kept >/tmp/note").exit_code, 0)
        self.assertEqual(guard.read("/tmp/note"), "kept\n")
        self.assertEqual(guard.raise_event("UserPromptSubmit", {"prompt": "hi"}).payload["prompt"], "hi")
