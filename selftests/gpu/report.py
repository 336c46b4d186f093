# SPDX-License-Identifier: GPL-2.0
"""make check-gpu: each step in a process of its own, so that none stops the next.

usage: report.py FOLDER POOL_MIB, from the top of the tree. The other sizes follow the pool's.
"""
import contextlib
import functools
import importlib
import os
import platform
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

Step = tuple[str, Callable[[], object]]

# In seconds: for all steps together, for one, and what each leaves to every later one.
TOTAL, LONGEST, SPARED = 450, 120, 10


def run(*command: object, stdout: int | None = None) -> None:
    if status := subprocess.run(list(map(str, command)), stdout=stdout, check=False).returncode:
        sys.exit(f"the status is {status}")


def describe_machine() -> None:
    print(platform.platform(), f"{os.cpu_count()} CPUs, Python {platform.python_version()}")
    print("ulimit -l:", resource.getrlimit(resource.RLIMIT_MEMLOCK)[0])
    for command in ("cc --version | head -1", "git describe --always --dirty",
                    "grep Mem /proc/meminfo", "dmesg | grep gVisor",
                    "df -hT /dev/shm . | tr -s ' ' | cut -d ' ' -f 2-5",
                    "nvidia-smi --format=csv --query-gpu=name,driver_version,pcie.link.gen.max"):
        subprocess.run(command, shell=True, stderr=subprocess.DEVNULL, check=False)


def be_step(work: Callable[[], object], output: int) -> NoReturn:
    status = 1
    try:
        os.setpgid(0, 0)
        for stream in sys.stdout, sys.stderr:
            os.dup2(output, stream.fileno())
        work()
        status = 0
    except SystemExit as ending:
        print(ending)
    except BaseException as error:
        traceback.print_exc()
        if hasattr(error, "error_code"):
            print("CUDA's error is", error.error_code)
    finally:
        os._exit(status)


def attempt(work: Callable[[], object], seconds: float) -> tuple[str, str]:
    """The verdict, and what the step has printed."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        deadline = time.monotonic() + seconds
        child = os.fork() or be_step(work, output.fileno())
        try:
            while not (ended := os.waitpid(child, os.WNOHANG))[0] and time.monotonic() < deadline:
                time.sleep(0.02)
        finally:
            # With its workers. One that is stuck in the driver may never end, so do not wait.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(ended[1])
        output.seek(0)
        return ("FAILED (out of time)" if not ended[0] else f"FAILED (signal {-status})"
                if status < 0 else "FAILED" if status else "ok"), output.read()


class Report:
    def __init__(self, path: Path) -> None:
        self.file = path.open("w", buffering=1)
        self.deadline = time.monotonic() + TOTAL
        self.failures = self.steps = 0

    def write(self, text: str) -> None:
        for stream in sys.stdout, self.file:
            print(text.replace(f"{os.getcwd()}/", ""), file=stream)

    def take(self, steps: list[Step], more: int = 0) -> None:
        for number, (title, work) in enumerate(steps, 1):
            start, later = time.monotonic(), len(steps) - number + more
            verdict, output = attempt(work, min(LONGEST, self.deadline - start - SPARED * later))
            self.steps += 1
            self.failures += verdict != "ok"
            self.write("\n    ".join([f"{verdict}: {title} ({time.monotonic() - start:.0f} s)",
                                      *output.splitlines()[-60:]]))


def main(folder: Path, pool_mib: int) -> None:
    sys.stdout = open(sys.stdout.fileno(), "w", buffering=1, closefd=False)
    for name in "PINBUF_REGISTER", "MAKEFLAGS":
        os.environ.pop(name, None)
    build, files = folder / str(sys.implementation.cache_tag), folder / "files"
    files.mkdir(parents=True, exist_ok=True)
    report, check = Report(folder / "report.txt"), build / "selftests/gpu/check"
    make = functools.partial(run, "make", "-k", f"-j{os.cpu_count()}", f"O={build}",
                             stdout=subprocess.DEVNULL)
    small = f"{max(1, pool_mib // 32)}m"

    report.take([
        ("the machine", describe_machine),
        ("the library builds", lambda: make("all", check)),
        ("the Python package builds", lambda: make("python", f"PYTHON={sys.executable}")),
        ("pinbuf doctor", lambda: subprocess.run([build / "pinbuf", "doctor"], check=False)),
        ("the driver", lambda: run(check, "driver", small)),
        ("a block is registered until a trim", lambda: run(check, "block", small)),
        ("a shared buffer is registered", lambda: run(check, "buffer", small)),
        ("memory that is pinned in place is registered", lambda: run(check, "pin", small)),
        ("a fence keeps blocks under pending copies", lambda: run(check, "reuse", small)),
        ("timing: transfers", lambda: run(check, "transfers", small)),
        ("timing: a pool", lambda: run(check, "pool", f"{pool_mib}m")),
    ], more=20)

    # Once for all the steps, since it is slow. Importing torch does not start CUDA.
    sys.path.insert(0, str(build.resolve() / "python"))
    try:
        checks = importlib.import_module("torch_checks")
        steps = checks.steps(build / "pinbuf", files, pool_mib // 4)
    except Exception:
        steps = [("torch and pinbuf import", functools.partial(sys.exit, traceback.format_exc()))]
    report.take(steps)
    shutil.rmtree(files)
    report.write(f"{report.failures} of {report.steps} steps failed.")
    print(f"Please send us {report.file.name}, whatever it says.")
    sys.exit(report.failures > 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
