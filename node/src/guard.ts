/// <reference lib="esnext.disposable" preserve="true" />

import { isDeepStrictEqual } from "node:util";

import { Child } from "./child.js";
import { HexwardError, Refused, Unavailable } from "./errors.js";
import { exchange, type ExchangeOptions, unlessAborted } from "./exchange.js";
import { Hooks } from "./hooks.js";
import { findProgram } from "./program.js";
import { Service } from "./service.js";
import { Thrown } from "./thrown.js";
import type {
  Abortable,
  Answer,
  ApprovalOptions,
  Asker,
  BashResult,
  CallOptions,
  Change,
  CommandOptions,
  DecideOptions,
  Decision,
  EventOutcome,
  FileResult,
  GuardOptions,
  HookEvent,
  HookFunction,
  HookHandle,
  HookOptions,
  ToolResult,
  Undone,
  UndoOptions,
} from "./types.js";
import {
  bashResultFrom,
  type Call,
  changeFrom,
  decisionFrom,
  type Fields,
  fileResultFrom,
  plain,
  type Transport,
} from "./wire.js";

const BUILT_IN_TOOLS = ["Bash", "Read", "Write", "Edit"];
const NOT_REMOTE = {
  ask: "its own approvers answer its asks",
  approved: "its own approvers answer its asks",
  addHook: "its admin adds hooks, with POST /v1/hooks",
  reload: "it reads its settings by itself",
  settings: "its operator chooses the settings",
  backend: "its operator chooses the back end",
  agent: "its records name the token's user",
  program: "no program is started here",
};

/** A call, and its decision if that has been made. */
interface Subject {
  call: Call;
  decided?: { decision: Decision; ticket: number | undefined };
}

/** Names a method that only the adapters use. */
export const DEFER = Symbol("defer");

const inUse = new Set<Guard[]>();
const forgotten = new FinalizationRegistry<Transport>((transport) => transport.release());

/**
 * Decides, sandboxes and records the tool calls of one session. Calls may overlap.
 *
 * A call that may not run rejects with `Refused`.
 */
export class Guard {
  /** The session's id, which names its audit log. */
  readonly session: string;
  /** The folder in which calls start. */
  readonly cwd: string;
  /** What the `SessionStart` hooks want the model to know. */
  readonly context: string[];
  /** Whether a service decides and runs the calls. */
  readonly isRemote: boolean;
  /** Whether it was given an `ask` callback. */
  readonly hasAsk: boolean;
  readonly #transport: Transport;
  readonly #hooks: Hooks;
  readonly #ask: Asker | undefined;
  readonly #subjects = new WeakMap<Decision, Subject>();
  /** Withdraw the asks that are waiting for a person. */
  readonly #asking = new Set<AbortController>();
  #closing: Promise<void> | undefined;

  private constructor(transport: Transport, hooks: Hooks, ask: Asker | undefined, opened: Fields) {
    this.session = opened.session;
    this.cwd = opened.cwd;
    this.context = opened.context;
    this.isRemote = transport instanceof Service;
    this.hasAsk = ask !== undefined;
    this.#transport = transport;
    this.#hooks = hooks;
    this.#ask = ask;
    forgotten.register(this, transport);
  }

  /** Reads the settings and begins a session. */
  static async open(options: GuardOptions & Abortable = {}): Promise<Guard> {
    const { cwd, mode, session, settings = [], backend, agent, signal, ask } = options;
    const hooks = new Hooks();
    const transport = connect(options, hooks);
    try {
      const params = { cwd, mode, session, settings: [settings].flat(), backend, agent };
      return new Guard(transport, hooks, ask, await exchange(transport, "open", params, { signal }));
    } catch (error) {
      transport.release();
      throw error;
    }
  }

