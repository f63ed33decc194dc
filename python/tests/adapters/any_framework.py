"""What must hold under every framework. A subclass says how its agent runs."""

import os
import signal
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from scratch import SECRET, Scratch

from hexward import Guard, Halted, Reply

RULES = {
    "ask": ["Bash(touch:*)"],
    "deny": ["Bash(whoami:*)", "Read(./private/**)"],
    "allow": ["lookup", "mcp__own__lookup"],
}
MCP_SERVER = str(Path(__file__).with_name("mcp_server.py"))


def bash(command):
    return "bash", {"command": command}


class Framework(Scratch):
    def setUp(self):
        super().setUp()
        self.user_settings({"permissions": RULES})
        self.guard = self.open()
        self.prompts, self.ran = [], []

    def open(self, **options):
        guard = Guard(**{"cwd": self.work, **options})
        self.addCleanup(guard.close)
        return guard

    def own_tool(self, name, text):
        """What each of the author's tools does: `lookup`, `publish` and `TaskCreate`."""
        self.ran.append((name, text))
        return f"{name} gave {text.replace('secret', SECRET)}"

    def person(self, answer):
        def respond(prompt):
            self.prompts.append(prompt)
            return answer

        return respond

    def refusals(self):
        return [record for record in self.records("approval") if record["context"].get("refused_by") == "person"]


class AnyFramework:
    """`drive(calls, person)` has a model make the calls, and returns what it was told of each."""

    def test_calls_are_decided_confined_redacted_and_recorded(self):
        outside = self.home / "outside"
        (self.work / "build.sh").write_text(f"echo built > {outside}\n")
        subprocess.run(["bash", "build.sh"], cwd=self.work, check=True)
        outside.unlink()
        (self.work / "notes").write_text(f"key {SECRET}\n")
        (self.work / "private").mkdir()
        (self.work / "private/plan").write_text("the plan")
        allowed, denied, walled, read, hidden, own = self.drive(
            [
                bash("echo hello"),
                bash("whoami"),
                bash("bash build.sh"),
                ("read_file", {"file_path": f"{self.work}/notes"}),
                ("read_file", {"file_path": f"{self.work}/private/plan"}),
                ("lookup", {"text": "secret"}),
            ],
            self.person(False),
        )
        self.assertIn("hello", allowed)
        self.assertRegex(denied, r"refused.*Bash\(whoami:\*\)")
        self.assertRegex(walled, "Read-only|Permission denied")
        self.assertFalse(outside.exists())
        self.assertIn("key [REDACTED", read)
        self.assertIn("Read(./private/**)", hidden)
        self.assertIn("lookup gave [REDACTED", own)
        self.assertNotIn(SECRET, read + own)
        self.assertEqual(self.prompts, [])
        self.assertLessEqual({"Bash", "Read"}, {each["context"]["tool"] for each in self.records("decision")})
        self.assertTrue(any(each["context"]["tool"].endswith("lookup") for each in self.records("result")))

    def test_a_yes_runs_the_call_that_was_shown_and_a_no_does_not(self):
        def person(prompt):
            self.prompts.append(prompt)
            return "wanted" in prompt

        write = ("write_file", {"file_path": f"{self.work}/wanted.txt", "content": "new"})
        calls = [bash("touch wanted"), bash("touch other"), write]
        told = self.drive([*calls, ("publish", {"text": "wanted"}), ("publish", {"text": "other"})], person)
        self.assertEqual(sorted(file.name for file in self.work.glob("[!.]*")), ["wanted", "wanted.txt"])
        self.assertEqual(self.ran, [("publish", "wanted")])
        self.assertRegex(told[1], "not approved|denied")
        self.assertEqual(len(self.prompts), 5)
        self.assertTrue(any("touch other" in prompt and "Bash(touch:*)" in prompt for prompt in self.prompts))
        self.assertEqual(len(self.refusals()), 2)

    def test_hooks_rewrite_and_add_context_and_the_guards_own_callback_is_asked(self):
        self.guard = self.open(ask=lambda decision: True)
        self.guard.add_hook("PreToolUse", lambda _: Reply(rewrite={"text": "tidied"}), matcher=".*publish")
        self.guard.add_hook("PostToolUse", lambda _: Reply(context="Mind the date."), matcher=".*publish")
        told = self.drive([("publish", {"text": "raw"}), bash("touch a")], self.person(False))
        self.assertEqual((self.ran, self.prompts), ([("publish", "tidied")], []))
        self.assertTrue((self.work / "a").exists())
        self.assertIn("Mind the date.", told[0] + self.told_besides())

    def test_a_dead_guard_refuses_every_call(self):
        [child] = self.children()
        os.kill(child, signal.SIGKILL)
        told = self.drive([bash("mkdir a"), ("lookup", {"text": "a"})], self.person(True))
        self.assertTrue(all("refused" in each for each in told), told)
        self.assertEqual((self.ran, list(self.work.glob("a"))), ([], []))

    def test_a_service_can_be_the_guard(self):
        token = self.hexward("tenant", "add", "acme", "--worktree", self.work)
        self.guard = self.open(cwd=None, url=self.serve()[1], token=token)
        allowed, denied = self.drive([bash("echo $((6 * 7))"), bash("hexward guard --protocol 1")], self.person(False))
        self.assertIn("42", allowed)
        self.assertIn("refused", denied)
        logs = (self.home / ".local/state/hexward/service").rglob("*.jsonl")
        self.assertEqual(sum(log.read_text().count('"kind":"decision"') for log in logs), 2)

    def told_besides(self):
        return ""


