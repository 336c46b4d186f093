# SPDX-License-Identifier: MIT
"""transformers from a model's files to its first token, with and without pinbuf.install()."""
from harness import with_torch  # noqa: F401

import functools
import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import torch
import transformers
from transformers import GPT2LMHeadModel

import pinbuf
from harness import sample
from harness.weights import SCRATCH

transformers.logging.disable_progress_bar()
scratch = tempfile.TemporaryDirectory(dir=SCRATCH)
FOLDER = Path(scratch.name)
tokens: set[int] = set()


def save_again() -> None:
    """The switch leaves the hub's file, which is misaligned, to safetensors."""
    GPT2LMHeadModel.from_pretrained("openai-community/gpt2").save_pretrained(FOLDER)


def start(switched: bool) -> tuple[float, int]:
    began = time.perf_counter()
    if switched:
        pinbuf.install()
    model = GPT2LMHeadModel.from_pretrained(FOLDER)
    text = model.generate(torch.tensor([[464, 3139, 286]]), max_new_tokens=1, pad_token_id=0)
    return time.perf_counter() - began, int(text[0, -1])


def last_of_starts(count: int, switched: bool) -> float:
    """The first is cold. Each is a new process, which has done its imports."""
    with open(FOLDER / "model.safetensors", "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    for _ in range(count):
        with multiprocessing.get_context("fork").Pool(1) as process:
            seconds, token = process.apply(start, [switched])
        tokens.add(token)
    assert len(tokens) == 1, "the tokens differ"
    return seconds * 1e3


with multiprocessing.get_context("fork").Pool(1) as saver:
    saver.apply(save_again)
for name, title, starts, target in (("cold", "GPT-2 up to its first token, cold", 1, 1.3),
                                    ("again", "the same, a second start", 2, 0)):
    sample.run(f"pretrained/{name}", title, "ms", {
        "after pinbuf.install()": functools.partial(last_of_starts, starts, True),
        "without": functools.partial(last_of_starts, starts, False),
    }, rounds=5, speedup=target)
