// Starts every page: the sidebar, shortcuts, tooltips and the live connection.

import "./actions.js";
import { api } from "./api.js";
import { all, enliven, on, onKey, one } from "./dom.js";
import { watchAgents } from "./features/agents/notify.js";
import { follow, onChange, paced, refresh } from "./live.js";
import { showTimes } from "./times.js";

/**
 * Keeps a preference where the server can read it while it renders.
 * @param {string} name
 * @param {string} value
 */
const remember = (name, value) => (document.cookie = `${name}=${value}; path=/; max-age=34560000; samesite=lax`);

function tellZone() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  if (document.cookie.split("; ").includes(`kcap_zone=${zone}`)) return;
  remember("kcap_zone", zone);
  if (document.querySelector("[data-zoned]")) refresh().catch(() => {});
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (dataset.theme || system) === "dark" ? "light" : "dark";
  // Choosing the system's theme goes back to following it.
  remember("kcap_theme", (dataset.theme = next === system ? "" : next));
}

const countWaiting = paced(async () => {
  const { total } = await api("GET", "/api/sessions/listing?state=waiting&limit=0");
  Object.assign(one("#waiting"), { hidden: !total, textContent: `${total} waiting` });
  document.title = (total ? `(${total}) ` : "") + document.title.replace(/^\(\d+\) /, "");
}, 1000);

function showTips() {
  const tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true, ariaHidden: "true" });
  document.body.append(tip);
  /** @type {(html: HTMLElement, event: Event) => void} */
  const show = (_, { target }) => {
    const owner = /** @type {Element} */ (target).closest("[data-tip]");
    tip.hidden = !owner;
    if (!owner) return;
    tip.textContent = owner.getAttribute("data-tip") || owner.getAttribute("aria-label");
    tip.style.left = "0";
    const [box, { width, height }] = [owner.getBoundingClientRect(), tip.getBoundingClientRect()];
    tip.style.left = `${Math.max(4, Math.min(box.x + (box.width - width) / 2, innerWidth - width - 16))}px`;
    tip.style.top = `${box.top > height + 10 ? box.top - height - 6 : box.bottom + 6}px`;
  };
  on("pointerover", "html", show);
  on("focusin", "html", show);
  for (const type of ["scroll", "click"]) addEventListener(type, () => (tip.hidden = true), true);
}

/** @param {number} step */
function focusRow(step) {
  const rows = all("main a.title, main a:has(.title)");
  rows[Math.max(0, rows.indexOf(/** @type {HTMLElement} */ (document.activeElement)) + step)]?.focus();
}

/** @param {Event} event */
async function openPalette(event) {
  event.preventDefault();
  await (await import("./palette.js")).open();
}

enliven(document);
if (document.body.classList.contains("signed-in")) {
  tellZone();
  showTips();
  onChange(countWaiting);
  follow();
  watchAgents();
  setInterval(() => showTimes(document), 30_000);
  on("click", "#theme", switchTheme);
  on("click", "#menu", (button) => (button.ariaExpanded = String(button.ariaExpanded !== "true")));
  on("click", "[data-palette]", (_, event) => openPalette(event));
  on("keydown", "html", (_, event) => (event.ctrlKey || event.metaKey) && event.key === "k" && openPalette(event));
  onKey("?", () => one("[data-open=shortcuts]").click());
  onKey("/", () => (all("main [type=search]")[0] ?? one("[data-palette]")).focus());
  if (!document.querySelector("#transcript")) {
    onKey("j", () => focusRow(1));
    onKey("k", () => focusRow(-1));
  }
}
