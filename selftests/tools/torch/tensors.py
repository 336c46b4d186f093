#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""pinbuf.torch: tensors, and their memory under a GPU's copies. Classes run in order of name."""
import with_torch  # noqa: F401

import ctypes
import functools
import gc
import os
import sys
import threading
import warnings
from unittest import mock

import torch

import tap
from binding import MIB, TestCase, pinbuf
from pinbuf.torch import DataLoader, _gpu, empty, pin

PATIENCE = 60


class StandIn:
    """torch.cuda over the stand-in driver, whose copies happen only when it is synchronised."""

    def __init__(self):
        self.driver = ctypes.CDLL(str(tap.BUILD / "selftests/standin/libcuda.so.1"))
        self.context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), 1)
        self.call("cuCtxSetCurrent", self.context)
        self.finishing, self.waiting = threading.Event(), threading.Event()
        self.devices = []
        pid = os.getpid()
        torch.cuda.is_initialized = lambda: os.getpid() == pid
        torch.cuda.is_available, torch.cuda.init = lambda: True, lambda: None
        torch.cuda.device_count, torch.cuda.synchronize = lambda: 2, self.synchronize
        torch._C._cuda_hasPrimaryContext = lambda device: device == 1
        _gpu.register.cache_clear()

    def call(self, name, *arguments):
        assert not self.driver[name](*arguments), name

    def synchronize(self, device):
        self.devices.append(device)
        self.waiting.set()
        assert self.finishing.wait(PATIENCE)
        self.call("cuCtxSetCurrent", self.context)
        self.call("cuCtxSynchronize")

    def finish(self):
        self.finishing.set()
        self.synchronize(1)
        _gpu.settle()

    def is_registered(self, tensor):
        flags, address = ctypes.c_uint(), ctypes.c_void_p(tensor.data_ptr())
        return not self.driver.cuPointerGetAttribute(ctypes.byref(flags), 2, address)

    def upload(self, tensor):
        """tensor.cuda(non_blocking=True)"""
        assert self.is_registered(tensor)
        target = torch.full_like(tensor, -1)
        self.call("cuMemcpyHtoDAsync_v2", ctypes.c_uint64(target.data_ptr()),
                  ctypes.c_void_p(tensor.data_ptr()), ctypes.c_size_t(tensor.nbytes), None)
        return target


stand_in = functools.cache(StandIn)


def blocks(count):
    return (empty(1000, dtype=torch.int64).fill_(number) for number in range(count))


def batches(count, size=1000):
    rows = torch.arange(count).view(-1, 1).expand(-1, size)
    return DataLoader(rows, num_workers=2)


def in_fresh_process(test):
    """Under ulimit -l 8192, with no module."""
    def run(self):
        if os.environ.get("PINBUF_TEST_FRESH"):
            return test(self)
        done = tap.run(*tap.with_memlock(8 * MIB), sys.executable, __file__, test.__name__, env={
            "PINBUF_TEST_FRESH": "1", "PINBUF_BACKEND": "fallback", "PINBUF_REQUIRE": ""})
        self.assertEqual((done.stderr, "pass:1 " in done.stdout), ("", True))
    return run


class Tensors(TestCase):
    @tap.need_locked
    def test_empty_takes_what_torch_does_and_no_more_memory(self):
        for size, dtype in ((65 * MIB,), torch.uint8), (((2, 3),), torch.bfloat16), ((4, 5), None):
            tensor, model = empty(*size, dtype=dtype), torch.empty(*size, dtype=dtype)
            self.assertEqual((tensor.shape, tensor.dtype), (model.shape, model.dtype))
            self.assertEqual(pinbuf.lookup(tensor.data_ptr()),
                             (tensor.data_ptr(), model.nbytes, tap.GUARANTEE, "heap"))
            self.assertEqual(tensor.data_ptr() % 64, 0)
        self.assertLess(pinbuf.stats()["peak_held_bytes"], 72 * MIB)
        self.assertEqual((empty(()).fill_(3).item(), empty(2, 0).shape), (3, (2, 0)))
        self.assertRaisesRegex(RuntimeError, "negative", empty, -1)
        self.assertRaises(OSError, empty, 1 << 50)

    def test_memory_goes_with_the_last_view(self):
        view = empty(100).fill_(1)[90:].numpy()
        address = view.ctypes.data
        self.assertIsNotNone(pinbuf.lookup(address))
        del view
        self.assertIsNone(pinbuf.lookup(address))

    def test_pin_keeps_values_layout_type_and_gradients(self):
        class Marked(torch.Tensor):
            pass

        images = torch.rand(2, 3, 4, 5)
        for tensor in (images, images.to(memory_format=torch.channels_last), images[:, 1, ::2],
                       images[0, 0, 0].expand(7, -1), torch.tensor(1j).conj(), images > 0.5,
                       images.as_subclass(Marked)):
            pinned = pin(tensor)
            self.assertTrue(torch.equal(pinned, tensor))
            self.assertEqual((type(pinned), pinned.stride(), pinbuf.lookup(pinned.data_ptr()).size),
                             (type(tensor), tensor.clone().stride(), tensor.nbytes))
            self.assertIs(pin(pinned), pinned)
        weight = torch.nn.Parameter(torch.ones(3))
        (2 * pin(weight)).sum().backward()
        self.assertEqual(weight.grad.tolist(), [2, 2, 2])
        for wrong in 1, images.to("meta"), images.to_sparse():
            self.assertRaisesRegex(TypeError, "dense tensor", pin, wrong)

    def test_a_child_shares_all_but_private_tensors(self):
        shared, private = pin(torch.zeros(3)), pin(torch.zeros(3), private=True)
        child = os.fork()
        if not child:
            shared[0] = private[0] = 1
            os._exit(0)
        os.waitpid(child, 0)
        self.assertEqual((shared[0], private[0]), (1, 0))

    @in_fresh_process
    def test_past_the_lock_limit_comes_one_warning_and_then_a_gpu_pins(self):
        def guarantee(tensor):
            return pinbuf.lookup(tensor.data_ptr()).guarantee

        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", category=RuntimeWarning)
            tensors = [*batches(2, MIB), empty(4 * MIB)]
        self.assertEqual((set(map(guarantee, tensors)), len(caught)), ({"pageable"}, 1))
        self.assertIn("pinbuf doctor", str(caught[0].message))
        stand_in()
        tensors += [*batches(2, MIB), empty(4 * MIB)]
        self.assertEqual(set(map(guarantee, tensors)), {"pinned"})
        stand_in().finishing.set()


