# SPDX-License-Identifier: MIT
"""A checkpoint: one file, the shards that an index names, or a model's folder with either."""
import errno
import os
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from ._header import MAX_HEADER, Entry, SafetensorError, impostor, parse_object, read_header

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class Checkpoint(NamedTuple):
    path: str
    entries: dict[str, Entry]  # those that are wanted, in the order of their bytes
    names: Collection[str]  # all
    metadata: dict[str, str] | None

    def lacks(self, name: str) -> SafetensorError:
        return SafetensorError(f"{self.path!r} does not contain tensor {name!r}")


def _file_in(folder: str) -> str:
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    # As in transformers, a whole file wins over an index.
    found = ([name for name in names if name == "model.safetensors"]
             or [name for name in names if name == "model.safetensors.index.json"]
             or [name for name in names if name.endswith(".safetensors.index.json")]
             or [name for name in names if name.endswith(".safetensors")])
    if not found:
        raise FileNotFoundError(errno.ENOENT, "no safetensors file or index in the folder", folder)
    if len(found) > 1:
        raise SafetensorError(f"{folder!r} has {len(found)} candidates, such as {found[0]!r} and "
                              f"{found[1]!r}; name one file, or the index of the shards")
    return os.path.join(folder, found[0])


def _read_index(path: str) -> dict[str, str]:
    """The name of each tensor's shard."""
    with open(path, "rb") as file:
        text = file.read(MAX_HEADER + 1)
    if len(text) > MAX_HEADER:
        raise SafetensorError(f"{path!r} is past the limit for an index, {MAX_HEADER} bytes")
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


def _open_shards(index: str, wanted: Callable[[str], object]) -> Checkpoint:
    shards = _read_index(index)
    contents = defaultdict(list)
    for name in filter(wanted, shards):
        contents[os.path.normpath(shards[name])].append(name)

    entries: dict[str, Entry] = {}
    merged = None
    for shard, names in sorted(contents.items()):
        # Beside the index as it was named: in a Hugging Face cache it is a link to elsewhere.
        path = os.path.join(os.path.dirname(index), shard)
        try:
            found, metadata = read_header(path)
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, f"{index!r} puts tensor {names[0]!r} in a shard "
                                    "that is missing", path) from None
        listed = set(names)
        entries.update((entry.name, entry) for entry in found if entry.name in listed)
        for name in names:
            if name not in entries:
                raise SafetensorError(f"{path!r} does not contain tensor {name!r}, though "
                                      f"{index!r} says so")
        if metadata is not None:
            merged = merged or {}
            merged.update(metadata)
    return Checkpoint(index, entries, shards, merged)


def open_checkpoint(where: Path, wanted: Callable[[str], object] = lambda name: True) -> Checkpoint:
    """Read and check the headers, but not those of shards from which nothing is wanted."""
    path = os.fsdecode(where)
    if not os.path.isabs(path):
        path = path and os.path.join(os.getcwd(), path)
    if os.path.isdir(path):
        path = _file_in(path)
    if path.lower().endswith(".json"):
        return _open_shards(path, wanted)
    found, metadata = read_header(path)
    return Checkpoint(path, {entry.name: entry for entry in found if wanted(entry.name)},
                      {entry.name for entry in found}, metadata)
