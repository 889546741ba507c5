"""The C library's heap, which every large message passes through."""

import ctypes

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -2, -3, -8  # From glibc's malloc.h.


def keep_freed_memory() -> None:
    """By default each large buffer is mapped afresh, and its page faults cost more than its use."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 256 << 20)
        mallopt(_TOP_PAD, 64 << 20)
        mallopt(_ARENA_MAX, 1)  # A heap for each thread would each keep the most that it ever held.
