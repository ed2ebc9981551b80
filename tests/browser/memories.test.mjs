// Writing, finding, editing and retiring memories.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertAccessible, Installation } from "./support.mjs";

const kcap = await Installation.start();
after(() => kcap.stop());

test("a memory is written, edited, found, archived and deleted", async (t) => {
  const page = await kcap.open(t, "/memories");
  await page.getByRole("button", { name: "New memory" }).click();
  await page.getByLabel("Slug").fill("refunds");
  await page.getByLabel("Description").fill("How <i>refunds</i> work");
  await page.getByLabel("Content").fill("They take a week.");
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByRole("heading", { name: "How <i>refunds</i> work" }).waitFor();

  await page.getByRole("button", { name: "Edit" }).click();
  await page.getByLabel("Content").fill("They take a **fortnight**.");
  await page.getByRole("button", { name: "Save" }).click();
  await page.locator("strong", { hasText: "fortnight" }).waitFor();
  await assertAccessible(page);

  await page.goto("/memories");
  await page.getByLabel("Search memories").fill("fortnights");
  await assertAccessible(page);
  await page.getByRole("link", { name: /They take a \*\*fortnight/ }).click();
  await page.getByRole("button", { name: "Archive" }).click();
  await page.getByRole("button", { name: "Delete" }).click();
  await page.locator("#confirm .danger").click();
  await page.getByText("No memories yet").waitFor();
  assert.deepEqual(await kcap.api("GET", "/api/memories/index?repo=all&archived=true"), []);
});

test("a log's entries are added and settled", async (t) => {
  await kcap.api("POST", "/api/memories", { slug: "inbox", form: "log", kind: "project", description: "To do", content: "" });
  const page = await kcap.open(t, "/memories/inbox");
  await page.getByLabel("A new entry").fill("Chase the courier");
  await page.getByRole("button", { name: "Add" }).click();
  await page.getByRole("button", { name: "Settle" }).click();
  await page.getByText("None.").waitFor();
  await page.getByRole("link", { name: "Settled" }).click();
  await page.getByText("Chase the courier").waitFor();
  await assertAccessible(page);
});
