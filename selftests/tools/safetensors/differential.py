#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
# selftest: where=host,guest
"""Random programs see the same values in our tensors as in those of torch and safetensors."""
import with_torch  # noqa: F401

import functools
import importlib
import mmap
import multiprocessing
import os
import pickle
import random
import warnings
import zlib

import numpy

import tap
from binding import TestCase, seeded

ITEMS = 3000


class Program:
    """Each step is a method. What the program sees after each is its trace."""
    steps = "load", "write", "write", "fork", "join", "queue", "pickle", "save", "drop"

    def __init__(self, seed, package, folder, **options):
        self.chance, self.options, self.folder = random.Random(seed), options, folder
        self.module = importlib.import_module(f"{package}.{type(self).__name__.lower()}")
        self.live, self.children, self.trace, self.kept = [], [], [], []
        self.channel = multiprocessing.SimpleQueue()
        self.files = [folder / "first"]
        folder.mkdir()
        self.store(self.files[0], self.new())

    def run(self, count):
        for _ in range(count):
            step = self.chance.choice(self.steps) if self.live else "load"
            getattr(self, step)()
            self.trace.append((step, self.values()))
        while self.children:
            self.join()
        return self.trace

    def values(self):
        return [zlib.crc32(numpy.asarray(each).tobytes()) for each in self.live]

    def any(self):
        return self.chance.choice(self.live)

    def store(self, path, tensor):
        self.module.save_file({"x": tensor, "other": self.new()}, path)
        self.trace.append(path.read_bytes())

    def load(self):
        tensors = self.module.load_file(self.chance.choice(self.files), **self.options)
        self.live.append(tensors["x"])
        if not self.options:  # else share_memory_() unmaps safetensors' file under NumPy's views
            self.kept.append(tensors["other"])

    def write(self):
        if self.live:
            self.any()[self.chance.randrange(ITEMS):] += 1

    def fork(self):
        ours, theirs = multiprocessing.Pipe()
        if not (pid := os.fork()):
            try:
                for _ in range(2):
                    self.write()
                    theirs.send(self.values())
                    theirs.recv()
            finally:
                os._exit(0)
        theirs.close()
        self.trace.append(ours.recv())
        self.children.append((pid, ours))

    def join(self):
        if self.children:
            pid, pipe = self.children.pop(self.chance.randrange(len(self.children)))
            pipe.send(None)
            self.trace.append(pipe.recv())
            pipe.send(None)
            os.waitpid(pid, 0)

    def queue(self):
        self.channel.put(self.any())
        self.live.append(self.channel.get())

    def pickle(self):
        self.live.append(pickle.loads(pickle.dumps(self.any())))

    def save(self):
        self.files.append(self.folder / str(len(self.files)))
        self.store(self.files[-1], self.any())

    def drop(self):
        del self.live[self.chance.randrange(len(self.live))]


class NumPy(Program):
    def new(self):
        return numpy.arange(ITEMS, dtype=numpy.int32)


class Torch(Program):
    steps = *Program.steps, "share", "view", "batch", "batch", "batch", "drop", "drop"

    def __init__(self, *arguments, **options):
        self.torch = importlib.import_module("torch")
        super().__init__(*arguments, **options)
        kind = importlib.import_module("pinbuf.torch" if options else "torch.utils.data").DataLoader
        # Slots of this size are few, and so are soon used again.
        rows = self.torch.arange(20, dtype=self.torch.int32)[:, None].repeat(1, 1 << 15)
        self.loader, self.batches = kind(rows, num_workers=1), iter(())

    def new(self):
        return self.torch.arange(ITEMS, dtype=self.torch.int32)

    def batch(self):
        while (batch := next(self.batches, None)) is None:
            self.batches = iter(self.loader)
        if not self.options:  # as pin_memory=True would, whose memory a child shares too
            self.kept.append(mmap.mmap(-1, batch.nbytes))
            batch = self.torch.frombuffer(self.kept[-1], dtype=batch.dtype).copy_(batch[0])
        self.live.append(batch.view(-1))

    def store(self, path, tensor):
        super().store(path, self.torch.as_tensor(tensor))

    def queue(self):
        if self.torch.is_tensor(chosen := self.any()):
            self.channel.put(chosen)
            self.live.append(self.channel.get())

    def pickle(self):
        """As an array, since torch would free a tensor's copy under its views when sharing it."""
        self.live.append(numpy.asarray(pickle.loads(pickle.dumps(self.any()))).copy())

    def share(self):
        if self.torch.is_tensor(chosen := self.any()):
            chosen.share_memory_()

    def view(self):
        self.live.append(numpy.asarray(self.any()))


class Differential(TestCase):
    def check(self, kind, mode):
        chance = seeded()
        for seed in [chance.getrandbits(32) for _ in range(1 if tap.MAY_CHANGE_SYSTEM else 3)]:
            ours = kind(seed, "pinbuf.safetensors", self.dir / f"ours{seed}", mode=mode).run(120)
            theirs = kind(seed, "safetensors", self.dir / f"theirs{seed}").run(120)
            for step, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
                self.assertEqual(mine, other, f"entry {step} of the trace")


# A guest takes minutes to import torch.
for each in [NumPy] if tap.MAY_CHANGE_SYSTEM else [NumPy, Torch]:
    for how in "auto", "map":
        setattr(Differential, f"test_{each.__name__.lower()}_in_mode_{how}",
                functools.partialmethod(Differential.check, each, how))

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "pinbuf can lock no more|.*use of fork")
    tap.main()
