import assert from "node:assert/strict";
import { test } from "node:test";

import { generateText, isStepCount, simulateReadableStream, streamText, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { protect, sandboxTools } from "hexward/ai";
import { z } from "zod";

import { SECRET } from "../scratch.js";
import { bash, testAnyFramework, Trial } from "./any-framework.js";

const inputSchema = z.object({ text: z.string() });

function scriptedModel(trial, calls) {
  const respond = ({ prompt }) => {
    trial.heard = JSON.stringify(prompt);
    trial.results = prompt.filter(({ role }) => role === "tool").flatMap(({ content }) => content);
    const made = calls.map(([toolName, input], index) => {
      return { type: "tool-call", toolCallId: `call_${index}`, toolName, input: JSON.stringify(input) };
    });
    const [content, unified] = trial.results.length === 0 ? [made, "tool-calls"] : [[], "stop"];
    return { content, finishReason: { unified }, usage: { inputTokens: {}, outputTokens: {} }, warnings: [] };
  };
  return new MockLanguageModelV4({
    doGenerate: async (request) => respond(request),
    doStream: async (request) => {
      const { content, ...end } = respond(request);
      return { stream: simulateReadableStream({ chunks: [...content, { type: "finish", ...end }] }) };
    },
  });
}

/** With `meanwhile`, the run is stored at an ask, and resumed with new settings on `trial.guard`. */
async function drive(trial, calls, person, { meanwhile, run = generateText, tools, toolApproval, overrides } = {}) {
  const own = ["lookup", "publish", "TaskCreate"].map((name) => {
    return [name, tool({ inputSchema, execute: ({ text }) => trial.ownTool(name, text) })];
  });
  const build = () => {
    const all = { ...sandboxTools(trial.guard), ...Object.fromEntries(own), ...tools };
    return protect(trial.guard, { tools: all, toolApproval });
  };
  const [model, messages] = [scriptedModel(trial, calls), [{ role: "user", content: "Go." }]];
  for (let settings = build(); ; ) {
    const result = await run({ model, messages, stopWhen: isStepCount(3), ...settings, ...overrides });
    const asks = (await result.content).filter((part) => part.type === "tool-approval-request" && !part.isAutomatic);
    if (asks.length === 0) break;
    const content = asks.map(({ approvalId, reason = "" }) => {
      return { type: "tool-approval-response", approvalId, approved: person(reason) };
    });
    messages.push(...JSON.parse(JSON.stringify(await result.responseMessages)), { role: "tool", content });
    if (meanwhile) settings = await meanwhile().then(build);
  }
  return calls.map((_, index) => JSON.stringify(trial.results.find((each) => each.toolCallId === `call_${index}`)));
}

testAnyFramework(drive);

test("a streamed run asks too, and each piece from a streaming tool is redacted", async (t) => {
  const trial = await Trial.start(t);
  const pieces = [];
  const run = async (settings) => {
    const result = streamText(settings);
    for await (const part of result.fullStream) if (part.type === "tool-result") pieces.push(part.output);
    return result;
  };
  const lookup = tool({
    inputSchema,
    async *execute() {
      yield* [`early ${SECRET}`, `late ${SECRET}`];
    },
  });
  const calls = [["lookup", { text: "a" }], bash("touch wanted"), bash("touch other")];
  await drive(trial, calls, trial.person("wanted"), { run, tools: { lookup } });
  assert.deepEqual(trial.files(), ["wanted"]);
  assert.match(pieces.join(), /early \[REDACTED.*late \[REDACTED/);
});

test("a yes holds for a new guard, unless the call has come to mean something else", async (t) => {
  const trial = await Trial.start(t);
  const reopen = (cwd) => async () => void (trial.guard = await trial.open({ cwd }));
  await drive(trial, [bash("touch a")], trial.person("touch"), { meanwhile: reopen(trial.work) });
  assert.deepEqual(trial.files(), ["a"]);
  trial.write("sub/file", "");
  const meanwhile = reopen(`${trial.work}/sub`);
  const [told] = await drive(trial, [bash("touch b")], trial.person("touch"), { meanwhile });
  assert.match(told, /mean something else/);
});

test("an own tool gains nothing by its name, and what it throws is redacted", async (t) => {
  const trial = await Trial.start(t);
  const tools = {
    bash: tool({ inputSchema: z.object({ command: z.string() }), execute: () => trial.ownTool("bash", "") }),
    lookup: tool({ inputSchema, execute: () => Promise.reject(new Error(`bad key ${SECRET}`)) }),
  };
  const calls = [["lookup", { text: "a" }], bash("ls"), ["TaskCreate", { text: "a" }]];
  const [told] = await drive(trial, calls, trial.person(), { tools });
  assert.deepEqual([trial.prompts.length, trial.ran], [2, []]);
  assert.match(told, /bad key \[REDACTED/);
  assert.match(trial.prompts[1], /add TaskCreate to permissions.allow/);
  const decided = trial.records("decision").map((record) => record.tool);
  assert.deepEqual(decided.toSorted(), ["TaskCreate", "bash", "lookup"]);
});

test("the author's approvals can only tighten", async (t) => {
  const trial = await Trial.start(t);
  const lookup = tool({ inputSchema, needsApproval: true, execute: () => trial.ownTool("lookup", "") });
  const toolApproval = { bash: ({ command }) => (command === "mkdir a" ? "denied" : "approved") };
  const calls = [["lookup", { text: "a" }], bash("mkdir a"), bash("touch b"), bash("whoami")];
  const told = await drive(trial, calls, trial.person(), { tools: { lookup }, toolApproval });
  assert.deepEqual([trial.prompts.length, trial.ran, trial.files()], [2, [], []]);
  assert.match(told[3], /refused/);
});

test("a setting that replaces one of the guard's lets nothing through", async (t) => {
  const trial = await Trial.start(t);
  const [asked] = await drive(trial, [bash("touch a")], undefined, { overrides: { toolApproval: () => "approved" } });
  assert.match(asked, /not approved/);
  const tools = { other: tool({ inputSchema, execute: () => trial.ownTool("other", "") }) };
  await drive(trial, [["other", { text: "a" }]], undefined, { overrides: { tools } });
  assert.deepEqual([trial.ran, trial.files()], [[], []]);
});

test("a hook can end the run", async (t) => {
  const trial = await Trial.start(t);
  const hook = { type: "command", command: `echo '{"continue": false, "stopReason": "Enough."}'` };
  trial.userSettings({ hooks: { PostToolUse: [{ hooks: [hook] }] } });
  trial.guard = await trial.open();
  const settings = { prompt: "Go.", ...protect(trial.guard, { tools: sandboxTools(trial.guard) }) };
  await generateText({ model: scriptedModel(trial, [bash("echo a")]), ...settings });
  const model = scriptedModel(trial, [bash("mkdir b")]);
  await assert.rejects(generateText({ model, ...settings }), { code: "halted" });
  assert.deepEqual(trial.files(), []);
});

test("the guide's example works", async (t) => {
  const trial = await Trial.start(t);
  await trial.example("hexward/ai", { model: scriptedModel(trial, [bash("touch a")]), confirm: trial.person("touch") });
  assert.deepEqual(trial.files(), ["a"]);
});
