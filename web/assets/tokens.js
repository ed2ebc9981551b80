// Showing a new token, once.

import { one } from "./dom.js";

/** @param {HTMLElement} section */
export function mount(section) {
  const dialog = /** @type {HTMLDialogElement} */ (one("#issued"));
  /** @param {string} token */
  const hold = (token) => (one("code", dialog).textContent = one("[data-copy]", dialog).dataset.copy = token);
  section.addEventListener("answered", (event) => {
    const { token } = /** @type {CustomEvent} */ (event).detail;
    if (!token) return;
    hold(token);
    dialog.showModal();
  });
  dialog.addEventListener("close", () => hold(""));
}
