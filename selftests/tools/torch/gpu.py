#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""pinbuf.torch and pinbuf.safetensors on the stand-in's GPUs, under torch's own CUDA code."""
import with_torch  # noqa: F401
from standin import gpu, stalled

import errno
import functools
import os
import threading
import traceback
import warnings
from unittest import mock

import safetensors.torch
import torch

import tap
from binding import MIB, TestCase, pinbuf, seeded
from keeping import start_keeper
from pinbuf.safetensors import _device
from pinbuf.safetensors.torch import load_file, safe_open, save_file
from pinbuf.torch import _gpu, empty
from torch_checks import assert_same, batches, blocks, check_graph, spoilt


class InChild(TestCase):
    """Each test has a process in which CUDA has not started, and in which a warning is an error."""

    def run(self, result=None):
        test = getattr(self, self._testMethodName)

        @functools.wraps(test)
        def forked():
            if not (child := os.fork()):
                status = 1
                try:
                    warnings.simplefilter("error", RuntimeWarning)
                    test()
                    status = 0
                except BaseException:
                    traceback.print_exc()
                finally:
                    del self._cleanups[0]  # the directory is the parent's
                    self.doCleanups()
                    os._exit(status)
            self.assertEqual(os.waitpid(child, 0)[1], 0)

        setattr(self, self._testMethodName, forked)
        return super().run(result)

    def model(self, *sizes):
        """Random bytes, in a file that safetensors has written."""
        self.path = self.dir / "model.safetensors"
        tensors = {f"w{number}": torch.randint(256, [size], dtype=torch.uint8)
                   for number, size in enumerate(sizes)}
        safetensors.torch.save_file(tensors, self.path)
        return tensors


class Registration(InChild):
    def test_only_a_call_for_pinned_memory_starts_cuda(self):
        self.model(MIB)
        save_file(load_file(self.path) | {"map": load_file(self.path, mode="map")["w0"]}, self.path)
        self.assertEqual((torch.cuda.is_initialized(), list(gpu.retained)), (False, [0, 0]))
        self.assertTrue(load_file(self.path, pin_memory=True)["w0"].is_pinned())
        self.assertTrue(empty(5, private=True).is_pinned())

    def check_only_gpu_1(self, **options):
        wanted = self.model(MIB, 0, 9)
        tensors = load_file(self.path, "cuda:1", **options)
        save_file(tensors, self.dir / "again")
        _gpu.settle()
        self.assertEqual((gpu.retained[0], gpu.blocking_copies), (0, 0))
        assert_same(tensors, wanted, "cuda")
        self.assertEqual({tensor.device.index for tensor in tensors.values()}, {1})

    def test_a_load_for_gpu_1_leaves_gpu_0_alone(self):
        self.check_only_gpu_1()

    def test_so_does_one_from_a_map(self):
        self.check_only_gpu_1(mode="map")

    def test_so_does_one_from_the_keeper(self):
        start_keeper(self)
        self.check_only_gpu_1(keep="model")

    def use_everything(self):
        wanted = self.model(3 * MIB)
        start_keeper(self)
        for options in {}, {"mode": "map"}, {"keep": "model"}:
            assert_same(tensors := load_file(self.path, "cuda", **options), wanted, "cuda")
        save_file(tensors, self.path)
        assert_same(pinned := load_file(self.path, pin_memory=True), wanted, "cpu")
        return [*pinned.values(), *batches()]

    def warnings_from_everything(self):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            tensors = self.use_everything()
        return [str(each.message) for each in caught if each.category is RuntimeWarning], tensors

    @tap.need_locked
    def test_a_refusal_costs_one_warning(self):
        gpu.refusal = 2
        (warning,), tensors = self.warnings_from_everything()
        self.assertRegex(warning, "not registered.*error 2.*PINBUF_REGISTER=none")
        self.assertEqual({(each.is_pinned(), pinbuf.lookup(each).guarantee) for each in tensors},
                         {(False, tap.GUARANTEE)})

    @tap.need_locked
    def test_so_does_a_gpu_that_takes_no_read_only_memory(self):
        gpu.lacks_read_only = True
        (warning,), tensors = self.warnings_from_everything()
        self.assertIn("error 801", warning)
        self.assertTrue(all(each.is_pinned() for each in tensors))

    @tap.need_locked
    def test_none_registers_nothing_and_says_nothing(self):
        os.environ["PINBUF_REGISTER"] = "none"
        self.use_everything()
        self.assertEqual(gpu.registrations, 0)

    def test_the_gpu_pins_what_nothing_else_can(self):
        pinbuf.set_backend("fallback")
        pinbuf.set_require("pinned")
        self.assertEqual({pinbuf.lookup(each).guarantee for each in [*batches(), empty(MIB)]},
                         {"pinned"})

    def test_a_driver_that_is_asked_for_by_name_may_not_refuse(self):
        os.environ["PINBUF_REGISTER"], gpu.refusal = "cuda", 1
        with self.refused(errno.EIO, "CUDA refused.*error 1"):
            empty(MIB)

    def test_unregistering_leaves_python_to_other_threads(self):
        tensors = [empty(16 * MIB) for _ in range(4)]
        del tensors
        _gpu.settle()
        pinbuf.trim()
        self.assertEqual((gpu.ranges, gpu.unregistered_under_gil), (0, 0))
        self.assertGreater(gpu.registrations, 0)


