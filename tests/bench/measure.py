"""Stopwatches: for a command, a request, and a tree of processes."""

import contextlib
import http.client
import math
import os
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

MB = 1e6
# A command that takes this long is given up, and one that has taken this long in all is not repeated.
PATIENCE_SECONDS = 30
# A tool that has used under 1% of a core for this long is at rest.
QUIET_SECONDS = 15


def spawn(argv: list[str], env: dict[str, str], stdin: str = os.devnull) -> int:
    files = [(os.POSIX_SPAWN_OPEN, 0, stdin, os.O_RDONLY, 0)]
    files += [(os.POSIX_SPAWN_OPEN, output, os.devnull, os.O_WRONLY, 0) for output in (1, 2)]
    return os.posix_spawn(argv[0], argv, env, file_actions=files)


def finish(pid: int, name: str) -> float:
    """Waits for a process that must succeed, and returns its CPU seconds."""
    _, status, usage = os.wait4(pid, 0)
    if status:
        raise RuntimeError(f"{name} failed with status {os.waitstatus_to_exitcode(status)}")
    return usage.ru_utime + usage.ru_stime


def command_ms(argv: list[str], env: dict[str, str], stdin: str = os.devnull, runs: int = 15) -> float:
    """The median, or infinity. A first run warms up, and is not counted."""
    try:
        with open(stdin) as given:
            subprocess.run(argv, env=env, stdin=given, capture_output=True, timeout=PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        return math.inf
    times: list[float] = []
    while len(times) < runs and sum(times) < PATIENCE_SECONDS:
        began = time.perf_counter()
        finish(spawn(argv, env, stdin), " ".join(argv))
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def get(url: str, token: str | None = None) -> bytes:
    """On a new connection, as a command would."""
    parts = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=300)) as connection:
        connection.request(
            "GET", f"{parts.path}?{parts.query}", headers={"Authorization": f"Bearer {token}"} if token else {}
        )
        response = connection.getresponse()
        if response.status != 200:
            raise ConnectionError(f"{url} answered {response.status}")
        return response.read()


def repeated(url: str) -> Iterator[str]:
    """At least 32 times, and for a second, so that one slow moment of the machine does not decide a median."""
    began, count = time.monotonic(), 0
    while count < 32 or time.monotonic() < began + 1:
        count += 1
        yield url


def request_ms(urls: Iterable[str], token: str | None = None) -> float:
    """The median over the requests but the first, each on a new connection. A bare socket adds the least of its own."""
    times = []
    for url in urls:
        address = urlsplit(url)
        headers = f"Host: {address.netloc}\r\nConnection: close\r\n"
        headers += f"Authorization: Bearer {token}\r\n" if token else ""
        request = f"GET {url.split(address.netloc, 1)[1]} HTTP/1.1\r\n{headers}\r\n".encode()
        began = time.perf_counter()
        with socket.socket() as connection:
            connection.connect((address.hostname, address.port))
            connection.sendall(request)
            start = connection.recv(1 << 16)
            while connection.recv(1 << 16):
                pass
            times.append(time.perf_counter() - began)
        if not start.startswith(b"HTTP/1.1 200"):
            raise ConnectionError(f"{url} answered {start[:200]!r}")
    return statistics.median(times[1:]) * 1000


def wait_until(done: Callable[[], bool], pause: float, patience: float = 3600) -> None:
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError):
            if done():
                return
        time.sleep(pause)
    raise TimeoutError("what was waited for never happened")


def tree(pid: int) -> Iterator[int]:
    yield pid
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                yield from tree(int(child))


def total(roots: list[int], file: str, read: Callable[[str], float]) -> float:
    found = 0.0
    for pid in (pid for root in roots for pid in tree(root)):
        with contextlib.suppress(OSError, IndexError):
            found += read(Path(f"/proc/{pid}/{file}").read_text())
    return found


def cpu_seconds(*roots: int) -> float:
    """Children that have ended are included."""
    ticks = total(list(roots), "stat", lambda stat: sum(map(int, stat.rsplit(")", 1)[1].split()[11:15])))
    return ticks / os.sysconf("SC_CLK_TCK")


def stolen_seconds() -> float:
    """How long a virtual machine's host has kept its cores from it."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def memory_mb(*roots: int, field: str = "Pss") -> float:
    return total(list(roots), "smaps_rollup", lambda text: int(text.split(f"\n{field}:")[1].split()[0]) * 1024 / MB)


def disk_mb(*folders: Path) -> float:
    return sum(file.lstat().st_blocks * 512 for folder in folders for file in folder.rglob("*")) / MB


@dataclass
class Peak:
    megabytes: float = 0


@contextlib.contextmanager
def peak_memory(*roots: int) -> Iterator[Peak]:
    peak, over = Peak(), threading.Event()

    def sample() -> None:
        while not over.wait(0.25):
            peak.megabytes = max(peak.megabytes, memory_mb(*roots))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peak
    finally:
        over.set()
        sampler.join()


def come_to_rest(pid: int) -> dict[str, float]:
    """Waits a minute, and then for as long as the work that follows an import goes on, up to ten."""
    began, cpu_at_first, percent = time.monotonic(), cpu_seconds(pid), math.inf
    with peak_memory(pid) as peak:
        time.sleep(60 - QUIET_SECONDS)
        while percent >= 1 and time.monotonic() < began + 600:
            cpu = cpu_seconds(pid)
            time.sleep(QUIET_SECONDS)
            percent = (cpu_seconds(pid) - cpu) * 100 / QUIET_SECONDS
    return {
        "until rest": time.monotonic() - began,
        "after cpu": cpu_seconds(pid) - cpu_at_first,
        "after memory": peak.megabytes,
        "rest memory": memory_mb(pid),
        "rest cpu": percent,
    }
