#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""Python: what holds for every call, about the GIL, Ctrl-C, long lists and Python's exit."""
import errno

import tap
from binding import MIB, TestCase, pinbuf, python

# A daemon thread is in a callback when Python begins to shut down, and goes on after that.
EXIT = """
import os, sys, threading, time, pinbuf
inside, (ending, end) = threading.Event(), os.pipe()
def stall(*_):
    inside.set()
    os.read(ending, 1)
def work():
    try: {}
    finally: os.write(2, b"it went on")
class Last:
    def __del__(self, write=os.write, end=end, sleep=time.sleep, tasks=os.listdir):
        write(end, b"x")
        sleep(0.2)
        write(1, b"asleep" if str(self.id) in tasks("/proc/self/task") else b"unwound")
thread = threading.Thread(target=work, daemon=True)
thread.start()
inside.wait()
sys.last = Last()
sys.last.id = thread.native_id
"""
LONG_LISTS = """
import resource, pinbuf
many = [pinbuf.Piece("/bin/sh", 0, 1)] * (2**24 + 1)
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (64 << 20)
resource.setrlimit(resource.RLIMIT_AS, (size, size))
for call in (pinbuf.load_pieces, pinbuf.stream_pieces, lambda x: pinbuf.load_ranges("/bin/sh", x),
             lambda x: pinbuf.stream("/bin/sh", x), lambda x: pinbuf.copyv(bytearray(1), x),
             lambda x: pinbuf.Queue().copyv(bytearray(1), x),
             lambda x: pinbuf.copy_rows(bytearray(1), b"a", src_index=x)):
    for items in many, iter(many):
        try: call(items)
        except OSError as refusal: print(refusal.errno, "16777216" in refusal.strerror)
"""
COUNTING_HOOK = """
#include <pinbuf/pinbuf.h>
int PyGILState_Check(void), detached, under_gil;
static int attach(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{ return 0; }
static void detach(void *context, const struct pinbuf_region_info *region, uint64_t cookie)
{ detached++; under_gil += PyGILState_Check(); }
__attribute__((constructor)) static void add(void)
{
    struct pinbuf_hook_ops ops = { sizeof(ops), attach, detach };
    pinbuf_hook_add(pinbuf_default_heap(PINBUF_MEMORY_SHARED), &ops);
    ops.flags = PINBUF_HOOK_IN_PLACE;
    pinbuf_hook_add(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE), &ops);
}
"""
# For each drop: whether it gave memory back, under the GIL, and the Python functions that ran.
DROPS = """
import ctypes, sys, numpy, pinbuf
hook = ctypes.CDLL({!r})
detached, under_gil = (ctypes.c_int.in_dll(hook, name) for name in ("detached", "under_gil"))
def array():
    with pinbuf.numpy_allocator(): return numpy.empty(3 << 20, "uint8")
for make in (lambda: pinbuf.Buffer("3m"), lambda: pinbuf.SharedBuffer(1), array,
             lambda: numpy.from_dlpack(pinbuf.Buffer("3m")), lambda: pinbuf.pin(bytearray(1)),
             lambda: pinbuf._native.Slot(pool := pinbuf.SlotPool(1, 1), pool.acquire()),
             lambda: (fence := pinbuf.Fence(), fence.keep(pinbuf.SharedBuffer(1)))):
    made, calls = [make(), pinbuf.Heap(), pinbuf.Queue()], []
    detached.value = 0
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    made.clear()
    sys.setprofile(None)
    print(detached.value > 0, under_gil.value, calls)
"""


class Releases(TestCase):
    def test_none_holds_the_gil_or_runs_python_code_that_would_lose_ctrl_c(self):
        hook = str(self.dir / "hook.so")
        tap.run("cc", "-shared", "-fPIC", "-I", tap.TOP / "include", "-o", hook, "-xc", "-",
                "-xnone", pinbuf.library_path(), input=COUNTING_HOOK)
        done = python(DROPS.format(hook), PINBUF_IDLE_LIMIT="0")
        self.assertEqual(done.stdout, "True 0 []\n" * 7)

    def test_ctrl_c_in_a_hook_is_not_lost(self):
        def interrupt(*unused):
            raise KeyboardInterrupt

        heap = pinbuf.Heap()
        for hook in (interrupt,), (id, interrupt):
            with heap.add_hook(*hook), self.assertRaises(KeyboardInterrupt):
                try:
                    pinbuf.SharedBuffer(1, heap=heap)
                finally:
                    self.assert_eventually(lambda: True)


class Process(TestCase):
    def test_a_thread_that_meets_the_exit_leaves_its_stack_to_the_workers(self):
        path, _ = self.file(8 * MIB)
        for call in (f"pinbuf.load({str(path)!r}, progress=stall)",
                     f"pinbuf.save({str(path)!r}, bytes(8 << 20), progress=stall)",
                     "inside.set(); pinbuf.Fence().wait()"):
            done = python(EXIT.format(call))
            self.assertEqual((done.stdout, done.stderr), ("asleep", ""), call)

    def test_a_list_past_its_limit_is_refused_before_it_takes_memory(self):
        self.assertEqual(python(LONG_LISTS).stdout, f"{errno.E2BIG} True\n" * 14)

    def test_the_package_imports_no_ctypes(self):
        self.assertNotIn("ctypes", python("import sys, pinbuf; print(*sys.modules)").stdout)


if __name__ == "__main__":
    tap.main()
