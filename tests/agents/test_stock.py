"""Kurrent's own client, recording into and reading from our server. It exits 0 on refusals, so the server is asked."""

import contextlib
import json
import os
import signal
import subprocess
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import rig

SECRET = "ghp_" + "a1B2" * 9
VERDICT = {
    "outcome": "assessed",
    "score": 4,
    "verdict": "pass",
    "finding": "The lamp was trimmed with care.",
    "evidence": None,
    "recommendation": None,
    "retain_fact": None,
}
RETROSPECTIVE = {"overall": "A tidy night's work.", "strengths": [], "issues": [], "suggestions": []}
JUDGE = f"""#!/usr/bin/env python3
import json, re, sys
asked = re.search(r'`category` \\("(\\w+)"\\), `question_id` \\("(\\w+)"', " ".join(sys.argv) + sys.stdin.read())
answer = {VERDICT!r} | {{"category": asked[1], "question_id": asked[2]}} if asked else {RETROSPECTIVE!r}
print(json.dumps({{"type": "result", "result": json.dumps(answer), "structured_output": answer, "is_error": False}}))
"""


def stock_binary():
    if not os.environ.get("KCAP_STOCK"):
        raise RuntimeError(
            "set KCAP_STOCK to the prefix of: npm install --ignore-scripts --prefix DIR @kurrent/kcap@1.2.0"
        )
    [binary] = Path(os.environ["KCAP_STOCK"]).resolve().glob("node_modules/@kurrent/kcap-*/bin/kcap")
    return binary


class Transcript:
    """A Claude Code session. Each turn has a failed command, an edit and a reply, in three model calls."""

    def __init__(self, home, project):
        self.id, self.project, self.count = str(uuid.uuid4()), project, 0
        self.path = home / ".claude/projects/lighthouse" / f"{self.id}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch()
        self.began = datetime.now(UTC) - timedelta(minutes=5)

    def add(self, role, content):
        self.count += 1
        message = {"role": role, "content": content}
        if role == "assistant":
            message |= {
                "id": f"msg_{self.id}_{self.count}",
                "model": "claude-sonnet-4-5-20250929",
                "usage": {"input_tokens": 100, "output_tokens": 10},
            }
        record = {
            "type": role,
            "uuid": f"{self.id}-{self.count}",
            "sessionId": self.id,
            "cwd": str(self.project),
            "gitBranch": "lamp",
            "timestamp": (self.began + timedelta(seconds=self.count)).isoformat(),
            "message": message,
        }
        with self.path.open("a") as file:
            print(json.dumps(record), file=file)

    def tool(self, name, arguments, output, is_error=False):
        call = f"toolu_{self.id[:8]}_{self.count}"
        self.add("assistant", [{"type": "tool_use", "id": call, "name": name, "input": arguments}])
        self.add("user", [{"type": "tool_result", "tool_use_id": call, "content": output, "is_error": is_error}])

    def turns(self, *numbers):
        for number in numbers:
            self.add("user", f"Trim wick {number}.")
            self.tool("Bash", {"command": f"trim --token {SECRET}"}, f"Exit code 1\nwick {number} is wet", True)
            self.tool(
                "Write", {"file_path": str(self.project / "wicks.txt"), "content": f"wick {number} is dry\n"}, "Done"
            )
            self.add("assistant", [{"type": "text", "text": f"Wick {number} is trimmed."}])
        return self


