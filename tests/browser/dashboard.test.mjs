// The pages that list and sum sessions, signing in, and staying live.

import assert from "node:assert/strict";
import fs from "node:fs";
import { after, test } from "node:test";
import { Installation, Transcript, assertAccessible } from "./support.mjs";

const kcap = await Installation.start();
after(() => kcap.stop());

const DAY = 86_400_000;
const earlier = Date.parse(`${new Date(Date.now() - 3 * DAY).toISOString().slice(0, 10)}T23:30:00Z`);
const refunds = new Transcript({ start: earlier })
  .prompt("Fix the refund rounding")
  .tool("Edit", { file_path: "/work/shop/src/refund.js", old_string: "Math.floor(total)", new_string: "Math.round(total)" }, "Updated")
  .tool("Bash", { command: "npm test" }, "Exit code 1\nquasarine overflow", true)
  .reply("Rounding is fixed.");
const garden = new Transcript({ cwd: "/work/garden", start: earlier - DAY }).prompt("Water the tomatoes").reply("The refund can wait.");

test("signed out, a page says how to sign in", async (t) => {
  const page = await kcap.open(t, "/sessions", { signedIn: false, expectedErrors: /401/ });
  await page.getByText("kcap local open").waitFor();
  await assertAccessible(page);
  await page.goto("/sign-in?code=spent");
  await page.getByRole("heading", { name: "That link has expired" }).waitFor();
});

test("a first run shows the next step, and fills in as sessions arrive", async (t) => {
  const page = await kcap.open(t, "/");
  await page.getByText("kcap import --all").waitFor();
  await assertAccessible(page);
  kcap.record(refunds, garden);
  await page.locator("#recent").getByText("Fix the refund rounding").waitFor();
});

test("home follows a session from working to waiting, through a restart of the server", async (t) => {
  const page = await kcap.open(t, "/", { expectedErrors: /WebSocket|ERR_CONNECTION|ERR_INTERNET_DISCONNECTED/ });
  const live = new Transcript({ start: Date.now() - 30_000 }).prompt("Ship the release");
  kcap.record(live.tool("Bash", { command: "make dist" }, "Exit code 2\nerror: no rule for dist", true));
  await page.locator("#working-sessions").getByText("make dist").waitFor();
  await page.locator("#failures").getByText("error: no rule for dist").waitFor();

  await page.context().setOffline(true);
  kcap.run("local", "restart");
  await page.getByText("Reconnecting").waitFor();
  kcap.record(live.tool("AskUserQuestion", { questions: [{ question: "Tag it as 2.0?" }] }));
  await page.context().setOffline(false);
  await page.locator("#waiting-sessions").getByText("Tag it as 2.0?").waitFor();
  await page.waitForFunction(() => document.title.startsWith("(1) "));
  assert.equal(await page.locator("#working-sessions").count(), 0);
});

test("every page is accessible, fits a phone and first loads under 150 KB", async (t) => {
  const page = await kcap.open(t, "/", { expectedErrors: /404/ });
  const session = `/sessions/${refunds.id}`;
  const routes = ["/", "/sessions", `${session}?event=1`, `${session}?view=timeline`, `${session}?view=files`, "/search", "/search?q=refund", "/usage",
    "/repositories", "/repositories/show?repo=/work/shop", "/repositories/file?repo=/work/shop&path=src/refund.js", "/settings", "/nowhere"];
  for (const route of routes) {
    await page.setViewportSize({ width: 1360, height: 860 });
    await page.goto(route, { waitUntil: "networkidle" });
    const bytes = await page.evaluate(() => performance.getEntries().filter((entry) => entry.initiatorType !== "fetch").reduce((sum, entry) => sum + (entry.decodedBodySize ?? 0), 0));
    assert(bytes > 10_000 && bytes < 150_000, `${route} loads ${bytes} bytes`);
    await assertAccessible(page);
    await page.setViewportSize({ width: 375, height: 700 });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, route);
  }
});

