/**
 * Guards an agent of Vercel's AI SDK.
 *
 *     await generateText({ model, prompt, ...protect(guard, { tools: { ...sandboxTools(guard), lookup } }) });
 */

import {
  type GenericToolApprovalFunction,
  jsonSchema,
  type ModelMessage,
  type Tool,
  type ToolApprovalConfiguration,
  type ToolApprovalRequest,
  type ToolApprovalStatus,
  type ToolExecutionOptions,
  type ToolResultPart,
  type ToolSet,
} from "ai";

import type { Guard } from "../guard.js";
import type { Decision } from "../types.js";
import { asText } from "../wire.js";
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

type Execution = ToolExecutionOptions<any>;
type Approve<Tools extends ToolSet> = GenericToolApprovalFunction<Tools, any, any>;
type Question = Parameters<Approve<ToolSet>>[0];

export type SandboxTools = {
  bash: Tool<{ command: string; timeout?: number }, string>;
  read_file: Tool<{ file_path: string; offset?: number; limit?: number }, string>;
  write_file: Tool<{ file_path: string; content: string }, string>;
  edit_file: Tool<{ file_path: string; old_string: string; new_string: string }, string>;
};

export interface Settings<Tools extends ToolSet> {
  tools: Tools;
  /** Your own, which can deny or ask where the guard would not. */
  toolApproval?: ToolApprovalConfiguration<NoInfer<Tools>, any>;
  onStepStart?: (event: any) => PromiseLike<void> | void;
}

export interface GuardedSettings<Tools extends ToolSet> {
  tools: Tools;
  toolApproval: Approve<Tools>;
  onStepStart: (event: { messages: ModelMessage[] }) => Promise<void>;
}

/** By their `execute`, since an author's tool may have the same name. */
const sandboxed = new WeakMap<object, SandboxTool>();

/** `bash`, `read_file`, `write_file` and `edit_file`, which the guard carries out. Asks need `protect`. */
export function sandboxTools(guard: Guard): SandboxTools {
  const calls = new Calls(guard);
  const tools = Object.entries<SandboxTool>(SANDBOX_TOOLS).map(([name, tool]) => {
    const execute = (input: Input, execution: Execution) => calls.run(tool, input, execution);
    sandboxed.set(execute, tool);
    const properties = Object.fromEntries([
      ...tool.texts.map((field) => [field, { type: "string" }]),
      ...tool.numbers.map((field) => [field, { type: "integer", minimum: 1 }]),
    ]);
    const inputSchema = jsonSchema({ type: "object", properties, required: tool.texts, additionalProperties: false });
    return [name, { description: tool.description, inputSchema, execute }];
  });
  return Object.fromEntries(tools);
}

/** Settings for `generateText`, `streamText` or `ToolLoopAgent`, which guard each tool that has an `execute`. */
export function protect<Tools extends ToolSet>(guard: Guard, settings: Settings<Tools>): GuardedSettings<Tools> {
  const calls = new Calls(guard);
  const tools = Object.entries(settings.tools).map(([name, tool]) => [name, calls.guardTool(name, tool as Tool)]);
  return {
    tools: Object.fromEntries(tools),
    toolApproval: async (options) => {
      const question = options as Question;
      const own = await ownApproval(settings.toolApproval as ToolApprovalConfiguration<ToolSet, any>, question);
      if ((typeof own === "object" ? own.type : own) === "denied") return own;
      return calls.approval(question, own);
    },
    onStepStart: async (event) => {
      await calls.recordRefusals(event.messages);
      await settings.onStepStart?.(event);
    },
  };
}

class Calls {
  readonly #gate: Gate;
  readonly #held = new Held<{ decision: Decision; call: string }>();
  readonly #contexts = new Held<string[]>();
  readonly #callOf = new WeakMap<object, (input: any) => Call>();
  #halt: Error | undefined;

  constructor(guard: Guard) {
    this.#gate = new Gate(guard);
  }

