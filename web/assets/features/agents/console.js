// A hosted agent's page. Its socket only says when to look; the server renders what follows the last item shown.

import "./asks.js";
import { confirmed } from "../../actions.js";
import { api, html, Refusal } from "../../api.js";
import { all, enliven, morph, on, one } from "../../dom.js";
import { keepOpen, paced } from "../../live.js";
import { compose } from "./composer.js";

/** Within this many pixels of the end, the reader is following. */
const NEAR_END = 40;
/** In milliseconds. A request can fail while the socket stays open and has nothing more to say. */
const RETRY_AFTER = 2000;

/**
 * Keeps the end of a pane in view while its reader is there, and returns what takes them there.
 * @param {HTMLElement} pane
 */
function followEnd(pane) {
  let [follows, lastTop] = [!new URLSearchParams(location.search).has("from"), 0];
  const latest = one("#latest");
  const toEnd = () => {
    [follows, latest.hidden, pane.scrollTop] = [true, true, pane.scrollHeight];
    lastTop = pane.scrollTop;
  };
  const look = () => (latest.hidden = follows || pane.scrollHeight - pane.scrollTop - pane.clientHeight < NEAR_END);
  const resized = new ResizeObserver(() => (follows ? toEnd() : look()));
  for (const element of [pane, one(".block", pane)]) resized.observe(element);
  pane.addEventListener("scroll", () => {
    // New content can lengthen the pane before this runs, so only a move upwards leaves the end.
    if (pane.scrollHeight - pane.scrollTop - pane.clientHeight < NEAR_END) follows = true;
    else if (pane.scrollTop < lastTop) follows = false;
    lastTop = pane.scrollTop;
    look();
  });
  on("click", "#conversation summary", () => (follows = false));
  on("click", "#latest", toEnd);
  return toEnd;
}

/** @param {DocumentFragment} news */
function show(news) {
  const [lines, added] = [one("#lines"), one("#lines", news)];
  for (const line of Array.from(added.children)) {
    const earlier = line.id && document.getElementById(line.id);
    if (earlier) {
      earlier.className = line.className;
      morph(earlier, line);
    } else {
      enliven(lines.appendChild(line));
    }
  }
  lines.dataset.next = added.dataset.next;
  for (const part of all("[data-part]")) morph(part, one(`#${part.id}`, news));
  document.title = `${/^\(\d+\) /.exec(document.title) ?? ""}${one("h1").textContent} · kcap`;
  // A list that has been used no longer follows its markup.
  for (const list of /** @type {HTMLSelectElement[]} */ (all("#settings select"))) if (list.value !== list.dataset.value) list.value = list.dataset.value ?? "";
}

/**
 * @param {string} route
 * @param {string} question
 */
async function remove(route, question) {
  if (!(await confirmed(question, "Remove"))) return;
  try {
    await api("DELETE", route);
  } catch (error) {
    if (!(error instanceof Refusal && error.status === 409)) throw error;
    if (!(await confirmed(error.message, "Discard the work"))) return;
    await api("DELETE", `${route}?force=true`);
  }
  location.assign("/agents");
}

/** @param {HTMLElement} root */
export function mount({ dataset: { hosted = "" } }) {
  const route = `/api/hosted/${hosted}`;
  const settle = compose(hosted, followEnd(one("#conversation")));

  let retry = 0;
  /** @param {unknown} error */
  function failed(error) {
    clearTimeout(retry);
    if (error instanceof Refusal && error.status === 404) location.assign("/agents");
    else retry = setTimeout(catchUp, RETRY_AFTER);
  }

  async function fetchNews() {
    const news = await html(`/agents/${hosted}/feed?from=${one("#lines").dataset.next}`);
    if ("more" in one("#lines", news).dataset) catchUp();
    show(news);
    settle();
  }

  const catchUp = paced(() => fetchNews().catch(failed), 40);

  const showChanges = paced(async () => {
    for (const place of all("#changes > div")) morph(place, await html(`/agents/${hosted}/changes`));
  }, 1000);

  let next = -1;
  keepOpen(() => `${route}/live?from=-1`, (frame) => {
    catchUp();
    if (next >= 0 && frame.next !== next) showChanges();
    next = frame.next;
  }, catchUp);

  on("click", "#remove", ({ dataset }) => remove(route, dataset.question ?? ""));
  on("change", "#settings select", (list) => {
    const { name: id, value } = /** @type {HTMLSelectElement} */ (list);
    return api("POST", `${route}/settings`, { id, value }).finally(catchUp);
  });
}
