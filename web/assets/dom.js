// Finding elements, listening to them, and changing a page in place.

import { html } from "./api.js";
import { showTimes } from "./times.js";

/**
 * The element that a page is known to have.
 * @param {string} selector
 * @param {ParentNode} [root]
 * @returns {HTMLElement}
 */
export function one(selector, root = document) {
  const found = root.querySelector(selector);
  if (!found) throw new Error(`The page has no ${selector}.`);
  return /** @type {HTMLElement} */ (found);
}

/**
 * @param {string} selector
 * @param {ParentNode} [root]
 * @returns {HTMLElement[]}
 */
export const all = (selector, root = document) => /** @type {HTMLElement[]} */ ([...root.querySelectorAll(selector)]);

/**
 * Listens on every element that matches, now or later. What the listener throws is shown to the reader.
 * @template {keyof DocumentEventMap} T
 * @param {T} type
 * @param {string} selector
 * @param {(element: HTMLElement, event: DocumentEventMap[T]) => unknown} listener
 */
export function on(type, selector, listener) {
  document.addEventListener(type, async (event) => {
    const element = event.target instanceof Element && event.target.closest(selector);
    try {
      if (element) await listener(/** @type {HTMLElement} */ (element), event);
    } catch (error) {
      report(error);
    }
  }, type === "toggle");
}

/**
 * Listens for a key pressed by itself, outside fields and dialogs.
 * @param {string} key
 * @param {() => unknown} listener
 */
export function onKey(key, listener) {
  on("keydown", "html", (_, event) => {
    const isTyping = /** @type {Element} */ (event.target).closest("input, textarea, select, dialog");
    if (event.key !== key || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    return listener();
  });
}

/**
 * @param {string} message
 * @param {"" | "bad"} [tone]
 */
export function toast(message, tone = "") {
  const note = Object.assign(document.createElement("p"), { className: `toast sentence ${tone}`, textContent: message });
  document.querySelector("#toasts")?.replaceChildren(note);
  setTimeout(() => note.remove(), tone ? 8000 : 2500);
}

/** @param {unknown} error */
export function report(error) {
  if (error instanceof Error && error.name !== "AbortError") toast(error.message, "bad");
}

const mounted = new WeakSet();

/** @type {WeakMap<Element, Promise<void>>} */
const loads = new WeakMap();

/**
 * Fills each `data-load` that is not folded away or in a closed dialog with the fragment that it names, once.
 * @param {ParentNode} root
 */
export function load(root) {
  /** @param {HTMLElement} place */
  const fill = async (place) => {
    place.replaceChildren(await html(place.dataset.load ?? ""));
    enliven(place);
    await load(place);
    place.dispatchEvent(new Event("filled", { bubbles: true }));
  };
  return Promise.all(all("[data-load]:not(:is(details, dialog):not([open]) *)", root).map((place) => {
    const failed = (/** @type {Error} */ error) => {
      loads.delete(place);
      place.replaceChildren(Object.assign(document.createElement("p"), { className: "callout bad sentence", textContent: error.message }));
    };
    if (!loads.has(place)) loads.set(place, fill(place).catch(failed));
    return loads.get(place);
  }));
}

/**
 * Brings new content to life: shows its times, fetches what it left to be loaded, and starts the script that each `data-module` names.
 * @param {ParentNode} root
 */
export function enliven(root) {
  showTimes(root);
  load(root);
  for (const element of all("[data-module]", root).filter((found) => !mounted.has(found))) {
    mounted.add(element);
    import(`./${element.dataset.module}.js`).then((module) => module.mount(element)).catch(report);
  }
}

/**
 * Makes `old`'s content that of `next`, keeping the elements that stay, and with them focus, scroll and typing.
 * Whatever is open stays open, and an element with `data-keep` or `data-load` is left alone.
 * @param {Element} old
 * @param {ParentNode} next
 */
export function morph(old, next) {
  showTimes(next);
  morphChildren(old, next);
  enliven(old);
}

/** @param {Node} node */
const identity = (node) => node.nodeName + (node instanceof Element ? ["id", "data-module", "data-load"].map((name) => node.getAttribute(name)).join() : "");

/**
 * @param {Element} old
 * @param {ParentNode} next
 */
function morphChildren(old, next) {
  const wanted = Array.from(next.childNodes);
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of old.childNodes) spare.set(identity(node), [...(spare.get(identity(node)) ?? []), node]);
  const kept = wanted.map((node) => spare.get(identity(node))?.shift());
  for (const node of [...spare.values()].flat()) node.remove();
  let place = old.firstChild;
  wanted.forEach((node, position) => {
    const match = kept[position];
    if (match === place) place = place.nextSibling;
    else old.insertBefore(match ?? node, place);
    if (match) morphNode(match, node);
  });
}

/**
 * @param {Node} old
 * @param {Node} next
 */
function morphNode(old, next) {
  if (old.isEqualNode(next)) return;
  if (!(old instanceof Element && next instanceof Element)) return void (old.nodeValue = next.nodeValue);
  if (old.hasAttribute("data-load") || next.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, next);
}
