/** The long-lived `hexward guard`, and the lines of JSON that go to and from it. */

import { AsyncResource } from "node:async_hooks";
import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";

import type { Hooks } from "./hooks.js";
import { type Ending, type Exchange, type Fields, lineSplitter, type OnPiece, type Transport } from "./wire.js";

const PROTOCOL = 1;

interface UnderWay {
  method: string;
  end: (ending: Ending) => void;
  onPiece: OnPiece;
  /** So that a hook sees its caller's `AsyncLocalStorage`. */
  caller: AsyncResource;
  /** Of `close`, which ends once the process has gone. */
  answer?: Ending;
}

export class Child implements Transport {
  readonly #process: ChildProcess;
  readonly #hooks: Hooks;
  readonly #notify: (notice: string) => void;
  readonly #underWay = new Map<number, UnderWay>();
  #nextId = 0;
  #lost: Ending | undefined;

  constructor(program: string, hooks: Hooks, notify: (notice: string) => void) {
    this.#hooks = hooks;
    this.#notify = notify;
    // In a session of its own, Ctrl-C reaches only this program. The child ends when its input does.
    this.#process = spawn(program, ["guard", "--protocol", String(PROTOCOL)], {
      stdio: ["pipe", "pipe", "inherit"],
      detached: true,
    });
    this.#process.on("error", ({ message }) => {
      this.#lose("no_program", `cannot start ${program}: ${message}; install hexward again`);
    });
    this.#process.on("close", (status, signal) => {
      const how = signal ? `was ended by ${signal}` : `has ended with status ${status}`;
      this.#lose("unavailable", `hexward's program ${how}; open a new guard`);
    });
    // The event `close` reports a broken pipe.
    this.#process.stdin?.on("error", () => {});
    this.#process.stdout?.on("error", () => {});
    const split = lineSplitter();
    this.#process.stdout?.setEncoding("utf8").on("data", (piece: string) => {
      try {
        for (const line of split(piece)) this.#take(JSON.parse(line));
      } catch (error) {
        this.#process.kill("SIGKILL");
        this.#lose("unavailable", `hexward's program is not understood (${error}); open a new guard`);
      }
    });
  }

  start(method: string, params: Fields, onPiece: OnPiece): Exchange {
    const id = this.#nextId++;
    const ending = new Promise<Ending>((end) => {
      if (this.#lost) return end(this.#lost);
      this.#send({ id, method, params });
      this.#underWay.set(id, { method, end, onPiece, caller: new AsyncResource("hexward") });
      this.#holdEventLoop();
    });
    return { ending, cancel: () => this.#send({ cancel: id }) };
  }

  release(): void {
    this.#process.stdin?.end();
  }

  #send(message: Fields): void {
    if (this.#process.stdin?.writable) this.#process.stdin.write(`${JSON.stringify(message)}\n`);
  }

  /** Only a call under way keeps Node alive. */
  #holdEventLoop(): void {
    for (const handle of [this.#process, this.#process.stdout as Socket | null]) {
      if (this.#underWay.size > 0) handle?.ref();
      else handle?.unref();
    }
  }

  #take(message: Fields): void {
    const request = this.#underWay.get(message.id);
    if ("notice" in message) {
      this.#notify(message.notice);
    } else if ("callback" in message) {
      const answer = async () => this.#send({ callback: message.callback, ...(await this.#reply(message, request)) });
      void (request ? request.caller.runInAsyncScope(answer) : answer());
    } else if (request?.method === "close") {
      request.answer = message as Ending;
    } else {
      this.#underWay.delete(message.id);
      this.#holdEventLoop();
      request?.end(message as Ending);
    }
  }

  async #reply(message: Fields, request: UnderWay | undefined): Promise<Fields> {
    if ("hook" in message) return this.#hooks.invoke(message.hook, message.payload);
    await request?.onPiece(message.stream, message.text);
    return { result: {} };
  }

  #lose(code: string, error: string): void {
    this.#lost ??= { error: { code, error } };
    for (const { end, answer } of this.#underWay.values()) end(answer ?? this.#lost);
    this.#underWay.clear();
    this.#holdEventLoop();
  }
}