test("the list keeps its filters and order in the address, and stars stay", async (t) => {
  const page = await kcap.open(t, "/sessions?state=ended");
  await page.getByRole("link", { name: "Session", exact: true }).click();
  await page.waitForURL(/sort=title/);
  assert.deepEqual(await page.locator("a.title").allTextContents(), ["Fix the refund rounding", "Water the tomatoes"]);
  await page.getByLabel("Filter by title").pressSequentially("tomat");
  await page.getByText("Fix the refund rounding").waitFor({ state: "detached" });
  await page.waitForURL(/title=tomat&state=ended&sort=title/);
  await page.getByRole("button", { name: "Star" }).click();
  await page.getByRole("button", { name: "Star", pressed: true }).waitFor();
  await page.goto("/sessions?starred=true");
  assert.deepEqual(await page.locator("a.title").allTextContents(), ["Water the tomatoes"]);
});

test("search answers half a word, narrows by facet, and Ctrl-K jumps to the event by keyboard", async (t) => {
  const page = await kcap.open(t, "/search?q=refund");
  assert.equal(await page.locator(".hit").count(), 2);
  await page.locator(".facets").getByText("/work/shop").click();
  await page.getByRole("heading", { name: "1 session" }).waitFor();
  await page.getByLabel("Search every session").fill("quasar");
  await page.locator(".hit mark", { hasText: "quasar" }).waitFor();

  await page.goto("/usage");
  await page.keyboard.press("Control+k");
  await page.locator("#palette[open]").waitFor();
  await page.keyboard.type("quasarine");
  await page.locator(".choices .chosen[href$=quasarine]").waitFor();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await page.locator(".target .output", { hasText: "quasarine overflow" }).waitFor();
});

test("usage counts days in the reader's zone, and a click on the chart filters the page and its CSV", async (t) => {
  const page = await kcap.open(t, "/usage?repo=/work/shop", { timezoneId: "Asia/Tokyo" });
  const day = new Date(earlier + DAY).toISOString().slice(0, 10);
  await page.locator(`.chart a[href$="to=${day}"]`).click();
  await page.getByRole("heading", { name: "Cost by hour" }).waitFor();
  assert.match(await page.locator(".stat", { hasText: "Model calls" }).innerText(), /^Model calls\s+3\s/);
  await page.getByRole("row", { name: /Bash.*100%/ }).waitFor();
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name: "CSV" }).click()]);
  assert.deepEqual(fs.readFileSync(await download.path(), "utf8").trim().split("\n").slice(1), [`${day},claude-sonnet-4-5,3000,27000,0,600,3,0,0.0261`]);
  await page.goto(`/sessions/${refunds.id}`);
  await page.locator("#head time", { hasText: /8:30\sAM/ }).waitFor();
});

test("a repository leads to a file's history and its diffs", async (t) => {
  const page = await kcap.open(t, "/repositories");
  await page.getByRole("link", { name: "/work/shop" }).click();
  await page.getByRole("link", { name: "src/refund.js" }).click();
  assert.equal(await page.locator(".diff ins").innerText(), "Math.round(total)");
});

test("settings lists ignored paths, issues and revokes a token, and the theme is remembered", async (t) => {
  kcap.run("ignore", kcap.home);
  const page = await kcap.open(t, "/settings");
  await page.locator("#ignored").getByText("Ignored folder").waitFor();
  await page.getByLabel("Name").fill("laptop");
  await page.getByRole("button", { name: "Create token" }).click();
  const headers = { authorization: `Bearer ${await page.locator("#issued[open] code").innerText()}`, connection: "close" };
  assert.equal((await fetch(`${kcap.url}/api/status`, { headers })).status, 200);
  await page.getByRole("button", { name: "Done" }).click();
  await page.getByRole("row", { name: /laptop/ }).getByRole("button").click();
  await page.locator("#confirm").getByRole("button", { name: "Revoke" }).click();
  await page.getByRole("row", { name: /laptop/ }).waitFor({ state: "detached" });
  assert.equal((await fetch(`${kcap.url}/api/status`, { headers })).status, 401);

  await page.locator("#theme").click();
  await page.reload();
  assert.equal(await page.evaluate(() => getComputedStyle(document.documentElement).colorScheme), "dark");
});
