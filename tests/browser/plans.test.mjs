// Plans: their list, a plan's page, and live progress on a session's page.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertAccessible, Installation, Transcript } from "./support.mjs";

const kcap = await Installation.start();
after(() => kcap.stop());

test("progress shows on the session's page as it is made, and the plan's page has its history", async (t) => {
  const session = new Transcript().prompt("Rebuild the checkout").reply("On it.");
  kcap.record(session);
  const session_id = session.id;
  const content = "# New checkout\n\nKeep <script>alert(1)</script> as text.";
  await kcap.api("POST", "/api/plans/documents", { session_id, kind: "plan", path: "docs/plan.md", content, content_hash: "0".repeat(64) });
  await kcap.api("POST", "/api/plans/current/tasks", { session_id, tasks: [{ title: "Move <b>the</b> cart" }, { title: "Take payment" }] });

  const page = await kcap.open(t, `/sessions/${session_id}`);
  await page.locator("#plan", { hasText: "0 of 2 done" }).waitFor();
  await kcap.api("POST", "/api/plans/current/tasks/1", { session_id, status: "completed", note: "Behind a flag" });
  await page.locator("#plan", { hasText: "1 of 2 done" }).waitFor();
  assert.match(await page.locator("#plan .completed").innerText(), /Move <b>the<\/b> cart\s+Behind a flag/);

  await page.goto("/plans");
  await assertAccessible(page);
  await page.getByRole("link", { name: /New checkout.*Next: Take payment/s }).click();
  await page.getByText("pending → completed").waitFor();
  await page.getByText("Keep <script>alert(1)</script> as text.").waitFor();
  await assertAccessible(page);
});
