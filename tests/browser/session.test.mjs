// A session's page: reading, moving about a long one, following it live, and hostile text.

import assert from "node:assert/strict";
import path from "node:path";
import { after, test } from "node:test";
import { Installation, Transcript, assertAccessible } from "./support.mjs";

const kcap = await Installation.start();
after(() => kcap.stop());

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const image = (media_type, data) => ({ type: "image", source: { type: "base64", media_type, data } });

/** Waits until the text is inside the transcript's own frame. */
const inView = (page, text) => page.waitForFunction((wanted) => {
  const frame = document.querySelector("#transcript")?.getBoundingClientRect();
  const box = [...document.querySelectorAll(".event")].find((line) => line.textContent.includes(wanted))?.getBoundingClientRect();
  return box && box.top >= frame.top && box.top < frame.bottom;
}, text);

function long(turns, start) {
  const session = new Transcript({ start });
  for (let turn = 1; turn <= turns; turn++) {
    session.prompt(`Step ${turn}.`).tool("Bash", { command: `make part${turn}` }, `built widget${turn}x`, turn % 150 === 0).reply(`Finished ${turn}.`);
  }
  return session;
}

test("calls open to their output, diff, image or subagent, and the session can be renamed, tagged and deleted", async (t) => {
  const session = new Transcript({ start: Date.now() - 86_400_000 })
    .prompt([{ type: "text", text: "Match **this** mockup" }, image("image/png", PIXEL)])
    .tool("Edit", { file_path: "/work/shop/a.js", old_string: "keep\nlet a = 1;", new_string: "keep\nlet a = 2;" }, "Updated")
    .tool("Bash", { command: "npm run big" }, `\u001b[32mfirst\u001b[0m\n${"filler\n".repeat(5000)}the middle\n${"filler\n".repeat(5000)}`)
    .tool("Agent", { description: "Survey the styles" }, "Surveyed");
  const thread = `.claude/projects/-work/${session.id}/subagents/agent-a1`;
  kcap.append(`${thread}.jsonl`, new Transcript({ start: session.start + 5000 }).prompt("Look around").reply("Found zirconium").take());
  kcap.append(`${thread}.meta.json`, JSON.stringify({ description: "Survey the styles", toolUseId: session.lastCall }));
  kcap.record(session.reply("```js\nconst done = true;\n```"));

  // The page may be fetching what the last edit changed when the session goes.
  let isDeleting = false;
  const expectedErrors = { test: (error) => isDeleting && error.includes("status of 404") };
  const page = await kcap.open(t, `/sessions/${session.id}`, { expectedErrors });
  assert.equal(await page.locator("#e0 strong").innerText(), "this");
  await page.waitForFunction(() => document.querySelector("#e0 img").naturalWidth === 1);
  assert.equal(await page.locator("pre .tk").innerText(), "const");
  assert.equal(await page.locator(".diff, .output").count(), 0);
  for (const id of ["#e1", "#e3", "#e5"]) await page.locator(`${id} > details > summary`).click();
  assert.equal(await page.locator(".diff del").innerText(), "let a = 1;");
  assert.match(await page.locator("#e3 .output").innerText(), /^first\nfiller/);
  await page.getByText("Show what was left out").click();
  await page.locator(".output:visible", { hasText: "the middle" }).waitFor();
  await page.locator(".nested").getByText("Found zirconium").waitFor();
  await assertAccessible(page);

  await page.getByLabel("Find in this session").fill("zirconium");
  await page.getByText("1 found; press Enter").waitFor();
  await page.keyboard.press("Enter");
  await page.locator(".target", { hasText: "Found zirconium" }).waitFor();
  await page.getByRole("link", { name: "Back to its parent" }).click();
  await page.locator("#e5.target").waitFor();

  const choose = async (name) => {
    await page.getByLabel("More actions").click();
    await page.getByRole("button", { name }).click();
  };
  await choose("Rename");
  await page.getByLabel("Title").fill("Mockup work");
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "Mockup work" }).waitFor();
  await choose("Tags and note");
  await page.locator("[name=tags]").fill("design, q3");
  await page.locator("[name=note]").fill("Ask about the logo");
  await page.getByRole("button", { name: "Save" }).click();
  await page.locator("#note").getByText("Ask about the logo").waitFor();
  assert.deepEqual(await page.locator("#head .badge").allTextContents(), ["design", "q3"]);
  await choose("Delete");
  isDeleting = true;
  await page.locator("#confirm").getByRole("button", { name: "Delete" }).click();
  await page.getByText("No sessions yet").waitFor();
});

test("a long session holds few lines however far one goes, by scrolling, outline, error, find or link", async (t) => {
  const session = long(500, Date.now() - 86_400_000);
  kcap.record(session);
  const page = await kcap.open(t, `/sessions/${session.id}`);
  await inView(page, "Step 1.");
  await page.locator("#transcript").hover();
  while (!(await page.getByText("Finished 120.").count())) await page.mouse.wheel(0, 900);
  const indexes = await page.locator(".event").evaluateAll((lines) => lines.map((line) => Number(line.id.slice(1))));
  assert(indexes.length < 250 && indexes[0] > 0, `${indexes.length} lines from ${indexes[0]}`);
  assert(indexes.slice(1).every((index, before) => [1, 2].includes(index - indexes[before])), "no line is missing or doubled");

  await page.keyboard.press("e");
  await inView(page, "built widget150x");
  await page.keyboard.press("e");
  await inView(page, "built widget300x");
  await page.keyboard.press("j");
  await inView(page, "Step 301.");
  await page.locator("#outline").getByText("Step 42.").click();
  await inView(page, "Step 42.");
  await page.reload();
  await inView(page, "Step 42.");
  await page.keyboard.press("End");
  await inView(page, "Finished 500.");
  await page.keyboard.press("/");
  await page.keyboard.type("widget77x");
  await inView(page, "built widget77x");
});

