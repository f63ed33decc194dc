/** What the framework adapters share: a call's way from its decision, past a person, to what the model is told. */

import { HexwardError, Refused } from "../errors.js";
import { DEFER, type Guard } from "../guard.js";
import { Thrown } from "../thrown.js";
import type { Abortable, Decision, FileResult, ToolResult } from "../types.js";
import { asText } from "../wire.js";

const MOST_HELD = 1024;
const READ_LINES = 2000;

export type Input = Record<string, unknown>;

/** A call gave no result. The message is for the model. */
export class Failure extends Error {}

/** A call, by the name that rules know. */
export interface Call {
  tool: string;
  input: object;
  sandboxed?: boolean;
  /** Whether its author chose the name, which then says nothing about what it does. */
  isOwn?: boolean;
  cwd?: string | undefined;
}

/** One of the tools that the guard carries out itself. */
export interface SandboxTool {
  ruleName: string;
  description: string;
  /** Its required parameters. */
  texts: string[];
  /** Its optional ones, which only narrow what it does. */
  numbers: string[];
}

export const SANDBOX_TOOLS = {
  bash: {
    ruleName: "Bash",
    description:
      "Runs a bash command in a sandbox. Each command starts in the project's folder. `timeout` is in milliseconds.",
    texts: ["command"],
    numbers: ["timeout"],
  },
  read_file: {
    ruleName: "Read",
    description: `Reads a text file: \`limit\` lines (${READ_LINES} by default) from line \`offset\` (1 by default).`,
    texts: ["file_path"],
    numbers: ["offset", "limit"],
  },
  write_file: {
    ruleName: "Write",
    description: "Creates or replaces a text file.",
    texts: ["file_path", "content"],
    numbers: [],
  },
  edit_file: {
    ruleName: "Edit",
    description: "Replaces `old_string`, which must stand in the file exactly once, with `new_string`.",
    texts: ["file_path", "old_string", "new_string"],
    numbers: [],
  },
} satisfies Record<string, SandboxTool>;

export function sandboxCall({ ruleName, texts, numbers }: SandboxTool, input: Input): Call {
  for (const name of texts) {
    if (typeof input[name] !== "string") throw new Failure(`\`${name}\` must be a string`);
  }
  for (const [name, value] of Object.entries(input)) {
    if (numbers.includes(name)) {
      const isFit = value === undefined || value === null || (Number.isInteger(value) && Number(value) > 0);
      if (!isFit) throw new Failure(`\`${name}\` must be a whole number above 0`);
    } else if (!texts.includes(name)) {
      throw new Failure(`this tool has no parameter \`${name}\``);
    }
  }
  return { tool: ruleName, input: Object.fromEntries(texts.map((name) => [name, input[name]])), sandboxed: true };
}

/** A guard whose every failure is a `Failure`. Only a hook's halt and cancelling are not. */
export class Gate {
  readonly #guard: Guard;

  constructor(guard: Guard) {
    this.#guard = guard;
  }

  /** Whether the framework has to ask. A guard with an `ask` callback does that itself. */
  needsPerson(decision: Decision): boolean {
    return decision.needsApproval && !this.#guard.hasAsk;
  }

  /** A service decides when the call is carried out, and asks by itself, so it is not consulted here. */
  async decide({ tool, input, sandboxed = false, isOwn, cwd }: Call): Promise<Decision> {
    const [guard, options] = [this.#guard, { sandboxed, own: isOwn, cwd }];
    return guard.isRemote ? guard[DEFER](tool, input, options) : forModel(guard.decide(tool, input, options));
  }

  /** Carries out a call of one of `SANDBOX_TOOLS`. */
  async run(decision: Decision, isApproved: boolean, input: Input, { signal }: Abortable): Promise<string> {
    const timeout = Number(input.timeout) || undefined;
    const result = await forModel(this.#guard.run(decision, { approved: isApproved || undefined, timeout, signal }));
    stopIf(result.halt);
    if (decision.toolName !== "Read") return result.text;
    return [page((result as FileResult).content ?? "", input), ...result.context].join("\n");
  }

  async authorize(decision: Decision, isApproved: boolean, { signal }: Abortable = {}): Promise<Decision> {
    const permit = await forModel(this.#guard.authorize(decision, { approved: isApproved || undefined, signal }));
    stopIf(permit.halt);
    return permit;
  }

  async finish<Output>(permit: Decision, output: Output): Promise<ToolResult<Output>> {
    const result = await forModel(this.#guard.finish(permit, output), "the tool ran, but its output is withheld");
    stopIf(result.halt);
    return result;
  }

  /** Records what a tool threw, and returns what to throw in its place. */
  async redacted(permit: Decision, error: unknown): Promise<unknown> {
    const thrown = new Thrown(error);
    return thrown.redacted((await this.finish(permit, thrown.output)).output);
  }

  /** The same for an error that is only text. */
  async finishError(permit: Decision, message: string): Promise<string> {
    const { output } = await this.finish(permit, { error: message });
    return asText(output?.error ?? output);
  }

  /** For a framework that tells the model of a person's no by itself. */
  async recordNo(decision: Decision): Promise<void> {
    await this.#guard.authorize(decision, { approved: false }).catch(() => {});
  }
}

/** What waits between a framework's two steps. A run may never take the second, so the oldest is dropped. */
export class Held<Value> extends Map<string, Value> {
  override set(key: string, value: Value): this {
    const [oldest] = this.keys();
    if (oldest !== undefined && this.size >= MOST_HELD) this.delete(oldest);
    return super.set(key, value);
  }

  take(key: string): Value | undefined {
    const value = this.get(key);
    this.delete(key);
    return value;
  }
}

export function isHalt(error: unknown): error is HexwardError {
  return error instanceof HexwardError && error.code === "halted";
}

function page(content: string, input: Input): string {
  const lines = content.replace(/\n$/, "").split("\n");
  const start = (Number(input.offset) || 1) - 1;
  const end = start + (Number(input.limit) || READ_LINES);
  if (start === 0 && end >= lines.length) return content;
  return [...lines.slice(start, end), `[The file has ${lines.length} lines.]`].join("\n");
}

function stopIf(halt: string | null): void {
  if (halt !== null) throw new HexwardError("halted", halt);
}

async function forModel<Value>(step: Promise<Value>, lead?: string): Promise<Value> {
  try {
    return await step;
  } catch (cause) {
    if (!(cause instanceof HexwardError) || cause.code === "cancelled") throw cause;
    if (cause instanceof Refused) stopIf(cause.decision.halt);
    const isExplained = cause instanceof Refused || cause.code === "not_found" || cause.code === "file_failed";
    throw new Failure(isExplained && !lead ? cause.message : `${lead ?? "refused"}: ${cause.message}`, { cause });
  }
}
