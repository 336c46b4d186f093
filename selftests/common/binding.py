# SPDX-License-Identifier: GPL-2.0
"""For the tests of the Python package: the one that make built, and what they all need."""
import importlib
import os
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator

import tap

sys.path.insert(0, str(tap.BUILD / "python"))
pinbuf = importlib.import_module("pinbuf")

MIB = 1 << 20


def pattern(size: int) -> bytes:
    return random.Random(size).randbytes(size)


def seeded() -> random.Random:
    """From PINBUF_TEST_SEED, as in the tests in C."""
    wish = os.environ.get("PINBUF_TEST_SEED") or "1"
    seed = random.getrandbits(32) if wish == "random" else int(wish)
    print(f"# seed {seed}", flush=True)
    return random.Random(seed)


def python(code: str, *wrapper: object, status: int = 0,
           **variables: str) -> "subprocess.CompletedProcess[str]":
    """Run some code in a fresh process."""
    return tap.run(*wrapper, sys.executable, "-W", "always", "-c", code, status=status,
                   env={"PYTHONPATH": str(tap.BUILD / "python"), **variables})


class TestCase(tap.TestCase):
    def file(self, size: int) -> tuple[Path, bytes]:
        path, data = self.dir / "data", pattern(size)
        path.write_bytes(data)
        return path, data

    @contextmanager
    def refused(self, number: int, words: str = ".") -> Iterator[None]:
        with self.assertRaisesRegex(OSError, words) as caught:
            yield
        self.assertEqual(caught.exception.errno, number)

    def assert_eventually(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline, "it did not come true in a minute")
            time.sleep(0.001)

    def interrupt_on_alarm(self) -> None:
        previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
        self.addCleanup(signal.signal, signal.SIGALRM, previous)

    def assert_releases_gil(self, action: Callable[[], object]) -> None:
        """With no forced switches, another thread can run only if the action lets it."""
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1000)
        gate = threading.Lock()
        gate.acquire()
        other = threading.Thread(target=gate.acquire)
        other.start()
        gate.release()
        deadline = time.monotonic() + 20
        while other.is_alive() and time.monotonic() < deadline:
            action()
        self.assertFalse(other.is_alive())
