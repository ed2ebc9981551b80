// Pointing each real agent, through a scratch HOME's login profile, at a scripted model on loopback.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";

const { KCAP_RIG, KCAP_RIG_AGENTS } = process.env;
assert(KCAP_RIG && KCAP_RIG_AGENTS, "set KCAP_RIG to the folder of mock_model.py, and KCAP_RIG_AGENTS to where the agents are installed");
// Agents call their vendors when they can, and scripted tools really run.
assert.deepEqual(Object.keys(os.networkInterfaces()), ["lo"], "run under: unshare -rn sh -c 'ip link set lo up && ...'");

const KEY = "dummy-key";

/** For each agent: its variables and its files, given the model's address. */
const SETUPS = {
  claude: (url) => ({
    env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: KEY, ANTHROPIC_MODEL: "claude-sonnet-4-6", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: 1 },
  }),
  codex: (url) => ({
    env: { MOCK_API_KEY: KEY },
    files: {
      ".codex/config.toml": `model = "gpt-6.2-sol"
model_provider = "mock"
analytics.enabled = false
features.plugins = false
model_providers.mock = { name = "mock", base_url = "${url}/v1", env_key = "MOCK_API_KEY", wire_api = "responses" }
`,
    },
  }),
  gemini: (url) => ({
    env: { GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: KEY, GEMINI_MODEL: "gemini-3.1-pro-preview", GEMINI_CLI_TRUST_WORKSPACE: true },
    files: { ".gemini/settings.json": JSON.stringify({ security: { auth: { selectedType: "gemini-api-key" } }, privacy: { usageStatisticsEnabled: false } }) },
  }),
  opencode: (url) => ({
    env: {
      OPENCODE_CONFIG_CONTENT: JSON.stringify({ model: "anthropic/claude-sonnet-4-6", permission: { edit: "ask" }, provider: { anthropic: { options: { baseURL: `${url}/v1`, apiKey: KEY } } } }),
      OPENCODE_DISABLE_MODELS_FETCH: 1,
      OPENCODE_DISABLE_AUTOUPDATE: 1,
      npm_config_offline: true,
    },
  }),
  copilot: (url) => ({
    env: { COPILOT_OFFLINE: true, COPILOT_PROVIDER_TYPE: "anthropic", COPILOT_PROVIDER_BASE_URL: url, COPILOT_PROVIDER_API_KEY: KEY, COPILOT_MODEL: "claude-sonnet-4.6" },
  }),
  vibe: (url) => ({
    env: {
      VIBE_PROVIDERS: JSON.stringify([{ name: "mock", api_base: `${url}/v1`, api_key_env_var: "MISTRAL_API_KEY" }]),
      VIBE_MODELS: JSON.stringify([{ name: "devstral-medium-latest", alias: "devstral-medium-latest", provider: "mock" }]),
      VIBE_ACTIVE_MODEL: "devstral-medium-latest",
      VIBE_ENABLE_TELEMETRY: false,
      MISTRAL_API_KEY: KEY,
    },
  }),
};

/** The Codex adapter offers tools when it asks for a title, so that request would take the prompt's next step. */
const TITLE = { prompt: "Your task is to generate a very short title", steps: [{ text: '{"title":"A title"}' }] };

/** Plays `turns` to `agent` until the test ends. Returns a function that lists the scripted calls so far. */
export async function serveModel(test, kcap, agent, cwd, turns) {
  const scenario = kcap.append("scenario.json", JSON.stringify({ turns, other_turns: [TITLE] }));
  const log = kcap.append("model.jsonl", "");
  const script = ["-B", path.join(KCAP_RIG, "mock_model.py"), scenario, "--log", log, "--agent", agent, "--cwd", cwd];
  const model = spawn("python3", script, { env: kcap.env, stdio: ["ignore", "pipe", "inherit"] });
  test.after(() => model.kill());
  const [url] = await once(createInterface(model.stdout), "line", { signal: AbortSignal.timeout(60_000) });

  const { env, files = {} } = SETUPS[agent](url);
  const variables = { ...env, PATH: `${path.resolve(KCAP_RIG_AGENTS, "bin")}:${process.env.PATH}`, TMPDIR: path.dirname(kcap.append("tmp/.keep", "")), LANG: "C.UTF-8" };
  kcap.append(".profile", Object.entries(variables).map(([name, value]) => `export ${name}='${value}'\n`).join(""));
  for (const [name, text] of Object.entries(files)) kcap.append(name, text);
  const isScripted = ({ turn }) => turns.some(({ prompt }) => prompt === turn);
  return () => fs.readFileSync(log, "utf8").trim().split("\n").map((line) => JSON.parse(line)).filter(isScripted);
}
