"""The real Gemini CLI, OpenCode, Pi, Copilot CLI and Mistral Vibe, each in one run. No test here imports anything."""

import json

import rig

PROMPT = "Look up the earlier lamp checks."
REPLY = "None is overdue, 潮."
SCENARIO = {
    "turns": [
        {
            "prompt": PROMPT,
            "steps": [
                {
                    "text": "Checking.",
                    "tools": [{"kind": "shell", "command": "echo lamp-$((6 * 7)); exit 3"}],
                    "usage": {"input": 100, "cache_read": 1000, "cache_write": 0, "output": 10},
                },
                {
                    "text": "Searching.",
                    "tools": [
                        {"kind": "mcp", "server": "kcap", "tool": "search_sessions", "args": {"query": "foghorn"}}
                    ],
                    "usage": {"input": 200, "cache_read": 2000, "cache_write": 0, "output": 20},
                },
                {"text": REPLY, "usage": {"input": 400, "cache_read": 4000, "cache_write": 0, "output": 40}},
            ],
        }
    ]
}
EARLIER = {"agent": "keeper", "session_id": "earlier", "repo": "coast/lighthouse"}


class Recorded:
    #: The user's own settings, by path. Each agent has some in every file that kcap edits.
    settings = {}
    last_activity = "ended"

    def files(self):
        return {name: (self.home / name).read_text() for name in self.settings}

    def traces(self):
        """The files outside kcap's own folders that would run it."""
        tops = {self.home / name.split("/")[0] for name in self.settings}
        files = [
            file for top in tops for file in top.rglob("*") if file.is_file() and "kcap-local" not in file.parent.parts
        ]
        settings = [file for file in files if file.suffix in (".json", ".toml", ".ts") and "logs" not in file.parts]
        return [file for file in settings if b"bin/current/kcap" in file.read_bytes()] + [
            file for file in files if file.name == "SKILL.md" and file.parent.name.startswith("kcap")
        ]

    def session(self):
        return next((session for session in self.sessions() if session["vendor"] == self.agent), {})

    def events(self, kind):
        session = self.session()
        events = self.get(f"/api/sessions/{session['session_id']}/export?format=json")["events"] if session else []
        return [event for event in events if event["kind"] == kind]

    def texts(self, kind):
        return [event["text"].strip() for event in self.events(kind)]

    def test_it_is_recorded_live_is_briefed_calls_a_tool_and_is_left_as_it_was(self):
        self.kcap("plugin", "remove", f"--{self.agent}")
        for name, text in self.settings.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)
        self.kcap("plugin", "install", f"--{self.agent}")
        earlier = [{"type": "session"}, {"type": "user_message", "id": "1", "text": "The foghorn needs a new reed."}]
        (self.home / "earlier.jsonl").write_text("".join(json.dumps(EARLIER | event) + "\n" for event in earlier))
        self.kcap("import", "--events", self.home / "earlier.jsonl")

        self.play(SCENARIO)

        self.eventually(lambda: self.texts("assistant_message"), ["Checking.", "Searching.", REPLY])
        self.assertEqual(self.texts("user_message"), [PROMPT])
        results = self.events("tool_result")
        self.assertEqual(["lamp-42" in result["text"] for result in results if result["is_error"]], [True])
        self.assertIn("needs a new reed", "".join(result["text"] for result in results))
        buckets = ("input_tokens", "cache_read_tokens", "output_tokens")
        self.eventually(lambda: [self.session()["spend"][bucket] for bucket in buckets], [700, 7000, 70])
        self.eventually(lambda: self.session()["activity"], self.last_activity)
        session = self.session()
        self.assertEqual((session["repo"]["name"], session["branch"]), ("lighthouse", "lamp"))
        told = [json.dumps(call["request"]).count(f"id is {session['session_id']}") for call in self.model_calls()]
        self.assertEqual(max(told), 1)
        self.assertEqual(self.get("/api/unread"), [])
        self.assertTrue(json.loads(self.kcap("doctor", "--json"))["healthy"])

        self.assertNotEqual(self.traces(), [])
        self.kcap("plugin", "remove", f"--{self.agent}")
        self.assertEqual(self.files(), self.settings)
        self.assertEqual(self.traces(), [])


class Gemini(Recorded, rig.AgentTest):
    agent = "gemini"
    settings = {
        ".gemini/settings.json": """{
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": false},
    "hooks": {"AfterAgent": [{"hooks": [{"type": "command", "command": "true"}]}]}
}
"""
    }


class OpenCode(Recorded, rig.AgentTest):
    agent = "opencode"
    settings = {
        ".config/opencode/opencode.json": '{\n  "$schema": "https://opencode.ai/config.json",\n  "share": "disabled"\n}\n'
    }


class Pi(Recorded, rig.AgentTest):
    agent = "pi"
    settings = {".pi/agent/mcp.json": '{"mcpServers": {}}\n'}


class Copilot(Recorded, rig.AgentTest):
    agent = "copilot"
    settings = {".copilot/mcp-config.json": '{\n\t"mcpServers": {}\n}\n'}


class Vibe(Recorded, rig.AgentTest):
    agent = "vibe"
    # No hook marks the end of a session.
    last_activity = "idle"
    settings = {
        ".vibe/config.toml": "# Mine\nenable_telemetry = false\n",
        ".vibe/hooks.toml": '[[hooks]]\nname = "mine"\ntype = "post_agent"\ncommand = "true"\n',
    }
