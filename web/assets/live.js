// Following the server's stream of changes, and refreshing the parts of a page that show them.

import { html } from "./api.js";
import { all, morph, one } from "./dom.js";

/** @typedef {{ type: string, cursor: string, session_id?: string, session?: any }} Frame */

/** @type {Set<(frame: Frame) => void>} */
const listeners = new Set();
let cursor = "";

/**
 * Calls back for each change. A frame without a session means that anything may have changed.
 * @param {(frame: Frame) => void} listener
 */
export const onChange = (listener) => void listeners.add(listener);

/**
 * Wraps work so that it runs one at a time, at once after a quiet spell, and less often the longer it takes.
 * A failure is dropped: reconnecting asks for the work again.
 * @param {() => Promise<unknown>} work
 * @param {number} [pause] The least time between two runs, in milliseconds.
 */
export function paced(work, pause = 400) {
  let [isDue, isRunning] = [false, false];
  return async () => {
    isDue = true;
    if (isRunning) return;
    isRunning = true;
    while (isDue) {
      isDue = false;
      const began = performance.now();
      await work().catch(() => {});
      await new Promise((wake) => setTimeout(wake, Math.max(pause, Math.min(5000, 8 * (performance.now() - began)))));
    }
    isRunning = false;
  };
}

let latest = new AbortController();

/** Renders the whole page again from its address, in place. */
export async function refresh() {
  latest.abort();
  latest = new AbortController();
  const page = await html(location.href, latest.signal);
  morph(one("main"), one("main", page));
  refreshRegions(all("[data-source]"));
}

/** @type {Set<HTMLElement>} */
const stale = new Set();

const refreshStale = paced(async () => {
  if (document.hidden) return;
  const [regions, address] = [[...stale].filter((region) => region.isConnected), location.href];
  stale.clear();
  for (const source of new Set(regions.map((region) => region.dataset.source))) {
    const page = await html(source ?? address);
    // The address has changed meanwhile, so this answer may be older than what is shown.
    if (address !== location.href) return refreshRegions(regions);
    for (const region of regions.filter((found) => found.dataset.source === source)) {
      const next = page.getElementById(region.id);
      if (!next) continue;
      for (const name of ["live", "poll"]) {
        if (name in next.dataset) region.dataset[name] = next.dataset[name];
        else delete region.dataset[name];
      }
      morph(region, next);
    }
  }
});

/**
 * Renders regions again, each from its `data-source` or else from the page's address.
 * @param {HTMLElement[]} regions
 */
export function refreshRegions(regions) {
  for (const region of regions) stale.add(region);
  if (stale.size) refreshStale();
}

/**
 * @param {string} label
 * @param {string} state
 */
const showConnection = (label, state) => Object.assign(one("#connection"), { textContent: label, className: `status grow ${state}` });

/**
 * Opens a WebSocket of JSON frames, and opens it again whenever it closes.
 * @param {() => string} path
 * @param {(frame: any) => void} onFrame
 * @param {(failures: number) => void} [onClose] Is told how often it has closed since the last frame.
 * @param {number} [failures]
 */
export function keepOpen(path, onFrame, onClose, failures = 0) {
  const socket = new WebSocket(location.origin.replace("http", "ws") + path());
  socket.addEventListener("message", ({ data }) => {
    failures = 0;
    onFrame(JSON.parse(data));
  });
  socket.addEventListener("close", () => {
    setTimeout(keepOpen, Math.min(250 * 2 ** failures, 4000), path, onFrame, onClose, failures + 1);
    onClose?.(failures + 1);
  });
}

/** @param {Frame} frame */
function received(frame) {
  if (!frame.session_id) showConnection("Live", "working");
  cursor = encodeURIComponent(frame.cursor);
  for (const listener of listeners) listener(frame);
}

/** @param {number} failures */
function lost(failures) {
  showConnection("Reconnecting", "waiting");
  // A socket cannot say why it was refused; a page can.
  if (failures % 8 === 0) html("/").catch(() => {});
}

export function follow() {
  // The first frame refreshes too, which covers what changed between rendering and connecting.
  onChange(({ session_id }) => refreshRegions(all("[data-live]").filter(({ dataset }) => !session_id || !dataset.live || dataset.live === session_id)));
  document.addEventListener("visibilitychange", () => refreshRegions([]));
  let seconds = 0;
  setInterval(() => {
    seconds += 1;
    refreshRegions(all("[data-poll]").filter(({ dataset }) => seconds % Number(dataset.poll) === 0));
  }, 1000);
  keepOpen(() => `/api/stream?events=false${cursor && `&cursor=${cursor}`}`, received, lost);
}
