"""Writes a seeded, HOME-shaped corpus of Claude Code and Codex sessions, with the truth about it in truth.json."""

import itertools
import json
import random
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PHRASE = "connection pool exhausted"
COMMON = "error"
PLACES = ("prompt", "reply", "thinking", "command", "output")
BUCKETS = ("input", "cache_read", "cache_creation", "output")
# Each shape draws a session's size in bytes, given the corpus's.
SHAPES: dict[str, Callable[[random.Random, int], float]] = {
    "mixed": lambda rng, total: min(rng.lognormvariate(12, 1.6), total / 10),
    "tiny": lambda rng, total: 1,
    "giant": lambda rng, total: total,
}


class Corpus:
    def __init__(self, home: Path, seed: int, output_lines: int) -> None:
        self.home, self.rng, self.output_lines = home, random.Random(seed), output_lines
        syllables = [a + b for a in "bdfgklmnprstv" for b in ("a", "e", "i", "o", "u", "ar", "en")]
        rare = ["".join(self.rng.choices(syllables, k=self.rng.randint(2, 4))) for _ in range(40_000)]
        self.vocabulary = f"the to a of and test {COMMON} file value connection pool exhausted".split() + rare
        self.weights = list(itertools.accumulate(1 / rank for rank in range(1, len(self.vocabulary) + 1)))
        self.tokens = dict.fromkeys(BUCKETS, 0)
        self.needles: list[Json] = []
        self.now = datetime(2026, 7, 1, tzinfo=UTC)

    def words(self, count: int) -> list[str]:
        return self.rng.choices(self.vocabulary, cum_weights=self.weights, k=count)

    def new_id(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def tick(self) -> str:
        self.now += timedelta(seconds=self.rng.uniform(0.5, 8))
        return self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def text(self, agent: str, session: str, place: str) -> str:
        if place == "output":
            words = iter(self.words(4 * self.rng.randint(1, self.output_lines)))
            lines = zip(words, words, words, words, strict=True)
            text = "\n".join(f"    let {a}_{b} = {c}{d.title()}(&self);" for a, b, c, d in lines)
        else:
            text = " ".join(self.words(self.rng.randint(4, 12 if place == "command" else 60)))
        planted = sum((needle["agent"], needle["kind"]) == (agent, place) for needle in self.needles)
        if planted < 5 and self.rng.random() < 0.01:
            token = f"zq{self.rng.getrandbits(40):x}"
            self.needles.append({"agent": agent, "kind": place, "token": token, "session_id": session})
            text += f" {token}"
        return f"{text} {PHRASE}" if self.rng.random() < 0.002 else text

    def usage(self, writes_cache: bool) -> tuple[int, int, int, int]:
        between = self.rng.randint
        call = (between(1, 900), between(0, 150_000), between(0, 4000) * writes_cache, between(10, 900))
        for bucket, count in zip(BUCKETS, call, strict=True):
            self.tokens[bucket] += count
        return call

    def claude_turn(self, session: str, cwd: str, steps: int) -> Iterator[Json]:
        def record(role: str, message: Json) -> Json:
            place = {"sessionId": session, "cwd": cwd, "gitBranch": "main", "version": "2.1.100"}
            return place | {
                "type": role,
                "uuid": self.new_id(),
                "timestamp": self.tick(),
                "message": message | {"role": role},
            }

        def call(blocks: list[Json]) -> Iterator[Json]:
            names = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
            usage = dict(zip(names, self.usage(True), strict=True))
            message = {"id": f"msg_{self.new_id()}", "model": "claude-sonnet-4-6", "usage": usage}
            return (record("assistant", message | {"content": [block]}) for block in blocks)

        said = {place: partial(self.text, "claude", session, place) for place in PLACES}
        yield record("user", {"content": said["prompt"]()})
        for _ in range(steps):
            tool = f"toolu_{self.new_id()}"
            use = {"type": "tool_use", "id": tool, "name": "Bash", "input": {"command": said["command"]()}}
            yield from call([{"type": "thinking", "thinking": said["thinking"]()}, use])
            yield record(
                "user", {"content": [{"type": "tool_result", "tool_use_id": tool, "content": said["output"]()}]}
            )
        yield from call([{"type": "text", "text": said["reply"]()}])

    def codex_turn(self, session: str, totals: dict[str, int], steps: int) -> Iterator[Json]:
        def record(kind: str, **payload: object) -> Json:
            return {"timestamp": self.tick(), "type": kind, "payload": payload}

        def message(role: str, event: str, part: str, place: str) -> Iterator[Json]:
            text = self.text("codex", session, place)
            yield record("response_item", type="message", role=role, content=[{"type": part, "text": text}])
            yield record("event_msg", type=event, message=text)

        def count() -> Json:
            fresh, cached, _, output = self.usage(False)
            last = {"input_tokens": fresh + cached, "cached_input_tokens": cached, "output_tokens": output}
            last["total_tokens"] = fresh + cached + output
            totals.update({name: totals.get(name, 0) + value for name, value in last.items()})
            return record(
                "event_msg", type="token_count", info={"total_token_usage": dict(totals), "last_token_usage": last}
            )

        yield record("turn_context", turn_id=self.new_id(), model="gpt-5.4")
        yield from message("user", "user_message", "input_text", "prompt")
        for _ in range(steps):
            call, arguments = self.new_id(), json.dumps({"cmd": self.text("codex", session, "command")})
            yield record("response_item", type="function_call", name="exec_command", call_id=call, arguments=arguments)
            yield record(
                "response_item", type="function_call_output", call_id=call, output=self.text("codex", session, "output")
            )
            yield count()
        yield from message("assistant", "agent_message", "output_text", "reply")
        yield count()

    def session(self, agent: str, size: float) -> Json:
        session, project, totals = self.new_id(), f"project{self.rng.randrange(20)}", dict[str, int]()
        self.now = datetime(2026, 7, 1, tzinfo=UTC) + timedelta(days=self.rng.uniform(0, 150))
        if agent == "claude":
            path = f".claude/projects/-work-{project}/{session}.jsonl"
        else:
            path = self.now.strftime(f".codex/sessions/%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S-{session}.jsonl")
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        with (self.home / path).open("w") as file:
            written, cwd = 0, f"/work/{project}"
            if agent == "codex":
                print(
                    json.dumps(
                        {"timestamp": self.tick(), "type": "session_meta", "payload": {"id": session, "cwd": cwd}}
                    ),
                    file=file,
                )
            while written < size:
                steps = self.rng.randint(1, 15) if size > 1 else 1
                turn = (
                    self.claude_turn(session, cwd, steps)
                    if agent == "claude"
                    else self.codex_turn(session, totals, steps)
                )
                written += sum(file.write(json.dumps(record, separators=(",", ":")) + "\n") for record in turn)
        return {"agent": agent, "session_id": session, "path": path, "bytes": written}


def write(home: Path, megabytes: int, seed: int, shape: str) -> None:
    corpus, total = Corpus(home, seed, output_lines=20 if shape == "tiny" else 160), megabytes * 1_000_000
    sessions, written = list[Json](), 0
    while written < total:
        agent = "codex" if len(sessions) % 3 == 2 else "claude"
        sessions.append(corpus.session(agent, SHAPES[shape](corpus.rng, total)))
        written += sessions[-1]["bytes"]
    truth = {
        "sessions": len(sessions),
        "tokens": corpus.tokens,
        "needles": corpus.needles,
        "queries": {"rare": corpus.needles[0]["token"], "common": COMMON, "phrase": PHRASE},
    }
    (home / "truth.json").write_text(json.dumps(truth))
