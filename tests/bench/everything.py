#!/usr/bin/env python3
"""Times every command, route, MCP tool and page of an installation, and prints the slowest first. Linux only.

The lists come from kcap itself: its OpenAPI document, its tools, its help and its links. everything.toml supplies the
arguments. Whatever was not timed is named, and so is every answer that was an error.
"""

import argparse
import contextlib
import html
import http.client
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import quote, urlsplit

sys.dont_write_bytecode = True
from measure import cpu_seconds, peak_memory  # noqa: E402
from ours import SETUP  # noqa: E402

PROJECT = Path(__file__).resolve().parents[2]
CALLS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
# Only a HOME with this folder is written to, so that timing an installation in real use leaves nothing in it.
CHECKOUT = "bench-checkout"
Values = dict[str, str]


class Refused(Exception):
    """An answer that was an error."""


class Installation:
    def __init__(self, binary: Path, home: Path, runtime: Path) -> None:
        self.binary, self.home, self.checkout = str(binary), home, home / CHECKOUT
        self.env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "TZ": "UTC", "KCAP_RUNTIME_DIR": str(runtime)}

    def connect(self) -> None:
        status = json.loads(self.run("local", "status", "--json"))
        self.address, self.pid = urlsplit(status["server_url"]).netloc, status["server_pid"]
        self.headers = {"Authorization": f"Bearer {self.run('local', 'token').strip()}"}

    def folder(self) -> Path:
        return self.checkout if self.checkout.exists() else self.home

    def run(self, *args: str, program: str | None = None) -> str:
        argv = [program or self.binary, *args]
        done = subprocess.run(argv, env=self.env, cwd=self.folder(), capture_output=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            raise Refused((done.stderr or done.stdout).decode(errors="replace"))
        return done.stdout.decode(errors="replace")

    def request(self, line: str) -> str:
        """Sends `METHOD PATH [BODY]` on a new connection, as a command would."""
        method, path, *body = line.split(" ", 2)
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=600)) as connection:
            headers = self.headers | {"Content-Type": "application/json"}
            connection.request(method, path, body[0].encode() if body else None, headers)
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        if response.status >= 400:
            raise Refused(f"{response.status} {text if text.startswith('{') else response.reason}")
        return text

    def get(self, path: str) -> Any:
        return json.loads(self.request(f"GET {path}"))

    @contextlib.contextmanager
    def mcp(self) -> Iterator[Callable[[str, object], Any]]:
        pipe = subprocess.PIPE
        with subprocess.Popen([self.binary, "mcp"], env=self.env, cwd=self.folder(), stdin=pipe, stdout=pipe) as server:

            def ask(method: str, params: object) -> Any:
                assert server.stdin and server.stdout
                message = {"jsonrpc": "2.0", "id": uuid.uuid4().hex, "method": method, "params": params}
                server.stdin.write(json.dumps(message).encode() + b"\n")
                server.stdin.flush()
                answer = json.loads(server.stdout.readline())
                if "error" in answer or answer["result"].get("isError"):
                    raise Refused(str(answer.get("error") or answer["result"]["content"][0]["text"]))
                return answer["result"]

            client = {"name": "bench", "version": "1"}
            ask("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
            yield ask

    def settle(self, after: str) -> None:
        """Waits until the server and its Postgres have used next to no CPU for four seconds."""
        readings = [cpu_seconds(self.pid)]
        with peak_memory(self.pid) as peak:
            while len(readings) < 5 or readings[-1] - readings[-5] > 0.1:
                time.sleep(1)
                readings.append(cpu_seconds(self.pid))
        used = readings[-1] - readings[0]
        print(f"Background work after {after}: {used:.1f} CPU-s, at most {peak.megabytes:.0f} MB (PSS).\n")


def fill(text: str, values: Values) -> str:
    """Raises KeyError if the installation has nothing to put in."""
    fresh = {"unique": uuid.uuid4().hex[:10], "number": str(uuid.uuid4().int % 10**6)}
    return Template(text).substitute(values | fresh)


def dig(found: Any, path: str) -> str:
    for step in path.split("."):
        found = found[int(step) if step.isdigit() else step]
    if found is None:
        raise KeyError(path)
    return str(found)


def look_up(kcap: Installation, lookups: dict[str, list[str]], values: Values) -> Values:
    """Adds each value that the installation has: it is at a path within the answer to a request."""
    for name, (request, path) in lookups.items():
        with contextlib.suppress(LookupError, Refused):
            values = values | {name: dig(json.loads(kcap.request(fill(request, values))), path)}
            values[f"{name}_in_url"] = quote(values[name], safe="")
    return values


def make_checkout(kcap: Installation) -> None:
    """Moves the busiest project to a repository whose files are what its sessions wrote, for `why` and `review`."""
    git = partial(kcap.run, "-c", "user.name=bench", "-c", "user.email=bench@example.com", program="git")
    git("init", "--quiet", "--initial-branch=main")
    projects = kcap.get("/api/overview/repositories")
    if not projects:
        return
    name = max(projects, key=lambda project: project["spend"]["calls"])["name"]
    folder = kcap.get(f"/api/sessions/listing?limit=1&repo={quote(name)}")["items"][0]["cwd"]
    git("remote", "add", "origin", f"git@example.com:{'acme/' + Path(name).name if name == folder else name}.git")
    for file in kcap.get(f"/api/overview/files?limit=3&repo={quote(name)}"):
        passages = []
        for edit in kcap.get(f"/api/overview/file-history?limit=80&repo={quote(name)}&path={quote(file['path'])}"):
            thread = f"&agent_id={edit['agent_id']}" if edit["agent_id"] else ""
            page = f"/api/sessions/{edit['session_id']}/transcript?limit=1&offset={edit['event_index']}{thread}"
            passages += [hunk["new"] for part in kcap.get(page)["events"][0]["edits"] for hunk in part["hunks"]]
        target = (kcap.checkout / file["path"].lstrip("/")).resolve()
        if target.is_relative_to(kcap.checkout):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text("\n".join([*passages, "// A person typed this line."]) + "\n")
    git("add", "--all")
    git("commit", "--quiet", "--allow-empty", "--message=Add what the agents wrote")
    kcap.run("remap", folder, str(kcap.checkout))
    kcap.run("import", "--all", "--yes")


def install(kcap: Installation, corpus: Path | None) -> None:
    kcap.checkout.mkdir(parents=True)
    for source in corpus.glob(".*/*") if corpus else ():
        link = kcap.home / source.parent.name / source.name
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(source.resolve())
    kcap.run(*SETUP, "--no-embeddings", "--skip-harnesses")
    kcap.connect()
    kcap.run("import", "--all", "--yes")
    kcap.settle("the import")


def furnish(kcap: Installation) -> None:
    """Adds what a few months of use would: memories, plans, pages, lessons and work items."""
    make_checkout(kcap)
    (kcap.checkout / "plan.md").write_text("# Plan\n\n- [ ] Measure\n")
    (kcap.checkout / "page.html").write_text("<title>Report</title>")
    (kcap.checkout / "draft.yaml").write_text("version: 1\nrules: [{ match: { kind: shell }, outcome: ask }]\n")
    values = look_up(kcap, CALLS["values"], {})
    for session in kcap.get("/api/sessions/listing?limit=50")["items"] or [None]:
        for request in CALLS["authored"]:
            with contextlib.suppress(KeyError):
                kcap.request(fill(request, values | ({"session": session["session_id"]} if session else {})))
    kcap.settle("authoring")


def examples(kcap: Installation) -> dict[str, Values]:
    """What calls are about, for a session of the median size and for the largest."""
    shared = look_up(kcap, CALLS["values"], {})
    if kcap.checkout.exists():
        shared["checkout"] = str(kcap.checkout)
        for file in kcap.run("ls-files", program="git").splitlines()[-1:]:
            shared |= {"file": file, "file_in_url": quote(file, safe=""), "commit": "HEAD"}
    listed = kcap.get("/api/sessions/listing?sort=turns&limit=1")["total"]
    pages = [kcap.get(f"/api/sessions/listing?sort=turns&limit=20&offset={at}")["items"] for at in (listed // 2, 0)]
    if not listed:
        return {"": shared}
    chosen = {"typical": pages[0][0], "largest": max(pages[1], key=lambda session: session["event_count"])}
    return {size: shared | {"session": session["session_id"]} for size, session in chosen.items()}


@dataclass
class Report:
    examples: dict[str, Values]
    only: str
    timed: list[tuple[float, float, str]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    untimed: dict[str, list[str]] = field(default_factory=dict)

    def skip(self, name: str, reason: str) -> None:
        self.untimed.setdefault(reason, []).append(name)

    def time(self, kind: str, call: str, perform: Callable[[str], object]) -> None:
        """Once, then three times more unless it is slow. A call about a session is made for each example."""
        for size, values in list(self.examples.items())[: None if "$session" in call else 1]:
            name = f"{kind} `{call[:100]}`" + (f", {size}" if "$session" in call and size else "")
            times: list[float] = []
            try:
                while re.search(self.only, name) and len(times) < 4 and sum(times) < 1000:
                    filled, began = fill(call, values), time.perf_counter()
                    perform(filled)
                    times.append((time.perf_counter() - began) * 1000)
            except KeyError as lacking:
                self.skip(name, f"the installation has no {lacking.args[0].removesuffix('_in_url')}")
            except Refused as error:
                self.errors.append(f"{name}: {' '.join(str(error).split())[:200]}")
            else:
                self.timed += [(statistics.median(times[1:] or times), times[0], name)] if times else []

    def time_all(self, kind: str, known: dict[str, list[str]], perform: Callable[[str], object]) -> None:
        """`known` has everything that kcap offers, each with the calls that time it."""
        for call in dict.fromkeys(call for calls in known.values() for call in calls):
            self.time(kind, call, perform)
        for name, calls in known.items():
            if not calls:
                reasons = [reason for reason, pattern in CALLS["untimed"].items() if re.search(pattern, name)]
                self.skip(f"{kind} `{name}`", (reasons or ["no call is listed for it"])[0])

    def print(self, rows: int) -> None:
        slow = sum(median >= 100 for median, _, _ in self.timed)
        print(f"{len(self.timed)} calls timed at a load of {os.getloadavg()[0]:.1f}; {slow} took 100 ms or more.\n")
        print("| Median ms | First ms | Call |\n|---|---|---|")
        for median, first, name in sorted(self.timed, reverse=True)[:rows]:
            print(f"| {median:.1f} | {first:.1f} | {name} |")
        print(f"\n{len(self.errors)} answers were errors.", *self.errors, sep="\n- ")
        for reason, names in self.untimed.items():
            print(f"\nNot timed, because {reason}: {', '.join(names)}")


def listed(kcap: Installation, kind: str) -> list[str]:
    return list(CALLS[kind]["reads"] + (CALLS[kind]["writes"] if kcap.checkout.exists() else []))


def routes(kcap: Installation) -> dict[str, list[str]]:
    """Every GET is timed with its required parameters, besides the calls that are listed."""
    known = {}
    for path, operations in kcap.get("/api/openapi.json")["paths"].items():
        for method, operation in operations.items():
            name = f"{method.upper()} {path}"
            shape = re.sub(r"\{[^}]*\}", "[^/ ?]+", name.replace("{owner}/", "")) + r"([? ]|$)"
            known[name] = [call for call in listed(kcap, "routes") if re.match(shape, call)]
            plain = name
            for parameter, value in CALLS["parameters"].items():
                plain = plain.replace(parameter, value)
            needs = any(given.get("required") and given["in"] == "query" for given in operation.get("parameters", []))
            needs |= path.endswith("/search")
            is_left_out = any(re.search(pattern, name) for pattern in CALLS["untimed"].values())
            if method == "get" and not (needs or is_left_out or "{" in plain):
                known[name].append(plain)
    return known


def time_tools(kcap: Installation, report: Report) -> None:
    """Every tool that only reads and needs no argument is timed, besides the calls that are listed."""
    with kcap.mcp() as ask:
        known = {}
        for tool in ask("tools/list", {})["tools"]:
            is_plain = tool["annotations"].get("readOnlyHint") and not tool["inputSchema"].get("required")
            calls = [call for call in listed(kcap, "tools") if call.split()[0] == tool["name"]]
            is_left_out = any(re.search(pattern, tool["name"]) for pattern in CALLS["untimed"].values())
            known[tool["name"]] = calls or ([f"{tool['name']} {{}}"] if is_plain and not is_left_out else [])

        def call(line: str) -> None:
            name, arguments = line.split(" ", 1)
            ask("tools/call", {"name": name, "arguments": json.loads(arguments)})

        report.time_all("tool", known, call)


def commands(kcap: Installation, *words: str) -> Iterator[str]:
    """Those that do something themselves, and do not only hold others."""
    text = kcap.run(*words, "--help")
    if words and "<COMMAND>\n\nCommands:" not in text:
        yield " ".join(words)
    for name in re.findall(r"^  (\S+)", text.partition("\nCommands:\n")[2].partition("\n\n")[0], re.MULTILINE):
        yield from commands(kcap, *words, name) if name != "help" else ()


def time_commands(kcap: Installation, report: Report) -> None:
    known: dict[str, list[str]] = {name: [] for name in commands(kcap)}
    for call in listed(kcap, "commands"):
        known[max((name for name in known if f"{call} ".startswith(f"{name} ")), key=len)].append(call)
    report.time_all("command", known, lambda call: kcap.run(*shlex.split(call)))


def time_pages(kcap: Installation, report: Report) -> None:
    """Times the listed pages, and one of each other kind that a page links to."""

    def kind(address: str) -> str:
        return re.sub(r"/[^/]*[0-9$][^/]*", "/*", urlsplit(address).path)

    pages = list(CALLS["pages"])

    def visit(address: str) -> None:
        for link in map(html.unescape, re.findall(r'<a [^>]*href="(/[^"#]*)', kcap.request(f"GET {address}"))):
            if not link.startswith("/api/") and kind(link) not in map(kind, pages):
                pages.append(link.replace("$", "$$"))

    for page in pages:
        report.time("page", page, visit)


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=PROJECT / "target/release/kcap")
    parser.add_argument("--corpus", type=Path, help="a HOME-shaped folder to import, which is only read")
    parser.add_argument("--home", type=Path, help="a HOME with a running installation, or a new one to make and keep")
    parser.add_argument("--only", default="", metavar="REGEX", help="time only the calls that match")
    parser.add_argument("--rows", type=int, default=40, help="how many of the slowest to print")
    return parser.parse_args()


def main() -> None:
    asked = options()
    runtime = Path(os.environ.get("KCAP_RUNTIME_DIR", PROJECT / "target/bench/runtime")).resolve()
    with contextlib.ExitStack() as stack:
        home = asked.home or Path(stack.enter_context(tempfile.TemporaryDirectory())) / "home"
        kcap = Installation(asked.binary.resolve(), home.resolve(), runtime)
        if not asked.home:
            stack.callback(kcap.run, "local", "stop")
        if not home.exists():
            install(kcap, asked.corpus)
        kcap.connect()
        if kcap.checkout.exists() and not any(kcap.checkout.iterdir()):
            furnish(kcap)
        report = Report(examples(kcap), asked.only)
        time_pages(kcap, report)
        report.time_all("route", routes(kcap), kcap.request)
        time_tools(kcap, report)
        time_commands(kcap, report)
        report.print(asked.rows)


if __name__ == "__main__":
    main()
