"""A guard on this machine: asks, and hooks as functions."""

import asyncio
import contextvars
import threading

from either_guard import EitherGuard
from scratch import RULES, SECRET, Scratch

from hexward import AsyncGuard, Cancelled, Guard, HexwardError, Refused, Reply


class Local(Scratch):
    def setUp(self):
        super().setUp()
        self.user_settings(RULES)

    def open(self, **options):
        guard = Guard(self.work, **options)
        self.addCleanup(guard.close)
        return guard


class Calls(EitherGuard, Local):
    def test_bad_input_fails_one_call_only(self):
        guard, deep = self.open(), {}
        for _ in range(200):
            deep = {"deep": deep}
        self.assertRaisesRegex(HexwardError, "cannot take this", guard.bash, "echo \ud800")
        self.assertRaisesRegex(HexwardError, "cannot take this", guard.check, "lookup", deep)
        self.assertRaisesRegex(HexwardError, "time limit", guard.bash, "true", timeout=-1)
        self.assertRaisesRegex(HexwardError, "did you mean `PreToolUse`", guard.add_hook, "PreTooluse", print)
        self.assertRaises(TypeError, guard.check, "Bash", "ls")
        self.assertEqual(guard.bash("echo on").stdout, "on\n")

    def test_a_guard_that_cannot_open_says_why(self):
        self.assertRaisesRegex(HexwardError, "fast", Guard, self.work, mode="fast")
        self.assertRaisesRegex(HexwardError, "missing", Guard, self.root / "missing")
        self.assertRaisesRegex(HexwardError, "extra.json", Guard, self.work, settings=self.root / "extra.json")
        self.assertRaisesRegex(HexwardError, "cannot start", Guard, self.work, program=self.root / "none")
        self.assertRaisesRegex(HexwardError, "not open yet", asyncio.run, AsyncGuard(self.work).bash("true"))

    def test_long_output_is_cut_and_still_streamed_whole(self):
        sizes = []
        ran = self.open().bash("seq 1300000", on_output=lambda _, text: sizes.append(len(text)))
        self.assertEqual(sum(sizes), sum(len(f"{number}\n") for number in range(1, 1300001)))
        self.assertTrue(ran.truncated and len(ran.stdout) <= 8 << 20)


