"""Measures kcap. Every figure counts all of its processes, Postgres included."""

import contextlib
import json
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import stand_in
from measure import (
    Trial,
    come_to_rest,
    command,
    cpu_seconds,
    disk_mb,
    each_once_ms,
    finish,
    get,
    memory_mb,
    peak_memory,
    request,
    spawn,
    wait_until,
)
from workload import PAGES, WORDS, Figures, Tool, Workload, write_gradually

SETUP = ("setup", "--local", "--single-user", "--yes", "--no-prompt", "--no-service", "--skip-import", "--port", "0")
# truth.json's names for the four buckets, and ours.
BUCKETS = {"input": "input", "cache_read": "cache_read", "cache_creation": "cache_write", "output": "output"}


def search_path(query: str, mode: str = "keyword") -> str:
    return f"/api/sessions/search?limit=20&mode={mode}&q={quote(query)}"


class Kcap:
    def __init__(self, binary: Path, work: Workload) -> None:
        self.binary, self.work = str(binary), work
        self.root = work.home / ".local/share/kcap-local"
        self.set_up("--no-embeddings")
        # The copy that agents and people run, and whose pages they share with the server.
        self.binary = str(self.root / "bin/current/kcap")

    def set_up(self, embeddings: str) -> None:
        self.run(*SETUP, embeddings)
        status = json.loads(self.run("local", "status", "--json"))
        self.url, self.pid, self.token = status["server_url"], status["server_pid"], self.run("local", "token").strip()

    def run(self, *args: str) -> str:
        return subprocess.run(
            [self.binary, *args], env=self.work.env, cwd=self.work.home, capture_output=True, text=True, check=True
        ).stdout

    def get(self, path: str) -> bytes:
        return get(self.url + path, self.token)

    def json(self, path: str) -> Any:
        return json.loads(self.get(path))

    def search(self, query: str) -> bytes:
        return self.get(search_path(query))

    def request(self, path: str) -> Trial:
        return request(self.url + path, self.token)

    def command(self, *args: str, stdin: str = "/dev/null") -> Trial:
        return command([self.binary, *args], self.work.env, stdin)

    def page(self, offset: int) -> Trial:
        return self.request(f"/api/sessions/{self.work.transcript.stem}/transcript?limit=100&offset={offset}")

    def cold_import(self) -> Figures:
        cpu, began = cpu_seconds(self.pid), time.perf_counter()
        importer = spawn([self.binary, "import", "--all", "--yes"], self.work.env)
        with peak_memory(self.pid, importer) as peak:
            own = finish(importer, "kcap import")
            seconds = time.perf_counter() - began
        return {"import": seconds, "import cpu": own + cpu_seconds(self.pid) - cpu, "import memory": peak.megabytes}

    def has_true_totals(self) -> bool:
        truth, total = self.work.truth.get("tokens"), self.json("/api/usage")["total"]
        return not truth or all(truth[theirs] == total[f"{ours}_tokens"] for theirs, ours in BUCKETS.items())

    def at_rest(self) -> Figures:
        return come_to_rest(self.pid) | {"disk": disk_mb(*(self.root / name for name in ("data", "logs", "spool")))}

    def trials(self) -> dict[str, Trial]:
        trials = {
            "reimport": self.command("import", "--all", "--yes"),
            "http usage": self.request("/api/usage?by=day"),
            "cli usage": self.command("usage", "--by", "day", "--json"),
            "list": self.request("/api/sessions/listing?limit=50"),
            "page": self.page(-100),
            "tool hook": self.command("hook", "--claude", stdin=self.work.hook_event("PostToolUse")),
            "start hook": self.command("hook", "--claude", stdin=self.work.hook_event("SessionStart")),
        }
        for name, query in self.work.queries.items():
            trials[f"http {name}"] = self.request(search_path(query))
            trials[f"cli {name}"] = self.command(
                "search", query, "--repo", "all", "--mode", "keyword", "--limit", "20", "--json"
            )
        return trials

    def imported(self) -> Tool:
        figures = self.cold_import()
        if not self.has_true_totals():
            raise RuntimeError("kcap's token totals differ from the truth")
        figures |= self.at_rest() | {
            "needles": self.work.needles_found(self.search),
            "http words": each_once_ms(self.request(search_path(word)) for word in WORDS),
            "paging": each_once_ms(map(self.page, PAGES)),
        }
        return Tool(figures, self.trials(), self.recording)

    def streamed_ms(self) -> float:
        address = urlsplit(self.url)
        with socket.create_connection((address.hostname, address.port or 80), timeout=60) as stream:
            headers = ["GET /api/stream HTTP/1.1", f"Host: {address.netloc}", f"Authorization: Bearer {self.token}"]
            headers += [
                "Connection: Upgrade",
                "Upgrade: websocket",
                "Sec-WebSocket-Version: 13",
                f"Sec-WebSocket-Key: {'A' * 22}==",
            ]
            stream.sendall("\r\n".join([*headers, "", ""]).encode())

            def arrived(word: str) -> bool:
                while word.encode() not in stream.recv(1 << 16):
                    pass
                return True

            return self.work.live_ms(0.5, arrived)

    def mcp_memory(self) -> Figures:
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
        search = {"name": "search_sessions", "arguments": {"query": self.work.queries["common"], "repo": "all"}}
        with subprocess.Popen(
            [self.binary, "mcp"],
            env=self.work.env,
            cwd=self.work.home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as server:
            assert server.stdin and server.stdout
            for number, (method, params) in enumerate(
                [("initialize", hello), ("tools/list", {}), ("tools/call", search)]
            ):
                print(
                    json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}),
                    file=server.stdin,
                    flush=True,
                )
                if "result" not in json.loads(server.stdout.readline()):
                    raise RuntimeError(f"kcap mcp refused {method}")
            return {"mcp memory": memory_mb(server.pid), "mcp resident": memory_mb(server.pid, field="Rss")}

    def recording(self) -> Figures:
        return self.work.searchable_ms(self.search) | {"stream": self.streamed_ms()} | self.mcp_memory()

    def embed(self) -> Figures:
        self.set_up("--builtin-embeddings")
        return {"embedding": self.seconds_until_embedded()}

    def embed_by_stand_in(self) -> Figures:
        """Stores a stand-in's vectors for all of history as the built-in model's, which then embeds the queries."""
        with stand_in.ollama() as address:
            self.work.env["OLLAMA_HOST"] = address
            self.set_up("--embedding-model=stand-in")
            seconds = self.seconds_until_embedded()
        psql = next(Path(self.work.env["KCAP_RUNTIME_DIR"]).glob("postgres-*/bin/psql"))
        sql = """update vectors set model = 'builtin:minilm';
                 update embedding_state set model = 'builtin:minilm', searching_with = 'builtin:minilm'"""
        statements = ["-c", sql, "-c", "vacuum (full, analyze) vectors"]
        subprocess.run(
            [psql, "-Xq", "-h", self.root / "run", *statements, "postgres", "kcap"], env=self.work.env, check=True
        )
        self.set_up("--builtin-embeddings=minilm")
        return {"stand-in": seconds}

    def seconds_until_embedded(self) -> float:
        began = time.perf_counter()
        wait_until(lambda: self.json("/api/status")["pending"]["vectors"] == 0, pause=2, patience=86_400)
        return time.perf_counter() - began

    def hybrid_search(self) -> tuple[Figures, Trial]:
        """The first search loads the model and the vectors."""
        path = search_path(self.work.queries["phrase"].strip('"'), "hybrid")
        began = time.perf_counter()
        if (answer := self.json(path))["mode"] != "hybrid":
            raise RuntimeError(answer["notice"])
        return {"first hybrid": (time.perf_counter() - began) * 1000}, self.request(path)


@contextlib.contextmanager
def running(binary: Path, work: Workload) -> Iterator[Kcap]:
    kcap = Kcap(binary, work)
    try:
        yield kcap
    finally:
        kcap.run("local", "stop")


def measure_live(binary: Path, work: Workload) -> Figures:
    """Records the corpus as if agents were writing all of its sessions at once."""
    unwritten = work.empty_transcripts()
    with running(binary, work) as kcap:
        write_gradually(unwritten)
        wait_until(kcap.has_true_totals, pause=1, patience=600)
        return {"live disk": kcap.at_rest()["disk"]}
