#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host
"""pinbuf.torch.DataLoader, beside torch's own."""
import with_torch  # noqa: F401

import collections
import copy
import dataclasses
import functools
import itertools
import multiprocessing
import os
import pickle
import random
import signal
import sys
import types
import warnings
from unittest import mock

import numpy
import torch
from torch.utils import data

import tap
from binding import MIB, TestCase, pinbuf
from pinbuf.torch import DataLoader, _stock

Pair = collections.namedtuple("Pair", "left right")


class Marked(torch.Tensor):
    pass


@dataclasses.dataclass
class Boxed:
    images: torch.Tensor
    pinned: bool = False

    def pin_memory(self):
        return Boxed(self.images.pin_memory(), True)


class Images(data.Dataset):
    """Sample N is full of N. Sizes are in items."""

    def __init__(self, count=24, size=50_000, trouble=None):
        self.count, self.size, self.trouble = count, size, trouble

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if self.trouble:
            self.trouble(index)
        size = self.size(index) if callable(self.size) else self.size
        return torch.full((size,), index), index


class Nested(Images):
    def __getitem__(self, index):
        return {"noise": torch.rand(3, 5), "name": f"n{index}", "none": torch.empty(0, 2),
                "deep": [Pair(numpy.full(4, index, numpy.int16), (index, index / 2)),
                         torch.tensor(index, dtype=torch.bfloat16)],
                "mixed": torch.tensor(1, dtype=torch.int8 if index % 2 else torch.int32)}


