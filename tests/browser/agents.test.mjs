// Hosted agents in the dashboard, played by a scripted one.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after, test } from "node:test";
import { assertAccessible, eventually, Installation, say, settled, start } from "./support.mjs";

const kcap = await Installation.start();
after(() => kcap.stop());

const project = kcap.repository("harbour");
const script = path.resolve(import.meta.dirname, "../suite/hosting/agent.py");
fs.chmodSync(kcap.append("bin/gemini", `#!/bin/sh\nexec python3 '${script}' "$@"\n`), 0o755);
kcap.append(".profile", 'export PATH="$HOME/bin:/usr/bin:/bin"\n');

const OFFLINE = /WebSocket|ERR_CONNECTION|ERR_EMPTY_RESPONSE|ERR_INTERNET_DISCONNECTED|ERR_FAILED|503/;
const launch = (more = {}) => kcap.api("POST", "/api/hosted", { agent: "acp", command: ["python3", script], cwd: project, ...more });
const open = async (t, more, options) => kcap.open(t, `/agents/${(await launch(more)).id}`, options);
const replies = async (page) => (await page.locator("#lines .assistant_message").allTextContents()).map((text) => text.trim());
const inState = (page, state) => page.locator("#state", { hasText: state }).waitFor();

/** How often the agents were given this text. */
const deliveries = (text) => fs.readFileSync(`${kcap.home}/agent-log.jsonl`, "utf8").split("\n").filter((line) => line.includes("session/prompt") && line.includes(text)).length;