  guardTool(name: string, tool: Tool): Tool {
    if (!tool.execute) return tool;
    const builtIn = sandboxed.get(tool.execute);
    if (builtIn) {
      const execute = (input: Input, execution: Execution) => this.run(builtIn, input, execution);
      this.#callOf.set(execute, (input) => sandboxCall(builtIn, input));
      return { ...tool, execute } as Tool;
    }
    const outputs = (input: unknown, execution: Execution) => this.#outputs(name, tool, input, execution);
    const streams = Object.prototype.toString.call(tool.execute) === "[object AsyncGeneratorFunction]";
    const execute = streams ? outputs : (input: unknown, execution: Execution) => last(outputs(input, execution));
    this.#callOf.set(execute, (input) => ownCall(name, input));
    const toModelOutput: Tool["toModelOutput"] = async (result) => {
      const output = (await tool.toModelOutput?.(result)) ?? plainOutput(result.output);
      return withContext(output, this.#contexts.take(result.toolCallId) ?? []);
    };
    return { ...tool, execute, toModelOutput } as Tool;
  }

  /** Leaves a deny to `execute`, whose error the model gets as the tool's result. */
  async approval({ toolCall, tools }: Question, own: ToolApprovalStatus): Promise<ToolApprovalStatus> {
    const halt = this.#halt;
    this.#halt = undefined;
    if (halt) throw halt;
    const execute = tools?.[toolCall.toolName]?.execute;
    if (!execute) return own;
    const callOf = this.#callOf.get(execute);
    if (!callOf) return { type: "denied", reason: "refused: this tool has not been given to hexward's `protect`" };
    try {
      const call = callOf(toolCall.input);
      const decision = this.#take(toolCall.toolCallId, call) ?? (await this.#gate.decide(call));
      this.#held.set(toolCall.toolCallId, { decision, call: JSON.stringify(call) });
      if (this.#gate.needsPerson(decision)) return { type: "user-approval", reason: shown(decision) };
      return own;
    } catch (error) {
      if (error instanceof Failure) return { type: "denied", reason: error.message };
      throw error;
    }
  }

  async recordRefusals(messages: ModelMessage[]): Promise<void> {
    for (const { toolCallId, reason, approved } of answers(messages, messages)) {
      const decision = this.#held.get(toolCallId)?.decision;
      if (approved || !decision?.needsApproval || reason !== shown(decision)) continue;
      this.#held.delete(toolCallId);
      await this.#gate.recordNo(decision);
    }
  }

  async run(tool: SandboxTool, input: Input, execution: Execution): Promise<string> {
    try {
      const settled = await this.#settle(sandboxCall(tool, input), execution);
      return await this.#gate.run(...settled, input, { signal: execution.abortSignal });
    } catch (error) {
      throw this.#noting(error);
    }
  }

  async *#outputs(name: string, tool: Tool, input: unknown, execution: Execution): AsyncGenerator<unknown> {
    let permit: Decision | undefined;
    try {
      const settled = await this.#settle(ownCall(name, input), execution);
      permit = await this.#gate.authorize(...settled, { signal: execution.abortSignal });
      const rewritten = isObject(input) ? permit.toolInput : permit.toolInput.input;
      const result = await tool.execute?.(permit.rewritten ? rewritten : input, execution);
      for await (const each of isObject(result) && Symbol.asyncIterator in result ? (result as any) : [result]) {
        const { output, context } = await this.#gate.finish(permit, each);
        if (context.length > 0) this.#contexts.set(execution.toolCallId, context);
        yield output;
      }
    } catch (error) {
      if (!permit || error instanceof Failure || isHalt(error)) throw this.#noting(error);
      throw await this.#gate.redacted(permit, error).catch((failure) => this.#noting(failure));
    }
  }

  /** The history holds the question and the answer, for whichever process resumes the run. */
  async #settle(call: Call, { toolCallId, messages }: Execution): Promise<[Decision, boolean]> {
    const decision = this.#take(toolCallId, call) ?? (await this.#gate.decide(call));
    const answer = answers(messages, messages.slice(-1)).findLast((each) => each.toolCallId === toolCallId);
    if (!this.#gate.needsPerson(decision) || !answer?.approved) return [decision, false];
    if (answer.reason?.endsWith(mark(decision))) return [decision, true];
    throw new Failure("not approved: the call has come to mean something else while it waited; make it again");
  }

  #take(toolCallId: string, call: Call): Decision | undefined {
    const held = this.#held.take(toolCallId);
    return held?.call === JSON.stringify(call) ? held.decision : undefined;
  }

  /** The SDK hands whatever a tool throws to the model, so a halt ends the run at its next call. */
  #noting(error: any): Error {
    if (isHalt(error)) this.#halt = error;
    return error;
  }
}

/** What the SDK would have said, had `protect` not taken `toolApproval`. */
async function ownApproval(
  configuration: ToolApprovalConfiguration<ToolSet, any> | undefined,
  question: Question,
): Promise<ToolApprovalStatus> {
  if (typeof configuration === "function") return configuration(question);
  const { toolCall, tools, toolsContext, messages, runtimeContext } = question;
  const { toolName, toolCallId, input } = toolCall;
  const context = toolsContext?.[toolName] as never;
  const own = configuration && Object.hasOwn(configuration, toolName) ? configuration[toolName] : undefined;
  if (typeof own === "function") return own(input, { toolCallId, messages, toolContext: context, runtimeContext });
  if (own) return own;
  const needs = (tools?.[toolName] as Tool | undefined)?.needsApproval;
  const asks = typeof needs === "function" ? await needs(input, { toolCallId, messages, context }) : needs;
  return asks ? "user-approval" : undefined;
}

/** The approval requests in `history` that `replies` answer. */
function answers(history: ModelMessage[], replies: ModelMessage[]): (ToolApprovalRequest & { approved: boolean })[] {
  const responses = replies
    .flatMap(({ role, content }) => (role === "tool" ? content : []))
    .filter((part) => part.type === "tool-approval-response");
  const approvals = new Map(responses.map(({ approvalId, approved }) => [approvalId, approved]));
  return history
    .flatMap(({ role, content }) => (role === "assistant" && typeof content !== "string" ? content : []))
    .filter((part) => part.type === "tool-approval-request")
    .filter(({ approvalId }) => approvals.has(approvalId))
    .map((request) => ({ ...request, approved: approvals.get(request.approvalId) === true }));
}

function shown(decision: Decision): string {
  return `${decision.prompt}\n  ${mark(decision)}`;
}

function mark(decision: Decision): string {
  return `Fingerprint: ${decision.fingerprint}`;
}

function ownCall(tool: string, input: unknown): Call {
  return { tool, input: isObject(input) ? input : { input }, isOwn: true };
}

function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

async function last(outputs: AsyncIterable<unknown>): Promise<unknown> {
  let latest;
  for await (latest of outputs);
  return latest;
}

function plainOutput(output: unknown): ToolResultPart["output"] {
  if (typeof output === "string") return { type: "text", value: output };
  return { type: "json", value: JSON.parse(JSON.stringify(output) ?? "null") };
}

function withContext(output: ToolResultPart["output"], context: string[]): ToolResultPart["output"] {
  if (context.length === 0 || !("value" in output)) return output;
  if (output.type !== "content") return { type: "text", value: [asText(output.value), ...context].join("\n") };
  return { ...output, value: [...output.value, { type: "text", text: context.join("\n") }] };
}
