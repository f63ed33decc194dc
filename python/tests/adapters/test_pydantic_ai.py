import sys

from any_framework import MCP_SERVER, SECRET, Framework, ResumingFramework, bash
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent, BinaryImage, DeferredToolRequests, ModelRetry, Tool, ToolApproved, ToolReturn
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from hexward.pydantic_ai import Guarded


class PydanticAI(ResumingFramework, Framework):
    def model(self, calls):
        def respond(messages, _):
            self.seen = [part for message in messages[2:] for part in message.parts]
            parts = [ToolCallPart(name, arguments, f"call_{index}") for index, (name, arguments) in enumerate(calls)]
            return ModelResponse(parts if len(messages) == 1 else [TextPart("done")])

        return FunctionModel(respond)

    def drive(self, calls, person, meanwhile=None, sandbox_tools=True, **options):
        def own(name):
            def run(text: str) -> str:
                return self.own_tool(name, text)

            return Tool(run, name=name)

        def build():
            return Agent(
                self.model(calls),
                capabilities=[Guarded(self.guard, sandbox_tools=sandbox_tools)],
                output_type=[str, DeferredToolRequests],
                **{"tools": [own(name) for name in ("lookup", "publish", "TaskCreate")], **options},
            )

        agent = build()
        result = agent.run_sync("Go.")
        while isinstance(asks := result.output, DeferredToolRequests):
            answers = {call_id: person(about["prompt"]) for call_id, about in asks.metadata.items()}
            history = ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
            if meanwhile:
                meanwhile()
                agent = build()
            result = agent.run_sync(
                message_history=history, deferred_tool_results=asks.build_results(approvals=answers)
            )
        told = {part.tool_call_id: str(part.content) for part in self.seen if hasattr(part, "tool_call_id")}
        return [told[f"call_{index}"] for index in range(len(calls))]

    def told_besides(self):
        return str([part.content for part in self.seen])

    def test_arguments_that_a_person_changed_are_asked_about_again(self):
        answers = iter([ToolApproved(override_args={"command": "touch b"}), False])
        self.drive([bash("touch a")], lambda prompt: self.prompts.append(prompt) or next(answers))
        self.assertIn("touch b", self.prompts[1])
        self.assertEqual(list(self.work.glob("[ab]")), [])

    def test_an_own_bash_is_not_taken_for_the_sandboxed_one(self):
        def bash_tool(command: str) -> None:
            self.ran.append(command)

        self.drive([bash("ls")], self.person(False), sandbox_tools=False, tools=[Tool(bash_tool, name="bash")])
        self.assertEqual((self.ran, len(self.prompts)), ([], 1))

    def test_errors_and_extra_content_are_redacted_and_images_stay(self):
        image = BinaryImage(b"\x89PNG", media_type="image/png")

        def lookup(text: str):
            if text == "fail":
                raise ModelRetry(f"bad key {SECRET}")
            return ToolReturn("fine", content=[f"key {SECRET}", image])

        told = self.drive([("lookup", {"text": "fail"}), ("lookup", {"text": "a"})], None, tools=[lookup])
        self.assertIn("bad key [REDACTED", told[0])
        self.assertNotIn(SECRET, self.told_besides())
        self.assertIn("image/png", self.told_besides())

    def test_mcp_tools_go_by_their_servers_name_under_any_prefix(self):
        self.user_settings({"permissions": {"allow": ["mcp__db__query"], "deny": ["mcp__db__drop"]}})
        self.guard = self.open()
        server = MCPToolset(StdioTransport(sys.executable, [MCP_SERVER, str(self.work)], keep_alive=False), id="db")
        calls = [("x_query", {"text": SECRET}), ("x_drop", {"text": "a"})]
        told = self.drive(calls, None, toolsets=[server.prefixed("x")])
        self.assertIn("row [REDACTED", told[0])
        self.assertIn("mcp__db__drop", told[1])
        self.assertEqual([file.name for file in self.work.glob("[!.]*")], ["query"])

    def test_a_long_file_is_read_in_pages_and_bad_arguments_are_explained(self):
        (self.work / "long").write_text("".join(f"line {number}\n" for number in range(1, 3001)))
        pages = [{}, {"offset": 2999, "limit": 1}, {"offset": "x"}]
        first, later, bad = self.drive([("read_file", {"file_path": "long", **page}) for page in pages], None)
        self.assertTrue(first.endswith("line 2000\n[The file has 3000 lines.]"))
        self.assertEqual(later, "line 2999\n[The file has 3000 lines.]")
        self.assertIn("`offset` must be", bad)