class WithGpu(TestCase):
    def setUp(self):
        self.gpu = stand_in()
        gc.collect()
        self.gpu.finish()
        self.gpu.finishing.clear()
        self.gpu.waiting.clear()
        self.addCleanup(self.gpu.finish)

    def spoilt(self, tensors):
        """How many uploads go wrong. Tensor N is full of N, and is dropped at once."""
        keep = empty(1)  # and with it the region
        uploads = [self.gpu.upload(tensor) for tensor in tensors]
        self.gpu.finish()
        self.assertTrue(self.gpu.is_registered(keep))
        return sum(not (upload == number).all() for number, upload in enumerate(uploads))

    def test_an_early_reuse_would_show(self):
        empty(1)
        pinbuf._native.defer_releases(None)
        self.addCleanup(_gpu.register.cache_clear)
        self.assertGreater(self.spoilt(blocks(200)), 100)
        self.assertGreater(self.spoilt(iter(loader := batches(200))), 100)
        self.assertEqual(len(loader), 200)

    def test_no_block_is_reused_under_a_copy(self):
        self.assertEqual(self.spoilt(blocks(200)), 0)
        self.assertEqual(set(self.gpu.devices), {1})

    def test_no_slot_is_reused_or_unregistered_under_a_copy(self):
        self.assertEqual(self.spoilt(iter(batches(200))), 0)

    def test_private_tensors_are_registered_too(self):
        self.assertTrue(self.gpu.is_registered(empty(5, private=True)))

    def assert_goes(self, address):
        self.assert_eventually(lambda: pinbuf.lookup(address) is None)

    def test_the_thread_frees_only_what_died_before_it_began_to_wait(self):
        first, second = blocks(2)
        addresses = first.data_ptr(), second.data_ptr()
        turns = threading.Semaphore(0)
        with mock.patch("torch.cuda.synchronize",
                        lambda _: (self.gpu.waiting.set(), turns.acquire(timeout=PATIENCE))):
            del first
            self.assertTrue(self.gpu.waiting.wait(PATIENCE))
            self.gpu.waiting.clear()
            del second
            turns.release()
            self.assertTrue(self.gpu.waiting.wait(PATIENCE))
            self.assertEqual([bool(pinbuf.lookup(each)) for each in addresses], [False, True])
            turns.release()
            self.assert_goes(addresses[1])

    def test_at_a_limit_an_allocation_waits_for_the_gpu(self):
        pinbuf.trim()
        self.addCleanup(pinbuf.set_limit, None)
        pinbuf.set_limit(pinbuf.stats()["held_bytes"] + 7 * MIB)
        upload = self.gpu.upload(empty(MIB).fill_(1))
        threading.Timer(0.1, self.gpu.finishing.set).start()
        empty(MIB).fill_(2)
        self.assertTrue((upload == 1).all())

    def test_after_an_error_of_the_gpu_memory_waits_for_the_next_try(self):
        def fail(_):
            self.gpu.waiting.set()
            raise RuntimeError("CUDA error")

        with mock.patch("torch.cuda.synchronize", fail):
            address = empty(1000).data_ptr()
            self.assertTrue(self.gpu.waiting.wait(PATIENCE))
            self.assertRaises(RuntimeError, _gpu.settle)
            self.assertIsNotNone(pinbuf.lookup(address))
        self.gpu.finishing.set()
        empty(1)
        self.assert_goes(address)

    def test_nobody_waits_for_a_gpu_that_captures_a_graph(self):
        class Graph:
            capture_begin = capture_end = mock.Mock()

        self.assertTrue(hasattr(torch.cuda.CUDAGraph.capture_begin, "__wrapped__"))
        _gpu._watch_captures(Graph)
        self.gpu.finishing.set()
        (graph := Graph()).capture_begin(pool=None)
        address = empty(1000).data_ptr()
        _gpu.settle()
        self.assertEqual((self.gpu.waiting.is_set(), bool(pinbuf.lookup(address))), (False, True))
        graph.capture_end()
        self.assert_goes(address)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "This DataLoader will|pinbuf can lock no more")
    tap.main()
