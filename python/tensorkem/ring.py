"""Exact products of polynomials and of matrices, in bulk.

Operands are NumPy or CUDA arrays. Their last axes are one item, and any before those are the batch.
An operand with a single item serves the whole batch. Values need not be reduced, and results are
uint16 in [0, q), of the same kind as the operands.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._call import Call, _describe, integer
from ._native import View
from ._opened import device_name, thread_limit

RINGS = ("x^n+1", "x^n-1", "x^n-x^(n/2)+1")
METHODS = (
    "auto",
    "schoolbook",
    "dot",
    "tensor",
    "tmvp2",
    "tmvp3",
    "tmvp4",
    "tensor-tmvp2",
    "tensor-tmvp3",
)

_UINT16, _INT8 = 0, 1  # tkem_number
_NUMBERS = {("u", 2): _UINT16, ("i", 1): _INT8}

# A product learns where its batches run fastest, so those in use are kept.
_open_ring = lru_cache(64)(_native.product_open_ring)
_open_matrix = lru_cache(64)(_native.product_open_matrix)


class _Operand(NamedTuple):
    view: View
    batch: tuple[int, ...]
    item: tuple[int, ...]
    number: int


def _is_packed(array: Any) -> bool:
    if hasattr(array, "is_contiguous"):
        return bool(array.is_contiguous())
    return not hasattr(array, "flags") or bool(array.flags.c_contiguous)


class _Product(Call):
    """A call whose rows are items of any shape."""

    def operand(self, name: str, array: Any, *axes: str) -> _Operand:
        if not hasattr(array, "shape") or not hasattr(array, "reshape"):
            raise TypeError(f"{name}: expected an array, got {_describe(array)}")
        shape = tuple(array.shape)
        if len(shape) < len(axes):
            expected = ", ".join(axes)
            raise ValueError(f"{name}: expected shape (..., {expected}), got {_describe(array)}")
        batch, item = shape[: -len(axes)], shape[-len(axes) :]
        flat = (math.prod(batch), math.prod(item))
        rows = array.reshape(flat)
        if isinstance(array, np.ndarray) and not np.may_share_memory(rows, array):
            self._copies += (rows,)
        try:
            view = self._view(name, rows, column=False)
            number = _NUMBERS[view.kind, view.itemsize]
        except (KeyError, TypeError):
            raise TypeError(f"{name}: expected uint16 or int8, got {_describe(array)}") from None
        if not view.regular:
            view = self._packed(name, rows, column=False)
        return _Operand(view, batch, item, number)

    def multiply(
        self, product: object, left: _Operand, right: _Operand, item: tuple[int, ...], out: Any
    ) -> Any:
        if left.batch != right.batch and 1 not in (left.view.rows, right.view.rows):
            raise ValueError(
                f"expected equal batches, or a single item, got {left.batch} and {right.batch}"
            )
        batch = np.broadcast_shapes(left.batch, right.batch)
        shape = (*batch, *item)
        if out is None and self._library:
            out = self._library.empty(shape, self._place - 1, "uint16")
        elif out is None:
            out = np.empty(shape, np.uint16)
        elif not hasattr(out, "reshape") or tuple(out.shape) != shape:
            raise ValueError(f"out: expected an array with shape {shape}, got {_describe(out)}")
        elif not _is_packed(out):
            raise ValueError("out: expected a contiguous array")
        view = self._view("out", out.reshape((math.prod(batch), math.prod(item))), column=False)
        if (view.kind, view.itemsize) != ("u", 2):
            raise TypeError(f"out: expected uint16, got {_describe(out)}")
        self._require_writable("out", view)
        self.run_infallible(_native.multiply, product, view, left.view, right.view)
        return out


def _in_ring(
    a_axes: tuple[str, ...],
    a: Any,
    s: Any,
    ring: str,
    q: int,
    method: str,
    device: str | Sequence[str],
    threads: int | None,
    out: Any,
) -> Any:
    """`a_axes` is an end of (rows, columns, n), and `s` has the same but for the rows."""
    call = _Product()
    left, right = call.operand("a", a, *a_axes), call.operand("s", s, *a_axes[-2:])
    if left.number != _UINT16:
        raise TypeError(f"a: expected uint16, got {_describe(a)}")
    if left.item[-2:] != right.item:
        raise ValueError(f"s: expected items of shape {left.item[-2:]}, got {right.item}")
    for name, value in ("ring", ring), ("method", method):
        if not isinstance(value, str):
            raise TypeError(f"{name}: expected a name, got {_describe(value)}")
    rows, columns, n = (1, 1, *left.item)[-3:]
    shape = ring, n, integer("q", q), rows, columns, right.number
    product = _open_ring(*shape, device_name(device), thread_limit(threads), method)
    return call.multiply(product, left, right, (*left.item[:-2], n), out)


def multiply(
    a: Any,
    s: Any,
    *,
    ring: str,
    q: int,
    method: str = "auto",
    device: str | Sequence[str] = "auto",
    threads: int | None = None,
    out: Any = None,
) -> Any:
    """a * s in Z_q[x] / `ring`: (..., n) uint16 times (..., n) int8 or uint16 gives (..., n)."""
    return _in_ring(("n",), a, s, ring, q, method, device, threads, out)


def inner(
    a: Any,
    s: Any,
    *,
    ring: str,
    q: int,
    method: str = "auto",
    device: str | Sequence[str] = "auto",
    threads: int | None = None,
    out: Any = None,
) -> Any:
    """The sum of a[j] * s[j]: two operands of (..., columns, n) give (..., n)."""
    return _in_ring(("columns", "n"), a, s, ring, q, method, device, threads, out)


def matvec(
    a: Any,
    s: Any,
    *,
    ring: str,
    q: int,
    method: str = "auto",
    device: str | Sequence[str] = "auto",
    threads: int | None = None,
    out: Any = None,
) -> Any:
    """Polynomials of (..., rows, columns, n) times (..., columns, n) give (..., rows, n)."""
    return _in_ring(("rows", "columns", "n"), a, s, ring, q, method, device, threads, out)


def matmul(
    left: Any,
    right: Any,
    *,
    q: int,
    device: str | Sequence[str] = "auto",
    threads: int | None = None,
    out: Any = None,
) -> Any:
    """left @ right modulo q, for plain matrices. Each is uint16 or int8."""
    call = _Product()
    first = call.operand("left", left, "rows", "depth")
    second = call.operand("right", right, "depth", "columns")
    (rows, depth), (right_depth, columns) = first.item, second.item
    if depth != right_depth:
        raise ValueError(f"right: expected matrices with {depth} rows, got {right_depth}")
    shape = integer("q", q), rows, depth, columns, first.number, second.number
    product = _open_matrix(*shape, device_name(device), thread_limit(threads))
    return call.multiply(product, first, second, (rows, columns), out)