class Reuse(InChild):
    def assert_goes(self, address):
        self.assert_eventually(lambda: pinbuf.lookup(address) is None)

    def test_nothing_is_reused_under_a_copy_and_it_would_show(self):
        keep, loader = empty(1), batches()  # and with them the regions
        self.assertEqual((spoilt(blocks()), spoilt(loader), spoilt(loader)), (0, 0, 0))
        pinbuf._native.defer_releases(None)
        self.assertGreater(spoilt(loader := batches()), 0)
        self.assertGreater(spoilt(blocks()), 0)
        del keep

    def test_the_thread_sleeps_unless_the_driver_is_too_old(self):
        for gpu.lacks_context_events in False, True:
            upload = empty(100).fill_(3).cuda(non_blocking=True)
            _gpu.settle()
            self.assertEqual((gpu.pending, bool(gpu.spinning_waits)), (0, gpu.lacks_context_events))
        self.assertTrue((upload.cpu() == 3).all())

    def test_the_thread_frees_only_what_died_before_it_began_to_wait(self):
        first, second = blocks(count=2)
        with stalled():
            del first
            self.assert_eventually(lambda: gpu.waiters)
            address, upload = second.data_ptr(), second.cuda(non_blocking=True)
            del second
        self.assert_goes(address)
        self.assertEqual((gpu.pending, upload.is_cuda), (0, True))

    def test_at_a_limit_an_allocation_waits_for_the_gpu(self):
        pinbuf.set_limit(7 * MIB)
        gpu.stalled = True
        upload = empty(MIB).fill_(1).cuda(non_blocking=True)
        threading.Timer(0.1, setattr, (gpu, "stalled", False)).start()
        empty(MIB).fill_(2)
        self.assertTrue((upload.cpu() == 1).all())

    def test_after_an_error_of_the_gpu_memory_waits_for_the_next_try(self):
        gpu.broken = True
        address = empty(1000).data_ptr()
        _gpu.settle()
        self.assertIsNotNone(pinbuf.lookup(address))
        gpu.broken = False
        empty(1)
        self.assert_goes(address)

    def test_a_graph_is_neither_ruined_nor_given_other_data(self):
        check_graph(empty)

    def test_what_is_pinned_in_a_capture_goes_with_its_graph(self):
        earlier = empty(1000)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            addresses = earlier.data_ptr(), pinbuf.torch.pin(torch.ones(1000)).data_ptr()
            del earlier
            _gpu.settle()
        self.assert_goes(addresses[0])
        _gpu.settle()
        self.assertIsNotNone(pinbuf.lookup(addresses[1]))
        del graph
        self.assert_goes(addresses[1])

    def test_memory_is_freed_after_a_capture_has_failed(self):
        with self.assertRaises(RuntimeError), torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            torch.cuda.synchronize()
        self.assert_goes(empty(1000).data_ptr())
        del graph