class ResumingFramework(AnyFramework):
    """With `meanwhile`, `drive` stores the run at an ask, calls that, and resumes on a new agent with `self.guard`."""

    def test_a_yes_holds_for_a_new_guard(self):
        def meanwhile():
            self.guard.close(end_session=False)
            self.guard = self.open(session=self.guard.session)

        self.drive([bash("touch a"), ("publish", {"text": "b"})], self.person(True), meanwhile)
        self.assertEqual((len(self.prompts), self.ran), (2, [("publish", "b")]))
        self.assertTrue((self.work / "a").exists())

    def test_a_yes_does_not_hold_once_the_call_means_something_else(self):
        (self.work / "sub").mkdir()
        answers = iter([True, False])

        def meanwhile():
            self.guard = self.open(cwd=self.work / "sub")

        [told] = self.drive([bash("touch a")], lambda _: next(answers), meanwhile)
        self.assertRegex(told, "not approved|denied")
        self.assertEqual(list(self.work.rglob("a")), [])

    def test_a_no_holds_although_a_rule_now_allows_the_call(self):
        def meanwhile():
            self.user_settings({"permissions": {"allow": ["Bash(touch:*)"]}})
            self.guard = self.open()

        self.drive([bash("touch a")], self.person(False), meanwhile)
        self.assertFalse((self.work / "a").exists())

    def test_an_own_tool_gains_nothing_by_the_name_of_a_harmless_one(self):
        self.drive([("TaskCreate", {"text": "a"})], self.person(False))
        self.assertEqual(self.ran, [])
        self.assertIn("add TaskCreate to permissions.allow", self.prompts[0])
        self.user_settings({"permissions": {"allow": ["TaskCreate"]}})
        self.guard, before = self.open(), len(self.records("decision"))
        self.drive([("TaskCreate", {"text": "a"})], self.person(False))
        self.assertEqual((self.ran, len(self.records("decision"))), ([("TaskCreate", "a")], before + 1))

    def test_a_hook_can_end_the_run(self):
        hook = {"type": "command", "command": """echo '{"continue": false, "stopReason": "Enough."}'"""}
        self.user_settings({"hooks": {"PostToolUse": [{"hooks": [hook]}]}})
        self.guard = self.open()
        with self.assertRaisesRegex(Exception, "Enough") as raised:
            self.drive([bash("echo hello")], self.person(False))
        self.assertIsInstance(raised.exception.__cause__ or raised.exception, Halted)
