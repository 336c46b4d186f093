# SPDX-License-Identifier: MIT
"""A real checkpoint from the Hugging Face hub, copied by us and by the other fast loaders."""
import os

# So that the peers get huge pages from torch and from malloc(), as we have. Then Python restarts.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
from harness import with_torch  # noqa: E402, F401

# flake8: noqa: E402
import functools
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest import mock

subprocess.run([Path(__file__).parents[1] / "dev/venv", "bench"], check=True,
               stdout=subprocess.DEVNULL)

import fastsafetensors
import huggingface_hub
import runai_model_streamer
import safetensors.torch
import tensorizer
from harness import sample
from harness.weights import SCRATCH, Tensors, rate, set_cache
from pinbuf.safetensors.torch import load_file

MODEL = "facebook/bart-large-cnn"
# The peers' settings are the fastest of several that were tried.
DEEP_QUEUE = {"bbuf_size_kb": 128 << 10, "max_threads": 8}
READERS = max(len(os.sched_getaffinity(0)), 8)

Load = Callable[[Path], Tensors]


def by_fastsafetensors(direct: bool, path: Path) -> Tensors:
    with mock.patch.dict(os.environ, FASTSAFETENSORS_ODIRECT=str(int(direct))):
        loader = fastsafetensors.SafeTensorsFileLoader(
            None, "cpu", nogds=True, **(DEEP_QUEUE if direct else {}))
        loader.add_filenames({0: [str(path)]})
        files = loader.copy_files_to_device(max_copy_block_size=64 << 20)
    tensors = {name: files.get_tensor(name) for name in loader.get_keys()}
    files.close()
    loader.close()
    return tensors


def by_runai(strategy: str, path: Path) -> Tensors:
    with mock.patch.dict(os.environ, RUNAI_STREAMER_FS_STRATEGY=strategy), \
            runai_model_streamer.SafetensorsStreamer() as streamer:
        streamer.stream_file(str(path))
        return dict(streamer.get_tensors())


def by_tensorizer(path: Path) -> Tensors:
    with tensorizer.TensorDeserializer(path.with_suffix(".tensors"), "cpu",
                                       num_readers=READERS) as tensors:
        return dict(tensors)


def run(path: Path) -> None:
    expected = {name: tensor.clone() for name, tensor in safetensors.torch.load_file(path).items()}
    writer = tensorizer.TensorSerializer(path.with_suffix(".tensors"))
    writer.write_state_dict(expected)
    writer.close()

    def measure(load: Load, cold: bool) -> float:
        set_cache([path.with_suffix(".tensors") if load is by_tensorizer else path], cold)
        return rate(lambda: load(path), expected)

    for name, title, cold, speedup in (("warm", "the page cache", False, 2),
                                       ("cold", "a cold cache", True, 1.2)):
        loads: dict[str, Load] = {
            "pinbuf load_file": load_file,
            "fastsafetensors": functools.partial(by_fastsafetensors, cold),
            "Run:ai's streamer": functools.partial(
                by_runai, "libaio_direct" if cold else "io_uring_buffered,sync_buffered"),
            "tensorizer": by_tensorizer,
            "safetensors, pread": functools.partial(safetensors.torch.load_file, backend="pread"),
        }
        sample.run(f"model/{name}", f"{MODEL}, 1.6 GB, copied from {title}", "GB/s",
                   {peer: functools.partial(measure, load, cold) for peer, load in loads.items()},
                   rounds=3, speedup=speedup)


try:
    original = huggingface_hub.hf_hub_download(MODEL, "model.safetensors")
except OSError as error:
    sample.skip("model/", f"needs {MODEL} from the Hugging Face hub: {error}")
    sys.exit()
with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch:
    run(Path(shutil.copy(original, scratch)))
