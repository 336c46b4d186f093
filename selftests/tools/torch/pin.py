#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""pinbuf.torch: what pin() keeps of a tensor or a batch, and what keeps a tensor's memory."""
import with_torch  # noqa: F401

import collections
import sys
import types

import torch

import tap
from binding import TestCase, pinbuf, seeded
from pinbuf.torch import DataLoader, empty, pin

Pair = collections.namedtuple("Pair", "left right")


class Boxes(torch.Tensor):
    pass


class PinsItself:
    def __init__(self, *tensors):
        self.tensors = tensors

    def pin_memory(self):
        return PinsItself(*(tensor.pin_memory() for tensor in self.tensors))


def some_view(rng, tensor):
    for _ in range(rng.randrange(4)):
        axis, start = rng.randrange(tensor.ndim), rng.randrange(2)
        tensor = rng.choice([
            tensor.movedim(axis, 0), tensor[start::rng.randrange(1, 3)], tensor[:start + 1],
            tensor.unsqueeze(axis), tensor[None].expand(2, *tensor.shape), tensor.conj(),
            tensor._neg_view() if tensor.is_complex() else tensor])
    return tensor


def some_tensor(rng):
    dtype = rng.choice([torch.uint8, torch.bfloat16, torch.float32, torch.complex128, torch.bool])
    return torch.tensor(rng.choices(range(100), k=60)).to(dtype).view(3, 4, 5)


class Pin(TestCase):
    def assert_ours(self, *tensors):
        self.assertTrue(all(pinbuf.lookup(tensor.data_ptr()) for tensor in tensors))

    def test_any_view_comes_as_its_clone_would(self):
        rng = seeded()
        for _ in range(300):
            tensor = some_view(rng, some_tensor(rng))
            pinned, clone = pin(tensor), tensor.clone()
            self.assertTrue(pinned.equal(clone))
            if clone.numel():
                self.assertEqual((pinned.dtype, pinned.stride(), pinbuf.lookup(pinned).size),
                                 (clone.dtype, clone.stride(), clone.nbytes))
                self.assertIs(pin(pinned), pinned)

    def test_a_write_to_a_batch_reaches_the_same_views_as_before(self):
        rng = seeded()
        for _ in range(200):
            base = some_tensor(rng)
            views = [base[rng.randrange(3):], *(some_view(rng, base) for _ in range(3))]
            pinned = pin(views)
            self.assert_ours(*(view for view in pinned if view.numel()))
            for batch in pinned, views:
                batch[0].zero_()
            self.assertTrue(all(map(torch.equal, pinned, views)))

    def test_rows_come_without_the_data_set_between_them(self):
        rows = torch.rand(1000, 8)
        sizes = [row.untyped_storage().nbytes() for row in pin([rows[0], rows[999]])]
        self.assertEqual(sizes, [32, 32])

    def test_a_subclass_keeps_its_attributes(self):
        for kind in Boxes, torch.Tensor, torch.nn.Parameter:
            boxes = torch.ones(2, 4).as_subclass(kind)
            boxes.canvas = 480, 640
            for pinned in pin(boxes), pin([boxes, boxes[1]])[0]:
                self.assertEqual((type(pinned), vars(pinned)), (kind, {"canvas": (480, 640)}))
                self.assert_ours(pinned)

    def test_a_leaf_stays_one_and_gradients_reach_the_original(self):
        weight = torch.nn.Parameter(torch.ones(3))
        leaf, inner = pin([weight, 3 * weight])
        self.assert_ours(leaf, inner)
        self.assertEqual((type(leaf), leaf.is_leaf, inner.is_leaf), (type(weight), True, False))
        torch.autograd.grad(leaf.sum(), leaf)
        self.assertIsNone(weight.grad)
        (2 * leaf + inner.mul_(10)).sum().backward()
        self.assertEqual((leaf.grad.tolist(), weight.grad.tolist()), ([2] * 3, [32] * 3))

    def test_containers_keep_their_types_and_all_else_passes_unchanged(self):
        ids, cycle = torch.arange(4), []
        cycle.append(cycle)
        others = [ids.to_sparse(), ids.to("meta"), types.SimpleNamespace(pin_memory=False, ids=ids),
                  ids.shape, range(1 << 60), ("a", b"b"), cycle, ids.numpy(), empty(1)]
        batch = collections.defaultdict(list, a=Pair(ids, (ids,)), b=collections.deque([ids], 5),
                                        c=types.MappingProxyType({1: ids}), d=PinsItself(ids),
                                        others=[*others, ids])
        for pinned in pin(batch), next(iter(DataLoader([0], collate_fn=lambda _: batch))):
            self.assertEqual([*map(type, pinned.values())], [*map(type, batch.values())])
            self.assertEqual((pinned.default_factory, pinned["b"].maxlen), (list, 5))
            self.assert_ours(moved := pinned["a"].left)
            for same in pinned["a"].right[0], pinned["b"][0], pinned["c"][1], *pinned["d"].tensors:
                self.assertIs(same, moved)
            self.assertEqual([*map(id, pinned["others"])], [*map(id, others), id(moved)])
        self.assertIs(batch["b"][0], ids)

    def test_every_type_comes_through(self):
        for dtype in {kind for kind in vars(torch).values() if isinstance(kind, torch.dtype)}:
            if "qint" not in str(dtype) and "quint" not in str(dtype):
                tensor = empty(4, dtype=dtype)
                pinbuf.fill(tensor, b"\1")
                pinned = pin(tensor, private=True)
                self.assertEqual((pinned.dtype, pinbuf.Buffer.copy_of(pinned)),
                                 (dtype, b"\1" * 4 * dtype.itemsize))


class Memory(TestCase):
    def test_arrays_outlive_a_move_to_shared_memory(self):
        rows = torch.arange(12.0).view(-1, 1).expand(-1, 1000)
        for tensors in map(pin, rows), DataLoader(rows, num_workers=1):
            arrays = [(tensor.numpy(), tensor.share_memory_())[0] for tensor in tensors]
            self.assertEqual([array.mean() for array in arrays], list(range(12)))
        address = (tensor := empty(5)).data_ptr()
        self.assertIsNot(pin(tensor.share_memory_()), tensor)
        del tensor
        self.assertIsNone(pinbuf.lookup(address))

    def test_no_python_code_runs_when_a_tensor_dies(self):
        """Ctrl-C would be lost there."""
        tensors, calls = [empty(1), *DataLoader(torch.ones(2), num_workers=1)], []
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
        tensors.clear()
        sys.setprofile(None)
        self.assertEqual(calls, [])

    def test_an_empty_tensor_can_grow(self):
        self.assertEqual(torch.arange(3, out=empty(0, dtype=int)).tolist(), [0, 1, 2])


if __name__ == "__main__":
    tap.main()
