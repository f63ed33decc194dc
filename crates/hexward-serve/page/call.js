// What an ask is about: its risk, its command or diff, and why it asks.

import { code, element, exact, facts, prose, sentence, tag, when } from "./dom.js";

const LEVELS = ["Built-in denies", "Deny rules", "Ask rules", "Hook allow", "Hook deny", "Automatic approval", "Mode fallback"];
const RISKS = { high: "High risk", medium: "Some risk", low: "No risk found" };
/** @type {Record<string, string>} */
const VERBS = { Bash: "run a command", Read: "read a file", Write: "write a file", Edit: "edit a file", MultiEdit: "edit a file", WebFetch: "fetch a page" };
const SHOWN_BY_DIFF = ["file_path", "content", "old_string", "new_string", "edits"];

/** @param {unknown} value @returns {Record<string, unknown>} */
const fieldsOf = (value) => (typeof value === "object" && value && !Array.isArray(value) ? { ...value } : { input: value });

/** @param {unknown} value */
const textOf = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

/** @param {string} path @param {string} folder */
export const relative = (path, folder) => (path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path);

/** @param {Approval} ask */
export function subjectOf({ tool_name: tool, tool_input: input, cwd }) {
  const { command, file_path: path, url } = fieldsOf(input);
  if (tool === "Bash") return textOf(command ?? input);
  return `${tool} ${relative(textOf(path ?? url ?? JSON.stringify(input)), cwd)}`;
}

/** @param {Approval} ask */
export const titleOf = ({ user, tool_name: tool }) =>
  Object.hasOwn(VERBS, tool) ? [prose(user), ` wants to ${VERBS[tool]}`] : [prose(user), " wants to use ", code(tool)];

/** @param {Approval} ask */
export const riskTag = ({ risk }) => (risk ? tag(risk.level, RISKS[risk.level]) : "");

/** How an ask stands: a tone, a word, and the rest of a sentence. @param {Approval} ask */
export function outcomeOf({ state, answered_by: by, why_withdrawn: why }) {
  const answerer = by ? element("span", "", "by ", prose(by.user), ...(by.comment ? [": ", prose(by.comment)] : [])) : "";
  const approved = by ? ["; it was approved ", answerer] : [];
  /** @param {string} tone @param {string} word @param {import("./dom.js").Child[]} rest */
  const outcome = (tone, word, ...rest) => ({ tone, word, rest: element("span", "", ...rest) });
  switch (state) {
    case "waiting":
      return outcome("live", "Waiting", "for an answer");
    case "approved":
    case "used":
      return outcome("good", "Approved", answerer);
    case "refused":
      return outcome("bad", "Refused", answerer);
    case "expired":
      return outcome("over", "Expired", by ? "before the agent came back" : "without an answer, so the call was refused", ...approved);
    default:
      return outcome("over", "Withdrawn", `because ${why ?? "the agent stopped waiting"}`, ...approved);
  }
}

/** @param {Approval} ask */
function riskOf(ask) {
  const reasons = (ask.risk?.reasons ?? []).map((reason) => element("li", "", sentence(reason)));
  const why = element("p", "", element("b", "", "Why you are asked: "), sentence(ask.why_asked ?? ask.decision.reason));
  const grant = ask.needs && element("p", "", element("b", "", ask.confined ? "A yes grants: " : "It needs: "), exact(ask.needs));
  const title = ask.risk ? element("h3", "", RISKS[ask.risk.level]) : "";
  return element("div", `risk ${ask.risk?.level ?? ""}`, title, element("ul", "", ...reasons), grant, why);
}

/** @param {DiffLine} line @param {boolean} isOfFile Whether its numbers and its end are the file's. */
function lineOf({ old, new: next, text }, isOfFile) {
  const [name, sign] = /** @type {["ins" | "del" | "span", string]} */ (old === null ? ["ins", "+"] : next === null ? ["del", "−"] : ["span", ""]);
  const number = (/** @type {number | null} */ value) => element("span", "number", isOfFile ? String(value ?? "") : "");
  const end = isOfFile && !/[\n\r…]$/.test(text) ? element("span", "faint", " (no line break at the end)") : "";
  // Windows' line ends are everywhere in a file that has them, so they get a quieter sign.
  const carriage = text.endsWith("\r\n") ? element("span", "faint", "\\r") : "";
  const content = element("code", "", exact(text.replace(/\r?\n$/, "")), carriage, end);
  return element(name, "line", number(old), number(next), element("span", "sign", sign), content);
}

