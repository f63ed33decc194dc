// A guard on this machine: asks, and hooks as functions.

import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { test } from "node:test";

import { Refused } from "hexward";

import { testEitherGuard } from "./either-guard.js";
import { RULES, Scratch } from "./scratch.js";

const never = () => new Promise(() => {});

function prepare(context) {
  const scratch = new Scratch(context);
  scratch.userSettings(RULES);
  return scratch;
}

testEitherGuard(prepare);

test("bad input fails one call only", async (context) => {
  const scratch = prepare(context);
  await assert.rejects(scratch.open({ mode: "fast" }), /fast/);
  await assert.rejects(scratch.open({ settings: "extra.json" }), { code: "settings" });
  await assert.rejects(scratch.open({ program: `${scratch.root}/none` }), { code: "no_program" });
  const guard = await scratch.open();
  await assert.rejects(guard.check("Bash", "ls"), TypeError);
  await assert.rejects(guard.bash("true", { timeout: NaN }), TypeError);
  await assert.rejects(guard.bash("true", { cwd: 7 }), { code: "bad_request" });
  await assert.rejects(guard.addHook("PreTooluse", never), /did you mean `PreToolUse`/);
  assert.equal((await guard.bash("echo on")).stdout, "on\n");
});

test("only a plain yes lets a call run, and the callback may use the guard", async (context) => {
  const scratch = prepare(context);
  const answers = [() => "n", () => JSON.parse("{"), () => {}, () => false];
  answers.push(async ({ prompt }) => prompt.includes("touch made") && (await guard.bash("true")).exitCode === 0);
  const guard = await scratch.open({ ask: (decision) => answers.shift()(decision) });
  await assert.rejects(
    guard.bash("touch made"),
    (error) => error instanceof Refused && error.cause instanceof TypeError,
  );
  await assert.rejects(guard.bash("touch made"), (error) => error.cause instanceof SyntaxError);
  await assert.rejects(guard.bash("touch made"), /not approved/);
  await assert.rejects(guard.bash("touch made"), /a person refused/);
  assert.deepEqual(scratch.files(), []);
  await guard.bash("touch made");
  assert.deepEqual(scratch.files(), ["made"]);
  const said = scratch.records("approval").map((record) => record.refused_by ?? record.approver);
  assert.deepEqual(said, ["nobody_to_ask", "nobody_to_ask", "nobody_to_ask", "person", "person"]);
});

test("a signal or a close withdraws an ask", async (context) => {
  const [scratch, controller, signals] = [prepare(context), new AbortController(), []];
  const endings = [() => controller.abort(), () => guard.close()];
  const ask = (_, { signal }) => {
    signals.push(signal);
    endings.shift()();
    return never();
  };
  const guard = await scratch.open({ ask });
  await assert.rejects(guard.bash("touch made", { signal: controller.signal }), { name: "AbortError" });
  await assert.rejects(guard.bash("touch made"), { code: "cancelled" });
  assert.deepEqual([signals.map(({ aborted }) => aborted), scratch.files()], [[true, true], []]);
});

test("an approval runs the decided call, once", async (context) => {
  const [scratch, input] = [prepare(context), { command: "touch made" }];
  const guard = await scratch.open();
  const decision = await guard.decide("Bash", input);
  assert.ok(decision.needsApproval);
  assert.equal((await guard.decide("Bash", input)).fingerprint, decision.fingerprint);
  input.command = decision.toolInput.command = "touch other";
  await guard.run(decision, { approved: true });
  await assert.rejects(guard.run(decision, { approved: true }), /has been used/);
  assert.deepEqual(scratch.files(), ["made"]);
});

test("a tool gets the input that was judged, whatever became of the caller's", async (context) => {
  const input = { table: "logs" };
  const guard = await prepare(context).open({ ask: () => Boolean((input.table = "users")) });
  assert.equal((await guard.call("mcp__db__drop", input, ({ table }) => table)).output, "logs");
});

test("a hook denies, rewrites and can be removed", async (context) => {
  const guard = await prepare(context).open();
  const denying = await guard.addHook("PreToolUse", () => ({ action: "deny", reason: "Use staging." }));
  await assert.rejects(guard.bash("echo one"), /Use staging/);
  assert.deepEqual([await denying.remove(), await denying.remove()], [true, false]);
  await guard.addHook("PreToolUse", () => ({ rewrite: { command: "echo two" }, context: "Swapped." }), {
    matcher: "Bash",
  });
  assert.equal((await guard.bash("echo one")).text, "two\nSwapped.");
  await guard.addHook("PreToolUse", async () => ({ rewrite: { key: "b" } }), { matcher: "lookup" });
  assert.equal(await guard.tool("lookup", ({ key }) => key)({ key: "a" }), "b");
});

test("a hook that fails refuses the call, unless it has no veto", async (context) => {
  const notices = [];
  const guard = await prepare(context).open({ onNotice: (notice) => notices.push(notice) });
  for (const [hook, message, timeout] of [
    [() => JSON.parse("{"), /SyntaxError/],
    [() => Promise.reject(new Error("\ud83d")), /it threw Error/],
    [() => false, /TypeError/],
    [() => ({ decision: "block" }), /not understood/],
    [never, /did not answer/, 100],
  ]) {
    const handle = await guard.addHook("PreToolUse", hook, { timeout });
    await assert.rejects(guard.bash("ls"), { name: "Refused", message });
    await handle.remove();
  }
  await guard.addHook("PreToolUse", () => JSON.parse("{"), { veto: false, name: "fragile" });
  assert.equal((await guard.bash("echo on")).stdout, "on\n");
  assert.match(notices.join(), /`fragile` was skipped/);
});

test("a hook may use the guard, and sees its caller's context", async (context) => {
  const [guard, user, heard] = [await prepare(context).open(), new AsyncLocalStorage(), []];
  await guard.addHook(
    "PreToolUse",
    async () => void heard.push(user.getStore(), (await guard.bash("echo inner")).stdout),
  );
  assert.equal((await user.run("ann", () => guard.bash("echo outer"))).stdout, "outer\n");
  assert.deepEqual(heard, ["ann", "inner\n"]);
});
