# SPDX-License-Identifier: MIT
"""safe_open: a checkpoint from which tensors and slices are read one by one."""
import importlib
from collections.abc import Callable
from typing import Any

from ._checkpoint import Checkpoint, Path, open_checkpoint
from ._errors import SafetensorError, Unsupported
from ._framework import Framework
from ._header import Entry
from ._load import Mode, SingleLoader
from ._parts import Part, is_basic, part_of, whole

_MODULES = {"pt": "torch", "torch": "torch", "pytorch": "torch", "np": "numpy", "numpy": "numpy"}


class Slice:
    """From get_slice(). Index it to read some of the tensor."""

    def __init__(self, entry: Entry, load: Callable[[Part], Any]) -> None:
        self._entry, self._load = entry, load

    def get_shape(self) -> list[int]:
        return list(self._entry.shape)

    def get_dtype(self) -> str:
        return self._entry.dtype

    def __getitem__(self, index: Any) -> Any:
        if is_basic(index):
            return self._load(part_of(self._entry, index))
        return self._load(whole(self._entry))[index]


class safe_open:
    """Open a file, an index or a model's folder, for "pt" or "np". Only the headers are read.

    The options are those of load_file().
    """

    def __init__(self, filename: Path, framework: str, device: Any = "cpu", *,
                 backend: str = "mmap", variant: str | None = None, mode: Mode = "auto",
                 pin_memory: bool = False, private: bool | None = None,
                 writable: bool | None = None) -> None:
        if framework not in _MODULES:
            raise Unsupported(f"the framework is {framework!r}; choose 'pt' or 'np'")
        chosen: Framework = importlib.import_module(f".{_MODULES[framework]}", __package__)._OURS
        loader = SingleLoader(chosen, device, backend, mode, pin_memory, private, writable)
        self._opened: tuple[Checkpoint, SingleLoader] | None = (open_checkpoint(filename, variant),
                                                                loader)

    def __enter__(self) -> "safe_open":
        return self

    def __exit__(self, *exception: object) -> None:
        # Its files stay open for as long as a Slice may read them.
        self._opened = None

    def _state(self) -> tuple[Checkpoint, SingleLoader]:
        if self._opened is None:
            raise SafetensorError("the file is closed; use it inside its with block")
        return self._opened

    def keys(self) -> list[str]:
        """The tensors' names, sorted."""
        return sorted(self._state()[0].entries)

    def offset_keys(self) -> list[str]:
        """The tensors' names, in the order of their bytes."""
        return list(self._state()[0].entries)

    def metadata(self) -> dict[str, str] | None:
        """The header's texts, or those of all shards together."""
        metadata = self._state()[0].metadata
        return None if metadata is None else dict(metadata)

    def get_tensor(self, name: str) -> Any:
        """Read one tensor."""
        checkpoint, loader = self._state()
        return loader.load_one(whole(checkpoint.entry(name)))

    def get_tensors(self) -> dict[str, Any]:
        """Read all, which is faster than one by one."""
        checkpoint, loader = self._state()
        return loader.load_named(list(map(whole, checkpoint.entries.values())))

    def get_slice(self, name: str) -> Slice:
        """Something to index, which then reads only those items."""
        checkpoint, loader = self._state()
        return Slice(checkpoint.entry(name), loader.load_one)


def _safe_open_handle(f: Any, framework: str, device: Any = "cpu", **options: Any) -> safe_open:
    """As in safetensors, this opens a file object's name again."""
    return safe_open(f.name, framework, device, **options)
