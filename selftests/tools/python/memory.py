#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Which memory the package gives: heaps, the fallback for tensors, and "pinbuf run"."""
import errno
import gc
import os

import tap
from binding import MIB, TestCase, pinbuf, python

TENSORS = """
import pinbuf
from pinbuf._memory import best, warn_if_pageable
def allocate(size):
    warn_if_pageable(buffer := best(lambda heap: pinbuf.Buffer(size, heap=heap)))
    return buffer
{}
print(*(allocate(size).guarantee for size in (100, 32 << 20, 64 << 20)))
"""


def tensors(first="", **options):
    return python(TENSORS.format(first), *tap.with_memlock(8 * MIB), PINBUF_BACKEND="fallback",
                  **options)


class Memory(TestCase):
    def test_tensors_fall_back_with_one_warning(self):
        done = tensors()
        self.assertEqual(done.stdout, "locked pageable pageable\n")
        self.assertEqual(done.stderr.count("RuntimeWarning"), 1)

    def test_a_requirement_is_obeyed_in_silence(self):
        self.assertEqual(tensors(PINBUF_REQUIRE="none").stderr, "")
        for done in (tensors(PINBUF_REQUIRE="locked", status=1),
                     tensors("pinbuf.set_require('locked')", status=1)):
            self.assertIn(f"[Errno {errno.ENOMEM}]", done.stderr)
            self.assertNotIn("Warning", done.stderr)

    def test_only_the_call_that_was_refused_takes_pageable_memory(self):
        done = tensors("print(allocate(32 << 20).guarantee); pinbuf.Buffer('16m')", status=1)
        self.assertEqual(done.stdout, "pageable\n")
        self.assertRegex(done.stderr, "OSError.*ulimit -l")

    def test_a_heap_has_its_own_limit_and_statistics(self):
        heap = pinbuf.Heap("mine", limit="2m")
        buffer = pinbuf.Buffer.copy_of(b"hello", heap=heap)
        self.assertEqual((heap.stats()["name"], heap.stats()["live_bytes"]), ("mine", 5))
        with self.refused(errno.ENOMEM, "heap's limit"):
            pinbuf.Buffer("3m", heap=heap)
        del buffer
        self.assertGreater(heap.trim(), 0)
        heap.reserve("1m")
        self.assertGreaterEqual(heap.stats()["held_bytes"], MIB)
        with self.assertRaisesRegex(TypeError, "pinbuf.Heap"):
            pinbuf.Buffer(1, heap=1)

    def test_buffers_outlive_their_heap(self):
        buffer = pinbuf.Buffer.copy_of(b"hello", heap=pinbuf.Heap("brief"))
        gc.collect()
        self.assertEqual(buffer, b"hello")
        del buffer
        self.assertNotIn("brief", [heap["name"] for heap in pinbuf.stats()["heaps"]])

    def test_a_child_writes_to_shared_memory_only(self):
        shared, private = (pinbuf.Buffer(1, heap=pinbuf.Heap(private=private))
                           for private in (False, True))
        if not (child := os.fork()):
            shared[0] = private[0] = 1
            os._exit(0)
        os.waitpid(child, 0)
        self.assertEqual((shared[0], private[0]), (1, 0))

    def test_pinbuf_run_and_the_package_have_one_heap(self):
        done = python("import numpy, pinbuf; array = numpy.ones(3 << 20, 'uint8');"
                      "print(pinbuf.lookup(array).size, pinbuf.stats()['live_bytes'] >= 3 << 20)",
                      tap.PINBUF, "run", "--")
        self.assertEqual(done.stdout, f"{3 * MIB} True\n")

    def test_room_names_its_limit_and_can_be_had(self):
        done = python("import pinbuf; room = pinbuf.room(); pinbuf.Buffer(room.bytes // 2)\n"
                      "print(0 < room.bytes <= 8 << 20 < room.memory_bytes, room.limited_by)",
                      *tap.with_memlock(8 * MIB), PINBUF_BACKEND="fallback")
        self.assertRegex(done.stdout, "True .*(ulimit -l|MEMLOCK)")

    def test_the_package_needs_no_static_tls(self):
        """Other libraries may have used up the loader's reserve of it."""
        libraries = list((tap.BUILD / "python/pinbuf").glob("*.so"))
        self.assertEqual(len(libraries), 2)
        self.assertNotIn("STATIC_TLS", tap.run("readelf", "--dynamic", *libraries).stdout)

    def test_importing_the_package_imports_no_framework(self):
        done = python("import sys, pinbuf; print(*sys.modules)")
        self.assertFalse({"numpy", "torch", "safetensors", "asyncio"} & set(done.stdout.split()))


if __name__ == "__main__":
    tap.main()
