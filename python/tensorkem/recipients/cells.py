"""The bytes that a cell stands for."""

import io
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pybase64

from .. import _csv, registry
from .._call import Array
from ..keys import bundles, checks, der, pem
from ..keys.items import NOUNS, KeyFileError, Kind, Parsed, Shape, recognise, shapes
from ..keys.lines import BASE64, HEX, Layout
from ..keys.passwords import Locksmith, Password
from ..registry import Scheme
from .rows import NOT_UTF8

# The base64 of a key or ciphertext begins so once in 10^14 times.
_HEX_START = re.compile(r"(?:(?:0[xX])?[0-9a-fA-F]{2}[-:,\s]*+){16}")
_LINE_IN_CELL = re.compile(r"^line \d+: ")


def _decoded(cell: str, layout: Layout) -> bytes:
    try:
        return layout.decode(layout.digits(cell))
    except ValueError:
        raise ValueError(f"the {layout.name} is damaged or truncated") from None


def binary(cell: str) -> bytes:
    """Of hex or base64 that is long enough to tell which it is."""
    if _HEX_START.match(cell):
        with suppress(ValueError):
            return _decoded(cell, HEX)
    try:
        return pybase64.b64decode(cell, validate=True)
    except ValueError:  # It may be wrapped, unpadded or URL-safe.
        return _decoded(cell, BASE64)


def _text_message(cell: str) -> bytes:
    if NOT_UTF8.search(cell):
        raise ValueError("the message is not UTF-8: save the file as CSV UTF-8")
    return _csv.text_of(cell).encode()


MESSAGE_COLUMNS: dict[str, Callable[[str], bytes]] = {
    "message": _text_message,
    "message_base64": lambda cell: _decoded(cell, BASE64),
    "message_hex": lambda cell: _decoded(cell, HEX),
}


class Items:
    """Reads keys or ciphertexts of one scheme: that which is given, or else the first one's.

    A bare size is looked up among the schemes named in `usual` before the others.
    """

    def __init__(
        self,
        kind: Kind,
        scheme: Scheme | None,
        password: Password = None,
        usual: Sequence[str] = (),
    ) -> None:
        self.kind, self.scheme, self.password = kind, scheme, password
        self._usual = [shape for shape in shapes(None, kind) if shape.scheme.name in usual]
        self._locksmith = Locksmith(password) if kind == "secret" else None
        self._width = -1
        self._stated = ""

    def state_scheme(self, name: str) -> None:
        """Takes what a row's `scheme` column says."""
        if name and name != self._stated:
            try:
                scheme = registry.scheme(name)
            except ValueError:  # Its message would quote the cell, which may be a misplaced secret.
                raise ValueError("the scheme is unknown: see `tensorkem schemes`") from None
            if self.scheme not in (None, scheme):
                raise ValueError(f"is of {scheme.name}, and not of {self.scheme.name}")
            self.scheme, self._stated = scheme, name

    def read(self, cell: str) -> bytes:
        if "-" in cell and pem.has_marker(cell):
            return self._structured(cell)
        data = binary(cell)
        if len(data) == self._width:
            return data
        if der.looks_like_der(data):
            return self._structured(data)
        if self.scheme is None:
            fitting = [shape.scheme for shape in self._usual if shape.width == len(data)]
            self.scheme = fitting[0] if len(fitting) == 1 else None
        if self.scheme and self.kind != "secret":
            shape = Shape(self.scheme, self.kind)
            if len(data) != shape.width:
                raise ValueError(f"the {shape} has {len(data)} bytes, and must have {shape.width}")
        self.scheme = recognise(len(data), self.scheme, self.kind, joined=False).scheme
        self._width = len(data)
        return data

    def plain_cell(self) -> str:
        """A pattern for base64 as long as the last bare item's. Its group lacks the padding."""
        if self._width < 0:
            raise ValueError("no item has been bare")
        digits, padding = -(-4 * self._width // 3), -self._width % 3
        return f"(?![0-9a-fA-FxX]{{32}})(.{{{digits}}})={{{padding}}}"

    def read_column(self, cells: Sequence[str]) -> Array:
        """As `read` of each group of `plain_cell`. With zeros as padding, they are one text."""
        padding = -self._width % 3
        data = pybase64.b64decode(("A" * padding).join([*cells, ""]), validate=True)
        rows = np.frombuffer(data, np.uint8).reshape(len(cells), self._width + padding)
        return rows[:, : self._width]

    def _structured(self, content: str | bytes) -> bytes:
        records = pem.records(io.StringIO(content)) if isinstance(content, str) else [(0, content)]
        try:
            entries = bundles.der_keys(records, self._locksmith)
            keys: list[Parsed] = list(bundles.wanted(entries, self.scheme, self.kind))
        except KeyFileError as error:
            raise type(error)(_LINE_IN_CELL.sub("", str(error))) from None
        if len(keys) != 1:
            raise ValueError(f"expected one {NOUNS[self.kind]}, got {len(keys)}")
        key = keys[0]
        if key.public or (key.seed and key.data):
            checks.assemble(key.shape, keys, 0)
        self.scheme = key.shape.scheme
        return key.seed or key.data or b""
