// What data attributes make forms and buttons do: call the API, filter a page, open a dialog, copy.

import { api } from "./api.js";
import { all, load, on, one, toast } from "./dom.js";
import { refresh } from "./live.js";

/**
 * A form's fields as JSON. A checkbox is a boolean, a number a number, and `data-list` splits at commas and lines.
 * @param {HTMLFormElement} form
 */
function fields(form) {
  /** @type {Record<string, unknown>} */
  const body = {};
  for (const field of /** @type {HTMLInputElement[]} */ (all("[name]:is(input, select, textarea):enabled", form))) {
    const { name, type, value, checked, dataset } = field;
    if ((type === "radio" && !checked) || (value === "" && ("optional" in dataset || type === "number"))) continue;
    if (type === "checkbox") body[name] = checked;
    else if (type === "number" || "number" in dataset) body[name] = Number(value);
    else if ("list" in dataset) body[name] = value.split(/[,\n]/).map((item) => item.trim()).filter(Boolean);
    else body[name] = value;
  }
  return body;
}

/**
 * @param {string} question
 * @param {string} verb
 * @returns {Promise<boolean>}
 */
export function confirmed(question, verb) {
  const dialog = /** @type {HTMLDialogElement} */ (one("#confirm"));
  one("p", dialog).textContent = question;
  one(".danger", dialog).textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

/**
 * @param {HTMLElement} element A form or a button with `data-api="METHOD /path"`.
 * @param {HTMLElement | null} button
 */
async function call(element, button) {
  const { api: route = "", json, confirm, then, done } = element.dataset;
  const [method, path] = route.split(" ");
  if (element.ariaBusy || (confirm && !(await confirmed(confirm, button?.textContent?.trim() || "Confirm")))) return;
  const form = element instanceof HTMLFormElement ? element : null;
  const body = { ...JSON.parse(json ?? "{}"), ...(form && fields(form)) };
  if (button instanceof HTMLButtonElement && button.name) body[button.name] = button.value;
  element.ariaBusy = "true";
  const answer = await api(method, path, method === "GET" ? undefined : body).finally(() => (element.ariaBusy = null));
  element.closest("dialog")?.close();
  if (done) toast(done);
  element.dispatchEvent(new CustomEvent("answered", { bubbles: true, detail: answer }));
  if (then) return location.assign(then.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(answer[name])));
  await refresh();
  form?.reset();
}

on("submit", "form[data-api]", (form, event) => {
  event.preventDefault();
  return call(form, event.submitter);
});
on("click", "button[data-api]", (button, event) => {
  event.preventDefault();
  return call(button, button);
});

/** @param {HTMLElement} element A GET form, whose fields become the page's address. */
async function filter(element) {
  const form = /** @type {HTMLFormElement} */ (element);
  const given = [...new FormData(form)].filter(([, value]) => value !== "").map(([name, value]) => [name, String(value)]);
  history.replaceState(null, "", location.pathname + (given.length ? `?${new URLSearchParams(given)}` : ""));
  await refresh();
}

let typing = 0;
on("input", "form[data-filter]", async (form) => {
  await new Promise((wake) => {
    clearTimeout(typing);
    typing = setTimeout(wake, 90);
  });
  await filter(form);
});
on("submit", "form[data-filter]", (form, event) => {
  event.preventDefault();
  return filter(form);
});

on("toggle", "details[open]", load);
on("click", "[data-open]", ({ dataset }) => {
  const dialog = /** @type {HTMLDialogElement} */ (one(`#${dataset.open}`));
  dialog.showModal();
  return load(dialog);
});
on("click", "[data-close]", (button, event) => {
  event.preventDefault();
  button.closest("dialog")?.close();
});
on("click", "[data-copy]", async ({ dataset }) => {
  await navigator.clipboard.writeText(dataset.copy ?? "");
  toast("Copied");
});
on("click", "html", (_, { target }) => {
  const pressed = /** @type {Element} */ (target).closest("summary")?.parentElement;
  for (const menu of all(".menu[open]")) if (menu !== pressed) menu.removeAttribute("open");
});
on("keydown", ".menu[open]", (menu, { key }) => key === "Escape" && menu.removeAttribute("open"));
