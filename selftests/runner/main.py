# SPDX-License-Identifier: GPL-2.0
"""From the command line to the totals."""
import argparse
import os
import signal
import sys
from dataclasses import replace

from .environments import Environment, all_environments
from .execute import LOGS, Run
from .missing import absent_for_guest
from .plan import every_run, failed_among, in_share
from .programs import TOP, Program, RunnerError, find_programs
from .report import Report
from .schedule import Schedule
from .verdict import WHOLE, Outcome, Result

# A run of a group also demands that each program really tests something, somewhere.
# "matrix" makes every run; the other two make a share.
CHECK = {"host", "limited", "asan", "tsan", "6.1", "6.12", "newest"}
PORTS = {"arm64", "gcc", "clang", "musl"}
GROUPS = {"check": CHECK, "all": CHECK | PORTS | {"packaging"}, "matrix": CHECK | PORTS | {"debug"}}


def parse_arguments(names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="selftests/run", description=f"Build and run tests. Their output is kept in {LOGS}.")
    parser.add_argument("programs", nargs="*", metavar="PROGRAM",
                        help="such as lib/alloc/heap, or a folder; the default is all")
    parser.add_argument("-e", "--env", metavar="LIST",
                        help=f"some of {','.join(names)}; or {' or '.join(GROUPS)} (default: host)")
    parser.add_argument("-b", "--backend", choices=("device", "fallback", "uring"),
                        help="only the runs on this back end")
    parser.add_argument("-t", "--test", action="append", default=[], metavar="NAME",
                        help="only the tests with this name; may be repeated")
    parser.add_argument("--failed", action="store_true",
                        help="only the tests that failed when they last ran, wherever that was")
    parser.add_argument("--fail-fast", action="store_true", help="stop at the first failure")
    parser.add_argument("--available", action="store_true",
                        help="run what this machine can, and list what it lacks for the rest")
    parser.add_argument("-n", "--dry-run", action="store_true", help="only list the runs")
    parser.add_argument("-q", "--quiet", action="store_true", help="show only failures")
    arguments = parser.parse_args()
    arguments.env = arguments.env or (",".join(names) if arguments.failed else "host")
    arguments.complete = arguments.env in GROUPS and not (
        arguments.backend or arguments.available or arguments.test or arguments.failed)
    arguments.share = arguments.env in ("check", "all")
    arguments.quick = arguments.env == "check"
    arguments.env = GROUPS.get(arguments.env) or set(arguments.env.split(","))
    if not arguments.env <= set(names):
        parser.error(f"unknown environment {min(arguments.env - set(names))!r}")
    return arguments


def choose_runs(arguments: argparse.Namespace, programs: list[Program],
                environments: list[Environment]) -> list[Run]:
    names = [test.rpartition(".")[2] for test in arguments.test]
    # Spare building the others. A name that stands in no source may still be made at run time.
    naming = [each for each in programs if any(name in each.source.read_text() for name in names)]
    runs = [replace(run, tests=tuple(names))
            for program in naming or programs for run in every_run(program, environments)
            if arguments.backend in (None, run.backend)
            and (not arguments.share or in_share(run, arguments.quick))]
    return failed_among(runs) if arguments.failed else runs


def run_tests(arguments: argparse.Namespace, environments: list[Environment]) -> int:
    programs = find_programs(arguments.programs)
    report = Report(arguments.quiet)
    for environment in environments.copy():
        if arguments.available and environment.kernel:
            if absent := absent_for_guest(environment.kernel):
                report.leave_out(f"{environment.name} (all)", absent)
                environments.remove(environment)
    runs = choose_runs(arguments, programs, environments)
    if arguments.dry_run or (arguments.failed and not runs):
        for line in [run.title for run in runs] or ["nothing to run"]:
            report.note(line)
        return 0

    schedule = Schedule(arguments, report)
    schedule.run_all(environments, runs)
    elsewhere = set(all_environments()) - arguments.env
    for program in programs if arguments.complete else []:
        if program.name not in schedule.exercised and not program.places <= elsewhere:
            schedule.add(program.name, Result(WHOLE, Outcome.FAILED, "no test ran anywhere"))
    return report.finish()


def main() -> int:
    os.chdir(TOP)
    # A shell's background job ignores SIGINT, and the tests of Ctrl-C must not inherit that.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)
    environments = all_environments()
    arguments = parse_arguments(list(environments))
    try:
        return run_tests(arguments, [environments[name] for name in environments
                                     if name in arguments.env])
    except RunnerError as error:
        print(f"selftests/run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
