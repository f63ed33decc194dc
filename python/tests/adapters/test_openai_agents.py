import asyncio
import sys

from agents import Agent, RunConfig, Runner, RunState, ShellTool, function_tool, handoff, set_tracing_disabled
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call
from any_framework import MCP_SERVER, SECRET, Framework, ResumingFramework, bash

from hexward import Unsupported
from hexward.openai_agents import Guarded

set_tracing_disabled(True)


def turn(calls, first=0):
    def item(call_id, name, arguments):
        if name != "shell":
            return function_call(name, arguments, call_id=call_id)
        return {"type": "shell_call", "id": call_id, "call_id": call_id, "status": "completed", "action": arguments}

    return [item(f"call_{index}", *call) for index, call in enumerate(calls, first)]


def told_by(model):
    outputs = {item["call_id"]: str(item["output"]) for item in model.calls[-1].input if "output" in item}
    return [outputs[call_id] for call_id in sorted(outputs)]


class OpenAIAgents(ResumingFramework, Framework):
    streams = False

    def own(self, name, **options):
        def run(text: str) -> str:
            return self.own_tool(name, text)

        return function_tool(run, name_override=name, **options)

    def build(self, model, **options):
        self.guarded = Guarded(self.guard)
        own = [self.own(name) for name in ("lookup", "publish", "TaskCreate")]
        tools = [*self.guarded.sandbox_tools(), self.guarded.shell_tool(), *own]
        return self.guarded.protect(Agent(name="coder", model=model, **{"tools": tools, **options}))

    async def run_once(self, agent, start):
        if not self.streams:
            return await Runner.run(agent, start, run_config=RunConfig(tracing_disabled=True))
        result = Runner.run_streamed(agent, start)
        async for _ in result.stream_events():
            pass
        return result

    async def run_all(self, agent, person, rebuild=None, **approval):
        result = await self.run_once(agent, "Go.")
        while result.interruptions:
            answers = {item.call_id: person(self.guarded.prompt(item)) for item in result.interruptions}
            state = result.to_state()
            if rebuild:
                agent = rebuild()
                state = await RunState.from_string(agent, state.to_string())
            for item in state.get_interruptions():
                if answers[item.call_id]:
                    state.approve(item, **approval)
                else:
                    state.reject(item, rejection_message="not approved")
            result = await self.run_once(agent, state)

    def drive(self, calls, person, meanwhile=None, **options):
        model = ScriptedModel([turn(calls), [assistant_message("done")]])
        rebuild = meanwhile and (lambda: meanwhile() or self.build(model, **options))
        asyncio.run(self.run_all(self.build(model, **options), person, rebuild))
        return told_by(model)

    def test_a_streamed_run_asks_too(self):
        self.streams = True
        self.test_a_yes_runs_the_call_that_was_shown_and_a_no_does_not()

    def test_the_shell_tool_runs_each_command_in_the_sandbox_until_one_is_refused(self):
        (self.work / "build.sh").write_text(f"echo built > {self.home}/outside\n")
        commands = [f"echo {SECRET}", "touch a", "bash build.sh", "whoami", "mkdir b"]
        [told] = self.drive([("shell", {"commands": commands})], self.person(True), lambda: None)
        self.assertRegex(told, r"REDACTED.*(Read-only|Permission denied).*Bash\(whoami.*not run")
        self.assertEqual((len(self.prompts), [file.name for file in self.work.glob("[ab]")]), (1, ["a"]))

    def test_always_approve_is_no_yes_to_a_later_command(self):
        model = ScriptedModel([turn([bash("touch a")]), turn([bash("touch b")], 1), [assistant_message("done")]])
        asyncio.run(self.run_all(self.build(model), self.person(True), always_approve=True))
        self.assertEqual([file.name for file in self.work.glob("[ab]")], ["a"])
        self.assertIn("not approved", told_by(model)[1])

    def test_a_tools_own_need_for_approval_stays(self):
        self.drive([("lookup", {"text": "a"})], self.person(False), tools=[self.own("lookup", needs_approval=True)])
        self.assertEqual((self.prompts, self.ran), ([None], []))

    def test_an_own_bash_is_not_taken_for_the_sandboxed_one(self):
        self.drive([("bash", {"text": "ls"})], self.person(False), tools=[self.own("bash")])
        self.assertEqual((len(self.prompts), self.ran), (1, []))

    def test_clones_handoffs_and_agents_as_tools_are_guarded(self):
        def helper(name, number):
            script = [turn([("publish", {"text": name})], number), [assistant_message("done")]]
            return Agent(name=name, model=ScriptedModel(script), tools=[self.own("publish")])

        script = [turn([("consult", {"input": "a"})]), turn([("transfer_to_second", {})], 1)]
        tools = [helper("first", 2).as_tool("consult", "Consults.")]
        agent = self.build(ScriptedModel(script)).clone(tools=tools, handoffs=[handoff(helper("second", 3))])
        asyncio.run(self.run_all(agent, lambda prompt: self.prompts.append(prompt) or "first" in prompt))
        self.assertEqual((len(self.prompts), self.ran), (2, [("publish", "first")]))

    def test_a_tool_that_cannot_be_guarded_is_rejected(self):
        with self.assertRaisesRegex(Unsupported, "shell_tool"):
            self.build(None, tools=[ShellTool(executor=lambda request: "")])

    def test_local_mcp_servers_are_guarded(self):
        self.user_settings({"permissions": {"allow": ["mcp__db__query"], "deny": ["mcp__db__drop"]}})
        self.guard = self.open()
        calls = [(name, {"text": SECRET}) for name in ("query", "drop", "insert")]
        model = ScriptedModel([turn(calls), [assistant_message("done")]])

        async def run():
            start = {"command": sys.executable, "args": [MCP_SERVER, str(self.work)]}
            async with MCPServerStdio(start, name="db", client_session_timeout_seconds=60) as server:
                await self.run_all(self.build(model, mcp_servers=[server]), self.person(True))

        asyncio.run(run())
        self.assertIn("row [REDACTED", told_by(model)[0])
        self.assertIn("mcp__db__drop", told_by(model)[1])
        self.assertEqual(sorted(file.name for file in self.work.glob("[!.]*")), ["insert", "query"])
