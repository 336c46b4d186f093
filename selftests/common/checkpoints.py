# SPDX-License-Identifier: GPL-2.0
"""For the tests of pinbuf.safetensors: files that are written by hand."""
import json
from pathlib import Path
from typing import Any


def tensor(dtype: Any, shape: Any, start: Any, end: Any) -> dict[str, Any]:
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def write(path: Path, header: Any, data: bytes = b"") -> Path:
    """With no padding, as older writers did. A header in bytes goes as it is."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def write_shards(folder: Path, shards: list[dict[str, bytes]]) -> Path:
    """Vectors of bytes, in a file for each dict. Returns the index."""
    places = {}
    for number, shard in enumerate(shards):
        header, end = {}, 0
        for name, data in shard.items():
            header[name] = tensor("U8", [len(data)], end, end + len(data))
            places[name] = f"part-{number}.safetensors"
            end += len(data)
        write(folder / f"part-{number}.safetensors", header, b"".join(shard.values()))
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": places}, indent=2))
    return index
