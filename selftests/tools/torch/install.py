#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""pinbuf.torch.install(), in PyPI's torch on the stand-in. The classes run in order of name."""
import with_torch  # noqa: F401
from standin import gpu, stalled

import functools
import os
import sys
import threading
import warnings
from unittest import mock

import torch

import tap
from binding import MIB, TestCase, pinbuf
from pinbuf.torch import DataLoader, install
from torch_checks import blocks, check_graph, spoilt

pinned = functools.partial(torch.empty, dtype=torch.uint8, pin_memory=True)


def is_taken(address):
    """Waiting blocks are looked at in an allocation, and an event's first answer is no."""
    for _ in range(3):
        pinned(1)
    return pinbuf.lookup(address) is not None


def copied(tensor):
    tensor.cuda(non_blocking=True)
    return tensor.data_ptr()


def active_bytes():
    return torch.cuda.host_memory_stats()["active_bytes.current"]


class Before(TestCase):
    def test_an_old_torch_is_refused(self):
        with mock.patch("torch.__version__", "2.7.1+cu126"):
            self.assertRaisesRegex(RuntimeError, r"needs torch 2\.\d+ .* is 2.7.1", install)

    def test_a_failed_build_says_what_it_needs(self):
        with mock.patch.dict(os.environ, CXX="false", TORCH_EXTENSIONS_DIR=str(self.dir)), \
                mock.patch("torch.__version__", "99.0.0"):
            self.assertRaisesRegex(RuntimeError, r"torch 99.0.0.*C\+\+ compiler", install)
        self.assertIsNone(pinbuf.lookup(pinned(100).data_ptr()))


class Installed(TestCase):
    def setUp(self):
        super().setUp()
        install()
        torch.cuda.synchronize()
        is_taken(0)
        torch._C._host_emptyCache()

    def test_65_mib_pin_65(self):
        before = pinbuf.stats()["held_bytes"]
        tensor = pinned(65 * MIB)
        self.assertAlmostEqual(pinbuf.stats()["held_bytes"] - before, 65 * MIB, delta=2 * MIB)
        self.assertEqual(pinbuf.lookup(tensor.data_ptr()),
                         (tensor.data_ptr(), 65 * MIB, "pinned", "heap"))
        self.assertEqual(active_bytes(), 65 * MIB)
        del tensor
        torch._C._host_emptyCache()
        self.assertEqual((pinbuf.stats()["held_bytes"], active_bytes()), (before, 0))
        self.assertEqual(gpu.unregistered_under_gil, 0)

    def test_pin_memory_is_ours_and_other_tensors_are_not(self):
        plain = torch.arange(1000)
        tensor = plain.pin_memory()
        self.assertTrue(torch.equal(tensor, plain) and tensor.is_pinned())
        self.assertEqual(pinbuf.lookup(tensor.data_ptr()).size, 8000)
        self.assertIsNone(pinbuf.lookup(plain.data_ptr()))
        self.assertEqual(pinned(0).numel(), 0)

    def test_a_block_waits_for_each_stream_that_copies_it_and_for_no_other(self):
        tensor, other = pinned(9000), pinned(9000)
        with stalled():
            for each in tensor, tensor[8999:], other:
                with torch.cuda.stream(torch.cuda.Stream()):
                    copied(each)
            address, idle = tensor.data_ptr(), pinned(9000).data_ptr()
            del tensor
            self.assertEqual((is_taken(address), is_taken(idle)), (True, False))
        self.assertEqual((is_taken(address), gpu.pending), (False, 1))

    def test_at_a_limit_it_waits_for_the_copies_and_then_leaves_it_to_torch(self):
        self.addCleanup(pinbuf.set_limit, None)
        pinbuf.set_limit(pinbuf.stats()["held_bytes"] + 7 * MIB)
        gpu.stalled = True
        copied(pinned(4 * MIB))
        threading.Timer(0.1, setattr, (gpu, "stalled", False)).start()
        tensor = pinned(4 * MIB)
        self.assertEqual((gpu.pending, bool(pinbuf.lookup(tensor.data_ptr()))), (0, True))
        with self.assertWarnsRegex(UserWarning, "leaves .* to torch.*PINBUF_LIMIT"):
            self.assertIsNone(pinbuf.lookup(address := copied(pinned(4 * MIB))))
        with stalled():  # torch has heard of that copy
            self.assertNotEqual(pinned(4 * MIB).data_ptr(), address)

    def test_a_requirement_makes_a_refusal_an_error(self):
        script = ("import torch, pinbuf.torch; pinbuf.torch.install(cpu=True)\n"
                  "try: torch.empty(1 << 24)\n"
                  "except torch.OutOfMemoryError as error: print(error)")
        done = tap.run(sys.executable, "-c", script,
                       env={"PINBUF_REQUIRE": "none", "PINBUF_LIMIT": "8M"})
        self.assertIn("PINBUF_LIMIT", done.stdout)

    def test_a_graph_is_neither_ruined_nor_given_other_data(self):
        check_graph(functools.partial(torch.empty, pin_memory=True))

    def test_a_pool_of_torchs_stays_with_torch(self):
        with torch.cuda.use_mem_pool(pool := torch.cuda.HostMemPool()):
            self.assertIsNone(pinbuf.lookup(pinned(9000).data_ptr()))
        self.assertTrue(pool.use_count() == 1 and pinbuf.lookup(tensor := pinned(9000)))
        del tensor

    def test_with_a_failed_gpu_the_block_is_never_reused(self):
        address = copied(tensor := pinned(9000))
        gpu.broken = True
        del tensor
        gpu.broken = False
        self.assertTrue(is_taken(address))