class Stock(rig.AgentTest):
    # Ours is wired to another agent, so only the stock client sees Claude Code's files.
    agent = "codex"

    def setUp(self):
        super().setUp()
        self.client = stock_binary()
        self.tools = self.home / "tools"
        self.tools.mkdir()
        (self.tools / "claude").write_text(JUDGE)
        (self.tools / "claude").chmod(0o755)
        self.stock_env = {
            "HOME": str(self.home),
            "PATH": f"{self.client.parent}:{self.tools}:{self.env['PATH']}",
            "KCAP_TELEMETRY": "0",
            "DO_NOT_TRACK": "1",
        }
        self.kcap("local", "connect-stock-client")
        self.addCleanup(self.stop_watchers)
        self.session = Transcript(self.home, self.project)

    def stop_watchers(self):
        for file in self.home.glob(".config/kcap/watchers/*.pid"):
            with contextlib.suppress(OSError, ValueError):
                pid = int(file.read_text().split()[0])
                if Path(f"/proc/{pid}/exe").resolve() == self.client:
                    os.kill(pid, signal.SIGKILL)

    def stock(self, *arguments, stdin=subprocess.DEVNULL):
        # Files, since a watcher that it leaves running would hold a pipe open.
        with (self.home / "printed").open("w+") as printed:
            done = subprocess.run(
                [self.client, *arguments],
                env=self.stock_env,
                cwd=self.project,
                stdin=stdin,
                stdout=printed,
                stderr=printed,
                timeout=120,
                check=False,
            )
        text = (self.home / "printed").read_text()
        self.assertEqual(done.returncode, 0, f"{arguments}:\n{text[-3000:]}")
        return text

    def hook(self, event):
        payload = self.home / "payload.json"
        payload.write_text(
            json.dumps(
                {
                    "hook_event_name": event,
                    "session_id": self.session.id,
                    "source": "startup",
                    "transcript_path": str(self.session.path),
                    "cwd": str(self.project),
                }
            )
        )
        with payload.open() as stdin:
            self.stock("hook", "--claude", "--no-update-check", stdin=stdin)

    def imported(self):
        self.session.turns(0, 1, 2)
        self.stock("import", "--all", "--yes", "--skip-title")

    @contextlib.contextmanager
    def mcp(self, server):
        env = self.stock_env | {"KCAP_SESSION_ID": self.session.id}
        with subprocess.Popen(
            [self.client, "mcp", server],
            env=env,
            cwd=self.project,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
        ) as process:

            def request(method, params):
                print(
                    json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
                    file=process.stdin,
                    flush=True,
                )
                return json.loads(process.stdout.readline())["result"]

            def call(tool, **arguments):
                result = request("tools/call", {"name": tool, "arguments": arguments})
                self.assertFalse(result.get("isError"), f"{tool}: {result}")
                return result["content"][0]["text"]

            request(
                "initialize",
                {"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}},
            )
            yield call

    def stored(self):
        return [(s["turn_count"], s["event_count"], s["spend"]["input_tokens"]) for s in self.sessions()]

    def test_an_import_is_stored_redacted_and_resumed(self):
        self.imported()
        self.assertEqual(self.stored(), [(3, 18, 900)])
        [session] = self.sessions("coast/lighthouse")
        self.assertEqual((session["session_id"], session["status"]), (self.session.id, "ended"))
        self.assertNotIn(SECRET, self.kcap("export", self.session.id, "--format", "raw"))
        self.session.turns(3)
        self.stock("import", "--all", "--yes", "--skip-title")
        self.assertEqual(self.stored(), [(4, 24, 1200)])

    def test_a_live_session_arrives_through_the_hub(self):
        self.hook("SessionStart")
        self.session.turns(0, 1)
        self.eventually(self.stored, [(2, 12, 600)])
        self.session.turns(2)
        self.eventually(self.stored, [(3, 18, 900)])
        self.assertEqual(self.sessions()[0]["status"], "active")
        self.hook("SessionEnd")
        self.eventually(lambda: self.sessions()[0]["status"], "ended")
        self.assertEqual(self.stored(), [(3, 18, 900)])

    def test_a_session_that_both_clients_record_is_stored_once(self):
        self.imported()
        other = Transcript(self.home, self.project).turns(0, 1, 2)
        self.kcap("import", "--all", "--yes")
        self.stock("import", "--all", "--yes", "--skip-title")
        self.assertEqual(self.stored(), [(3, 18, 900)] * 2)
        self.assertGreaterEqual(self.get(f"/api/sessions/{other.id}/last-line")["last_line_number"], 17)
        self.assertEqual(self.get("/api/usage?by=model")["total"]["input_tokens"], 1800)
        self.assertEqual(len(self.kcap("export", other.id, "--format", "raw").splitlines()), 18)

    def test_its_commands_read_sessions_recaps_and_errors(self):
        self.imported()
        self.assertIn("Trim wick 0.", self.stock("sessions", "--all"))
        self.assertIn("Wick 2 is trimmed.", self.stock("recap", "--full", self.session.id))
        self.assertIn("Trim wick 1.", self.stock("recap", self.session.id))
        self.assertIn("wick 1 is wet", self.stock("recap", "--get-turn", "1", self.session.id))
        self.assertIn("Trim wick 0.", self.stock("recap", "--repo"))
        self.assertEqual(self.stock("errors", self.session.id).count("is wet"), 3)

    def test_its_sessions_server_searches_and_reads(self):
        self.imported()
        with self.mcp("sessions") as call:

            def found():
                return [hit["session_id"] for hit in json.loads(call("search_sessions", query="wet"))["hits"]]

            self.eventually(found, [self.session.id])
            self.assertEqual(json.loads(call("list_repo_sessions", state="all"))["total"], 1)
            self.assertIn("Wick 2 is trimmed.", call("get_session_summary", session_id=self.session.id))
            self.assertIn("wick 0 is wet", call("get_session_transcript", session_id=self.session.id, around_event=2))
            self.assertEqual(len(json.loads(call("list_turns", session_id=self.session.id))), 3)
            self.assertIn("Trim wick 2.", call("get_turn", session_id=self.session.id, turn_index=2))

    def test_its_plans_server_keeps_a_plan_that_validate_plan_reads(self):
        self.imported()
        (self.project / "PLAN.md").write_text("# Night plan\n\nDry every wick.\n")
        with self.mcp("plans") as call:
            call("declare_plan_document", kind="plan", path="PLAN.md")
            call("set_plan_tasks", tasks=[{"title": "Dry the wicks"}, {"title": "Polish the lens"}])
            call("update_plan_task", ordinal=1, status="completed")
            self.assertEqual(json.loads(call("get_plan"))["progress"]["completed"], 1)
        tasks = self.get(f"/api/plans/current?session_id={self.session.id}")["tasks"]
        self.assertEqual(
            [(task["title"], task["status"]) for task in tasks],
            [("Dry the wicks", "completed"), ("Polish the lens", "pending")],
        )
        for spelling in (self.session.id, self.session.id.replace("-", "")):
            told = self.stock("validate-plan", spelling)
            for text in ("Dry every wick.", "Polish the lens", "wicks.txt"):
                self.assertIn(text, told)

    def test_its_memory_server_saves_changes_and_archives(self):
        self.imported()
        with self.mcp("memory") as call:
            saved = json.loads(
                call(
                    "save_memory",
                    audience="user",
                    slug="wet-wicks",
                    kind="project",
                    description="Wicks get wet",
                    content="Keep them in the tin.",
                )
            )
            call("update_memory", id=saved["memory_id"], content="Keep them in the dry tin.")
            self.assertEqual(self.get(f"/api/memories/{saved['memory_id']}")["content"], "Keep them in the dry tin.")
            self.assertIn("wet-wicks", call("search_memories", query="wicks"))
            self.assertIn("dry tin", call("get_memory", id_or_slug="wet-wicks"))
            call("archive_memory", id=saved["memory_id"])
        self.assertNotIn("wet-wicks", json.dumps(self.get("/api/memories/search?q=wicks")))

    def test_its_analytics_and_review_servers_answer(self):
        self.session.turns(0).tool(
            "Bash", {"command": "gh pr create --title Wicks"}, "https://example.com/coast/lighthouse/pull/4"
        )
        self.imported()
        with self.mcp("review") as call:
            self.assertEqual(
                json.loads(call("get_pr_summary", pr="coast/lighthouse#4"))["pull_request"]["title"], "Wicks"
            )
            self.assertIn("Trim wick 2.", call("get_file_context", pr="coast/lighthouse#4", file_path="wicks.txt"))
        with self.mcp("analytics") as call:
            self.assertIn("v_an_prs", call("get_analytics_schema"))
            sql = "select input_tokens + (select pr_number from v_an_prs) as total from v_an_sessions"
            self.assertIn("1304", call("query_analytics", sql=sql))

    def test_its_eval_is_stored(self):
        self.imported()
        self.stock("eval", "--questions", "safety", self.session.id)
        result = self.get(f"/api/sessions/{self.session.id}/eval-progress")["completed_result"]
        self.assertEqual(result["overall_score"], 4)
        self.assertEqual({answer["finding"] for answer in result["categories"][0]["questions"]}, {VERDICT["finding"]})
        self.assertEqual(result["retrospective"]["overall"], RETROSPECTIVE["overall"])
