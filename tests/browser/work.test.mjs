// Next work, work items and chains.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertAccessible, Installation, Transcript } from "./support.mjs";

const kcap = await Installation.start();
after(() => kcap.stop());

const todos = [{ content: "Price the basket", status: "completed" }, { content: "Add the tax", status: "pending" }];
const first = new Transcript().prompt("Rebuild the checkout").tool("TodoWrite", { todos }, "Noted.").reply("Paused.");
const second = new Transcript().prompt("Carry on with the checkout").reply("Yes.");
kcap.record(first, second);
const item = await kcap.api("POST", "/api/work-items/declare", { session_id: first.id, issue_key: "SHOP-7" });
await kcap.api("POST", "/api/loose-ends/declare", { session_id: first.id, text: "Escape <img src=x> in receipts" });

test("a suggestion is dismissed, restored and closed", async (t) => {
  const page = await kcap.open(t, "/next");
  const row = page.getByRole("listitem").filter({ hasText: "Escape <img src=x> in receipts" });
  await page.getByText("Next: Add the tax").waitFor();
  await assertAccessible(page);
  for (const [button, link] of [["Dismiss", "Dismissed"], ["Restore", "Open"], ["Done", "Loose ends"]]) {
    await row.getByRole("button", { name: button }).click();
    await row.waitFor({ state: "detached" });
    await page.getByRole("link", { name: link, exact: true }).click();
  }
  await page.getByRole("link", { name: "Closed" }).click();
  await assertAccessible(page);
  await row.getByRole("button", { name: "Reopen" }).click();
  await row.waitFor({ state: "detached" });
});

test("a session's page leads along its chain, and to a work item with both sessions", async (t) => {
  await kcap.api("POST", `/api/sessions/${first.id}/continue`, { current_session_id: second.id, force: true });
  const page = await kcap.open(t, `/sessions/${first.id}`);
  const card = (heading) => page.locator("section.card").filter({ has: page.getByRole("heading", { name: heading, exact: true }) });
  await card("Continued in").getByRole("link", { name: "Carry on with the checkout" }).click();
  await card("Continues").getByRole("link", { name: "Rebuild the checkout" }).waitFor();
  await card("Work items").getByRole("link", { name: /SHOP-7/ }).click();
  await page.getByRole("button", { name: "Mark done" }).click();
  await page.getByRole("button", { name: "Reopen" }).waitFor();
  await assertAccessible(page);
  assert.equal(await card("Sessions").getByRole("listitem").count(), 2);
  assert.equal((await kcap.api("GET", `/api/work-items/${item.work_item_id}/topology`)).is_done, true);
});
