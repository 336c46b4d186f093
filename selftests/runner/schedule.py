# SPDX-License-Identifier: GPL-2.0
"""Making the chosen runs: building them, spreading them over the cores, and reporting each."""
import argparse
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .environments import Environment
from .execute import Run, run_in_guest, run_on_host, stopping
from .missing import absent_from
from .plan import batches_of, remember
from .programs import CORES, OUTPUT, Program, RunnerError, make, output_of
from .report import Report
from .verdict import WHOLE, ExpectedSkips, Outcome, Result, judge


def build(environment: Environment, programs: set[Program]) -> None:
    goals = sorted(str(each.path(environment.build)) for each in programs if not each.is_script)
    if not all(program.name.startswith("lib/") for program in programs):
        goals.append(environment.subjects)
    if "toolchain" in environment.facts:
        goals += ["all", "CC=" + output_of("tools/dev/toolchain", environment.name).strip()]
    make(f"O={environment.build}", *environment.make_arguments, *goals)
    if environment.kernel:
        make(f"O={OUTPUT}", "all", f"{OUTPUT}/kmod/{environment.kernel}/pinbuf.ko")


class Schedule:
    """Builds one environment after another, while the tests of those before it run."""

    def __init__(self, arguments: argparse.Namespace, report: Report) -> None:
        self.arguments, self.report = arguments, report
        self.expected = ExpectedSkips(Path("selftests/expected-skips"))
        self.exercised: set[str] = set()  # the programs in which some test really ran
        self.reporting = threading.RLock()

    def add(self, title: str, result: Result) -> None:
        with self.reporting:
            if not stopping.is_set():
                self.report.add(title, result)
            if result.outcome == Outcome.FAILED and self.arguments.fail_fast:
                stopping.set()

    def build_runs(self, environment: Environment, runs: list[Run]) -> list[Run]:
        """Returns the runs that can be made."""
        with self.reporting:
            self.report.note(f"building for {environment.name}")
        programs = {run.program for run in runs}
        try:
            build(environment, programs)
        except RunnerError as error:
            paths = {program: program.path(environment.build) for program in programs}
            unbuilt = {program for program, path in paths.items()
                       if not path.exists() or f"'{path}' not remade" in str(error)}
            if self.arguments.available and (absent := absent_from(str(error))):
                for name in ["(all)"] if unbuilt == programs else [each.name for each in unbuilt]:
                    self.report.leave_out(f"{environment.name} {name}", absent)
            else:
                print(error, file=sys.stderr)
                self.add(environment.name, Result("(build)", Outcome.FAILED))
            return [run for run in runs if run.program not in unbuilt]
        return runs

    def ended(self, run: Run) -> None:
        with self.reporting:
            if stopping.is_set():
                return
            results = judge(run, self.expected)
            remember(run, results)
            for result in results:
                absent = result.outcome == Outcome.FAILED and absent_from("\n".join(result.output))
                if self.arguments.available and absent:
                    self.report.leave_out(f"{run.program.name}:{result.test}", absent)
                else:
                    self.add(run.title, result)
                if result.outcome != Outcome.SKIPPED:
                    self.exercised.add(run.program.name)
            self.report.note(f"{run.title} took {run.seconds:.1f} s")

    def execute(self, batch: list[Run]) -> None:
        if stopping.is_set():
            return
        if not batch[0].environment.kernel:
            run_on_host(batch[0])
            return self.ended(batch[0])
        status, log = run_in_guest(batch, self.ended)
        verdict = Result("ends_with_a_clean_log_and_no_leak", Outcome.PASSED)
        if status:
            verdict = Result(verdict.test, Outcome.FAILED, f"exit status {status}; see {log}",
                             tuple(log.read_text(errors="replace").splitlines()))
            with self.reporting:
                for run in batch if not stopping.is_set() else []:
                    remember(run, [Result(WHOLE, Outcome.FAILED)])
        self.add(f"{batch[0].place} guest", verdict)

    def run_all(self, environments: list[Environment], runs: list[Run]) -> None:
        with ThreadPoolExecutor(CORES + 1) as pool:
            try:
                started = []
                for environment in environments:
                    own = [run for run in runs if run.environment is environment]
                    if own and not stopping.is_set():
                        started += [pool.submit(self.execute, batch)
                                    for batch in batches_of(self.build_runs(environment, own))]
                for future in started:
                    future.result()
            except BaseException:
                stopping.set()
                raise
