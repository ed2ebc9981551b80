"""A throwaway machine: a HOME of its own, a cleared environment and invented Claude Code sessions."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

LOCAL = ["setup", "--local", "--single-user", "--yes", "--no-prompt", "--no-service", "--no-embeddings", "--port", "0"]


def given(variable: str) -> Path:
    if not os.environ.get(variable):
        raise RuntimeError(f"set {variable}; see tests/operations/README.md")
    return Path(os.environ[variable]).resolve(strict=True)


def shell(*words: str | Path) -> None:
    subprocess.run(words, check=True)


def eventually(what: str, holds: Callable[[], bool]) -> None:
    """The deadline is only there to end a test that has failed."""
    deadline = time.monotonic() + 120
    while not holds():
        if time.monotonic() > deadline:
            raise AssertionError(f"never happened: {what}")
        time.sleep(0.1)


def scratch(test: unittest.TestCase) -> Path:
    folder = tempfile.TemporaryDirectory(prefix="kcap-")
    test.addCleanup(folder.cleanup)
    return Path(folder.name)


class Host:
    def __init__(self, test: unittest.TestCase, prefix: Sequence[str] = (), program: Path | None = None) -> None:
        """Every command runs under `prefix`, and as `program` until setup has installed one."""
        self.home = scratch(test)
        self.root = self.home / ".local/share/kcap-local"
        self.prefix = prefix
        self.program = program or given("KCAP_BINARY")
        self.environment = {
            "HOME": str(self.home),
            "PATH": f"{self.home}/.local/bin:/usr/bin:/bin",
            "KCAP_RUNTIME_DIR": str(given("KCAP_RUNTIME_DIR")),
        }
        self.project = self.home / ".claude/projects/-work-orchard"
        self.project.mkdir(parents=True)
        test.addCleanup(self.stop)

    def attempt(self, *args: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        installed = self.root / "bin/current/kcap"
        words = [*self.prefix, installed if installed.exists() else self.program, *args]
        return subprocess.run(words, env=self.environment, cwd=self.home, input=stdin, capture_output=True, text=True)

    def run(self, *args: str | Path, stdin: str = "") -> str:
        done = self.attempt(*args, stdin=stdin)
        if done.returncode != 0:
            raise AssertionError(f"kcap {args} exited with {done.returncode}: {done.stderr}")
        return done.stdout

    def json(self, *args: str | Path) -> Any:
        return json.loads(self.run(*args, "--json"))

    def stop(self) -> None:
        self.attempt(*(["watch", "--stop"] if (self.root / "recorder.json").exists() else ["local", "stop"]))

    def prompt(self, session: str, text: str) -> list[str]:
        """Appends a prompt to a session's transcript, and returns all its lines."""
        file = self.project / f"{session}.jsonl"
        lines = file.read_text().splitlines() if file.exists() else []
        record = {
            "type": "user",
            "uuid": f"{session}-{len(lines)}",
            "sessionId": session,
            "timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "cwd": "/work/orchard",
            "gitBranch": "main",
            "message": {"role": "user", "content": text},
        }
        with file.open("a") as transcript:
            transcript.write(json.dumps(record) + "\n")
        return [*lines, json.dumps(record)]

    def archived(self, session: str) -> list[str]:
        return self.attempt("export", session, "--format", "raw").stdout.splitlines()

    def wait_for(self, session: str, lines: list[str]) -> None:
        eventually(f"every line of {session} is archived once", lambda: self.archived(session) == lines)

    def found(self, word: str) -> list[str]:
        return [hit["session_id"] for hit in self.json("search", word, "--repo", "all", "--mode", "keyword")["hits"]]
