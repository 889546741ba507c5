"""One batch call: reads its operands, settles its size, makes its results, reports its failures."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._libraries import Library, library_of
from ._native import View
from .errors import InvalidIndexError, InvalidKeyError, ItemStatus
from .registry import Scheme

Bytes: TypeAlias = bytes | bytearray | memoryview
Array: TypeAlias = NDArray[np.uint8]
Batch: TypeAlias = Any
"""Bytes, a list of bytes, or a uint8 array of any library, with one row an item."""

_CAUSES = {
    ItemStatus.INVALID_KEY: "invalid key",
    ItemStatus.INVALID_INDEX: "index outside the table",
}
_ITEMS_SHOWN = 8
_LARGEST_INDEX = 2**63 - 1


def _describe(value: object) -> str:
    """Names a value's type and shape, and never its content."""
    name = type(value).__name__
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return f"{name} of {value.dtype} with shape {tuple(value.shape)}"
    return name


def integer(name: str, value: Any, limit: int = 2**62) -> int:
    """A count, from any kind of integer but `bool`."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name}: expected an integer, got {_describe(value)}")
    if not 0 <= (number := operator.index(value)) <= limit:
        raise ValueError(f"{name}: expected a number from 0 to {limit}, got {number}")
    return number


def require_scheme(scheme: Scheme, keys: Batch) -> None:
    """A loaded key knows its scheme. Another scheme of its size would give a wrong secret."""
    for key in keys if isinstance(keys, list | tuple) else (keys,):
        if (own := getattr(key, "scheme", scheme)) is not scheme and own != scheme:
            raise ValueError(f"expected a key of {scheme.name}, got one of {own.name}")


def _host_indices(index: Any) -> NDArray[np.int64]:
    """What no int64 holds becomes another index that is outside every table."""
    if isinstance(index, np.ndarray):
        if index.dtype.kind in "iu" or index.size == 0:
            return index.astype(np.int64)
    elif isinstance(index, Sequence) and all(
        isinstance(i, int | np.integer) and not isinstance(i, bool) for i in index
    ):
        return np.array([min(max(int(i), -1), _LARGEST_INDEX) for i in index], np.int64)
    raise TypeError(f"index: expected integers, got {_describe(index)}")


def failure(
    status: Array, result: object, bad_ciphertext: str = "invalid ciphertext"
) -> InvalidKeyError:
    parts = []
    for code, cause in (_CAUSES | {ItemStatus.INVALID_CIPHERTEXT: bad_ciphertext}).items():
        items = np.flatnonzero(status == code)
        if len(items):
            shown = ", ".join(map(str, items[:_ITEMS_SHOWN]))
            more = f" and {len(items) - _ITEMS_SHOWN} more" if len(items) > _ITEMS_SHOWN else ""
            parts.append(f"{cause} in item{'s' * (len(items) > 1)} {shown}{more}")
    error = InvalidIndexError if ItemStatus.INVALID_INDEX in status else InvalidKeyError
    return error("; ".join(parts), np.flatnonzero(status).tolist(), result)


class Call:
    """Give it the inputs, then ask for the outputs, then `run` it. Each operand is a `View`.

    An input's width may be None, which takes any.
    """

    rows: int | None = None
    batched = False
    """False while every operand is a single item."""
    arrays = False
    """False while every operand is bytes."""
    _sized_by = ""
    # The first CUDA array decides whose stream the call uses, and whose arrays it returns.
    _library: Library | None = None
    _place = 0
    _stream = 0
    _must_wait = False
    _copies: tuple[NDArray[Any], ...] = ()
    result: Any = None
    """What `run` returns."""
    on_failure: Callable[[Array, object], Exception] = staticmethod(failure)

    def __init__(self, n: int | None = None) -> None:
        if n is not None:
            self.require_rows("n", integer("n", n))
            self.batched = True

    def require_rows(self, name: str, rows: int) -> None:
        if self.rows is None:
            self.rows, self._sized_by = rows, name
        elif rows != self.rows:
            raise ValueError(
                f"{name}: expected {self.rows} item{'s' * (self.rows != 1)}, "
                f"to match {self._sized_by}, got {rows}"
            )

    def keys(self, name: str, value: Batch, width: int | None) -> View:
        """An input of which one row may serve all items."""
        view = self._input(name, value, width)
        if view.rows != 1:
            self.require_rows(name, view.rows)
        return view

    def items(self, name: str, value: Batch, width: int | None) -> View:
        """An input with a row for each item."""
        view = self._input(name, value, width)
        self.require_rows(name, view.rows)
        return view

    def coins(self, value: Batch | None, width: int) -> View | None:
        return None if value is None else self.items("coins", value, width)

    def index(self, value: Any) -> View:
        """Rows of a table. A plain integer serves all items, so give it after the other inputs."""
        if isinstance(value, int | np.integer):
            value = np.repeat(_host_indices([value]), 1 if self.rows is None else self.rows)
        else:
            self.batched = True
            if library_of(value) is None and not (
                isinstance(value, np.ndarray) and value.dtype in (np.int32, np.int64)
            ):
                value = _host_indices(value)
        view = self._view("index", value, column=True)
        if view.kind != "i" or view.itemsize not in (4, 8):
            raise TypeError(f"index: expected int32 or int64, got {_describe(value)}")
        if view.ndim != 1:
            raise ValueError(f"index: expected one dimension, got {_describe(value)}")
        self.require_rows("index", view.rows)
        return view if view.regular else self._packed("index", value, column=True)

    def output(self, out: Batch | None, width: int, name: str = "out") -> View:
        """The caller's buffer, or a new one of the same kind as the inputs."""
        if out is not None:
            view = self._rows(name, out, width)
            self._require_writable(name, view)
            self.require_rows(name, view.rows)
            self.result = out
            return view
        if self.rows is None:
            self.require_rows("the other arguments", 1)
        shape = (self.rows or 0, width) if self.batched else (width,)
        if self._library:
            self.result = self._library.empty(shape, self._place - 1)
            return self._library.view(self.result, False)
        if self.batched or self.arrays:
            view = _native.view_buffer(np.empty(shape, np.uint8), False)
        else:
            view = _native.view_new_bytes(width)
        self.result = view.owner
        return view

    def outputs(
        self, out: Any, pair: Callable[[Any, Any], Any], first_width: int, second_width: int
    ) -> tuple[View, View]:
        """Two outputs, which the call returns as `pair`."""
        if out is None:
            out = (None, None)
        elif not isinstance(out, tuple | list) or len(out) != 2 or out[0] is None or out[1] is None:
            raise TypeError(f"out: expected a pair of arrays, got {_describe(out)}")
        first = self.output(out[0], first_width, "out[0]")
        made = self.result
        second = self.output(out[1], second_width, "out[1]")
        self.result = pair(made, self.result)
        return first, second

    def run(self, function: Callable[..., Any], *operands: object, status: Any = None) -> Any:
        """Call the library and return the outputs. Failed items raise, unless `status` is set."""
        if status is not None:
            self._invoke(function, operands, self._status(status))
            return self.result
        own = np.zeros(self.rows or 0, np.uint8)
        returned = self._invoke(function, operands, _native.view_buffer(own, True))
        if returned is False:
            raise self.on_failure(own, self.result)
        return returned if self.result is None else self.result

    def run_infallible(self, function: Callable[..., Any], *operands: object) -> Any:
        """For calls in which no item can fail. On a GPU they need not wait."""
        self._invoke(function, operands, None)
        return self.result

    def _invoke(
        self, function: Callable[..., Any], operands: tuple[object, ...], status: View | None
    ) -> Any:
        try:
            returned = function(*operands, (status, self._stream))
            if self._must_wait:
                _native.synchronize(self._place, self._stream)
            return returned
        finally:
            for copy in self._copies:
                copy.fill(0)

    def _status(self, status: Any) -> View:
        view = self._view("status", status, column=True)
        if view.kind != "u" or view.itemsize != 1:
            raise TypeError(f"status: expected uint8, got {_describe(status)}")
        if view.ndim != 1:
            raise ValueError(f"status: expected one dimension, got {_describe(status)}")
        self._require_writable("status", view)
        self.require_rows("status", view.rows)
        return view

    @staticmethod
    def _require_writable(name: str, view: View) -> None:
        if not view.writable:
            raise ValueError(f"{name}: expected a writable array, got a read-only one")
        if not view.regular:
            raise ValueError(f"{name}: expected contiguous rows in ascending order")

    def _input(self, name: str, value: Batch, width: int | None) -> View:
        if isinstance(value, list | tuple):
            first = self._rows(f"{name}[0]", value[0], None) if value and width is None else None
            value = self._stacked(name, value, first.width if first else width or 0)
        view = self._rows(name, value, width)
        return view if view.regular else self._packed(name, value, column=False)

    def _rows(self, name: str, value: Batch, width: int | None) -> View:
        view = self._view(name, value, column=False)
        if view.itemsize != 1 or view.kind != "u":
            raise TypeError(f"{name}: expected bytes or uint8, got {_describe(value)}")
        if view.ndim == 2:
            self.batched = True
        elif view.ndim != 1:
            raise ValueError(
                f"{name}: expected shape (n, {width or 'bytes'}), got {_describe(value)}"
            )
        elif not isinstance(value, Bytes):
            self.arrays = True
        if width is not None and view.width != width:
            each = " in each row" * (view.ndim == 2)
            raise ValueError(f"{name}: expected {width} bytes{each}, got {view.width}")
        return view

    def _view(self, name: str, value: Any, column: bool) -> View:
        library = library_of(value)
        if library is None:
            try:
                return _native.view_buffer(value, column)
            except (TypeError, ValueError, BufferError):
                raise TypeError(
                    f"{name}: expected bytes or a uint8 array, got {_describe(value)}"
                ) from None
        view = library.view(value, column)
        if view.place and (library is not self._library or view.place != self._place):
            self._join(name, library, view.place)
        return view

    def _join(self, name: str, library: Library, place: int) -> None:
        if self._library is None:
            self._library, self._place, self._stream = library, place, library.stream(place - 1)
            self._must_wait = not library.stream_ordered
        elif place != self._place:
            raise ValueError(f"{name}: expected cuda:{self._place - 1}, got cuda:{place - 1}")
        elif (stream := library.stream(place - 1)) != self._stream or not library.stream_ordered:
            _native.synchronize(place, stream)
            self._must_wait = True

    def _packed(self, name: str, value: Any, column: bool) -> View:
        """A contiguous copy of an array whose layout the C ABI cannot describe."""
        library = library_of(value)
        if library is None:
            copy = np.array(value, order="C")
            self._copies += (copy,)
        elif (copy := library.packed(value)) is None:
            raise ValueError(f"{name}: expected contiguous rows in ascending order")
        return self._view(name, copy, column)

    def _stacked(self, name: str, items: Sequence[Any], width: int) -> Array:
        array = np.empty((len(items), width), np.uint8)
        self._copies += (array,)
        flat = array.reshape(-1).data
        for i, item in enumerate(items):
            try:
                flat[i * width : (i + 1) * width] = item
            except (TypeError, ValueError):
                if not isinstance(item, Bytes | np.ndarray):
                    raise TypeError(f"{name}[{i}]: expected bytes, got {_describe(item)}") from None
                self._rows(f"{name}[{i}]", item, width)
                raise ValueError(f"{name}[{i}]: expected one row, got {_describe(item)}") from None
        return array
