// The asks, the oldest first. New ones join at the end and ended ones keep their place, so no row moves by itself.
// Only the person closes the open ask, or takes rows away.

import { OpenAsk, clockOf, current } from "./ask.js";
import { outcomeOf, riskTag, subjectOf } from "./call.js";
import { byId, element, enable, fill, onPress, oneLine, prose, tag } from "./dom.js";

/** @typedef {{ ask: Approval, item: HTMLElement, button: HTMLElement, state: HTMLElement }} Row */

/** @type {Map<string, Row>} */
const rows = new Map();
/** @type {OpenAsk | undefined} */
let opened;
let trouble = "";

const view = byId("asks-view");
const isWaiting = (/** @type {Row} */ { ask }) => current(ask).state === "waiting";
const hasBothPanes = () => matchMedia("(min-width: 52rem)").matches;

/** @param {Approval} ask */
function add(ask) {
  const state = element("span", "state");
  const about = element("span", "about", riskTag(ask), prose(ask.user), state);
  const button = element("button", "", oneLine(subjectOf(ask)), about);
  const item = element("li", "", button);
  item.dataset.id = ask.id;
  onPress(button, () => open(ask.id)?.focus());
  byId("queue").append(item);
  rows.set(ask.id, { ask, item, button, state });
}

/** @param {string} id */
function open(id) {
  const row = rows.get(id);
  if (row && opened?.id !== id) {
    // A phone's own way back then leads to the list.
    if (!hasBothPanes() && !history.state?.isAskOpen) history.pushState({ isAskOpen: true }, "");
    opened = new OpenAsk(row.ask, { back: () => (history.state?.isAskOpen ? history.back() : close()), next: openNext, answered: (ask) => update([ask], false) });
    byId("ask-pane").replaceChildren(opened.node);
    draw();
  }
  return opened;
}

function close() {
  const row = rows.get(opened?.id ?? "");
  opened = undefined;
  byId("ask-pane").replaceChildren();
  draw();
  row?.button.focus();
}

/** @param {Row | undefined} row */
function goTo(row) {
  if (!row) return;
  row.item.scrollIntoView({ block: "nearest" });
  open(row.ask.id)?.focus();
}

const position = () => [...rows.keys()].indexOf(opened?.id ?? "");

export function openNext() {
  const [all, at] = [[...rows.values()], position()];
  goTo([...all.slice(at + 1), ...all.slice(0, Math.max(at, 0))].find(isWaiting));
}

/** @param {number} offset */
export const step = (offset) => goTo([...rows.values()][position() + offset]);

export const openAsk = () => opened;

/** @param {string} [spared] The id of one that stays. */
export function clearEnded(spared) {
  for (const [id, row] of rows) {
    if (isWaiting(row) || id === spared) continue;
    row.item.remove();
    rows.delete(id);
  }
  if (opened && !rows.has(opened.id)) close();
  draw();
}

export function reset() {
  rows.clear();
  byId("queue").replaceChildren();
  close();
}

/** @param {Approval[]} asks @param {boolean} isAll Whether the service has no others. */
export function update(asks, isAll = true) {
  const known = new Map(asks.map((ask) => [ask.id, ask]));
  for (const [id, row] of rows) {
    const ask = known.get(id);
    // A list that was under way during an answer is older than it.
    if (ask && (ask.state !== "waiting" || row.ask.state === "waiting")) row.ask = ask;
    if (!ask && isAll && row.ask.state === "waiting") row.ask = { ...row.ask, state: "withdrawn", why_withdrawn: "the service no longer has it" };
  }
  asks.filter((ask) => current(ask).state === "waiting" && !rows.has(ask.id)).forEach(add);
  // An empty pane has nothing to aim at. On a phone, the ask would take the list's place.
  const first = [...rows.values()].find(isWaiting);
  if (!opened && first && hasBothPanes()) open(first.ask.id);
  draw();
}

/** @param {string} message */
export function setTrouble(message) {
  trouble = message;
  draw();
}

export function draw() {
  const waiting = [...rows.values()].filter(isWaiting);
  for (const row of rows.values()) {
    const { tone, word } = outcomeOf(current(row.ask));
    fill(row.state, isWaiting(row) ? clockOf(row.ask) : tag(tone, word));
    row.item.classList.toggle("ended", !isWaiting(row));
    row.button.ariaCurrent = String(row.ask.id === opened?.id);
  }
  view.classList.toggle("has-open-ask", Boolean(opened));
  const shown = rows.get(opened?.id ?? "");
  if (shown) opened?.update(shown.ask, waiting.some((row) => row !== shown), trouble);
  fill(byId("queue-title"), waiting.length ? `${waiting.length} waiting` : "Nothing is waiting");
  fill(byId("ask-count"), waiting.length > 99 ? "99+" : String(waiting.length || ""));
  enable(byId("clear-ended"), waiting.length < rows.size);
  document.title = waiting.length ? `(${waiting.length}) hexward` : "hexward";
}

onPress(byId("clear-ended"), () => clearEnded());
addEventListener("popstate", () => hasBothPanes() || close());
