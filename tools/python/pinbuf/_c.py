# SPDX-License-Identifier: MIT
"""The library's calls through ctypes, where speed does not matter. Each call releases the GIL."""
import ctypes
import operator
from collections.abc import Callable
from typing import Any, ClassVar

from . import _native

library = ctypes.CDLL(_native.library_path(), use_errno=True)
# With the GIL held, so that nothing runs between a failure and the reading of its text.
_last_error = ctypes.PYFUNCTYPE(ctypes.c_char_p)(("pinbuf_last_error", library))


class Sized(ctypes.Structure):
    """A struct that starts with its size. A subclass lists the other fields."""
    _fields_: ClassVar[Any] = [("struct_size", ctypes.c_size_t)]

    def __init__(self, **fields: Any) -> None:
        super().__init__(ctypes.sizeof(self), **fields)


class BufferPointer:
    """Stands for struct pinbuf *: takes a Buffer as an argument, and gives one as a result."""

    @staticmethod
    def from_param(buffer: _native.Buffer) -> ctypes.c_void_p:
        return ctypes.c_void_p(_native.pointer_of(buffer))


def error(number: int) -> OSError:
    """The exception for this thread's last failed call."""
    return OSError(number, _last_error().decode(errors="backslashreplace"))


def _check_number(result: int, *unused: Any) -> int:
    if result < 0:
        raise error(-result)
    return result


def _check_pointer(result: int | None, *unused: Any) -> int:
    if result is None:
        raise error(ctypes.get_errno())
    return result


def _check_buffer(result: int | None, *unused: Any) -> _native.Buffer:
    return _native.Buffer._adopt(_check_pointer(result))


def call(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    """A C call, which raises OSError for a negative c_int or for a NULL."""
    function: Any = library[name]
    function.restype = ctypes.c_void_p if result is BufferPointer else result
    function.argtypes = arguments
    checks = {ctypes.c_int: _check_number, ctypes.c_void_p: _check_pointer,
              BufferPointer: _check_buffer}
    if result in checks:
        function.errcheck = checks[result]
    return function  # type: ignore[no-any-return]


def unsigned(number: int, what: str) -> int:
    """A number for a uint64_t, which ctypes would cut short in silence."""
    if not 0 <= operator.index(number) < 1 << 64:
        raise ValueError(f"{what} is {number}; give a number from 0 to 2**64 - 1")
    return operator.index(number)
