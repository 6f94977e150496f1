"""Timing whole processes in turn, and printing medians."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

QUIET = {
    "DO_NOT_TRACK": "1",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
}

Command = Sequence[str | Path]


@dataclass
class Measured:
    output: str
    seconds: float
    megabytes: float


def run(command: Command, folder: Path | None = None) -> Measured:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        child = subprocess.Popen(
            command, cwd=folder, env=os.environ | QUIET, stdout=out, stderr=errors
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - began, status
        out.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{out.read()}{errors.read()}")
        unit = 1 if sys.platform == "darwin" else 1024
        return Measured(out.read().strip(), seconds, usage.ru_maxrss * unit / 1e6)


def run_together(commands: Sequence[Command]) -> Measured:
    """Runs the commands at once. The time is the longest, and the memory is the sum."""
    with ThreadPoolExecutor(len(commands)) as pool:
        runs = list(pool.map(run, commands))
    return Measured("", max(r.seconds for r in runs), sum(r.megabytes for r in runs))


@dataclass
class Entrant:
    name: str
    run: Callable[[], Measured]
    # A digest of its tables, with a line for each. A limit writes no table.
    digest: Callable[[], str] | None
    # Untimed work before each of its runs.
    prepare: Callable[[], object] = lambda: None
    # Whether it is so slow that it runs in the last round only.
    once: bool = False
    runs: list[Measured] = field(default_factory=list)

    def median(self) -> float:
        return statistics.median(run.seconds for run in self.runs)

    def check(self, expected: str) -> None:
        if self.digest:
            lines = zip_longest(self.digest().splitlines(), expected.splitlines())
            for found, wanted in lines:
                if found != wanted:
                    sys.exit(f"the table of {self.name} is {found}, not {wanted}")


def race(
    title: str,
    entrants: list[Entrant],
    rounds: int,
    expected: Callable[[], str],
    change: Callable[[int], object] = lambda _: None,
) -> None:
    """Runs each entrant once a round, after `change`, and checks every table."""
    for number in range(rounds):
        change(number)
        first = number % len(entrants)
        for entrant in entrants[first:] + entrants[:first]:
            if entrant.once and number < rounds - 1:
                continue
            entrant.prepare()
            os.sync()
            entrant.runs.append(entrant.run())
    digest = expected()
    print(f"\n{title}")
    for entrant in entrants:
        entrant.check(digest)
        ratio = entrant.median() / entrants[0].median()
        peak = max(run.megabytes for run in entrant.runs)
        times = " ".join(f"{run.seconds:.2f}" for run in entrant.runs)
        if entrant.once:
            times += ", run only once"
        figures = f"{entrant.median():7.3f} s {ratio:6.2f}x {peak:6.0f} MB"
        print(f"  {entrant.name:<28} {figures}  ({times})", flush=True)
