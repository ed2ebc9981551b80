// Finding within a session. The server searches all of it, tool output and subagents included.

import { html } from "../api.js";
import { all, on, one } from "../dom.js";

/**
 * Paints every occurrence of the words in a line, and scrolls to the first.
 * @param {HTMLElement} line
 * @param {string[]} words
 */
function paint(line, words) {
  const pattern = new RegExp(words.map((word) => word.replace(/[^\p{L}\p{N}\s]/gu, ".")).join("|"), "giu");
  const walker = document.createTreeWalker(line, NodeFilter.SHOW_TEXT);
  /** @type {Range[]} */
  const ranges = [];
  while (words.length && walker.nextNode()) {
    for (const match of (walker.currentNode.nodeValue ?? "").matchAll(pattern)) {
      const range = new Range();
      range.setStart(walker.currentNode, match.index);
      range.setEnd(walker.currentNode, match.index + match[0].length);
      ranges.push(range);
    }
  }
  CSS.highlights?.set("found", new Highlight(...ranges.slice(0, 500)));
  const output = ranges[0]?.startContainer.parentElement?.closest(".output");
  if (output) output.scrollTop += ranges[0].getBoundingClientRect().top - output.getBoundingClientRect().top - 60;
}

/** @param {import("./reader.js").Reader} reader */
export function offerFind(reader) {
  const { session, thread } = reader.view.dataset;
  const input = /** @type {HTMLInputElement} */ (one("#find input"));
  let [at, total, typing, latest] = [Number(new URLSearchParams(location.search).get("hit")), 0, 0, new AbortController()];

  /** @param {boolean} mayLeave Whether a match in another thread is gone to. It is not while typing. */
  async function show(mayLeave) {
    latest.abort();
    latest = new AbortController();
    CSS.highlights?.delete("found");
    const q = input.value.trim();
    if (!q) return void (one("#find output").textContent = "");
    const found = one("p", await html(`/sessions/${session}/find?${new URLSearchParams({ q, offset: String(at) })}`, latest.signal));
    total = Number(found.dataset.total);
    one("#find output").textContent = total ? `${at + 1} of ${total}` : "No match";
    const { index, thread: agent = "" } = found.dataset;
    if (!index) return;
    if (agent !== thread) {
      if (mayLeave) return location.assign(`?${new URLSearchParams({ agent, event: index, find: q, hit: String(at) })}`);
      one("#find output").textContent = `${total} found; press Enter`;
      return void (at -= 1);
    }
    await reader.goTo(Number(index), true);
    paint(one(".target", reader.view), all("mark", found).map((mark) => mark.textContent ?? ""));
  }

  /** @param {number} by */
  const step = (by) => ((at = total ? (at + by + total) % total : 0), show(true));

  on("input", "#find", async () => {
    clearTimeout(typing);
    [at, total] = [0, 0];
    await new Promise((wake) => (typing = setTimeout(wake, 150)));
    await show(false);
  });
  on("click", "#find button", (button) => step(Number(button.getAttribute("value"))));
  on("keydown", "#find input", (_, event) => {
    if (event.key === "Escape") reader.view.focus();
    if (event.key !== "Enter") return;
    event.preventDefault();
    clearTimeout(typing);
    return step(event.shiftKey ? -1 : 1);
  });
  if (input.value) input.focus();
  return show(false);
}
