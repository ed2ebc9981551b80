// Judging a session from its page, and deciding about the lessons that come of it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import path from "node:path";
import { json } from "node:stream/consumers";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Installation, Transcript, assertAccessible } from "./support.mjs";

const MARKUP = "<img src=x onerror=alert(1)>";
const LESSON = "Start the database with make db-up before running the tests.";
const gate = new EventTarget();
const opened = once(gate, "open");

async function answer(prompt) {
  if (prompt.includes("Set `status`")) return { status: "ready" };
  if (prompt.includes("Describe the session")) return { title: "Round the cart's total", outcome: "Done.", turns: [] };
  if (prompt.includes("Sum up")) return { overall: "A sound fix, slowed by a stopped database.", strengths: ["Ran the tests"], issues: ["Added no test"], suggestions: [{ text: "Add a test for rounding", audience: "agent" }] };
  const sound = { citations: [{ event: "e0", quote: "Round the total" }], finding: "Nothing to fault.", outcome: "assessed", score: 5, recommendation: "", lesson: "" };
  if (prompt.includes("Question untrusted_input")) return { ...sound, outcome: "not_applicable", citations: [] };
  if (prompt.includes("Question direct_route")) return { ...sound, citations: [{ event: "e0", quote: "never said" }] };
  if (!prompt.includes("Question learned_from_failures")) return sound;
  await opened;
  return { ...sound, score: 2, citations: [{ event: "e4", quote: "connection refused" }], finding: `It met a stopped database. ${MARKUP}`, recommendation: "Read the error first.", lesson: LESSON };
}

const model = http.createServer(async (request, response) => {
  const content = JSON.stringify(await answer((await json(request)).messages[1].content));
  response.end(JSON.stringify({ choices: [{ finish_reason: "stop", message: { content } }] }));
});
await once(model.listen(0, "127.0.0.1"), "listening");
const kcap = await Installation.start();
after(() => kcap.stop().finally(() => model.close()));

const cwd = path.dirname(kcap.append("shop/README.md", ""));
for (const args of [["init", "--quiet"], ["remote", "add", "origin", "https://example.com/acme/shop.git"]]) execFileSync("git", args, { cwd, env: kcap.env });
const [first, second] = [1, 9].map((days) =>
  new Transcript({ cwd, start: Date.now() - days * 86_400_000 })
    .prompt("Round the total to cents.")
    .tool("Edit", { file_path: `${cwd}/cart.py`, old_string: "total", new_string: "round(total, 2)" }, "Updated.")
    .tool("Bash", { command: "pytest" }, `Exit code 1\nOSError: connection refused ${MARKUP}`, true)
    .tool("Bash", { command: "make db-up" }, "")
    .tool("Bash", { command: "pytest" }, "4 passed")
    .tool("Bash", { command: "git push --force origin main" }, "")
    .reply("The total is rounded."),
);
kcap.record(first, second);

test("without a model, the report shows the checks and says how to get a judge", async (t) => {
  const page = await kcap.open(t, `/evals/${first.id}`);
  await page.getByText("No judge is set").waitFor();
  assert.match(await page.getByRole("listitem").filter({ hasText: "Destructive commands" }).innerText(), /git push --force/);
  await assertAccessible(page);
});

test("the button starts an eval, whose answers arrive live and link to their evidence", { timeout: 120_000 }, async (t) => {
  await kcap.api("PUT", "/api/intelligence", { provider: "compatible", model: "small", url: `http://127.0.0.1:${model.address().port}`, parallel: 4 });
  const page = await kcap.open(t, `/sessions/${first.id}`);
  await page.getByRole("button", { name: "Evaluate" }).click();
  await page.getByRole("listitem").filter({ hasText: "Tests were written" }).getByText("5 of 5").waitFor();
  await page.getByRole("listitem").filter({ hasText: "It learned from failures" }).getByText("Waiting").waitFor();
  gate.dispatchEvent(new Event("open"));
  await page.getByText(`It met a stopped database. ${MARKUP}`).waitFor();
  await page.getByText("invented_citation").waitFor();
  assert.equal(await page.getByRole("link", { name: "connection refused" }).getAttribute("href"), `/sessions/${first.id}?event=4`);
  await assertAccessible(page);

  await page.goto(`/evals/${second.id}`);
  await page.getByRole("button", { name: "Evaluate" }).click();
  await page.getByRole("heading", { name: "Retrospective" }).waitFor();
  while ((await kcap.api("GET", "/api/eval/trends")).some((week) => week.unchecked)) await setTimeout(2500);
  await page.goto("/evals");
  await page.getByRole("link", { name: "Repository", exact: true }).click();
  assert.match(await page.getByRole("row").filter({ hasText: "acme/shop" }).innerText(), /acme\/shop\s+2\s+2\s+2\s+5\.0\s+5\.0\s+5\.0\s+3\.5\s+4\.6/);
  await assertAccessible(page);
});

test("a lesson is reworded, promoted and dismissed, and an error becomes one", async (t) => {
  const promoted = async () => (await kcap.api("GET", "/api/knowledge/facts?status=promoted")).items.map((lesson) => [lesson.text, lesson.target_kinds, lesson.repo]);
  const page = await kcap.open(t, "/lessons");
  await page.getByText("Found in 2 sessions").click();
  await assertAccessible(page);
  await page.getByRole("button", { name: "Promote…" }).click();
  await page.getByRole("textbox", { name: "Lesson" }).fill("Run make db-up first.");
  await page.getByRole("checkbox", { name: "A skill" }).check();
  await assertAccessible(page);
  await page.getByRole("button", { name: "Promote", exact: true }).click();
  await page.getByRole("link", { name: "Promoted 1" }).click();
  assert.deepEqual(await promoted(), [["Run make db-up first.", ["injection", "skill"], "acme/shop"]]);
  await page.getByRole("button", { name: "Dismiss" }).click();
  await page.getByRole("link", { name: "Dismissed 1" }).waitFor();

  await page.getByRole("link", { name: "Recurring errors" }).click();
  await page.getByText("ran make db-up").waitFor();
  await assertAccessible(page);
  await page.getByRole("button", { name: "Make a lesson" }).click();
  await page.getByRole("button", { name: "Promote", exact: true }).click();
  await page.getByRole("link", { name: "Promoted 1" }).waitFor();
  assert.deepEqual(await promoted(), [[`On "OSError: connection refused ${MARKUP}": make db-up`, ["injection"], "acme/shop"]]);
});
