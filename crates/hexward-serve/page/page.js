// The approvers' page. Text from agents only ever becomes text nodes; the page's policy forbids any other way.

const LEVELS = ["Built-in denies", "Deny rules", "Ask rules", "Hook allow", "Hook deny", "Automatic approval", "Mode fallback"];
const OUTCOMES = { used: "approved", approved: "approved, unused", expired: "timed out" };
const VIEWS = ["asks", "sessions", "changes", "alerts"];
// Controls, and marks that hide or reorder text. Line breaks and tabs are left as they are.
const INVISIBLE = /([^\P{C}\n\t]|[\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]|[^\P{Zs} ])/u;
// A card that has just appeared or moved under the pointer must not take a click that was meant for another.
const SETTLE_MS = 700;

const $ = (id) => document.getElementById(id);
const cards = new Map();
const drawn = new Map();
let token = sessionStorage.getItem("token");
let identity = null;
let round = 0;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function visible(text) {
  const spelled = (mark) => element("mark", "", `\\u{${mark.codePointAt(0).toString(16)}}`);
  const nodes = document.createDocumentFragment();
  String(text).split(INVISIBLE).forEach((part, index) => nodes.append(index % 2 ? spelled(part) : part));
  return nodes;
}

const code = (text) => element("code", "", visible(text));
const tag = (kind, text = kind) => element("span", `tag ${kind}`, text);

