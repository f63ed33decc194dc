// The child's life: how it is found, and that it neither holds its parent nor outlives it.

import assert from "node:assert/strict";
import { dirname } from "node:path";
import { test } from "node:test";

import { Refused, Unavailable } from "hexward";

import { Scratch, waitUntil } from "./scratch.js";

test("four lines guard a project without settings", async (context) => {
  const scratch = new Scratch(context);
  scratch.write("package.json", JSON.stringify({ scripts: { test: "echo 1 passed" } }));
  const { lines, ended } = scratch.node(`
    import { Guard } from "hexward";
    const guard = await Guard.open({ cwd: "my-project" });
    console.log((await guard.bash("npm test")).stdout);
    await guard.close();
  `);
  const printed = [];
  for await (const line of lines) printed.push(line);
  assert.ok(printed.includes("1 passed"), printed.join("\n"));
  assert.deepEqual([await ended, scratch.children()], [[0, null], []]);
  scratch.hexward("audit", "verify");
});

test("a program in the project is not started", async (context) => {
  const scratch = new Scratch(context);
  const program = scratch.write("node_modules/.bin/hexward", "#!/bin/sh\nexit 7\n", { mode: 0o755 });
  await assert.rejects(scratch.open({ program }), /status 7/);
  process.env.PATH = `${dirname(program)}:${process.env.PATH}`;
  await scratch.open({ cwd: dirname(program) });
  process.env.PATH = dirname(program);
  await assert.rejects(scratch.open(), { code: "no_program" });
});

test("a child that dies refuses every call", async (context) => {
  const scratch = new Scratch(context);
  const guard = await scratch.open();
  const [child] = scratch.children();
  await assert.rejects(guard.bash(scratch.sleeper, { onOutput: () => process.kill(child, "SIGKILL") }), Unavailable);
  await assert.rejects(guard.read("a.txt"), (error) => error instanceof Refused && error.decision.action === "deny");
  await waitUntil(() => !scratch.isSleeping());
});

test("a call under way keeps Node alive, and a forgotten close does not", async (context) => {
  const scratch = new Scratch(context);
  const { lines, ended } = scratch.node(`
    import { Guard } from "hexward";
    globalThis.guard = await Guard.open({ cwd: "my-project" });
    guard.bash("sleep 0.2; echo done").then(({ stdout }) => console.log(stdout));
  `);
  assert.deepEqual([(await lines.next()).value, await ended], ["done", [0, null]]);
  await waitUntil(() => scratch.children().length === 0);
});

test("a guard is collected only after its calls, and then its child ends", async (context) => {
  const scratch = new Scratch(context);
  const script = `
    import { Guard } from "hexward";
    setInterval(gc, 20);
    Guard.open({ cwd: "my-project" }).then((guard) => guard.bash("sleep 0.2; echo done")).then((ran) => console.log(ran.stdout));
  `;
  const { child, lines } = scratch.node(script, "--expose-gc");
  assert.equal((await lines.next()).value, "done");
  await waitUntil(() => scratch.children().length === 0);
  assert.equal(child.exitCode, null);
});

test("nothing outlives a parent that is killed", async (context) => {
  const scratch = new Scratch(context);
  const { child, lines } = scratch.node(`
    import { Guard } from "hexward";
    const guard = await Guard.open({ cwd: "my-project" });
    await guard.bash("${scratch.sleeper}", { onOutput: (_, text) => console.log(text) });
  `);
  await lines.next();
  assert.ok(scratch.isSleeping());
  child.kill("SIGKILL");
  await waitUntil(() => scratch.children().length === 0 && !scratch.isSleeping());
});