  /** Cancels the calls under way, and ends the session unless it was joined. */
  close({ endSession }: { endSession?: boolean } = {}): Promise<void> {
    for (const ask of this.#asking) ask.abort(new HexwardError("cancelled", "the call was cancelled"));
    this.#closing ??= exchange(this.#transport, "close", { end_session: endSession })
      .then(
        () => {},
        (error) => {
          // What has died needs no closing, and the error would hide the one that the caller is handling.
          if (!(error instanceof Unavailable)) throw error;
        },
      )
      .finally(() => this.#transport.release());
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Runs a shell command in the sandbox. */
  async bash(command: string, options: CallOptions & CommandOptions = {}): Promise<BashResult> {
    return bashResultFrom(await this.#run({ call: newCall("Bash", { command }, options) }, undefined, options));
  }

  /** Reads a text file. Secrets in it are redacted. */
  async read(path: string, options: CallOptions = {}): Promise<string> {
    return (await this.#run({ call: newCall("Read", { file_path: path }, options) }, undefined, options)).content;
  }

  /** Creates or replaces a file, and makes the folders above it. */
  async write(path: string, content: string, options: CallOptions = {}): Promise<FileResult> {
    const call = changeCall("Write", path, { content }, options);
    return fileResultFrom(await this.#run({ call }, undefined, options));
  }

  /** Replaces `oldText`, which must stand in the file exactly once, with `newText`. */
  async edit(path: string, oldText: string, newText: string, options: CallOptions = {}): Promise<FileResult> {
    const call = changeCall("Edit", path, { old_string: oldText, new_string: newText }, options);
    return fileResultFrom(await this.#run({ call }, undefined, options));
  }

  /**
   * Guards one call of your own tool. If it is allowed, `run` gets the input that was judged.
   * It runs in your process, outside the sandbox. What it returns or throws passes the hooks and redaction.
   */
  async call<Input extends object, Output>(
    tool: string,
    input: Input,
    run: (input: Input) => Output | PromiseLike<Output>,
    options: CallOptions = {},
  ): Promise<ToolResult<Output>> {
    const call = newCall(tool, input, { cwd: options.cwd, own: true });
    const permit = await this.#authorize({ call }, undefined, options);
    // The caller's own object stays, unless a hook or the caller has changed it since.
    const isAsJudged = !permit.rewritten && isDeepStrictEqual(plain(input), call.tool_input);
    let output: Output;
    try {
      output = await run(isAsJudged ? input : (permit.toolInput as Input));
    } catch (error) {
      const thrown = new Thrown(error);
      throw thrown.redacted((await this.finish(permit, thrown.output)).output);
    }
    return this.finish(permit, output);
  }

  /** Wraps a function so that each use of it is a `call`. Further arguments are passed on, and are not judged. */
  tool<Input extends object, Rest extends unknown[], Output>(
    name: string,
    run: (input: Input, ...rest: Rest) => Output | PromiseLike<Output>,
  ): (input: Input, ...rest: Rest) => Promise<Output> {
    return async (input, ...rest) => (await this.call(name, input, (judged) => run(judged, ...rest))).output;
  }

  /** Says how a call would be decided. It runs the `PreToolUse` hooks, and nothing else. */
  async check(tool: string, input: object, options: DecideOptions = {}): Promise<Decision> {
    const call = newCall(tool, input, options);
    return decisionFrom(await this.#request("check", { call }, { call, signal: options.signal }));
  }

  /** Decides and records a call, and asks nobody. Pass the decision to `run` or `authorize`, once. */
  async decide(tool: string, input: object, options: DecideOptions = {}): Promise<Decision> {
    return (await this.#decide(newCall(tool, input, options), options.signal)).decision;
  }

  /** Stands for a service's decision, which `run` or `authorize` will get. */
  [DEFER](tool: string, input: object, options: DecideOptions): Decision {
    const call = newCall(tool, input, options);
    const reason = "The service has yet to decide.";
    const decision = decisionFrom({ ...call, action: "ask", level: 6, reason, chain: [] });
    this.#subjects.set(decision, { call, decided: { decision, ticket: undefined } });
    return decision;
  }

  /** Carries out exactly the Bash, Read, Write or Edit call that was decided. */
  async run(decision: Decision, options: ApprovalOptions & CommandOptions = {}): Promise<BashResult | FileResult> {
    const subject = this.#subjectOf(decision);
    const tool = subject.call.tool_name;
    if (!BUILT_IN_TOOLS.includes(tool) || subject.call.own) {
      const advice = `run ${JSON.stringify(tool)} yourself, between \`authorize\` and \`finish\``;
      throw new HexwardError("bad_request", `the guard runs Bash, Read, Write and Edit; ${advice}`);
    }
    const fields = await this.#run(subject, options.approved, options);
    return tool === "Bash" ? bashResultFrom(fields) : fileResultFrom(fields);
  }

  /** As `run`, for a call that you carry out yourself. Use the `toolInput` of the result, and then `finish`. */
  async authorize(decision: Decision, options: ApprovalOptions = {}): Promise<Decision> {
    return this.#authorize(this.#subjectOf(decision), options.approved, options);
  }

  /** Passes the output of an authorized call through the hooks and redaction, and records it. */
  async finish<Output>(decision: Decision, output: Output): Promise<ToolResult<Output>> {
    if (isStream(output)) throw new TypeError("what a stream or an iterator gives cannot be redacted; return an array");
    const call = newCall(decision.toolName, decision.toolInput, { cwd: this.#subjects.get(decision)?.call.cwd });
    const said = await this.#request("finish", { call, output: plain(output) }, { call });
    const context = [...decision.context, ...said.context];
    return { output: said.changed ? said.output : output, context, halt: decision.halt ?? said.halt };
  }

  /** Subscribes a function to an event. */
  async addHook(event: HookEvent, hook: HookFunction, options: HookOptions = {}): Promise<HookHandle> {
    if (this.isRemote) throw unsupported("addHook");
    const { matcher, priority, veto = true, timeout, name = hook.name || "function" } = options;
    const number = this.#hooks.add(hook);
    const timeout_seconds = seconds(timeout);
    await this.#request("add_hook", { hook: number, event, name, matcher, priority, veto, timeout_seconds });
    return { remove: () => this.#request("remove_hook", { hook: number }).finally(() => this.#hooks.remove(number)) };
  }

  /** Runs the hooks of a step of your agent that is no tool call, such as `UserPromptSubmit`. */
  async raiseEvent(event: HookEvent, payload: object = {}, { signal }: Abortable = {}): Promise<EventOutcome> {
    return this.#request("raise_event", { event, payload: plain(payload) }, { signal });
  }

  /** The calls of this session that have changed files, newest first. */
  async changes({ signal }: Abortable = {}): Promise<Change[]> {
    return (await this.#request("changes", {}, { signal })).changes.map(changeFrom);
  }

  /** Takes back a call, the whole session, or else the project's latest call. Later edits are left alone. */
  async undo(what: UndoOptions | Change | string = {}): Promise<Undone> {
    const { call, wholeSession, paths, signal }: UndoOptions = typeof what === "string" ? { call: what } : what;
    const id = typeof call === "object" ? call.call : call;
    return this.#request(
      "undo",
      { call: id, whole_session: wholeSession ? this.session : undefined, paths },
      { signal },
    );
  }

  /** Reads the settings again. On an error, nothing changes. */
  async reload(): Promise<void> {
    if (this.isRemote) throw unsupported("reload");
    await this.#request("reload", {});
  }

  async #decide(call: Call, signal: AbortSignal | undefined): Promise<NonNullable<Subject["decided"]>> {
    const fields = await this.#request("decide", { call, asks: true }, { call, signal });
    const decided = { decision: decisionFrom(fields), ticket: fields.ticket };
    this.#subjects.set(decided.decision, { call, decided });
    return decided;
  }

  async #run(subject: Subject, approved: Answer, { signal, timeout, onOutput }: CommandOptions): Promise<Fields> {
    const params = { stream: onOutput !== undefined, timeout_seconds: seconds(timeout) };
    const settled = await this.#settle(subject, approved, signal);
    return this.#request("run", { subject: settled, ...params }, { call: subject.call, signal, onOutput });
  }

  async #authorize({ call, decided }: Subject, approved: Answer, { signal }: Abortable): Promise<Decision> {
    const subject = await this.#settle({ call, decided }, approved, signal);
    const permit = decisionFrom(await this.#request("authorize", { subject }, { call, signal }));
    this.#subjects.set(permit, { call });
    return permit;
  }

  #subjectOf(decision: Decision): Subject {
    const subject = this.#subjects.get(decision);
    if (subject?.decided) return subject;
    throw new HexwardError("bad_request", "only a decision from this guard's `decide` can be carried out");
  }

  /** Names the call for the child or the service, with a person's answer if it needs one. */
  async #settle({ call, decided }: Subject, approved: Answer, signal: AbortSignal | undefined): Promise<Fields> {
    const answer = spelled(approved);
    if (this.isRemote && decided && answer) {
      if (approved) throw unsupported("approved");
      throw new Refused("not approved: a person refused this call", decided.decision);
    }
    if (this.isRemote || !(decided || this.#ask)) return { call };
    const { decision, ticket } = decided ?? (await this.#decide(call, signal));
    if (answer || !decision.needsApproval || this.#closing) return { decided: { ticket, answer } };
    return { decided: { ticket, answer: await this.#askPerson(decision, ticket, signal) } };
  }

  async #askPerson(decision: Parameters<Asker>[0], ticket: number | undefined, signal: AbortSignal | undefined) {
    const withdrawal = new AbortController();
    this.#asking.add(withdrawal);
    try {
      const signals = [signal, withdrawal.signal];
      return spelled(await unlessAborted(signals, () => this.#ask?.(decision, { signal: withdrawal.signal })));
    } catch (cause) {
      const wasWithdrawn = signal?.aborted || withdrawal.signal.aborted;
      withdrawal.abort(cause);
      // Records that the ask went unanswered.
      await this.#request("authorize", { subject: { decided: { ticket } } }).catch(() => {});
      if (wasWithdrawn) throw cause;
      throw new Refused("not approved: the callback that asks a person threw, so nobody was asked", decision, {
        cause,
      });
    } finally {
      this.#asking.delete(withdrawal);
    }
  }

  async #request(method: string, params: Fields, options?: ExchangeOptions): Promise<any> {
    if (this.#closing) throw new HexwardError("closed", "the guard is closed; open a new one");
    // Listed meanwhile, so that the guard is not collected, and its child ended, during the call.
    const use = [this];
    inUse.add(use);
    return exchange(this.#transport, method, params, options).finally(() => inUse.delete(use));
  }
}

function connect(options: GuardOptions, hooks: Hooks): Transport {
  const { url, token, onNotice = (notice) => process.emitWarning(notice, "HexwardWarning") } = options;
  // What it throws is the program's own fault, and must not look like the child's.
  const notify = (notice: string) => queueMicrotask(() => onNotice(notice));
  if (url === undefined) {
    if (token !== undefined) throw new HexwardError("bad_request", "a `token` is for a service; give its `url` too");
    return new Child(options.program ?? findProgram(options.cwd ?? "."), hooks, notify);
  }
  for (const name of ["ask", "settings", "backend", "agent", "program"] as const) {
    if (options[name] !== undefined) throw unsupported(name);
  }
  return new Service(url, token, notify);
}

function unsupported(name: keyof typeof NOT_REMOTE): HexwardError {
  return new HexwardError("unsupported", `\`${name}\` does not work with a service: ${NOT_REMOTE[name]}`);
}

function newCall(tool: string, input: object, { cwd, sandboxed, own }: DecideOptions): Call {
  if (typeof input !== "object" || input === null || Array.isArray(input)) {
    throw new TypeError(`a tool's input is an object, such as { command: "ls" }`);
  }
  return { tool_name: tool, tool_input: plain(input), cwd, sandboxed, own };
}

/** A buffer would be written with the bytes that are no UTF-8 replaced. */
function changeCall(tool: string, path: string, texts: Record<string, string>, options: CallOptions): Call {
  if (Object.values(texts).some((text) => typeof text !== "string")) {
    throw new TypeError("the file tools take text; pass a string");
  }
  return newCall(tool, { file_path: path, ...texts }, options);
}

/** Nothing else counts, since the "n" that a person typed is truthy too. */
function spelled(answer: unknown): string | undefined {
  if (answer === undefined || answer === "always") return answer;
  if (typeof answer === "boolean") return answer ? "once" : "no";
  throw new TypeError(`an answer is true, false, "always" or undefined, not this ${typeof answer}`);
}

function seconds(milliseconds: number | undefined): number | undefined {
  if (milliseconds === undefined || milliseconds === Infinity) return undefined;
  if (!(milliseconds >= 0)) throw new TypeError("a timeout is a number of milliseconds");
  return milliseconds / 1000;
}

function isStream(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return Symbol.asyncIterator in value || (Symbol.iterator in value && "next" in value);
}
