/** The guard's methods, as requests to a `hexward serve`. */

import { once } from "node:events";
import * as http from "node:http";
import * as https from "node:https";
import { posix } from "node:path";
import { json } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";

import { HexwardError } from "./errors.js";
import {
  type Call,
  type Ending,
  type Exchange,
  type Fault,
  type Fields,
  lineSplitter,
  type OnPiece,
  type Transport,
} from "./wire.js";

const CONNECT_MS = 10_000;
const PROBE_MS = 30_000;
const MOST_KEPT = 8 << 20;
const CANCELLED: Ending = { error: { code: "cancelled", error: "the call was cancelled" } };

class Failure extends Error {
  constructor(readonly fault: Fault) {
    super(fault.error);
  }
}

/** One request of the guard's. */
interface Turn {
  hangUp: AbortController;
  onPiece: OnPiece;
  isCancelled: boolean;
  /** The id of its command, once that has started. */
  run?: string;
}

/** Each request has a connection of its own, since hanging up is what withdraws an ask. */
export class Service implements Transport {
  readonly #url: URL;
  readonly #token: string;
  readonly #notify: (notice: string) => void;
  readonly #underWay = new Set<Turn>();
  #scope: Fields = {};
  #wasJoined = false;

  constructor(url: string | URL, token: string | undefined, notify: (notice: string) => void) {
    const parsed = URL.canParse(String(url)) ? new URL(url) : undefined;
    if (!parsed || !["http:", "https:"].includes(parsed.protocol) || parsed.username) {
      throw new HexwardError("bad_request", "`url` must look like https://HOST:PORT");
    }
    if (!token || !/^[ -~]+$/.test(token)) {
      throw new HexwardError(
        "bad_request",
        "a service needs a `token`, on one line; `hexward tenant token` issues one",
      );
    }
    this.#url = parsed;
    this.#token = token;
    this.#notify = notify;
  }