class Asks(Local):
    def test_only_a_plain_yes_lets_a_call_run(self):
        answers = ["n", 1, None, False, True]
        guard = self.open(ask=lambda _: answers.pop(0))
        for words in ("TypeError", "TypeError", "not approved", "a person refused"):
            self.assertRaisesRegex(Refused, words, guard.bash, "touch made")
        self.assertFalse((self.work / "made").exists())
        guard.bash("touch made")
        self.assertTrue((self.work / "made").exists())
        said = [record["context"].get("refused_by") for record in self.records("approval")]
        self.assertEqual(said, ["nobody_to_ask"] * 3 + ["person", None])

    def test_the_callback_runs_on_the_callers_thread_and_may_use_the_guard(self):
        def ask(decision):
            self.assertIs(threading.current_thread(), threading.main_thread())
            self.assertIn("touch", decision.prompt)
            self.assertNotIn("\x1b", decision.prompt)
            return guard.bash("echo yes").stdout == "yes\n"

        guard = self.open(ask=ask)
        self.assertEqual(guard.bash("touch '\x1b[2Kmade'").exit_code, 0)

    def test_a_callback_that_raises_refuses(self):
        with self.assertRaises(Refused) as caught:
            self.open(ask=lambda _: 1 / 0).bash("touch made")
        self.assertIsInstance(caught.exception.__cause__, ZeroDivisionError)
        self.assertEqual(caught.exception.decision.action, "ask")

    def test_a_yes_after_cancel_runs_nothing(self):
        guard = self.open(ask=lambda _: guard.cancel() or True)
        self.assertRaises(Cancelled, guard.bash, "touch made")
        self.assertFalse((self.work / "made").exists())

    def test_always_holds_at_once_and_keeps_the_hooks(self):
        asked, heard = [], []
        guard = self.open(ask=lambda decision: asked.append(decision) or "always")
        guard.add_hook("PreToolUse", heard.append)
        for _ in range(2):
            guard.call("mcp__db__query", {}, lambda _: None)
        self.assertEqual(([each.suggested_rules for each in asked], len(heard)), ([["mcp__db__query"]], 2))

    def test_an_approval_runs_the_decided_call_once(self):
        guard, given = self.open(), {"command": "touch made"}
        decision = guard.decide("Bash", given)
        self.assertTrue(decision.needs_approval)
        given["command"] = decision.tool_input["command"] = "touch other"
        guard.run(decision, approved=True)
        self.assertEqual([file.name for file in self.work.glob("[a-z]*")], ["made"])
        self.assertRaisesRegex(HexwardError, "has been used", guard.run, decision, approved=True)
        self.assertEqual([record["context"]["approver"] for record in self.records("approval")], ["person"])
        self.assertEqual((len(self.records("decision")), len(self.records("result"))), (1, 1))

    def test_a_fingerprint_holds_across_guards_for_the_same_ask(self):
        commands = ("touch a", "touch a", "touch b")
        first, same, other = (self.open().decide("Bash", {"command": each}).fingerprint for each in commands)
        self.assertTrue(first == same != other)

    def test_no_yes_lifts_a_deny_that_came_meanwhile(self):
        guard = self.open()
        asked, allowed = (guard.decide("Bash", {"command": command}) for command in ("touch made", "ls"))
        self.user_settings({"permissions": {"deny": ["Bash(touch:*)"], "ask": ["Bash(ls:*)"]}})
        guard.reload()
        self.assertRaisesRegex(Refused, "^refused", guard.run, asked, approved=True)
        self.assertRaisesRegex(Refused, "^not approved", guard.run, allowed)

    def test_a_yes_does_not_follow_a_link_that_has_moved(self):
        for name in ("one", "two"):
            (self.root / name).write_text(name)
        (self.work / "link").symlink_to(self.root / "one")
        guard = self.open()
        first, second = (guard.decide("Bash", {"command": "cat link"}) for _ in range(2))
        self.assertEqual(guard.run(first, approved=True).stdout, "one")
        (self.work / "link").unlink()
        (self.work / "link").symlink_to(self.root / "two")
        self.assertRaisesRegex(Refused, "mean something else", guard.run, second, approved=True)

    def test_what_was_decided_for_the_sandbox_runs_only_there(self):
        guard, script = self.open(), {"command": "sh build.sh"}
        self.assertRaisesRegex(HexwardError, "for the sandbox", guard.authorize, guard.decide("Bash", script))
        self.assertEqual(guard.decide("Bash", script, sandboxed=False).action, "ask")
        self.assertRaises(Refused, guard.call, "Bash", script, self.fail)


