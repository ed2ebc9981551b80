"""Installs and measures other session tools, each at its default settings."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

from measure import (
    come_to_rest,
    command,
    cpu_seconds,
    disk_mb,
    each_once_ms,
    finish,
    get,
    peak_memory,
    request,
    spawn,
    wait_until,
)
from workload import PAGES, WORDS, Tool, Workload

PYTHON_PACKAGES = ("agentsview==0.46.1", "ai-session-search==1.0.0rc4")
STOCK_CLIENT = "@kurrent/kcap@1.2.0"


def install(folder: Path, python: str) -> None:
    if not (folder / "venv").exists():
        subprocess.run([python, "-m", "venv", folder / "venv"], check=True)
        subprocess.run(
            [folder / "venv/bin/pip", "install", "-q", "--only-binary", ":all:", *PYTHON_PACKAGES], check=True
        )
    if not (folder / "stock").exists():
        subprocess.run(
            ["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder / "stock", STOCK_CLIENT], check=True
        )


@contextlib.contextmanager
def agentsview(folder: Path, work: Workload) -> Iterator[Tool]:
    # The program itself, so that its Python launcher is not timed.
    program = next(folder.glob("venv/lib/python3*/site-packages/agentsview/bin/agentsview"))
    program.chmod(0o755)
    binary, api = str(program), "http://127.0.0.1:8080/api/v1"

    searches, messages = f"{api}/search?limit=20&q=", f"{api}/sessions/{work.transcript.stem}/messages?limit=100"

    def search(query: str) -> bytes:
        return get(searches + quote(query))

    began, server = (
        time.perf_counter(),
        spawn([binary, "serve", "--no-browser", "--no-update-check", "--port", "8080"], work.env),
    )
    try:
        with peak_memory(server) as peak:
            wait_until(lambda: b"session_id" in search(work.queries["common"]), pause=0.25, patience=86_400)
        figures = {
            "import": time.perf_counter() - began,
            "import cpu": cpu_seconds(server),
            "import memory": peak.megabytes,
        }
        figures |= come_to_rest(server) | {
            **dict.fromkeys(["disk", "live disk"], disk_mb(work.home / ".agentsview")),
            "needles": work.needles_found(search),
            "http words": each_once_ms(request(searches + word) for word in WORDS),
            "paging": each_once_ms(request(f"{messages}&direction=asc&from={first}") for first in PAGES),
        }
        trials = {
            "http usage": request(f"{api}/usage/summary?from=2026-01-01&to=2027-12-31&timezone=UTC"),
            "cli usage": command([binary, "usage", "daily", "--all", "--offline", "--json"], work.env),
            "list": request(f"{api}/sessions?limit=50"),
            "page": request(f"{messages}&direction=desc"),
        }
        cli = [binary, "session", "search", "--json", "--limit", "20", "--include-children", "--include-one-shot"]
        for name, query in work.queries.items():
            trials[f"http {name}"] = request(searches + quote(query))
            trials[f"cli {name}"] = command([*cli, "--fts", query], work.env)
        yield Tool(figures, trials, lambda: work.searchable_ms(search))
    finally:
        os.kill(server, signal.SIGTERM)
        os.waitpid(server, 0)


@contextlib.contextmanager
def ai_session_search(folder: Path, work: Workload) -> Iterator[Tool]:
    reindex = [str(folder / "venv/bin/aise"), "reindex"]
    began, importer = time.perf_counter(), spawn(reindex, work.env)
    with peak_memory(importer) as peak:
        cpu = finish(importer, "aise reindex")
    figures = {"import": time.perf_counter() - began, "import cpu": cpu, "import memory": peak.megabytes}
    yield Tool(figures, {"reimport": command(reindex, work.env)})


class Agreeable(BaseHTTPRequestHandler):
    """A server that costs the stock client nothing: it answers everything at once."""

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"provider":"None"}')

    do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextlib.contextmanager
def agreeable_server() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Agreeable) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextlib.contextmanager
def stock_client(folder: Path, work: Workload) -> Iterator[Tool]:
    hook = [
        str(folder / "stock/node_modules/@kurrent/kcap-linux-x64/bin/kcap"),
        "hook",
        "--claude",
        "--no-update-check",
    ]
    config = work.home / ".config/kcap"
    config.mkdir(parents=True)
    with agreeable_server() as url:
        profiles = {"default": {"server_url": url, "update_check": False}}
        (config / "config.json").write_text(
            json.dumps({"version": 2, "active_profile": "default", "profiles": profiles})
        )
        try:
            events = {"tool hook": "PostToolUse", "start hook": "SessionStart"}
            yield Tool({}, {name: command(hook, work.env, work.hook_event(event)) for name, event in events.items()})
        finally:
            for watcher in config.glob("watchers/*.pid"):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(watcher.read_text().split()[0]), signal.SIGKILL)


ALL = {"agentsview": agentsview, "ai-session-search": ai_session_search, "stock kcap": stock_client}