async function assertUsable(page) {
  await assertAccessible(page);
  await page.setViewportSize({ width: 375, height: 700 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
  await page.setViewportSize({ width: 1360, height: 860 });
}

test("the launcher says how to install a missing agent, and keeps what was typed when a start fails", async (t) => {
  const page = await kcap.open(t, "/agents", { expectedErrors: /409/ });
  await page.locator("[value=gemini]:checked").waitFor();
  await page.locator("[value=vibe]").check();
  await page.locator("#missing").getByText("mistral-vibe").waitFor();
  await page.getByLabel("Folder").fill(project);
  await page.getByLabel("Prompt").fill("Ahoy");
  await page.keyboard.press("Control+Enter");
  await page.getByRole("alert").getByText("vibe-acp is not on your PATH").waitFor();
  await assertUsable(page);

  await page.getByLabel("Another…").check();
  await page.getByLabel(/^Command/).fill(`python3 "${script}" --name='a b'`);
  await page.getByRole("button", { name: "Start" }).click();
  await settled(page, "You said: Ahoy");
  assert.match(fs.readFileSync(`${kcap.home}/agent-log.jsonl`, "utf8"), /"args": \["--name=a b"\]/);

  await page.getByRole("link", { name: "Open the record" }).click();
  await page.locator("#hosted a.hosted").click();
  await page.locator("#composer").waitFor();
  await page.goto("/agents");
  await eventually(() => page.getByLabel("Folder").inputValue(), project);
  await assertUsable(page);
});

test("a reply streams and stays text, and cards are answered by keyboard", async (t) => {
  const page = await open(t);
  await say(page, `@say <img src=x> [so](javascript:x) **far**\n@wait ${kcap.home}/streamed\n@run echo '<i>'$((6 * 7))\n@question`);
  await page.locator("#draft").getByText("<img src=x> so far").waitFor();
  kcap.append("streamed", "");
  await page.locator(".ask").getByText("echo '<i>'$((6 * 7))").waitFor();
  await assertUsable(page);
  await page.keyboard.press("Escape");
  await page.keyboard.press("a");
  await page.locator(".ask:focus").waitFor();
  for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);

  await page.getByLabel("Blue").check();
  await page.getByLabel("coats").fill("2");
  await assertUsable(page);
  await page.getByLabel("coats").press("Enter");
  await settled(page, '"colour": "blue"');
  assert.deepEqual(JSON.parse((await replies(page)).at(-1)).content, { colour: "blue", coats: 2 });
  await page.locator(".tool_invocation summary").click();
  await page.locator(".output").getByText("<i>42").waitFor();
  assert.equal(await page.locator("#lines :is(img, i, a)").count(), 0);
});

test("a card shows a plan as prose, and says how many lines a command has", async (t) => {
  const calls = [{ name: "ExitPlanMode", kind: "switch_mode", rawInput: { plan: "Caulk the **keel**" } }, { kind: "execute", rawInput: { command: `ls${"\n".repeat(60)}pwd` } }];
  const page = await open(t, { prompt: calls.map((call) => `@permit ${JSON.stringify(call)}`).join("\n") });
  await page.locator(".ask strong", { hasText: "keel" }).waitFor();
  await page.locator(".ask .allow_once").click();
  await page.locator(".ask header", { hasText: "61 lines" }).waitFor();
  await page.getByRole("button", { name: "Stop" }).click();
  await page.getByText("Left unanswered").waitFor();
});

test("a double click answers one request only", async (t) => {
  const page = await open(t, { prompt: "@write one.txt 1\n@write two.txt 2" });
  const allow = page.locator(".ask .allow_once");
  await allow.click();
  await page.locator(".ask").getByText("two.txt").waitFor();
  await allow.hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await page.getByRole("button", { name: "Reject" }).click();
  await inState(page, "Idle");
  assert.deepEqual(["one.txt", "two.txt"].map((name) => fs.existsSync(`${project}/${name}`)), [true, false]);
});

test("messages wait their turn, can be withdrawn, and follow a cancel", async (t) => {
  const page = await open(t, { prompt: "@wait never" });
  for (const text of ["Reef the sail", "Drop the anchor"]) await say(page, text);
  await page.locator(".queued", { hasText: "Reef the sail" }).getByRole("button").click();
  await eventually(() => page.locator(".queued").count(), 1);
  await page.getByRole("button", { name: "Cancel turn" }).click();
  await settled(page, "You said: Drop the anchor");
  await page.getByText("Turn cancelled").waitFor();
  assert.deepEqual(["Reef the sail", "Drop the anchor"].map(deliveries), [0, 1]);
});

test("a message whose answer was lost is delivered once, and a draft outlives a reload", async (t) => {
  const page = await open(t, {}, { expectedErrors: OFFLINE });
  const box = page.getByLabel("Message", { exact: true });
  await box.fill("Sound the horn");
  await page.reload();
  await eventually(() => box.inputValue(), "Sound the horn");
  await page.route("**/feed?*", (route) => route.abort());
  await page.route("**/messages", async (route) => (await route.fetch()) && route.abort(), { times: 1 });
  await box.press("Enter");
  await page.getByText("The server is not answering").waitFor();
  await box.press("Enter");
  await eventually(() => box.inputValue(), "");
  await page.unrouteAll();
  await settled(page, "You said: Sound the horn");
  assert.equal(deliveries("Sound the horn"), 1);
});

test("a page that was offline shows everything once, as a reload does", async (t) => {
  const numbers = Array.from({ length: 130 }, (_, number) => String(number));
  const prompt = `@say before\n@wait ${kcap.home}/offline\n${numbers.map((number) => `@read README\n@say ${number}`).join("\n")}`;
  const page = await open(t, { prompt }, { expectedErrors: OFFLINE });
  await page.locator("#draft").getByText("before").waitFor();
  await page.context().setOffline(true);
  kcap.append("offline", "");
  await eventually(async () => (await kcap.api("GET", "/api/hosted"))[0].state, "idle");
  kcap.run("local", "restart");
  await page.context().setOffline(false);
  await inState(page, "Asleep");
  await eventually(() => replies(page), ["before", ...numbers]);
  assert.deepEqual([await page.locator(".tool_invocation").count(), await page.locator(".tool_invocation.done").count()], [130, 130]);

  await page.reload();
  await page.getByRole("link", { name: "Show from the start" }).click();
  await eventually(() => replies(page), ["before", ...numbers]);
  await say(page, "Still there?");
  await settled(page, "You said: Still there?");
});

test("an agent that failed, was stopped or was interrupted says what to do", async (t) => {
  const page = await open(t, { prompt: "@exit" }, { expectedErrors: OFFLINE });
  await page.locator("#ended", { hasText: "Your next message resumes it" }).getByText("out of luck").waitFor();
  await assertUsable(page);
  await page.getByLabel("Mode").selectOption("bold");
  await page.locator("[data-value=bold]").waitFor();
  await say(page, "@mode");
  await settled(page, "bold");
  await page.getByRole("button", { name: "Stop" }).click();
  await page.getByRole("button", { name: "Send", disabled: true }).waitFor();
  await page.getByRole("button", { name: "Resume" }).click();
  await inState(page, "Idle");

  await page.goto(`/agents/${(await launch({ command: ["env", "AGENT_CAN=nothing", "python3", script], prompt: "@wait never" })).id}`);
  await inState(page, "Working");
  kcap.run("local", "restart");
  await page.locator("#ended", { hasText: "Interrupted" }).getByText("start another").first().waitFor();
  assert.equal(await page.locator("#resume, #send:enabled").count(), 0);
});

test("a worktree's diff follows the agent, and its work is discarded only when asked twice", async (t) => {
  const page = await kcap.open(t, "/agents", { expectedErrors: /409|404/ });
  await start(page, { agent: "gemini", folder: project, prompt: "@write tides.txt <b>High</b> at six", worktree: true });
  await page.getByRole("link", { name: "Changes" }).click();
  await page.getByText("Nothing has changed").waitFor();
  await page.locator(".ask .allow_once").click();
  await page.locator("#changes ins").getByText("<b>High</b> at six").waitFor();
  await assertUsable(page);

  const [{ worktree }] = await kcap.api("GET", "/api/hosted");
  const confirm = (name) => page.locator("#confirm[open]").getByRole("button", { name }).click();
  for (const [choice, stays] of [["Cancel", true], ["Discard the work", false]]) {
    await page.locator("#remove").click();
    await confirm("Remove");
    await page.locator("#confirm[open]").getByText("uncommitted").waitFor();
    await confirm(choice);
    if (!stays) await page.waitForURL("/agents");
    assert.equal(fs.existsSync(`${worktree.path}/tides.txt`), stays);
  }
});

test("any page tells once that an agent needs its user", async (t) => {
  const page = await kcap.open(t, "/usage");
  await page.addInitScript(() => {
    window.Notification = class extends EventTarget {
      static permission = "granted";
      constructor(title, { body }) {
        super();
        sessionStorage.told = `${sessionStorage.told ?? ""}${title.split(":")[0]}: ${body}\n`;
      }
    };
  });
  await page.reload();
  const told = () => page.evaluate(() => sessionStorage.told);
  const { id } = await launch({ prompt: "@run echo ring" });
  await eventually(told, "Permission needed: echo ring\n");
  await page.goto("/agents");
  await page.locator("#asking", { hasText: "1" }).waitFor();
  await page.locator(`#agent-${id}`, { hasText: "Needs you" }).getByText("echo ring", { exact: true }).waitFor();
  await kcap.api("POST", `/api/hosted/${id}/asks/${(await kcap.api("GET", `/api/hosted/${id}`)).asks[0].id}`, { answer: "decline" });
  await page.locator(`#agent-${id}`, { hasText: "Idle" }).waitFor();
  await eventually(told, "Permission needed: echo ring\nTurn finished: \n");
});

test("a review shows its findings as text, leads to its reviewer, and closes", async (t) => {
  const findings = JSON.stringify({ kind: "findings", findings: "1. `README:2` has a <script>stray</script> line." });
  kcap.append(".config/kcap-local/flows/code-review.yaml", JSON.stringify({ version: 1, instructions: `@run touch README\n@mcp kcap_review submit_review_result ${findings}` }));
  kcap.append("harbour/README", "Unfinished\n");
  kcap.run("flows", "on");
  const page = await kcap.open(t, "/agents");
  await kcap.api("POST", "/api/flows", { asker: { folder: project, agent: "claude" }, definition_id: "code-review", title: "The new README", context: "I added a line." });
  await page.locator("#reviews a", { hasText: "Findings" }).click();
  await page.getByText("README:2 has a <script>stray</script> line.").waitFor();
  await assertUsable(page);
  await page.getByRole("link", { name: "Open the reviewer" }).click();
  await page.getByText("Refused to a reviewer").waitFor();
  assert(await page.locator("#composer").isHidden());
  await page.goBack();
  await page.getByRole("button", { name: "Close the review" }).click();
  await page.locator("#confirm[open]").getByRole("button", { name: "Close the review" }).click();
  await page.locator(".badge", { hasText: "closed" }).waitFor();
});

test("the pages are the owner's, and say so when hosting is off", async (t) => {
  const { token } = await kcap.api("POST", "/api/tokens", { name: "helper", scope: "agent" });
  const [{ id }] = await kcap.api("GET", "/api/hosted");
  for (const route of ["/agents", "/agents/launcher", `/agents/${id}`, `/agents/${id}/changes`]) {
    assert.equal((await fetch(kcap.url + route, { headers: { authorization: `Bearer ${token}`, connection: "close" } })).status, 403, route);
  }
  kcap.run("config", "set", "hosting", "false");
  const page = await kcap.open(t, "/agents");
  await page.locator("#off").getByText("kcap config set").waitFor();
  assert.equal(await page.locator("#start").count(), 0);
  await assertUsable(page);
});
