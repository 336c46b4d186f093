# SPDX-License-Identifier: MIT
"""safe_open: a checkpoint from which tensors and slices are read one by one."""
import functools
import importlib
from collections.abc import Callable
from typing import Any

from ._checkpoint import Checkpoint, Path, open_checkpoint
from ._framework import Framework
from ._header import Entry, SafetensorError
from ._load import Mode, check_backend, load_parts
from ._parts import Part, is_basic, part_of, whole

_MODULES = {"pt": "torch", "torch": "torch", "pytorch": "torch", "np": "numpy", "numpy": "numpy"}


class Slice:
    """From get_slice(). Index it to read some of the tensor."""

    def __init__(self, entry: Entry, load: Callable[[list[Part]], list[Any]]) -> None:
        self._entry, self._load = entry, load

    def get_shape(self) -> list[int]:
        return list(self._entry.shape)

    def get_dtype(self) -> str:
        return self._entry.dtype

    def __getitem__(self, index: Any) -> Any:
        if is_basic(index):
            return self._load([part_of(self._entry, index)])[0]
        return self._load([whole(self._entry)])[0][index]


class safe_open:
    """Open a file, an index or a model's folder, for "pt" or "np". Only the headers are read."""

    def __init__(self, filename: Path, framework: str, device: Any = "cpu", *,
                 backend: str = "mmap", private: bool = False, mode: Mode = "auto") -> None:
        check_backend(backend)
        if framework not in _MODULES:
            raise SafetensorError(f"the framework is {framework!r}; choose 'pt' or 'np'")
        chosen: Framework = importlib.import_module(f".{_MODULES[framework]}", __package__)._OURS
        self._load = functools.partial(load_parts, chosen, device=chosen.device(device),
                                       private=private, mode=mode)
        self._opened: Checkpoint | None = open_checkpoint(filename)

    def __enter__(self) -> "safe_open":
        return self

    def __exit__(self, *exception: object) -> None:
        self._opened = None

    @property
    def _checkpoint(self) -> Checkpoint:
        if self._opened is None:
            raise SafetensorError("the file is closed; use it inside its with block")
        return self._opened

    def _entry(self, name: str) -> Entry:
        if name not in self._checkpoint.entries:
            raise self._checkpoint.lacks(name)
        return self._checkpoint.entries[name]

    def keys(self) -> list[str]:
        """The tensors' names, sorted."""
        return sorted(self._checkpoint.entries)

    def offset_keys(self) -> list[str]:
        """The tensors' names, in the order of their bytes."""
        return list(self._checkpoint.entries)

    def metadata(self) -> dict[str, str] | None:
        """The header's texts, or those of all shards together."""
        metadata = self._checkpoint.metadata
        return None if metadata is None else dict(metadata)

    def get_tensor(self, name: str) -> Any:
        """Read one tensor."""
        return self._load([whole(self._entry(name))])[0]

    def get_tensors(self) -> dict[str, Any]:
        """Read all, which is faster than one by one."""
        entries = self._checkpoint.entries
        return dict(zip(entries, self._load(list(map(whole, entries.values())))))

    def get_slice(self, name: str) -> Slice:
        """Something to index, which then reads only those items."""
        return Slice(self._entry(name), self._load)
