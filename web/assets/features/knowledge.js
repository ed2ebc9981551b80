// Sends a lesson's ticked targets as one list.

import { all } from "../dom.js";

/** @param {SubmitEvent} event */
function gatherTargets({ target }) {
  const form = /** @type {HTMLFormElement} */ (target);
  const list = form.elements.namedItem("target_kinds");
  if (list instanceof HTMLInputElement) list.value = all("[data-target]:checked", form).map(({ dataset }) => dataset.target).join();
}

export function mount() {
  // While capturing, so that it comes before the form is sent.
  document.addEventListener("submit", gatherTargets, true);
}
