"""A throwaway kcap installation with real agents wired to it, which talk to a scripted model."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

Json = dict[str, Any]

VARIABLES = {
    "KCAP_BINARY": "the kcap binary to test",
    "KCAP_RIG": "the folder that holds run-agent",
    "KCAP_RIG_AGENTS": "the folder that the rig installed the agents into",
    "KCAP_RUNTIME_DIR": "a runtime folder filled by `kcap local fetch`",
}


def given(variable: str) -> Path:
    if not os.environ.get(variable):
        raise RuntimeError(f"set {variable} to {VARIABLES[variable]}")
    return Path(os.environ[variable]).resolve(strict=True)


def require_isolation() -> None:
    """Agents call their vendors when they can, and scripted tools really run."""
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    devices = (
        {line.split()[-1] for line in Path("/proc/net/if_inet6").read_text().splitlines()}
        if Path("/proc/net/if_inet6").exists()
        else set()
    )
    advice = "run under: unshare -rn sh -c 'ip link set lo up && ...'"
    if routes or devices - {"lo"}:
        raise RuntimeError(f"these tests need a network namespace with loopback alone; {advice}")
    try:
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname()).close()
    except OSError as error:
        raise RuntimeError(f"loopback is down; {advice}") from error


class AgentTest(unittest.TestCase):
    """Each test gets its own HOME, a running server, a git project, and `agent` wired."""

    agent: str

    def setUp(self) -> None:
        require_isolation()
        self.binary = given("KCAP_BINARY")
        scratch = tempfile.TemporaryDirectory(prefix="kcap-", ignore_cleanup_errors=True)
        self.addCleanup(scratch.cleanup)
        self.home = Path(scratch.name).resolve() / "home"
        self.project = self.home / "lighthouse"
        self.project.mkdir(parents=True)
        self.env = {"HOME": str(self.home), "PATH": "/usr/local/bin:/usr/bin:/bin", "TZ": "UTC"}
        self.env |= {name: str(given(name)) for name in ("KCAP_RUNTIME_DIR", "KCAP_RIG_AGENTS")}
        self.call("git", "init", "--quiet", "--initial-branch", "lamp")
        self.call("git", "remote", "add", "origin", "https://example.com/coast/lighthouse.git")
        self.addCleanup(self.kcap, "local", "stop")
        self.kcap(
            "setup",
            "--local",
            "--single-user",
            "--yes",
            "--no-prompt",
            "--no-service",
            "--port",
            "0",
            "--no-embeddings",
            "--skip-import",
            "--skip-harnesses",
        )
        self.kcap("plugin", "install", f"--{self.agent}")

    def call(self, *command: str | Path) -> str:
        done = subprocess.run(
            command,
            env=self.env,
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
            check=False,
        )
        self.assertEqual(done.returncode, 0, f"{command}:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
        return done.stdout

    def kcap(self, *arguments: str) -> str:
        return self.call(self.binary, *arguments)

    def get(self, path: str) -> Json:
        url = json.loads(self.kcap("local", "status", "--json"))["server_url"]
        headers = {"Authorization": f"Bearer {self.kcap('local', 'token').strip()}"}
        with build_opener(ProxyHandler({})).open(Request(url + path, headers=headers)) as response:
            answer: Json = json.load(response)
        return answer

    def play(self, scenario: Json, *options: str, agent: str | None = None) -> None:
        """Runs the agent through a scenario, in the format of the rig."""
        file = self.home / "scenario.json"
        file.write_text(json.dumps(scenario))
        self.call(
            given("KCAP_RIG") / "run-agent",
            agent or self.agent,
            file,
            "--home",
            self.home,
            "--cwd",
            self.project,
            *options,
        )

    def model_calls(self) -> list[Json]:
        return [json.loads(line) for line in (self.home / "mock-requests.jsonl").read_text().splitlines()]

    def sessions(self, repo: str = "all") -> list[Json]:
        items: list[Json] = self.get(f"/api/sessions/listing?state=all&repo={repo}")["items"]
        return items

    def eventually(self, read: Callable[[], object], wanted: object) -> None:
        """The deadline is only there to end a test that has failed."""
        deadline = time.monotonic() + 30
        while (got := read()) != wanted and time.monotonic() < deadline:
            time.sleep(0.05)
        self.assertEqual(got, wanted)
