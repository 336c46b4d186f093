#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Saves in Python: parts that are made on demand, their order, and failures in the background."""
import errno
import os

import tap
from binding import MIB, TestCase, pinbuf, python


class Saves(TestCase):
    def setUp(self):
        super().setUp()
        self.path, self.nowhere = self.dir / "model", self.dir / "none/model"

    def test_parts_are_made_one_by_one_and_their_exception_comes_out(self):
        def fill(buffer):
            buffer[:] = b"x" * len(buffer)

        for save in pinbuf.save, pinbuf.save_async:
            self.path.write_bytes(b"old")
            self.assertRaises(ZeroDivisionError, save, self.path, (1, lambda buffer: 1 / 0))
            self.assertRaises(TypeError, save, self.path, (1, 2, 3))
            self.assertEqual(pinbuf.load(self.path), b"old")
            save(self.path, (2, fill), b"-", (3, fill))
            self.assertEqual(pinbuf.load(self.path), b"xx-xxx")

    def test_link_is_followed_unless_it_is_to_be_replaced(self):
        link = self.dir / "link"
        link.symlink_to(self.path)
        pinbuf.save_async(self.path, b"1", bytes(MIB))
        pinbuf.save(link, b"2")
        pinbuf.save_async(link, b"3", follow_symlinks=False).wait()
        self.assertEqual((self.path.read_bytes(), link.read_bytes()), (b"2", b"3"))

    def test_many_saves_take_no_thread_each_and_two_snapshots(self):
        heap, threads = pinbuf.Heap(), len(os.listdir("/proc/self/task"))
        for _ in range(20):
            last = pinbuf.save_async(self.path, bytes(MIB), heap=heap)
            self.assertLessEqual(heap.stats()["live_blocks"], 2)
        self.assertLessEqual(len(os.listdir("/proc/self/task")), threads + os.cpu_count())
        last.wait()

    def test_later_save_raises_a_failure_once_nobody_can_wait_for_it(self):
        failed = pinbuf.save_async(self.nowhere)
        self.assert_eventually(failed.done)
        pinbuf.save(self.path, b"1")
        del failed
        with self.refused(errno.EIO, "none/model"):
            pinbuf.save(self.path, b"2")
        self.assertEqual(self.path.read_bytes(), b"2")
        self.assertRaises(FileNotFoundError, lambda: pinbuf.save_async(self.nowhere).wait())
        pinbuf.save(self.path, b"3")

    def test_unheard_failure_is_the_exit_status_of_its_own_process_alone(self):
        done = python(f"""import multiprocessing, pinbuf
held = pinbuf.save_async({str(self.nowhere)!r})
for method, path in (("fork", {str(self.path)!r}), ("fork", {str(self.nowhere)!r}),
                     ("spawn", {str(self.nowhere)!r})):
    worker = multiprocessing.get_context(method).Process(target=pinbuf.save_async,
                                                         args=(path, b"abc"))
    worker.start(); worker.join(); print(worker.exitcode)""", status=1)
        self.assertEqual((done.stdout.split(), done.stderr.count("background failed")),
                         (["0", "1", "1"], 3))
        self.assertEqual(self.path.read_bytes(), b"abc")


if __name__ == "__main__":
    tap.main()
