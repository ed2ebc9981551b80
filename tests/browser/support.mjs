// A throwaway installation, and a browser signed in to it that fails a test on any error, leak or serious axe finding.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import axe from "axe-core";
import { chromium } from "playwright-core";

const target = path.resolve(import.meta.dirname, "../../target");
export const binary = path.resolve(process.env.KCAP_BINARY ?? path.join(target, "debug/kcap"));

/** A HOME of its own, and an environment with nothing of the user's but the way to downloads. */
export function scratch() {
  const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "kcap-")));
  const downloads = Object.entries(process.env).filter(([name]) => /^SSL_CERT_|_PROXY$/i.test(name));
  const runtime = path.resolve(process.env.KCAP_RUNTIME_DIR ?? path.join(target, "tmp/runtime"));
  return { home, env: { ...Object.fromEntries(downloads), HOME: home, PATH: "/usr/bin:/bin", TZ: "UTC", KCAP_RUNTIME_DIR: runtime } };
}

export function launch() {
  const folders = process.env.PATH.split(path.delimiter);
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const executablePath = names.flatMap((name) => folders.map((folder) => path.join(folder, name))).find(fs.existsSync);
  assert(executablePath, "these tests need chromium on PATH");
  return chromium.launch({ executablePath });
}

export class Installation {
  /** Call `stop` in an `after` hook. */
  static async start(flags = ["--no-embeddings", "--skip-harnesses", "--skip-import"]) {
    const kcap = Object.assign(new Installation(), scratch());
    kcap.run("setup", "--local", "--single-user", "--yes", "--no-prompt", "--no-service", "--port", "0", ...flags);
    kcap.url = JSON.parse(kcap.run("local", "status", "--json")).server_url;
    kcap.token = kcap.run("local", "token").trim();
    kcap.browser = await launch();
    return kcap;
  }

  async stop() {
    await this.browser.close();
    this.run("local", "stop");
    fs.rmSync(this.home, { recursive: true, force: true });
  }

  /** The standard output of a command that must succeed. */
  run(...args) {
    return execFileSync(binary, args, { env: this.env, cwd: this.home, encoding: "utf8", stdio: "pipe" });
  }

  /** Calls the API as the owner. */
  async api(method, route, body) {
    const headers = { authorization: `Bearer ${this.token}`, "content-type": "application/json", connection: "close" };
    const response = await fetch(this.url + route, { method, headers, ...(body && { body: JSON.stringify(body) }) });
    const text = await response.text();
    assert(response.ok, `${method} ${route}: ${response.status} ${text}`);
    return text && JSON.parse(text);
  }

  /** Appends to a file under HOME. */
  append(relative, text) {
    const file = path.join(this.home, relative);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.appendFileSync(file, text);
    return file;
  }

  /** The path of a new git repository under HOME, with one commit. */
  repository(name) {
    const cwd = path.dirname(this.append(`${name}/README`, `${name}\n`));
    const git = (...args) => execFileSync("git", ["-c", "user.name=Test", "-c", "user.email=test@example.com", ...args], { env: this.env, cwd });
    git("init", "--quiet", "--initial-branch", "main");
    git("add", "README");
    git("commit", "--quiet", "--message", "Begin");
    return cwd;
  }

  /** The command lines of the processes that work in a folder. */
  processesIn(folder) {
    return fs.readdirSync("/proc").filter(Number).flatMap((pid) => {
      try {
        return fs.readlinkSync(`/proc/${pid}/cwd`) === folder ? [fs.readFileSync(`/proc/${pid}/cmdline`, "utf8")] : [];
      } catch {
        return [];
      }
    });
  }

  /** Stores what a `Transcript` has gained since it was last recorded. */
  record(...transcripts) {
    for (const transcript of transcripts) this.append(`.claude/projects/-work/${transcript.id}.jsonl`, transcript.take());
    this.run("import", "--all", "--yes");
  }

