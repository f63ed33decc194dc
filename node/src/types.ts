/** What a guard takes and gives. */

export type Action = "allow" | "ask" | "deny";
export type Mode = "default" | "accept_edits" | "plan" | "dont_ask" | "bypass_permissions" | "accept_all";
export type Stream = "stdout" | "stderr";

/** A person's yes or no. "always" also saves the decision's suggested rules. `undefined` means that nobody answered. */
export type Answer = boolean | "always" | undefined;

/** Puts a decision to a person. `signal` aborts when the answer is no longer wanted. */
export type Asker = (
  decision: Decision & NeedsApproval,
  options: { signal: AbortSignal },
) => Answer | PromiseLike<Answer>;

export interface GuardOptions {
  /** The folder in which the session starts, which decides the project and its settings. */
  cwd?: string | undefined;
  /** By default, the settings' `permissions.defaultMode`. */
  mode?: Mode | undefined;
  /** Without it, an ask is a refusal. */
  ask?: Asker | undefined;
  /** Joins or resumes a session. By default, a new one begins. */
  session?: string | undefined;
  /** Files to read as well as the usual ones. */
  settings?: string | readonly string[] | undefined;
  /** The sandbox's back end. */
  backend?: string | undefined;
  /** The agent's name, for the audit log. */
  agent?: string | undefined;
  /** The `hexward` to start. By default, the one of this package, or else the one on `PATH`. */
  program?: string | undefined;
  /** Hears what the user should know, such as a changed settings file. By default, `process.emitWarning`. */
  onNotice?: ((notice: string) => void) | undefined;
  /** A `hexward serve` to use instead. Then `cwd` is a folder of the tenant's. */
  url?: string | URL | undefined;
  /** For that service. */
  token?: string | undefined;
}

export interface Abortable {
  /** Kills the command or withdraws the ask. The call then rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

export interface CallOptions extends Abortable {
  /** Where this call starts, from the guard's folder. */
  cwd?: string | undefined;
}

export interface DecideOptions extends CallOptions {
  /** Say false if you will run a shell command or a file tool yourself. */
  sandboxed?: boolean | undefined;
  /** Say true for a tool that you wrote and named, so that it is not taken for a host's tool of that name. */
  own?: boolean | undefined;
}

export interface CommandOptions extends Abortable {
  /** In milliseconds. It can lower the settings' limit, and never raise it. */
  timeout?: number | undefined;
  /** Gets the output, redacted, as it comes. The command waits while a promise from here is pending. */
  onOutput?: ((stream: Stream, text: string) => unknown) | undefined;
}

export interface ApprovalOptions extends Abortable {
  /** A person's answer, if you have got one. Without it, an ask goes to the guard's `ask`. */
  approved?: Answer;
}

export interface UndoOptions extends Abortable {
  /** A call, or its id. Without this and `wholeSession`, the project's latest call that changed files. */
  call?: Change | string | undefined;
  wholeSession?: boolean | undefined;
  /** Only these files and folders. */
  paths?: readonly string[] | undefined;
}

/** What hooks said beside their decisions. */
export interface Notes {
  /** What they want the model to know. */
  readonly context: string[];
  /** Why the agent should stop altogether, if one said so. */
  readonly halt: string | null;
}

/** What one of the seven levels said. */
export interface ChainStep {
  readonly level: number;
  readonly action: Action | null;
  readonly matchedRule: string | null;
  readonly source: string | null;
  readonly reason: string;
}

/** The policy's answer to one call, with its reasoning. */
export type Decision = Reasoning & (NeedsApproval | NeedsNoApproval);

interface Reasoning extends Notes {
  readonly action: Action;
  readonly level: number;
  /** What was decided by which rule, and what to do next. It may quote the agent. */
  readonly reason: string;
  readonly toolName: string;
  /** The input that may run, which a hook may have rewritten. */
  readonly toolInput: Record<string, unknown>;
  readonly rewritten: boolean;
  readonly matchedRule: string | null;
  /** The settings file that holds the rule. */
  readonly source: string | null;
  readonly mode: Mode;
  readonly chain: ChainStep[];
  /** The allow rules that the answer "always" saves. */
  readonly suggestedRules: string[];
}

