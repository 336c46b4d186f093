#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Python: queues and fences."""
import asyncio
import errno
import os
import select
import signal
import threading
import weakref

import numpy
import tap
from binding import MIB, TestCase, pattern, pinbuf, python


class Queues(TestCase):
    def test_copies_run_in_order_behind_a_fence(self):
        image = numpy.arange(12, dtype="int32").reshape(3, 4)
        middle, halves = pinbuf.Buffer(48), [bytearray(20), bytearray(28)]
        gate = pinbuf.Fence()
        with pinbuf.Queue() as queue:
            first = queue.copy(middle, image.T, after=gate)
            second = queue.copyv(halves, middle)
            self.assertRaises(TimeoutError, second.wait, 0.01)
            self.assertRaises(TimeoutError, queue.wait, 0)
            self.assertEqual((first.done(), middle), (False, bytes(48)))
            gate.signal()
        self.assertTrue(second.done())
        self.assertEqual(b"".join(halves), image.T.tobytes())

    def test_empty_and_bad_copies(self):
        queue = pinbuf.Queue()
        queue.copy(numpy.empty((0, 3)), numpy.empty((0, 3))).wait()
        queue.copyv([], []).wait()
        self.assertRaisesRegex(ValueError, "3 bytes", queue.copy, bytearray(3), b"ab")
        self.assertRaises(BufferError, queue.copy, b"ab", b"ab")
        self.assertRaises(ValueError, queue.wait, -1)

    def test_a_failure_passes_down_and_writes_nothing(self):
        queue, gate, dst = pinbuf.Queue(), pinbuf.Fence(), bytearray(2)
        copy = queue.copy(dst, b"ab", after=gate)
        gate.signal(errno.ENOSPC)
        for waited in gate, copy, queue:
            with self.refused(errno.ENOSPC):
                waited.wait()
        self.assertEqual(dst, bytes(2))
        with self.refused(errno.EALREADY):
            gate.signal()

    def test_arrays_are_held_until_the_end_even_with_no_queue_left(self):
        gate, dst, src = pinbuf.Fence(), bytearray(MIB), numpy.full(MIB, 7, "uint8")
        alive = weakref.ref(src)
        copy = pinbuf.Queue().copy(dst, src, after=gate)
        del src
        self.assertIsNotNone(alive())
        self.assertRaises(BufferError, dst.clear)
        gate.signal()
        copy.wait()
        self.assertEqual((alive(), dst), (None, b"\7" * MIB))
        dst.clear()

    def test_a_stream_gets_its_buffers_back_from_a_queue(self):
        path, data = self.file(MIB)
        dst = memoryview(bytearray(MIB))
        with pinbuf.Queue() as queue:
            for chunk in pinbuf.stream(path, buffers=2, buffer_size="64k", timeout=60):
                queue.copy(dst[chunk.file_offset:][:len(chunk.buffer)], chunk.buffer)
        self.assertEqual(dst, data)

    def test_threads_share_a_queue(self):
        queue, data = pinbuf.Queue(), pattern(4000)
        copies = [bytearray(4000) for _ in range(4)]

        def copy(dst):
            for start in range(0, 4000, 20):
                queue.copy(memoryview(dst)[start:start + 20], data[start:start + 20]).done()

        threads = [threading.Thread(target=copy, args=(dst,)) for dst in copies]
        for step in threading.Thread.start, threading.Thread.join:
            list(map(step, threads))
        queue.wait()
        self.assertEqual(copies, [data] * 4)
        for dst in copies:
            dst.clear()

    def test_exit_with_copies_pending_is_clean(self):
        done = python("import pinbuf; queue, gate = pinbuf.Queue(), pinbuf.Fence()\n"
                      "dst, src = bytearray(64 << 20), bytes(64 << 20)\n"
                      "for _ in range(50): queue.copy(dst, src)\n"
                      "queue.copy(dst, src, after=gate)")
        self.assertEqual(done.stderr, "")


class Fences(TestCase):
    def test_tasks_await_one_fence_and_may_give_up(self):
        async def main():
            fence, dst = pinbuf.Fence(), bytearray(2)
            copy = pinbuf.Queue().copy(dst, b"ab", after=fence)
            tasks = [asyncio.ensure_future(each) for each in (fence, fence, copy)]
            with self.assertRaises(asyncio.TimeoutError):
                await asyncio.wait_for(fence, 0.01)
            self.assertFalse(any(task.done() for task in tasks))
            threading.Thread(target=fence.signal).start()
            await asyncio.gather(*tasks)
            self.assertEqual(dst, b"ab")

            fence = pinbuf.Fence()
            asyncio.get_running_loop().call_soon(fence.signal, errno.EIO)
            with self.refused(errno.EIO):
                await fence

        before = os.listdir("/proc/self/fd")
        asyncio.run(main())
        # The thread that ended a fence may not have let go of it yet.
        self.assert_eventually(lambda: len(os.listdir("/proc/self/fd")) == len(before))

    def test_a_fence_keeps_a_buffer_and_wakes_select(self):
        fence, buffer = pinbuf.Fence(), pinbuf.Buffer(100)
        address = buffer.address
        fence.keep(buffer)
        del buffer
        self.assertTrue(pinbuf.lookup(address))
        self.assertFalse(select.select([fence], [], [], 0)[0])
        fence.signal()
        self.assertIsNone(pinbuf.lookup(address))
        self.assertTrue(select.select([fence], [], [], 0)[0])

    def test_ctrl_c_ends_a_wait(self):
        self.interrupt_on_alarm()
        with self.assertRaises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            pinbuf.Fence().wait()


if __name__ == "__main__":
    tap.main()
