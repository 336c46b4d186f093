# SPDX-License-Identifier: MIT
"""What load_pieces() and stream_pieces() take."""
import os
from typing import Any, NamedTuple


class Piece(NamedTuple):
    """Some bytes of a file: one run, or several rows of that size which lie a pitch apart.

    The rows arrive packed: in dst if there is one, or else in a new Buffer.
    """
    file: str | bytes | os.PathLike[str] | os.PathLike[bytes] | int
    offset: int = 0
    size: int | None = None
    rows: int = 1
    pitch: int = 0
    dst: Any = None
