"""The real Claude Code and Codex are recorded as they run. No test here imports anything."""

import json
from concurrent.futures import ThreadPoolExecutor

import rig


def usage(scale):
    return {"input": 100 * scale, "cache_read": 1000 * scale, "cache_write": 0, "output": 10 * scale}


ERRAND = {
    "turns": [
        {
            "prompt": "Log tonight's lamp check.",
            "steps": [
                {"tools": [{"kind": "shell", "command": "echo lamp-$((6 * 7))"}], "usage": usage(1)},
                {"text": "The check is logged.", "usage": usage(2)},
            ],
        },
        {"prompt": "Say when the tide turns.", "steps": [{"text": "It turns at dusk, 潮.", "usage": usage(4)}]},
    ],
}
DELEGATION = {
    "turns": [
        {
            "prompt": "Have the lenses counted.",
            "steps": [
                {"tools": [{"kind": "subagent", "name": "counter", "prompt": "Tally every prism in the tower."}]},
                {"text": "The count is in."},
            ],
        }
    ],
    "other_turns": [{"prompt": "Tally every prism in the tower.", "steps": [{"text": "There are ninety prisms."}]}],
}


class Recorded:
    def said(self, kind, by_subagent=False):
        exports = [self.get(f"/api/sessions/{session['session_id']}/export?format=json") for session in self.sessions()]
        events = [event for export in exports for event in export["events"] if event["kind"] == kind]
        return [event["text"].strip() for event in events if bool(event["agent_id"]) == by_subagent]

    def statuses(self):
        return [session["activity"] for session in self.sessions()]

    def tokens(self):
        total = self.get("/api/usage?by=model")["total"]
        return {bucket: total[f"{bucket}_tokens"] for bucket in usage(0)}

    def assert_errand_is_whole(self):
        self.eventually(lambda: self.said("assistant_message"), ["The check is logged.", "It turns at dusk, 潮."])
        self.assertEqual(self.said("user_message"), [turn["prompt"] for turn in ERRAND["turns"]])
        self.assertIn("lamp-42", "".join(self.said("tool_result")))
        self.eventually(self.tokens, usage(7))
        self.eventually(self.statuses, ["ended"])

    def test_a_resumed_session_is_recorded_to_its_last_reply(self):
        self.play(ERRAND)
        self.assert_errand_is_whole()
        [session] = self.sessions("coast/lighthouse")
        self.assertEqual((session["vendor"], session["branch"]), (self.agent, "lamp"))

    def test_a_subagent_is_a_thread_of_its_session(self):
        self.play(DELEGATION)
        self.eventually(lambda: self.said("assistant_message", by_subagent=True), ["There are ninety prisms."])
        self.eventually(lambda: self.said("assistant_message"), ["The count is in."])
        self.assertEqual(len(self.sessions()), 1)

    def test_a_session_shows_as_working_while_its_tool_runs(self):
        wait = {"kind": "shell", "command": "until [ -e go ]; do sleep 0.1; done"}
        scenario = {"turns": [{"prompt": "Wait for the signal.", "steps": [{"tools": [wait]}, {"text": "Seen."}]}]}
        with ThreadPoolExecutor() as pool:
            running = pool.submit(self.play, scenario)
            try:
                self.eventually(lambda: self.said("user_message"), ["Wait for the signal."])
                self.eventually(self.statuses, ["working"])
            finally:
                (self.project / "go").touch()
            running.result()
        self.eventually(self.statuses, ["ended"])

    def test_nothing_is_lost_while_the_server_is_down(self):
        self.kcap("local", "stop")
        self.play(ERRAND)
        spool = self.home / ".local/share/kcap-local/spool"
        fired = {json.loads(file.read_text())["hook"]["event"] for file in spool.iterdir() if file.is_file()}
        self.assertLessEqual({"SessionStart", "Stop", "SessionEnd"}, fired)
        self.kcap("local", "start")
        self.assert_errand_is_whole()


class Claude(Recorded, rig.AgentTest):
    agent = "claude"


class Codex(Recorded, rig.AgentTest):
    agent = "codex"