class Pipeline(InChild):
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch.multiple(_device, LOAD_BUFFER=1 << 16, SAVE_BUFFER=1 << 16))
        self.enterContext(mock.patch("pinbuf.torch._copies.BATCH_BYTES", 1 << 15))
        gpu.slow = True
        self.addCleanup(setattr, gpu, "slow", False)

    def test_any_sizes_make_the_round_trip_with_copies_in_flight(self):
        random = seeded()
        for _ in range(20):
            wanted = self.model(*(random.choice([0, 1, 1 << 16, random.randrange(300),
                                                 random.randrange(MIB)])
                                  for _ in range(random.randrange(1, 40))))
            tensors = load_file(self.path, "cuda", mode=random.choice(["read", "auto", "map"]))
            self.assertEqual((gpu.pending, gpu.blocking_copies), (0, 0))
            assert_same(tensors, wanted, "cuda")
            mixed = {name: random.choice([tensor, wanted[name], wanted[name].to("cuda:1")])
                     for name, tensor in tensors.items()}
            gpu.blocking_copies = 0
            fence = save_file(mixed, self.dir / "again", background=random.random() < 0.5)
            self.assertEqual((gpu.pending, gpu.blocking_copies), (0, 0))
            if fence:
                fence.wait()
            self.assertTrue((self.dir / "again").read_bytes() == self.path.read_bytes())

    def test_every_buffer_is_with_the_gpu_before_anyone_waits(self):
        def most_pending(work):
            gpu.most_pending = gpu.spinning_waits = 0
            return work(), gpu.most_pending

        self.model(MIB)
        tensors, up = most_pending(lambda: load_file(self.path, "cuda"))
        _, down = most_pending(lambda: save_file(tensors, self.path))
        self.assertEqual((up, down, gpu.spinning_waits), (_device.BUFFERS, _device.BUFFERS, 1))

    def test_small_tensors_share_a_call_but_no_storage(self):
        wanted = self.model(*[40] * 1000)
        with mock.patch("torch._foreach_copy_", wraps=torch._foreach_copy_) as calls:
            tensors = load_file(self.path, "cuda")
        self.assertLessEqual(calls.call_count, 5)
        self.assertEqual({each.untyped_storage().nbytes() for each in tensors.values()}, {40})
        assert_same(tensors, wanted, "cuda")

    def test_slices_and_types_arrive(self):
        wanted = {str(dtype): torch.rand(6, 50, 70).mul(99).to(dtype)
                  for dtype in (torch.bool, torch.bfloat16, torch.int64, torch.complex64)}
        save_file(wanted | {"one": torch.tensor(2.5)}, path := self.dir / "model")
        index = slice(1, None, 2), slice(None, None, 3), slice(5, 9)
        assert_same(load_file(path, "cuda", names=wanted, slices=dict.fromkeys(wanted, index)),
                    {name: tensor[index] for name, tensor in wanted.items()}, "cuda")
        with safe_open(path, "pt", device=1) as file:
            self.assertEqual(file.get_tensor("one").cpu(), 2.5)

    def test_copies_come_after_the_work_of_the_callers_stream(self):
        wanted, ones = self.model(MIB), torch.ones(MIB, dtype=torch.uint8).pin_memory()
        with torch.cuda.stream(torch.cuda.Stream()):
            address = ones.cuda(non_blocking=True).data_ptr()
            tensors = load_file(self.path, "cuda")
            self.assertEqual(tensors["w0"].data_ptr(), address)
            assert_same(tensors, wanted, "cuda")
            tensors["w0"].copy_(ones, non_blocking=True)
            save_file(tensors, self.path)
        assert_same(load_file(self.path), {"w0": ones}, "cpu")

    def test_an_error_or_ctrl_c_leaves_no_copy_in_flight(self):
        def stop(*args, **kwargs):
            if gpu.pending:
                raise error

        def copy_and_stop(*args, copy=torch._foreach_copy_, **kwargs):
            stop(copy(*args, **kwargs))

        self.model(MIB)
        tensors = load_file(self.path, "cuda")
        before = torch.cuda.memory_allocated(), pinbuf.stats()["live_bytes"]
        for error in KeyboardInterrupt, ValueError:
            self.assertRaises(error, load_file, self.path, "cuda", progress=stop)
            self.assertEqual(gpu.pending, 0)
            for call in ((load_file, self.path, "cuda"), (save_file, tensors, self.path),
                         (functools.partial(load_file, mode="map"), self.path, "cuda")):
                with mock.patch("torch._foreach_copy_", copy_and_stop):
                    self.assertRaises(error, *call)
                self.assertEqual(gpu.pending, 0)
        self.assertEqual((torch.cuda.memory_allocated(), pinbuf.stats()["live_bytes"]), before)

    def test_a_model_may_be_larger_than_what_can_be_pinned(self):
        wanted, _device.LOAD_BUFFER = self.model(20 * MIB), 2 * MIB
        pinbuf.set_limit(4 * MIB)
        assert_same(load_file(self.path, "cuda"), wanted, "cuda")

    def test_another_device_is_served_by_plain_copies(self):
        """The CPU stands in for it, and also for the kernels that a strided tensor needs."""
        self.model(MIB)
        self.assertEqual(load_file(self.path, "meta")["w0"].shape, (MIB,))
        values = torch.rand(300, 200, dtype=torch.complex64)
        small = values.real.to(torch.float8_e5m2)
        tensors = values.T, values.conj(), values.conj().imag, small[::2]
        with _device.saving(tensors) as fill:
            for tensor in tensors:
                fill(got := pinbuf.Buffer(tensor.nbytes))
                wanted = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor)
                self.assertTrue(bytes(got) == wanted.view(torch.uint8).numpy().tobytes())


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "This DataLoader will")
    tap.main()
