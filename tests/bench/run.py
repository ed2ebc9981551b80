#!/usr/bin/env python3
"""Runs kcap beside other session tools on one corpus, and prints the table. Linux x86-64 only.

Each tool gets its own copy of the corpus as HOME, a cleared environment, and a network with nothing but loopback.
"""

import argparse
import contextlib
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

sys.dont_write_bytecode = True
import corpus  # noqa: E402
import ours  # noqa: E402
import peers  # noqa: E402
from measure import PATIENCE_SECONDS, race, stolen_seconds  # noqa: E402
from workload import Figures, Tool, Workload  # noqa: E402

PROJECT = Path(__file__).resolve().parents[2]
ISOLATED = "KCAP_BENCH_ISOLATED"
KCAP = "kcap"
# Each figure's label and unit, and by what factor kcap aims to be below the best peer.
ROWS: dict[str, tuple[str, str, float | None]] = {
    "import": ("Cold import, until searchable", "s", 4),
    "import cpu": ("Cold import, CPU time", "s", 2),
    "import memory": ("Cold import, peak memory (PSS)", "MB", 2),
    "reimport": ("Import with nothing new", "ms", 10),
    "needles": ("Planted words found by ranked search", "", None),
    "http rare": ("Keyword search over HTTP, rare word", "ms", 2),
    "http common": ("Keyword search over HTTP, common word", "ms", 8),
    "http phrase": ("Keyword search over HTTP, phrase", "ms", 2),
    "http words": ("Keyword search over HTTP, everyday words, each once", "ms", None),
    "cli rare": ("Keyword search by CLI, rare word", "ms", 4),
    "cli common": ("Keyword search by CLI, common word", "ms", 4),
    "cli phrase": ("Keyword search by CLI, phrase", "ms", 4),
    "http hybrid": ("Hybrid search over HTTP, against a keyword phrase", "ms", 1),
    "first hybrid": ("The first hybrid search, which loads the model and the vectors", "ms", None),
    "embedding": ("Embedding all of history", "s", None),
    "stand-in": ("Storing a stand-in's vectors for all of history", "s", None),
    "http usage": ("Usage report over HTTP", "ms", 10),
    "cli usage": ("Usage report by CLI", "ms", 10),
    "list": ("50 sessions listed", "ms", 2),
    "page": ("The last 100 entries of the largest Claude Code session", "ms", 2),
    "paging": ("Its other pages, each read once", "ms", None),
    "live quiet": ("Appended line until searchable, quiet", "ms", 2),
    "live busy": ("Appended line until searchable, busy", "ms", 15),
    "stream": ("Appended line until on the WebSocket", "ms", None),
    "tool hook": ("Hook process, tool call", "ms", 5),
    "start hook": ("Hook process, session start", "ms", 4),
    "mcp memory": ("MCP process (PSS)", "MB", None),
    "mcp resident": ("MCP process (RSS, with the pages of the binary that it shares)", "MB", None),
    "after cpu": ("From the import until rest, CPU time", "s", None),
    "after memory": ("From the import until rest, peak memory (PSS)", "MB", None),
    "until rest": ("Wait for rest, a minute at least", "s", None),
    "rest memory": ("Memory at rest (PSS)", "MB", 2),
    "rest cpu": ("CPU at rest", "%", None),
    "disk": ("Disk, without the runtime", "MB", 1),
    "live disk": ("Disk, when the corpus arrives line by line", "MB", 1),
}
# Rows that can leave work behind: a search that is given up goes on, and a hook starts the stock client's watcher.
LAST = ("cli rare", "cli phrase", "cli common", "tool hook", "start hook")


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="any HOME-shaped folder, in place of a generated one")
    parser.add_argument("--mb", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--shape", choices=corpus.SHAPES, default="mixed")
    parser.add_argument("--binary", type=Path, help="default: a release build of this checkout")
    parser.add_argument(
        "--cache", type=Path, default=PROJECT / "target/bench", help="for corpora, peers and the runtime"
    )
    parser.add_argument("--python", default="python3", help="Python 3.12 or later, for the peers")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument(
        "--meaning",
        nargs="?",
        const="model",
        choices=["model", "stand-in"],
        help="also embed everything, and time hybrid search; a stand-in's vectors take minutes and not hours",
    )
    parser.add_argument("--live", action="store_true", help="also record the corpus line by line, and measure the disk")
    return parser.parse_args()


def prepare(asked: argparse.Namespace) -> None:
    """Everything that needs the network."""
    if not asked.binary:
        subprocess.run(["cargo", "build", "--release"], cwd=PROJECT, check=True)
    if not asked.corpus and not (source(asked) / "truth.json").exists():
        corpus.write(source(asked), asked.mb, asked.seed, asked.shape)
    if not asked.alone:
        peers.install(asked.cache, asked.python)
    with tempfile.TemporaryDirectory() as home:
        env = {name: value for name, value in os.environ.items() if name.startswith("SSL_CERT_")}
        subprocess.run(
            [binary(asked), "local", "fetch"],
            env=env | {"HOME": home, "KCAP_RUNTIME_DIR": str(runtime(asked))},
            stdout=sys.stderr,
            check=True,
        )


def source(asked: argparse.Namespace) -> Path:
    return Path(asked.corpus or asked.cache / f"{asked.shape}-{asked.mb}-{asked.seed}")


def binary(asked: argparse.Namespace) -> Path:
    return Path(asked.binary or PROJECT / "target/release/kcap").resolve()


def runtime(asked: argparse.Namespace) -> Path:
    return Path(os.environ.get("KCAP_RUNTIME_DIR", asked.cache / "runtime")).resolve()


@contextlib.contextmanager
def a_copy(asked: argparse.Namespace) -> Iterator[Workload]:
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        work = Workload(source(asked), Path(scratch) / "home", runtime(asked))
        os.sync()
        yield work


@contextlib.contextmanager
def step(name: str) -> Iterator[None]:
    print(f"Measuring {name} at a load of {os.getloadavg()[0]:.1f}", file=sys.stderr)
    stolen = stolen_seconds()
    yield
    print(f"  The host kept {stolen_seconds() - stolen:.1f} s of CPU from this machine meanwhile", file=sys.stderr)


def race_rows(tools: dict[str, Tool], rows: Iterable[str]) -> None:
    for row in rows:
        for name, ms in race({name: tool.trials[row] for name, tool in tools.items() if row in tool.trials}).items():
            tools[name].figures[row] = ms


def measure(asked: argparse.Namespace, tools: dict[str, Tool]) -> None:
    """Imports with each tool in turn, leaves it running, and then has them all take turns at the rest."""
    with contextlib.ExitStack() as running:
        for name, peer in () if asked.alone else peers.ALL.items():
            work = running.enter_context(a_copy(asked))
            with step(name):
                tools[name] = running.enter_context(peer(asked.cache.resolve(), work))
        work = running.enter_context(a_copy(asked))
        with step(KCAP):
            kcap = running.enter_context(ours.running(binary(asked), work))
            tools[KCAP] = kcap.imported()
        with step("all of them, in turns"):
            race_rows(tools, (row for row in ROWS if row not in LAST))
            for tool in tools.values():
                tool.figures |= tool.recording()
            race_rows(tools, LAST)
        if asked.meaning:
            with step("kcap, with meaning"):
                tools[KCAP].figures |= kcap.embed() if asked.meaning == "model" else kcap.embed_by_stand_in()
                first, hybrid = kcap.hybrid_search()
                tools[KCAP].figures |= first
                for name, tool in tools.items():
                    if trial := hybrid if name == KCAP else tool.trials.get("http phrase"):
                        tool.trials["http hybrid"] = trial
                race_rows(tools, ["http hybrid"])
    if asked.live:
        with a_copy(asked) as work, step("kcap, recording live"):
            tools[KCAP].figures |= ours.measure_live(binary(asked), work)


def print_table(kcap: Figures, others: dict[str, Figures]) -> None:
    print("| Work | kcap | Best peer | Ratio | Aim |\n|---|---|---|---|---|")
    for key, (label, unit, aim) in ((key, row) for key, row in ROWS.items() if key in kcap):
        rivals = [(figures[key], name) for name, figures in others.items() if key in figures]
        cells = [label, f"{kcap[key]:.4g} {unit}".strip(), "", "", ""]
        if rivals:
            best, name = max(rivals) if key == "needles" else min(rivals)
            cells[2] = f"{name} {best:.4g} {unit}".strip() if best < math.inf else f"{name} over {PATIENCE_SECONDS} s"
            if aim and best < math.inf:
                cells[3:] = [f"{best / kcap[key]:.1f}", f"{aim:g}" + ("" if best / kcap[key] >= aim else ", missed")]
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    asked = options()
    if ISOLATED not in os.environ:
        prepare(asked)
        unshare = ["unshare", "-n" if os.geteuid() == 0 else "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
        os.execvpe("unshare", [*unshare, sys.executable, *sys.argv], os.environ | {ISOLATED: "1"})
    tools: dict[str, Tool] = {}
    try:
        measure(asked, tools)
    finally:
        # A run can take an hour, and one that fails or is interrupted must not lose what it has.
        others = {name: tool.figures for name, tool in tools.items()}
        print_table(others.pop(KCAP, {}), others)


if __name__ == "__main__":
    main()
