# SPDX-License-Identifier: MIT
"""A checkpoint: one file, the shards that an index names, or a model's folder with either."""
import errno
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from .._save import wait_for_saves
from ._errors import SafetensorError
from ._file import File
from ._folder import SHARD, file_in
from ._header import MAX_HEADER, Entry, impostor, parse_object, read_header

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class Checkpoint(NamedTuple):
    path: str
    entries: dict[str, Entry]  # those that are wanted, in the order of their bytes
    names: Collection[str]  # all
    metadata: dict[str, str] | None

    def lacks(self, name: str) -> SafetensorError:
        return SafetensorError(f"{self.path!r} does not contain tensor {name!r}")

    def entry(self, name: str) -> Entry:
        if name not in self.entries:
            raise self.lacks(name)
        return self.entries[name]


def _open_file(path: str) -> tuple[list[Entry], dict[str, str] | None]:
    file = File(path)
    try:
        header = read_header(file)
    finally:
        file.check_unchanged()
    file.spare_descriptor()
    return header


def _read_index(path: str) -> dict[str, str]:
    """The name of each tensor's shard."""
    file = File(path)
    if file.size > MAX_HEADER:
        raise SafetensorError(f"{path!r} is past the limit for an index, {MAX_HEADER} bytes")
    text = file.read(0, file.size)
    try:
        shards = parse_object(text).get("weight_map")
    except ValueError as error:
        cause = b"{" not in text[:16] and impostor(text[:256]) or error
        raise SafetensorError(f"{path!r} is not an index in JSON: {cause}") from None
    if not isinstance(shards, dict):
        raise SafetensorError(f"{path!r} is not an index: it has no object named \"weight_map\"")
    for name, shard in shards.items():
        if not isinstance(shard, str) or "\0" in shard or shard[:1] in "/" \
                or ".." in shard.split("/"):
            raise SafetensorError(f"{path!r}: tensor {name!r} is said to be in {shard!r}; name a "
                                  "file relative to the index, without \"..\"")
    return shards


def _check_numbers(index: str, shards: Collection[str]) -> None:
    """Shards that are named N-of-M tell how many there are."""
    for total in {int(found["total"]) for shard in shards if (found := SHARD.search(shard))}:
        if len(shards) < total:
            warnings.warn(f"{index!r} names only {len(shards)} of {total} shards, so the others "
                          "are left out", RuntimeWarning, 2)


def _open_shards(index: str, wanted: Callable[[str], object]) -> Checkpoint:
    shards = _read_index(index)
    _check_numbers(index, set(shards.values()))
    contents = defaultdict(list)
    for name in filter(wanted, shards):
        contents[os.path.normpath(shards[name])].append(name)

    entries: dict[str, Entry] = {}
    merged = None
    for shard, names in sorted(contents.items()):
        # Beside the index as it was named: in a Hugging Face cache it is a link to elsewhere.
        path = os.path.join(os.path.dirname(index), shard)
        try:
            found, metadata = _open_file(path)
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, f"{index!r} puts tensor {names[0]!r} in a shard "
                                    "that is missing", path) from None
        listed = set(names)
        entries.update((entry.name, entry) for entry in found if entry.name in listed)
        for name in names:
            if name not in entries:
                raise SafetensorError(f"{path!r} does not contain tensor {name!r}, though "
                                      f"{index!r} says so")
        if omitted := [entry.name for entry in found
                       if entry.name not in shards and wanted(entry.name)]:
            warnings.warn(f"{index!r} omits {len(omitted)} of the tensors in {shard!r}, such as "
                          f"{omitted[0]!r}, so they are left out", RuntimeWarning, 2)
        if metadata is not None:
            merged = merged or {}
            merged.update(metadata)
    return Checkpoint(index, entries, shards, merged)


def open_checkpoint(where: Path, variant: str | None,
                    wanted: Callable[[str], object] = lambda name: True) -> Checkpoint:
    """Read and check the headers, but not those of shards from which nothing is wanted."""
    path = os.fsdecode(where)
    if not os.path.isabs(path):
        path = path and os.path.join(os.getcwd(), path)
    if os.path.isdir(path):
        wait_for_saves(path)
        path = file_in(path, variant)
    elif variant is not None and os.path.exists(path):
        raise ValueError(f"variant= chooses among a folder's files, and {path!r} is no folder")
    if path.lower().endswith(".json"):
        return _open_shards(path, wanted)
    found, metadata = _open_file(path)
    return Checkpoint(path, {entry.name: entry for entry in found if wanted(entry.name)},
                      {entry.name for entry in found}, metadata)
