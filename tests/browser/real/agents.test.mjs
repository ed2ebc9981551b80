// Each real agent, hosted and driven from the dashboard against a scripted model.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { eventually, Installation, say, settled, start } from "../support.mjs";
import { serveModel } from "./model.mjs";

/** With each agent, the mode in which it asks before it writes, unless it starts in that one. */
const AGENTS = { claude: "default", codex: "read-only", gemini: null, opencode: null, copilot: null, vibe: "ask" };

const step = (text, size, tools = []) => ({ text, tools, usage: { input: 100 * size, cache_read: 1000 * size, cache_write: 0, output: 10 * size } });
const write = (path) => ({ kind: "write", path, content: "Trim the wick.\n" });
const TURNS = [
  { prompt: "Start the lamp's log.", steps: [step("I will write it.", 1, [write("lamp.txt")]), step("The log is <b>there</b>, 潮.", 2)] },
  { prompt: "Who reads it?", steps: [step("The next keeper does.", 4)] },
  { prompt: "Now one for the foghorn.", steps: [step("One more file.", 8, [write("horn.txt")]), step("Both logs are kept.", 16)] },
];

/** An installation with `agent` wired, a repository, and the launcher. */
async function prepare(t, agent, turns) {
  const kcap = await Installation.start();
  t.after(() => kcap.stop());
  const project = kcap.repository("lighthouse");
  const modelCalls = await serveModel(t, kcap, agent, project, turns);
  kcap.run("plugin", "install", `--${agent}`);
  const page = await kcap.open(t, "/agents", { expectedErrors: /WebSocket|ERR_CONNECTION|ERR_EMPTY_RESPONSE|503/ });
  page.setDefaultTimeout(120_000);
  return { kcap, project, page, modelCalls };
}

for (const [agent, mode] of Object.entries(AGENTS)) {
  test(`${agent} takes a prompt, a permission, a follow-up, a restart and a stop, and is recorded once`, async (t) => {
    const { kcap, project, page, modelCalls } = await prepare(t, agent, TURNS);

    async function allow(file, reply) {
      await page.locator(".ask .diff", { hasText: file }).getByText("Trim the wick.").waitFor();
      assert(!fs.existsSync(`${project}/${file}`));
      await page.locator(".ask .allow_once").click();
      await settled(page, reply);
      assert.equal(fs.readFileSync(`${project}/${file}`, "utf8"), "Trim the wick.\n");
    }

    await start(page, { agent, folder: project, prompt: mode ? "" : TURNS[0].prompt });
    if (mode) {
      await page.locator("#settings [name=mode]").selectOption(mode);
      await page.locator(`#settings [name=mode][data-value="${mode}"]`).waitFor();
      await say(page, TURNS[0].prompt);
    }
    await allow("lamp.txt", "The log is <b>there</b>, 潮.");
    await say(page, TURNS[1].prompt);
    await settled(page, "The next keeper does.");

    kcap.run("local", "restart");
    await page.locator("#state", { hasText: "Asleep" }).waitFor();
    await say(page, TURNS[2].prompt);
    await allow("horn.txt", "Both logs are kept.");
    assert.match(JSON.stringify(modelCalls().at(-1).request), /The next keeper does\./, "it remembers what came before the restart");
    await page.getByRole("button", { name: "Stop" }).click();
    await page.locator("#state", { hasText: "Stopped" }).waitFor();
    await eventually(() => kcap.processesIn(project), []);

    const said = TURNS.flatMap(({ prompt, steps }) => [prompt, ...steps.map(({ text }) => text)]);
    const shown = async () => (await page.locator(":is(.user_message, .assistant_message) > .prose").allTextContents()).map((text) => text.trim());
    assert.deepEqual(await shown(), said);
    assert.equal(modelCalls().length, 5);

    const sessions = async () => (await kcap.api("GET", "/api/sessions/listing?state=all&repo=all")).items;
    const figures = ({ vendor, turn_count, spend }) => [vendor, turn_count, spend.input_tokens, spend.cache_read_tokens, spend.output_tokens];
    await eventually(async () => (await sessions()).map(figures), [[agent, 3, 3100, 31_000, 310]]);
    await page.getByRole("link", { name: "Open the record" }).click();
    await page.locator("#transcript").waitFor();
    await eventually(shown, said);
    assert.deepEqual(await kcap.api("GET", "/api/unread"), []);
  });
}

test("claude's question is answered from a card", async (t) => {
  const options = ["Colza", "Paraffin"].map((label) => ({ label, description: "An oil" }));
  const ask = { kind: "raw", name: "AskUserQuestion", args: { questions: [{ question: "Which oil?", header: "Oil", multiSelect: false, options }] } };
  const turn = { prompt: "Fill the lamp.", steps: [step("First a question.", 1, [ask]), step("It is full.", 1)] };
  const { project, page, modelCalls } = await prepare(t, "claude", [turn]);
  await start(page, { agent: "claude", folder: project, prompt: turn.prompt });
  await page.getByLabel("Paraffin").check();
  await page.getByRole("button", { name: "Answer" }).click();
  await settled(page, "It is full.");
  const results = modelCalls().at(-1).request.messages.flatMap(({ content }) => content).filter(({ type }) => type === "tool_result");
  assert.match(JSON.stringify(results), /Which oil\?\W+Paraffin/);
});