  start(method: string, params: Fields, onPiece: OnPiece): Exchange {
    if (method === "close") this.release();
    const turn: Turn = { hangUp: new AbortController(), onPiece, isCancelled: false };
    this.#underWay.add(turn);
    const answered = this.#carryOut(method, params, turn).then(
      (result): Ending => ({ result }),
      (error): Ending => ({ error: error instanceof Failure ? error.fault : this.#unreachable(error) }),
    );
    const ending = Promise.race([answered, once(turn.hangUp.signal, "abort").then(() => CANCELLED)])
      .then((ended) => (turn.isCancelled ? CANCELLED : ended))
      .finally(() => this.#underWay.delete(turn));
    return { ending, cancel: () => this.#cancel(turn) };
  }

  release(): void {
    for (const turn of this.#underWay) turn.hangUp.abort();
  }

  /** A command is killed by its id, so that the end of its answer shows that it has ended. */
  #cancel(turn: Turn): void {
    turn.isCancelled = true;
    if (!turn.run) return turn.hangUp.abort();
    this.#fetch(turn, "DELETE", `/v1/runs/${encodeURIComponent(turn.run)}`).catch(() => turn.hangUp.abort());
  }

  #unreachable(error: unknown): Fault {
    return { code: "unavailable", error: `no answer from hexward at ${this.#url.host} (${error}); check the service` };
  }

  async #carryOut(method: string, params: Fields, turn: Turn): Promise<unknown> {
    const call: Call | undefined = params.call?.tool_name === undefined ? params.subject?.call : params.call;
    const named = { tool_name: call?.tool_name, tool_input: call?.tool_input, own: call?.own };
    const scope = call?.cwd ? { ...this.#scope, cwd: posix.resolve(this.#scope.cwd, call.cwd) } : this.#scope;
    const post = (path: string, body: Fields) => this.#fetch(turn, "POST", path, { ...body, ...scope });
    switch (method) {
      case "open":
        return this.#open(params, turn);
      case "close":
        if (!(params.end_session ?? !this.#wasJoined)) return null;
        return this.#fetch(turn, "DELETE", `/v1/sessions/${encodeURIComponent(scope.session)}`);
      case "check":
      case "decide":
        return { ...named, ...(await post("/v1/check", named)) };
      case "authorize": {
        const { allowed, refusal, tool_input, decision } = await post("/v1/authorize", named);
        const decided = {
          ...named,
          ...decision,
          tool_input,
          rewritten: !isDeepStrictEqual(tool_input, named.tool_input),
        };
        if (!allowed) throw new Failure({ code: "refused", error: refusal, decision: decided });
        return decided;
      }
      case "finish": {
        const said = await post("/v1/results", { ...named, output: params.output });
        return { ...said, changed: !isDeepStrictEqual(said.output, params.output) };
      }
      case "run": {
        const { command, file_path, content, old_string, new_string } = named.tool_input ?? {};
        if (named.tool_name === "Read") return post("/v1/files/read", { file_path });
        if (named.tool_name === "Write") return post("/v1/files/write", { file_path, content });
        if (named.tool_name === "Edit") return post("/v1/files/edit", { file_path, old_string, new_string });
        const timeout_seconds = params.timeout_seconds && Math.ceil(params.timeout_seconds);
        const body = { command, stream: true, timeout_seconds, ...scope };
        return this.#follow(await this.#send(turn, "POST", "/v1/run", body), turn);
      }
      case "raise_event":
        return post("/v1/events", params);
      case "changes":
        return this.#fetch(
          turn,
          "GET",
          `/v1/changes?${new URLSearchParams({ session: scope.session, limit: "1000" })}`,
        );
      case "undo":
        return post("/v1/undo", params);
      default:
        throw new Failure({ code: "unsupported", error: `\`${method}\` does not work with a service` });
    }
  }

  async #open({ cwd, mode, session }: Fields, turn: Turn): Promise<Fields> {
    const opened = await (session
      ? this.#fetch(turn, "GET", `/v1/sessions/${encodeURIComponent(session)}`)
      : this.#fetch(turn, "POST", "/v1/sessions", { worktree: cwd, mode }));
    this.#wasJoined = Boolean(session);
    this.#scope = { session: opened.id, cwd: posix.resolve(opened.worktree, cwd ?? "."), mode: session && mode };
    return { ...this.#scope, context: [] };
  }

  async #follow(response: http.IncomingMessage, turn: Turn): Promise<Fields> {
    const [kept, split] = [{ stdout: "", stderr: "" }, lineSplitter()];
    let truncated = false;
    for await (const piece of response.setEncoding("utf8")) {
      for (const { event, ...fields } of split(piece).map((line) => JSON.parse(line))) {
        if (event === "started") turn.run = fields.id;
        if (event === "error") throw new Failure(fields);
        if (event === "stdout" || event === "stderr") {
          const stream: keyof typeof kept = event;
          const room = MOST_KEPT - kept[stream].length;
          kept[stream] += fields.data.slice(0, room);
          truncated ||= fields.data.length > room;
          if (turn.run) await turn.onPiece(stream, fields.data);
        }
        if (event !== "exit") continue;
        if (fields.ran) return { ...this.#warned(fields), ...kept, truncated: truncated || fields.truncated };
        const error = kept.stderr.replace(/^hexward: /, "").trimEnd();
        throw new Failure({ code: "refused", error, decision: fields.decision });
      }
    }
    throw new Error("the answer broke off while the command ran");
  }

  async #fetch(turn: Turn, method: string, path: string, body?: Fields): Promise<Fields> {
    return this.#warned((await json(await this.#send(turn, method, path, body))) as Fields);
  }

  #warned(answer: Fields): Fields {
    if (answer.warning) this.#notify(answer.warning);
    return answer;
  }

  /** The response, if its status is 200. `fetch` would give up on a person who takes five minutes. */
  async #send(turn: Turn, method: string, path: string, body?: Fields): Promise<http.IncomingMessage> {
    const url = this.#url.origin + this.#url.pathname.replace(/\/$/, "") + path;
    const isSecure = this.#url.protocol === "https:";
    const headers = { Authorization: `Bearer ${this.#token}`, "Content-Type": "application/json" };
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const options = { method, headers, agent: false, signal: turn.hangUp.signal };
      const request = (isSecure ? https : http).request(url, options, resolve).on("error", reject);
      const timer = setTimeout(() => request.destroy(new Error("connecting timed out")), CONNECT_MS).unref();
      request.on("socket", (socket) => {
        socket.once(isSecure ? "secureConnect" : "connect", () => {
          clearTimeout(timer);
          // A person or a command may take any time, so only the kernel's probes tell that the service has gone.
          socket.setKeepAlive(true, PROBE_MS);
        });
      });
      request.end(body && JSON.stringify(body));
    });
    if (response.statusCode === 200) return response;
    const fault = (await json(response).catch(() => null)) as Fault | null;
    if (fault?.code && fault.error) throw new Failure(fault);
    const error = `the answer, with status ${response.statusCode}, is not hexward's; check \`url\``;
    throw new Failure({ code: "unavailable", error });
  }
}
