"""Each Python example in the guide runs, with a model that makes one call which asks."""

import asyncio
import contextlib
import io
import os
import re
from pathlib import Path

import test_claude_agent_sdk as claude
import test_langchain as langchain
import test_openai_agents as openai
from any_framework import Framework, bash
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

GUIDE = Path(__file__).resolve().parents[3] / "docs/guide/frameworks.md"
CALL = bash("touch a")


class Guide(Framework):
    def check(self, module, model=None):
        blocks = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)
        [code] = [block for block in blocks if f"from hexward.{module} " in block]
        # A `run_sync` leaves its loop behind, unfit for another framework's.
        self.addCleanup(asyncio.set_event_loop, None)
        with contextlib.chdir(self.root), contextlib.redirect_stdout(io.StringIO()):
            code = code.replace("Run the tests.", claude.mock_model.PROMPT)
            exec(code, {"model": model, "confirm": self.person(True)})  # noqa: S102
        self.assertIn("touch a", *self.prompts)
        self.assertTrue((self.work / "a").exists())

    def test_claude_agent_sdk(self):
        os.environ.update(claude.start_model([CALL], self.home)[1])
        self.check("claude_agent_sdk")

    def test_openai_agents(self):
        self.check("openai_agents", openai.ScriptedModel([openai.turn([CALL]), [openai.assistant_message("done")]]))

    def test_langchain(self):
        self.check("langchain", langchain.Model(messages=iter([langchain.turn([CALL]), "done"]), seen=[]))

    def test_deepagents(self):
        turns = [langchain.turn([("execute", CALL[1])]), "done"]
        self.check("deepagents", langchain.Model(messages=iter(turns), seen=[]))

    def test_pydantic_ai(self):
        parts = iter([ToolCallPart(*CALL), TextPart("done")])
        self.check("pydantic_ai", FunctionModel(lambda *_: ModelResponse([next(parts)])))

    def test_the_package_alone_imports_no_framework(self):
        script = "import sys, hexward; print(*sys.modules)"
        loaded = {name.partition(".")[0] for name in self.python(script).stdout.read().split()}
        self.assertIn("hexward", loaded)
        self.assertFalse(loaded & {"agents", "claude_agent_sdk", "deepagents", "langchain", "langgraph", "pydantic"})
