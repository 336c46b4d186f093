#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""pinbuf.torch: tensors."""
import with_torch  # noqa: F401

import os
import sys
import warnings

import torch

import tap
from binding import MIB, TestCase, pinbuf
from pinbuf.torch import DataLoader, empty, pin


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
    def test_past_the_lock_limit_comes_one_warning(self):
        def guarantee(tensor):
            return pinbuf.lookup(tensor.data_ptr()).guarantee

        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", category=RuntimeWarning)
            tensors = [*batches(2, MIB), empty(4 * MIB)]
        self.assertEqual((set(map(guarantee, tensors)), len(caught)), ({"pageable"}, 1))
        self.assertIn("pinbuf doctor", str(caught[0].message))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "This DataLoader will|pinbuf can lock no more")
    tap.main()
