// Making elements. Text only ever becomes text nodes; the page's policy forbids any other way.

/** @typedef {Node | string} Child */

// Controls, odd spaces, and marks that hide or reorder text. Line breaks and tabs are left as they are.
const INVISIBLE = /([^\P{C}\n\t]|[\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800]|[^\P{Zs} ])/u;
// The blocks of the scripts that are written from right to left. Their letters alone would swap a command's words.
const RIGHT_TO_LEFT = /([\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefe\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]+)/u;
// Beyond this many in one text, they are spelled out without an element each.
const MOST_MARKS = 2000;

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Name
 * @param {Name} name
 * @param {string} className
 * @param {Child[]} children
 */
export function element(name, className = "", ...children) {
  const node = document.createElement(name);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** @param {string} text */
const spelled = (text) => Array.from(text, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`).join("");

/**
 * @param {string} text
 * @param {RegExp} pattern
 * @param {(found: string) => Child} mark
 * @param {(rest: string) => Child} plain
 */
function marked(text, pattern, mark, plain = (rest) => rest) {
  const nodes = document.createDocumentFragment();
  const parts = text.split(pattern);
  parts.slice(0, 2 * MOST_MARKS + 1).forEach((part, index) => nodes.append(index % 2 ? mark(part) : plain(part)));
  const beyond = parts.slice(2 * MOST_MARKS + 1).map((part, index) => (index % 2 ? plain(part) : spelled(part)));
  beyond.forEach((part) => nodes.append(part));
  return nodes;
}

/** @param {string} character */
const escape = (character) => Object.assign(element("mark", "", spelled(character)), { title: "An invisible character" });

/** @param {string} letters */
const inOrder = (letters) =>
  Object.assign(element("bdo", "", letters), { dir: "ltr", title: "Right-to-left letters, shown in the order in which a program reads them" });

/** An agent's text, with every character visible and in its place. @param {string} text */
export const exact = (text) => marked(text, INVISIBLE, escape, (rest) => marked(rest, RIGHT_TO_LEFT, inOrder));

/** A person's name or comment, in its own direction, which cannot disturb what is around it. @param {string} text */
export const prose = (text) => element("bdi", "", marked(text, INVISIBLE, escape));

/** @param {string} text */
export const code = (text) => element("code", "", exact(text));

/** A line break must not pass for the end of the text, nor for a further row. @param {string} text */
export const oneLine = (text) => code(text.slice(0, 400).replaceAll("\n", " ⏎ "));

/** A sentence of the service's, in which backticks enclose code. @param {string} text */
export function sentence(text) {
  const parts = text.split("`");
  const isPaired = parts.length % 2 === 1;
  return element("span", "", ...(isPaired ? parts : [text]).map((part, index) => (index % 2 ? code(part) : exact(part))));
}

/** @param {string} tone @param {string} text */
export const tag = (tone, text) => element("span", `tag ${tone}`, text);

/** @param {string} time */
export function when(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  /** @type {Intl.DateTimeFormatOptions} */
  const style = isToday ? { timeStyle: "medium" } : { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
  return Object.assign(element("time", "", date.toLocaleString([], { ...style, hourCycle: "h23" })), { dateTime: time, title: time });
}

/** Those without a value are left out. @param {[string, Child | null | undefined][]} pairs */
export const facts = (pairs) =>
  element("dl", "", ...pairs.flatMap(([name, value]) => (value ? [element("dt", "", name), element("dd", "", value)] : [])));

/** Drawing only what has changed keeps a selection, and a screen reader quiet. @param {Element} node @param {Child[]} children */
export function fill(node, ...children) {
  const next = element("div", "", ...children).childNodes;
  const isSame = next.length === node.childNodes.length && [...next].every((child, index) => child.isEqualNode(node.childNodes[index] ?? null));
  if (!isSame) node.replaceChildren(...next);
}

/** Not `disabled`, which would take the keyboard's focus away. @param {HTMLElement} button @param {boolean} isEnabled */
export function enable(button, isEnabled) {
  button.ariaDisabled = String(!isEnabled);
}

/** @param {HTMLElement} button @param {() => unknown} act */
export function onPress(button, act) {
  button.addEventListener("click", () => button.ariaDisabled === "true" || act());
}
