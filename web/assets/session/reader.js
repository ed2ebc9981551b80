// A window on a thread of any length: it holds only the blocks of events near the reader, and keeps their place.

import { html } from "../api.js";
import { all, enliven, load, morph, one } from "../dom.js";

/** How many screens beyond the visible one to keep filled; blocks twice as far away are dropped. */
const AHEAD = 1.5;

/** @param {Element} event */
export const indexOf = (event) => Number(event.id.slice(1));

/** @param {Element | null} block */
const numberOf = (block) => Number(block?.getAttribute("data-block"));

export class Reader {
  /** Changes to the window run one after another. */
  #queue = Promise.resolve();
  #isFillDue = false;
  #lastTop = 0;
  /** Whether the reader stays at the end as the thread grows. */
  isFollowing = false;
  total = 0;

  /** @param {HTMLElement} view */
  constructor(view) {
    this.view = view;
    this.size = Number(view.dataset.size);
    this.total = Number(one(".block", view).dataset.total);
    view.addEventListener("scroll", () => {
      // Only the reader's own scrolling decides: a scroll of ours has set `#lastTop` already.
      if (Math.abs(view.scrollTop - this.#lastTop) >= 1) this.isFollowing = this.isAtEnd;
      this.#lastTop = view.scrollTop;
      this.fill();
    }, { passive: true });
    // Whoever opens a line is reading it.
    view.addEventListener("click", (event) => {
      if (/** @type {Element} */ (event.target).closest("summary")) this.isFollowing = false;
    });
  }

  get #lastBlock() {
    return Math.floor(Math.max(0, this.total - 1) / this.size);
  }

  get #below() {
    return this.view.scrollHeight - this.view.scrollTop - this.view.clientHeight;
  }

  get isAtEnd() {
    return numberOf(this.view.lastElementChild) >= this.#lastBlock && this.#below < 24;
  }

  /** The first line that is in view. */
  get top() {
    const edge = this.view.getBoundingClientRect().top + 16;
    const isInView = (/** @type {Element} */ element) => element.getBoundingClientRect().bottom > edge;
    return [...this.view.children].filter(isInView).slice(0, 2).flatMap((block) => all(":scope > .event", block)).find(isInView);
  }

  /** @param {number} number */
  async #fetch(number) {
    const { session, thread, inherited } = this.view.dataset;
    const block = one(".block", await html(`/sessions/${session}/blocks/${number}?agent=${thread}&inherited=${inherited}`));
    this.total = Number(block.dataset.total);
    return block;
  }

  /** @param {() => Promise<void>} work */
  #inTurn(work) {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {}).then(() => void this.view.dispatchEvent(new Event("moved")));
    return done;
  }

  /** @param {number} top */
  #scrollTo(top) {
    if (top !== this.view.scrollTop) this.view.scrollTop = top;
    this.#lastTop = this.view.scrollTop;
  }

  /** @param {() => void} change */
  #keepingPlace(change) {
    if (Math.abs(this.view.scrollTop - this.#lastTop) >= 1) this.isFollowing = this.isAtEnd;
    const anchor = this.top;
    const before = anchor?.getBoundingClientRect().top ?? 0;
    change();
    if (this.isFollowing) this.#scrollTo(this.view.scrollHeight);
    else if (anchor?.isConnected) this.#scrollTo(this.view.scrollTop + anchor.getBoundingClientRect().top - before);
  }

  async #fill() {
    const { view } = this;
    for (const reach = view.clientHeight * AHEAD; ; ) {
      const [first, last] = /** @type {HTMLElement[]} */ ([view.firstElementChild, view.lastElementChild]);
      const isBelow = this.#below < reach && numberOf(last) < this.#lastBlock;
      if (isBelow || (view.scrollTop < reach && numberOf(first) > 0)) {
        const block = await this.#fetch(isBelow ? numberOf(last) + 1 : numberOf(first) - 1);
        enliven(block);
        this.#keepingPlace(() => (isBelow ? view.append(block) : view.prepend(block)));
      } else if (view.scrollTop - first.offsetHeight > 2 * reach) this.#keepingPlace(() => first.remove());
      else if (this.#below - last.offsetHeight > 2 * reach) last.remove();
      else return;
    }
  }

  fill() {
    if (this.#isFillDue) return;
    this.#isFillDue = true;
    // While the server is away there is nothing to add, and the next scroll tries again.
    this.#inTurn(() => ((this.#isFillDue = false), this.#fill())).catch(() => {});
  }

  /** @param {number} number */
  async #hold(number) {
    const held = [...this.view.children].find((block) => numberOf(block) === number);
    if (held) return held;
    const block = await this.#fetch(number);
    enliven(block);
    this.view.replaceChildren(block);
    return block;
  }

  /**
   * Brings an event to the top, or failing that the nearest one.
   * @param {number} index
   * @param {boolean} [isTarget] Also marks and opens it.
   */
  goTo(index, isTarget = false) {
    return this.#inTurn(async () => {
      this.isFollowing = false;
      const block = await this.#hold(Math.min(Math.floor(index / this.size), this.#lastBlock));
      const lines = all(":scope > .event", block);
      const line = lines.find((event) => indexOf(event) >= index) ?? lines.at(-1) ?? block;
      for (const marked of all(".target", this.view)) marked.classList.remove("target");
      if (isTarget) {
        line.classList.add("target");
        line.querySelector(":scope > details")?.setAttribute("open", "");
        await load(line);
      }
      const lead = isTarget && !line.matches(".user_message") ? 96 : 12;
      const show = () => this.#scrollTo(this.view.scrollTop + line.getBoundingClientRect().top - this.view.getBoundingClientRect().top - lead);
      show();
      await this.#fill();
      show();
    });
  }

  goToEnd() {
    return this.#inTurn(async () => {
      await this.#hold(this.#lastBlock);
      this.isFollowing = true;
      this.#scrollTo(this.view.scrollHeight);
      await this.#fill();
    });
  }

  /** @param {boolean} isEverything Otherwise only the blocks that can still change. */
  update(isEverything) {
    return this.#inTurn(async () => {
      const blocks = [...this.view.children];
      const isUnsettled = (/** @type {Element} */ block) => numberOf(block) >= this.#lastBlock - 1 || block.querySelector(".pending");
      for (const block of blocks.filter((held) => isEverything || held === blocks.at(-1) || isUnsettled(held))) {
        const next = await this.#fetch(numberOf(block));
        const target = block.querySelector(":scope > .target");
        this.#keepingPlace(() => morph(block, next));
        target?.classList.add("target");
      }
      if (this.isFollowing && numberOf(this.view.lastElementChild) < this.#lastBlock - 2) await this.#hold(this.#lastBlock);
      await this.#fill();
    });
  }
}
