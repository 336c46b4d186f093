#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""tools/vm/run passes a command through faithfully, and is never green after a kernel fault.

selftest: where=packaging timeout=1800
"""
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import tap

RUN = tap.TOP / "tools/vm/run"
GUEST_FAILED = 125
SMALL = ["--memory", "384M", "--cpus", "1", "--hardware", "none"]


def plant(fault: str) -> str:
    return f'insmod "$PINBUF_TEST_MODULES/pinbuf_faulty.ko" fault={fault}'


def failure_of(script: str, *options: str) -> "subprocess.CompletedProcess[Any]":
    """The script itself succeeds, so only the runner can turn the run red."""
    return tap.run(RUN, *SMALL, *options, "--", "sh", "-c", f"echo started\n{script}\nexit 0",
                   status=GUEST_FAILED)


class Passing(tap.TestCase):
    def test_arguments_variables_streams_files_and_status_come_through(self) -> None:
        words = [b"", b"two words", b"it's", b'"$HOME" `id` \\', b"line\n", b"\xff*", b"--help"]
        script = """
            printf '%s\\0' "$@" "$PINBUF_WORD" "$UNRELATED" "$PWD"
            cat bytes >/dev/stderr
            cat bytes >&2
            echo kept >result
            echo lost >"$PINBUF_ELSEWHERE/result"
            touch /usr/result 2>/dev/null || exit 42"""
        work = self.dir / "it's, a folder"
        work.mkdir()
        noise = bytes(range(256)) * 1024
        (work / "bytes").write_bytes(noise)
        elsewhere = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/tmp")))
        # Or a stale build would print on standard error.
        tap.run("make", "-s", "-C", tap.TOP, "all", "module")

        done = tap.run(RUN, *SMALL, "--", "sh", "-c", script, "sh", *words, status=42, cwd=work,
                       text=False, env={"PINBUF_WORD": "a 'b'\nc", "UNRELATED": "x",
                                        "PINBUF_ELSEWHERE": str(elsewhere)})
        self.assertEqual(done.stdout.split(b"\0"),
                         [*words, b"a 'b'\nc", b"", bytes(work.resolve()), b""])
        self.assertTrue(done.stderr == 2 * noise, done.stderr[:500])
        self.assertEqual((work / "result").read_text(), "kept\n")
        self.assertEqual(list(elsewhere.iterdir()), [])

    def test_wrong_usage_is_named(self) -> None:
        for words, message in ((["--kernel", "5.4", "--", "true"], "--kernel cannot be '5.4'"),
                               (["--timeout=0", "true"], "--timeout cannot be '0'"),
                               (["--memory"], "--memory needs a value"),
                               (["--fast", "true"], "unknown option --fast"),
                               (["--"], "no command")):
            self.assertIn(message, tap.run(RUN, *words, status=2).stderr)


class Failing(tap.TestCase):
    def test_a_warning_fails_the_run(self) -> None:
        self.assertRegex(failure_of(plant("warning")).stderr,
                         "(?s)planted warning.*the kernel reported a fault")

    def test_a_deprecation_notice_fails_the_run(self) -> None:
        self.assertRegex(failure_of(plant("deprecation"), "--kernel", "newest").stderr,
                         "(?s)a deprecated interface.*pinbuf uses something deprecated")

    def test_a_kernel_that_cannot_be_fetched_fails_the_run(self) -> None:
        done = tap.run(RUN, "--kernel", "newest", "--", "true", status=GUEST_FAILED, env={
            "PINBUF_CACHE": str(self.dir), "PINBUF_MIRROR": f"file:{self.dir}/no-mirror"})
        self.assertRegex(done.stderr, "(?s)cannot get the list of.*cannot get the kernel")

    def test_an_oops_fails_the_run(self) -> None:
        self.assertRegex(failure_of(plant("oops"), "--kernel", "6.1").stderr,
                         "(?s)NULL pointer dereference.*the kernel reported a fault")

    def test_a_hang_fails_the_run(self) -> None:
        # The limit grows until the guest gets as far as the hang, however busy the host is.
        for seconds in (15, 45, 135):
            done = failure_of(plant("hang"), "--timeout", str(seconds))
            self.assertIn("the guest hung", done.stderr)
            if done.stdout:
                break
        self.assertEqual(done.stdout, "started\n")

    def test_a_leaked_region_fails_the_run(self) -> None:
        # Perl is on every Debian system, and starts quickly. System call 9 is mmap().
        holder = ('open D, "+</dev/pinbuf"; syscall(9, 0, 4096, 3, 1, fileno(D), 0);'
                  "fork or sleep")
        self.assertRegex(failure_of(f"perl -e '{holder}'").stderr,
                         "leaked: total_bytes=4096 regions=1")

    def test_a_failed_rmmod_fails_the_run(self) -> None:
        self.assertIn("rmmod failed", failure_of(plant("hold")).stderr)


if os.environ.get("PINBUF_TEST_DEEP"):
    class DebugKernel(tap.TestCase):
        def test_a_leak_of_kernel_memory_fails_the_run(self) -> None:
            self.assertRegex(failure_of(plant("leak"), "--kernel", "debug").stderr,
                             "(?s)kmemleak found leaks.*size 128")

        def test_a_use_after_free_fails_the_run(self) -> None:
            self.assertRegex(failure_of(plant("use-after-free"), "--kernel", "debug").stderr,
                             "(?s)KASAN: slab-use-after-free.*the kernel reported a fault")


tap.main()
