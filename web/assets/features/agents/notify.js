// Telling the user, on any page, that a hosted agent needs them.

import { all, one, toast } from "../../dom.js";
import { keepOpen, refreshRegions } from "../../live.js";

/** @typedef {{ id: number, message?: string, call?: { title: string, target: string | null } }} Ask */
/** @typedef {{ id: string, agent: string, title: string | null, role: string, state: string, reason: string | null, changed_at: string, asks: Ask[], queue: unknown[] }} Hosted */

const TOLD = "kcap-told";
const MOST_REMEMBERED = 200;
/** How long other tabs leave to the one that the user is looking at, in milliseconds. */
const HEAD_START = 300;

/**
 * What there is to tell, under a key that no other news has.
 * @param {Hosted} hosted
 * @param {string | undefined} was Its state before.
 */
function news({ id, role, state, reason, changed_at, asks: [ask], queue }, was) {
  const key = `${id} ${changed_at}`;
  if (ask) return { key: `${id} ${ask.id}`, heading: ask.call ? "Permission needed" : "A question for you", body: ask.call ? (ask.call.target ?? ask.call.title) : ask.message };
  if (role !== "worker" || !was || was === state) return null;
  if (state === "failed" || state === "interrupted") return { key, heading: `Agent ${state}`, body: reason };
  return ["working", "waiting"].includes(was) && state === "idle" && !queue.length ? { key, heading: "Turn finished", body: "" } : null;
}

/**
 * Tells it once, however many tabs are open and however often they reload.
 * @param {Hosted} hosted
 * @param {NonNullable<ReturnType<typeof news>>} told
 */
async function tell(hosted, { key, heading, body }) {
  const isSeen = document.hasFocus();
  if (!isSeen) await new Promise((wake) => setTimeout(wake, HEAD_START));
  const keys = JSON.parse(localStorage.getItem(TOLD) ?? "[]");
  if (keys.includes(key)) return;
  localStorage.setItem(TOLD, JSON.stringify([key, ...keys].slice(0, MOST_REMEMBERED)));
  const [path, title] = [`/agents/${hosted.id}`, `${heading}: ${hosted.title ?? hosted.agent}`];
  if (isSeen && document.querySelector(`[data-hosted="${hosted.id}"]`)) return;
  if (window.Notification?.permission !== "granted") return toast(title);
  new Notification(title, { body: body?.slice(0, 200), tag: key }).addEventListener("click", () => {
    focus();
    if (location.pathname !== path) location.assign(path);
  });
}

export function watchAgents() {
  const badge = Object.assign(document.createElement("span"), { id: "asking", className: "badge warn", hidden: true });
  one('.sidebar nav [href="/agents"]').append(badge);
  /** @type {Map<string, string>} */
  const states = new Map();
  keepOpen(() => "/api/hosted/live", (/** @type {Hosted[]} */ agents) => {
    const asking = agents.filter(({ asks }) => asks.length).length;
    Object.assign(badge, { hidden: !asking, textContent: asking });
    refreshRegions(all("[data-agents]"));
    for (const hosted of agents) {
      const found = news(hosted, states.get(hosted.id));
      if (found) tell(hosted, found);
      states.set(hosted.id, hosted.state);
    }
  });
}

/**
 * Offers notifications, which a browser grants only after a click.
 * @param {HTMLElement} place
 */
export function mount(place) {
  if (window.Notification?.permission !== "default") return;
  const button = Object.assign(document.createElement("button"), { textContent: "Notify me when an agent needs me" });
  button.addEventListener("click", async () => (await Notification.requestPermission()) !== "default" && button.remove());
  place.append(button);
}
