#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Python: slot pools, in one process and through multiprocessing."""
import errno
import multiprocessing
import os
import pickle
import sys
import threading

import tap
from binding import TestCase, pinbuf

PATIENCE = 60


class OneProcess(TestCase):
    @tap.need_locked
    def test_slots_have_the_guarantee(self):
        self.assertEqual(pinbuf.SlotPool("4k", 2)[1].guarantee, tap.GUARANTEE)

    def test_slots_are_apart_and_outlive_the_pool(self):
        with pinbuf.SlotPool(100, 3, name="frames", alignment=256) as pool:
            slots = sorted(pool.acquire() for _ in range(3))
            self.assertEqual((slots, len(pool), pool.free, pool.stride), ([0, 1, 2], 3, 0, 256))
            pinbuf.fill(pool[1], b"x")
            whole, middle = pool.buffer, pool[1]
        self.assertEqual(middle, b"x" * 100)
        self.assertEqual((bytes(whole).index(b"x"), bytes(whole).count(b"x")), (256, 100))
        for use in (pool.acquire, pool.fileno, lambda: pool[0], lambda: pool.release(0)):
            self.assertRaisesRegex(ValueError, "closed", use)

    def test_acquire_waits_for_a_release_or_times_out(self):
        pool = pinbuf.SlotPool(1, 1)
        slot = pool.acquire(0)
        self.assertRaisesRegex(TimeoutError, "larger pool", pool.acquire, timeout=0.06)
        threading.Timer(0.1, pool.release, [slot]).start()
        self.assertEqual(pool.acquire(), slot)
        threading.Timer(0.05, pool.close).start()
        self.assertRaisesRegex(ValueError, "closed", pool.acquire)

    def test_misuse_is_refused(self):
        pool = pinbuf.SlotPool(1, 2)
        self.assertRaises(PermissionError, pool.release, 0)
        ticket = pool.offer(pool.acquire())
        pool.claim(ticket)
        with self.refused(errno.ESTALE):
            pool.claim(ticket)
        with self.refused(errno.EINVAL):
            pinbuf.SlotPool(0, 1)
        with self.refused(errno.EBADF), open(os.devnull) as file:
            pinbuf.SlotPool.from_fd(file.fileno())
        for slot in (-1, 2):
            self.assertRaisesRegex(IndexError, "0 to 1", pool.__getitem__, slot)
        for timeout in (-1, float("nan")):
            self.assertRaisesRegex(ValueError, "timeout", pool.acquire, timeout)
        self.assertRaisesRegex(TypeError, "multiprocessing", pickle.dumps, pool)

    def test_dropped_pool_leaves_no_descriptor_or_memory(self):
        def use_one():
            pool = pinbuf.SlotPool("1m", 2)
            pinbuf.SlotPool.from_fd(pool.fileno()).acquire()
            self.assertEqual(pool.free, 2)
            return len(os.listdir("/proc/self/fd")), pinbuf.stats()["held_bytes"]

        self.assertEqual(use_one(), use_one())


def produce(pool, tickets, numbers):
    for number in numbers:
        slot = pool.acquire(PATIENCE)
        pinbuf.fill(pool[slot], bytes([number]))
        tickets.put((number, pool.offer(slot)))


def take_and_die(pool):
    pool.acquire()
    os._exit(0)


def fill_one(pool, number):
    slot = pool.acquire(PATIENCE)
    pinbuf.fill(pool[slot], bytes([number]))
    return pool, number, pool.offer(slot)


class Workers:
    def start(self, function, *arguments):
        worker = self.context.Process(target=function, args=arguments, daemon=True)
        worker.start()
        return worker

    def consume(self, pool, number, ticket):
        slot = pool.claim(ticket)
        self.assertEqual(pool[slot], bytes([number]) * pool.slot_size)
        pool.release(slot)
        return number

    def test_workers_fill_slots_for_the_parent(self):
        pool, tickets = pinbuf.SlotPool("64k", 3), self.context.Queue()
        workers = [self.start(produce, pool, tickets, range(first, 60, 2)) for first in (0, 1)]
        numbers = [self.consume(pool, *tickets.get(timeout=PATIENCE)) for _ in range(60)]
        for worker in workers:
            worker.join()
        self.assertEqual((sorted(numbers), pool.free), (list(range(60)), 3))

    def test_ticket_outlives_a_worker_that_ended_well(self):
        pool, tickets = pinbuf.SlotPool(10, 1), self.context.Queue()
        self.start(produce, pool, tickets, [5]).join()
        self.assertEqual(pool.recover(), 0)
        self.assertEqual(self.consume(pool, *tickets.get(timeout=PATIENCE)), 5)

    def test_slot_of_a_dead_worker_comes_back(self):
        pool = pinbuf.SlotPool(10, 1)
        self.start(take_and_die, pool).join()
        self.assertEqual((pool.free, pool.acquire(PATIENCE)), (0, 0))

    def test_pool_travels_to_a_running_worker_and_back(self):
        with self.context.Pool(1) as workers:
            pool = pinbuf.SlotPool(10, 4)
            for result in workers.starmap(fill_one, [(pool, number) for number in range(4)], 1):
                self.assertIs(result[0], pool)
                self.consume(*result)
        self.assertEqual(pool.free, 4)


class UnderAHookThatPins(TestCase):
    SCRIPT = """
import multiprocessing, pinbuf

def fill(pool):
    pinbuf.fill(pool[0], b"x")

if __name__ == "__main__":
    pinbuf.Heap.default().add_hook(lambda region: None, pins=True)
    pool = pinbuf.SlotPool("16m", 1)
    worker = multiprocessing.get_context("spawn").Process(target=fill, args=(pool,))
    worker.start()
    worker.join()
    print(worker.exitcode, pool[0][-1], pool[0].guarantee)
"""

    def test_a_fresh_process_opens_a_pool_that_it_cannot_lock(self):
        (self.dir / "main.py").write_text(self.SCRIPT)
        done = tap.run(*tap.with_memlock(8 << 20), sys.executable, self.dir / "main.py",
                       env={"PYTHONPATH": str(tap.BUILD / "python"), "PINBUF_REQUIRE": "locked",
                            "PINBUF_BACKEND": "fallback"})
        self.assertEqual(done.stdout.split(), ["0", str(ord("x")), "pinned"])


class Fork(Workers, TestCase):
    context = multiprocessing.get_context("fork")


class Spawn(Workers, TestCase):
    context = multiprocessing.get_context("spawn")


class ForkServer(Workers, TestCase):
    context = multiprocessing.get_context("forkserver")


if __name__ == "__main__":
    tap.main()
