// What holds for a local guard and for a service alike.

import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { inspect } from "node:util";

import { Refused } from "hexward";

import { SECRET, waitUntil } from "./scratch.js";

/** `prepare` makes a `Scratch` with the `RULES`. */
export function testEitherGuard(prepare) {
  const scenario = (name, run) =>
    test(name, async (context) => {
      const scratch = await prepare(context);
      await run(await scratch.open({ mode: "accept_edits" }), scratch);
    });

  scenario("a command runs in the sandbox", async (guard, scratch) => {
    scratch.write("../outside.txt", "outside\n");
    scratch.write("peek.sh", "echo héllo; cat ../outside.txt; exit 3\n");
    const ran = await guard.bash("sh peek.sh");
    assert.deepEqual([ran.exitCode, ran.stdout], [3, "héllo\n"]);
    assert.match(ran.text, /^héllo\ncat.*No such file.*\nExit code 3$/s);
  });

  scenario("a call takes a folder and a time limit", async (guard, scratch) => {
    scratch.write("src/a.txt", "a");
    assert.equal((await guard.bash("pwd", { cwd: "src" })).stdout, `${scratch.work}/src\n`);
    assert.equal(await guard.read("a.txt", { cwd: "src" }), "a");
    assert.equal((await guard.bash(scratch.sleeper, { timeout: 200 })).exitCode, 124);
  });

  scenario("a refusal carries the decision", async (guard, scratch) => {
    const refusal = await guard.bash("whoami", { onOutput: () => assert.fail() }).catch((error) => error);
    assert.ok(refusal instanceof Refused);
    assert.match(refusal.message, /^refused: .*Bash\(whoami:\*\)/);
    const { action, level, matchedRule, chain, toolInput } = refusal.decision;
    assert.deepEqual([action, level, matchedRule, chain.length], ["deny", 1, "Bash(whoami:*)", 7]);
    assert.deepEqual(toolInput, { command: "whoami" });
    await assert.rejects(guard.write(".git/hooks/pre-push", "true\n"), ({ decision }) => decision.level === 0);
    assert.equal((await guard.check("Bash", { command: "touch made" })).action, "ask");
    await assert.rejects(guard.bash("touch made"), { name: "Refused", message: /^not approved/ });
    assert.deepEqual(scratch.files(), []);
  });

  scenario("the file tools", async (guard, scratch) => {
    await guard.write("notes/a.txt", `one\u2028\ntoken ${SECRET}\n`);
    await guard.edit("notes/a.txt", "one", "two");
    assert.equal(readFileSync(`${scratch.work}/notes/a.txt`, "utf8"), `two\u2028\ntoken ${SECRET}\n`);
    assert.equal(await guard.read("notes/a.txt"), "two\u2028\ntoken [REDACTED]\n");
    await assert.rejects(guard.write("notes/a.txt", Buffer.of(0xff)), /take text/);
    await assert.rejects(guard.read("missing.txt"), { code: "not_found" });
    await assert.rejects(guard.edit("notes/a.txt", "three", "four"), { code: "file_failed" });
  });

  scenario("changes are listed and undone", async (guard, scratch) => {
    await guard.write("a.txt", "a\n");
    await guard.bash("echo b >b.txt; echo c >c.txt");
    const [latest, first] = await guard.changes();
    assert.deepEqual(first.files, [{ path: `${scratch.work}/a.txt`, change: "created" }]);
    assert.ok(first.endedAt <= new Date());
    assert.equal((await guard.undo({ call: latest, paths: ["b.txt"] })).done, 1);
    await guard.undo(first);
    assert.deepEqual(scratch.files(), ["c.txt"]);
    scratch.write("c.txt", "edited later\n");
    assert.equal((await guard.undo({ wholeSession: true })).conflicts[0].path, `${scratch.work}/c.txt`);
  });

  scenario("output is streamed, redacted, while the command runs", async (guard, scratch) => {
    scratch.write("talk.sh", `echo ${SECRET}; until test -e go; do sleep 0.02; done; echo bye >&2\n`);
    const heard = { stdout: "", stderr: "" };
    const onOutput = async (stream, text) => {
      heard[stream] += text;
      scratch.write("go", "");
    };
    const { stdout, stderr } = await guard.bash("sh talk.sh", { onOutput });
    assert.deepEqual(heard, { stdout: "[REDACTED]\n", stderr: "bye\n" });
    assert.deepEqual(heard, { stdout, stderr });
  });

  scenario("an output callback that throws kills the command", async (guard, scratch) => {
    await assert.rejects(guard.bash(scratch.sleeper, { onOutput: () => JSON.parse("{") }), SyntaxError);
    await waitUntil(() => !scratch.isSleeping());
    assert.equal((await guard.bash("echo on")).stdout, "on\n");
  });

  scenario("a signal kills its command and no other", async (guard, scratch) => {
    const [controller, reason] = [new AbortController(), new Error("enough")];
    const { signal } = controller;
    await guard.bash("echo on", { signal, onOutput: () => {} });
    assert.deepEqual(getEventListeners(signal, "abort"), []);
    const other = guard.bash("until test -e go; do sleep 0.02; done; echo went");
    const onOutput = () => new Promise(() => controller.abort(reason));
    await assert.rejects(guard.bash(scratch.sleeper, { signal, onOutput }), reason);
    await waitUntil(() => !scratch.isSleeping());
    await assert.rejects(guard.write("late.txt", "", { signal }), reason);
    scratch.write("go", "");
    assert.deepEqual([(await other).stdout, scratch.files()], ["went\n", ["go"]]);
  });

  scenario("close cancels the calls under way, even from their callback", async (guard, scratch) => {
    await assert.rejects(guard.bash(scratch.sleeper, { onOutput: () => guard.close() }), { code: "cancelled" });
    await waitUntil(() => !scratch.isSleeping());
    await assert.rejects(guard.bash("true"), { code: "closed" });
  });

  scenario("calls overlap", async (guard) => {
    const said = await Promise.all([0, 1, 2, 3].map((number) => guard.bash(`echo ${number}`)));
    assert.equal(said.map(({ stdout }) => stdout).join(""), "0\n1\n2\n3\n");
  });

  scenario("own tools are decided and redacted", async (guard) => {
    const lookup = guard.tool("lookup", async (input, make) => make(input));
    const input = { since: new Date(0), limit: 1n };
    assert.equal(await lookup(input, (judged) => judged), input);
    assert.equal(await lookup({}, () => {}), undefined);
    const hidden = new Map([["all", new Set([Buffer.from(SECRET), "\ud83d"])]]);
    assert.deepEqual(await lookup({}, () => hidden), { all: ["[REDACTED]", "\ufffd"] });
    const parts = [new Headers({ a: SECRET }), new URLSearchParams({ a: SECRET }), new Error("a", { cause: SECRET })];
    for (const part of parts) assert.match(inspect(await lookup({}, () => part)), /REDACTED/);
    await assert.rejects(
      lookup({}, () => [SECRET].values()),
      /cannot be redacted/,
    );
    await assert.rejects(
      lookup({}, () => JSON.parse("{")),
      SyntaxError,
    );
    await assert.rejects(
      guard.call("mcp__db__drop", { table: "t" }, () => assert.fail()),
      Refused,
    );
  });

  scenario("an own tool gains nothing by the name of a host's", async (guard) => {
    for (const [name, input, rule] of [
      ["TaskCreate", {}, "TaskCreate"],
      ["Bash", { command: "ls" }, "Bash(ls)"],
    ]) {
      assert.equal((await guard.check(name, input)).action, "allow");
      assert.deepEqual((await guard.check(name, input, { own: true })).suggestedRules, [rule]);
      const tool = guard.tool(name, () => assert.fail());
      await assert.rejects(tool(input), ({ decision }) => decision.toolName === name && decision.action === "ask");
    }
    await assert.rejects(guard.call("Bash", { command: "whoami" }, assert.fail), /Bash\(whoami/);
    await assert.rejects(guard.run(await guard.decide("Bash", { command: "ls" }, { own: true })), /yourself/);
  });

  scenario("what an own tool throws is redacted and keeps its class", async (guard) => {
    class ApiError extends Error {
      #status = 401;
      get status() {
        return this.#status;
      }
    }
    const fail = guard.tool("lookup", (_, thrown) => Promise.reject(thrown));
    const caught = async (thrown) => {
      const seen = await fail({}, thrown).then(assert.fail, (error) => error);
      const shown = inspect(seen, { depth: 9 });
      assert.ok(shown.includes("[REDACTED]") && !shown.includes(SECRET), shown);
      return seen;
    };
    const [request, since] = [{ header: `Bearer ${SECRET}` }, new Date(0)];
    request.self = request;
    const error = await caught(Object.assign(new ApiError(`key ${SECRET}`), { request, since }));
    assert.ok(error instanceof ApiError && error.since === since);
    assert.deepEqual([error.message, error.status], ["key [REDACTED]", 401]);
    const cause = new AggregateError([new TypeError(SECRET)]);
    assert.ok((await caught(new Error("no luck", { cause }))).cause.errors[0] instanceof TypeError);
    assert.ok((await caught(Object.freeze(new ApiError(SECRET)))) instanceof ApiError);
    assert.equal((await caught(new DOMException(SECRET, "DataError"))).name, "DataError");
    assert.equal(await caught(SECRET), "[REDACTED]");
  });

  scenario("a decision can be carried out later", async (guard) => {
    assert.equal((await guard.run(await guard.decide("Bash", { command: "echo later" }))).text, "later\n");
    const permit = await guard.authorize(await guard.decide("lookup", { key: "a" }));
    assert.deepEqual((await guard.finish(permit, [SECRET])).output, ["[REDACTED]"]);
    await assert.rejects(guard.run(await guard.decide("Bash", { command: "whoami" })), Refused);
    await assert.rejects(guard.run(await guard.decide("Bash", { command: "ls" }), { approved: false }), Refused);
    await assert.rejects(guard.run(await guard.check("Bash", { command: "ls" })), /this guard's `decide`/);
  });

  scenario("a joined session outlasts the guard that joined it", async (guard, scratch) => {
    const joined = await scratch.open({ session: guard.session });
    await joined.bash("echo kept >/tmp/note");
    await joined[Symbol.asyncDispose]();
    assert.equal(await guard.read("/tmp/note"), "kept\n");
    assert.equal((await guard.raiseEvent("UserPromptSubmit", { prompt: "hi" })).payload.prompt, "hi");
  });
}
