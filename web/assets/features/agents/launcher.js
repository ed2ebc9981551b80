// The form that starts an agent.

import { api, freshId } from "../../api.js";
import { all, on, one } from "../../dom.js";

const LAST_AGENT = "kcap-agent";

/**
 * A command line's words. Quotes keep spaces, and nothing is expanded.
 * @param {string} line
 */
const words = (line) => (line.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? []).map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));

/** @param {HTMLFormElement} form */
export function mount(form) {
  /** @param {string} selector */
  const input = (selector) => /** @type {HTMLInputElement} */ (one(selector, form));
  const [button, refused] = [input("#launch"), one("#refused", form)];
  // Trying again after a lost answer finds the agent that was started, instead of starting a second.
  let id = freshId();

  function showChoice() {
    const { value, dataset } = input("[name=agent]:checked");
    one("#program").hidden = input("[name=command]").disabled = value !== "acp";
    one("#missing").hidden = !dataset.install;
    one("#missing code").textContent = one("#missing button").dataset.copy = dataset.install ?? "";
  }

  async function start() {
    const data = new FormData(form);
    const [agent, cwd, prompt, command] = ["agent", "cwd", "prompt", "command"].map((name) => String(data.get(name) ?? "").trim());
    Object.assign(button, { disabled: true, textContent: "Starting…" });
    refused.hidden = true;
    try {
      const hosted = await api("POST", "/api/hosted", { id, agent, cwd, prompt: prompt || null, command: words(command), worktree: data.has("worktree") });
      localStorage.setItem(LAST_AGENT, agent);
      input("[name=prompt]").value = "";
      id = freshId();
      location.assign(`/agents/${hosted.id}`);
    } catch (error) {
      Object.assign(refused, { hidden: false, textContent: /** @type {Error} */ (error).message });
      ready();
    }
  }

  const ready = () => Object.assign(button, { disabled: false, textContent: "Start" });

  const choices = /** @type {HTMLInputElement[]} */ (all("[name=agent]", form));
  const installed = choices.filter(({ dataset, value }) => !dataset.install && value !== "acp");
  (installed.find(({ value }) => value === localStorage.getItem(LAST_AGENT)) ?? installed[0] ?? choices[0]).checked = true;
  showChoice();

  addEventListener("pageshow", ready);
  on("input", "#launcher", () => (id = freshId()));
  on("change", "#launcher [name=agent]", showChoice);
  on("click", "[data-folder]", ({ dataset }) => {
    input("[name=cwd]").value = dataset.folder ?? "";
    id = freshId();
  });
  on("keydown", "#launcher", (_, { key, ctrlKey, metaKey }) => key === "Enter" && (ctrlKey || metaKey) && button.click());
  on("submit", "#launcher", (_, event) => {
    event.preventDefault();
    return start();
  });
}
