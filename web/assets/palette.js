// Ctrl-K: search every session, or go to a page.

import { html } from "./api.js";
import { all, enliven, on, one } from "./dom.js";

const dialog = /** @type {HTMLDialogElement} */ (one("#palette"));
const input = /** @type {HTMLInputElement} */ (one("input", dialog));
const choices = one(".choices", dialog);
let latest = new AbortController();

async function suggest() {
  latest.abort();
  latest = new AbortController();
  const typed = input.value.trim().toLowerCase();
  const pages = all(".sidebar nav a").filter((link) => link.textContent?.trim().toLowerCase().startsWith(typed));
  const links = pages.map((link) => /** @type {HTMLElement} */ (link.cloneNode(true)));
  for (const link of links) link.querySelector(".badge")?.remove();
  // Until the answer is in, Enter searches for what was typed instead of opening an older suggestion.
  choices.querySelector(".chosen")?.classList.remove("chosen");
  const found = typed ? [await html(`/search/suggestions?q=${encodeURIComponent(input.value)}`, latest.signal)] : [];
  choices.replaceChildren(...links, ...found);
  enliven(choices);
  choices.querySelector("a")?.classList.add("chosen");
}

export function open() {
  if (!dialog.open) dialog.showModal();
  input.select();
  return suggest();
}

on("input", "#palette", suggest);
on("click", "#palette", (_, { target }) => target === dialog && dialog.close());
on("keydown", "#palette input", (_, event) => {
  const links = all("a", choices);
  const at = links.findIndex((link) => link.classList.contains("chosen"));
  const step = { ArrowDown: 1, ArrowUp: links.length - 1 }[event.key];
  if (event.key === "Enter" && links[at]) {
    event.preventDefault();
    links[at].click();
  } else if (step !== undefined && links.length) {
    event.preventDefault();
    links[at]?.classList.remove("chosen");
    const next = links[(at + step) % links.length];
    next.classList.add("chosen");
    next.scrollIntoView({ block: "nearest" });
  }
});
