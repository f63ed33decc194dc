// The approvers' page: signing in, the views, the keys, and keeping up with the service.

import { ServiceError, list, request, storeToken, storedToken } from "./client.js";
import { byId, fill, onPress, prose, sentence } from "./dom.js";
import * as queue from "./queue.js";
import { VIEWS } from "./views.js";

const NAMES = ["asks", ...Object.keys(VIEWS)];
const POLL_MS = 1000;
const SIGN_IN_FAILURES = new Map([
  ["refused", "Your identity provider refused the sign-in."],
  ["no-role", "Your account is neither an approver nor an admin here. Ask the operator for a role."],
  ["expired", "The sign-in took too long, or began in another browser. Try again."],
]);

const keysDialog = /** @type {HTMLDialogElement} */ (byId("keys"));
const tokenField = /** @type {HTMLInputElement} */ (byId("token"));
/** @type {Identity | null} */
let identity = null;
// Whether there is a token, or may be a cookie.
let maySignIn = false;
// An answer to an earlier round of requests is dropped.
let round = 0;

const chosenView = () => NAMES.find((name) => location.hash === `#${name}`) ?? "asks";

function drawFrame() {
  const chosen = chosenView();
  NAMES.forEach((name) => (byId(`${name}-view`).hidden = !identity || name !== chosen));
  for (const link of byId("tabs").querySelectorAll("a")) link.ariaCurrent = link.hash === `#${chosen}` ? "page" : null;
  byId("tabs").hidden = byId("account").hidden = !identity;
  byId("sign-in").hidden = maySignIn;
  fill(byId("who"), ...(identity ? [prose(identity.user), " · ", prose(identity.tenant)] : []));
}

/** @param {string} message */
function setTrouble(message) {
  fill(byId("trouble"), message && sentence(message));
  byId("trouble").className = message && "shown";
  queue.setTrouble(message);
}

/** Leaves nothing of the tenant's on the page. @param {string} why */
function showSignIn(why) {
  [identity, maySignIn] = [null, false];
  round += 1;
  storeToken(null);
  queue.reset();
  Object.values(VIEWS).forEach((view) => view.list.reset());
  fill(byId("alert-count"));
  setTrouble("");
  fill(byId("sign-in-error"), why);
  drawFrame();
  (byId("openid").hidden ? tokenField : byId("openid")).focus();
}

async function signOut() {
  try {
    if (!storedToken()) await request("POST", "auth/sign-out");
    showSignIn("");
  } catch (error) {
    setTrouble(`You are still signed in: ${ServiceError.from(error).message}.`);
  }
}

async function refresh() {
  if (!maySignIn) return;
  const [view, mine] = [VIEWS[chosenView()], ++round];
  try {
    /** @type {Identity} */
    const who = identity ?? (await request("GET", "v1/whoami"));
    if (mine !== round) return;
    if (who.role === "agent") return showSignIn("That is an agent's token, which cannot answer asks. Sign in with an approver's.");
    const [approvals, alerts] = await Promise.all([list("approvals", "?brief=true"), list("alerts")]);
    if (mine !== round) return;
    identity = who;
    drawFrame();
    queue.update(approvals);
    fill(byId("alert-count"), alerts.length > 99 ? "99+" : String(alerts.length || ""));
    const entries = await view?.load({ approvals, alerts });
    if (mine !== round) return;
    if (entries) view?.list.update(entries);
    setTrouble("");
  } catch (caught) {
    if (mine !== round) return;
    const { status, message } = ServiceError.from(caught);
    if (status !== 401) setTrouble(`This page is out of date: ${message}. Trying again…`);
    else if (storedToken()) showSignIn("That token is wrong, has expired or was revoked.");
    else showSignIn(identity ? "Your sign-in has ended. Sign in again." : "");
  }
}

/** Out of sight, nothing is aimed at, so the lists can catch up. */
function catchUp() {
  if (!document.hidden) return queue.openAsk()?.settle();
  // The open ask stays, so that whoever comes back to it does not find another in its place.
  queue.clearEnded(queue.openAsk()?.id);
}

function changeView() {
  VIEWS[chosenView()]?.list.reset();
  queue.clearEnded(queue.openAsk()?.id);
  drawFrame();
  queue.openAsk()?.settle();
  refresh();
}

/** @param {string} key @returns {(() => unknown) | undefined} */
function actionFor(key) {
  const [view, ask] = [VIEWS[chosenView()], queue.openAsk()];
  /** @type {Record<string, () => unknown>} */
  const ofView = view
    ? { j: () => view.list.step(1), k: () => view.list.step(-1), ".": () => view.list.showNew() }
    : {
        j: () => queue.step(1),
        k: () => queue.step(-1),
        n: queue.openNext,
        x: () => queue.clearEnded(),
        a: () => ask?.aimAt("approve"),
        r: () => ask?.aimAt("refuse"),
        c: () => ask?.aimAt("comment"),
      };
  const name = NAMES[Number(key) - 1];
  if (name) return () => (location.hash = name);
  return key === "?" ? () => keysDialog.showModal() : ofView[key];
}

/** @param {KeyboardEvent} event */
function pressKey(event) {
  // A key that is held down presses no button a second time, such as the one that confirms a kill.
  if (event.repeat && event.key === "Enter") return event.preventDefault();
  const isForOthers = event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLInputElement;
  const action = identity && !isForOthers && !keysDialog.open && actionFor(event.key);
  if (!action) return;
  event.preventDefault();
  action();
}

/** Offers single sign-on if the service has it, and says how an attempt has failed. */
async function start() {
  const address = new URL(location.href);
  const [tenant, failure] = [address.searchParams.get("tenant"), address.searchParams.get("sign-in")];
  const hasOpenId = await request("GET", "auth/methods").then(({ openid }) => openid === true, () => false);
  byId("openid").hidden = !hasOpenId;
  tokenField.form?.querySelector("button")?.classList.toggle("yes", !hasOpenId);
  if (tenant) byId("openid").setAttribute("href", `auth/sign-in?${new URLSearchParams({ tenant })}`);
  address.searchParams.delete("sign-in");
  history.replaceState(null, "", address);
  maySignIn = failure === null && (hasOpenId || Boolean(storedToken()));
  if (maySignIn) return drawFrame();
  showSignIn(failure === null ? "" : (SIGN_IN_FAILURES.get(failure) ?? "The sign-in failed. The service's log has the cause."));
}

async function poll() {
  await refresh();
  setTimeout(poll, POLL_MS);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  storeToken(tokenField.value.replace(/[^!-~]/g, "") || "-");
  tokenField.value = "";
  fill(byId("sign-in-error"));
  maySignIn = true;
  refresh();
});
onPress(byId("sign-out"), signOut);
onPress(byId("show-keys"), () => keysDialog.showModal());
onPress(byId("close-keys"), () => keysDialog.close());
addEventListener("hashchange", changeView);
addEventListener("keydown", pressKey);
document.addEventListener("visibilitychange", catchUp);
// The clocks go on while a request hangs.
setInterval(queue.draw, POLL_MS / 2);

await start();
poll();