class Uneven(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        first = worker.id * 100 if worker else 0
        return (torch.full((7,), first + index) for index in range(3 + first // 10))


def collate_oddly(samples):
    images, labels = data.default_collate(samples)
    marked = samples[0][0][:9].as_subclass(Marked)
    return {"turned": images.T, "part": images[1:, ::2], "copied": images.float().mean(1),
            "wide": labels.expand(5, -1), "array": labels.numpy() + 1, "marked": marked,
            "boxed": Boxed(images + 1),
            "grad": torch.ones(2, requires_grad=True), "sparse": torch.eye(3).to_sparse()}


def leaves(batch):
    if isinstance(batch, Boxed):
        return leaves(batch.images)
    if isinstance(batch, (dict, list, tuple)):
        parts = batch.values() if isinstance(batch, dict) else batch
        return [type(batch), *itertools.chain(*map(leaves, parts))]
    return [batch]


def pools(loader):
    return [pool for stock in loader._stocks.values() for pool in stock.values()]


def slot_bytes(loader):
    return sum(len(pool) * pool.slot_size for pool in pools(loader))


class LoaderCase(TestCase):
    def assert_same(self, ours, theirs):
        for mine, other in zip(leaves(ours), leaves(theirs), strict=True):
            self.assertIs(type(mine), type(other))
            if not isinstance(mine, torch.Tensor):
                self.assertTrue(numpy.array_equal(mine, other))
                continue
            torch.testing.assert_close(mine, other, rtol=0, atol=0)
            self.assertEqual(mine.requires_grad, other.requires_grad)
            if mine.numel() and not mine.is_sparse:
                self.assertIsNotNone(pinbuf.lookup(mine.data_ptr()))

    def assert_like_torch(self, dataset, epochs=1, **options):
        seen = []
        for kind in DataLoader, data.DataLoader:
            torch.manual_seed(1)
            loader = kind(dataset, **options)
            seen.append([list(loader) for _ in range(epochs)])
        self.assertTrue(seen[0][-1])
        self.assert_same(*seen)

    def assert_whole(self, batches, count):
        labels = []
        for images, label in batches:
            self.assertTrue((images == label[:, None]).all())
            labels += label.tolist()
        self.assertEqual(sorted(labels), list(range(count)))

    def assert_no_slot_is_lost(self, loader):
        self.assertTrue(pools(loader))
        for pool in pools(loader):
            pool.recover()
            self.assertEqual(pool.free, len(pool))


class Batches(LoaderCase):
    def test_a_model_trains_to_the_same_losses(self):
        def train(kind):
            torch.manual_seed(2)
            inputs = torch.randn(96, 8)
            dataset = data.TensorDataset(inputs, (inputs.sum(1) > 0).long())
            model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Dropout(0.1),
                                        torch.nn.ReLU(), torch.nn.Linear(16, 2))
            loader, losses = kind(dataset, 16, shuffle=True, num_workers=2), []
            for inputs, labels in itertools.chain(loader, loader, loader):
                loss = torch.nn.functional.cross_entropy(model(inputs), labels)
                steps = torch.autograd.grad(loss, list(model.parameters()))
                for weight, step in zip(model.parameters(), steps):
                    weight.data -= step / 2
                losses.append(loss.item())
            return losses

        losses = train(DataLoader)
        self.assertEqual(losses, train(data.DataLoader))
        self.assertLess(losses[-1], losses[0] / 2)

    def test_nested_batches(self):
        for workers in 0, 2:
            self.assert_like_torch(Nested(7), batch_size=2, num_workers=workers)
            self.assert_like_torch(Nested(3), batch_size=None, num_workers=workers)

    def test_labels_that_are_not_all_small_integers(self):
        for labels in [-1 << 63, (1 << 63) - 1], [1, 2.5], [2, True], [True, False]:
            self.assert_like_torch(labels, batch_size=2)
        with self.assertRaisesRegex(ValueError, "Overflow"):
            list(DataLoader([1, 1 << 63], 2))
        batches = iter(DataLoader([1, 2], 2))
        with torch.device("meta"):
            self.assertTrue(next(batches).is_meta)

    def test_a_collate_fn_of_the_programs(self):
        for workers in 0, 2:
            self.assert_like_torch(Images(6, 20), batch_size=3, num_workers=workers,
                                   collate_fn=collate_oddly)

    def test_iterable_data_sets_and_persistent_workers(self):
        self.assert_like_torch(Uneven(), batch_size=2)
        for persistent in False, True:
            self.assert_like_torch(Uneven(), 2, batch_size=2, num_workers=2,
                                   persistent_workers=persistent)

    def test_every_start_method_takes_over_the_slots(self):
        multiprocessing.set_forkserver_preload(["torch"])
        loader = DataLoader(Images(), 4, num_workers=1)
        kept = list(loader)
        before = {pool.id for pool in pools(loader)}
        del kept[1:]
        for method in multiprocessing.get_all_start_methods():
            loader.multiprocessing_context = method
            self.assert_whole(loader, 24)
            self.assertEqual({pool.id for pool in pools(loader)}, before)
        self.assert_whole(kept, 4)

    def test_new_slots_come_from_a_worker_that_was_not_forked(self):
        multiprocessing.set_forkserver_preload(["torch"])
        self.assert_whole(DataLoader(Images(), 4, num_workers=2, in_order=False,
                                     multiprocessing_context="forkserver"), 24)

    @tap.need_locked
    def test_workers_collate_into_the_very_memory_that_arrives(self):
        def collate(samples):
            images = data.default_collate(samples)[0]
            return images, images.data_ptr()

        for workers in 0, 1:
            # In a later epoch, the worker has the slots where this process has them.
            loader = DataLoader(Images(4), 4, num_workers=workers, collate_fn=collate)
            for _ in range(2):
                batch = None
                batch, = loader
            self.assertEqual(batch[0].data_ptr(), batch[1])
            self.assertEqual(pinbuf.lookup(batch[1]).guarantee, tap.GUARANTEE)

    def test_types_attributes_aliases_and_leaves_arrive(self):
        def collate(samples):
            ids, marked = torch.arange(1000).view(10, -1), torch.ones(2, 4).as_subclass(Marked)
            marked.canvas, row = (480, 640), ids[3].clone()
            return {"ids": ids, "labels": ids, "marked": marked, "conjugate": (ids * 1j).conj(),
                    "shifted": [row[10:-1], row[11:], row[12:].view(torch.int8)],
                    "leaf": torch.ones(2, requires_grad=True), "empty": ids[:0],
                    "weight": torch.nn.Parameter(ids.float()), "turned": ids.clone().T,
                    "settings": types.SimpleNamespace(pin_memory=False)}

        for workers in 0, 1:
            batch, = DataLoader([0], num_workers=workers, collate_fn=collate)
            self.assert_same(batch, collate(None))
            self.assertIs(batch["ids"], batch["labels"])
            self.assertEqual(batch["marked"].canvas, (480, 640))
            self.assertEqual(batch["turned"].stride(), (1, 100))
            self.assertTrue(batch["leaf"].is_leaf and batch["weight"].is_leaf)
            batch["shifted"][1].fill_(-1)
            self.assertEqual(batch["shifted"][0][:3].tolist(), [310, -1, -1])
            self.assertEqual(set(batch["shifted"][2].tolist()), {-1})

    def test_a_class_pins_itself_with_any_number_of_workers(self):
        for workers in 0, 1:
            batch, = DataLoader([[Boxed(torch.ones(2))]], None, num_workers=workers)
            self.assertTrue(batch[0].pinned)

    def test_it_reports_pinning_unless_told_otherwise(self):
        self.assertTrue(DataLoader([0]).pin_memory)
        self.assertFalse(DataLoader([0], pin_memory=False).pin_memory)
        self.assertFalse(DataLoader([0], 1, None, None, None, 0, None, False).pin_memory)

    def test_the_profiler_sees_each_batch(self):
        with torch.profiler.profile() as profile:
            list(DataLoader(Images(3, 1)))
        self.assertEqual(sum("enumerate(DataLoader)" in each.name for each in profile.events()), 4)

    def test_a_tensor_that_collate_fn_keeps_is_not_the_one_that_arrives(self):
        kept = []

        def collate(samples):
            for number, earlier in enumerate(kept):
                assert (earlier == number).all()
            kept.append(data.default_collate(samples)[0])
            return kept[-1]

        for number, images in enumerate(DataLoader(Images(12), num_workers=1, collate_fn=collate)):
            self.assertTrue((images == number).all())
            images.fill_(-1)

    def test_two_storages_over_one_slot_both_arrive(self):
        def collate(samples):
            images = data.default_collate(samples)[0]
            return images, torch.from_numpy(images.numpy())

        for number, pair in enumerate(DataLoader(Images(6), num_workers=1, collate_fn=collate)):
            self.assertTrue((torch.cat(pair) == number).all())

    def test_a_row_travels_without_its_table(self):
        table = torch.arange(4 * MIB).view(-1, 1024)
        loader = DataLoader(table, None, sampler=range(9), num_workers=1)
        self.assertTrue(torch.equal(torch.stack(list(loader)), table[:9]))
        self.assertLess(slot_bytes(loader), MIB)

    def test_a_used_loader_can_be_copied(self):
        loader = DataLoader(Images(4), 2, num_workers=1)
        self.assert_whole(loader, 4)
        for twin in copy.deepcopy(loader), pickle.loads(pickle.dumps(loader)):
            self.assert_whole(twin, 4)


class Slots(LoaderCase):
    def test_a_few_slots_serve_a_long_epoch(self):
        loader = DataLoader(Images(200, MIB // 8), num_workers=2)
        self.assert_whole(loader, 200)
        self.assertLessEqual(slot_bytes(loader), 9 * MIB)

    def test_batches_of_any_size_stay_as_they_are_while_a_view_lives(self):
        chance = random.Random(15)
        sizes = [int(2 ** chance.uniform(0, 17)) for _ in range(300)]
        loader = DataLoader(Images(300, sizes.__getitem__), num_workers=2, persistent_workers=True)
        kept = []
        for images, label in itertools.chain(loader, loader):
            self.assertEqual(images.shape, (1, sizes[label]))
            kept.append((images[0, -3:], int(label)))
            while kept and chance.random() < 0.48:
                view, value = kept.pop(chance.randrange(len(kept)))
                self.assertTrue((view == value).all())

    def test_keeping_every_batch_takes_few_pools_and_dropping_them_gives_some_up(self):
        loader = DataLoader(Images(400, 8192), num_workers=1)
        self.assert_whole(list(loader), 400)
        self.assertLess(len(pools(loader)), 25)
        most = slot_bytes(loader)
        self.assertLess(most, 400 * (65536 + _stock.PAGE) * 1.6)
        self.assert_whole(loader, 400)
        self.assertLess(slot_bytes(loader), most / 2)

    def test_keeping_the_labels_holds_no_images(self):
        loader = DataLoader(Images(60, MIB // 8), num_workers=1)
        labels = [label for _, label in loader]
        self.assertEqual(torch.cat(labels).tolist(), list(range(60)))
        self.assertLess(slot_bytes(loader), 6 * MIB)

    def test_keeping_too_much_is_a_clear_error(self):
        self.addCleanup(pinbuf.set_limit, None)
        for limited in "worker", "main":
            limit = functools.partial(pinbuf.set_limit, pinbuf.stats()["held_bytes"] + 24 * MIB)
            loader = DataLoader(Images(60, MIB // 8), num_workers=1, persistent_workers=True,
                                worker_init_fn=lambda _: limited == "worker" and limit())
            batches, kept = iter(loader), []
            if limited == "main":
                limit()
            with self.assertRaisesRegex(OSError, "needs more slots.*LIMIT.*clone"):
                kept.extend(batches)
            self.assert_whole(kept, len(kept))
            kept.clear()
            self.assert_whole(loader, 60)

    def test_leaving_early_loses_no_slot(self):
        for persistent in False, True:
            loader = DataLoader(Images(40, MIB // 8), num_workers=2, persistent_workers=persistent)
            for _ in range(8):
                self.assert_whole(itertools.islice(loader, 3), 3)
            self.assert_whole(loader, 40)
            self.assertLessEqual(slot_bytes(loader), 9 * MIB)
            self.assert_no_slot_is_lost(loader)

    def test_two_epochs_at_once(self):
        loader = DataLoader(Images(), 2, num_workers=1)
        self.assert_whole(loader, 24)
        for batches in zip(*zip(loader, loader)):
            self.assert_whole(batches, 24)

    def test_an_exception_loses_no_slot(self):
        def collate(samples):
            batch = data.default_collate(samples)
            if batch[1] == 3:
                raise KeyError("three")
            return (batch, lambda: None) if batch[1] == 4 else batch

        loader = DataLoader(Images(6), num_workers=1, collate_fn=collate, persistent_workers=True)
        batches = iter(loader)
        self.assert_whole(itertools.islice(batches, 3), 3)
        self.assertRaisesRegex(KeyError, "three", next, batches)
        self.assertRaisesRegex(Exception, "pickle", next, batches)
        self.assertEqual([int(label) for _, label in batches], [5])
        self.assert_no_slot_is_lost(loader)

    def test_a_killed_worker_loses_no_slot(self):
        def trouble(index):
            if index == 9 and not (self.dir / "died").exists():
                (self.dir / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)

        self.enterContext(mock.patch("torch.utils.data._utils.MP_STATUS_CHECK_INTERVAL", 1))
        for persistent in False, True:
            loader = DataLoader(Images(trouble=trouble), num_workers=1,
                                persistent_workers=persistent)
            kept = []
            with self.assertRaisesRegex(RuntimeError, "worker"):
                kept.extend(loader)
            self.assert_whole(loader, 24)
            self.assert_whole(kept, len(kept))
            kept.clear()
            loader._iterator = None  # these workers were forked while the batches were held
            self.assert_no_slot_is_lost(loader)
            (self.dir / "died").unlink()

    def test_a_batch_whose_worker_died_with_its_new_slots_is_a_clear_error(self):
        batches = iter(DataLoader(Images(1), num_workers=1))
        torchs_handler = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self.addCleanup(signal.signal, signal.SIGCHLD, torchs_handler)
        self.assertTrue(batches._data_queue._reader.poll(60))
        batches._workers[0].kill()
        batches._workers[0].join()
        self.assertRaisesRegex(RuntimeError, "worker has died", next, batches)

    def test_a_forked_child_returns_no_slot_of_its_parent(self):
        loader = DataLoader(Images(4), num_workers=1)
        kept = list(loader)
        child = os.fork()
        if not child:
            sys.unraisablehook = lambda _: os._exit(1)
            kept.clear()
            os._exit(0)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.assertEqual(sum(len(pool) - pool.free for pool in pools(loader)), 8)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "This DataLoader will|pinbuf can lock no more|Sparse invar")
    tap.main()
