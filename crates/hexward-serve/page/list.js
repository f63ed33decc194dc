// A list with the newest first, in which nothing moves by itself. A row keeps its height whatever becomes of it,
// and new rows wait behind a button.

import { ServiceError } from "./client.js";
import { byId, element, enable, fill, onPress, oneLine, sentence, tag, when } from "./dom.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} time
 * @property {string} subject
 * @property {string} tone
 * @property {string} word How it stands.
 * @property {Child[]} about
 * @property {() => Child[]} details
 * @property {(() => Promise<unknown>) | undefined} [kill]
 */

class Row {
  #state = element("span", "state");
  #about = element("span", "about");
  #body = element("div", "details");
  #kill = element("button", "no kill", "Kill");
  #failure = "";
  #entry;

  /** @param {Entry} entry */
  constructor(entry) {
    this.#entry = entry;
    this.summary = element("summary", "", when(entry.time), this.#state, oneLine(entry.subject), this.#about);
    const details = element("details", "", this.summary, this.#body);
    this.node = element("li", entry.kill ? "has-kill" : "", details, entry.kill ? this.#kill : "");
    // Drawn only on opening, since a change in its height would move the rows below.
    this.summary.addEventListener("click", () => details.open || this.#body.replaceChildren(...this.#entry.details()));
    onPress(this.#kill, () => this.#pressKill());
    this.#kill.addEventListener("blur", () => fill(this.#kill, "Kill"));
    this.update(entry);
  }

  /** @param {Entry} entry */
  update(entry) {
    this.#entry = entry;
    if (!entry.kill) this.#failure = "";
    fill(this.#state, tag(entry.tone, entry.word));
    fill(this.#about, ...(this.#failure ? [element("span", "bad", sentence(this.#failure))] : entry.about));
    this.#kill.classList.toggle("gone", !entry.kill);
    enable(this.#kill, Boolean(entry.kill));
  }

  async #pressKill() {
    const isConfirmed = this.#kill.textContent !== "Kill";
    fill(this.#kill, isConfirmed ? "Kill" : "Sure?");
    if (!isConfirmed) return;
    const failed = (/** @type {unknown} */ error) => `Not killed: ${ServiceError.from(error).message}.`;
    this.#failure = (await this.#entry.kill?.().then(() => "", failed)) ?? "";
    this.update(this.#entry);
  }
}

export class List {
  #list = element("ol", "rows");
  #showNew = element("button", "show-new");
  #search = Object.assign(element("input"), { type: "search", placeholder: "Filter", ariaLabel: "Filter" });
  #scroller;
  /** @type {Map<string, Row>} */
  #rows = new Map();
  /** @type {Entry[]} */
  #latest = [];

  /** @param {string} view @param {string} title @param {string} whenEmpty */
  constructor(view, title, whenEmpty) {
    this.#scroller = element("div", "scroller", this.#list, element("p", "empty", whenEmpty));
    byId(`${view}-view`).append(element("div", "toolbar", element("h2", "", title), this.#search, this.#showNew), this.#scroller);
    onPress(this.#showNew, () => this.showNew());
    this.#search.addEventListener("input", () => this.showNew());
    this.#search.addEventListener("keydown", ({ key }) => (key === "Enter" || key === "Escape") && this.#search.blur());
    this.reset();
  }

  /** The next update is shown at once. */
  reset() {
    this.#latest = [];
    this.#search.value = "";
    this.#scroller.classList.add("is-loading");
    this.showNew();
  }

  /** @param {Entry[]} entries */
  update(entries) {
    this.#scroller.classList.remove("is-loading");
    this.#latest = entries.toSorted((one, other) => other.time.localeCompare(one.time));
    if (this.#rows.size === 0) return this.showNew();
    entries.forEach((entry) => this.#rows.get(entry.id)?.update(entry));
    this.#countNew();
  }

  showNew() {
    const words = this.#search.value.toLowerCase().split(/\s+/);
    this.#rows = new Map(this.#latest.map((entry) => [entry.id, new Row(entry)]));
    const nodes = [...this.#rows.values()].map((row) => row.node);
    this.#list.replaceChildren(...nodes.filter((node) => words.every((word) => node.textContent?.toLowerCase().includes(word))));
    this.#scroller.classList.toggle("is-filtered", nodes.length > 0);
    this.#scroller.scrollTo(0, 0);
    this.#countNew();
  }

  /** @param {number} offset */
  step(offset) {
    const shown = [...this.#rows.values()].filter((row) => row.node.isConnected);
    shown[shown.findIndex((row) => row.node.contains(document.activeElement)) + offset]?.summary.focus();
  }

  #countNew() {
    const count = this.#latest.filter((entry) => !this.#rows.has(entry.id)).length;
    fill(this.#showNew, count ? `Show ${count} new` : "Up to date");
    this.#showNew.classList.toggle("yes", count > 0);
    enable(this.#showNew, count > 0);
  }
}