class WithCpu(TestCase):
    def test_0_memory_from_before_goes_back_to_torch(self):
        tensor, raw = torch.ones(1000), torch.ones(1000).to_mkldnn()
        install(cpu=True)
        install(cpu=True)
        del raw  # through the allocator that is current
        self.assertEqual(tensor.resize_(5000)[:1000].sum(), 1000)
        before = pinbuf.stats()["live_bytes"]
        raw = tensor.to_mkldnn()
        self.assertGreaterEqual(pinbuf.stats()["live_bytes"], before + 20000)
        del raw
        self.assertEqual(pinbuf.stats()["live_bytes"], before)

    def test_tensors_are_ours_on_any_thread(self):
        def work():
            images = torch.ones(2, 3, 16, 16)
            results.extend(torch.conv2d(images, torch.ones(4, 3, 3, 3)) for _ in range(50))

        install(cpu=True)
        results = []
        threads = [threading.Thread(target=work) for _ in range(3)]
        for step in threading.Thread.start, threading.Thread.join:
            list(map(step, threads))
        self.assertEqual(len(results), 150)
        for result in results:
            self.assertTrue(pinbuf.lookup(result.data_ptr()) and (result == 27).all())

    def test_a_plain_tensor_waits_for_its_copy_too(self):
        install(cpu=True)
        self.assertEqual(spoilt(blocks(torch.empty)), 0)
        check_graph(torch.empty)

    def test_what_a_graph_copies_goes_with_the_last_graph_of_its_pool(self):
        install(cpu=True)
        first, second, earlier = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph(), torch.ones(9000)
        with torch.cuda.graph(first):
            addresses = copied(earlier), copied(torch.ones(9000))
        with torch.cuda.graph(second, first.pool()):
            del earlier
        del second
        self.assertTrue(all(map(is_taken, addresses)))
        first.replay()
        del first
        self.assertEqual((any(map(is_taken, addresses)), gpu.pending), (False, 0))

    def test_z_memory_is_freed_after_a_capture_has_failed(self):
        install(cpu=True)
        with torch.cuda.stream(torch.cuda.Stream()):
            (graph := torch.cuda.CUDAGraph()).capture_begin()
            self.assertRaises(RuntimeError, torch.cuda.synchronize)
            self.assertRaises(RuntimeError, graph.capture_end)
        self.assertFalse(is_taken(copied(torch.ones(9000))))

    def test_z_a_refusal_costs_one_warning(self):
        install(cpu=True)
        gpu.refusal = 2
        self.addCleanup(setattr, gpu, "refusal", 0)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            self.assertFalse(pinned(40 * MIB).is_pinned() or torch.empty(40 * MIB).is_pinned())
        self.assertRegex(*(str(each.message) for each in caught), "not registered.*error is 2")

    def test_a_forked_worker_has_its_own_tensors_and_touches_no_event(self):
        def collate(_):
            gpu.fail_in = 1  # which the next call of the driver counts down
            return table.add_(1).clone(), gpu.fail_in

        install(cpu=True)
        table = torch.zeros(100)
        with stalled():
            copied(torch.ones(9000))
            seen = list(DataLoader(range(3), num_workers=1, collate_fn=collate))
        self.assertEqual([(int(batch[0]), left) for batch, left in seen], [(1, 1), (2, 1), (3, 1)])
        self.assertFalse(table.any())


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "pinbuf can lock no more|Set seed for")
    tap.main()