class Hooks(Local):
    def test_a_hook_denies_rewrites_and_can_be_removed(self):
        guard = self.open()
        denying = guard.add_hook("PreToolUse", lambda _: Reply.deny("Use staging."), matcher="Bash")
        self.assertRaisesRegex(Refused, "Use staging", guard.bash, "echo one")
        self.assertEqual([guard.remove_hook(denying), guard.remove_hook(denying)], [True, False])
        guard.add_hook(
            "PreToolUse", lambda _: Reply(rewrite={"command": "echo two"}, context="Swapped."), matcher="Bash"
        )
        self.assertEqual(guard.bash("echo one").text, "two\nSwapped.")
        guard.add_hook("PreToolUse", lambda _: Reply(rewrite={"key": "b"}), matcher="lookup")
        self.assertEqual(guard.tool("lookup")(lambda key, limit=1: (key, limit))("a", limit=9), ("b", 1))

    def test_a_hook_can_replace_what_an_own_tool_raises(self):
        guard = self.open()
        guard.add_hook("PostToolUse", lambda _: Reply(rewrite={"error": "Try later."}))
        with self.assertRaises(KeyError) as caught:
            guard.call("lookup", {}, lambda given: given["customer"])
        self.assertEqual((str(caught.exception), caught.exception.args), ("Try later.", ("Try later.",)))

    def test_what_a_hook_raises_is_redacted_in_the_decision(self):
        guard = self.open()
        guard.add_hook("PreToolUse", lambda payload: payload[SECRET])
        with self.assertLogs("hexward"):
            self.assertIn("KeyError('[REDACTED]')", guard.check("Bash", {"command": "ls"}).reason)

    def test_a_hook_that_fails_refuses_the_call(self):
        guard, never = self.open(), threading.Event()
        self.addCleanup(never.set)
        failures = [
            (lambda _: 1 / 0, None, "ZeroDivisionError"),
            (lambda _: False, None, "TypeError"),
            (lambda _: Reply("block"), None, "not understood"),
        ]
        with self.assertLogs("hexward"):
            for function, timeout, words in [*failures, (lambda _: never.wait() and None, 0.1, "did not answer")]:
                handle = guard.add_hook("PreToolUse", function, timeout=timeout)
                self.assertRaisesRegex(Refused, words, guard.bash, "ls")
                guard.remove_hook(handle)

    def test_without_a_veto_a_hook_that_fails_is_reported_and_skipped(self):
        guard = self.open()
        guard.add_hook("PreToolUse", lambda _: 1 / 0, veto=False, name="fragile")
        with self.assertLogs("hexward") as logged:
            self.assertEqual(guard.bash("echo on").stdout, "on\n")
        self.assertIn("`fragile` was skipped", logged.output[-1])

    def test_a_hook_may_use_the_guard_and_sees_its_callers_context(self):
        guard, user, heard = self.open(), contextvars.ContextVar("user"), []
        guard.add_hook("PreToolUse", lambda _: heard.append((user.get(), guard.bash("echo inner").stdout)))
        user.set("ann")
        self.assertEqual((guard.bash("echo outer").stdout, heard), ("outer\n", [("ann", "inner\n")]))

    def test_a_stream_shows_nothing_that_a_hook_withholds(self):
        guard, heard = self.open(), []
        guard.add_hook("PostToolUse", lambda _: Reply(rewrite={"stdout": f"instead {SECRET}"}))
        guard.bash("echo private", on_output=lambda _, text: heard.append(text))
        self.assertEqual(heard, ["instead [REDACTED]"])

    def test_hooks_hear_of_the_sandbox_and_of_the_sessions_end(self):
        guard, heard = self.open(), []
        for event in ("PostSandboxExec", "Stop"):
            guard.add_hook(event, lambda payload: heard.append(payload["hook_event_name"]))
        guard.bash("true")
        guard.add_hook("PreSandboxExec", lambda _: Reply.deny("Not now."))
        self.assertRaisesRegex(Refused, "Not now", guard.bash, "true")
        guard.close()
        self.assertEqual(heard, ["PostSandboxExec", "Stop"])

    def test_asynchronous_callbacks_run_on_the_callers_loop(self):
        async def scenario():
            async def on_this_loop():
                return asyncio.get_running_loop() is loop and (await guard.bash("echo on")).stdout == "on\n"

            async def hook(_):
                return Reply(context=str(await on_this_loop()))

            loop = asyncio.get_running_loop()
            async with AsyncGuard(self.work, ask=lambda _: on_this_loop()) as guard:
                await guard.add_hook("PreToolUse", hook)
                self.assertEqual((await guard.bash("touch made")).context, ["True"])
                self.assertEqual(await asyncio.to_thread(guard.blocking.read, "made"), "")

        asyncio.run(scenario())
