#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""pinbuf run: real programs do the same under it as without."""
import random
import re
import shutil

import tap
from tap import PINBUF, run

NUMPY = """
import hashlib, os, numpy
a = numpy.random.default_rng(1).integers(1 << 30, size=1 << 20)
a.resize(3 << 19, refcheck=False)
if not os.fork():
    a *= 2
    os._exit(0)
os.wait()
print(hashlib.sha256(numpy.sort(a) + numpy.zeros_like(a)).hexdigest())
"""
LIBC = """
from ctypes import *
c = CDLL(None, use_errno=True)
for name in "malloc", "calloc", "realloc", "memalign", "rallocx":
    getattr(c, name).restype = c_void_p
c.pinbuf_in_heap.restype = c_bool
"""
FAMILY = LIBC + """
small, pinned = c_void_p(c.malloc(1)), c_void_p(c.malloc(3 << 20))
for call, *arguments in ((c.malloc,), (c.calloc, 1), (c.memalign, 64), (c.realloc, small),
                         (c.realloc, pinned)):
    set_errno(0)
    assert not call(*arguments, 5 << 20) and get_errno() == 12
c.free(pinned)
assert c.pinbuf_in_heap(c_void_p(c.malloc(3 << 20)))
"""
JEMALLOC = LIBC + """
for size in 100, 2 << 20:
    block = c_void_p(c.malloc(size))
    assert c.pinbuf_in_heap(block) == (size > 100)
    assert c.xallocx(block, size, 0, 0) == c.sallocx(block, 0) >= size
    memset(block, 7, size)
    block = c_void_p(c.rallocx(block, size + 9000, 0x40 | 12))
    assert block.value % 4096 == 0 and string_at(block, size) == bytes([7]) * size
    assert string_at(block.value + size + 1000, 8000) == bytes(8000)
    c.sdallocx(block, size + 9000, 12)
    assert not c.pinbuf_usable_size(block)
    c.dallocx(c_void_p(c.malloc(size)), 0)
print(hasattr(c, "mallctl"))
"""
PROGRAM = "static int table[1 << 16] = { [0 ... 65535] = 7 }; int at(int i) { return table[i]; }"


def summaries(text):
    return [dict(re.findall(r"(\w+)=(\w+)", line)) for line in text.splitlines()
            if re.match(r"pinbuf\[\d+\]: blocks=", line)]


class Programs(tap.TestCase):
    def check(self, *command, pins_by_default=True):
        expected = run(*command, text=False).stdout
        self.assertTrue(expected)
        for options in [], ["--range", "1:"]:
            done = run(PINBUF, "run", "--stats", *options, "--", *command, text=False)
            self.assertEqual(done.stdout, expected)
            counts = summaries(done.stderr.decode())
            in_range = sum(int(count["blocks"]) + int(count["missed_blocks"]) for count in counts)
            self.assertGreaterEqual(in_range, 10 if options else pins_by_default, done.stderr)
            if tap.CAN_PIN:
                self.assertEqual({count["missed_blocks"] for count in counts}, {"0"})

    def lines(self):
        numbers = random.Random(1)
        path = self.dir / "lines"
        path.write_text("".join(f"{numbers.getrandbits(40)}\n" for _ in range(150000)))
        return path

    def test_numpy(self):
        self.check("/usr/bin/python3", "-c", NUMPY)

    def test_xz_on_two_threads(self):
        self.check("xz", "-T2", "-1", "--block-size=500k", "-c", self.lines())

    def test_sort(self):
        self.check("sort", "--parallel=2", self.lines())

    def test_gcc(self):
        (self.dir / "table.c").write_text(f"#include <stdio.h>\n{PROGRAM}\n")
        self.check("gcc", "-O2", "-S", "-o", "-", self.dir / "table.c", pins_by_default=False)


