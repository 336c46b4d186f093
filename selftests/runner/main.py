# SPDX-License-Identifier: GPL-2.0
"""From the command line to the totals: choose runs, build them, and spread them over the cores."""
import argparse
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from .environments import Environment, all_environments
from .execute import LOGS, Run, run_in_guest, run_on_host, stopping
from .missing import absent_for_guest, absent_from
from .plan import batches_of, every_run, spread
from .programs import CORES, OUTPUT, TOP, Program, RunnerError, find_programs, make, output_of
from .report import Report
from .verdict import ExpectedSkips, Outcome, Result, judge

# A run of a group also demands that each program really tests something, somewhere.
# "matrix" makes every run; the other two spread theirs.
CHECK = {"host", "limited", "asan", "tsan", "6.1", "6.12", "newest"}
PORTS = {"arm64", "gcc", "clang", "musl"}
GROUPS = {"check": CHECK, "all": CHECK | PORTS | {"packaging"}, "matrix": CHECK | PORTS | {"debug"}}


def parse_arguments(names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="selftests/run", description=f"Build and run tests. Their output is kept in {LOGS}.")
    parser.add_argument("programs", nargs="*", metavar="PROGRAM",
                        help="such as lib/alloc/heap, or a folder; the default is all")
    parser.add_argument("-e", "--env", default="host", metavar="LIST",
                        help=f"some of {','.join(names)}; or {' or '.join(GROUPS)} (default: host)")
    parser.add_argument("-b", "--backend", choices=("device", "fallback", "uring"),
                        help="only the runs on this back end")
    parser.add_argument("--available", action="store_true",
                        help="run what this machine can, and list what it lacks for the rest")
    parser.add_argument("-n", "--dry-run", action="store_true", help="only list the runs")
    parser.add_argument("-q", "--quiet", action="store_true", help="show only failures")
    arguments = parser.parse_args()
    arguments.complete = arguments.env in GROUPS and not (arguments.backend or arguments.available)
    arguments.spread = arguments.env in ("check", "all")
    arguments.env = GROUPS.get(arguments.env) or set(arguments.env.split(","))
    if not arguments.env <= set(names):
        parser.error(f"unknown environment {min(arguments.env - set(names))!r}")
    return arguments


def build(environment: Environment, programs: set[Program]) -> None:
    goals = sorted(str(each.path(environment.build)) for each in programs if not each.is_script)
    if not all(program.name.startswith("lib/") for program in programs):
        goals.append(environment.subjects)
    if "toolchain" in environment.facts:
        goals += ["all", "CC=" + output_of("tools/dev/toolchain", environment.name).strip()]
    make(f"O={environment.build}", *environment.make_arguments, *goals)
    if environment.kernel:
        make(f"O={OUTPUT}", "all", f"{OUTPUT}/kmod/{environment.kernel}/pinbuf.ko")


def build_runs(runs: list[Run], available: bool, report: Report) -> list[Run]:
    """Returns the runs that can be made."""
    for environment in {run.environment.name: run.environment for run in runs}.values():
        report.note(f"building for {environment.name}")
        programs = {run.program for run in runs if run.environment is environment}
        try:
            build(environment, programs)
        except RunnerError as error:
            paths = {program: program.path(environment.build) for program in programs}
            unbuilt = {program for program, path in paths.items()
                       if not path.exists() or f"'{path}' not remade" in str(error)}
            if available and (absent := absent_from(str(error))):
                for name in ["(all)"] if unbuilt == programs else [each.name for each in unbuilt]:
                    report.leave_out(f"{environment.name} {name}", absent)
            else:
                print(error, file=sys.stderr)
                report.add(environment.name, Result("(build)", Outcome.FAILED))
            runs = [run for run in runs
                    if not (run.environment is environment and run.program in unbuilt)]
    return runs


def execute(batch: list[Run]) -> Result | None:
    """Returns the verdict on the guest, if there was one."""
    if not batch[0].environment.kernel:
        run_on_host(batch[0])
        return None
    status, log = run_in_guest(batch)
    test = "ends_with_a_clean_log_and_no_leak"
    if not status:
        return Result(test, Outcome.PASSED)
    return Result(test, Outcome.FAILED, f"exit status {status}; see {log}",
                  tuple(log.read_text(errors="backslashreplace").splitlines()))


def report_run(run: Run, results: list[Result], available: bool, report: Report) -> None:
    for result in results:
        absent = absent_from("\n".join(result.output))
        if available and absent:
            report.leave_out(f"{run.program.name}:{result.test}", absent)
        else:
            report.add(f"{run.place} {run.program.name}", result)
    report.note(f"{run.place} {run.program.name} took {run.seconds:.1f} s")


def run_batches(batches: list[list[Run]], available: bool, report: Report) -> set[str]:
    """Returns the names of the programs in which some test really ran."""
    expected = ExpectedSkips(Path("selftests/expected-skips"))
    exercised = set()
    with ThreadPoolExecutor(CORES + 1) as pool:
        try:
            started = {pool.submit(execute, batch): batch for batch in batches}
            for future in as_completed(started):
                verdict = future.result()
                for run in started[future]:
                    results = judge(run, expected)
                    report_run(run, results, available, report)
                    if any(result.outcome != Outcome.SKIPPED for result in results):
                        exercised.add(run.program.name)
                if verdict:
                    report.add(f"{run.place} guest", verdict)
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)
    return exercised


def run_tests(arguments: argparse.Namespace, environments: list[Environment]) -> int:
    programs = find_programs(arguments.programs)
    report = Report(arguments.quiet)
    for environment in environments.copy():
        if arguments.available and environment.kernel:
            if absent := absent_for_guest(environment.kernel):
                report.leave_out(f"{environment.name} (all)", absent)
                environments.remove(environment)
    runs = [run for program in programs
            for run in (spread if arguments.spread else every_run)(program, environments)
            if arguments.backend in (None, run.backend)]
    if arguments.dry_run:
        for run in runs:
            report.note(f"{run.place} {run.program.name}")
        return 0

    runs = build_runs(runs, arguments.available, report)
    exercised = run_batches(batches_of(runs), arguments.available, report)
    elsewhere = set(all_environments()) - arguments.env
    for program in programs if arguments.complete else []:
        if program.name not in exercised and not program.places <= elsewhere:
            report.add(program.name, Result("(program)", Outcome.FAILED, "no test ran anywhere"))
    return report.finish()


def main() -> int:
    os.chdir(TOP)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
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
