# SPDX-License-Identifier: GPL-2.0
"""For tests in Python: unittest that reports as the kselftest harness does, and a few helpers."""
import argparse
import os
import resource
import subprocess
import sys
import tempfile
import unittest
from collections import Counter
from pathlib import Path
from typing import Any, Iterator, NoReturn

TOP = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PINBUF_TEST_BUILD") or TOP / "build")
PINBUF = BUILD / "pinbuf"
# Spelt as the runner spells it, or make would not match its records of dependencies.
MAKE = "make", "-sC", TOP, f"O={os.path.relpath(BUILD, TOP)}"

MAY_CHANGE_SYSTEM = os.environ.get("PINBUF_TEST_SYSTEM") == "1"
HAS_DEVICE = os.access("/dev/pinbuf", os.R_OK | os.W_OK)
GUARANTEE = "pinned" if HAS_DEVICE else "locked"

_STATUS = Path("/proc/self/status").read_text()
_HAS_IPC_LOCK = bool(int(_STATUS.split("CapEff:")[1].split()[0], 16) >> 14 & 1)
_MEMLOCK = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
CAN_PIN = HAS_DEVICE or _HAS_IPC_LOCK or _MEMLOCK == resource.RLIM_INFINITY

need_device = unittest.skipUnless(HAS_DEVICE, "needs /dev/pinbuf")
need_root = unittest.skipUnless(os.geteuid() == 0, "needs root")
need_system = unittest.skipUnless(MAY_CHANGE_SYSTEM, "needs PINBUF_TEST_SYSTEM=1")
need_locked = unittest.skipUnless(CAN_PIN, "needs a higher ulimit -l")


def without(capability: str) -> list[str]:
    """Words to put before a command so that it lacks a capability, even as root."""
    drop = ["setpriv", f"--inh-caps=-{capability}", f"--bounding-set=-{capability}"]
    return drop if os.geteuid() == 0 else []


def with_memlock(limit: int) -> list[str]:
    """Words to put before a command so that it can lock only this much."""
    return ["prlimit", f"--memlock={limit}", *without("ipc_lock")]


def run(*command: Any, status: int | None = 0, env: dict[str, str] | None = None,
        **options: Any) -> "subprocess.CompletedProcess[Any]":
    """Run a command with extra variables, and check its exit status unless that is None."""
    options = {"text": True, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    words: list[str | bytes] = [word if isinstance(word, bytes) else str(word)
                                for word in command]
    done = subprocess.run(words, env=os.environ | (env or {}), check=False, **options)
    if status is not None and done.returncode != status:
        raise AssertionError(f"{words} exited with {done.returncode}, not {status}\n"
                             f"{str(done.stdout)[-3000:]}\n{str(done.stderr)[-3000:]}")
    return done


class TestCase(unittest.TestCase):
    """Each test gets an empty directory, self.dir."""

    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory(dir=os.environ.get("PINBUF_TEST_DIR"))
        self.dir = Path(self.enterContext(directory))


def _cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from _cases(test) if isinstance(test, unittest.TestSuite) else [test]


def main() -> NoReturn:
    """Run the main module's tests: those with a NAME given as "-t NAME", or with a name that
    contains another argument; or else all."""
    parser = argparse.ArgumentParser()
    parser.add_argument("-t", dest="names", action="append", default=[])
    parser.add_argument("parts", nargs="*")
    chosen = parser.parse_args()
    suite = unittest.defaultTestLoader.loadTestsFromModule(sys.modules["__main__"])
    cases = [case for case in _cases(suite)
             if not sys.argv[1:] or any(part in case.id() for part in chosen.parts)
             or any(case.id().endswith((f".{name}", f".test_{name}")) for name in chosen.names)]
    totals: Counter[str] = Counter()
    print(f"TAP version 13\n1..{len(cases)}", flush=True)
    for number, case in enumerate(cases, 1):
        result = unittest.TestResult()
        unittest.TestSuite([case]).run(result)
        name = case.id().removeprefix("__main__.").replace(".test_", ".")
        for test, trace in result.errors + result.failures:
            print("\n".join(f"# {line}" for line in [str(test), *trace.splitlines()]))
        if not result.wasSuccessful():
            kind, line = "fail", f"not ok {number} {name}"
        elif result.skipped:
            kind, line = "skip", f"ok {number} {name} # SKIP {result.skipped[0][1]}"
        else:
            kind, line = "pass", f"ok {number} {name}"
        totals[kind] += 1
        print(line, flush=True)
    print("# Totals:", *(f"{kind}:{totals[kind]}"
                         for kind in ("pass", "fail", "xfail", "xpass", "skip", "error")))
    sys.exit(1 if totals["fail"] else 0)
