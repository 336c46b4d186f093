# SPDX-License-Identifier: MIT
"""install(): pinbuf behind the names of safetensors and torch, whoever imports them, and when."""
import errno
import functools
import importlib
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ._native import rebind, room

Replacements = list[tuple[Any, Any]]  # each original, and ours

# For each safe_open(). Empty until install().
_options: dict[str, Any] = {}
_verbose = False


def _tell(text: str) -> None:
    if _verbose:
        print(f"pinbuf: {text}", file=sys.stderr)


def _ours(module: str) -> Any:
    return importlib.import_module(f"{__package__}.{module}")


def _either(ours: Callable[..., Any], theirs: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """What we refuse, the original either does, or refuses with the exception that is expected."""
    try:
        return ours(*args, **kwargs)
    except Exception as error:
        # A file has changed, or an earlier save was lost. The original would not notice.
        if getattr(error, "errno", None) == errno.EIO:
            raise
        _tell(f"a call is left to safetensors: {error!r}")
    return theirs(*args, **kwargs)


class _Pair:
    """Our open file or slice, with the original behind it."""

    def __init__(self, ours: Any, theirs: Any) -> None:
        self._ours, self._theirs = ours, theirs

    def __getattr__(self, name: str) -> Any:
        theirs = getattr(object.__getattribute__(self, "_theirs"), name)
        return functools.partial(_either, getattr(self._ours, name, theirs), theirs)

    def __getitem__(self, index: Any) -> Any:
        return self.__getattr__("__getitem__")(index)


def _open(filename: Any, *args: Any, **kwargs: Any) -> Any:
    if _options["pin_memory"]:
        if os.path.getsize(filename) > room().memory_bytes:
            raise ValueError("a copy would not fit in memory; do without pin_memory")
    else:
        # We would copy the tensors of such a file, and the original does not.
        with open(filename, "rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
            if int.from_bytes(file.read(8), "little") % 8:
                raise ValueError("its header is not padded; save it again, or ask for pin_memory")
    return _ours("safetensors").safe_open(filename, *args, **kwargs, **_options)


def _switch_opening(original: type) -> type:
    class safe_open(_Pair):
        def __init__(self, filename: Any, *args: Any, **kwargs: Any) -> None:
            # Both now, so that they read the same file even if it is replaced later.
            # Ours goes first, since the original's reading of the header rules out huge pages.
            ours = None
            try:
                ours = _open(filename, *args, **kwargs)
                _tell(f"{str(filename)!r} is {'copied' if _options['pin_memory'] else 'mapped'}")
            except Exception as error:
                _tell(f"{str(filename)!r} is left to safetensors: {error}")
            theirs = original(filename, *args, **kwargs)
            super().__init__(ours or theirs, theirs)

        def __enter__(self) -> Any:
            return self

        def __exit__(self, *exception: Any) -> None:
            self._ours.__exit__(*exception)
            self._theirs.__exit__(*exception)

        def get_slice(self, name: str) -> _Pair:
            theirs = self._theirs.get_slice(name)
            return _Pair(self._ours.get_slice(name), theirs)

    return safe_open


def _switch_call(module: str, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        return _either(getattr(_ours(module), original.__name__), original, *args, **kwargs)
    return call


def _switch_safetensors(module: Any) -> Replacements:
    """Its load_file(), load_model() and save_model() go through these."""
    return [(module.safe_open, _switch_opening(module.safe_open)),
            (module.serialize_file, _switch_call("safetensors", module.serialize_file))]


def _switch_saving(module: Any) -> Replacements:
    return [(module.save_file, _switch_call(module.__name__, module.save_file))]


def _switch_loader(module: Any) -> Replacements:
    original = module.DataLoader._get_iterator

    def get_iterator(loader: Any) -> Any:
        # Only CUDA and ROCm know our memory as pinned.
        gpu = loader.pin_memory and module.torch.accelerator.current_accelerator()
        if not loader.pin_memory or (gpu and gpu.type != "cuda"):
            return original(loader)
        _tell("a loader's batches are pinned")
        return _ours("torch._loader").iterator_for(loader)

    module.DataLoader._get_iterator = get_iterator
    return []


_SWITCHES = {"safetensors": _switch_safetensors, "safetensors.torch": _switch_saving,
             "safetensors.numpy": _switch_saving, "torch.utils.data.dataloader": _switch_loader}


def _switch(module: ModuleType, users: dict[str, ModuleType]) -> None:
    """The users' names too, since "from safetensors import safe_open" may have run there."""
    for original, ours in _SWITCHES[module.__name__](module):
        rebind(users, original, ours)


class _Watcher:
    """Lets the usual finders find a module, and switches it once it has run."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        others = [finder for finder in sys.meta_path if finder is not self and name in _SWITCHES]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_switch(module: ModuleType) -> None:
                run(module)
                if module.__name__ == name:  # one loader may serve a whole archive
                    _switch(module, {name: module})

            setattr(spec.loader, "exec_module", run_and_switch)
        return spec


def install(*, pin_memory: bool = False, verbose: bool = False) -> None:
    """From now on, safetensors' files and torch's loaders with pin_memory=True go through pinbuf.

    Files are mapped, as safetensors maps them; pin_memory=True asks for pinned copies instead.
    verbose=True tells on standard error which files and loaders it takes, or else why not.
    """
    global _verbose
    _verbose = verbose
    is_first = not _options
    _options.update(pin_memory=pin_memory, mode="auto" if pin_memory else "map")
    if is_first:
        sys.meta_path.insert(0, _Watcher())
        for module in filter(None, map(sys.modules.get, _SWITCHES)):
            _switch(module, sys.modules)
