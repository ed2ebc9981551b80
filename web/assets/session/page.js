// The controls around a transcript: its outline, the scrubber, errors, links to events, and following it live.

import { all, on, onKey, one, report, toast } from "../dom.js";
import { onChange, paced, refresh } from "../live.js";
import { offerFind } from "./find.js";
import { Reader, indexOf } from "./reader.js";

/** @param {Element} link */
const eventOf = (link) => Number(link.getAttribute("href")?.match(/event=(\d+)/)?.[1]);

/**
 * @param {string} name
 * @param {string | number} [value]
 */
function setInAddress(name, value) {
  const url = new URL(location.href);
  if (value === undefined) url.searchParams.delete(name);
  else url.searchParams.set(name, String(value));
  history.replaceState(null, "", url);
}

/** @type {Promise<void> | undefined} */
let wholeOutline;

async function showWholeOutline() {
  if (!document.querySelector("#whole-outline")) return;
  setInAddress("whole_outline", "true");
  await (wholeOutline ??= refresh().finally(() => (wholeOutline = undefined)));
}

/** @param {HTMLElement} view */
export async function mount(view) {
  const reader = new Reader(view);
  const scrubber = /** @type {HTMLInputElement} */ (one("#place"));
  let isScrubbing = false;

  /** The marked event while it is in view, since the last lines of a thread can never reach the top. */
  function place() {
    const [target, frame] = [view.querySelector(".target"), view.getBoundingClientRect()];
    const y = target?.getBoundingClientRect().top ?? -1;
    const line = y >= frame.top && y < frame.bottom ? target : reader.top;
    return line ? indexOf(line) : 0;
  }

  function showPlace() {
    const here = reader.isFollowing ? reader.total : place();
    scrubber.max = String(Math.max(0, reader.total - 1));
    if (!isScrubbing) scrubber.value = String(reader.isAtEnd && view.scrollTop > 0 ? reader.total : here);
    one("#latest").hidden = reader.isAtEnd || !document.querySelector("#head .status:not(.ended)");
    const turn = all("#outline nav a").findLast((link) => eventOf(link) <= here);
    // At either end of a partial outline, the reader may be in a turn that it does not list.
    if (!reader.isFollowing && view.scrollTop > 0 && !turn?.nextElementSibling) showWholeOutline().catch(report);
    if (!turn || turn.ariaCurrent) return;
    document.querySelector("#outline [aria-current]")?.removeAttribute("aria-current");
    turn.ariaCurrent = "true";
    const list = one("#outline nav");
    const y = turn.offsetTop - list.scrollTop;
    if (!list.matches(":hover") && (y < 0 || y > list.clientHeight - 30)) list.scrollTop = turn.offsetTop - list.clientHeight / 2;
  }

  /** @param {number} index */
  function jump(index) {
    setInAddress("event", index);
    return reader.goTo(index, true);
  }

  /**
   * @param {number[]} indexes In order.
   * @param {1 | -1} direction
   */
  function nearest(indexes, direction) {
    const here = place();
    return direction > 0 ? indexes.find((index) => index > here) : indexes.findLast((index) => index < here);
  }

  /** @param {1 | -1} direction */
  function stepError(direction) {
    const failures = document.querySelector("#next-error")?.getAttribute("data-failures")?.split(" ").map(Number);
    return failures && jump(nearest(failures, direction) ?? failures[direction > 0 ? 0 : failures.length - 1]);
  }

  /** @param {1 | -1} direction */
  async function stepTurn(direction) {
    await showWholeOutline();
    const index = nearest(all("#outline nav a").map(eventOf), direction);
    if (index !== undefined) await jump(index);
  }

  const toEnd = () => (setInAddress("event"), reader.goToEnd());
  const scrub = paced(() => reader.goTo(scrubber.valueAsNumber), 30);
  view.addEventListener("moved", showPlace);
  new MutationObserver(showPlace).observe(one("#rail"), { subtree: true, childList: true, attributeFilter: ["aria-current"] });
  scrubber.addEventListener("input", () => ((isScrubbing = true), scrub()));
  scrubber.addEventListener("blur", () => (isScrubbing = false));
  scrubber.addEventListener("pointerup", () => view.focus({ preventScroll: true }));
  on("click", "#outline nav a", (link, event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    view.scrollIntoView({ block: "nearest" });
    return jump(eventOf(link));
  });
  on("click", "#whole-outline", (_, event) => (event.preventDefault(), showWholeOutline()));
  on("click", "#transcript .anchor", async (link, event) => {
    event.preventDefault();
    const { href } = /** @type {HTMLAnchorElement} */ (link);
    if (!link.closest(".nested")) setInAddress("event", eventOf(link));
    await navigator.clipboard.writeText(href);
    toast("Link copied");
  });
  on("click", "#next-error", () => stepError(1));
  on("click", "#latest", toEnd);
  onKey("e", () => stepError(1));
  onKey("E", () => stepError(-1));
  onKey("j", () => stepTurn(1));
  onKey("k", () => stepTurn(-1));
  onKey("Home", () => (setInAddress("event"), reader.goTo(0)));
  onKey("End", toEnd);

  let isAllStale = false;
  const update = paced(() => reader.update(isAllStale).then(() => (isAllStale = false)), 150);
  onChange(({ type, session_id }) => {
    if (session_id && session_id !== view.dataset.session) return;
    if (type === "deleted") return location.assign("/sessions");
    isAllStale ||= type === "cleared" || type === "reset";
    update();
  });

  view.focus({ preventScroll: true });
  const isOpen = "follows" in view.dataset;
  await (isOpen ? reader.goToEnd() : reader.goTo(Number(view.dataset.target ?? 0), "target" in view.dataset));
  // The stream may have spoken before this script was there to listen.
  if (isOpen) update();
  await offerFind(reader);
}
