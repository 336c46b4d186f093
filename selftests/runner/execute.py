# SPDX-License-Identifier: GPL-2.0
"""Running programs under a time limit, on the host or in a guest, with their output in logs."""
import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from .environments import Environment
from .programs import OUTPUT, TOP, Program

LOGS = OUTPUT / "logs"
TIMED_OUT = 124  # as timeout(1) has it
GUEST_TIMEOUT = 3000

stopping = threading.Event()


@dataclass
class Run:
    """One program, in one environment, on one back end."""
    program: Program
    environment: Environment
    backend: str
    tests: tuple[str, ...] = ()  # all, if none is named
    status: int | None = None
    seconds: float = 0

    @property
    def place(self) -> str:
        """Such as "6.1+fallback", or plain "6.1" on the back end that comes first there."""
        first = self.backend == self.environment.backends(self.program)[0]
        return self.environment.name + ("" if first else f"+{self.backend}")

    @property
    def title(self) -> str:
        return f"{self.place} {self.program.name}"

    @property
    def facts(self) -> frozenset[str]:
        return self.environment.facts | {self.backend}

    @property
    def log(self) -> Path:
        return LOGS / self.place / f"{self.program.name}.log"

    def prepare(self) -> list[str]:
        """Empty the log, and return the command."""
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.log.write_bytes(b"")
        variables = self.environment.variables | {
            "PINBUF_TEST_BUILD": str(self.environment.build.absolute()),
            "PYTHONPATH": str(TOP / "selftests/common")}
        if self.program.name.startswith("lib/"):
            variables["PINBUF_BACKEND"] = self.backend
            if {"low-memlock", "fallback"} <= self.facts:
                variables["PINBUF_REQUIRE"] = "none"
        return ["env", *(f"{name}={value}" for name, value in variables.items()),
                *self.environment.wrapper, str(self.program.path(self.environment.build)),
                *(word for test in self.tests for word in ("-t", test.rpartition(".")[2]))]


def end_session(leader: int) -> None:
    """The harness gives each test a process group, so only the session covers them all."""
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == leader:
                os.kill(pid, signal.SIGKILL)


def supervise(command: list[str], log: Path, timeout: int,
              meanwhile: Callable[[], None] = lambda: None) -> int:
    """Run a command in a session and a temporary directory, neither of which outlasts it."""
    variables = {name: value for name, value in os.environ.items()
                 if name.startswith("PINBUF_TEST_") or name == "PINBUF_CACHE"
                 or not name.startswith(("PINBUF_", "MAKEFLAGS", "MAKELEVEL"))}
    deadline = time.monotonic() + timeout
    with log.open("wb") as output, tempfile.TemporaryDirectory(prefix="pinbuf-") as scratch:
        os.chmod(scratch, 0o1777)
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                              env=variables | {"TMPDIR": scratch}, start_new_session=True) as child:
            try:
                while time.monotonic() < deadline and not stopping.is_set():
                    meanwhile()
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        status = child.wait(0.2)
                        return status if status >= 0 else 128 - status
                return TIMED_OUT
            finally:
                end_session(child.pid)


def run_on_host(run: Run) -> None:
    start = time.monotonic()
    run.status = supervise(run.prepare(), run.log, run.program.timeout)
    run.seconds = time.monotonic() - start


def run_in_guest(runs: list[Run], ended: Callable[[Run], None]) -> tuple[int, Path]:
    """Boot one guest for runs with the same needs. Returns the guest's own status and log."""
    kernel, options = str(runs[0].environment.kernel), runs[0].program.guest_options
    stem = f"{runs[0].place}-{runs[0].program.name.replace('/', '-')}"
    script, statuses, log = (LOGS / f"{stem}.{suffix}" for suffix in ("sh", "status", "log"))
    lines = [f"""
        run() {{
            limit=$1 log=$2 && shift 2
            read -r start _ </proc/uptime
            timeout -k 5 "$limit" "$@" >"$log" 2>&1
            status=$?
            read -r end _ </proc/uptime
            echo "$status $start $end" >>{shlex.quote(str(statuses))}
        }}"""]
    lines += [shlex.join(["run", str(run.program.timeout), str(run.log), *run.prepare()])
              for run in runs]
    script.write_text("\n".join(lines) + "\n")
    statuses.write_text("")

    def collect() -> None:
        for run, line in zip(runs, statuses.read_text().split("\n")[:-1]):
            if run.status is None:
                code, start, end = line.split()
                run.status, run.seconds = int(code), float(end) - float(start)
                ended(run)

    timeout = GUEST_TIMEOUT + max(run.program.timeout for run in runs)
    status = supervise(["tools/vm/run", "--kernel", kernel, "--timeout", str(timeout),
                        *options, "--", "sh", str(script)], log, 2 * timeout, collect)
    collect()
    for run in runs:
        if run.status is None:
            ended(run)
    return status, log
