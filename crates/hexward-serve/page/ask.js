// One open ask and its answer. It has buttons of its own, so no press can carry over to another ask.

import { callOf, outcomeOf, titleOf } from "./call.js";
import { ServiceError, now, request } from "./client.js";
import { byId, element, enable, fill, onPress, sentence } from "./dom.js";

// What has only just appeared must not take a press that was meant for what was there before.
const SETTLE_MS = 700;
const SOON_SECONDS = 30;

/** The ask as it stands now, also if the service has not been heard from. @param {Approval} ask @returns {Approval} */
export const current = (ask) => (ask.state === "waiting" && Date.parse(ask.expires_at) <= now() ? { ...ask, state: "expired" } : ask);

/** @param {Approval} ask */
export function clockOf(ask) {
  const seconds = Math.max(0, Math.ceil((Date.parse(ask.expires_at) - now()) / 1000));
  const left = seconds < 6000 ? `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}` : `${Math.round(seconds / 3600)} h`;
  return element("span", seconds < SOON_SECONDS ? "bad" : "", `${left} left`);
}

export class OpenAsk {
  node = /** @type {HTMLElement} */ (/** @type {HTMLTemplateElement} */ (byId("ask")).content.firstElementChild?.cloneNode(true));
  #slot = (/** @type {string} */ name) => /** @type {HTMLElement} */ (this.node.querySelector(`[data-slot=${name}]`));
  #comment = /** @type {HTMLInputElement} */ (this.#slot("comment"));
  #ask;
  #onAnswered;
  /** What is on the screen, once it has been fetched whole. @type {{ digest: string, end: HTMLElement } | undefined} */
  #shown;
  #isLoading = false;
  #isSettled = false;
  #settling = 0;
  #isRead = false;
  #isSending = false;
  #failure = "";
  #trouble = "";

  /**
   * @param {Approval} ask As the list has it, in brief.
   * @param {{ back: () => void, next: () => void, answered: (ask: Approval) => void }} on
   */
  constructor(ask, on) {
    this.id = ask.id;
    this.#ask = ask;
    this.#onAnswered = on.answered;
    this.#slot("title").append(...titleOf(ask));
    this.#slot("body").addEventListener("scroll", () => this.#draw());
    this.#comment.addEventListener("keydown", ({ key }) => (key === "Enter" || key === "Escape") && this.focus());
    onPress(this.#slot("back"), on.back);
    onPress(this.#slot("next"), on.next);
    onPress(this.#slot("approve"), () => this.#answer(true));
    onPress(this.#slot("refuse"), () => this.#answer(false));
  }

  /** @param {Approval} ask @param {boolean} hasNext @param {string} trouble Why this may be out of date. */
  update(ask, hasNext, trouble) {
    [this.#ask, this.#trouble] = [ask, trouble];
    enable(this.#slot("next"), hasNext);
    if (!this.#shown && !this.#isLoading) this.#load();
    this.#draw();
  }

  /** After it was out of sight. */
  settle() {
    this.#isSettled = false;
    this.#draw();
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => {
      this.#isSettled = true;
      this.#draw();
    }, SETTLE_MS);
  }

  focus() {
    this.#slot("body").focus();
  }

  /** A key only moves the focus. Enter answers. @param {"approve" | "refuse" | "comment"} control */
  aimAt(control) {
    const body = this.#slot("body");
    if (control !== "approve" || this.#isRead) return this.#slot(control).focus();
    this.focus();
    body.scrollBy(0, body.clientHeight * 0.85);
  }

  async #load() {
    this.#isLoading = true;
    try {
      /** @type {Approval} */
      const whole = await request("GET", `v1/approvals/${this.id}`);
      const { nodes, end } = callOf(whole);
      this.#slot("body").replaceChildren(...nodes);
      [this.#shown, this.#failure] = [{ digest: whole.digest, end }, ""];
      this.settle();
    } catch (error) {
      this.#failure = `The call cannot be shown: ${ServiceError.from(error).message}.`;
    }
    this.#isLoading = false;
    this.#draw();
  }

  /** @param {boolean} approve */
  async #answer(approve) {
    [this.#isSending, this.#failure] = [true, ""];
    this.#draw();
    try {
      const answer = { approve, comment: this.#comment.value, digest: this.#shown?.digest };
      this.#onAnswered(await request("POST", `v1/approvals/${this.id}`, answer));
    } catch (caught) {
      const { status, message } = ServiceError.from(caught);
      this.#failure = status ? `Your answer was not taken: ${message}.` : `Your answer may not have arrived: ${message}.`;
    }
    this.#isSending = false;
    this.#draw();
  }

  #draw() {
    const ask = current(this.#ask);
    const isWaiting = ask.state === "waiting";
    const body = this.#slot("body").getBoundingClientRect();
    this.#isRead ||= body.height > 0 && (this.#shown?.end.getBoundingClientRect().top ?? Infinity) <= body.bottom + 1;
    const canAnswer = isWaiting && this.#isSettled && !this.#isSending;
    enable(this.#slot("refuse"), canAnswer);
    enable(this.#slot("approve"), canAnswer && this.#isRead);
    this.#comment.readOnly = !isWaiting;
    this.node.classList.toggle("ended", !isWaiting);
    fill(this.#slot("clock"), isWaiting ? clockOf(ask) : outcomeOf(ask).word);
    const { tone, words } = this.#status(ask);
    this.#slot("status").className = tone;
    fill(this.#slot("status"), ...words);
  }

  /** @param {Approval} ask */
  #status(ask) {
    if (ask.state !== "waiting") {
      const { tone, word, rest } = outcomeOf(ask);
      const late = this.#failure.startsWith("Your answer was not") ? "Your answer was not taken. " : "";
      return { tone: late ? "bad" : tone, words: [late, element("b", "", word), " ", rest] };
    }
    if (this.#failure || this.#trouble) return { tone: "bad", words: [sentence(this.#failure || this.#trouble)] };
    if (this.#isSending) return { tone: "", words: ["Sending your answer…"] };
    if (this.#shown && !this.#isRead) return { tone: "medium", words: ["Scroll to the end of the call to approve it."] };
    return { tone: "", words: ["Unless you approve it in time, it is refused."] };
  }
}
