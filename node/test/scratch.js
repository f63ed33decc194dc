// A scratch home and project for each test. The `hexward` under test is the first on PATH.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { Guard } from "hexward";

export const SECRET = ["ghp", "Zx81kQw0Lm3Vt7Yb2Nc9Rd4Hs6Jf5Ga1PeUo"].join("_");
export const RULES = { permissions: { ask: ["Bash(touch:*)"], deny: ["Bash(whoami:*)"], allow: ["lookup"] } };
const { PATH, SCRATCH_BASE = "/var/tmp" } = process.env;

export async function waitUntil(holds) {
  for (const deadline = Date.now() + 60_000; ; await sleep(10)) {
    const found = await holds();
    if (found) return found;
    assert.ok(Date.now() < deadline, "gave up waiting");
  }
}

/** The ids of the processes whose "cmdline" or "environ" holds the text. */
function processes(part, text) {
  const holds = (id) => {
    try {
      return fs.readFileSync(`/proc/${id}/${part}`, "utf8").includes(text);
    } catch {
      return false;
    }
  };
  return fs
    .readdirSync("/proc")
    .map(Number)
    .filter((id) => id && holds(id));
}

export class Scratch {
  #cleanups = [];
  #marker = `600.${randomInt(1e12)}`;
  /** It says when it has started, and `isSleeping` finds it. */
  sleeper = `echo started; sleep ${this.#marker}`;
  /** For every guard that `open` opens. */
  options = {};

  constructor(test) {
    this.root = fs.realpathSync(fs.mkdtempSync(join(SCRATCH_BASE, "hw-")));
    this.home = join(this.root, "home");
    this.work = join(this.root, "my-project");
    fs.mkdirSync(this.home);
    for (const name of Object.keys(process.env)) delete process.env[name];
    Object.assign(process.env, { HOME: this.home, PATH, LANG: "C.UTF-8" });
    execFileSync("git", ["init", "-qb", "main", this.work]);
    test.after(async () => {
      for (const cleanup of this.#cleanups.toReversed()) await cleanup();
      fs.rmSync(this.root, { recursive: true, maxRetries: 5 });
    });
  }

  async open(options) {
    const guard = await Guard.open({ cwd: this.work, ...this.options, ...options });
    this.#cleanups.push(() => guard.close());
    return guard;
  }

  write(name, content, options) {
    const file = resolve(this.work, name);
    fs.mkdirSync(dirname(file), { recursive: true });
    fs.writeFileSync(file, content, options);
    return file;
  }

  files() {
    return fs.readdirSync(this.work).filter((name) => !name.startsWith("."));
  }

  userSettings(settings) {
    this.write(join(this.home, ".config/hexward/settings.json"), JSON.stringify(settings));
  }

  records(kind) {
    const folder = join(this.home, ".local/state/hexward/audit");
    const lines = fs
      .readdirSync(folder)
      .flatMap((log) => fs.readFileSync(join(folder, log), "utf8").trim().split("\n"));
    return lines.map((line) => JSON.parse(line).context).filter((context) => context.kind === kind);
  }

  isSleeping() {
    return processes("cmdline", this.#marker).length > 0;
  }

  /** This test's `hexward guard` processes. */
  children() {
    const own = processes("environ", `HOME=${this.home}\0`);
    return processes("cmdline", "guard\0--protocol").filter((id) => own.includes(id));
  }

  hexward(...words) {
    return execFileSync("hexward", words, { encoding: "utf8" }).trim();
  }

  /** Starts a program that ends with the test, and gives the lines of one of its streams. */
  start(program, words, stream = "stdout") {
    const child = spawn(program, words, { cwd: this.root });
    const ended = once(child, "exit");
    this.#cleanups.push(() => child.kill("SIGKILL") && ended);
    return { child, ended, lines: createInterface(child[stream])[Symbol.asyncIterator]() };
  }

  async serve() {
    const { child, lines } = this.start("hexward", ["serve", "--listen", "127.0.0.1:0"], "stderr");
    return { child, url: await waitUntil(async () => /listening on (\S+)/.exec((await lines.next()).value)?.[1]) };
  }

  /** Starts another Node, beside the project and with the package installed. */
  node(script, ...flags) {
    fs.mkdirSync(join(this.root, "node_modules"), { recursive: true });
    fs.symlinkSync(new URL("..", import.meta.resolve("hexward")), join(this.root, "node_modules/hexward"));
    return this.start(process.execPath, [...flags, this.write("../agent.mjs", script)]);
  }
}
