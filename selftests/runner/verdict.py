# SPDX-License-Identifier: GPL-2.0
"""Judging what a program printed. Only a whole, consistent report counts."""
import re
from dataclasses import dataclass
from enum import Enum
from fnmatch import fnmatchcase
from pathlib import Path

from .execute import TIMED_OUT, Run
from .programs import RunnerError

WHOLE = "(program)"  # in place of a test's name
RESULT = re.compile(r"(not )?ok \d+ (.*?)(?: # (SKIP|XFAIL|XPASS)\b ?(.*))?$")
TOTALS = re.compile(r"^# Totals: pass:(\d+) fail:(\d+) xfail:(\d+) xpass:(\d+) skip:(\d+)", re.M)


class Outcome(Enum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Result:
    test: str
    outcome: Outcome
    reason: str = ""
    output: tuple[str, ...] = ()


class ExpectedSkips:
    def __init__(self, path: Path) -> None:
        self.rules = []
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if line and not line.startswith("#"):
                columns = re.split(r"\s{2,}|\t", line.strip())
                if len(columns) != 3:
                    raise RunnerError(f"{path}:{number}: expected three columns")
                self.rules.append(columns)

    def allow(self, run: Run, test: str, reason: str) -> bool:
        def holds(fact: str) -> bool:
            return fact == "*" or (fact.lstrip("!") in run.facts) != fact.startswith("!")

        return any(all(map(holds, where.split())) and fnmatchcase(reason, reasons)
                   and fnmatchcase(f"{run.program.name}:{test}", tests)
                   for where, tests, reasons in self.rules)


def find_fault(status: int | None, text: str, results: list[Result]) -> str:
    """What is wrong with the program as a whole, if anything."""
    plan = re.search(r"^1\.\.(\d+)", text, re.MULTILINE)
    totals = TOTALS.findall(text)
    if status is None:
        return "the guest ended before the program did"
    if status == TIMED_OUT:
        return "ran out of time"
    if status > 128:
        return f"ended by signal {status - 128}"
    if not plan or not results:
        return f"ran no test (exit status {status})"
    if int(plan[1]) != len(results):
        return f"planned {plan[1]} tests and reported {len(results)}"
    if not totals or sum(map(int, totals[-1])) != len(results):
        return "its totals are missing or do not add up"
    if status and all(result.outcome != Outcome.FAILED for result in results):
        return f"exit status {status}"
    return ""


def judge(run: Run, expected: ExpectedSkips) -> list[Result]:
    text = run.log.read_text(errors="backslashreplace")
    results: list[Result] = []
    output: list[str] = []
    for line in text.splitlines():
        match = RESULT.match(line)
        if not match:
            output.append(line)
            continue
        failed, test, directive, reason = match.groups("")
        test = test.removeprefix("global.")
        if failed or directive == "XPASS":
            results.append(Result(test, Outcome.FAILED, reason, tuple(output)))
        elif directive != "SKIP":
            results.append(Result(test, Outcome.PASSED))
        elif expected.allow(run, test, reason):
            results.append(Result(test, Outcome.SKIPPED, reason))
        else:
            results.append(Result(test, Outcome.FAILED, f"unexpected skip: {reason}"))
        output = []
    if run.tests and not run.status and re.search(r"^1\.\.0$", text, re.MULTILINE):
        return []
    fault = find_fault(run.status, text, results)
    if fault:
        results.append(Result(WHOLE, Outcome.FAILED, fault, tuple(output)))
    return results