function when(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  const node = element("time", "", date.toLocaleString([], isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" }));
  node.title = time;
  return node;
}

function table(headings, rows) {
  const row = (cell, values) => element("tr", "", ...values.map((value) => element(cell, "", value)));
  const body = element("tbody", "", ...rows.map((values) => row("td", values)));
  return element("div", "card sheet", element("table", "", element("thead", "", row("th", headings)), body));
}

// Drawing only what has changed keeps a selection and the focus where they are.
function draw(id, data, make) {
  const key = JSON.stringify(data);
  if (drawn.get(id) !== key) $(id).replaceChildren(...make());
  drawn.set(id, key);
}

async function api(method, path, body) {
  const response = await fetch(`v1/${path}`, { method, headers: { Authorization: `Bearer ${token}` }, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

function complain(message, isPassing = false) {
  $("trouble").textContent = message;
  $("trouble").hidden = !message;
  $("trouble").dataset.passing = isPassing;
}

async function act(method, path, body) {
  await api(method, path, body).then(() => complain(""), (error) => complain(`That did not work: ${error.message}`));
  await refresh();
}

function inputOf({ tool_input: input }) {
  const fields = input?.constructor === Object ? Object.entries(input) : [["input", input]];
  return fields.flatMap(([name, value]) => [
    fields.length > 1 || name !== "command" ? element("div", "field", visible(name)) : "",
    element("pre", "", visible(typeof value === "string" ? value : JSON.stringify(value, null, 2))),
  ]);
}

function factsOf(ask) {
  const confined = ask.tool_name === "Bash" ? "In the sandbox" : "In the service, within the tenant's folders";
  const facts = [
    ["Runs", ask.confined ? confined : "In the agent's own program, outside the sandbox", ask.confined ? "" : "grant"],
    [ask.confined ? "A yes grants" : "It needs", ask.needs, "grant"],
    ["Folder", ask.cwd, ""],
    ["Session", `${ask.session}, mode ${ask.decision.mode}`, ""],
  ];
  return facts.filter(([, value]) => value).flatMap(([name, value, kind]) => [element("dt", "", name), element("dd", kind, visible(value))]);
}

function stepOf(step, decision) {
  const isWinner = step.level === decision.level;
  const why = isWinner && step.matched_rule ? "" : step.reason ?? "";
  const grounds = element("span", "", step.matched_rule ? code(`${step.matched_rule} `) : "", visible(why));
  const cells = [element("span", "", step.level), element("span", "", LEVELS[step.level]), step.action ? tag(step.action) : element("span", "", "–"), grounds];
  return element("li", isWinner ? "winner" : "", ...cells);
}

function cardOf(ask) {
  const node = $("ask").content.firstElementChild.cloneNode(true);
  const slot = (name) => node.querySelector(`[data-slot=${name}]`);
  slot("user").append(visible(ask.user));
  slot("tool").append(visible(ask.tool_name));
  slot("input").append(...inputOf(ask));
  slot("reason").append(visible(ask.decision.reason));
  slot("facts").append(...factsOf(ask));
  slot("chain").append(...ask.decision.chain.map((step) => stepOf(step, ask.decision)));
  const answer = (approve) => () => act("POST", `approvals/${ask.id}`, { approve, comment: slot("comment").value });
  slot("approve").addEventListener("click", answer(true));
  slot("refuse").addEventListener("click", answer(false));
  return { node, ask, clock: slot("clock"), approve: slot("approve") };
}

function holdStill(card) {
  card.approve.disabled = true;
  clearTimeout(card.timer);
  card.timer = setTimeout(() => (card.approve.disabled = false), SETTLE_MS);
}

function showWaiting(waiting) {
  let hasMoved = false;
  for (const [id, card] of cards) {
    if (waiting.some((ask) => ask.id === id)) {
      if (hasMoved) holdStill(card);
    } else {
      card.node.remove();
      hasMoved = cards.delete(id);
    }
  }
  for (const ask of waiting.filter(({ id }) => !cards.has(id))) {
    const card = cardOf(ask);
    cards.set(ask.id, card);
    holdStill(card);
    $("waiting").append(card.node);
  }
  for (const { ask, clock } of cards.values()) {
    const left = Math.max(0, Math.round((new Date(ask.expires_at) - Date.now()) / 1000));
    clock.textContent = `Refused in ${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")} unless answered`;
    clock.classList.toggle("soon", left < 30);
  }
  $("nothing-waits").hidden = waiting.length > 0;
  $("ask-count").textContent = waiting.length || "";
  document.title = waiting.length ? `(${waiting.length}) hexward` : "hexward";
}

function showAnswered(answered) {
  const subject = ({ tool_input: input }) => String(input?.command ?? input?.file_path ?? input?.url ?? JSON.stringify(input));
  const row = (ask) => [
    when(ask.asked_at),
    visible(ask.user),
    element("span", "", visible(`${ask.tool_name} `), code(subject(ask).replace(/^(.{160}).+/su, "$1…"))),
    tag(ask.state, OUTCOMES[ask.state]),
    visible([ask.answered_by?.user, ask.answered_by?.comment].filter(Boolean).join(": ")),
  ];
  const list = () => [element("h3", "", "In the last hour"), table(["Asked", "User", "Call", "Outcome", "Answered by"], answered.map(row))];
  draw("answered", answered, () => (answered.length ? list() : []));
}

function showSessions(sessions, runs) {
  const killer = (run) => Object.assign(element("button", "plain", "Kill"), { onclick: () => act("DELETE", `runs/${run.id}`) });
  const runRow = (run) => [when(run.started_at), visible(run.user), code(run.command), code(run.session), killer(run)];
  const state = ({ id, ended_at }) => (ended_at ? "ended" : runs.some((run) => run.session === id) ? "running" : "open");
  const row = (session) => [when(session.opened_at), visible(session.user), code(session.id), code(session.worktree), session.mode, tag(state(session))];
  draw("sessions-view", [sessions, runs.map((run) => run.id)], () => [
    runs.length ? table(["Started", "User", "Running command", "Session", ""], runs.map(runRow)) : "",
    sessions.length ? table(["Opened", "User", "Session", "Worktree", "Mode", "State"], sessions.map(row)) : element("p", "empty", "No agent has made a call yet."),
  ]);
}

function showChanges(changes) {
  const name = (path, worktree) => (path.startsWith(`${worktree}/`) ? path.slice(worktree.length + 1) : path);
  // A line break in a name must not pass for a further file.
  const line = ({ path, change, inside }, worktree) =>
    element("div", "", tag(change), " ", code(name(path, worktree).replaceAll("\n", "\\n")), inside ? ` (${inside} inside)` : "");
  const files = (call) => element("div", "", ...call.files.map((file) => line(file, call.worktree)), call.more_files ? `and ${call.more_files} more` : "");
  const row = (call) => [when(call.ended_at), code(call.call), code(call.command.replace(/^(.{160}).+/su, "$1…")), files(call), code(call.session)];
  draw("changes-view", changes, () => [
    changes.length ? table(["Ended", "Call", "Command", "What it changed", "Session"], changes.map(row)) : element("p", "empty", "No call has changed files."),
  ]);
}

function showAlerts(alerts) {
  const row = (alert) => [when(alert.raised_at), tag("alert", alert.kind.replace("_in_", "-in ").replaceAll("_", " ")), visible(alert.message), code(alert.session)];
  $("alert-count").textContent = alerts.length || "";
  draw("alerts-view", alerts, () => [alerts.length ? table(["Raised", "Kind", "What happened", "Session"], alerts.map(row)) : element("p", "empty", "No alerts.")]);
}

function showFrame() {
  const chosen = VIEWS.find((view) => location.hash === `#${view}`) ?? "asks";
  VIEWS.forEach((view) => ($(`${view}-view`).hidden = !identity || view !== chosen));
  for (const link of $("tabs").children) link.ariaCurrent = link.hash === `#${chosen}` ? "page" : null;
  $("tabs").hidden = $("account").hidden = !identity;
  $("sign-in").hidden = Boolean(token);
  $("who").textContent = identity ? `${identity.user} · ${identity.tenant}` : "";
  return chosen;
}

function signOut(why = "") {
  token = identity = null;
  round += 1;
  sessionStorage.removeItem("token");
  showWaiting([]);
  showAnswered([]);
  showSessions([], []);
  showChanges([]);
  showAlerts([]);
  showFrame();
  complain(why);
}

async function refresh() {
  const [view, mine] = [showFrame(), ++round];
  if (!token) return;
  try {
    const who = identity ?? (await api("GET", "whoami"));
    if (who.role === "agent") return signOut("That is an agent's token, which cannot answer asks. Sign in with an approver's.");
    const paths = ["approvals", "alerts", ...(view === "sessions" ? ["sessions", "runs"] : view === "changes" ? ["changes"] : [])];
    const { approvals, alerts, sessions, runs, changes } = Object.assign({}, ...(await Promise.all(paths.map((path) => api("GET", path)))));
    if (mine !== round) return;
    identity = who;
    showFrame();
    showWaiting(approvals.filter((ask) => ask.state === "waiting"));
    showAnswered(approvals.filter((ask) => ask.state !== "waiting").reverse().slice(0, 50));
    showAlerts(alerts);
    if (sessions) showSessions(sessions, runs);
    if (changes) showChanges(changes);
    if ($("trouble").dataset.passing === "true") complain("");
  } catch (error) {
    if (mine !== round) return;
    if (error.status === 401) signOut("That token is wrong, has expired or was revoked.");
    else complain(`The service does not answer, so this may be out of date: ${error.message}`, true);
  }
}

$("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token = $("token").value.replace(/[^!-~]/g, "") || "-";
  $("token").value = "";
  sessionStorage.setItem("token", token);
  complain("");
  refresh();
});
$("sign-out").addEventListener("click", () => signOut());
addEventListener("hashchange", refresh);

for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
