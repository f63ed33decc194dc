// A guard that points at a real `hexward serve`.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Unavailable } from "hexward";

import { testEitherGuard } from "./either-guard.js";
import { RULES, Scratch, waitUntil } from "./scratch.js";

/** Guards open as the admin, who may choose a mode and undo, and who has nobody to ask. */
class Site extends Scratch {
  static async start(context) {
    const site = new Site(context);
    site.agentToken = site.hexward("tenant", "add", "acme", "--worktree", site.work);
    const { child, url } = await site.serve();
    site.service = child;
    site.options = { url, token: site.hexward("tenant", "token", "acme", "--role", "admin") };
    for (const [action, [pattern]] of Object.entries(RULES.permissions))
      await site.asAdmin("/v1/rules", { action, pattern });
    return site;
  }

  async asAdmin(path, body) {
    const headers = { Authorization: `Bearer ${this.options.token}`, "Content-Type": "application/json" };
    const sent = body && { method: "POST", body: JSON.stringify(body) };
    const response = await fetch(this.options.url + path, { headers, ...sent });
    assert.equal(response.status, 200);
    return response.json();
  }

  async waitingAsk() {
    return (await this.asAdmin("/v1/approvals?state=waiting")).approvals[0]?.id;
  }
}

testEitherGuard(Site.start);

test("the service's approvers answer, and a cancelled ask is withdrawn", async (context) => {
  const [site, controller] = [await Site.start(context), new AbortController()];
  const guard = await site.open({ token: site.agentToken });
  const asked = async (command, answer) => {
    const decision = await guard.decide("Bash", { command });
    assert.deepEqual([decision.action, decision.needsApproval], ["ask", false]);
    const answered = waitUntil(() => site.waitingAsk()).then((id) => answer(`/v1/approvals/${id}`));
    return Promise.all([guard.run(decision, { signal: controller.signal }), answered]);
  };
  await asked("touch approved", (ask) => site.asAdmin(ask, { approve: true }));
  await assert.rejects(
    asked("touch refused", (ask) => site.asAdmin(ask, { approve: false, comment: "not today" })),
    /not today/,
  );
  await assert.rejects(
    asked("touch cancelled", () => controller.abort()),
    { name: "AbortError" },
  );
  await waitUntil(async () => !(await site.waitingAsk()));
  assert.deepEqual(site.files(), ["approved"]);
});

test("what cannot work says so", async (context) => {
  const site = await Site.start(context);
  const [guard, unsupported] = [await site.open(), { code: "unsupported", message: /does not work with a service/ }];
  await assert.rejects(site.open({ ask: () => true }), unsupported);
  await assert.rejects(site.open({ settings: "mine.json" }), unsupported);
  await assert.rejects(
    guard.addHook("PreToolUse", () => {}),
    unsupported,
  );
  await assert.rejects(guard.reload(), unsupported);
  await assert.rejects(guard.run(await guard.decide("Bash", { command: "touch a" }), { approved: true }), unsupported);
  await assert.rejects(site.open({ token: "wrong" }), { code: "unauthorized" });
  await assert.rejects(site.open({ url: "localhost:1" }), /must look like/);
  await guard.close();
  assert.ok((await site.asAdmin(`/v1/sessions/${guard.session}`)).ended_at);
});

test("a service that dies refuses every call", async (context) => {
  const site = await Site.start(context);
  const guard = await site.open();
  await assert.rejects(guard.bash(site.sleeper, { onOutput: () => site.service.kill("SIGKILL") }), Unavailable);
  await assert.rejects(guard.read("a.txt"), Unavailable);
});
