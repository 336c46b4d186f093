#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Python: hooks, and pinning in place."""
import contextlib
import errno
import io
import os
import threading

import numpy
import tap
from binding import MIB, TestCase, pinbuf, python

BY_CTYPES = """
import numpy, pinbuf
from ctypes import *
library = CDLL(pinbuf.library_path())
Attach = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)
Detach = CFUNCTYPE(None, c_void_p, c_void_p, c_uint64)
class Ops(Structure):
    _fields_ = [("size", c_size_t), ("attach", Attach), ("detach", Detach), ("rest", c_uint64 * 2)]
ops = Ops(sizeof(Ops), Attach(lambda *_: 0), Detach(lambda *_: None))
library.pinbuf_default_heap.restype = c_void_p
for memory in 1, 2:
    assert library.pinbuf_hook_add(c_void_p(library.pinbuf_default_heap(memory)), byref(ops))
with pinbuf.numpy_allocator():
    kept = {}
"""
ON_GPU = """
import pinbuf
from ctypes import *
heap, cuda = pinbuf.Heap(), CDLL("libcuda.so.1")
heap.register_gpu()
heap.register_gpu("cuda")
print(*(not cuda.cuPointerGetAttribute(byref(c_uint()), 2, c_void_p(buffer.address))
        for buffer in (pinbuf.Buffer(1, heap=heap), pinbuf.Buffer(1))))
"""


class Hooks(TestCase):
    def test_each_region_is_attached_and_detached_once(self):
        heap, live = pinbuf.Heap(), set()
        early = pinbuf.Buffer(10, heap=heap)
        with heap.add_hook(lambda region: live.add(region) or [region],
                           lambda region, cookie: live.remove(cookie[0])) as hook:
            late = pinbuf.Buffer("3m", heap=heap)
            self.assertEqual(len(live), 2)
            for buffer in early, late:
                region, = hook.cookie(buffer)
                self.assertIn(buffer.address, range(region.address, region.address + region.size))
                self.assertEqual((region.guarantee, region.readonly), (tap.GUARANTEE, False))
            del late, buffer
            heap.trim()
            self.assertEqual(len(live), 1)
            self.assertRaises(FileNotFoundError, hook.cookie, b"elsewhere")
        self.assertFalse(live)
        hook.remove()
        self.assertRaisesRegex(ValueError, "removed", hook.cookie, early)

    def test_an_exception_in_attach_fails_the_allocation(self):
        def refuse(region):
            raise OSError(errno.EDQUOT, "no more")

        heap = pinbuf.Heap()
        with heap.add_hook(refuse), self.refused(errno.EDQUOT, "hook"):
            pinbuf.Buffer(1, heap=heap)
        with heap.add_hook(lambda region: 1 / 0), self.refused(errno.EIO, "hook"):
            with contextlib.redirect_stderr(io.StringIO()) as told:
                pinbuf.Buffer(1, heap=heap)
        self.assertIn("ZeroDivisionError", told.getvalue())

    def test_detach_leaves_an_exception_that_is_unwinding(self):
        heap, gone = pinbuf.Heap(), []
        with heap.add_hook(id, lambda region, cookie: gone.append(region)):
            with self.assertRaises(ZeroDivisionError):
                print(pinbuf.SharedBuffer(1, heap=heap), 1 / 0)
            self.assertEqual(len(gone), 1)

    def test_threads_make_arrays_under_a_hook(self):
        def churn():
            with pinbuf.numpy_allocator():
                sums.extend(numpy.ones(MIB, "uint8").sum() + 0 * pinbuf.trim() for _ in range(20))

        sums, threads = [], [threading.Thread(target=churn) for _ in range(2)]
        with pinbuf.Heap.default(private=True).add_hook(lambda region: os.sched_yield()):
            for step in threading.Thread.start, threading.Thread.join:
                list(map(step, threads))
        self.assertEqual(sums, [MIB] * 40)

    def test_a_hook_that_pins_needs_no_locked_memory(self):
        done = python("import pinbuf; pinbuf.Heap.default().add_hook(id, lambda *_: print('off'),"
                      "pins=True); kept = pinbuf.Buffer('32m'); print(kept.guarantee)",
                      *tap.with_memlock(8 * MIB), PINBUF_BACKEND="fallback")
        self.assertEqual((done.stdout, done.stderr), ("pinned\noff\n", ""))

    def test_exit_is_clean_under_a_hook_from_ctypes(self):
        for kept in ("pinbuf.Buffer('3m')", "numpy.ones(3 << 20, 'uint8')",
                     "numpy.from_dlpack(pinbuf.SlotPool('1m', 2).buffer)",
                     "pinbuf.stream('/bin/sh')"):
            with self.subTest(kept):
                self.assertEqual(python(BY_CTYPES.format(kept), PINBUF_IDLE_LIMIT="0").stderr, "")

    def test_python_cannot_hook_its_own_malloc(self):
        done = python("import pinbuf; pinbuf.Heap.default(private=True).add_hook(id)",
                      tap.PINBUF, "run", "--", status=1)
        self.assertIn("write the hook in C", done.stderr)

    def test_a_heap_is_registered_with_the_stand_in_for_a_gpu(self):
        standin = {"LD_LIBRARY_PATH": str(tap.BUILD / "selftests/standin"),
                   "HIP_VISIBLE_DEVICES": ""}
        self.assertEqual(python(ON_GPU, CUDA_VISIBLE_DEVICES="0", **standin).stdout, "True False\n")
        self.assertIn(f"[Errno {errno.ENODEV}]",
                      python(ON_GPU, CUDA_VISIBLE_DEVICES="", status=1, **standin).stderr)
        self.assertRaisesRegex(ValueError, "cuda", pinbuf.Heap().register_gpu, "tpu")


class Pins(TestCase):
    def test_an_array_is_pinned_until_its_last_pin_goes(self):
        array = numpy.ones((100, 1000))
        with pinbuf.pin(array):
            other = pinbuf.pin(array.T)
        block = pinbuf.lookup(array)
        self.assertEqual((block.kind, block.guarantee), ("pin", tap.GUARANTEE))
        del other
        self.assertIsNone(pinbuf.lookup(array))

    def test_a_hook_may_hear_of_pins(self):
        array, heard = numpy.ones(1000), []
        with pinbuf.Heap.default(private=True).add_hook(heard.append, in_place=True):
            pinbuf.pin(array).close()
        self.assertEqual(heard[-1][:2], (array.ctypes.data, array.nbytes))

    def test_pinned_bytes_cannot_be_resized(self):
        data = bytearray(10000)
        with pinbuf.pin(data), pinbuf.pin(b""):
            self.assertRaises(BufferError, data.clear)
        data.clear()
        self.assertRaisesRegex(BufferError, "gaps", pinbuf.pin, numpy.ones(10)[::2])


if __name__ == "__main__":
    tap.main()
