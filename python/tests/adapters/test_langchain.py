import asyncio

from any_framework import SECRET, Framework, ResumingFramework, bash
from deepagents.backends import LocalShellBackend
from deepagents.middleware import FilesystemMiddleware
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from hexward import Unsupported
from hexward.deepagents import create_deep_agent
from hexward.langchain import GuardMiddleware, sandbox_tools


class Model(GenericFakeChatModel):
    seen: list

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *rest, **options):
        self.seen.extend(messages)
        return super()._generate(messages, *rest, **options)


def turn(calls, first=0):
    made = [{"name": name, "args": args, "id": f"call_{index}"} for index, (name, args) in enumerate(calls, first)]
    return AIMessage("", tool_calls=made)


class Graph(ResumingFramework):
    awaits = False

    def own(self, name):
        @tool(name, description="An own tool.")
        def run(text: str) -> str:
            return self.own_tool(name, text)

        return run

    def drive(self, calls, person, meanwhile=None, later=(), **options):
        model = Model(messages=iter([turn(calls), *later, "done"]), seen=[])
        tools = [self.own(name) for name in ("lookup", "publish", "TaskCreate")]
        options = {"tools": tools, "checkpointer": InMemorySaver(), **options}
        agent, start = self.build(model, **options), {"messages": [("user", "Go.")]}
        config = {"configurable": {"thread_id": "1"}}
        while True:
            result = asyncio.run(agent.ainvoke(start, config)) if self.awaits else agent.invoke(start, config)
            if not (asks := result.get("__interrupt__")):
                break
            answers = {ask.id: person(ask.value["action_requests"][0]["description"]) for ask in asks}
            start = Command(
                resume={key: {"decisions": [{"type": "approve" if yes else "reject"}]} for key, yes in answers.items()}
            )
            if meanwhile:
                meanwhile()
                agent = self.build(model, **options)
        told = {each.tool_call_id: each.text for each in model.seen if isinstance(each, ToolMessage)}
        return [told[call_id] for call_id in sorted(told)]

    def test_an_awaited_run_asks_too(self):
        self.awaits = True
        self.test_a_yes_runs_the_call_that_was_shown_and_a_no_does_not()

    def test_without_a_checkpointer_an_ask_is_a_refusal(self):
        [told] = self.drive([bash("touch a")], None, checkpointer=None)
        self.assertIn("not approved", told)

    def test_an_own_read_file_is_not_taken_for_the_guards(self):
        self.drive([("read_file", {"text": "a"})], self.person(False), tools=[self.own("read_file")])
        self.assertEqual((len(self.prompts), self.ran), (1, []))

    def test_a_message_inside_a_command_is_redacted(self):
        @tool(description="An own tool.")
        def lookup(runtime: ToolRuntime) -> Command:
            return Command(update={"messages": [ToolMessage(f"key {SECRET}", tool_call_id=runtime.tool_call_id)]})

        [told] = self.drive([("lookup", {})], None, tools=[lookup])
        self.assertIn("key [REDACTED", told)


class LangChain(Graph, Framework):
    def build(self, model, tools, **options):
        tools = [*sandbox_tools(self.guard), *tools]
        return create_agent(model, tools=tools, middleware=[GuardMiddleware(self.guard)], **options)


class DeepAgents(Graph, Framework):
    def build(self, model, **options):
        return create_deep_agent(self.guard, model, **options)

    def drive(self, calls, *rest, **options):
        return super().drive([("execute" if name == "bash" else name, args) for name, args in calls], *rest, **options)

    def test_subagents_are_guarded_and_can_ask(self):
        for name in ("general-purpose", "helper"):
            with self.subTest(name):
                self.prompts.clear()
                inner = [("execute", {"command": f"touch {name}"}), ("publish", {"text": "a"})]
                told = self.drive(
                    [("task", {"subagent_type": name, "description": "Work."})],
                    lambda prompt: self.prompts.append(prompt) or "touch" in prompt,
                    later=[turn(inner, 1), "helped"],
                    subagents=[{"name": "helper", "description": "Helps.", "system_prompt": "Help."}],
                )
                self.assertEqual((len(self.prompts), self.ran, told[0]), (2, [], "helped"))
                self.assertTrue((self.work / name).exists())

    def test_searches_see_only_what_the_sandbox_shows(self):
        for name in ("src/a.py", "private/b.py"):
            (self.work / name).parent.mkdir()
            (self.work / name).write_text(f"needle {SECRET}\n")
        grep = ("grep", {"pattern": "needle", "glob": "*.py", "output_mode": "content"})
        listed, found, lines = self.drive([("ls", {"path": "/"}), ("glob", {"pattern": "**/*.py"}), grep], None)
        self.assertIn(f"{self.work}/src", listed)
        self.assertIn("src/a.py", found)
        self.assertIn("needle [REDACTED", lines)
        self.assertNotIn("b.py", lines)

    def test_edits_and_deletions_can_be_taken_back(self):
        for name in "ab":
            (self.work / name).write_text("old")
        edit = ("edit_file", {"file_path": f"{self.work}/a", "old_string": "old", "new_string": "new"})
        self.drive([edit], self.person(True), later=[turn([("delete", {"file_path": f"{self.work}/b"})], 1)])
        self.assertEqual([file.read_text() for file in self.work.glob("[ab]")], ["new"])
        self.guard.undo(whole_session=True)
        self.assertEqual([file.read_text() for file in self.work.glob("[ab]")], ["old", "old"])

    def test_memory_is_read_and_a_long_result_is_set_aside_outside_the_project(self):
        (self.work / "AGENTS.md").write_text("Be brief.")
        [told] = self.drive([bash("seq 50000")], None, memory=[f"{self.work}/AGENTS.md", f"{self.work}/none.md"])
        self.assertIn("/.deepagents/large_tool_results/", told)
        self.assertIn("Read", [each["context"]["tool"] for each in self.records("decision")])

    def test_an_unguarded_backend_is_rejected(self):
        backend = LocalShellBackend(self.work, virtual_mode=False)
        for options in ({"backend": backend}, {"middleware": [FilesystemMiddleware(backend=backend)]}):
            with self.assertRaises(Unsupported):
                self.build(Model(messages=iter([]), seen=[]), **options)
