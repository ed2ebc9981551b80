"""Stopwatches: for a command, a request, and a tree of processes."""

import contextlib
import http.client
import math
import os
import select
import signal
import socket
import statistics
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
TURNS = 15
TURN_SECONDS = 0.1

# Does something once, and returns the seconds that it took: infinity if it was given up.
Trial = Callable[[], float]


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


def command(argv: list[str], env: dict[str, str], stdin: str = os.devnull) -> Trial:
    def trial() -> float:
        began, pid = time.perf_counter(), spawn(argv, env, stdin)
        with open(os.pidfd_open(pid), "rb", buffering=0) as process:
            if not select.select([process], [], [], PATIENCE_SECONDS)[0]:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
                return math.inf
        finish(pid, " ".join(argv))
        return time.perf_counter() - began

    return trial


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


def request(url: str, token: str | None = None) -> Trial:
    """On a new connection each time. A bare socket adds the least of its own."""
    address = urlsplit(url)
    headers = f"Host: {address.netloc}\r\nConnection: close\r\n"
    headers += f"Authorization: Bearer {token}\r\n" if token else ""
    message = f"GET {url.split(address.netloc, 1)[1]} HTTP/1.1\r\n{headers}\r\n".encode()

    def trial() -> float:
        began = time.perf_counter()
        with socket.socket() as connection:
            connection.connect((address.hostname, address.port))
            connection.sendall(message)
            start = connection.recv(1 << 16)
            while connection.recv(1 << 16):
                pass
            seconds = time.perf_counter() - began
        if not start.startswith(b"HTTP/1.1 200"):
            raise ConnectionError(f"{url} answered {start[:200]!r}")
        return seconds

    return trial


def each_once_ms(trials: Iterable[Trial]) -> float:
    """The median of all but the first, which warms up."""
    return statistics.median([trial() for trial in trials][1:]) * 1000


def race(trials: dict[str, Trial]) -> dict[str, float]:
    """Each tool's median in milliseconds. They take short turns, so that all meet the machine's slow moments."""
    # A first trial warms up, and counts only if it is given up.
    times = {name: [math.inf] if trial() == math.inf else [] for name, trial in trials.items()}
    for _ in range(TURNS):
        for name, trial in trials.items():
            over = time.monotonic() + TURN_SECONDS
            while time.monotonic() < over and sum(times[name]) < PATIENCE_SECONDS:
                times[name].append(trial())
    return {name: statistics.median(seconds) * 1000 for name, seconds in times.items()}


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
