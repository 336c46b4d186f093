#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""The keeper's calls in Python."""
import errno
import os
import signal
import threading

import numpy as np

import tap
from binding import TestCase, pattern, pinbuf
from keeping import start_keeper


class Keeper(TestCase):
    def setUp(self):
        super().setUp()
        self.keeper = start_keeper(self)

    def test_any_array_is_published_listed_attached_and_withdrawn(self):
        array = np.arange(1000.0)
        pinbuf.publish("é\udcff", array, tag="v1")
        [kept] = pinbuf.kept()
        self.assertEqual(kept._replace(age=0), ("é\udcff", "v1", 8000, tap.GUARANTEE, os.geteuid(),
                                                0, False, False))
        attached = np.frombuffer(pinbuf.attach(kept.name))
        pinbuf.withdraw(kept.name)
        self.assertTrue((attached == array).all() and not attached.flags.writeable)
        self.assertRaises(FileNotFoundError, pinbuf.attach, kept.name)
        self.assertRaises(ValueError, pinbuf.attach, "a\0b")

    def test_shared_buffer_is_not_copied(self):
        shared = pinbuf.SharedBuffer(3)
        pinbuf.publish("name", shared, writable=True)
        pinbuf.attach("name")[:] = b"abc"
        self.assertEqual(bytes(shared), b"abc")

    def test_writes_to_a_view_of_a_private_name_stay_in_it(self):
        pinbuf.publish("open", b"abc")
        pinbuf.publish("name", b"abc", private=True)
        view = pinbuf.attach("name", private=True, copy_on_write=True)
        view[:1] = b"x"
        self.assertEqual((view, pinbuf.attach("name")), (b"xbc", b"abc"))
        self.assertRaises(FileNotFoundError, pinbuf.attach, "open", private=True)

    def test_fill_runs_once_for_each_tag_and_its_exception_comes_out(self):
        tags = []

        def attach(tag):
            def fill(buffer):
                tags.append(tag)
                buffer[:] = pattern(10 * tag)[:10]
                1 / (tag - 3)
            return pinbuf.attach("name", tag=str(tag), size=10, fill=fill)

        self.assertEqual([attach(tag) for tag in (1, 1, 2)],
                         [pattern(n)[:10] for n in (10, 10, 20)])
        self.assertRaises(ZeroDivisionError, attach, 3)
        self.assertRaises(FileNotFoundError, pinbuf.attach, "name", timeout=60)
        self.assertEqual(tags, [1, 2, 3])

    def test_wait_for_a_filler_ends_by_timeout_and_by_ctrl_c_but_by_no_other_signal(self):
        filling, finish = threading.Event(), threading.Event()
        filler = threading.Thread(target=lambda: pinbuf.attach(
            "name", size=1, fill=lambda buffer: (filling.set(), finish.wait())))
        filler.start()
        self.addCleanup(filler.join)
        self.addCleanup(finish.set)
        self.addCleanup(signal.setitimer, signal.ITIMER_REAL, 0)
        filling.wait()
        self.assertTrue(pinbuf.kept()[0].filling)

        self.interrupt_on_alarm()
        with self.assertRaises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            pinbuf.attach("name")
        signal.signal(signal.SIGALRM, lambda *unused: None)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        with self.refused(errno.ETIMEDOUT):
            pinbuf.attach("name", timeout=0.1)
        signal.setitimer(signal.ITIMER_REAL, 0)
        filler_named = f"process {os.getpid()} of user {os.geteuid()}"
        with self.assertLogs("pinbuf") as logs, self.refused(errno.ETIMEDOUT, filler_named):
            pinbuf.attach("name", timeout=4)
        self.assertIn(filler_named, logs.output[0])

    def test_without_a_keeper_the_error_says_how_to_start_one(self):
        self.keeper.kill()
        self.keeper.wait()
        self.assertRaisesRegex(ConnectionRefusedError, "pinbuf keep", pinbuf.kept)


if __name__ == "__main__":
    tap.main()
