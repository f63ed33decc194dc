/** The JSON of the guard's protocol, and the values that are made from it. */

import { HexwardError, Refused, Unavailable } from "./errors.js";
import type { BashResult, Change, Decision, FileResult, Stream } from "./types.js";

/** Its shape is that of `docs/reference/guard-protocol.md`. */
export type Fields = Record<string, any>;

export interface Call {
  tool_name: string;
  tool_input: Fields;
  cwd?: string | undefined;
  sandboxed?: boolean | undefined;
  own?: boolean | undefined;
}

export interface Fault {
  code: string;
  error: string;
  decision?: Fields;
}

export type Ending = { result: any } | { error: Fault };

/** Never rejects. The command waits until it resolves. */
export type OnPiece = (stream: Stream, text: string) => Promise<void>;

export interface Exchange {
  /** Always resolves, also after `cancel`. */
  ending: Promise<Ending>;
  cancel(): void;
}

/** The child or the service. Both take the methods of the guard's protocol. */
export interface Transport {
  start(method: string, params: Fields, onPiece: OnPiece): Exchange;
  /** Gives up what it holds. */
  release(): void;
}

/** A copy as JSON holds it, with the content that `JSON.stringify` alone would drop, reject or hide from redaction. */
export function plain(value: unknown): any {
  const text = JSON.stringify(value, function (this: Fields, key, converted: unknown) {
    const original: unknown = this[key];
    if (original instanceof Uint8Array) return new TextDecoder().decode(original);
    if (converted instanceof Map || isHeaders(converted)) return Object.fromEntries(converted);
    if (converted instanceof URLSearchParams) return String(converted);
    if (converted instanceof Set) return [...converted];
    if (converted instanceof Error) {
      return { ...converted, name: converted.name, message: converted.message, cause: converted.cause };
    }
    if (typeof converted === "bigint") return String(converted);
    return typeof converted === "string" ? converted.toWellFormed() : converted;
  });
  return JSON.parse(text ?? "null");
}

export function asText(output: unknown): string {
  return typeof output === "string" ? output : (JSON.stringify(output) ?? "");
}

export function decisionFrom(fields: Fields): Decision {
  return {
    action: fields.action,
    level: fields.level,
    reason: fields.reason,
    toolName: fields.tool_name,
    toolInput: fields.tool_input,
    rewritten: fields.rewritten ?? false,
    matchedRule: fields.matched_rule,
    source: fields.source ?? null,
    mode: fields.mode ?? "default",
    chain: fields.chain.map((step: Fields) => ({
      level: step.level,
      action: step.action,
      matchedRule: step.matched_rule,
      source: step.source ?? null,
      reason: step.reason ?? "",
    })),
    suggestedRules: fields.suggested_rules ?? [],
    needsApproval: typeof fields.prompt === "string",
    prompt: fields.prompt ?? null,
    fingerprint: fields.fingerprint ?? null,
    context: fields.context ?? [],
    halt: fields.halt ?? null,
  };
}

export function bashResultFrom({ exit_code: exitCode, stdout, stderr, truncated, context, halt }: Fields): BashResult {
  const remarks = [truncated && "The output was cut at 8 MB.", exitCode && `Exit code ${exitCode}`];
  return { exitCode, stdout, stderr, truncated, context, halt, text: lines(stdout, stderr, ...remarks, ...context) };
}

export function fileResultFrom({ content = null, notice = null, context, halt }: Fields): FileResult {
  return { content, notice, context, halt, text: lines(content ?? "Done.", notice, ...context) };
}

export function changeFrom({ call, command, ended_at, interrupted, undoes, files, more_files }: Fields): Change {
  const listed = files.map(({ path, change }: Fields) => ({ path, change }));
  return { call, command, endedAt: new Date(ended_at), interrupted, undoes, files: listed, moreFiles: more_files };
}

export function errorFrom({ code, error, decision }: Fault, call: Call | undefined): HexwardError {
  const named = { tool_name: call?.tool_name ?? "", tool_input: call?.tool_input ?? {} };
  if (code === "refused") return new Refused(error, decisionFrom({ ...named, ...decision }));
  if (code !== "unavailable") return new HexwardError(code, error);
  const denial = { action: "deny", level: 0, matched_rule: "built-in:unavailable", reason: `refused: ${error}` };
  return new Unavailable(denial.reason, decisionFrom({ ...named, ...denial, chain: [] }));
}

/** Returns a function that takes text in pieces, and gives the lines that each piece completes. */
export function lineSplitter(): (piece: string) => string[] {
  let begun = "";
  return (piece) => {
    const parts = piece.split("\n");
    parts[0] = begun + parts[0];
    begun = parts.pop() ?? "";
    return parts;
  };
}

/** By its tag, since the first use of the global `Headers` loads all of `fetch`. */
function isHeaders(value: unknown): value is Headers {
  return typeof value === "object" && Object.prototype.toString.call(value) === "[object Headers]";
}

function lines(...parts: (string | false | 0 | null)[]): string {
  const said = parts.filter((part): part is string => Boolean(part));
  return said.map((part, at) => (at === said.length - 1 || part.endsWith("\n") ? part : `${part}\n`)).join("");
}
