# SPDX-License-Identifier: GPL-2.0
"""The runner's own output: a line of TAP for each test, then the failures again, then totals."""
from collections import Counter, defaultdict

from .verdict import Outcome, Result

SHOWN_LINES = 60


class Report:
    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet
        self.counts: Counter[Outcome] = Counter()
        self.failures: list[str] = []
        self.missing: defaultdict[str, set[str]] = defaultdict(set)
        print("TAP version 13", flush=True)

    def note(self, text: str) -> None:
        print(f"# {text}", flush=True)

    def leave_out(self, what: str, absent: set[str]) -> None:
        self.missing[", ".join(sorted(absent))].add(what)

    def add(self, prefix: str, result: Result) -> None:
        self.counts[result.outcome] += 1
        number, name = self.counts.total(), f"{prefix}:{result.test}"
        if result.outcome == Outcome.FAILED:
            self.failures.append(f"{name} {result.reason}".strip())
            print(f"not ok {number} {name}")
            for line in filter(None, (result.reason, *result.output[-SHOWN_LINES:])):
                self.note(f"  {line.removeprefix('# ')}")
        elif not self.quiet:
            print(f"ok {number} {name}" + (f" # SKIP {result.reason}" if result.reason else ""))

    def finish(self) -> int:
        """Returns the exit status."""
        if not self.counts[Outcome.PASSED] and not self.failures:
            self.add("runner", Result("(run)", Outcome.FAILED, "no test passed"))
        print(f"1..{self.counts.total()}")
        for absent, left_out in sorted(self.missing.items()):
            self.note(f"MISSING {absent}; so not run: {', '.join(sorted(left_out))}")
        for failure in self.failures:
            self.note(f"FAILED {failure}")
        print(", ".join(f"{self.counts[outcome]} {outcome.value}" for outcome in Outcome))
        return 1 if self.failures else 0