interface NeedsApproval {
  /** Whether this program has to get a person's answer. A service asks its own approvers instead. */
  readonly needsApproval: true;
  /** For a person: the call, the reason and what a yes grants. It is safe to print. */
  readonly prompt: string;
  /** The same for two asks only if a yes to them means the same. */
  readonly fingerprint: string;
}

interface NeedsNoApproval {
  readonly needsApproval: false;
  readonly prompt: null;
  readonly fingerprint: null;
}

/** What a command gave, after the hooks and redaction. */
export interface BashResult extends Notes {
  /** As a shell gives it, and 124 at the time limit. */
  readonly exitCode: number;
  readonly stdout: string;
  /** With the sandbox's explanations. */
  readonly stderr: string;
  /** Whether a stream was cut at 8 MB. */
  readonly truncated: boolean;
  /** All of it, for a model. */
  readonly text: string;
}

/** What Read, Write or Edit gave. */
export interface FileResult extends Notes {
  /** Of a file that was read, with secrets redacted. */
  readonly content: string | null;
  /** If a write has destroyed work that git cannot bring back, a line that says so. */
  readonly notice: string | null;
  /** All of it, for a model. */
  readonly text: string;
}

/** What one of your own tools gave, after the hooks and redaction. */
export interface ToolResult<Output = unknown> extends Notes {
  /** The tool's own value if nothing changed it, and else plain JSON data. */
  readonly output: Output;
}

/** What the hooks made of an event. */
export interface EventOutcome extends Notes {
  /** As the last hook left it. */
  readonly payload: Record<string, unknown>;
  readonly refusal: string | null;
}

/** A call that changed files. */
export interface Change {
  /** The id that `undo` takes. */
  readonly call: string;
  readonly command: string;
  readonly endedAt: Date;
  readonly interrupted: boolean;
  /** If it is an undo, the calls that it took back. */
  readonly undoes: string[];
  /** Each `change` is such as "created", "modified" or "deleted". */
  readonly files: { readonly path: string; readonly change: string }[];
  /** How many a service has left out of `files`. */
  readonly moreFiles: number;
}

/** What an undo did. */
export interface Undone {
  /** Its own id, by which it can be taken back. Null if it changed nothing. */
  readonly call: string | null;
  /** How many paths it changed. */
  readonly done: number;
  /** What it left as it is. */
  readonly conflicts: { readonly path: string; readonly reason: string }[];
}

export type HookEvent =
  | "PreToolUse"
  | "PostToolUse"
  | "UserPromptSubmit"
  | "Notification"
  | "SubagentStart"
  | "SubagentStop"
  | "SessionStart"
  | "Stop"
  | "Resume"
  | "Idle"
  | "PreSandboxExec"
  | "PostSandboxExec"
  | "SandboxError"
  | "CredentialRequest"
  | "PermissionDenied"
  | "PermissionGranted"
  | "YOLOOverride"
  | "Extension1"
  | "Extension2"
  | "Extension3";

/** What a hook in the settings would read. */
export interface HookPayload {
  readonly hook_event_name: HookEvent;
  readonly session_id: string;
  readonly cwd: string;
  readonly tool_name?: string;
  readonly tool_input?: Record<string, unknown>;
  readonly [field: string]: unknown;
}

/** A hook's answer. A hook with nothing to say returns nothing. */
export interface Reply {
  action?: Action | undefined;
  reason?: string | undefined;
  /** Replaces what the event is about: the tool's input or output, or the prompt. */
  rewrite?: unknown;
  /** Something to tell the model. */
  context?: string | undefined;
}

export type HookFunction = (payload: HookPayload) => Reply | void | PromiseLike<Reply | void>;

export interface HookOptions {
  /** Exact names joined by `|`, or a regular expression. */
  matcher?: string | undefined;
  /** Lowest runs first. The default is 50. */
  priority?: number | undefined;
  /** By default its deny is final, and so is its failure. With false, it counts as an ordinary hook in the settings. */
  veto?: boolean | undefined;
  /** In milliseconds. The default is a minute. */
  timeout?: number | undefined;
  /** For the audit log. The default is the function's. */
  name?: string | undefined;
}

export interface HookHandle {
  /** Takes the hook out of force, and says whether it was in force. */
  remove(): Promise<boolean>;
}
