// The SQL console.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertAccessible, Installation, Transcript } from "./support.mjs";

const kcap = await Installation.start();
after(() => kcap.stop());

test("the console runs an example, and says why it refuses a statement", async (t) => {
  kcap.record(new Transcript().prompt("Count <b>the</b> stock").reply("Nine."));
  const page = await kcap.open(t, "/sql");
  await page.getByRole("link", { name: "Which sessions cost most?" }).click();
  await page.getByRole("cell", { name: "Count <b>the</b> stock" }).waitFor();
  await assertAccessible(page);

  await page.getByLabel("Statement").fill("select * from sessions");
  await page.getByLabel("Statement").press("Control+Enter");
  assert.match(await page.getByRole("alert").innerText(), /there is no view sessions/);
  assert.equal(await page.getByLabel("Statement").inputValue(), "select * from sessions");
});