  /**
   * A signed-in page at `route`. When the test ends it fails on console errors, except those that match
   * `expectedErrors`, and on requests to other hosts. Other options are those of Playwright's context.
   */
  async open(test, route, { signedIn = true, expectedErrors, ...options } = {}) {
    const context = await this.browser.newContext({ baseURL: this.url, viewport: { width: 1360, height: 860 }, locale: "en-US", timezoneId: "UTC", ...options });
    const page = await context.newPage();
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => message.type() === "error" && !expectedErrors?.test(message.text()) && faults.push(`${message.text()} ${message.location().url}`));
    context.on("request", (request) => /^https?:/.test(request.url()) && new URL(request.url()).origin !== this.url && faults.push(`requested ${request.url()}`));
    test.after(async () => {
      await context.close();
      assert.deepEqual(faults, []);
    });
    if (signedIn) {
      await page.goto((await this.api("POST", "/api/sign-in-links")).path);
      await page.waitForFunction(() => !location.hash);
    }
    await page.goto(route);
    return page;
  }
}

/** Waits until `read` gives `wanted`. The deadline is only there to end a test that has failed. */
export async function eventually(read, wanted) {
  const deadline = Date.now() + 30_000;
  while (!isDeepStrictEqual(await read(), wanted) && Date.now() < deadline) await sleep(50);
  assert.deepEqual(await read(), wanted);
}

/** Starts a hosted agent from the launcher, and waits for its page. */
export async function start(page, { agent, folder, prompt, worktree = false }) {
  await page.locator("[name=agent]:checked").waitFor();
  await page.locator(`[name=agent][value=${agent}]`).check();
  await page.getByLabel("Folder").fill(folder);
  await page.getByLabel("Prompt").fill(prompt);
  await page.getByLabel("worktree").setChecked(worktree);
  await page.getByRole("button", { name: "Start" }).click();
  await page.locator("#composer, #refused:visible").waitFor();
  assert.deepEqual(await page.locator("#refused").allTextContents(), []);
}

/** Sends a message from a hosted agent's page. */
export async function say(page, text) {
  const box = page.locator("#composer textarea");
  await box.fill(text);
  await page.locator("#send:enabled").waitFor();
  await box.press("Enter");
  await eventually(() => box.inputValue(), "");
}

/** Waits for a hosted agent's reply, and for the end of its turn. */
export async function settled(page, reply) {
  await page.locator("#lines .assistant_message", { hasText: reply }).waitFor();
  await page.locator("#state", { hasText: "Idle" }).waitFor();
}

/** Fails on any serious or critical finding of axe, in light or in dark. */
export async function assertAccessible(page) {
  await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate(() => window.axe.run({ iframes: false, preload: false, resultTypes: ["violations"] }));
    const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
    assert.deepEqual(serious.map(({ id, nodes }) => `${page.url()} ${colorScheme} ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`), []);
  }
}

/** Writes a Claude Code session, one record a second. */
export class Transcript {
  #lines = [];
  #count = 0;

  constructor({ cwd = "/work/shop", start = Date.now() - 3_600_000 } = {}) {
    Object.assign(this, { id: crypto.randomUUID(), cwd, start });
  }

  #add(type, message) {
    const timestamp = new Date(this.start + 1000 * this.#count++).toISOString();
    this.#lines.push({ type, uuid: `${this.id}-${this.#count}`, sessionId: this.id, cwd: this.cwd, gitBranch: "main", timestamp, message: { role: type, ...message } });
    return this;
  }

  #model(block, stop_reason) {
    const usage = { input_tokens: 1000, cache_read_input_tokens: 9000, output_tokens: 200 };
    return this.#add("assistant", { id: `msg_${this.id}_${this.#count}`, model: "claude-sonnet-4-5", content: [block], stop_reason, usage });
  }

  /** Text, or a list of content blocks. */
  prompt(content) {
    return this.#add("user", { content });
  }

  reply(text) {
    return this.#model({ type: "text", text }, "end_turn");
  }

  /** A tool call, and its result unless `output` is left out. */
  tool(name, input, output, isError = false) {
    this.lastCall = `toolu_${this.id}_${this.#count}`;
    this.#model({ type: "tool_use", id: this.lastCall, name, input }, "tool_use");
    return output === undefined ? this : this.result(output, isError);
  }

  result(content, isError = false) {
    return this.prompt([{ type: "tool_result", tool_use_id: this.lastCall, content, is_error: isError }]);
  }

  take() {
    return this.#lines.splice(0).map((line) => `${JSON.stringify(line)}\n`).join("");
  }
}