test("a fork shows where it left its origin, and a compaction is marked in the transcript and the timeline", async (t) => {
  const origin = new Transcript({ start: Date.now() - 86_400_000 }).prompt("Plan the move").reply("Planned.");
  const fork = new Transcript({ start: origin.start + 60_000 });
  const copied = origin.take();
  const summary = { type: "user", uuid: fork.id, isCompactSummary: true, timestamp: new Date(fork.start + 9000), message: { role: "user", content: "So far: boxes" } };
  kcap.append(`.claude/projects/-work/${origin.id}.jsonl`, copied);
  kcap.append(`.claude/projects/-work/${fork.id}.jsonl`, copied.replaceAll(`"sessionId":"${origin.id}"`, `"sessionId":"${fork.id}"`));
  kcap.append(`.claude/projects/-work/${fork.id}.jsonl`, `${fork.prompt("Try by boat").reply("Sailing.").take()}${JSON.stringify(summary)}\n`);
  kcap.record();
  const page = await kcap.open(t, `/sessions/${fork.id}`);
  assert.match(await page.locator(".divider + .event").innerText(), /Try by boat/);
  assert.equal(await page.locator(`#summary a[href$="${origin.id}"]`).count(), 1);
  assert.match(await page.locator(".compaction").innerText(), /Compacted\s+So far: boxes/);
  await page.getByRole("link", { name: "Timeline" }).click();
  await page.getByRole("link", { name: /Try by boat.*compacted/s }).waitFor();
});

test("an open session is followed at its end, and keeps the place of a reader who has scrolled up", async (t) => {
  const session = long(30, Date.now() - 600_000).prompt("Deploy").tool("Bash", { command: "make deploy" });
  kcap.record(session);
  const page = await kcap.open(t, `/sessions/${session.id}`);
  await inView(page, "no result yet");
  kcap.record(session.result("deployed").reply("It is live.\n\n".repeat(3)));
  await inView(page, "It is live.");
  assert.equal(await page.locator(".pending").count(), 0);

  await page.locator("#outline").getByText("Step 25.").click();
  await inView(page, "Step 25.");
  await page.locator("#e97 summary").click();
  await page.getByText("built widget25x").waitFor();
  const before = await page.getByText("built widget25x").boundingBox();
  kcap.record(session.prompt("And again").reply("Twice live."));
  await page.getByText("Twice live.").waitFor();
  await page.locator("#outline").getByText("And again").waitFor();
  assert.deepEqual(await page.getByText("built widget25x").boundingBox(), before);
  await page.getByRole("button", { name: "Latest" }).click();
  await inView(page, "Twice live.");
});

test("recorded text never becomes markup, a script or a request, on any page or in an export", async (t) => {
  // The address is this server's own, so that a fault shows as a request without anything leaving the machine.
  const beacon = `${kcap.url}/beacon`;
  const bait = `"'></title></textarea><img class=bait src=${beacon} onerror=window.taken=1><script>window.taken=1</script> gotcha`;
  const markdown = `${bait}\n\n![x](${beacon}) [y](javascript:window.taken=1) <iframe class=bait src=${beacon}></iframe>\n\n\`\`\`${bait}\n${bait}\n\`\`\``;
  const cwd = `/work/"><i class=bait>`;
  const session = new Transcript({ cwd, start: Date.now() - 60_000 })
    .prompt([{ type: "text", text: markdown }, image("image/svg+xml", btoa("<svg onload='window.taken=1'/>")), image("image/png", `"><i class=bait>`)])
    .tool("Edit", { file_path: `${cwd}/${bait}`, old_string: "", new_string: bait }, "Updated")
    .tool(bait, { [bait]: bait }, bait, true)
    .reply(markdown);
  kcap.record(session);
  await kcap.api("PATCH", `/api/sessions/${session.id}`, { tags: [`"><i class=bait>`], note: markdown });

  const page = await kcap.open(t, "/", { expectedErrors: /404|ERR_INVALID_URL/ });
  const requested = [];
  page.on("request", (request) => request.url() === beacon && requested.push(page.url()));
  const assertInert = async () => {
    assert.equal(await page.locator(".bait, iframe, body script, [href^=javascript], [onerror], [src*=svg]").count(), 0, page.url());
    assert.equal(await page.evaluate(() => window.taken), undefined, page.url());
    assert.match(await page.locator("main").textContent(), /class=bait/, page.url());
  };
  const [own, repo] = [`/sessions/${session.id}`, encodeURIComponent(cwd)];
  const routes = ["/", "/sessions", `${own}?view=timeline`, `${own}?view=files`, `/search?q=${encodeURIComponent(bait)}`, "/search?q=gotcha", "/usage", "/repositories",
    `/repositories/show?repo=${repo}`, `/repositories/file?repo=${repo}&path=${encodeURIComponent(bait)}`, `${own}?event=1`, `${own}?event=3`];
  for (const route of routes) {
    await page.goto(route, { waitUntil: "networkidle" });
    await assertInert();
  }

  await page.getByLabel("More actions").click();
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Export as HTML").click()]);
  const file = path.join(kcap.home, download.suggestedFilename());
  await download.saveAs(file);
  await page.goto(`file://${file}`);
  await assertInert();
  await page.locator("#e3 summary").click();
  assert.equal(await page.locator("#e3 .output").innerText(), bait);
  assert.equal(await page.locator("link, [data-load]").count(), 0);
  assert.deepEqual(requested, []);
});
