#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""pinbuf.torch on a real GPU: is_pinned(), and no reuse under non_blocking copies."""
import contextlib
import functools
import unittest
from collections.abc import Callable, Iterable, Iterator
from unittest import mock

import torch

import pinbuf.torch
from pinbuf.torch import _gpu

COUNT, ITEMS = 40, 1 << 16
DELAY_CYCLES = 2_000_000_000  # about a second


def blocks(new: Callable[..., torch.Tensor]) -> Iterator[torch.Tensor]:
    return (new(ITEMS, dtype=torch.int64).fill_(number) for number in range(COUNT))


def loader() -> Iterable[torch.Tensor]:
    rows = torch.arange(COUNT).view(-1, 1).expand(-1, ITEMS)
    return pinbuf.torch.DataLoader(rows, None, num_workers=2, persistent_workers=True)


def spoilt(tensors: Iterable[torch.Tensor]) -> int:
    """How many uploads go wrong behind a slow kernel. Tensor N is full of N, and dies at once."""
    uploads = torch.empty(COUNT, ITEMS, dtype=torch.int64, device="cuda")
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(DELAY_CYCLES)
        for upload, tensor in zip(uploads, tensors, strict=True):
            assert tensor.is_pinned() and pinbuf.lookup(tensor.data_ptr())
            upload.copy_(tensor, non_blocking=True)
    stream.synchronize()
    return sum(not (upload == number).all() for number, upload in enumerate(uploads))


class Checks(unittest.TestCase):
    """In order of name, since install() is for good."""

    def test_1_tensors_are_pinned(self) -> None:
        for private in False, True:
            self.assertTrue(pinbuf.torch.empty(5, private=private).is_pinned())
            self.assertTrue(pinbuf.torch.pin(torch.ones(ITEMS), private=private).is_pinned())

    def test_2_reuse_shows_without_the_rule_and_never_with_it(self) -> None:
        batches, ours = loader(), pinbuf.torch.empty
        # A registration may wait for the GPU, and so hide a reuse: have the memory beforehand.
        pinbuf.Heap.default().reserve(2 * COUNT * ITEMS * 8)
        self.assertEqual(sum(1 for _ in batches), COUNT)
        for rule in False, True:
            off = mock.patch.object(_gpu, "keep_while_in_use", lambda owner: None)
            with contextlib.nullcontext() if rule else off:
                self.assertEqual((not spoilt(blocks(ours)), not spoilt(batches)), (rule, rule))

    def test_3_freeing_does_not_ruin_a_graph(self) -> None:
        self.check_graph(pinbuf.torch.empty)

    def test_4_install(self) -> None:
        pinbuf.torch.install()
        pinned = functools.partial(torch.empty, pin_memory=True)
        block = pinbuf.lookup((tensor := pinned(65 << 20, dtype=torch.uint8)).data_ptr())
        self.assertEqual((tensor.is_pinned(), block and block.size), (True, 65 << 20))
        self.assertEqual(spoilt(blocks(pinned)), 0)
        self.check_graph(pinned)

    def test_5_install_for_the_cpu(self) -> None:
        pinbuf.torch.install(cpu=True)
        self.assertEqual(spoilt(blocks(torch.empty)), 0)

    def check_graph(self, new: Callable[..., torch.Tensor]) -> None:
        tensors, graph = list(blocks(new)), torch.cuda.CUDAGraph()
        total = torch.zeros(1, device="cuda").add_(0)
        for tensor in tensors:
            tensor.cuda(non_blocking=True)
        with torch.cuda.graph(graph):
            while tensors:
                tensors.pop()
                total.add_(1)
        graph.replay()
        self.assertEqual(total.item(), COUNT)


if __name__ == "__main__":
    unittest.main(verbosity=2)
