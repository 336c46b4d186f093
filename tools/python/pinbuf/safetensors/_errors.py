# SPDX-License-Identifier: MIT
"""Exceptions that suit both those who expect safetensors' types and those who expect Python's."""
from typing import Any


class SafetensorError(ValueError):
    """A checkpoint is damaged, or lacks what was asked for. The text names the file."""


class Unsupported(SafetensorError):
    """safetensors itself may be able to do this. Nothing has been loaded or written."""


_kinds: dict[tuple[type, type], type[Exception]] = {}


def both(error: Exception, ours: type[SafetensorError] = SafetensorError) -> Exception:
    """A built-in exception again, as one that is ours too."""
    if isinstance(error, ours):
        return error
    bases = kind, _ = type(error), ours
    made = _kinds.get(bases) or _kinds.setdefault(bases, type(kind.__name__, bases, {
        "__module__": kind.__module__,
        "__reduce__": lambda self: (both, (kind(*kind.__reduce__(self)[1]), ours))}))
    arguments: Any = error.__reduce__()[1]
    return made(*arguments)
