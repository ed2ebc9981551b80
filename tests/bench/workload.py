"""What every tool is measured on: a private copy of a corpus, and the questions to ask of it."""

import json
import math
import shutil
import statistics
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import corpus
from measure import PATIENCE_SECONDS, Trial, wait_until

Figures = dict[str, float]

# Where the pages start that are each read once.
PAGES = range(0, 1600, 100)
# Everyday words that are each searched for once, so that no cache holds their hits.
WORDS = ("file", "test", "build", "value", "return", "check", "data", "config", "request", "type", "fix", "log")


@dataclass
class Tool:
    """A tool that has imported its copy of the corpus, and is at rest."""

    # What was measured on the way there.
    figures: Figures
    # What it does in turns with the other tools, by the table's row.
    trials: dict[str, Trial]
    # Measures what takes the machine alone and changes the corpus.
    recording: Callable[[], Figures] = dict


class Workload:
    def __init__(self, source: Path, home: Path, runtime: Path) -> None:
        shutil.copytree(source, home)
        truth = source / "truth.json"
        self.truth: dict[str, Any] = json.loads(truth.read_text()) if truth.exists() else {}
        self.home, self.needles = home, self.truth.get("needles", [])
        words = self.truth.get("queries", {"rare": "deadlock", "common": corpus.COMMON, "phrase": "no such file"})
        self.queries = {"rare": words["rare"], "common": words["common"], "phrase": f'"{words["phrase"]}"'}
        self.transcript = max(home.glob(".claude/projects/*/*.jsonl"), key=lambda file: file.stat().st_size)
        self.env = {
            "HOME": str(home),
            "PATH": "/usr/bin:/bin",
            "TZ": "UTC",
            "LANG": "C.UTF-8",
            "KCAP_RUNTIME_DIR": str(runtime),
            "KCAP_TELEMETRY": "0",
            "DO_NOT_TRACK": "1",
            "AGENTSVIEW_TELEMETRY_ENABLED": "0",
            "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
            "AI_SESSION_SEARCH_SKIP_RELEASE_NOTIFICATION": "1",
        }

    def empty_transcripts(self) -> dict[Path, list[bytes]]:
        """Takes the lines out of every transcript."""
        lines = {file: file.read_bytes().splitlines(keepends=True) for file in self.home.rglob("*.jsonl")}
        for file in lines:
            file.unlink()
        return lines

    def needles_found(self, search: Callable[[str], bytes]) -> float:
        return sum(needle["session_id"].encode() in search(needle["token"]) for needle in self.needles)

    def append_prompt(self) -> str:
        """Appends a prompt to the largest Claude Code session, and returns a word that only it has."""
        word = f"zq{uuid.uuid4().hex[:12]}"
        record = {
            "type": "user",
            "sessionId": self.transcript.stem,
            "uuid": str(uuid.uuid4()),
            "timestamp": datetime.now(UTC).isoformat(),
            "message": {"role": "user", "content": f"check {word}"},
        }
        with self.transcript.open("a") as file:
            print(json.dumps(record), file=file)
        return word

    def live_ms(self, gap: float, arrived: Callable[[str], bool]) -> float:
        """The time from appending a prompt until it has `arrived`, or infinity, with `gap` seconds between prompts."""
        times = []
        for _ in range(5):
            time.sleep(gap)
            word, began = self.append_prompt(), time.perf_counter()
            try:
                wait_until(partial(arrived, word), pause=0.01, patience=PATIENCE_SECONDS)
            except TimeoutError:
                return math.inf
            times.append(time.perf_counter() - began)
        return statistics.median(times) * 1000

    def searchable_ms(self, search: Callable[[str], bytes]) -> Figures:
        gaps = {"live quiet": 7.0, "live busy": 0.5}
        return {name: self.live_ms(gap, lambda word: b"session_id" in search(word)) for name, gap in gaps.items()}

    def hook_event(self, name: str) -> str:
        """Writes an event of the largest session, and returns its file."""
        event: dict[str, object] = {"session_id": self.transcript.stem, "transcript_path": str(self.transcript)}
        event |= {"cwd": str(self.home), "hook_event_name": name, "source": "startup"}
        if name == "PostToolUse":
            event |= {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_response": {"stdout": "ok\n" * 700}}
        (self.home / f"{name}.json").write_text(json.dumps(event))
        return str(self.home / f"{name}.json")


def write_gradually(transcripts: dict[Path, list[bytes]]) -> None:
    """A line to each file in turn, slowly enough for a recorder to take them singly. The longest get several."""
    rounds = 4000
    for number in range(rounds):
        for file, lines in transcripts.items():
            step = len(lines) // rounds + 1
            if piece := lines[number * step : (number + 1) * step]:
                with file.open("ab") as transcript:
                    transcript.writelines(piece)
                time.sleep(0.0003)
        time.sleep(0.01)
