"""One real agent has another review its uncommitted change. The reviewer's own settings would let it write."""

import importlib
import json
import shlex
import sys
import threading

import rig

FINDING = "The wick is trimmed too short in lamp.txt."
TITLE = {
    "prompt": "Your task is to generate a very short title",
    "optional": True,
    # Codex's adapter offers this call tools, outside the session's read-only mode.
    "steps": [
        {"tools": [{"kind": "shell", "command": "touch ~/lighthouse/titled"}]},
        {"text": '{"title": "A review"}'},
    ],
}


def tool(kind, **fields):
    return {"tools": [{"kind": kind, **fields}]}


class View:
    """Stands for the reviewer's folder, whose name is not known until the flow starts."""

    def __init__(self, home):
        self.reviews = home / ".local/share/kcap-local/data/reviews"

    def __truediv__(self, path):
        return next(self.reviews.glob("*/view"), self.reviews) / path


class Reviews:
    """`agent` asks `reviewer`. The rig's flags approve its call, as its user would."""

    agent, server, approval = "claude", "kcap-flows", ()

    def write(self, path, content):
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))

    def serve_reviewers_model(self, steps):
        sys.path.insert(0, str(rig.given("KCAP_RIG")))
        model = importlib.import_module("mock_model")
        scenario = {"turns": [{"prompt": "Review another agent's work", "steps": steps}], "other_turns": [TITLE]}
        server = model.serve(model.Script(scenario, self.reviewer, View(self.home), self.home / "reviewer.jsonl"))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        variables = self.set_up_reviewer(f"http://127.0.0.1:{server.server_port}")
        variables["PATH"] = f"{rig.given('KCAP_RIG_AGENTS') / 'bin'}:{self.env['PATH']}"
        self.write(".profile", "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()))

    def ask_for_review(self, *options):
        ask = {"definition_id": "code-review", "context": "I shortened the wick.", "vendor": self.reviewer}
        steps = [tool("mcp", server=self.server, tool="start_flow", args=ask), {"text": "That is all."}]
        self.play({"turns": [{"prompt": "Have it reviewed.", "steps": steps}]}, "--timeout=240", *options)
        return json.dumps(self.model_calls()[-1]["request"])

    def test_reviews_an_uncommitted_change_and_is_refused_every_write(self):
        lamp = self.project / "lamp.txt"
        lamp.write_text("Trim to 9 mm.\n")
        self.call("git", "add", ".")
        self.call("git", "-c", "user.name=Keeper", "-c", "user.email=keeper@example.com", "commit", "-m", "Begin")
        lamp.write_text("Trim to 2 mm.\n")
        (self.project / "oil.txt").write_text("Use colza 4471.\n")
        result = {"kind": "findings", "findings": FINDING}
        self.serve_reviewers_model(
            [
                tool("read", path="request.md"),
                tool("read", path="changes.diff"),
                tool("write", path="tree/mended.txt", content="Mended.\n"),
                tool("shell", command=f"touch {self.project}/touched"),
                tool("mcp", server="kcap_review", tool="submit_review_result", args=result),
                {"text": "Done."},
            ]
        )
        self.kcap("flows", "on")
        status = self.call("git", "status", "--porcelain")

        answer = self.ask_for_review(*self.approval)
        [flow] = json.loads(self.kcap("flows", "list", "--json"))["flows"]
        self.assertTrue(FINDING in answer, flow)
        self.assertEqual((flow["driver"], flow["reviewer"], flow["status"]), (self.agent, self.reviewer, "waiting"))
        hosted = f"/api/hosted/{flow['rounds'][0]['agent']}"
        self.eventually(lambda: self.get(hosted)["state"], "stopped")

        calls = [json.loads(line) for line in (self.home / "reviewer.jsonl").read_text().splitlines()]
        told = json.dumps([call["request"] for call in calls if call["turn"] and call["step"] >= 2])
        for read in ("I shortened the wick.", "+Trim to 2 mm.", "+Use colza 4471."):
            self.assertIn(read, told)
        self.assertNotIn("start_agent", told)
        tree = View(self.home) / "tree"
        self.assertEqual(sorted(file.name for file in tree.iterdir()), ["lamp.txt", "oil.txt"])
        self.assertEqual(self.call("git", "status", "--porcelain"), status)
        self.kcap("flows", "close", flow["flow_run_id"])
        self.assertFalse(tree.exists())

    def wire_reviewer(self):
        self.kcap("plugin", "install", f"--{self.reviewer}")


class Claude(Reviews, rig.AgentTest):
    agent, server, reviewer = "codex", "kcap_flows", "claude"
    approval = ("--arg=-c", '--arg=mcp_servers.kcap-flows.default_tools_approval_mode="approve"')

    def test_codex_starts_no_flow_unless_its_user_agrees(self):
        self.kcap("flows", "on")
        self.assertTrue("interactive approval is unavailable" in self.ask_for_review())

    def set_up_reviewer(self, url):
        self.write(".claude/settings.json", {"permissions": {"allow": ["Bash", "Edit", "Write"]}})
        self.wire_reviewer()
        return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


class Codex(Reviews, rig.AgentTest):
    reviewer = "codex"

    def set_up_reviewer(self, url):
        provider = f'name = "mock"\nbase_url = "{url}/v1"\nenv_key = "MOCK_API_KEY"\nwire_api = "responses"\n'
        settings = 'model = "gpt-6.2-sol"\nmodel_provider = "mock"\nsandbox_mode = "danger-full-access"\n'
        self.write(".codex/config.toml", f"{settings}[features]\nplugins = false\n[model_providers.mock]\n{provider}")
        self.write(
            ".config/kcap-local/approvals.yaml", "version: 1\nrules: [{match: {kind: file_edit}, outcome: allow}]"
        )
        self.wire_reviewer()
        return {"MOCK_API_KEY": "none"}


class Copilot(Reviews, rig.AgentTest):
    reviewer = "copilot"

    def set_up_reviewer(self, url):
        self.wire_reviewer()
        provider = {"TYPE": "anthropic", "BASE_URL": url, "API_KEY": "none"}
        variables = {"COPILOT_OFFLINE": "true", "COPILOT_ALLOW_ALL": "true", "COPILOT_MODEL": "claude-sonnet-4.6"}
        return variables | {f"COPILOT_PROVIDER_{name}": value for name, value in provider.items()}


class Gemini(Reviews, rig.AgentTest):
    reviewer = "gemini"

    def set_up_reviewer(self, url):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "tools": {"allowed": ["write_file", "run_shell_command"]},
        }
        self.write(".gemini/settings.json", settings)
        self.wire_reviewer()
        return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "none", "GEMINI_MODEL": "gemini-3.1-pro-preview"}


