# SPDX-License-Identifier: MIT
"""One safetensors file: its length in 8 bytes, a header in JSON, and the tensors back to back."""
import json
import math
import re
import reprlib
from collections import Counter
from typing import Any, NamedTuple

from ._errors import SafetensorError
from ._file import Bytes, File

MAX_HEADER = 100_000_000
MAX_DIMENSIONS = 64
METADATA = "__metadata__"

# By the format's name: the bits of an item, and its name in torch and NumPy. Files have the later
# types first, so that each tensor is aligned to its items.
TYPES = {
    "BOOL": (8, "bool"),
    "F4": (4, "float4_e2m1fn_x2"),
    "F6_E2M3": (6, None),
    "F6_E3M2": (6, None),
    "U8": (8, "uint8"),
    "I8": (8, "int8"),
    "F8_E5M2": (8, "float8_e5m2"),
    "F8_E4M3": (8, "float8_e4m3fn"),
    "F8_E8M0": (8, "float8_e8m0fnu"),
    "F8_E4M3FNUZ": (8, "float8_e4m3fnuz"),
    "F8_E5M2FNUZ": (8, "float8_e5m2fnuz"),
    "I16": (16, "int16"),
    "U16": (16, "uint16"),
    "F16": (16, "float16"),
    "BF16": (16, "bfloat16"),
    "I32": (32, "int32"),
    "U32": (32, "uint32"),
    "F32": (32, "float32"),
    "C64": (64, "complex64"),
    "F64": (64, "float64"),
    "I64": (64, "int64"),
    "U64": (64, "uint64"),
}

_IMPOSTORS = {
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file with \"git lfs pull\"",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)": "an HTML page; download it again",
    rb"\x80[\x02-\x05]": "a pickle; convert it with torch.load() and save_file()",
    rb"PK\x03\x04": "a zip archive, as torch.save() writes around a pickle; convert it with "
                    "torch.load() and save_file()",
    rb"GGUF": "a GGUF file; read it with ggml",
    rb"(\xef\xbb\xbf)?\s*\{\s*\"": "JSON; an index needs a name that ends in .json",
    rb"\0{8}": "all zeroes at its start, as an unfinished download is; download it again",
    rb"[ -z|~\t\r\n]{8,}\Z": "plain text, such as a server's error message; download it again",
}


class Entry(NamedTuple):
    """Where a tensor is."""
    file: File
    name: str
    dtype: str
    shape: tuple[int, ...]
    offset: int
    size: int

    def error(self, cause: str, kind: type[SafetensorError] = SafetensorError) -> SafetensorError:
        return kind(f"{self.file.path!r}: tensor {self.name!r} {cause}")


def impostor(start: bytes) -> str | None:
    """What a file seems to be, with the remedy."""
    return next((f"it seems to be {what}" for pattern, what in _IMPOSTORS.items()
                 if re.match(pattern, start)), None)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        (name, _), = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"{name!r} appears twice")
    return fields


def _refuse(word: str) -> None:
    raise ValueError(f"{word} is no number")


