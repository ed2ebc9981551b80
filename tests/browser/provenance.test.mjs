import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import path from "node:path";
import { after, test } from "node:test";

import { Installation, Transcript, assertAccessible } from "./support.mjs";

const kcap = await Installation.start();
after(() => kcap.stop());

const cwd = path.join(kcap.home, "shop");
const git = (...args) => execFileSync("git", ["-c", "user.name=Grocer", "-c", "user.email=grocer@example.com", ...args], { cwd, env: kcap.env, encoding: "utf8" });
const total = "def total(cart):\n    cents = sum(item.cents * item.count for item in cart)\n    return Money(cents)\n";
const refund = "def refund(order, items):\n    owed = total(items)\n    order.payment.reverse(owed)\n    return owed\n";
const file = kcap.append("shop/till.py", `# Checked against the paper ledger.\n${total}\n${refund}`);
git("init", "--quiet", "--initial-branch", "till");
git("remote", "add", "origin", "https://example.com/corner/shop.git");
git("add", "--all");

const session = new Transcript({ cwd })
  .prompt("Add up the cart <b>exactly</b>.")
  .tool("Bash", { command: "pytest" }, "Exit code 1\n1 failed: 0.1 + 0.2 != 0.3", true)
  .reply("I count cents rather than dollars, because floats drift.")
  .tool("Write", { file_path: file, content: total }, "File created successfully")
  .tool("Bash", { command: "pytest" }, "3 passed in 0.1s")
  .prompt("Let customers return things.")
  .tool("Edit", { file_path: file, old_string: "    return Money(cents)\n", new_string: `    return Money(cents)\n\n${refund}` }, "Updated")
  .tool("Bash", { command: "git commit -m 'Add the till'" }, git("commit", "--message", "Add the till"))
  .tool("Bash", { command: "gh pr create --title 'A till'" }, "https://example.com/corner/shop/pull/5")
  .reply("Opened. Partial refunds of bundles are not handled yet.");
kcap.record(session);

test("a file's lines lead to the reasoning behind them, and on to the session", async (t) => {
  const page = await kcap.open(t, "/why");
  await assertAccessible(page);
  await page.getByRole("link", { name: "till.py" }).click();
  await page.getByText("Recorded agents wrote 8 of 9 lines, in 2 turns").waitFor();
  assert.equal(await page.locator(".why-block", { hasText: "paper ledger" }).getByRole("button").count(), 0);
  await assertAccessible(page);
  await page.getByRole("button", { name: "Add up the cart <b>exactly</b>." }).click();
  const story = page.getByRole("dialog");
  await story.getByRole("heading", { name: "Reasoning" }).waitFor();
  assert.match(await story.innerText(), /0\.1 \+ 0\.2[^]*floats drift/);
  await assertAccessible(page);
  await page.setViewportSize({ width: 1360, height: 300 });
  const { y, height } = await story.boundingBox();
  assert(y + height <= 300, "a tall dialog ends inside the window");
  await story.getByRole("link", { name: "Open the edit in its session" }).click();
  await page.waitForURL(`/sessions/${session.id}?event=4`);
});

test("a session's pull request leads to its decisions, tests and risks", async (t) => {
  const page = await kcap.open(t, `/sessions/${session.id}`);
  await page.getByRole("link", { name: "#5 A till" }).click();
  await page.getByRole("heading", { name: "#5 A till" }).waitFor();
  assert.match(await page.locator("main").innerText(), /cents rather than dollars[^]*passed\s+pytest[^]*not handled yet/);
  await assertAccessible(page);
});
