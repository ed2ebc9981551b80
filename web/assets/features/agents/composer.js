// Writing to an agent. A message keeps its text and its id, through a reload too, until the server is known to have it.

import { api, freshId } from "../../api.js";
import { on, onKey, one } from "../../dom.js";

/** @typedef {{ id: string, text: string }} Message */

/**
 * Returns what to call once the page has changed, since it may now show a message whose answer was lost.
 * @param {string} hosted
 * @param {() => void} onSend
 */
export function compose(hosted, onSend) {
  const box = /** @type {HTMLTextAreaElement} */ (one("#composer textarea"));
  const key = `kcap-draft-${hosted}`;
  /** @type {{ typed: string, unsure: Message | null }} */
  let { typed, unsure } = JSON.parse(sessionStorage.getItem(key) ?? '{"typed":"","unsure":null}');
  box.value ||= typed;
  let sending = Promise.resolve();

  const keep = () => sessionStorage.setItem(key, JSON.stringify({ typed: box.value, unsure }));

  /** @param {Message} message */
  function delivered(message) {
    if (message !== unsure) return;
    unsure = null;
    if (box.value.startsWith(message.text)) box.value = box.value.slice(message.text.length);
    keep();
  }

  async function send() {
    if (!box.value.trim()) return;
    const message = (unsure = unsure?.text === box.value ? unsure : { id: freshId(), text: box.value });
    const answer = api("POST", `/api/hosted/${hosted}/messages`, message);
    onSend();
    keep();
    await answer;
    delivered(message);
  }

  on("input", "#composer", keep);
  on("submit", "#composer", (_, event) => {
    event.preventDefault();
    // One at a time, so that what was typed meanwhile is sent without the text that is already on its way.
    return (sending = sending.then(send, send));
  });
  on("keydown", "#composer textarea", (_, event) => {
    if (event.key === "Escape") box.blur();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    one("#send").click();
  });
  onKey("m", () => box.focus());
  return () => unsure && document.querySelector(`[data-message="${unsure.id}"]`) && delivered(unsure);
}
