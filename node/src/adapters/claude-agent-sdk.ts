/**
 * Guards an agent of the Claude Agent SDK.
 *
 *     for await (const message of query({ prompt, options: protect(guard, {}) })) console.log(message);
 */

import { isDeepStrictEqual } from "node:util";

import {
  type AgentDefinition,
  type CanUseTool,
  createSdkMcpServer,
  type HookCallback,
  type HookCallbackMatcher,
  type HookEvent,
  type Options,
  type PostToolUseFailureHookInput,
  type PostToolUseHookInput,
  type PreToolUseHookInput,
  type SyncHookJSONOutput,
  tool as mcpTool,
} from "@anthropic-ai/claude-agent-sdk";
import { z } from "zod";

import { HexwardError } from "../errors.js";
import type { Guard } from "../guard.js";
import type { Abortable, Decision } from "../types.js";
import {
  type Call,
  Failure,
  Gate,
  Held,
  type Input,
  isHalt,
  SANDBOX_TOOLS,
  sandboxCall,
  type SandboxTool,
} from "./gate.js";

const SERVER = "hexward";
const TOOLS: SandboxTool[] = Object.values(SANDBOX_TOOLS);
const REPLACEMENTS = new Map(TOOLS.map(({ ruleName }) => [ruleName, `mcp__${SERVER}__${ruleName}`]));
const REPLACED = new Map(TOOLS.map((tool) => [replacement(tool.ruleName), tool]));
const SEARCHES = ["Grep", "Glob"];
const SHELLS = ["Bash", "Monitor", "PowerShell"];
const DIALOGUES = ["AskUserQuestion", "EnterPlanMode", "ExitPlanMode"];
const DAY = 24 * 60 * 60;

type After = PostToolUseHookInput | PostToolUseFailureHookInput;

/**
 * A copy of the options under which the guard decides every call, and asks go to their `canUseTool`.
 *
 * The client would run Bash, Read, Write and Edit outside the sandbox, so the guard's own tools take their place.
 */
export function protect(guard: Guard, options: Options = {}): Options {
  const { tools, agents, mcpServers = {}, disallowedTools = [] } = options;
  if (SERVER in mcpServers) throw new HexwardError("unsupported", `the MCP server named "${SERVER}" is the guard's`);
  const session = new Session(guard, options.canUseTool);
  const withheld = renamed(disallowedTools);
  const offered = TOOLS.filter(
    ({ ruleName }) => !withheld.includes(replacement(ruleName)) && (!Array.isArray(tools) || tools.includes(ruleName)),
  );
  const server = createSdkMcpServer({ name: SERVER, tools: offered.map((tool) => session.sandboxTool(tool)) });
  const hooksOf = (event: HookEvent, own: HookCallback): HookCallbackMatcher[] => [
    ...(options.hooks?.[event] ?? []).map(forReplacements),
    { hooks: [own], timeout: DAY, onFailure: "block" },
  ];
  return {
    ...options,
    cwd: options.cwd ?? (guard.isRemote ? undefined : guard.cwd),
    mcpServers: { ...mcpServers, [SERVER]: server },
    // A search by the client would read files that the sandbox hides.
    disallowedTools: [...new Set([...disallowedTools, ...REPLACEMENTS.keys(), ...SHELLS, ...SEARCHES])],
    agents: agents && Object.fromEntries(Object.entries(agents).map(([name, each]) => [name, withReplacements(each)])),
    hooks: {
      ...options.hooks,
      PreToolUse: hooksOf("PreToolUse", (event, _, { signal }) => session.before(event as PreToolUseHookInput, signal)),
      PostToolUse: hooksOf("PostToolUse", (event) => session.after(event as After)),
      PostToolUseFailure: hooksOf("PostToolUseFailure", (event) => session.after(event as After)),
      PostToolBatch: hooksOf("PostToolBatch", () => session.stopIfHalted()),
    },
  };
}

