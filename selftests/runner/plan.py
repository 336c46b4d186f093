# SPDX-License-Identifier: GPL-2.0
"""Which runs are made, and which of them share a guest."""
import json
from collections import defaultdict
from dataclasses import replace

from .environments import Environment
from .execute import LOGS, Run
from .programs import Program
from .verdict import WHOLE, Outcome, Result

FAILURES = LOGS / "failures.json"
# Without ALL=1, these run on an environment's first back end alone.
SLOWEST = "lib/region/shortage", "lib/faults/"


def every_run(program: Program, environments: list[Environment]) -> list[Run]:
    return [Run(program, environment, backend)
            for environment in environments if environment.takes(program)
            for backend in environment.backends(program)]


def in_share(run: Run, quick: bool) -> bool:
    """Whether "make check" makes this run. Guests are slow, so it leaves most to "check-deep"."""
    name, environment = run.program.name, run.environment
    if quick and run.place != environment.name and name.startswith(SLOWEST):
        return False
    if "x86-guest" not in environment.facts:
        return environment.name == "host" or run.place == environment.name
    if name.startswith("lib/region/") and run.place in ("6.1+fallback", "newest+uring"):
        return True
    if name.startswith("kmod/") and not run.program.guest_options:
        return True
    kernel = "6.12" if name.startswith("lib/") else "newest"
    return run.place == (kernel if {"guest", kernel} & run.program.places else environment.name)


def load_failures() -> dict[str, list[str]]:
    """The names of the tests that failed when they last ran, by the title of their run."""
    return dict(json.loads(FAILURES.read_text())) if FAILURES.exists() else {}


def remember(run: Run, results: list[Result]) -> None:
    failures = load_failures()
    passed = {result.test for result in results if result.outcome != Outcome.FAILED}
    earlier = set(failures.pop(run.title, ()))
    failed = {result.test for result in results} - passed
    if tests := failed | (earlier - passed if run.tests else set()):
        failures[run.title] = sorted(tests)
    FAILURES.write_text(json.dumps(failures))


def failed_among(runs: list[Run]) -> list[Run]:
    """A program that failed as a whole runs again as a whole."""
    failures = load_failures()
    return [replace(run, tests=() if WHOLE in tests else tuple(tests))
            for run in runs if (tests := failures.get(run.title))]


def batches_of(runs: list[Run]) -> list[list[Run]]:
    """A batch is one run on the host, or the runs that share a guest: each back end has its own.
    The longest come first, so that the cores finish together."""
    guests = defaultdict(list)
    for run in runs:
        if run.environment.kernel:
            guests[run.place, run.program.guest_options].append(run)
    alone = [[run] for run in runs if not run.environment.kernel]
    return sorted([*guests.values(), *alone], reverse=True,
                  key=lambda batch: sum(run.program.timeout for run in batch))
