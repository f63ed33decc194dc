import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { createSdkMcpServer, query, tool } from "@anthropic-ai/claude-agent-sdk";
import { protect } from "hexward/claude-agent-sdk";
import { z } from "zod";

import { SECRET } from "../scratch.js";
import { bash, REPOSITORY, testAnyFramework, Trial } from "./any-framework.js";

const NAMES = {
  bash: "mcp__hexward__Bash",
  read_file: "mcp__hexward__Read",
  write_file: "mcp__hexward__Write",
  lookup: "mcp__own__lookup",
  publish: "mcp__own__publish",
};
const MODEL = `
import json, pathlib, signal, sys
sys.path.insert(0, sys.argv[1])
import mock_model
mock_model.PROMPT = "Run the tests."
print(mock_model.serve(mock_model.Script(json.loads(sys.argv[2])), pathlib.Path(sys.argv[3])), flush=True)
signal.pause()
`;

/** Points the client at a scripted model, and gives the file of the requests to that. */
async function startModel(trial, calls) {
  const script = JSON.stringify(calls.map(([name, input]) => ({ tool: NAMES[name] ?? name, input })));
  const [folder, log] = [join(REPOSITORY, "crates/hexward-cli/tests/hosts"), join(trial.root, "requests")];
  Object.assign(process.env, {
    ANTHROPIC_BASE_URL: (await trial.start("python3", ["-Bc", MODEL, folder, script, log]).lines.next()).value,
    ANTHROPIC_API_KEY: "none",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    CLAUDE_CODE_MAX_RETRIES: "0",
    CLAUDE_CODE_TMPDIR: trial.home,
  });
  assert.match(process.env.ANTHROPIC_BASE_URL, /^http:\/\/127\.0\.0\.1:/);
  return log;
}

async function drive(trial, calls, person, options) {
  const log = await startModel(trial, calls);
  const tools = ["lookup", "publish"].map((name) =>
    tool(name, "An own tool.", { text: z.string() }, async ({ text }) => {
      return { content: [{ type: "text", text: trial.ownTool(name, text) }], isError: text.includes("fail") };
    }),
  );
  const canUseTool = async (_, updatedInput, { title }) =>
    person(title) ? { behavior: "allow", updatedInput } : { behavior: "deny", message: "" };
  const mcpServers = { own: createSdkMcpServer({ name: "own", tools }) };
  const guarded = protect(trial.guard, { mcpServers, canUseTool: person && canUseTool, ...options });
  const told = [];
  for await (const { type, message } of query({ prompt: "Run the tests.", options: guarded })) {
    if (type === "user") told.push(JSON.stringify(message.content));
  }
  trial.heard = fs.readFileSync(log, "utf8");
  return told;
}

testAnyFramework(drive);

test("the client's own rules are no yes, its own tools are gone, and the author's limits hold", async (t) => {
  const trial = await Trial.start(t);
  const noFolders = async ({ tool_name, tool_input }) => {
    const permissionDecision = tool_name === "Bash" && tool_input.command === "mkdir c" ? "deny" : "allow";
    return { hookSpecificOutput: { hookEventName: "PreToolUse", permissionDecision } };
  };
  const calls = [bash("touch a"), ["publish", { text: "a" }], ["Bash", { command: "mkdir b" }], bash("mkdir c")];
  await drive(trial, calls, undefined, {
    allowedTools: ["Bash", "mcp__hexward", "mcp__own"],
    disallowedTools: ["Write"],
    hooks: { PreToolUse: [{ matcher: "Bash", hooks: [noFolders] }] },
  });
  assert.deepEqual([trial.ran, trial.files()], [[], []]);
  const offered = JSON.parse(trial.heard.trim().split("\n").at(-1)).tools.map(({ name }) => name);
  const suspects = offered.filter((name) => /^(Bash|Monitor|Read|Write|Edit|Grep|Glob|mcp__hexward.*)$/.test(name));
  assert.deepEqual(suspects.toSorted(), ["mcp__hexward__Bash", "mcp__hexward__Edit", "mcp__hexward__Read"]);
  assert.throws(() => protect(trial.guard, { disallowedTools: ["Bash(rm:*)"] }), /hexward's settings/);
});

test("a secret in an error does not reach the model", async (t) => {
  const trial = await Trial.start(t);
  await drive(trial, [["lookup", { text: "fail secret" }]]);
  assert.deepEqual([trial.ran.length, trial.heard.includes(SECRET)], [1, false]);
});

test("the guide's example works", async (t) => {
  const trial = await Trial.start(t);
  await startModel(trial, [bash("touch a")]);
  await trial.example("hexward/claude-agent-sdk", { confirm: trial.person("touch") });
  assert.deepEqual(trial.files(), ["a"]);
});
