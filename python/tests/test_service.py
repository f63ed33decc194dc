"""A guard that points at a real `hexward serve`."""

import asyncio
import json
import urllib.request

from either_guard import EitherGuard
from scratch import RULES, Scratch, wait_until

from hexward import Guard, HexwardError, Refused, Unavailable, Unsupported


class Service(EitherGuard, Scratch):
    def setUp(self):
        super().setUp()
        self.token = self.hexward("tenant", "add", "acme", "--worktree", self.work)
        self.admin = self.hexward("tenant", "token", "acme", "--role", "admin")
        self.service, self.url = self.serve()
        for action, patterns in RULES["permissions"].items():
            self.as_admin("/v1/rules", {"action": action, "pattern": patterns[0]})

    def open(self, **options):
        """As the admin, who may choose a mode and undo, and who has nobody to ask."""
        guard = Guard(url=self.url, **{"token": self.admin, **options})
        self.addCleanup(guard.close)
        return guard

    def as_admin(self, path, body=None):
        headers = {"Authorization": f"Bearer {self.admin}", "Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    def waiting_asks(self):
        return self.as_admin("/v1/approvals?state=waiting")["approvals"]

    def test_the_services_approvers_answer_and_a_cancelled_ask_is_withdrawn(self):
        guard = self.open(token=self.token).aio

        async def asked(command):
            decision = await guard.decide("Bash", {"command": command})
            self.assertEqual((decision.action, decision.needs_approval), ("ask", False))
            task = asyncio.create_task(guard.run(decision))
            [ask] = await asyncio.to_thread(wait_until, self.waiting_asks)
            return task, f"/v1/approvals/{ask['id']}"

        async def scenario():
            task, ask = await asked("touch approved")
            self.as_admin(ask, {"approve": True})
            await task
            task, ask = await asked("touch refused")
            self.as_admin(ask, {"approve": False, "comment": "not today"})
            with self.assertRaisesRegex(Refused, "not today"):
                await task
            task, _ = await asked("touch cancelled")
            task.cancel()
            await asyncio.wait([task])
            wait_until(lambda: not self.waiting_asks())

        asyncio.run(scenario())
        self.assertEqual([file.name for file in self.work.glob("[a-z]*")], ["approved"])

    def test_what_cannot_work_says_so(self):
        guard = self.open()
        for option in ({"ask": print}, {"settings": "mine.json"}, {"backend": "docker"}):
            self.assertRaisesRegex(Unsupported, f"`{next(iter(option))}` does not work", self.open, **option)
        self.assertRaises(Unsupported, guard.add_hook, "PreToolUse", print)
        self.assertRaises(Unsupported, guard.reload)
        self.assertRaises(Unsupported, guard.run, guard.decide("Bash", {"command": "touch a"}), approved=True)
        self.assertRaisesRegex(HexwardError, "Bearer TOKEN", self.open, token="wrong")
        self.assertRaisesRegex(HexwardError, "needs a `token`", self.open, token=None)
        self.assertRaisesRegex(HexwardError, "looser mode", self.open, token=self.token, mode="accept_all")
        guard.close()
        self.assertTrue(self.as_admin(f"/v1/sessions/{guard.session}")["ended_at"])

    def test_a_service_that_dies_refuses_every_call(self):
        guard = self.open()
        self.assertRaises(Unavailable, guard.bash, self.sleeper, on_output=lambda *_: self.service.kill())
        self.assertRaises(Unavailable, guard.read, "a.txt")