/** @param {Diff} diff @param {Approval} ask */
function diffOf(diff, { cwd, confined }) {
  const counts = element("span", "counts", element("span", "good", `+${diff.added}`), " ", element("span", "bad", `−${diff.removed}`));
  const name = element("span", "", code(relative(diff.path, cwd).replaceAll("\n", "\\n")), " ", diff.is_new_file ? tag("good", "New file") : "");
  const notes = [
    diff.note,
    !diff.note && !confined && "Compared with the service's copy of the file. The agent writes it itself.",
    !diff.note && !diff.is_new_file && diff.added + diff.removed === 0 && "The file would stay as it is.",
    !diff.is_complete && "The diff is too long to show in full. All that would be written follows it.",
  ];
  const hunks = diff.hunks.map((lines) => element("div", "hunk", ...lines.map((line) => lineOf(line, !diff.note))));
  return element("div", "diff", element("div", "file", name, diff.note ? "" : counts), ...notes.map((note) => (note ? element("p", "note", note) : "")), ...hunks);
}

/** @param {Approval} ask */
function inputOf(ask) {
  const { diff, tool_name: tool } = ask;
  const fields = Object.entries(fieldsOf(ask.tool_input));
  const path = fieldsOf(ask.tool_input).file_path;
  const isDirect = diff && (path === diff.path || `${ask.cwd}/${path}` === diff.path);
  const isInDiff = (/** @type {string} */ name) => (name === "file_path" ? isDirect : diff?.is_complete && SHOWN_BY_DIFF.includes(name));
  /** @param {string} name @param {unknown} value */
  const field = (name, value) => [name ? element("h3", "", exact(name)) : "", element("pre", "", exact(textOf(value)))];
  const rest = fields.flatMap(([name, value]) => {
    if (isInDiff(name)) return [];
    if (tool === "Write" && name === "upload") {
      const { bytes, sha256, start, ...others } = fieldsOf(value);
      const about = `A binary or large file of ${textOf(bytes)} bytes, with the SHA-256 ${textOf(sha256)}. It replaces what is there.`;
      return [element("p", "note", exact(about)), ...field("It starts with", start ?? ""), ...Object.entries(others).flatMap((other) => field(...other))];
    }
    return field(tool === "Bash" && name === "command" && fields.length === 1 ? "" : name, value);
  });
  return [diff ? diffOf(diff, ask) : "", ...rest];
}

/** @param {Approval} ask */
function factsOf(ask) {
  const confined = ask.tool_name === "Bash" ? "In the sandbox" : "In the service, within the tenant's folders";
  return facts([
    ["Runs", ask.confined ? confined : element("b", "grant", "In the agent's own program, outside the sandbox")],
    ["Folder", code(ask.cwd)],
    ["Asked", element("span", "", when(ask.asked_at), " by ", prose(ask.user), ", with ", code(ask.tool_name))],
    ["Session", element("span", "", code(ask.session), ", mode ", code(ask.decision.mode))],
  ]);
}

/** @param {Decision} decision */
function chainOf({ chain, level: winner }) {
  const steps = chain.map(({ level, action, matched_rule: rule, reason }) => {
    const grounds = element("span", "grounds", rule ? code(rule) : "", " ", sentence(reason ?? ""));
    const said = action ? tag({ allow: "good", deny: "bad" }[action] ?? "medium", action) : element("span", "", "–");
    return element("li", level === winner ? "winner" : "", element("span", "", LEVELS[level] ?? ""), said, grounds);
  });
  return element("details", "", element("summary", "", "What each level of the policy said"), element("ol", "chain", ...steps));
}

/** The `end` comes after all that a yes agrees to. @param {Approval} ask */
export function callOf(ask) {
  const end = element("div", "end");
  return { end, nodes: [riskOf(ask), element("div", "input", ...inputOf(ask)), end, factsOf(ask), chainOf(ask.decision)] };
}