class Session {
  readonly #gate: Gate;
  readonly #isRemote: boolean;
  readonly #canUseTool: CanUseTool | undefined;
  /** Calls of the guard's tools that have passed the hook, by their id. */
  readonly #cleared = new Held<{ call: Call; decision: Decision; isApproved: boolean }>();
  readonly #permits = new Held<Decision>();
  #halt: string | undefined;

  constructor(guard: Guard, canUseTool: CanUseTool | undefined) {
    this.#gate = new Gate(guard);
    this.#isRemote = guard.isRemote;
    this.#canUseTool = canUseTool;
  }

  sandboxTool(tool: SandboxTool): ReturnType<typeof mcpTool<any>> {
    const shape = Object.fromEntries([
      ...tool.texts.map((name) => [name, z.string()]),
      ...tool.numbers.map((name) => [name, z.number().int().min(1).optional()]),
    ]);
    const run = async (input: Input, extra: unknown) => {
      try {
        const call = sandboxCall(tool, input);
        // A tool of an MCP server is not told its call's id, so it takes the latest equal call.
        const [id = ""] = [...this.#cleared].findLast(([, each]) => isDeepStrictEqual(each.call, call)) ?? [];
        const cleared = this.#cleared.take(id);
        const decision = cleared?.decision ?? (await this.#gate.decide(call));
        const text = await this.#gate.run(decision, cleared?.isApproved ?? false, input, extra as Abortable);
        return { content: [{ type: "text" as const, text }] };
      } catch (error) {
        return { content: [{ type: "text" as const, text: this.#noting(error) }], isError: true };
      }
    };
    return mcpTool<any>(tool.ruleName, tool.description, shape, run, { alwaysLoad: true });
  }

  async before(event: PreToolUseHookInput, signal: AbortSignal): Promise<SyncHookJSONOutput> {
    try {
      return { hookSpecificOutput: { hookEventName: "PreToolUse", ...(await this.#clear(event, signal)) } };
    } catch (error) {
      const denial = { permissionDecision: "deny" as const, permissionDecisionReason: this.#noting(error) };
      return { hookSpecificOutput: { hookEventName: "PreToolUse", ...denial } };
    }
  }

  async after(event: After): Promise<SyncHookJSONOutput> {
    const permit = this.#permits.take(event.tool_use_id);
    try {
      return permit ? await this.#finish(event, permit) : {};
    } catch (error) {
      // Only the end of the run keeps the output from the model.
      this.#halt = messageOf(error);
      return {};
    }
  }

  /** The last step before the model hears of a turn's calls, and the only one that follows them all. */
  async stopIfHalted(): Promise<SyncHookJSONOutput> {
    const stopReason = this.#halt;
    this.#halt = undefined;
    return stopReason === undefined ? {} : { continue: false, stopReason };
  }

  #noting(error: unknown): string {
    if (isHalt(error)) this.#halt = error.message;
    return messageOf(error);
  }

  /** Decides the call and gets the person's answer. Throws unless it may run. */
  async #clear(event: PreToolUseHookInput, signal: AbortSignal) {
    const { tool_name: name, tool_use_id: id, permission_mode: mode } = event;
    if (SHELLS.includes(name)) {
      throw new Failure(`refused: ${name} would run outside the sandbox; use ${replacement("Bash")}`);
    }
    const settled = await this.#settle(event, event.tool_input as Input, signal);
    const { call, decision, isApproved } = settled;
    let { input } = settled;
    if (!REPLACED.has(name)) {
      const permit = await this.#gate.authorize(decision, isApproved, { signal });
      this.#permits.set(id, permit);
      if (permit.rewritten) input = permit.toolInput;
    } else if (decision.action === "deny" || (this.#gate.needsPerson(decision) && !isApproved)) {
      await this.#gate.authorize(decision, false);
    } else {
      this.#cleared.set(id, { call, decision, isApproved });
    }
    const isClientsTurn = DIALOGUES.includes(name) || (mode === "plan" && decision.toolName !== "Read");
    return {
      ...(input !== event.tool_input && { updatedInput: input }),
      ...(!isClientsTurn && { permissionDecision: "allow" as const }),
    };
  }

  /** Asks from here, since the client's modes and rules could answer in the person's place. */
  async #settle(
    event: PreToolUseHookInput,
    input: Input,
    signal: AbortSignal,
  ): Promise<{ input: Input; call: Call; decision: Decision; isApproved: boolean }> {
    const tool = REPLACED.get(event.tool_name);
    const cwd = this.#isRemote ? undefined : event.cwd;
    const call = tool ? sandboxCall(tool, input) : { tool: event.tool_name, input, cwd };
    const decision = await this.#gate.decide(call);
    if (!this.#gate.needsPerson(decision) || !this.#canUseTool || event.permission_mode === "dontAsk") {
      return { input, call, decision, isApproved: false };
    }
    const [title, id] = [decision.prompt ?? undefined, event.tool_use_id];
    const about = { signal, title, decisionReason: title, toolUseID: id, requestId: id, agentID: event.agent_id };
    let answer;
    try {
      answer = await this.#canUseTool(decision.toolName, structuredClone(decision.toolInput), about);
    } catch (cause) {
      throw new Failure("not approved: `canUseTool` threw", { cause });
    }
    if (answer?.behavior !== "allow") {
      await this.#gate.recordNo(decision);
      const message = `not approved: ${answer?.message || "a person refused this call"}`;
      throw answer?.interrupt ? new HexwardError("halted", message) : new Failure(message);
    }
    if (!answer.updatedInput || isDeepStrictEqual(answer.updatedInput, decision.toolInput)) {
      return { input, call, decision, isApproved: true };
    }
    if (input !== event.tool_input) throw new Failure("not approved: the call was edited twice; make it again");
    // A person who edits the call has not seen what the edited one would be granted.
    return this.#settle(event, answer.updatedInput, signal);
  }

  async #finish(event: After, permit: Decision): Promise<SyncHookJSONOutput> {
    if (event.hook_event_name === "PostToolUseFailure") {
      if ((await this.#gate.finishError(permit, event.error)) === event.error) return {};
      throw new Failure(`the error of ${permit.toolName} needs redacting, and the client lets no hook change it`);
    }
    const { output, context } = await this.#gate.finish(permit, event.tool_response);
    return {
      hookSpecificOutput: {
        hookEventName: "PostToolUse",
        ...(output !== event.tool_response && { updatedToolOutput: output }),
        ...(context.length > 0 && { additionalContext: context.join("\n") }),
      },
    };
  }
}

function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

function replacement(name: string): string {
  return REPLACEMENTS.get(name) ?? name;
}

function renamed(rules: string[]): string[] {
  const scoped = rules.find((rule) => TOOLS.some(({ ruleName }) => rule.startsWith(`${ruleName}(`)));
  if (!scoped) return rules.map(replacement);
  const advice = "put it in hexward's settings";
  throw new HexwardError("unsupported", `the client cannot apply "${scoped}" to the guard's tools; ${advice}`);
}

function withReplacements(agent: AgentDefinition): AgentDefinition {
  const { tools, disallowedTools } = agent;
  return { ...agent, tools: tools && renamed(tools), disallowedTools: disallowedTools && renamed(disallowedTools) };
}

/** The author's hook for Bash goes on to hear of every command, under that name. */
function forReplacements({ matcher, hooks, ...others }: HookCallbackMatcher): HookCallbackMatcher {
  const renaming = (hook: HookCallback): HookCallback => {
    return (event, ...rest) => {
      const tool = "tool_name" in event && REPLACED.get(event.tool_name);
      return hook(tool ? { ...event, tool_name: tool.ruleName } : event, ...rest);
    };
  };
  if (matcher && matcher !== "*") {
    const names = /^[\w|, -]+$/.test(matcher) ? matcher.split(/\s*[|,]\s*/) : undefined;
    const pattern = matcher;
    const matched = [...REPLACEMENTS.keys()].filter((name) => names?.includes(name) ?? new RegExp(pattern).test(name));
    matcher = [...(names ?? [pattern]), ...matched.map(replacement)].join("|");
  }
  return { ...others, matcher, hooks: hooks.map(renaming) };
}
