// Answering an agent's permission requests and questions.

import { api } from "../../api.js";
import { all, on, onKey, one } from "../../dom.js";

/** @param {HTMLElement} card */
function values(card) {
  /** @type {Map<string, string | boolean | string[]>} */
  const given = new Map();
  for (const { name, type, value, checked, dataset } of /** @type {HTMLInputElement[]} */ (all("input", card))) {
    const id = name.replace("value:", "");
    if ("several" in dataset) given.set(id, [.../** @type {string[]} */ (given.get(id) ?? []), ...(checked ? [value] : [])]);
    else if (type === "checkbox") given.set(id, checked);
    else if (type === "radio" ? checked : value) given.set(id, value);
  }
  return Object.fromEntries(given);
}

on("submit", ".ask", async (card, event) => {
  event.preventDefault();
  if (card.inert) return;
  const { name, value } = /** @type {HTMLButtonElement} */ (event.submitter);
  const answer = name === "option" ? { answer: name, id: value } : name === "decline" ? { answer: name } : { answer: "values", values: values(card) };
  card.inert = true;
  await api("POST", card.dataset.route ?? "", answer).catch((error) => {
    card.inert = false;
    throw error;
  });
  if (matchMedia("(pointer: fine)").matches) one("#composer textarea").focus();
});

// The next request may be under the pointer by the second click of a double click.
on("click", ".ask button", (_, event) => event.detail > 1 && event.preventDefault());
onKey("a", () => all(".ask")[0]?.focus());
