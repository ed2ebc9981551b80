// A page's answer form. The page may fill it in, and only the person can send it.

import { api } from "../api.js";
import { all, one, report, toast } from "../dom.js";
import { refresh } from "../live.js";

/** How long the form cannot be sent after the page changed it, so that a page cannot swap the answer under a click. */
const SETTLE_MS = 1000;

/** @param {HTMLElement} form */
const inputs = (form) => /** @type {HTMLInputElement[]} */ (all("[name]", form));

/** @param {HTMLInputElement} input Its name has a prefix, or a field called `dataset` would hide the form's own. */
const fieldOf = (input) => input.name.slice("field:".length);

/** @param {HTMLElement} form */
function read(form) {
  /** @type {Record<string, any>} */
  const answers = Object.create(null);
  for (const input of inputs(form)) {
    const [field, { type, value, checked }] = [fieldOf(input), input];
    if (type === "checkbox") answers[field] = [...(answers[field] ?? []), ...(checked ? [value] : [])];
    else if (type === "radio" ? checked : value !== "") answers[field] = type === "number" ? Number(value) : value;
  }
  return answers;
}

/**
 * @param {HTMLElement} form
 * @param {Record<string, unknown>} answers
 */
function fill(form, answers) {
  for (const input of inputs(form).filter((found) => Object.hasOwn(answers, fieldOf(found)) && !found.matches(":disabled"))) {
    const given = [answers[fieldOf(input)]].flat().filter((value) => ["string", "number"].includes(typeof value));
    if (input.type === "checkbox" || input.type === "radio") input.checked = given.includes(input.value);
    else input.value = String(given[0] ?? "").slice(0, 10_000);
  }
}

/** @param {HTMLElement} form */
export function mount(form) {
  const send = /** @type {HTMLButtonElement} */ (one("button.primary", form));
  let settling = 0;

  addEventListener("message", ({ source, data }) => {
    const frame = /** @type {HTMLIFrameElement} */ (one(".pages-viewer > iframe"));
    if (source !== frame.contentWindow || data?.type !== "kcap:answer" || !(data.answers instanceof Object)) return;
    const before = JSON.stringify(read(form));
    fill(form, data.answers);
    if (JSON.stringify(read(form)) === before) return;
    send.disabled = true;
    clearTimeout(settling);
    settling = setTimeout(() => (send.disabled = false), SETTLE_MS);
  });

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const { page, version } = form.dataset;
    api("POST", `/api/artefacts/${page}/responses`, { version: Number(version), answers: read(form) })
      .then(() => {
        toast("Answer sent");
        return refresh();
      })
      .catch(report);
  });
}