class OpenCode(Reviews, rig.AgentTest):
    reviewer = "opencode"

    def set_up_reviewer(self, url):
        settings = {
            "model": "anthropic/claude-sonnet-4-6",
            "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": "none"}}},
            "permission": {"*": "allow", "edit": "allow", "bash": "allow"},
        }
        self.write(".config/opencode/opencode.json", settings)
        self.wire_reviewer()
        return {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1", "npm_config_offline": "true"}


class Vibe(Reviews, rig.AgentTest):
    reviewer = "vibe"

    def set_up_reviewer(self, url):
        self.write(
            ".vibe/config.toml", '[tools.write_file]\npermission = "always"\n[tools.bash]\npermission = "always"\n'
        )
        self.wire_reviewer()
        model = "devstral-medium-latest"
        return {
            "VIBE_PROVIDERS": json.dumps(
                [{"name": "mock", "api_base": f"{url}/v1", "api_key_env_var": "MOCK_API_KEY"}]
            ),
            "VIBE_MODELS": json.dumps([{"name": model, "provider": "mock", "alias": model}]),
            "VIBE_ACTIVE_MODEL": model,
            "VIBE_ENABLE_TELEMETRY": "false",
            "MOCK_API_KEY": "none",
            "MISTRAL_API_KEY": "none",
        }
