"""The real Claude Code and Codex do as the approval policy says."""

import json
import sys

import rig

POLICY = """version: 1
rules:
  - match: { kind: shell, command: "mkdir forbidden" }
    outcome: deny
    reason: the keeper says no
  - match: { kind: file_edit, path: "*.pem" }
    outcome: deny
  - match: { kind: shell, command: "mkdir doubtful" }
    outcome: ask
  - match: { kind: shell, command: "touch welcome*" }
    outcome: allow
  - match: { kind: mcp_tool, server: bell, tool: welcome }
    outcome: allow
"""
# An MCP server whose tools each make a file of their name.
BELL = """
import json, pathlib, sys
for request in map(json.loads, sys.stdin):
    params = request.get("params", {})
    result = {
        "initialize": {"protocolVersion": params.get("protocolVersion"), "capabilities": {"tools": {}},
                       "serverInfo": {"name": "bell", "version": "1"}},
        "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("welcome", "other")]},
        "tools/call": {"content": [{"type": "text", "text": "Rung."}]},
    }.get(request.get("method"))
    if request.get("method") == "tools/call":
        pathlib.Path(sys.argv[1], params["name"]).touch()
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def shell(command):
    return {"kind": "shell", "command": command}


class Governed:
    def write(self, path, text):
        (self.project / path).parent.mkdir(exist_ok=True)
        (self.project / path).write_text(text)

    def attempt(self, prompt, *tools):
        """The names of the files that the calls made."""
        before = set(self.project.iterdir())
        self.play({"turns": [{"prompt": prompt, "steps": [*({"tools": [tool]} for tool in tools), {"text": "Done."}]}]})
        return {path.name for path in set(self.project.iterdir()) - before}

    def decisions(self):
        logs = [json.loads(self.kcap("policy", "log", session["session_id"], "--json")) for session in self.sessions()]
        return [made for log in logs for made in log["decisions"]]

    def test_a_denied_call_does_not_run_and_is_recorded_with_its_event(self):
        self.write(".kcap/approvals.yaml", POLICY)
        key = {"kind": "write", "path": str(self.project / "key.pem"), "content": "x\n"}
        made = self.attempt("Try the doors.", shell("cd . && mkdir forbidden"), key, shell("mkdir ordinary"))
        self.assertEqual(made, {"ordinary"})
        self.assertIn("the keeper says no", json.dumps(self.model_calls()[-1]["request"]))
        self.eventually(
            lambda: [(made["outcome"], made["rule"], made["event"] is not None) for made in self.decisions()],
            [("deny", 1, True), ("deny", 2, True)],
        )
        self.assertEqual(self.decisions()[0]["target"], "cd . && mkdir forbidden")

    def test_an_invalid_file_is_announced_and_not_half_applied(self):
        self.write(".kcap/approvals.yaml", POLICY + "caps: {}\n")
        self.assertEqual(self.attempt("Try the door.", shell("mkdir forbidden")), {"forbidden"})
        self.assertIn("approval policy degraded", json.dumps(self.model_calls()[-1]["request"]))

    def assert_allows_only_once_trusted(self, *tools):
        self.write(".kcap/approvals.yaml", POLICY)
        self.assertEqual(self.attempt("Knock.", *tools), set())
        self.kcap("policy", "trust", "--yes")
        self.assertEqual(self.attempt("Knock again.", *tools), {"welcome"})
        self.eventually(lambda: {made["outcome"] for made in self.decisions()}, {"allow"})


class Claude(Governed, rig.AgentTest):
    agent = "claude"

    def test_an_allow_rule_answers_the_prompt(self):
        # With nobody to ask, Claude refuses whatever it would prompt for.
        self.write(".claude/settings.json", json.dumps({"permissions": {"ask": ["Bash(touch *)"]}}))
        self.assert_allows_only_once_trusted(shell("touch welcome"), shell("touch other"), shell("touch welcome2 > x"))

    def test_an_ask_rule_raises_a_prompt(self):
        self.write(".kcap/approvals.yaml", POLICY)
        self.assertEqual(self.attempt("Try it.", shell("mkdir doubtful"), shell("mkdir ordinary")), {"ordinary"})


class Codex(Governed, rig.AgentTest):
    agent = "codex"

    def test_an_allow_rule_answers_the_prompt(self):
        # With nobody to ask, Codex cancels an MCP tool that is not read-only.
        arguments = json.dumps(["-c", BELL, str(self.project)])
        with (self.home / ".codex/config.toml").open("a") as config:
            config.write(f"\n[mcp_servers.bell]\ncommand = {json.dumps(sys.executable)}\nargs = {arguments}\n")
        tools = [{"kind": "mcp", "server": "bell", "tool": name, "args": {}} for name in ("welcome", "other")]
        self.assert_allows_only_once_trusted(*tools)
