import asyncio
import json
import sys
from pathlib import Path
from unittest import mock

from any_framework import SECRET, AnyFramework, Framework, bash
from claude_agent_sdk import (
    AgentDefinition,
    ClaudeAgentOptions,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
    create_sdk_mcp_server,
    query,
    tool,
)

from hexward import Unsupported
from hexward.claude_agent_sdk import protect

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "crates/hexward-cli/tests/hosts"))

import mock_model

NAMES = {"bash": "mcp__hexward__Bash", "read_file": "mcp__hexward__Read", "write_file": "mcp__hexward__Write"}
NAMES |= {name: f"mcp__own__{name}" for name in ("lookup", "publish")}


def start_model(calls, home):
    """The script, and the environment that points the client at it."""
    script = mock_model.Script([{"tool": NAMES.get(name, name), "input": arguments} for name, arguments in calls])
    return script, {
        "ANTHROPIC_BASE_URL": mock_model.serve(script, home / "requests"),
        "ANTHROPIC_API_KEY": "none",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "CLAUDE_CODE_TMPDIR": str(home),
    }


class ClaudeAgentSDK(AnyFramework, Framework):
    def drive(self, calls, person, **options):
        def own(name):
            @tool(name, "An own tool.", {"text": str})
            async def run(arguments):
                text = self.own_tool(name, arguments["text"])
                return {"content": [{"type": "text", "text": text}], "is_error": "fail" in text}

            return run

        async def can_use_tool(name, arguments, context):
            answer = person(context.title)
            if isinstance(answer, bool):
                return PermissionResultAllow() if answer else PermissionResultDeny()
            return answer

        async def run():
            servers = {"own": create_sdk_mcp_server("own", tools=[own("lookup"), own("publish")])}
            given = ClaudeAgentOptions(env=env, mcp_servers=servers, can_use_tool=person and can_use_tool, **options)
            async for _ in query(prompt=mock_model.PROMPT, options=protect(self.guard, given)):
                pass

        script, env = start_model(calls, self.home)
        asyncio.run(run())
        return [json.dumps(result) for result in script.results.values()]

    def told_besides(self):
        return (self.home / "requests").read_text()

    def test_the_clients_own_rules_are_no_yes_and_its_own_tools_are_gone(self):
        calls = [bash("touch a"), ("publish", {"text": "a"}), ("Bash", {"command": "mkdir b"})]
        told = self.drive(
            calls, None, allowed_tools=["Bash", "mcp__hexward", "mcp__own"], permission_mode="acceptEdits"
        )
        self.assertTrue(all("not approved" in each for each in told[:2]), told)
        self.assertEqual((self.ran, list(self.work.glob("[ab]"))), ([], []))
        offered = {
            each["name"] for line in self.told_besides().splitlines() for each in json.loads(line).get("tools", [])
        }
        self.assertEqual(offered & {"Bash", "Monitor", "Read", "Write", "Edit", "Grep", "Glob"}, set())
        self.assertIn("mcp__hexward__Bash", offered)

    def test_the_authors_limits_hooks_and_edits_hold(self):
        async def no_folders(event, *_):
            action = "deny" if event["tool_name"] == "Bash" and "mkdir" in event["tool_input"]["command"] else "allow"
            return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": action}}

        def person(prompt):
            self.prompts.append(prompt)
            return PermissionResultAllow(updated_input={"command": "touch edited"})

        calls = [bash("mkdir a"), ("write_file", {"file_path": "b", "content": ""}), bash("touch c")]
        hooks = {"PreToolUse": [HookMatcher("Bash", [no_folders])]}
        self.drive(calls, person, disallowed_tools=["Write"], hooks=hooks)
        self.assertEqual([file.name for file in self.work.glob("[!.]*")], ["edited"])
        self.assertIn("touch edited", self.prompts[1])
        with self.assertRaisesRegex(Unsupported, "hexward's settings"):
            protect(self.guard, ClaudeAgentOptions(disallowed_tools=["Bash(rm:*)"]))

    def test_a_secret_in_an_error_does_not_reach_the_model(self):
        self.drive([("lookup", {"text": "fail secret"})], None)
        self.assertEqual(len(self.ran), 1)
        self.assertFalse(SECRET in self.told_besides())

    def test_a_subagent_that_names_bash_gets_the_guards(self):
        def pending(script, request):
            index = int("You are the helper." in json.dumps(request.get("system")))
            is_due = request.get("tools") and f"call_{index}" not in script.results
            return (f"call_{index}", script.calls[index]) if is_due else ("end", None)

        task = {"subagent_type": "helper", "description": "Help", "prompt": "Help.", "run_in_background": False}
        helper = AgentDefinition("Helps.", "You are the helper.", tools=["Bash"])
        with mock.patch.object(mock_model.Script, "pending", pending):
            self.drive([("Agent", task), bash("touch a")], self.person(True), agents={"helper": helper})
        self.assertIn("touch a", *self.prompts)
        self.assertTrue((self.work / "a").exists())
