"""What can go wrong with single items of a batch."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any


class ItemStatus(IntEnum):
    """The values of a `status=` array."""

    OK = 0
    INVALID_KEY = 1
    INVALID_INDEX = 2
    INVALID_CIPHERTEXT = 3
    """Only from HPKE, and from schemes that define explicit rejection."""


class _FailedItemsError(ValueError):
    indices: list[int]
    result: Any

    def __init__(self, message: str, indices: Sequence[int] = (), result: Any = None) -> None:
        super().__init__(message)
        self.indices = list(indices)
        self.result = result


class InvalidKeyError(_FailedItemsError):
    """Some items failed, and all the others are good.

    `indices` lists the failed items. `result` is what the call would have returned: there a failed
    item has a random shared secret and a ciphertext of zeros.
    """


class InvalidIndexError(InvalidKeyError, IndexError):
    """Among the failed items is one whose index lies outside the table of prepared keys."""


class OpenError(_FailedItemsError):
    """Some sealed items are forged, cut or for another key, and all the others are good.

    `indices` lists all failed items. `result` is what the call would have returned: there a failed
    item's message is zeros.
    """


class ResearchSchemeWarning(UserWarning):
    """A scheme that is broken, withdrawn or unreviewed has been opened."""
