// What must hold under every framework.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Scratch, SECRET } from "../scratch.js";

export const bash = (command) => ["bash", { command }];
export const REPOSITORY = process.env.REPOSITORY ?? join(import.meta.dirname, "../../..");

export class Trial extends Scratch {
  prompts = [];
  ran = [];

  static async start(t, options) {
    const trial = new Trial(t);
    const [deny, allow] = [
      ["Bash(whoami:*)", "Read(./private/**)"],
      ["lookup", "mcp__own__lookup"],
    ];
    trial.userSettings({ permissions: { ask: ["Bash(touch:*)"], deny, allow } });
    trial.guard = await trial.open(options);
    return trial;
  }

  /** What each of the author's tools does. */
  ownTool(name, text) {
    this.ran.push([name, text]);
    return `${name} gave ${text.replace("secret", SECRET)}`;
  }

  /** Says yes to a prompt that holds the word. */
  person(word) {
    return (prompt) => this.prompts.push(prompt) && word !== undefined && prompt.includes(word);
  }

  /** Runs the guide's example that imports the module, with the given names in scope. */
  async example(module, names) {
    const guide = fs.readFileSync(join(REPOSITORY, "docs/guide/frameworks.md"), "utf8");
    const blocks = [...guide.matchAll(/```[jt]s\n(.*?)```/gs)];
    const [, code] = blocks.find(([block]) => block.includes(`"${module}"`));
    const resolved = code.replaceAll(/from "(.*)"/g, (_, name) => `from "${import.meta.resolve(name)}"`);
    globalThis.example = { ...names, console: { log() {} } };
    const scope = `const { ${Object.keys(globalThis.example)} } = globalThis.example;\n`;
    const before = process.cwd();
    process.chdir(this.root);
    await import(this.write("../example.mjs", scope + resolved)).finally(() => process.chdir(before));
  }
}

/** `drive(trial, calls, person)` has a model make the calls, and gives what it was told of each. */
export function testAnyFramework(drive) {
  test("calls are decided, confined, redacted and recorded", async (t) => {
    const trial = await Trial.start(t);
    const outside = join(trial.home, "outside");
    execFileSync("bash", [trial.write("build.sh", `echo built > ${outside}\n`)]);
    fs.rmSync(outside);
    const [allowed, denied, walled, read, hidden, own] = await drive(trial, [
      bash("echo hello"),
      bash("whoami"),
      bash("bash build.sh"),
      ["read_file", { file_path: trial.write("notes", `first\nkey ${SECRET}\n`), offset: 2 }],
      ["read_file", { file_path: trial.write("private/plan", "the plan") }],
      ["lookup", { text: "secret" }],
    ]);
    assert.match(allowed, /hello/);
    assert.match(denied, /refused.*Bash\(whoami:\*\)/);
    assert.match(walled, /Read-only|Permission denied/);
    assert.ok(!fs.existsSync(outside));
    assert.match(read, /"key \[REDACTED/);
    assert.match(hidden, /Read\(\.\/private/);
    assert.match(own, /lookup gave \[REDACTED/);
    assert.ok(trial.records("result").some(({ tool }) => tool.endsWith("lookup")));
  });

  test("a yes runs the call that was shown, and a no does not", async (t) => {
    const trial = await Trial.start(t);
    const calls = [bash("touch wanted"), bash("touch other"), ["write_file", { file_path: "wanted.txt", content: "" }]];
    const own = ["wanted", "other"].map((text) => ["publish", { text }]);
    const told = await drive(trial, [...calls, ...own], trial.person("wanted"));
    assert.deepEqual([trial.files(), trial.ran], [["wanted", "wanted.txt"], [["publish", "wanted"]]]);
    assert.match(told[1], /not approved|denied/);
    assert.equal(trial.prompts.length, 5);
    assert.match(trial.prompts[1], /touch other.*Bash\(touch:\*\)/s);
    assert.equal(trial.records("approval").filter((each) => each.refused_by === "person").length, 2);
  });

  test("hooks rewrite and add context, and the guard's own callback is asked", async (t) => {
    const trial = await Trial.start(t, { ask: () => true });
    await trial.guard.addHook("PreToolUse", () => ({ rewrite: { text: "tidied" } }), { matcher: ".*publish" });
    await trial.guard.addHook("PostToolUse", () => ({ context: "Mind the date." }), { matcher: ".*publish" });
    await drive(trial, [["publish", { text: "raw" }], bash("touch a")], trial.person());
    assert.deepEqual([trial.ran, trial.prompts, trial.files()], [[["publish", "tidied"]], [], ["a"]]);
    assert.match(trial.heard, /Mind the date/);
  });

  test("a service can be the guard, and decides each call once", async (t) => {
    const trial = await Trial.start(t);
    const token = trial.hexward("tenant", "add", "acme", "--worktree", trial.work);
    const { url } = await trial.serve();
    trial.guard = await trial.open({ url, token });
    const told = await drive(trial, [bash("echo $((6 * 7))"), ["publish", { text: "a" }]], trial.person());
    assert.deepEqual([told[0].includes("42"), told[1].includes("not approved"), trial.ran], [true, true, []]);
    const audit = await fetch(`${url}/v1/audit`, { headers: { Authorization: `Bearer ${token}` } });
    assert.equal((await audit.json()).records.filter(({ context }) => context.kind === "decision").length, 2);
  });

  test("a dead guard refuses every call", async (t) => {
    const trial = await Trial.start(t);
    process.kill(trial.children()[0], "SIGKILL");
    const told = await drive(trial, [bash("mkdir a"), ["lookup", { text: "a" }]], trial.person(""));
    assert.deepEqual([told.map((each) => each.includes("refused")), trial.ran, trial.files()], [[true, true], [], []]);
  });
}
