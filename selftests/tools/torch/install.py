#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""pinbuf.torch.install(), through torch's own interface. The classes run in order of name."""
import with_torch  # noqa: F401

import ctypes
import functools
import os
import sys
import threading
import types
import warnings
from pathlib import Path
from unittest import mock

import torch
from torch.utils import cpp_extension

import tap
from binding import MIB, TestCase, pinbuf
from pinbuf.torch import DataLoader, install

os.environ["TORCH_EXTENSIONS_DIR"] = str(tap.BUILD.resolve() / "torch-extensions")
gpu = ctypes.CDLL(cpp_extension.load(
    "accelerator", [str(Path(__file__).parent / "helpers/accelerator.cpp")],
    is_python_module=False))
gpu.begin_copy.argtypes, gpu.begin_copy.restype = (ctypes.c_void_p, ctypes.c_int), ctypes.c_bool
gpu.raw_allocate.restype, gpu.raw_deallocate.argtypes = ctypes.c_void_p, (ctypes.c_void_p,)
begun, ended = ((ctypes.c_long * 2).in_dll(gpu, name) for name in ("begun", "ended"))
gpu.plug_in()
torch.utils.rename_privateuse1_backend("standin")
torch._register_device_module("standin", types.SimpleNamespace(is_available=lambda: True))

pinned = functools.partial(torch.empty, dtype=torch.uint8, pin_memory=True)


def counter(name):
    return ctypes.c_long.in_dll(gpu, name).value


def is_taken(address):
    """After an allocation, which is when waiting blocks are looked at."""
    pinned(1)
    return pinbuf.lookup(address) is not None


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
        self.addCleanup(gpu.empty_cache)
        self.addCleanup(self.end_copies)

    def end_copies(self):
        ended[:] = begun

    @tap.need_locked
    def test_65_mib_pin_65(self):
        gpu.empty_cache()
        before = pinbuf.stats()["held_bytes"]
        tensor = pinned(65 * MIB)
        self.assertAlmostEqual(pinbuf.stats()["held_bytes"] - before, 65 * MIB, delta=2 * MIB)
        self.assertEqual(pinbuf.lookup(tensor.data_ptr()),
                         (tensor.data_ptr(), 65 * MIB, tap.GUARANTEE, "heap"))
        self.assertEqual(gpu.active_bytes(), 65 * MIB)
        del tensor
        gpu.empty_cache()
        self.assertEqual((pinbuf.stats()["held_bytes"], gpu.active_bytes()), (before, 0))

    def test_pin_memory_is_ours_and_other_tensors_are_not(self):
        plain = torch.arange(1000)
        tensor = plain.pin_memory()
        self.assertTrue(torch.equal(tensor, plain))
        self.assertEqual(pinbuf.lookup(tensor.data_ptr()).size, 8000)
        self.assertIsNone(pinbuf.lookup(plain.data_ptr()))
        self.assertEqual(pinned(0).numel(), 0)

    def test_a_block_waits_for_each_stream_that_copies_it(self):
        tensor, idle = pinned(9000), pinned(9000)
        address, idle_address = tensor.data_ptr(), idle.data_ptr()
        self.assertTrue(gpu.begin_copy(address, 0) and gpu.begin_copy(address + 8999, 1))
        del tensor, idle
        self.assertFalse(is_taken(idle_address))
        for stream in 0, 1:
            self.assertTrue(is_taken(address))
            ended[stream] = begun[stream]
        self.assertFalse(is_taken(address))

    def test_copies_of_other_memory_are_told_to_torch(self):
        tensor, before = pinned(9000), counter("former_records")
        self.assertFalse(gpu.begin_copy(tensor.data_ptr() + 9000, 0))
        self.assertEqual(counter("former_records"), before + 1)

    @tap.need_locked
    def test_at_a_limit_it_waits_for_the_copies_and_then_leaves_it_to_torch(self):
        gpu.empty_cache()
        self.addCleanup(pinbuf.set_limit, None)
        pinbuf.set_limit(pinbuf.stats()["held_bytes"] + 7 * MIB)
        gpu.begin_copy((tensor := pinned(4 * MIB)).data_ptr(), 0)
        del tensor
        tensor = pinned(4 * MIB)
        self.assertEqual(ended[0], begun[0])
        self.assertIsNotNone(pinbuf.lookup(tensor.data_ptr()))
        with self.assertWarnsRegex(UserWarning, "leaves .* to torch.*PINBUF_LIMIT"):
            self.assertIsNone(pinbuf.lookup(pinned(4 * MIB).data_ptr()))

    def test_a_requirement_makes_a_refusal_an_error(self):
        script = ("import torch, pinbuf.torch; pinbuf.torch.install(cpu=True)\n"
                  "try: torch.empty(1 << 24)\n"
                  "except torch.OutOfMemoryError as error: print(error)")
        done = tap.run(sys.executable, "-c", script,
                       env={"PINBUF_REQUIRE": "none", "PINBUF_LIMIT": "8M"})
        self.assertIn("PINBUF_LIMIT", done.stdout)

    def test_no_event_is_touched_while_a_graph_is_captured(self):
        early, late = pinned(9000), pinned(9000)
        addresses = early.data_ptr(), late.data_ptr()
        for address in addresses:
            gpu.begin_copy(address, 0)
        del early
        self.end_copies()
        calls, blocks = counter("event_calls"), counter("former_blocks")
        gpu.begin_capture()
        del late
        gpu.empty_cache()
        self.assertTrue(all(map(is_taken, addresses)))
        self.assertEqual((counter("event_calls"), counter("former_blocks")), (calls, blocks + 2))
        gpu.end_capture()
        self.assertEqual(counter("former_pool_calls"), 3)
        self.assertFalse(any(map(is_taken, addresses)))

    def test_with_a_failed_gpu_the_block_is_never_reused(self):
        broken = ctypes.c_bool.in_dll(gpu, "broken")
        gpu.begin_copy(address := (tensor := pinned(9000)).data_ptr(), 0)
        broken.value = True
        del tensor
        broken.value = False
        self.end_copies()
        self.assertTrue(is_taken(address))


class WithCpu(TestCase):
    def test_0_memory_from_before_goes_back_to_torch(self):
        tensor, raw = torch.ones(1000), gpu.raw_allocate(1000)
        install(cpu=True)
        install(cpu=True)
        gpu.raw_deallocate(raw)
        self.assertEqual(tensor.resize_(5000)[:1000].sum(), 1000)
        self.assertEqual(pinbuf.lookup(raw := gpu.raw_allocate(9000)).size, 9000)
        gpu.raw_deallocate(raw)
        self.assertIsNone(pinbuf.lookup(raw))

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
        self.assertTrue(gpu.begin_copy(address := (tensor := torch.ones(9000)).data_ptr(), 0))
        del tensor
        self.assertTrue(is_taken(address))
        ended[:] = begun
        self.assertFalse(is_taken(address))

    def test_a_forked_worker_has_its_own_tensors_and_touches_no_event(self):
        def collate(_):
            table.add_(1)
            return table.clone(), counter("event_calls")

        install(cpu=True)
        table = torch.zeros(100)
        gpu.begin_copy((waiting := torch.ones(9000)).data_ptr(), 0)
        del waiting
        seen = list(DataLoader(range(3), num_workers=1, collate_fn=collate))
        self.assertEqual([int(batch[0]) for batch, _ in seen], [1, 2, 3])
        self.assertEqual(len({calls for _, calls in seen}), 1)
        self.assertFalse(table.any())
        ended[:] = begun


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "pinbuf can lock no more|Set seed for")
    tap.main()
