#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Python: buffers across processes."""
import errno
import gc
import multiprocessing
import os
import pickle
import signal
import socket

import tap
from binding import TestCase, pinbuf


def write(argument, messages):
    argument[:] = b"arg"
    messages.get()[:] = b"msg"
    messages.get()[:] = b"own"


class Sharing(TestCase):
    def pair(self):
        return map(self.enterContext, socket.socketpair())

    def test_shared_under_every_start_method(self):
        for method in multiprocessing.get_all_start_methods():
            context = multiprocessing.get_context(method)
            buffer, plain, messages = pinbuf.SharedBuffer(8), pinbuf.Buffer(3), context.Queue()
            worker = context.Process(target=write, args=(buffer[1:4], messages))
            worker.start()
            messages.put(buffer[5:])
            messages.put(plain)
            worker.join()
            self.assertEqual((worker.exitcode, buffer, plain), (0, b"\0arg\0msg", bytes(3)), method)

    def test_starting_a_process_leaks_no_descriptor(self):
        def descriptors_after_a_start():
            worker = multiprocessing.get_context("spawn").Process(
                target=len, args=(pinbuf.SharedBuffer(0),))
            worker.start()
            worker.join()
            self.assertEqual(worker.exitcode, 0)
            worker.close()
            gc.collect()
            return len(os.listdir("/proc/self/fd"))

        self.assertGreaterEqual(descriptors_after_a_start(), descriptors_after_a_start())

    def test_pickle_copies(self):
        buffer = pinbuf.SharedBuffer.copy_of(b"abc")
        copy = pickle.loads(pickle.dumps(buffer))
        buffer[0] = 0
        self.assertEqual((type(copy), copy), (pinbuf.Buffer, b"abc"))

    def test_send_and_receive(self):
        left, right = self.pair()
        buffer = pinbuf.SharedBuffer.copy_of(b"hello")
        pinbuf.send(left, buffer[1:], tag=2**64 - 1)
        part, tag = pinbuf.receive(right)
        part[0] = ord("u")
        self.assertEqual((buffer, tag, part.guarantee), (b"hullo", 2**64 - 1, tap.GUARANTEE))
        pinbuf.send(right.fileno(), part, readonly=True)
        again, _ = pinbuf.receive(left.fileno())
        self.assertEqual((again, again.readonly), (b"ullo", True))

    def test_refusals(self):
        left, right = self.pair()
        with self.refused(errno.EINVAL, "SharedBuffer"):
            pinbuf.send(left, pinbuf.Buffer(1))
        self.assertRaises(TypeError, pinbuf.send, left, b"bytes")
        self.assertRaises(ValueError, pinbuf.send, left, pinbuf.SharedBuffer(1), tag=-1)
        pinbuf.send(left, pinbuf.SharedBuffer("1m"))
        with self.refused(errno.EFBIG):
            pinbuf.receive(right, max_size="64k")
        left.close()
        self.assertRaises(BrokenPipeError, pinbuf.receive, right)

    def test_waiting_follows_the_socket(self):
        left, right = self.pair()
        self.interrupt_on_alarm()
        with self.assertRaises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            pinbuf.receive(right)
        right.settimeout(0)
        self.assertRaises(BlockingIOError, pinbuf.receive, right)
        right.settimeout(0.01)
        self.assertRaises(TimeoutError, pinbuf.receive, right)
        right.settimeout(60)
        signal.signal(signal.SIGALRM, lambda *_: pinbuf.send(left, pinbuf.SharedBuffer(1), tag=5))
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        self.assertEqual(pinbuf.receive(right)[1], 5)


if __name__ == "__main__":
    tap.main()
