// OpenCode's plugin for hexward. It passes each event to `hexward hook opencode`, and does what that answers.
/* global installed */

import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";

// The user's copy and the machine's may both be loaded. For each folder, the last one acts.
const acting = (globalThis[Symbol.for("hexward.acting")] ??= new Map());

// Resolves to hexward's answer. If there is none, it rejects, and that refuses the call.
function callHook(payload) {
  return new Promise((resolve, reject) => {
    const fail = (why) => reject(new Error(why.trim() || "hexward failed; run `hexward doctor`"));
    const hook = spawn(installed.program, ["hook", "opencode"], { cwd: "/" });
    const [out, err] = [hook.stdout, hook.stderr].map((stream) => {
      const chunks = [];
      stream?.on("data", (chunk) => chunks.push(chunk));
      return () => Buffer.concat(chunks).toString();
    });
    hook.on("error", (error) => fail(`hexward: blocked, because hexward cannot be started: ${error.message}`));
    hook.on("close", (status) => {
      try {
        if (status === 0) resolve(JSON.parse(out()));
        else fail(err());
      } catch {
        fail("");
      }
    });
    // A hook that ends early says why in its status.
    hook.stdin?.on("error", () => {});
    hook.stdin?.end(JSON.stringify(payload));
  });
}

export const hexward = async ({ client, directory }) => {
  acting.set(directory, hexward);
  let settings = {};
  const parents = new Map();
  const sessions = new Set();
  // What the model is to be told with a call's result.
  const remarks = new Map();

  // A subagent shares the log, the /tmp and the loopback of the session that started it.
  const rootOf = (id) => (parents.has(id) ? rootOf(parents.get(id)) : id);
  const show = (message) =>
    client.tui.showToast({ body: { title: "hexward", message, variant: "warning" } }).catch(() => {});

  async function raise(event, id, fields = {}) {
    if (acting.get(directory) !== hexward) return { context: [] };
    sessions.add(rootOf(id));
    const answer = await callHook({
      hook_event_name: event,
      session_id: rootOf(id),
      agent_id: parents.has(id) ? id : undefined,
      cwd: directory,
      wants_sandbox: installed.shell !== null,
      shell: settings.shell,
      mcp_servers: Object.keys(settings.mcp ?? {}),
      ...fields,
    });
    answer.messages.forEach(show);
    if (answer.refusal) throw new Error(answer.refusal);
    return answer;
  }
  const notify = (...event) => raise(...event).catch((error) => show(error.message));

  async function checkPrompt(id, parts) {
    // OpenCode reads a file that the prompt names with `@`, and calls no tool for it.
    const files = parts.filter((part) => part.type === "file" && part.url.startsWith("file:"));
    for (const { url } of files) {
      await raise("tool.execute.before", id, { tool_name: "read", tool_input: { filePath: fileURLToPath(url) } });
    }
    if (parents.has(id)) return;
    const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
    const { context } = await raise("chat.message", id, { prompt: typed.map((part) => part.text).join("\n") });
    if (typed.length) typed.at(-1).text = [typed.at(-1).text, ...context].join("\n\n");
  }

  return {
    // This outranks a project's `shell`.
    config: async (config) => {
      settings = config;
      if (installed.shell !== null) config.shell = installed.shell;
    },

    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID && installed.shell !== null) env.HEXWARD_OPENCODE_ID = rootOf(sessionID);
    },

    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const call = { tool_name: tool, tool_input: args ?? {}, tool_use_id: callID };
      const { input, context } = await raise("tool.execute.before", sessionID, call);
      if (input) {
        // OpenCode goes on with this very object.
        for (const name of Object.keys(args)) delete args[name];
        Object.assign(args, input);
      }
      if (context.length) remarks.set(callID, context);
    },

    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      const isMcp = Array.isArray(result?.content);
      const call = { tool_name: tool, tool_input: args ?? {}, tool_use_id: callID };
      const answer = await raise("tool.execute.after", sessionID, {
        ...call,
        tool_response: isMcp ? result : result?.output,
      });
      const context = [...(remarks.get(callID) ?? []), ...answer.context];
      remarks.delete(callID);
      if (isMcp) {
        if (Array.isArray(answer.output?.content)) Object.assign(result, answer.output);
        else if (answer.output !== undefined) result.content = [{ type: "text", text: answer.text }];
        result.content.push(...context.map((text) => ({ type: "text", text })));
      } else if (result) {
        result.output = [answer.text ?? result.output, ...context].join("\n\n");
      }
    },

    // OpenCode reports a refused prompt as "Unexpected server error", so the reason is told here.
    "chat.message": ({ sessionID }, { parts }) =>
      checkPrompt(sessionID, parts).catch(async (error) => {
        if (process.argv.includes("run")) console.error(error.message);
        else await show(error.message);
        throw error;
      }),

    event: async ({ event: { type, properties } }) => {
      if (type === "session.created") {
        const { id, parentID } = properties.info;
        if (parentID) parents.set(id, parentID);
        await notify(parentID ? "subagent.created" : type, id, { source: "startup" });
      } else if (type === "session.idle") {
        await notify(parents.has(properties.sessionID) ? "subagent.idle" : type, properties.sessionID);
      }
    },

    dispose: async () => {
      await Promise.all([...sessions].map((id) => notify("dispose", id)));
    },
  };
};