class Run(tap.TestCase):
    ALLOCATE = ["/usr/bin/python3", "-Sc", "for _ in range(9): bytearray(3 << 20)"]

    def test_status_and_arguments_are_the_command_s(self):
        done = run(PINBUF, "run", "sh", "-c", 'echo "$1"; exit 7', "sh", "--stats *", status=7)
        self.assertEqual((done.stdout, done.stderr), ("--stats *\n", ""))

    def test_command_that_cannot_start_is_named(self):
        self.assertIn("absent", run(PINBUF, "run", "--", "absent", status=127).stderr)
        run(PINBUF, "run", "--", self.dir, status=126)

    def test_bad_range_is_wrong_usage(self):
        for text in "", "2m", "4x:", "2m:1m", "1:2:3", "-2:":
            self.assertIn(f"--range {text}:",
                          run(PINBUF, "run", "--range", text, "true", status=2).stderr)

    def test_range_comes_from_the_option_or_else_the_environment(self):
        for options, blocks in ([], "0"), (["--range", "3m:3.5m"], "9"), (["--range=4m:"], "0"):
            done = run(PINBUF, "run", "--stats", *options, *self.ALLOCATE,
                       env={"PINBUF_PRELOAD_RANGE": "1g:"})
            self.assertEqual(summaries(done.stderr)[0]["blocks"], blocks)

    def test_can_start_switched_off(self):
        done = run(PINBUF, "run", "--stats", *self.ALLOCATE, env={"PINBUF_PRELOAD": "off"})
        self.assertEqual(summaries(done.stderr)[0]["blocks"], "0")

    def test_program_is_told_once_when_memory_runs_out(self):
        done = run(PINBUF, "run", "--stats", *self.ALLOCATE, env={"PINBUF_LIMIT": "1m"})
        self.assertEqual(done.stderr.count("going on with pageable memory"), 1)
        self.assertIn("PINBUF_LIMIT", done.stderr)
        self.assertEqual(summaries(done.stderr)[0]["missed_blocks"], "9")

    def test_strict_fails_the_allocation_instead(self):
        done = run(PINBUF, "run", "--strict", *self.ALLOCATE, env={"PINBUF_LIMIT": "1m"}, status=1)
        self.assertRegex(done.stderr, r"(?s)failing an allocation: .*PINBUF_LIMIT.*MemoryError")
        run(PINBUF, "run", "--strict", *self.ALLOCATE)

    def test_strict_covers_the_whole_family(self):
        run(PINBUF, "run", "--strict", "/usr/bin/python3", "-c", FAMILY, env={"PINBUF_LIMIT": "4m"})

    def test_summary_tells_the_pinned_share_of_resident_memory(self):
        def summary(mapped):
            code = (f"import mmap; a = bytearray(6 << 20); b = mmap.mmap(-1, {mapped} << 20, "
                    "mmap.MAP_PRIVATE | mmap.MAP_POPULATE)")
            done = run(PINBUF, "run", "--stats", "/usr/bin/python3", "-Sc", code)
            return summaries(done.stderr)[0]

        mostly_mapped = summary(100)
        self.assertEqual(mostly_mapped["missed_blocks"], "0")
        self.assertGreater(int(mostly_mapped["peak_resident_bytes"]), 100 << 20)
        self.assertIn(int(mostly_mapped["pinned_percent"]), range(4, 8))
        self.assertGreater(int(summary(1)["pinned_percent"]), 20)

    def test_jemalloc_s_own_calls_take_our_blocks_and_its_own(self):
        for preload in "libjemalloc.so.2", "":
            done = run(PINBUF, "run", "/usr/bin/python3", "-c", JEMALLOC,
                       env={"LD_PRELOAD": preload, "PINBUF_REQUIRE": "none"})
            self.assertEqual((done.stdout, done.stderr), (f"{bool(preload)}\n", ""))

    def test_threads_start_only_if_they_are_asked_for(self):
        for variables, single in ({}, True), ({"PINBUF_THREADS": "1"}, False):
            code = LIBC + "c.malloc(32 << 20); print(c_bool.in_dll(c, '__libc_single_threaded'))"
            done = run(PINBUF, "run", "/usr/bin/python3", "-c", code,
                       env={"PINBUF_REQUIRE": "none", **variables})
            self.assertEqual(done.stdout, f"c_bool({single})\n")

    def test_what_cannot_work_is_refused_at_the_start(self):
        for variables in ({"PINBUF_LIMIT": "4x"}, {"PINBUF_PRELOAD_RANGE": "4x:"},
                          {"PINBUF_REQUIRE": "pinned", "PINBUF_BACKEND": "fallback"}):
            self.assertEqual(run(PINBUF, "run", "echo", "ran", env=variables, status=1).stdout, "")

    def test_bad_range_in_the_environment_only_stops_interception(self):
        done = run("echo", "ran", env={"LD_PRELOAD": f"{tap.BUILD}/libpinbuf-preload.so",
                                       "PINBUF_PRELOAD_RANGE": "4x:"})
        self.assertEqual(done.stdout, "ran\n")
        self.assertIn("interception is off", done.stderr)

    def test_other_preloads_are_kept(self):
        done = run(PINBUF, "run", "printenv", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"})
        self.assertRegex(done.stdout, r"libpinbuf-preload\.so.*:libm\.so\.6$")

    def test_works_from_a_directory_with_a_space(self):
        home = self.dir / "a b"
        home.mkdir()
        for file in PINBUF, *tap.BUILD.glob("libpinbuf-preload.so.*"):
            shutil.copy(file, home, follow_symlinks=False)
        done = run(home / "pinbuf", "run", "--stats", *self.ALLOCATE)
        self.assertEqual(summaries(done.stderr)[0]["blocks"], "9")


if __name__ == "__main__":
    tap.main()