def parse_object(text: str | bytes, **options: Any) -> dict[str, Any]:
    """Raises ValueError."""
    try:
        fields = json.loads(text, object_pairs_hook=_unique, **options)
        if isinstance(text, bytes) or "\\u" in text:
            json.dumps(fields, ensure_ascii=False).encode()  # refuses half of a surrogate pair
    except json.JSONDecodeError as error:
        # json says only what it expected, which tells little of a comment or an early end.
        found = error.doc[error.pos:error.pos + 20]
        raise ValueError(f"{error}, at {repr(found) if found else 'its end'}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(fields, dict):
        raise ValueError("it is not an object")
    return fields


def _read(file: File | Bytes) -> bytes:
    start = file.read(0, 256)
    length = int.from_bytes(start[:8], "little")
    if length > MAX_HEADER or start[:8] == bytes(8):
        cause = impostor(start) or (
            f"its header would have {length} bytes, and the limit is {MAX_HEADER}")
        raise SafetensorError(f"{file.path!r} is not a safetensors file: {cause}")
    if 8 + length > file.size:
        raise SafetensorError(f"{file.path!r} ends inside its header, after {file.size} bytes; "
                              "download or save it again")
    return file.read(8, length)


def _are_counts(numbers: Any) -> bool:
    return type(numbers) is list and all(type(n) is int and 0 <= n < 1 << 63 for n in numbers)


def _entry(file: File, data_start: int, name: str, fields: Any) -> Entry:
    def error(cause: str) -> SafetensorError:
        return Entry(file, name, "", (), 0, 0).error(cause)

    if type(fields) is not dict:
        raise error(f"is {reprlib.repr(fields)}, not an object")
    dtype, shape, offsets = fields.get("dtype"), fields.get("shape", ""), fields.get("data_offsets")
    if type(dtype) is not str or dtype not in TYPES:
        raise error(f"has the unknown dtype {reprlib.repr(dtype)}")
    if not _are_counts(shape) or len(shape) > MAX_DIMENSIONS:
        raise error(f"has the shape {reprlib.repr(shape)}, not up to {MAX_DIMENSIONS} sizes")
    if not offsets or not _are_counts(offsets) or len(offsets) != 2 or offsets[0] > offsets[1]:
        raise error(f"has the data_offsets {reprlib.repr(offsets)}, not a start and an end")
    bits, size = TYPES[dtype][0], offsets[1] - offsets[0]
    if math.prod(filter(None, shape)) * bits >= 1 << 66:
        raise error(f"has the shape {shape}, which no array can have")
    if math.prod(shape) * bits != size * 8:
        raise error(f"has {size} bytes, but {dtype} of shape {shape} takes "
                    f"{math.prod(shape) * bits / 8:.17g}")
    return Entry(file, name, dtype, tuple(shape), data_start + offsets[0], size)


def _check_tiling(file: File, data_start: int, entries: list[Entry]) -> None:
    end, size = data_start, file.size
    for before, entry in zip([None, *entries], entries):
        if before and entry.offset < end:
            raise entry.error(f"overlaps {before.name!r} by {end - entry.offset} bytes")
        if entry.offset > end:
            raise entry.error(f"follows a hole of {entry.offset - end} bytes")
        end += entry.size
        if end > size:
            raise entry.error(f"ends at byte {end}, and the file at {size}; it is cut short, so "
                              "download or save it again")
    if end < size and entries:
        raise entries[-1].error(f"is the last, and {size - end} bytes of no tensor follow it")
    if end < size:
        raise SafetensorError(f"{file.path!r} has no tensor, and yet {size - end} bytes of data")


def is_metadata(fields: Any) -> bool:
    return fields is None or isinstance(fields, dict) and all(
        isinstance(text, str) for pair in fields.items() for text in pair)


def read_header(file: Any) -> tuple[list[Entry], dict[str, str] | None]:
    """The tensors of a File or of Bytes in their order there, all checked, and the metadata."""
    path, text = file.path, _read(file)
    try:
        # As strict as safetensors, for which -0 is no integer.
        fields = parse_object(text.decode(), parse_constant=_refuse, parse_int=(
            lambda digits: -0.0 if digits == "-0" else int(digits)) if b"-0" in text else None)
    except ValueError as error:
        raise SafetensorError(f"{path!r}: the header is damaged: {error}") from None
    metadata = fields.pop(METADATA, None)
    if not is_metadata(metadata):
        raise SafetensorError(f"{path!r}: {METADATA} must map texts to texts")
    entries = [_entry(file, 8 + len(text), *item) for item in fields.items()]
    entries.sort(key=lambda entry: (entry.offset, entry.size))
    _check_tiling(file, 8 + len(text), entries)
    return entries, metadata
