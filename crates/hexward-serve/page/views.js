// The lists beside the asks: history, sessions, changes and alerts.

import { current } from "./ask.js";
import { outcomeOf, relative, subjectOf } from "./call.js";
import { list, now, request } from "./client.js";
import { code, element, exact, facts, prose, sentence, tag, when } from "./dom.js";
import { List } from "./list.js";

/**
 * @typedef {import("./list.js").Entry} Entry
 * @typedef {{ list: List, load: (known: Pick<Lists, "approvals" | "alerts">) => Promise<Entry[]> }} View
 */

// A replica reports on a running command every ten seconds.
const SILENCE_MS = 25_000;
/** @type {Record<string, string>} */
const CHANGE_TONES = { created: "good", modified: "medium", deleted: "bad" };

/** @param {string} text */
const block = (text) => element("pre", "", exact(text));

/** @param {number} milliseconds */
function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 60) return seconds ? `${seconds} s` : "under 1 s";
  return seconds < 3600 ? `${Math.floor(seconds / 60)} min ${seconds % 60} s` : `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** @param {Run} run @returns {[tone: string, word: string, why: import("./dom.js").Child]} */
function endOf({ end, killed_by: killer, seen_at: seen }) {
  const killed = killer && element("span", "", "killed by ", prose(killer.replace(/ \([^()]*\)$/, "")));
  if (!end && now() - Date.parse(seen) > SILENCE_MS) return ["medium", "Silent", "its replica has stopped reporting"];
  if (!end) return killed ? ["medium", "Stopping", killed] : ["live", "Running", ""];
  const reason = end.reason ? sentence(end.reason) : "";
  switch (end.how) {
    case "exited":
      return [end.exit_code === 0 ? "good" : "bad", `Exit ${end.exit_code}`, ""];
    case "killed":
      return ["bad", "Killed", killed || reason];
    case "timed_out":
      return ["bad", "Timed out", "it reached its time limit"];
    case "lost":
      return ["over", "Lost", "the service stopped while it ran"];
    default:
      return ["bad", "Failed", reason];
  }
}

/** @param {import("./dom.js").Child[]} parts */
const dotted = (parts) => parts.filter(Boolean).flatMap((part, index) => (index ? [" · ", part] : [part]));

/** @param {Run} run @returns {Entry} */
function runEntry(run) {
  const { approved_by: by, end } = run;
  const [tone, word, why] = endOf(run);
  const lasted = end?.how === "lost" ? "" : duration((end ? Date.parse(end.at) : now()) - Date.parse(run.started_at));
  const approval = by && element("span", "", prose(by.user), ...(by.comment ? [": ", prose(by.comment)] : []));
  return {
    id: `run ${run.id}`,
    time: run.started_at,
    subject: run.command,
    tone,
    word,
    about: dotted([why, by ? element("span", "", "approved by ", prose(by.user)) : "", prose(run.user), lasted]),
    details: () => [
      block(run.command),
      facts([
        ["Run by", prose(run.user)],
        ["Approved by", approval ?? "Nobody was asked: the policy allowed it"],
        ["Started", when(run.started_at)],
        ["Ended", end && element("span", "", ...dotted([when(end.at), word, endOf(run)[2]]))],
        ["Session", code(run.session)],
        ["Run", code(run.id)],
      ]),
    ],
    kill: end || run.killed_by ? undefined : () => request("DELETE", `v1/runs/${run.id}`),
  };
}

/** @param {Approval} ask @returns {Entry} */
function askEntry(ask) {
  const { tone, word, rest } = outcomeOf(ask);
  return {
    id: `ask ${ask.id}`,
    time: ask.asked_at,
    subject: subjectOf(ask),
    tone,
    word,
    about: dotted([rest, element("span", "", "asked by ", prose(ask.user))]),
    details: () => [
      block(subjectOf(ask)),
      facts([
        [word, outcomeOf(ask).rest],
        ["Why it asked", sentence(ask.why_asked ?? ask.decision.reason)],
        ["Change", ask.diff && !ask.diff.note ? `${ask.diff.added} lines added, ${ask.diff.removed} removed` : ""],
        ["Asked by", prose(ask.user)],
        ["Session", code(ask.session)],
      ]),
    ],
  };
}

/** @param {Session} session @returns {Entry} */
const sessionEntry = ({ id, user, worktree, mode, opened_at: opened, ended_at: ended }) => ({
  id,
  time: opened,
  subject: id,
  tone: ended ? "over" : "live",
  word: ended ? "Ended" : "Open",
  about: dotted([prose(user), `mode ${mode}`, exact(worktree)]),
  details: () => [facts([["Session", code(id)], ["User", prose(user)], ["Worktree", code(worktree)], ["Mode", code(mode)], ["Ended", ended && when(ended)]])],
});

/** @param {ChangingCall} call @returns {Entry} */
function changeEntry({ call, command, session, worktree, ended_at: ended, files, more_files: more }) {
  // A line break in a name must not pass for a further file.
  const name = (/** @type {string} */ path) => relative(path, worktree).replaceAll("\n", "\\n");
  const count = files.length + more;
  const lines = () =>
    files.map(({ path, change, inside }) => element("div", "", tag(CHANGE_TONES[change] ?? "over", change), " ", code(name(path)), inside ? ` (${inside} inside)` : ""));
  return {
    id: `${call} ${ended}`,
    time: ended,
    subject: command,
    tone: "over",
    word: count === 1 ? "1 file" : `${count} files`,
    about: dotted(files.slice(0, 8).map(({ path, change }) => exact(`${change} ${name(path)}`))),
    details: () => [block(command), facts([["Changed", element("div", "", ...lines(), more ? `and ${more} more` : "")], ["Call", code(call)], ["Session", code(session)]])],
  };
}

/** @param {Alert} alert @returns {Entry} */
const alertEntry = ({ id, kind, message, session, raised_at: raised }) => ({
  id,
  time: raised,
  subject: kind.replace("built_in_", "built-in ").replaceAll("_", " "),
  tone: "bad",
  word: "Alert",
  about: [sentence(message)],
  details: () => [facts([["What happened", sentence(message)], ["Session", code(session)]])],
});

/** @type {Record<string, View>} */
export const VIEWS = {
  history: {
    list: new List("history", "What ran, and who answered", "No command has run, and no ask has ended."),
    async load({ approvals }) {
      // An old command that still runs may be beyond the end of the history.
      const [running, latest] = await Promise.all([list("runs"), list("runs", "?state=all")]);
      const runs = [...new Map([...running, ...latest].map((run) => [run.id, run])).values()];
      const isRun = (/** @type {Approval} */ ask) => ask.state === "used" && runs.some((run) => isRunOf(ask, run));
      return [...runs.map(runEntry), ...approvals.map(current).filter((ask) => ask.state !== "waiting" && !isRun(ask)).map(askEntry)];
    },
  },
  sessions: {
    list: new List("sessions", "Sessions", "No agent has made a call yet."),
    load: async () => (await list("sessions")).map(sessionEntry),
  },
  changes: {
    list: new List("changes", "Calls that changed files", "No call has changed files."),
    load: async () => (await list("changes")).map(changeEntry),
  },
  alerts: {
    list: new List("alerts", "Alerts", "No alerts."),
    load: async ({ alerts }) => alerts.map(alertEntry),
  },
};

/** A command's row names its approver, so its ask needs no row. @param {Approval} ask @param {Run} run */
function isRunOf(ask, run) {
  const isSameCommand = ask.tool_name === "Bash" && subjectOf(ask).slice(0, 200) === run.command.slice(0, 200);
  return isSameCommand && ask.confined && run.approved_by !== null && run.session === ask.session && run.started_at >= ask.asked_at;
}
